/* Shared test helpers. Check forks for each test, so what outlives one is kept in the environment
 * and on disk: every scratch folder lies in one root, which the runner removes. */
#include "tests/support/support.h"

#include <ftw.h>
#include <gio/gio.h>
#include <stdio.h>

static const char scratch_variable[] = "GPNPU_TEST_SCRATCH";

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int kind, G_GNUC_UNUSED struct FTW *place) {
    return remove(path);
}

int support_run(Suite *(*const suites[])(void)) {
    g_autofree char *scratch = g_dir_make_tmp("gpnpu-test-XXXXXX", NULL);
    g_assert(scratch);
    g_setenv(scratch_variable, scratch, TRUE);
    g_setenv("CK_DEFAULT_TIMEOUT", "120", FALSE);
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);

    SRunner *runner = srunner_create(NULL);
    for (; *suites; suites++)
        srunner_add_suite(runner, (*suites)());
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

Suite *support_suite(const char *name, TCase **tests) {
    Suite *suite = suite_create(name);
    *tests = tcase_create(name);
    suite_add_tcase(suite, *tests);
    return suite;
}

void support_skip(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    ck_assert_msg(g_strcmp0(g_getenv("GPNPU_NO_SKIP"), "1") != 0, "may not be skipped, but %s",
                  reason);
    g_print("SKIP: %s: %s\n", tcase_name(), reason);
}

char *support_source_path(const char *relative) {
    const char *root = g_getenv("GPNPU_SOURCE");
    return g_build_filename(root ? root : ".", relative, NULL);
}

char *support_shared_path(const char *relative) {
    const char *given = g_getenv("SHARED");
    g_autofree char *root = given ? g_strdup(given) : support_source_path("../shared");
    g_autofree char *path = g_build_filename(root, relative, NULL);
    if (g_file_test(path, G_FILE_TEST_EXISTS))
        return g_steal_pointer(&path);
    support_skip("%s is missing", path);
    return NULL;
}

char *support_tool(const char *name) {
    char *path = g_find_program_in_path(name);
    if (!path)
        support_skip("%s is not installed", name);
    return path;
}

char *support_scratch_folder(void) {
    char *path = g_build_filename(g_getenv(scratch_variable), "XXXXXX", NULL);
    ck_assert_ptr_nonnull(g_mkdtemp(path));
    return path;
}

char *support_scratch_file(const char *name, const void *contents, gssize size) {
    g_autofree char *folder = support_scratch_folder();
    char *path = g_build_filename(folder, name, NULL);
    ck_assert(g_file_set_contents_full(path, contents, size, G_FILE_SET_CONTENTS_NONE, 0666, NULL));
    return path;
}

char *support_read(const char *path, size_t *size) {
    g_autoptr(GError) error = NULL;
    char *contents = NULL;
    g_file_get_contents(path, &contents, size, &error);
    ck_assert_no_error(error);
    return contents;
}

char *support_command(const char *const *arguments, size_t *size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GSubprocess) process =
        g_subprocess_newv(arguments, G_SUBPROCESS_FLAGS_STDOUT_PIPE, &error);
    ck_assert_no_error(error);
    GBytes *output = NULL;
    g_subprocess_communicate(process, NULL, NULL, &output, NULL, &error);
    ck_assert_no_error(error);
    ck_assert_msg(g_subprocess_get_successful(process), "%s failed", arguments[0]);
    GByteArray *text = g_bytes_unref_to_array(output);
    if (size)
        *size = text->len;
    g_byte_array_append(text, (const guint8 *)"", 1);
    return (char *)g_byte_array_free(text, FALSE);
}
