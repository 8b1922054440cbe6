/* Quantised weights: what they promise the back end, and what they keep of the floats. */
#include "compiler/quantise/round/weights.h"

#include "tests/quantise/bench.h"

static Node *layer_with_input(const Bench *bench, GpnpuType type, double scale) {
    Node *layer = graph_find(bench->model->graph, "y");
    layer->inputs[0]->format = gpnpu_format_plain(type, scale);
    return layer;
}

static void round_weights(Node *layer, GpnpuType type) {
    layer->weights.type = type;
    weights_round(layer, &(Statistics){0});
}

START_TEST(no_input_can_overflow_a_sum) {
    static const GpnpuType INPUTS[] = {GPNPU_U8, GPNPU_I16, GPNPU_I32};
    static const double PEAKS[] = {255, 32768, 65535};
    g_autoptr(Bench) bench = bench_new("x: 1x2x3000 = input\nw: 1x4x3000 = constant random(0.5,1)\n"
                                       "y = matmul x w bias=0,1,-3000,1e6\noutput y\n");
    Node *layer = layer_with_input(bench, INPUTS[_i / 2], 1 / PEAKS[_i / 2]);
    round_weights(layer, _i % 2 ? GPNPU_I16 : GPNPU_I8);
    for (int row = 0; row < 4; row++) {
        double step = layer->weights.scales[row] * layer->inputs[0]->format.scale;
        double sum = INPUTS[_i / 2] == GPNPU_I32 ? 0 : fabsf(layer->product.bias[row]) / step;
        for (int k = 0; k < 3000; k++)
            sum += abs(layer->weights.values[row * 3000 + k]) * PEAKS[_i / 2];
        ck_assert_double_lt(sum, INT32_MAX);
        if (_i > 0) /* and where that is what limits them, little is left unused */
            ck_assert_double_gt(sum, 0.7 * INT32_MAX);
    }
}
END_TEST

START_TEST(zeros_and_simple_ratios_stay_exact) {
    g_autoptr(Bench) bench =
        bench_new("x: 1x2x4 = input\nw: 1x3x4 = constant 0.25,0.5,0,0.25,0,0,0,0,0.3,0,-0.1,0.2\n"
                  "y = matmul x w\noutput y\n");
    Node *layer = layer_with_input(bench, GPNPU_I8, 0.01);
    ck_assert_double_eq(weights_profile(layer).inexactness, 0);
    round_weights(layer, GPNPU_I8);
    for (int i = 0; i < 12; i++) {
        ck_assert_double_gt(layer->weights.scales[i / 4], 0);
        ck_assert_double_eq_tol(layer->weights.values[i] * layer->weights.scales[i / 4],
                                layer->inputs[1]->data[i], 1e-7);
    }
}
END_TEST

START_TEST(combined_members_have_close_scales) {
    g_autoptr(Bench) bench =
        bench_new("x: 1x2x2 = input\nw: 1x4x2 = constant 1,0.3,0,0,1e-5,3e-6,0.1,0.7\n"
                  "y = matmul x w max=2\noutput y\n");
    Node *layer = layer_with_input(bench, GPNPU_I8, 0.01);
    round_weights(layer, GPNPU_I8);
    for (int c = 0; c < 2; c++)
        ck_assert_double_le(fabs(log2(layer->weights.scales[c] / layer->weights.scales[c + 2])), 6);
}
END_TEST

/* Far from zero, the inputs turn the weights' rounding errors into a constant, which a bias
 * cancels. */
START_TEST(bias_takes_out_the_mean_error) {
    g_autoptr(Bench) bench =
        bench_new("x: 1x64x32 = input range=9,10\nw: 1x16x32 = constant random\n"
                  "y = matmul x w bias=1\noutput y\n");
    bench->options.precision = GPNPU_PRECISION_INT8;
    bench->options.pins = LIST("x=i16", "y=i32");
    bench_quantise(bench);
    const Node *layer = bench_node(bench, "y");
    ck_assert_int_eq(layer->weights.type, GPNPU_I8);
    /* Uncorrected, it would be about 9.5 * sqrt(32 / 12) / 127 = 0.12. */
    ck_assert_double_lt(bench_accuracy(bench).worst, 0.03);
}
END_TEST

/* Neighbours in a smooth signal are nearly equal, whether they are a layer's taps or its channels.
 */
START_TEST(errors_are_fed_to_the_weights_not_yet_rounded) {
    g_autoptr(Bench) bench = bench_new(
        _i ? "x: 1x1x4096x1 = input\nw: 8x1x32x1 = constant random\ny = conv x w\noutput y\n"
           : "x: 1x128x32 = input\nw: 1x8x32 = constant random\ny = matmul x w\noutput y\n");
    for (int r = 0; r < BENCH_RUNS; r++)
        for (int i = 1; i < 4096; i++)
            bench_input(bench, r, 0)->data[i] += 0.97F * bench_input(bench, r, 0)->data[i - 1];
    bench->options.precision = GPNPU_PRECISION_INT8;
    bench->options.pins = LIST("x=i16", "y=i32");
    bench_quantise(bench);
    double fed = bench_accuracy(bench).decibels;
    Node *layer = bench_node(bench, "y");
    g_clear_pointer(&layer->weights.values, g_free);
    round_weights(layer, GPNPU_I8);
    ck_assert_double_gt(fed, bench_accuracy(bench).decibels + 6);
}
END_TEST

Suite *weights_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("weights", &tests);
    tcase_add_loop_test(tests, no_input_can_overflow_a_sum, 0, 6);
    tcase_add_test(tests, zeros_and_simple_ratios_stay_exact);
    tcase_add_test(tests, combined_members_have_close_scales);
    tcase_add_test(tests, bias_takes_out_the_mean_error);
    tcase_add_loop_test(tests, errors_are_fed_to_the_weights_not_yet_rounded, 0, 2);
    return suite;
}
