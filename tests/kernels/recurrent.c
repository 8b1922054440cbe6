/* The recurrent kernel: each cell against the float reference, and the cost of a step. */
#include "tests/kernels/trial.h"

#include <math.h>

typedef struct {
    int steps, batch, units;
    GpnpuType weight_type;
    bool reverse, has_first_state;
} Case;

static const Case CASES[] = {
    {25, 1, 48, GPNPU_I8, false, false}, {6, 3, 5, GPNPU_I16, true, true},
    {1, 1, 128, GPNPU_I8, false, true},  {4, 2, 67, GPNPU_I16, true, false},
    {2, 1, 301, GPNPU_I16, false, true}, {40, 5, 1, GPNPU_I8, false, true},
};

static Node *layer_of(Trial *trial, Cell cell, const Case *test) {
    Graph *graph = trial->graph;
    int64_t width = (int64_t)cell_gates(cell) * test->units;
    const GpnpuShape *state = SHAPE(test->batch, test->units);
    Node *gates = trial_input(trial, SHAPE(test->steps, test->batch, width),
                              test->reverse ? GPNPU_I32 : GPNPU_I16, -4, 4);
    Node *weights = trial_constant(trial, SHAPE(width, test->units), 1 / sqrt(test->units));
    Node *hidden = test->has_first_state ? trial_input(trial, state, GPNPU_I16, -1.5, 1.5)
                                         : graph_fill(graph, state, 0);
    Node *extra = NULL;
    if (cell == CELL_GRU)
        extra = trial_constant(trial, SHAPE(test->units), 1);
    else if (cell == CELL_LSTM)
        extra = test->has_first_state ? trial_input(trial, state, GPNPU_I32, -3, 3)
                                      : graph_fill(graph, state, 0.5F);
    Recurrence recurrence = {cell, test->reverse, cell == CELL_LSTM && test->has_first_state};
    Node *node = graph_recurrent(graph, &recurrence, gates, weights, hidden, extra);
    trial_quantise_weights(node, test->weight_type);
    return node;
}

START_TEST(every_cell_at_every_size) {
    g_autoptr(Trial) trial = trial_new(_i);
    if (_i % 4 == 3)
        trial->tuning = 0;
    trial_check(trial, trial_type(layer_of(trial, (Cell)(_i % 3), &CASES[_i / 3]), GPNPU_I16),
                4e-4);
}
END_TEST

START_TEST(an_eight_bit_state) {
    g_autoptr(Trial) trial = trial_new(1);
    trial_check(trial, trial_type(layer_of(trial, CELL_LSTM, &CASES[0]), GPNPU_I8), 0.02);
}
END_TEST

START_TEST(a_resident_step_takes_under_200_cycles) {
    g_autoptr(Trial) trial = trial_new(1);
    int64_t cycles =
        trial_check(trial, trial_type(layer_of(trial, CELL_LSTM, &CASES[0]), GPNPU_I16), 4e-4);
    ck_assert_int_le(cycles, INT64_C(25) * 200);
    ck_assert_double_eq_tol(trial->predicted_share, 1, 0.05);
}
END_TEST

Suite *recurrent_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("recurrent", &tests);
    tcase_add_loop_test(tests, every_cell_at_every_size, 0, 3 * G_N_ELEMENTS(CASES));
    tcase_add_test(tests, an_eight_bit_state);
    tcase_add_test(tests, a_resident_step_takes_under_200_cycles);
    return suite;
}
