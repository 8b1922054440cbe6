/* What every Check program shares. The returned strings are the caller's to free. */
#ifndef TESTS_SUPPORT_SUPPORT_H
#define TESTS_SUPPORT_SUPPORT_H

#include <check.h>
#include <gpnpu/base.h>

/* Runs the suites, of which the last is NULL, and returns the program's exit status. Each test may
 * take two minutes unless its case says otherwise. CK_RUN_SUITE and CK_RUN_CASE choose tests. */
int support_run(Suite *(*const suites[])(void));
#define SUPPORT_RUN(...) support_run((Suite *(*const[])(void)){__VA_ARGS__, NULL})

/* A suite with one case of the same name, to which `tests` points. */
Suite *support_suite(const char *name, TCase **tests);

/* Says that a test is left out, and why; the test then returns. GPNPU_NO_SKIP=1 fails it. */
void support_skip(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A path from the source tree's root: $GPNPU_SOURCE, or else the working folder. */
char *support_source_path(const char *relative);
/* A path within $SHARED, or else ../shared. Where it is missing, skips and returns NULL. */
char *support_shared_path(const char *relative);
/* The path of a program on PATH. Where it is missing, skips and returns NULL. */
char *support_tool(const char *name);

/* A new empty folder, which is removed when the run ends. */
char *support_scratch_folder(void);
/* Writes a file into a new scratch folder and returns its path. A `size` of -1 means a string. */
char *support_scratch_file(const char *name, const void *contents, gssize size);
/* The test fails where the file cannot be read. `size` may be NULL. */
char *support_read(const char *path, size_t *size);

/* Runs a command, whose last argument is NULL, and returns its standard output. The test fails
 * unless it exits with 0. `size` may be NULL. */
char *support_command(const char *const *arguments, size_t *size);

/* Fails the test with the error's message, if there is one. */
#define ck_assert_no_error(error) ck_assert_msg(!(error), "%s", (error) ? (error)->message : "")
#define ck_assert_contains(text, part)                                                             \
    ck_assert_msg(strstr(text, part), "\"%.1500s\" lacks \"%s\"", text, part)

#endif
