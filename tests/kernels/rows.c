/* Softmaxes and normalisations whose rows stay in LRM. Every run is held to the integer reference's
 * bits and counts, on machines with other teams and tails. */
#include "tests/kernels/trial.h"

/* Lengths that leave a team no tail, or one of several elements. */
static const struct {
    int rows, length;
} SIZES[] = {{1, 576}, {24, 1500}, {16, 257}, {64, 64}, {20, 2053}};

static Node *along_rows(Trial *trial, Node *by_row, const Node *x) {
    return graph_view(trial->graph, by_row, &x->shape, &(View){0, {1, 0}});
}

static Node *each_row(Trial *trial, Reduction reduction, Node *x) {
    return along_rows(trial, graph_reduce(trial->graph, reduction, x, 1), x);
}

static Node *input_of_size(Trial *trial, int size) {
    return trial_input(trial, SHAPE(SIZES[size].rows, SIZES[size].length), GPNPU_I16, -3, 4);
}

static Node *softmax(Trial *trial, Node *x) {
    Node *lowered = graph_binary(trial->graph, MAP_SUB, x, each_row(trial, REDUCE_MAX, x));
    Node *powers = graph_unary(trial->graph, MAP_EXP, lowered);
    Node *shares = graph_binary(trial->graph, MAP_DIV, powers, each_row(trial, REDUCE_SUM, powers));
    return trial_type(shares, GPNPU_I16);
}

static Node *normalised(Trial *trial, Node *x) {
    Graph *graph = trial->graph;
    Node *squares = graph_reduce(graph, REDUCE_SUM, graph_binary(graph, MAP_MUL, x, x), 1);
    Node *unit = graph_binary(graph, MAP_DIV, x,
                              along_rows(trial, graph_unary(graph, MAP_SQRT, squares), x));
    Node *gains = trial_constant(trial, SHAPE(x->shape.extents[1]), 2);
    return trial_type(graph_binary(graph, MAP_MUL, unit, gains), GPNPU_I16);
}

static void check_is_faster_than_apart(Trial *trial) {
    const int64_t fused_cycles = trial->run->total_cycles;
    const GpnpuMachine machine = gpnpu_machine_default();
    trial->tuning &= ~TUNE_FUSE_ROWS;
    g_autoptr(GpnpuRun) apart = trial_run(trial, &machine, NULL);
    ck_assert_int_lt(fused_cycles, apart->total_cycles);
}

START_TEST(a_softmax_is_right_and_gains) {
    g_autoptr(Trial) trial = trial_new(_i);
    trial_check(trial, softmax(trial, input_of_size(trial, _i)), 1e-3);
    check_is_faster_than_apart(trial);
}
END_TEST

START_TEST(a_normalisation_is_right) {
    g_autoptr(Trial) trial = trial_new(_i);
    trial_check(trial, normalised(trial, input_of_size(trial, _i)), 1e-3);
}
END_TEST

START_TEST(what_saturates_in_a_tail_is_counted_once) {
    g_autoptr(Trial) trial = trial_new(_i);
    Node *result = normalised(trial, input_of_size(trial, _i));
    trial_prepare(trial, result);
    result->format.scale /= 20;
    result->sensitivity = 1e-3;
    trial_run_everywhere(trial);
    ck_assert_int_gt(trial->run->saturations[0].count, node_elements(result) / 4);
}
END_TEST

Suite *rows_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("rows", &tests);
    tcase_add_loop_test(tests, a_softmax_is_right_and_gains, 0, G_N_ELEMENTS(SIZES));
    tcase_add_loop_test(tests, a_normalisation_is_right, 0, G_N_ELEMENTS(SIZES));
    tcase_add_loop_test(tests, what_saturates_in_a_tail_is_counted_once, 0, G_N_ELEMENTS(SIZES));
    return suite;
}
