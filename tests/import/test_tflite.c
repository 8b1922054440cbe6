/* The reader of TFLite files: its refusals, and what it makes of damage. tflite_faults.py writes
 * the files. test_conformance.c has the operators. */
#include "compiler/import/tflite/tflite.h"
#include "tests/import/suites.h"

#include <glob.h>

static Graph *try_import(GBytes *bytes, const ImportOptions *options, GError **error) {
    g_autoptr(ModelFile) model = model_file_parse(bytes, "m.tflite", NULL, error);
    return model ? import_graph(model, options, error) : NULL;
}

static GBytes *read_bytes(const char *path) {
    size_t size;
    char *contents = support_read(path, &size);
    return g_bytes_new_take(contents, size);
}

static void check_each(const char *name, void (*check)(const char *path)) {
    g_autofree char *folder = peer_write("tests/import/tflite_faults.py");
    if (!folder)
        return;
    g_autofree char *pattern = g_build_filename(folder, name, NULL);
    glob_t paths;
    ck_assert_int_eq(glob(pattern, 0, NULL, &paths), 0);
    for (size_t index = 0; index < paths.gl_pathc; index++)
        check(paths.gl_pathv[index]);
    globfree(&paths);
}

static void check_refusal(const char *path) {
    g_autofree char *text_path = g_strconcat(path, ".txt", NULL);
    g_autofree char *expected = support_read(text_path, NULL);
    g_autoptr(GBytes) bytes = read_bytes(path);
    g_autoptr(GError) error = NULL;
    ck_assert_msg(!try_import(bytes, NULL, &error), "imported, though %s", expected);
    ck_assert(g_str_has_prefix(error->message, "m.tflite: "));
    ck_assert_contains(error->message, expected);
}

START_TEST(a_wrong_model_is_refused_with_its_cause) {
    check_each("*.wrong", check_refusal);
}
END_TEST

/* Cuts the file at each length, and flips a bit of each byte. */
static void check_damage(const char *path) {
    g_autoptr(GBytes) whole = read_bytes(path);
    size_t size = g_bytes_get_size(whole);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    size_t imported = 0;
    for (size_t round = 0; round < 2 * size; round++) {
        size_t length = MIN(round, size);
        uint8_t *copy = g_memdup2(g_bytes_get_data(whole, NULL), length);
        if (round >= size)
            copy[round - size] ^= 1 << g_rand_int_range(random, 0, 8);
        g_autoptr(GBytes) bytes = g_bytes_new_take(copy, length);
        g_autoptr(GError) error = NULL;
        g_autoptr(Graph) graph = try_import(bytes, NULL, &error);
        ck_assert(graph ? graph_verify(graph, NULL)
                        : g_str_has_prefix(error->message, "m.tflite: "));
        imported += graph != NULL;
    }
    ck_assert(imported > size / 10 && imported < size);
}

START_TEST(a_damaged_model_gives_an_error_or_a_sound_graph) {
    check_each("*.sound", check_damage);
}
END_TEST

static void keep_warning(void *user, const char *message) {
    g_string_assign(user, message);
}

static void check_names_and_state(const char *path) {
    g_autoptr(GBytes) bytes = read_bytes(path);
    g_autoptr(GString) warning = g_string_new("");
    GpnpuObserver observer = {.warning = keep_warning, .user = warning};
    g_autoptr(Graph) graph = try_import(bytes, &(ImportOptions){.observer = &observer}, NULL);
    ck_assert(graph && graph_verify(graph, NULL) && graph->outputs->len == 2);
    ck_assert_str_eq(((Node *)graph->inputs->pdata[0])->name, "same");
    ck_assert_contains(warning->str, "variables such as 'memory', but every run starts");
}

START_TEST(names_may_repeat_and_state_is_mentioned) {
    check_each("stateful", check_names_and_state);
}
END_TEST

START_TEST(another_kind_of_file_is_named_as_such) {
    g_autoptr(GBytes) bytes = g_bytes_new_static("<html></html>", 13);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(try_import(bytes, NULL, &error));
    ck_assert_contains(error->message, "m.tflite: not a TFLite model");
}
END_TEST

START_TEST(the_manual_lists_todays_operators) {
    g_autofree char *path = support_source_path("docs/tflite.md");
    g_autofree char *page = support_read(path, NULL);
    g_autofree char *table = tflite_operator_manual();
    ck_assert_msg(strstr(page, table), "%s should have:\n%s", path, table);
}
END_TEST

Suite *tflite_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("tflite", &tests);
    tcase_add_test(tests, a_wrong_model_is_refused_with_its_cause);
    tcase_add_test(tests, a_damaged_model_gives_an_error_or_a_sound_graph);
    tcase_add_test(tests, names_may_repeat_and_state_is_mentioned);
    tcase_add_test(tests, another_kind_of_file_is_named_as_such);
    tcase_add_test(tests, the_manual_lists_todays_operators);
    return suite;
}
