/* Runs every case of this folder, on its own machine and on seeded random ones. */
#include "suites.h"

#include <gpnpu/lowering.h>

enum { RANDOM_MACHINES = 2 };

static const char *const folders[] = {"maps",      "reductions", "moves",   "products",
                                      "recurrent", "passes",     "schedule"};

START_TEST(every_case_passes) {
    g_autoptr(GError) error = NULL;
    g_autofree char *relative = g_build_filename("tests", "lowering", folders[_i], NULL);
    g_autofree char *folder = support_source_path(relative);
    g_autoptr(GPtrArray) paths = gpnpu_case_find(folder, &error);
    ck_assert_no_error(error);
    int failures = 0;
    for (guint i = 0; i < paths->len; i++) {
        g_autoptr(GpnpuCaseResult) result = gpnpu_case_run(
            paths->pdata[i], &(GpnpuCaseOptions){.random_machines = RANDOM_MACHINES}, &error);
        ck_assert_no_error(error);
        if (result->failure)
            g_printerr("%s", result->failure);
        failures += result->failure != NULL;
    }
    ck_assert_msg(failures == 0, "%d failed: see `gpnpu test %s`", failures, relative);
}
END_TEST

Suite *cases_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("cases", &tests);
    tcase_add_loop_test(tests, every_case_passes, 0, G_N_ELEMENTS(folders));
    return suite;
}
