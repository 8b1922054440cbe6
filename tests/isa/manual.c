/* Writes the manual's tables from the code's own, and holds the pages to them. */
#include "isa/machine.h"
#include "tests/isa/suites.h"

static const char *operand_words(char letter) {
    static const char letters[] = "dabiumtzolrefsnw";
    static const char *const words[] = {
        "d",         "a",         "b",      "immediate", "upper", "offset(a)", "target", "end",
        "a + value", "a + count", "region", "engine",    "field", "shift",     "count",  "count"};
    return words[strchr(letters, letter) - letters];
}

static void append_form_names(GString *text, const IsaFamily *family) {
    for (const IsaForm *const *form = family->forms; *form; form++)
        g_string_append_printf(text, "%s%s", form == family->forms ? "" : ", ", (*form)->name);
}

static char *instruction_table(bool rv32im) {
    GString *text = g_string_new("| Instruction | Meaning | Class | Code | Forms |\n"
                                 "|---|---|---|---|---|\n");
    const IsaFamily *above = NULL;
    for (const IsaRow *row = isa_table; row < isa_table + ISA_OPCODE_COUNT; row++) {
        if (isa_is_rv32im(row - isa_table) != rv32im)
            continue;
        const char *syntax = row->family->syntax;
        g_string_append_printf(text, "| `%s", row->mnemonic);
        for (const char *letter = syntax; *letter; letter++)
            g_string_append_printf(text, "%s %s", letter > syntax ? "," : "",
                                   operand_words(*letter));
        g_string_append_printf(text, "` | %s | %s | 0x%x | ", row->meaning,
                               isa_class_name(row->timing_class), row->code);
        if (above && !rv32im && !memcmp(above->forms, row->family->forms, sizeof above->forms))
            g_string_append(text, "the same");
        else
            append_form_names(text, row->family);
        g_string_append(text, " |\n");
        above = row->family;
    }
    return g_string_free(text, FALSE);
}

static void append_field(GString *text, const IsaField *field) {
    static const char *const parts[PARTS] = {"",      "",        ".type", ".value",
                                             ".step", ".per_pe", ".index"};
    static const char *const others[] = {"immediate", "count", "shift", "predicated"};
    g_string_append_printf(text, "%d", field->position + field->width - 1);
    if (field->width > 1)
        g_string_append_printf(text, ":%d", field->position);
    if (field->slot < SLOT_IMMEDIATE)
        g_string_append_printf(text, " %c%s", "dab"[field->slot / PARTS],
                               parts[field->slot % PARTS]);
    else
        g_string_append_printf(text, " %s", others[field->slot - SLOT_IMMEDIATE]);
    if (field->first_bit)
        g_string_append_printf(text, " from bit %d", field->first_bit);
    g_string_append(text, field->is_signed ? " (signed)" : "");
}

static char *form_table(void) {
    GString *text = g_string_new("| Form | Bytes | Fixed bits | Fields |\n|---|---|---|---|\n");
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (const IsaRow *row = &isa_table[ISA_ECALL + 1]; row < isa_table + ISA_OPCODE_COUNT; row++)
        for (const IsaForm *const *form = row->family->forms; *form; form++) {
            if (!g_hash_table_add(seen, (void *)*form))
                continue;
            g_string_append_printf(text, "| %s | %d | 0x%x | ", (*form)->name, (*form)->bytes,
                                   (*form)->fixed);
            for (const IsaField *field = (*form)->fields; field->width; field++) {
                g_string_append(text, field == (*form)->fields ? "" : ", ");
                append_field(text, field);
            }
            g_string_append(text, " |\n");
        }
    return g_string_free(text, FALSE);
}

static char *key_table(void) {
    GString *text = g_string_new("| Key | `qc-n` | Limits | Meaning |\n|---|---|---|---|\n");
    for (int key = 0; key < gpnpu_machine_key_count(); key++) {
        GpnpuMachine machine = gpnpu_machine_default();
        const char *name = gpnpu_machine_key_name(key);
        g_autofree char *value = gpnpu_machine_value_text(&machine, key);
        g_autoptr(GError) error = NULL;
        gpnpu_machine_set(&machine, name, "-1", &error);
        const char *mark = machine_key_is_structural(key) ? "**" : "";
        g_string_append_printf(text, "| %s`%s`%s | %s | %s | %s |\n", mark, name, mark, value,
                               strstr(error->message, "from ") + strlen("from "),
                               machine_key_meaning(key));
    }
    return g_string_free(text, FALSE);
}

/* The table stands after the comment that names it, up to a blank line. */
static void hold(const char *page, const char *name, const char *table) {
    g_autofree char *path = support_source_path(page);
    g_autofree char *text = support_read(path, NULL);
    g_autofree char *marker = g_strdup_printf("<!-- generated: %s -->\n", name);
    ck_assert_contains(text, marker);
    const char *start = strstr(text, marker) + strlen(marker);
    const char *end = start;
    while (*end == '|')
        end = strchr(end, '\n') + 1;
    g_autofree char *fresh = g_strdup_printf("%.*s%s%s", (int)(start - text), text, table, end);
    if (g_getenv("GPNPU_REFRESH"))
        ck_assert(g_file_set_contents(path, fresh, -1, NULL));
    else
        ck_assert_msg(strcmp(text, fresh) == 0, "%s is stale: run this with GPNPU_REFRESH=1", page);
}

START_TEST(the_manuals_tables_are_current) {
    g_autofree char *base = instruction_table(true);
    g_autofree char *extension = instruction_table(false);
    g_autofree char *forms = form_table();
    g_autofree char *keys = key_table();
    hold("docs/isa.md", "RV32IM", base);
    hold("docs/isa.md", "extension", extension);
    hold("docs/isa.md", "forms", forms);
    hold("docs/machine.md", "keys", keys);
}
END_TEST

Suite *manual_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("manual", &tests);
    tcase_add_test(tests, the_manuals_tables_are_current);
    return suite;
}
