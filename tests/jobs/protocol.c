/* Protocols in each year's form, and as people save them. */
#include "programs/jobs/protocol.h"
#include "tests/jobs/suites.h"

/* Each trial becomes "name key attack;", with the key as ?, b or s. */
static const struct {
    const char *text, *trials;
} readable[] = {
    {"LA_0070 LA_D_1 - A04 spoof\nLA_0069 LA_D_2 - - bonafide\n", "LA_D_1 s A04;LA_D_2 b -;"},
    {"PA_0079 PA_T_1 aaa AB spoof", "PA_T_1 s AB;"},
    {"- LA_E_1 - - spoof\n- LA_E_2 - - -\n", "LA_E_1 s -;LA_E_2 ? -;"},
    {"LA_9 LA_E_1 alaw ita_tx A07 spoof notrim eval\n", "LA_E_1 s A07;"},
    {"LA_9 LA_E_1 none - bonafide bonafide notrim progress\n", "LA_E_1 b -;"},
    {"LA_E_1\r\n\r\nLA_E_2\rLA_E_3", "LA_E_1 ? -;LA_E_2 ? -;LA_E_3 ? -;"},
    {"\xef\xbb\xbfspoof\tBonaFide # a clip called spoof\n", "spoof b -;"},
    {"file;speaker;Label\n;;\n\"a b\";\"голос 1\";SPOOF\n", "голос 1 s -;"},
    {"S\xc2\xa0take#2\xc2\xa0-\xc2\xa0-\xc2\xa0spoof", "take#2 s -;"},
    {"", ""},
};

START_TEST(a_protocol_is_read) {
    ProtocolReader reader;
    protocol_begin(&reader, readable[_i].text, strlen(readable[_i].text));
    g_autoptr(GString) trials = g_string_new("");
    GError *error = NULL;
    GpnpuTrial trial;
    int64_t count = 0;
    for (; protocol_next(&reader, &trial, &error); count++) {
        ck_assert_int_eq(trial.position, count);
        g_string_append_printf(trials, "%s %c %s;", trial.name, "?bs"[trial.key],
                               trial.attack ? trial.attack : "-");
    }
    ck_assert_no_error(error);
    ck_assert_str_eq(trials->str, readable[_i].trials);
    ck_assert_int_eq(protocol_count(readable[_i].text, strlen(readable[_i].text), NULL), count);
}
END_TEST

static void check_refused(const char *bytes, size_t length, const char *cause) {
    g_autoptr(GError) error = NULL;
    ck_assert_int_eq(protocol_count(bytes, length, &error), -1);
    ck_assert_contains(error->message, cause);
}

START_TEST(a_line_that_fits_no_form_is_refused_by_number) {
    static const char misspelt[] = "# keys\r\nS T1 - - spoof\r\nS T2 - A01 spof\r\n";
    check_refused(misspelt, sizeof misspelt - 1, "line 3: neither");
    check_refused("T\0001\0\n\0", 6, "line 1: not UTF-8");
    g_autofree char *long_line = g_strnfill(PROTOCOL_MOST_LINE_BYTES + 1, 'x');
    check_refused(long_line, PROTOCOL_MOST_LINE_BYTES + 1, "line 1: longer");
    ck_assert_int_eq(protocol_count(long_line, PROTOCOL_MOST_LINE_BYTES, NULL), 1);
}
END_TEST

Suite *protocol_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("protocol", &tests);
    tcase_add_loop_test(tests, a_protocol_is_read, 0, G_N_ELEMENTS(readable));
    tcase_add_test(tests, a_line_that_fits_no_form_is_refused_by_number);
    return suite;
}
