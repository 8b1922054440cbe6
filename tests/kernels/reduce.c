/* The reduction kernel: each reduction and layout against the float reference, and its speed. */
#include "tests/kernels/trial.h"

/* Bit a of `axes` reduces axis a. */
static const struct {
    GpnpuShape shape;
    unsigned axes;
} LAYOUTS[] = {
    {{2, {1, 12}}, 2},         {{2, {300, 7}}, 2}, {{2, {3, 10007}}, 2},   {{3, {25, 5, 64}}, 3},
    {{4, {5, 37, 3, 41}}, 10}, {{1, {70001}}, 1},  {{3, {60, 2, 700}}, 5}, {{4, {3, 50, 2, 9}}, 5},
};

START_TEST(every_reduction_over_every_layout) {
    static const Reduction reductions[] = {REDUCE_SUM, REDUCE_SUM, REDUCE_MAX, REDUCE_MIN,
                                           REDUCE_ARGMAX};
    static const GpnpuType types[] = {GPNPU_I8, GPNPU_I32, GPNPU_I16, GPNPU_U8, GPNPU_I8};
    g_autoptr(Trial) trial = trial_new(_i);
    Node *x = trial_input(trial, &LAYOUTS[_i / 5].shape, types[_i % 5], -1, 2);
    if (_i % 2)
        x = graph_with_scalar(trial->graph, MAP_MUL, x, -0.3F);
    trial_check(trial, graph_reduce_axes(trial->graph, reductions[_i % 5], x, LAYOUTS[_i / 5].axes),
                _i % 5 == 4 ? 0 : 2e-6);
}
END_TEST

START_TEST(a_long_sum_keeps_its_small_terms) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_input(trial, SHAPE(2, 20000), GPNPU_I32, 0, 1);
    x->format.scale = 0x1p-30;
    for (int index = 0; index < 40000; index++)
        trial_values(trial)[index] = 3 * 0x1p-20F;
    trial_check(trial, graph_reduce(trial->graph, REDUCE_SUM, x, 1), 1e-6);
}
END_TEST

START_TEST(whole_sums_and_products_are_exact) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = _i ? trial_integers(trial, SHAPE(40, 9), GPNPU_I32, -5, 5)
                 : trial_integers(trial, SHAPE(4, 3001), GPNPU_I32, -9000, 9000);
    trial_check(trial, graph_reduce(trial->graph, _i ? REDUCE_PRODUCT : REDUCE_SUM, x, 1), 0);
}
END_TEST

START_TEST(products_of_fractions) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = _i ? trial_input(trial, SHAPE(3, 600), GPNPU_I32, 0.97, 1.03)
                 : trial_input(trial, SHAPE(90, 6), GPNPU_I8, -2, 2);
    trial_values(trial)[7] = 0;
    trial_check(trial, graph_reduce(trial->graph, REDUCE_PRODUCT, x, 1), _i ? 1e-3 : 1e-5);
}
END_TEST

START_TEST(a_pool_reads_overlapping_windows) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *image = trial_input(trial, SHAPE(21, 21, 12), GPNPU_U8, 0, 6);
    Node *windows = graph_view(trial->graph, image, SHAPE(10, 10, 12, 3, 3),
                               &(View){0, {INT64_C(2) * 21 * 12, 24, 1, INT64_C(21) * 12, 12}});
    trial_check(
        trial,
        trial_type(graph_reduce(trial->graph, _i ? REDUCE_SUM : REDUCE_MAX, windows, 2), GPNPU_I8),
        1e-6);
}
END_TEST

START_TEST(a_small_softmax_is_cheap) {
    g_autoptr(Trial) trial = trial_new(1);
    Graph *graph = trial->graph;
    Node *x = trial_input(trial, SHAPE(12), GPNPU_I8, -9, 9);
    Node *shifted = graph_binary(graph, MAP_SUB, x, graph_reduce(graph, REDUCE_MAX, x, 1));
    Node *powers = graph_unary(graph, MAP_EXP, shifted);
    Node *softmax =
        graph_binary(graph, MAP_DIV, powers, graph_reduce(graph, REDUCE_SUM, powers, 1));
    ck_assert_int_le(trial_check(trial, softmax, 1e-5), 500);
}
END_TEST

START_TEST(one_long_row_uses_the_whole_array) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_input(trial, SHAPE(100000), GPNPU_I16, 0, 1);
    trial->tuning &= ~TUNE_PREFETCH; /* which would hide the kernel behind the link */
    int64_t cycles = trial_check(trial, graph_reduce(trial->graph, REDUCE_SUM, x, 1), 1e-6);
    ck_assert_int_le(cycles, 200000 / 32 * 13 / 10);
}
END_TEST

/* One factor is at the start of OCM, and the other at the start of a staging area. */
START_TEST(operands_at_one_offset_of_two_buffers_are_told_apart) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *inner = trial_input(trial, SHAPE(40, 1499), GPNPU_I16, 0, 1);
    Node *resident = graph_pad(trial->graph, inner, (int64_t[]){0, 1}, (int64_t[]){0, 0}, 0);
    resident->format = inner->format;
    Node *staged = trial_input(trial, SHAPE(40, 1500), GPNPU_I16, 0, 1);
    Node *product = graph_binary(trial->graph, MAP_MUL, resident, staged);
    trial_check(trial, graph_reduce(trial->graph, REDUCE_ARGMAX, product, 1), 0);
}
END_TEST

Suite *reduce_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("reduce", &tests);
    tcase_add_loop_test(tests, every_reduction_over_every_layout, 0, 5 * G_N_ELEMENTS(LAYOUTS));
    tcase_add_test(tests, a_long_sum_keeps_its_small_terms);
    tcase_add_loop_test(tests, whole_sums_and_products_are_exact, 0, 2);
    tcase_add_loop_test(tests, products_of_fractions, 0, 2);
    tcase_add_loop_test(tests, a_pool_reads_overlapping_windows, 0, 2);
    tcase_add_test(tests, a_small_softmax_is_cheap);
    tcase_add_test(tests, one_long_row_uses_the_whole_array);
    tcase_add_test(tests, operands_at_one_offset_of_two_buffers_are_told_apart);
    return suite;
}
