/* Whole numbers throughout int32, against C's own arithmetic in 64 bits. */
#include "tests/kernels/trial.h"

#include "compiler/graph/functions.h"
#include "tests/support/bits.h"

#include <inttypes.h>
#include <math.h>

enum { COUNT = 900 };

static const int32_t EDGES[] = {0,     1,       -1,        2,          -2,       3,
                                31,    32,      1000,      299999,     16777217, -16777217,
                                46341, 1 << 30, INT32_MAX, -INT32_MAX, INT32_MIN};

/* Every pair of edges, where two inputs differ in `period`, and then numbers of every size. */
static Node *wide_input(Trial *trial, const GpnpuShape *shape, int period, const int32_t **values) {
    const int edges = G_N_ELEMENTS(EDGES);
    Node *node = trial_integers(trial, shape, GPNPU_I32, 0, 0);
    GpnpuTensor *tensor = gpnpu_tensor_new_integers(shape);
    for (int i = 0; i < node_elements(node); i++) {
        int32_t any = (int32_t)g_rand_int(trial->random);
        any >>= trial_pick(trial, 0, 31);
        gpnpu_tensor_set(tensor, i, period && i < edges * edges ? EDGES[i / period % edges] : any);
    }
    g_ptr_array_remove_index(trial->inputs, trial->inputs->len - 1);
    g_ptr_array_add(trial->inputs, tensor);
    *values = tensor->integers;
    return node;
}

/* Every result that fits must be exact, and the run is marked if any does not. Returns how many do
 * not. */
static int64_t check_exact(Trial *trial, Node *result, const double *wanted) {
    trial_prepare(trial, result);
    trial_run_everywhere(trial);
    int64_t beyond = 0;
    for (int64_t i = 0; i < node_elements(result); i++) {
        double got = gpnpu_tensor_get(trial->run->outputs[0], i);
        if (wanted[i] < INT32_MIN || wanted[i] > INT32_MAX)
            beyond++;
        else if (got != wanted[i])
            ck_abort_msg("element %" PRId64 " is %.0f, not %.0f", i, got, wanted[i]);
    }
    ck_assert_int_eq(trial->run->saturated, beyond > 0);
    return beyond;
}

static const MapFunction FUNCTIONS[] = {MAP_NEG,      MAP_ABS,       MAP_ADD,  MAP_SUB,
                                        MAP_MUL,      MAP_MIN,       MAP_MAX,  MAP_LESS,
                                        MAP_QUOTIENT, MAP_REMAINDER, MAP_EQUAL};

static double exactly(MapFunction function, int64_t x, int64_t y) {
    int64_t quotient = y ? x / y : 0;
    if (function == MAP_QUOTIENT || function == MAP_REMAINDER)
        return (double)(function == MAP_QUOTIENT ? quotient : y ? x % y : 0);
    return map_evaluate(function, (double)x, (double)y, 0);
}

START_TEST(every_function_of_two_tensors) {
    g_autoptr(Trial) trial = trial_new(_i);
    MapFunction function = FUNCTIONS[_i];
    const int32_t *x = NULL, *y = NULL;
    Node *first = wide_input(trial, SHAPE(COUNT), 1, &x);
    Node *second = wide_input(trial, SHAPE(COUNT), G_N_ELEMENTS(EDGES), &y);
    double wanted[COUNT];
    for (int i = 0; i < COUNT; i++)
        wanted[i] = exactly(function, x[i], y[i]);
    Node *result =
        graph_map(trial->graph, function, first, map_arity(function) > 1 ? second : NULL, NULL);
    int64_t beyond = check_exact(trial, result, wanted);
    ck_assert_int_eq(support_saturated(trial->run, result->name), beyond);
}
END_TEST

START_TEST(a_constant_of_any_size_on_either_side) {
    static const int32_t constants[] = {1000, -7, 16777217, INT32_MIN};
    g_autoptr(Trial) trial = trial_new(_i);
    MapFunction function = FUNCTIONS[2 + _i / 8];
    int32_t constant = constants[_i / 2 % 4];
    const int32_t *x = NULL;
    Node *variable = wide_input(trial, SHAPE(COUNT), 1, &x);
    Node *known = graph_integers(trial->graph, SHAPE_SCALAR, &constant);
    double wanted[COUNT];
    for (int i = 0; i < COUNT; i++)
        wanted[i] = _i % 2 ? exactly(function, constant, x[i]) : exactly(function, x[i], constant);
    check_exact(
        trial,
        graph_binary(trial->graph, function, _i % 2 ? known : variable, _i % 2 ? variable : known),
        wanted);
}
END_TEST

START_TEST(selects_and_comparisons_with_fractions) {
    g_autoptr(Trial) trial = trial_new(1);
    Graph *graph = trial->graph;
    const int32_t *x = NULL;
    Node *input = wide_input(trial, SHAPE(COUNT), 1, &x);
    Node *never = graph_with_scalar(graph, MAP_EQUAL, input, 2.3F);
    Node *small =
        graph_binary(graph, MAP_SUB, graph_with_scalar(graph, MAP_LESS, input, 2.3F), never);
    Node *far = graph_fill(graph, SHAPE(COUNT), -0x1p31F);
    double wanted[COUNT];
    for (int i = 0; i < COUNT; i++)
        wanted[i] = x[i] < 2.3 ? x[i] : INT32_MIN;
    check_exact(trial, graph_map(graph, MAP_SELECT, small, input, far), wanted);
}
END_TEST

START_TEST(powers) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *base = trial_integers(trial, SHAPE(COUNT), GPNPU_I32, -7, 7);
    float *x = trial_values(trial);
    Node *exponent = trial_integers(trial, SHAPE(COUNT), GPNPU_I32, -3, _i ? 40 : 11);
    double wanted[COUNT];
    for (int i = 0; i < COUNT; i++) {
        float y = trial_values(trial)[i];
        x[i] = x[i] == 0 && y < 0 ? 1 : x[i];
        wanted[i] = rint(pow((double)x[i], y));
    }
    Node *power = graph_binary(trial->graph, MAP_POW, base, exponent);
    ck_assert_int_eq(check_exact(trial, graph_unary(trial->graph, MAP_ROUND, power), wanted) > 0,
                     _i);
}
END_TEST

/* The sums stray far beyond int32 on their way, and only the last row's ends there. */
START_TEST(long_sums) {
    static const int lengths[] = {2, 7, 300, 16384};
    g_autoptr(Trial) trial = trial_new(_i);
    int length = lengths[_i];
    const int32_t *x = NULL;
    Node *input = wide_input(trial, SHAPE(4, length), 0, &x);
    const double wanted[] = {INT32_MAX, INT32_MIN, 16777217, INT32_MAX + 1.0};
    for (int row = 0; row < 4; row++) {
        double rest = wanted[row];
        for (int i = 0; i < length; i++) {
            int at = row * length + i, half = (length - 2) / 2;
            double value = i < half ? x[at] | 1 : i < 2 * half ? -x[at - half] : trunc(rest / 2);
            value = i + 1 == length ? rest : value;
            gpnpu_tensor_set(trial->inputs->pdata[0], at, value);
            rest -= value;
        }
    }
    Node *sum = graph_reduce(trial->graph, REDUCE_SUM, input, 1);
    check_exact(trial, sum, wanted);
    ck_assert_int_eq(support_saturated(trial->run, sum->name), 1);
}
END_TEST

START_TEST(extremes_of_rows) {
    static const Reduction reductions[] = {REDUCE_MAX, REDUCE_MIN, REDUCE_ARGMAX};
    g_autoptr(Trial) trial = trial_new(_i);
    const int32_t *x = NULL;
    Node *input = wide_input(trial, SHAPE(COUNT / 3, 3), 1, &x);
    double wanted[COUNT / 3];
    for (int row = 0; row < COUNT / 3; row++, x += 3) {
        int best = 0;
        for (int i = 1; i < 3; i++)
            best = (_i == 1 ? x[i] < x[best] : x[i] > x[best]) ? i : best;
        wanted[row] = _i == 2 ? best : x[best];
    }
    check_exact(trial, graph_reduce(trial->graph, reductions[_i], input, 1), wanted);
}
END_TEST

START_TEST(a_table_of_large_numbers_is_gathered) {
    g_autoptr(Trial) trial = trial_new(1);
    const int rows = G_N_ELEMENTS(EDGES);
    Node *indices = trial_integers(trial, SHAPE(50), GPNPU_I32, 0, rows - 1);
    double wanted[50];
    for (int i = 0; i < 50; i++)
        wanted[i] = EDGES[(int)trial_values(trial)[i]];
    Node *table = graph_integers(trial->graph, SHAPE(rows, 1), EDGES);
    check_exact(trial, graph_gather(trial->graph, table, indices), wanted);
}
END_TEST

START_TEST(a_great_whole_number_keeps_the_fraction_beside_it) {
    g_autoptr(Trial) trial = trial_new(1);
    Graph *graph = trial->graph;
    Node *x = trial_integers(trial, SHAPE(100), GPNPU_I32, 0, 1000000);
    const float *whole = trial_values(trial);
    Node *y = trial_input(trial, SHAPE(100), GPNPU_I16, 0.25, 0.45);
    Node *sum =
        _i ? graph_binary(graph, MAP_ADD, x, y) : graph_with_scalar(graph, MAP_ADD, x, 0.25F);
    double wanted[100];
    for (int i = 0; i < 100; i++)
        wanted[i] = whole[i] + 1;
    check_exact(trial, graph_unary(graph, MAP_CEIL, sum), wanted);
}
END_TEST

START_TEST(fractions_become_whole_up_to_the_end_of_int32) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_input(trial, SHAPE(100), GPNPU_I16, -2e9, 2e9);
    trial_check(trial, graph_unary(trial->graph, MAP_TRUNCATE, x), 1e-7);
    ck_assert_int_eq(trial->run->saturation_count, 0);
}
END_TEST

/* Beside a fraction a whole number has only so much room, and is never clamped unseen. */
START_TEST(a_whole_number_far_beyond_its_range_is_seen) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_integers(trial, SHAPE(100), GPNPU_I32, -5, 5);
    float *values = trial_values(trial);
    Node *y = trial_input(trial, SHAPE(100), GPNPU_I16, -1, 1);
    Node *sum = graph_binary(trial->graph, MAP_ADD, x, y);
    trial_prepare(trial, graph_unary(trial->graph, MAP_SIN, sum));
    values[7] = 100000;
    trial_run_everywhere(trial);
    ck_assert_int_eq(support_saturated(trial->run, x->name), 1);
    ck_assert(trial->run->saturated);
}
END_TEST

Suite *whole_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("whole", &tests);
    tcase_add_loop_test(tests, every_function_of_two_tensors, 0, G_N_ELEMENTS(FUNCTIONS));
    tcase_add_loop_test(tests, a_constant_of_any_size_on_either_side, 0,
                        8 * (G_N_ELEMENTS(FUNCTIONS) - 2));
    tcase_add_test(tests, selects_and_comparisons_with_fractions);
    tcase_add_loop_test(tests, powers, 0, 2);
    tcase_add_loop_test(tests, long_sums, 0, 4);
    tcase_add_loop_test(tests, extremes_of_rows, 0, 3);
    tcase_add_test(tests, a_table_of_large_numbers_is_gathered);
    tcase_add_loop_test(tests, a_great_whole_number_keeps_the_fraction_beside_it, 0, 2);
    tcase_add_test(tests, fractions_become_whole_up_to_the_end_of_int32);
    tcase_add_test(tests, a_whole_number_far_beyond_its_range_is_seen);
    return suite;
}
