/* Protocols in each year's form, and rows as people save them. */
#include "programs/jobs/studies/asvspoof/protocol.h"
#include "tests/jobs/suites.h"

/* Each trial becomes "name key attack codec subset;", with the key as ?, b or s. */
static const struct {
    const char *text, *trials;
    bool is_asvspoof_5;
} readable[] = {
    {"LA_0070 LA_D_1 - A04 spoof\nLA_0069 LA_D_2 - - bonafide\n",
     "LA_D_1 s A04 - -;LA_D_2 b - - -;", false},
    {"PA_0079 PA_T_1 aaa AB spoof", "PA_T_1 s AB - -;", false},
    {"- LA_E_1 - - spoof\n- LA_E_2 - - -\n", "LA_E_1 s - - -;LA_E_2 ? - - -;", false},
    {"LA_9 LA_E_1 alaw ita_tx A07 spoof notrim eval\n", "LA_E_1 s A07 alaw eval;", false},
    {"LA_9 LA_E_1 none - bonafide bonafide notrim progress\n", "LA_E_1 b - none progress;", false},
    {"TEF2 DF_E_1 low_m4a vcc2020 Task1-team20 spoof notrim eval neural_vocoder Task1 team20 FF E",
     "DF_E_1 s Task1-team20 low_m4a eval;", false},
    {"PA_1 PA_E_1 R3 M3 d4 r1 m1 s4 c4 spoof notrim eval\n"
     "PA_1 PA_E_2 R3 M3 D4 - - - - bonafide trim hidden",
     "PA_E_1 s - - eval;PA_E_2 b - - hidden2_PA;", false},
    {"E_7 E_1 M C05 2 E_3 AC1 A26 spoof -\nE_8 E_2 F - 0 - - bonafide bonafide -\n",
     "E_1 s A26 C05 -;E_2 b - none -;", true},
    {"filename\tcm-label\nE_1\tspoof\n", "E_1 s - - -;", true},
    {"cm-label,filename\nbonafide,E_1\n", "E_1 b - - -;", true},
    {"LA_E_1\n\nLA_E_2", "LA_E_1 ? - - -;LA_E_2 ? - - -;", false},
    {"spoof\tBonaFide # a clip called spoof\n", "spoof b - - -;", false},
    {"file;speaker;Label\n;;\n\"голос 1\";\"a b\";SPOOF\n", "голос 1 s - - -;", false},
    {"S\xc2\xa0take#2\xc2\xa0-\xc2\xa0-\xc2\xa0spoof", "take#2 s - - -;", false},
    {"", "", false},
};

static const char *or_dash(const char *text) {
    return text ? text : "-";
}

START_TEST(a_protocol_is_read) {
    g_autofree char *text = g_strdup(readable[_i].text);
    g_auto(TrialList) list = {.origin = "keys"};
    GError *error = NULL;
    const char *heading = NULL;
    protocol_parse(&list, text, &heading, &error);
    ck_assert_no_error(error);
    g_autoptr(GString) trials = g_string_new("");
    for (guint i = 0; i < trial_list_length(&list); i++) {
        const Trial *trial = trial_list_get(&list, i);
        g_string_append_printf(trials, "%s %c %s %s %s;", trial->name, "?bs"[trial->truth],
                               or_dash(trial->attack), or_dash(trial->codec),
                               or_dash(trial->subset));
    }
    ck_assert_str_eq(trials->str, readable[_i].trials);
    ck_assert_int_eq(heading != NULL, readable[_i].is_asvspoof_5);
}
END_TEST

START_TEST(a_line_that_fits_no_form_is_refused_by_number) {
    char misspelt[] = "# keys\nS T1 - - spoof\nS T2 - A01 spof\n";
    g_auto(TrialList) list = {.origin = "keys"};
    g_autoptr(GError) error = NULL;
    const char *heading = NULL;
    ck_assert(!protocol_parse(&list, misspelt, &heading, &error));
    ck_assert_contains(error->message, "keys: line 3: neither");
}
END_TEST

/* Each row becomes "LINE:cell|cell;". */
static const char *const tables[][2] = {
    {"a, b c ,\"d,\"\"e\"\"\"\n\n,,\n,f", "1:a|b c|d,\"e\";4:|f;"},
    {"a;1,5\nb;\"two\nlines\"\nc;2", "1:a|1,5;2:b|two\nlines;4:c|2;"},
    {"a b\t\t3\n4\t5\" nail", "1:a b||3;2:4|5\" nail;"},
    {"a 1\n\"b 2\n", "1:a|1;2:\"b|2;"},
    {"\"\",\"a\"b", "1:|ab;"},
};

START_TEST(a_table_is_split_at_its_own_separator) {
    g_autofree char *text = g_strdup(tables[_i][0]);
    g_autoptr(GString) seen = g_string_new("");
    for (Rows rows = {.rest = text, .separator = rows_find_separator(text)}; rows_next(&rows);) {
        g_string_append_printf(seen, "%d:", rows.line);
        for (int i = 0; i < rows.count; i++)
            g_string_append_printf(seen, "%s%c", rows.cells[i], i + 1 < rows.count ? '|' : ';');
    }
    ck_assert_str_eq(seen->str, tables[_i][1]);
}
END_TEST

Suite *protocol_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("protocol", &tests);
    tcase_add_loop_test(tests, a_protocol_is_read, 0, G_N_ELEMENTS(readable));
    tcase_add_test(tests, a_line_that_fits_no_form_is_refused_by_number);
    tcase_add_loop_test(tests, a_table_is_split_at_its_own_separator, 0, G_N_ELEMENTS(tables));
    return suite;
}
