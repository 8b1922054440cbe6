/* The gather kernel: its rows against the float reference, and how little it reads. */
#include "tests/kernels/trial.h"

#include "tests/support/bits.h"

static const struct {
    int rows, length;
    GpnpuShape indices;
    GpnpuType type;
} CASES[] = {
    {50, 1, {2, {30, 41}}, GPNPU_I16},  {20, 7, {1, {500}}, GPNPU_I8},
    {9000, 1, {2, {3, 50}}, GPNPU_I32}, {3000, 3, {3, {2, 1, 9}}, GPNPU_I16},
    {900, 13, {1, {17}}, GPNPU_U8},     {100, 64, {2, {5, 4}}, GPNPU_I16},
    {7, 1003, {0, {0}}, GPNPU_I8},      {3, 9001, {1, {4}}, GPNPU_I32},
};

/* Some indices are out of range at either end. */
START_TEST(rows_of_any_length) {
    g_autoptr(Trial) trial = trial_new(_i);
    int rows = CASES[_i / 2].rows, length = CASES[_i / 2].length;
    bool transposed = _i % 2;
    Node *table = trial_input(trial, transposed ? SHAPE(length, rows) : SHAPE(rows, length),
                              CASES[_i / 2].type, -1, 1);
    if (transposed)
        table = graph_transpose(trial->graph, table, (int[]){1, 0});
    Node *indices =
        trial_integers(trial, &CASES[_i / 2].indices, transposed ? GPNPU_I16 : GPNPU_I32,
                       -rows / 8 - 1, rows + rows / 8);
    Node *gather = graph_gather(trial->graph, table, indices);
    trial_check(trial, gather, 0);
    int64_t strays = 0;
    for (int64_t i = 0; i < node_elements(indices); i++)
        strays += trial_values(trial)[i] < 0 || trial_values(trial)[i] >= (float)rows;
    ck_assert_int_eq(support_saturated(trial->run, gather->name), strays);
    ck_assert_int_eq(trial->run->saturated, strays > 0);
}
END_TEST

START_TEST(constant_indices) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *table = trial_input(trial, SHAPE(8, 40), GPNPU_I16, -1, 1);
    Node *indices = graph_constant(trial->graph, SHAPE(5), (float[]){3, 1, 4, 1, 7});
    indices->integral = true;
    trial_check(trial, graph_gather(trial->graph, table, indices), 0);
}
END_TEST

/* With the sum, another task has the whole table in OCM as well. */
START_TEST(only_the_chosen_rows_of_an_embedding_are_read) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *table = trial_type(trial_constant(trial, SHAPE(3000, 64), 1), GPNPU_I16);
    Node *indices = trial_integers(trial, SHAPE(2, 9), GPNPU_I32, -300, 3300);
    Node *result = graph_gather(trial->graph, table, indices);
    if (_i) {
        Node *scaled = graph_binary(trial->graph, MAP_MUL, table,
                                    trial_input(trial, SHAPE(64), GPNPU_I16, 0, 1e-3));
        result = graph_binary(trial->graph, MAP_ADD, result,
                              graph_reduce_axes(trial->graph, REDUCE_SUM, scaled, 1));
    }
    trial_check(trial, result, _i ? 1e-4 : 1e-7);
    if (!_i)
        ck_assert_int_lt(trial->run->counters.external_read_bytes, 3000);
}
END_TEST

Suite *gather_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("gather", &tests);
    tcase_add_loop_test(tests, rows_of_any_length, 0, 2 * G_N_ELEMENTS(CASES));
    tcase_add_test(tests, constant_indices);
    tcase_add_loop_test(tests, only_the_chosen_rows_of_an_embedding_are_read, 0, 2);
    return suite;
}
