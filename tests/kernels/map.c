/* The map kernel: each function, type and layout against the float reference, and its speed. */
#include "tests/kernels/trial.h"

#include "compiler/graph/functions.h"

#include <math.h>

static const GpnpuType TYPES[] = {GPNPU_I8, GPNPU_U8, GPNPU_I16, GPNPU_I32};

static const struct {
    MapFunction function;
    double low, high, other_low, other_high;
} FUNCTIONS[] = {
    {MAP_NEG, -3, 5, 0, 0},        {MAP_ABS, -3, 5, 0, 0},          {MAP_SQRT, 0, 90, 0, 0},
    {MAP_EXP, -9, 3, 0, 0},        {MAP_EXP, 20, 40, 0, 0},         {MAP_EXP, -60, -40, 0, 0},
    {MAP_LOG, 0.5, 40, 0, 0},      {MAP_SIN, -20, 20, 0, 0},        {MAP_COS, -0.5, 1, 0, 0},
    {MAP_TANH, -8, 9, 0, 0},       {MAP_SIGMOID, -30, 200, 0, 0},   {MAP_ERF, -5, 4, 0, 0},
    {MAP_SOFTPLUS, -20, 30, 0, 0}, {MAP_FLOOR, -7.3, 9.1, 0, 0},    {MAP_CEIL, -7.3, 9.1, 0, 0},
    {MAP_ROUND, -7.3, 9.1, 0, 0},  {MAP_TRUNCATE, -7.3, 9.1, 0, 0}, {MAP_EXPONENT, -7.3, 9.1, 0, 0},
    {MAP_ADD, -3, 5, -100, 20},    {MAP_SUB, -3, 5, 0, 0.01},       {MAP_MUL, -3, 5, -100, 20},
    {MAP_DIV, -3, 5, 0.5, 20},     {MAP_DIV, 0, 1e-3, -900, -300},  {MAP_MIN, -3, 5, -7, 2},
    {MAP_MAX, -3, 5, -7, 2},       {MAP_POW, 0.3, 5, -2, 3},        {MAP_LESS, -3, 5.1, -7, 2},
    {MAP_SELECT, -3, 5, -7, 2},
};

START_TEST(every_function_on_every_type) {
    g_autoptr(Trial) trial = trial_new(_i);
    const GpnpuShape *shape = SHAPE(7, 43);
    int which = _i / 4;
    MapFunction function = FUNCTIONS[which].function;
    Node *x = trial_input(trial, shape, TYPES[_i % 4], FUNCTIONS[which].low, FUNCTIONS[which].high);
    Node *y = map_arity(function) == 1
                  ? NULL
                  : trial_input(trial, shape, TYPES[(_i + which) % 4], FUNCTIONS[which].other_low,
                                FUNCTIONS[which].other_high);
    Node *result =
        function == MAP_SELECT
            ? graph_map(trial->graph, function, trial_integers(trial, shape, GPNPU_U8, 0, 1), x, y)
            : graph_map(trial->graph, function, x, y, NULL);
    trial_check(trial, result, 1e-5);
}
END_TEST

static const struct {
    MapFunction function;
    float constant;
    double low, high;
} WITH_CONSTANTS[] = {
    {MAP_ADD, 1000, -1, 1}, {MAP_SUB, 0.3F, -1, 1},      {MAP_MUL, -0.7F, -1, 2},
    {MAP_MUL, 0, -1, 2},    {MAP_DIV, 7, 1, 9},          {MAP_MIN, 0.37F, -1, 1},
    {MAP_MAX, 0, -1, 1},    {MAP_MAX, -INFINITY, -1, 1}, {MAP_LESS, 0.37F, -1, 1},
    {MAP_LESS, 50, -1, 1},  {MAP_EQUAL, 0, -0.001, 1},   {MAP_POW, 2, 0.1, 3},
    {MAP_POW, 0.5F, 0, 3},  {MAP_POW, 0.3F, 0, 3},       {MAP_POW, 1.5F, 0, 3},
};

START_TEST(a_constant_on_either_side) {
    g_autoptr(Trial) trial = trial_new(_i);
    int which = _i / 4;
    Node *x = trial_input(trial, SHAPE(300), _i & 2 ? GPNPU_I32 : GPNPU_U8,
                          WITH_CONSTANTS[which].low, WITH_CONSTANTS[which].high);
    Node *constant = graph_fill(trial->graph, &x->shape, WITH_CONSTANTS[which].constant);
    Node *result = graph_binary(trial->graph, WITH_CONSTANTS[which].function, _i & 1 ? constant : x,
                                _i & 1 ? x : constant);
    trial_check(trial, graph_binary(trial->graph, MAP_ADD, result, x), 1e-5);
}
END_TEST

START_TEST(whole_powers_keep_their_sign) {
    static const float powers[] = {0, 3, 4, 9, 10, -1, -2, -3};
    g_autoptr(Trial) trial = trial_new(_i);
    Node *x = trial_input(trial, SHAPE(200), GPNPU_I16, -2, -0.5);
    trial_check(trial, graph_with_scalar(trial->graph, MAP_POW, x, powers[_i]), 1e-5);
}
END_TEST

START_TEST(whole_numbers_stay_exact) {
    g_autoptr(Trial) trial = trial_new(1);
    Graph *graph = trial->graph;
    Node *x = trial_integers(trial, SHAPE(500), GPNPU_I32, -3000, 3000);
    Node *y = trial_integers(trial, SHAPE(500), GPNPU_I32, 1, 12);
    Node *sum = graph_binary(graph, MAP_ADD, graph_with_scalar(graph, MAP_MUL, x, 3),
                             graph_binary(graph, MAP_MUL, x, y));
    Node *quotient = graph_unary(graph, MAP_TRUNCATE, graph_binary(graph, MAP_DIV, sum, y));
    Node *third = graph_unary(graph, MAP_FLOOR, graph_with_scalar(graph, MAP_DIV, x, 3));
    Node *half = graph_unary(graph, MAP_ROUND, graph_with_scalar(graph, MAP_MUL, x, 0.5F));
    Node *flags = graph_binary(graph, MAP_ADD, graph_with_scalar(graph, MAP_LESS, y, 2.3F),
                               graph_with_scalar(graph, MAP_EQUAL, y, 7));
    trial_check(trial,
                graph_binary(graph, MAP_ADD, graph_binary(graph, MAP_SUB, quotient, third),
                             graph_binary(graph, MAP_SUB, half, flags)),
                0);
}
END_TEST

START_TEST(a_whole_number_leaves_room_for_a_fraction) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_integers(trial, SHAPE(100), GPNPU_I32, -5, 5);
    Node *y = trial_input(trial, SHAPE(100), GPNPU_I16, -1, 1);
    trial_check(trial, graph_binary(trial->graph, MAP_ADD, x, y), 1e-6);
}
END_TEST

START_TEST(inputs_beyond_the_range_saturate) {
    static const MapFunction functions[] = {MAP_ADD, MAP_MUL, MAP_LDEXP, MAP_POW};
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_integers(trial, SHAPE(2), GPNPU_I32, 1, 2);
    x->integral = false;
    float *values = trial_values(trial);
    Node *y = trial_integers(trial, SHAPE(2), GPNPU_I32, 3, 3);
    Node *sum =
        graph_binary(trial->graph, MAP_ADD, graph_binary(trial->graph, functions[_i], x, y), x);
    trial_prepare(trial, trial_type(sum, GPNPU_I16));
    values[0] = 2.1e9F;
    values[1] = -2.1e9F;
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(GpnpuRun) run = trial_run(trial, &machine, NULL);
    ck_assert_float_eq(run->outputs[0]->data[0],
                       (float)gpnpu_format_decode(&sum->format, INT16_MAX));
    ck_assert_float_eq(run->outputs[0]->data[1], -run->outputs[0]->data[0]);
}
END_TEST

START_TEST(quantisations_round_where_they_stand) {
    g_autoptr(Trial) trial = trial_new(1);
    GpnpuFormat coarse = {GPNPU_U8, 0.0371, 31, 0, 255};
    GpnpuFormat coarser = {GPNPU_I8, 0.1013, -5, -100, 20};
    Node *x = trial_input(trial, SHAPE(400), GPNPU_I16, -3, 3);
    Node *squared =
        graph_with_scalar(trial->graph, MAP_POW, graph_quantise(trial->graph, x, &coarse), 2);
    trial_check(trial, graph_quantise(trial->graph, squared, &coarser), 0);
}
END_TEST

/* Any mix of broadcast, reversed, strided, transposed and overlapping axes. */
static Node *random_view(Trial *trial, const GpnpuShape *shape, GpnpuType type) {
    View view = {0};
    int64_t span = 1;
    int first = trial_pick(trial, 0, 2) ? 0 : trial_pick(trial, 0, shape->rank - 1);
    for (int turn = 0; turn < shape->rank; turn++) {
        int axis = (2 * shape->rank - 1 + first - turn) % shape->rank;
        const int64_t strides[] = {span, span, span, -span, 0, span + 1, (span + 1) / 2};
        view.strides[axis] = strides[trial_pick(trial, 0, G_N_ELEMENTS(strides) - 1)];
        view.offset -= MIN(view.strides[axis], 0) * (shape->extents[axis] - 1);
        span += ABS(view.strides[axis]) * (shape->extents[axis] - 1);
    }
    return graph_view(trial->graph, trial_input(trial, SHAPE(span), type, -2, 3), shape, &view);
}

START_TEST(operands_have_any_strides) {
    g_autoptr(Trial) trial = trial_new(_i);
    GpnpuShape shape = {trial_pick(trial, 1, 5), {0}};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = trial_pick(trial, 1, (int)pow(80000, 1.0 / shape.rank));
    Node *result = random_view(trial, &shape, TYPES[trial_pick(trial, 0, 3)]);
    for (int more = trial_pick(trial, 0, 2); more > 0; more--)
        result = graph_binary(trial->graph, more % 2 ? MAP_SUB : MAP_MUL, result,
                              random_view(trial, &shape, TYPES[trial_pick(trial, 0, 3)]));
    if (_i % 3 == 0)
        trial->tuning = TUNE_FUSE_MAPS;
    trial_check(trial, trial_type(result, TYPES[trial_pick(trial, 0, 3)]), 1e-6);
}
END_TEST

START_TEST(many_leaves_and_nodes_fit_the_registers) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *leaves[8];
    for (int index = 0; index < 8; index++)
        leaves[index] = trial_input(trial, SHAPE(3, 900), TYPES[index % 4], -1 - index / 7.0, 1);
    Node *result = leaves[0];
    for (int index = 1; index < 24; index++)
        result =
            graph_binary(trial->graph, index % 3 ? MAP_ADD : MAP_MUL, result, leaves[index % 8]);
    trial_check(trial, result, 1e-5);
}
END_TEST

static Node *gelu(Trial *trial, GpnpuType type) {
    Graph *graph = trial->graph;
    Node *x = trial_input(trial, SHAPE(20000), type, -4, 4);
    Node *erf = graph_unary(graph, MAP_ERF, graph_with_scalar(graph, MAP_MUL, x, (float)sqrt(0.5)));
    Node *doubled = graph_binary(graph, MAP_MUL, x, graph_with_scalar(graph, MAP_ADD, erf, 1));
    return graph_with_scalar(graph, MAP_MUL, doubled, 0.5F);
}

START_TEST(tables_are_faster_and_as_good) {
    g_autoptr(Trial) with = trial_new(1);
    g_autoptr(Trial) without = trial_new(1);
    GpnpuType input = TYPES[_i], output = _i ? GPNPU_I16 : GPNPU_I8;
    without->tuning &= ~TUNE_TABLES;
    int64_t fast =
        trial_check(with, trial_type(gelu(with, input), output), input == GPNPU_I16 ? 3e-5 : 1e-6);
    ck_assert_int_lt(2 * fast,
                     trial_check(without, trial_type(gelu(without, input), output), 1e-6));
    if (input != GPNPU_I16)
        ck_assert_mem_eq(with->run->outputs[0]->data, without->run->outputs[0]->data,
                         20000 * sizeof(float));
}
END_TEST

/* Each of these returns a graph, and the bytes that the busier array DMA engine must move. */
static Node *pre_emphasis(Trial *trial, int64_t *bytes) {
    Graph *graph = trial->graph;
    Node *x = trial_input(trial, SHAPE(63840), GPNPU_I16, -1, 1);
    *bytes = INT64_C(63840) * 4;
    return graph_binary(
        graph, MAP_SUB, graph_slice(graph, x, 0, 1, 63839, 1),
        graph_with_scalar(graph, MAP_MUL, graph_slice(graph, x, 0, 0, 63839, 1), 0.97F));
}

static Node *folded_frames(Trial *trial, int64_t *bytes) {
    Graph *graph = trial->graph;
    Node *x = trial_input(trial, SHAPE(401 * 160), GPNPU_I32, -1, 1);
    Node *exponents = trial_integers(trial, SHAPE(400, 1), GPNPU_I8, -6, 3);
    Node *after = graph_view(graph, x, SHAPE(400, 160), &(View){160, {160, 1}});
    Node *before = graph_view(graph, x, SHAPE(400, 160), &(View){159, {160, -1}});
    *bytes = INT64_C(400) * 160 * 8;
    return trial_type(
        graph_binary(graph, MAP_LDEXP, graph_binary(graph, MAP_ADD, after, before), exponents),
        GPNPU_I16);
}

static Node *residual(Trial *trial, int64_t *bytes) {
    Node *x = trial_input(trial, SHAPE(64, 64, 16), GPNPU_I8, -1, 2);
    Node *y = trial_input(trial, SHAPE(64, 64, 16), GPNPU_U8, 0, 3.3);
    *bytes = INT64_C(64) * 64 * 16 * 2;
    Node *sum = graph_binary(trial->graph, MAP_ADD, x, y);
    return trial_type(graph_with_scalar(trial->graph, MAP_MAX, sum, 0), GPNPU_U8);
}

static Node *channel_gains(Trial *trial, int64_t *bytes) {
    Node *x = trial_input(trial, SHAPE(1000, 48), GPNPU_I16, -1, 2);
    *bytes = INT64_C(1000) * 48 * 2;
    return trial_type(graph_binary(trial->graph, MAP_MUL, x, trial_constant(trial, SHAPE(48), 2)),
                      GPNPU_I16);
}

static Node *block_peaks(Trial *trial, int64_t *bytes) {
    Node *x = trial_input(trial, SHAPE(401, 160), GPNPU_I32, -1, 1);
    *bytes = INT64_C(401) * 160 * 4;
    return graph_reduce(trial->graph, REDUCE_MAX, graph_unary(trial->graph, MAP_ABS, x), 1);
}

static Node *(*const STREAMING[])(Trial *, int64_t *) = {pre_emphasis, folded_frames, residual,
                                                         channel_gains, block_peaks};

START_TEST(simple_maps_run_near_the_rate_of_the_dma) {
    g_autoptr(Trial) trial = trial_new(1);
    int64_t bytes = 0;
    trial->tuning &= ~TUNE_PREFETCH; /* which would hide the kernel behind the link */
    int64_t cycles = trial_check(trial, STREAMING[_i](trial, &bytes), 1e-6);
    ck_assert_int_le(cycles, bytes / 32 * 135 / 100);
    ck_assert_double_eq_tol(trial->predicted_share, 1, 0.05);
}
END_TEST

START_TEST(a_bigger_machine_is_not_slower) {
    g_autoptr(Trial) trial = trial_new(1);
    int64_t bytes = 0;
    trial->tuning &= ~TUNE_PREFETCH;
    trial_prepare(trial, STREAMING[_i](trial, &bytes));
    const GpnpuMachine machines[] = {
        machine_of(4, 4, 1024),   machine_of(4, 5, 1024),    machine_of(8, 5, 1024),
        machine_of(8, 8, 1024),   machine_of(8, 8, 4096),    machine_of(8, 16, 4096),
        machine_of(16, 16, 4096), machine_of(16, 16, 16384), machine_of(32, 32, 16384)};
    int64_t before = INT32_MAX;
    for (size_t index = 0; index < G_N_ELEMENTS(machines); index++) {
        g_autoptr(GpnpuRun) run = trial_run(trial, &machines[index], NULL);
        ck_assert_int_le(run->total_cycles, before * 103 / 100);
        before = run->total_cycles;
    }
}
END_TEST

Suite *map_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("map", &tests);
    tcase_add_loop_test(tests, every_function_on_every_type, 0, 4 * G_N_ELEMENTS(FUNCTIONS));
    tcase_add_loop_test(tests, a_constant_on_either_side, 0, 4 * G_N_ELEMENTS(WITH_CONSTANTS));
    tcase_add_loop_test(tests, whole_powers_keep_their_sign, 0, 8);
    tcase_add_test(tests, whole_numbers_stay_exact);
    tcase_add_test(tests, a_whole_number_leaves_room_for_a_fraction);
    tcase_add_loop_test(tests, inputs_beyond_the_range_saturate, 0, 4);
    tcase_add_test(tests, quantisations_round_where_they_stand);
    tcase_add_loop_test(tests, operands_have_any_strides, 0, 60);
    tcase_add_test(tests, many_leaves_and_nodes_fit_the_registers);
    tcase_add_loop_test(tests, tables_are_faster_and_as_good, 0, 3);
    tcase_add_loop_test(tests, simple_maps_run_near_the_rate_of_the_dma, 0,
                        G_N_ELEMENTS(STREAMING));
    tcase_add_loop_test(tests, a_bigger_machine_is_not_slower, 0, G_N_ELEMENTS(STREAMING));
    return suite;
}
