/* The runner itself: that each kind of expectation can fail, and says why. */
#include "suites.h"

#include <gpnpu/lowering.h>

static const char graph[] = "x: 1x9x5 = input range=0,2\n"
                            "w: 1x4x5 = constant random\n"
                            "a = matmul x w\n"
                            "b = max a 0\n"
                            "y = tanh b\n"
                            "output y\n";

static char *write_case(const char *directives) {
    g_autofree char *text = g_strconcat(graph, directives, NULL);
    return support_scratch_file("trial.case", text, -1);
}

/* What is wrong with the case or with its file, or "". */
static char *complaint(const char *path, bool refresh) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuCaseResult) result =
        gpnpu_case_run(path, &(GpnpuCaseOptions){.refresh = refresh}, &error);
    return g_strdup(!result ? error->message : result->failure ? result->failure : "");
}

static const char *const verdicts[][2] = {
    {"", ""},
    {"# CHECK: matmul   {{.*}} low=0\n# CHECK-NEXT: = tanh\n# CHECK-NOT: max\n", ""},
    {"#CHECK: {{x: \\dx\\d{1}}}x5\r\n", ""},
    {"# AFTER: import\n# CHECK: = max\n# AFTER: generate\n# CHECK: region\n", ""},
    {"# CHECK: = tanh\n# CHECK-NOT: matmul\n", ""},
    {"# OPTIONS: --machine qc-p --set=lrm_size=2kB -O0\n# CHECK: = max\n", ""},
    {"# OPTIONS: --disable-pass fuse-activation\n# CHECK-NOT: low=\n", ""},
    {"z = add y missing\n# ERROR: 'missing' has not been defined\n", ""},
    {"# CHECK: = conv\n", "trial.case:7: not found, after quantise: = conv"},
    {"# CHECK: = tanh\n# CHECK: = matmul\n", "trial.case:8: not found"},
    {"# CHECK: = input\n# CHECK-NEXT: = tanh\n", "not on the next line"},
    {"# CHECK-NOT: matmul\n# CHECK: = tanh\n", "> b: 1x9x4 = matmul"},
    {"# CHECK-NOT: {{(}}\n", "trial.case:7: "},
    {"# SNR: exact\n", "output y is "},
    {"# CYCLES: 10\n# REGION: 7 gone\n", "over the budget of 10"},
    {"# CYCLES:\n", "over the budget"},
    {"# ERROR: too large\n", "should fail with 'too large', but compiles"},
    {"# AFTER: fuse-pol\n", "fuse-pool"},
    {"# MODEL: absent.onnx\n", "absent.onnx"},
    {"# CHEK: = tanh\n", "trial.case:7: there is no directive CHEK:"},
    {"# CHECK:\n", "CHECK: needs a value"},
    {"# CYCLES: 1,000\n", "needs a plain number"},
    {"# OPTIONS: --precision\n", "'--precision' is not"},
    {"# OPTIONS: --pin 'a\n", "trial.case:7: "},
    {"# OPTIONS: --set pe_rows=1\n", "pe_rows"},
    {"# \xff\n", "UTF-8"},
};

START_TEST(directives_pass_and_fail) {
    g_autofree char *path = write_case(verdicts[_i][0]);
    g_autofree char *said = complaint(path, false);
    if (*verdicts[_i][1])
        ck_assert_contains(said, verdicts[_i][1]);
    else
        ck_assert_str_eq(said, "");
}
END_TEST

START_TEST(a_refreshed_case_passes_and_then_shows_what_moved) {
    g_autofree char *path = write_case("# AFTER: symmetry\n# IR:\n# A comment.\n# CYCLES:\n");
    g_autofree char *refreshing = complaint(path, true);
    g_autofree char *refreshed = support_read(path, NULL);
    g_autofree char *checking = complaint(path, false);
    ck_assert_str_eq(refreshing, "");
    ck_assert_str_eq(checking, "");
    ck_assert_contains(refreshed, "# IR: b: 1x9x4 = matmul x w low=0\n");
    ck_assert_contains(refreshed, "# IR: output y\n# A comment.\n# CYCLES: ");
    g_autoptr(GpnpuCaseResult) again =
        gpnpu_case_run(path, &(GpnpuCaseOptions){.refresh = true}, NULL);
    ck_assert(!again->refreshed);

    g_autofree char *slower =
        g_strconcat(refreshed, "# OPTIONS: -O0 --set ext_rd_bw=1GBps\n", NULL);
    g_autofree char *slower_path = support_scratch_file("slower.case", slower, -1);
    g_autofree char *said = complaint(slower_path, false);
    ck_assert_contains(said, "- b: 1x9x4 = matmul x w low=0\n+ a: 1x9x4 = matmul x w\n");
    ck_assert_contains(said, "recorded");
}
END_TEST

START_TEST(a_wrong_result_is_not_recorded) {
    g_autofree char *path = write_case("# SNR: exact\n# CYCLES:\n");
    g_autofree char *said = complaint(path, true);
    g_autofree char *text = support_read(path, NULL);
    ck_assert_contains(said, "above its error");
    ck_assert(g_str_has_suffix(text, "# CYCLES:\n"));
}
END_TEST

START_TEST(a_folder_without_cases_is_an_error) {
    g_autofree char *folder = support_scratch_folder();
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(gpnpu_case_find(folder, &error));
    ck_assert_contains(error->message, "holds no .case files");
}
END_TEST

Suite *runner_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("runner", &tests);
    tcase_add_loop_test(tests, directives_pass_and_fail, 0, G_N_ELEMENTS(verdicts));
    tcase_add_test(tests, a_refreshed_case_passes_and_then_shows_what_moved);
    tcase_add_test(tests, a_wrong_result_is_not_recorded);
    tcase_add_test(tests, a_folder_without_cases_is_an_error);
    return suite;
}
