/* A quantised model's halves go to even, against whole-number arithmetic and against floats. */
#include "tests/kernels/trial.h"

#include <math.h>

static const struct {
    float from, to;
    int numerator, denominator;
} RATIOS[] = {{1, 2, 1, 2},         {0.1F, 0.2F, 1, 2},    {1, 10, 1, 10},
              {0.01F, 0.1F, 1, 10}, {0.5F, 1 / 3.F, 3, 2}, {0.05F, 1 / 3.F, 3, 20}};

static GpnpuFormat format_of(GpnpuType type, float scale, int zero_point) {
    GpnpuFormat format = gpnpu_format_plain(type, scale);
    format.zero_point = zero_point;
    return format;
}

/* Whole numbers of steps from -most to most, in `steps`, which the caller frees. */
static Node *stepped_input(Trial *trial, const GpnpuShape *shape, GpnpuType type, float scale,
                           int most, int **steps) {
    Node *input = trial_integers(trial, shape, type, -most, most);
    *steps = g_new(int, node_elements(input));
    for (int64_t i = 0; i < node_elements(input); i++) {
        (*steps)[i] = (int)trial_values(trial)[i];
        trial_values(trial)[i] *= scale;
    }
    input->integral = false;
    input->format.scale = scale;
    return input;
}

/* `sums` are in steps of the ratio's first scale. */
static void check_halves(Trial *trial, Node *unrounded, int ratio, const int *sums) {
    GpnpuFormat format = format_of(GPNPU_I8, RATIOS[ratio].to, 3);
    if (node_is_product(unrounded))
        unrounded->format = format;
    trial_prepare(trial, graph_quantise(trial->graph, unrounded, &format));
    trial_run_everywhere(trial);
    int halves = 0;
    for (int64_t i = 0; i < node_elements(unrounded); i++) {
        double steps = (double)sums[i] * RATIOS[ratio].numerator / RATIOS[ratio].denominator;
        halves += steps - floor(steps) == 0.5;
        ck_assert_float_eq(trial->run->outputs[0]->data[i],
                           (float)(CLAMP(rint(steps), -131, 124) * format.scale));
    }
    ck_assert_int_gt(halves, 10);
    ck_assert_int_eq(trial->run->saturation_count, 0);
}

START_TEST(of_a_wide_tensor) {
    g_autoptr(Trial) trial = trial_new(_i);
    g_autofree int *steps = NULL;
    Node *x = stepped_input(trial, SHAPE(2000), GPNPU_I16, RATIOS[_i].from, 400, &steps);
    check_halves(trial, x, _i, steps);
}
END_TEST

START_TEST(of_a_sum_of_unlike_scales) {
    g_autoptr(Trial) trial = trial_new(_i);
    g_autofree int *first = NULL, *second = NULL;
    Node *x = stepped_input(trial, SHAPE(2000), GPNPU_I8, RATIOS[_i].from * 2, 30, &first);
    Node *y = stepped_input(trial, SHAPE(2000), GPNPU_I8, RATIOS[_i].from * 3, 30, &second);
    for (int i = 0; i < 2000; i++)
        first[i] = 2 * first[i] + 3 * second[i];
    check_halves(trial, graph_binary(trial->graph, MAP_ADD, x, y), _i, first);
}
END_TEST

/* Every other one has weights that are not constant. */
START_TEST(of_a_product) {
    enum { ROWS = 90, DEPTH = 5, CHANNELS = 21 };
    g_autoptr(Trial) trial = trial_new(_i);
    g_autofree int *left = NULL, *right = NULL;
    Node *x = stepped_input(trial, SHAPE(1, ROWS, DEPTH), GPNPU_I8, RATIOS[_i / 2].from, 20, &left);
    Node *weights = stepped_input(trial, SHAPE(1, CHANNELS, DEPTH), GPNPU_I8, 1, 4, &right);
    if (_i % 2)
        weights = graph_constant(trial->graph, &weights->shape, trial_values(trial));
    Node *product = graph_matmul(trial->graph, x, weights, NULL);
    if (_i % 2) {
        product->weights =
            (QuantisedWeights){GPNPU_I8, g_new(int16_t, CHANNELS * DEPTH), g_new(double, CHANNELS)};
        for (int i = 0; i < CHANNELS * DEPTH; i++) {
            product->weights.values[i] = (int16_t)right[i];
            product->weights.scales[i / DEPTH] = 1;
        }
    }
    int sums[ROWS * CHANNELS] = {0};
    for (int i = 0; i < ROWS * CHANNELS * DEPTH; i++)
        sums[i / DEPTH] +=
            left[i / DEPTH / CHANNELS * DEPTH + i % DEPTH] * right[i % (CHANNELS * DEPTH)];
    check_halves(trial, product, _i / 2, sums);
}
END_TEST

/* Floats themselves miss some ties, and a function of one 8-bit tensor misses just the same. */
START_TEST(eight_bits_round_as_floats_do) {
    g_autoptr(Trial) trial = trial_new(_i);
    g_autofree int *steps = NULL;
    Node *x = stepped_input(trial, SHAPE(2000), GPNPU_I8, RATIOS[_i].from, 127, &steps);
    GpnpuFormat format = format_of(GPNPU_U8, RATIOS[_i].to, 101);
    trial_check(trial, graph_quantise(trial->graph, x, &format), 0);
}
END_TEST

START_TEST(the_host_divides_as_floats_do) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_input(trial, SHAPE(4), GPNPU_I8, -1, 1);
    memcpy(trial_values(trial), (float[]){0.25F, 0.75F, -0.75F, 99}, 4 * sizeof(float));
    x->format = format_of(GPNPU_I8, 0.1F, 0);
    trial_check(trial, graph_quantise(trial->graph, x, &x->format), 0);
    ck_assert_float_eq_tol(trial->run->outputs[0]->data[1], 0.8F, 1e-6F);
    ck_assert_int_eq(trial->run->saturation_count, 0);
}
END_TEST

START_TEST(a_sum_stored_on_a_coarser_grid_is_not_biased) {
    g_autoptr(Trial) trial = trial_new(1);
    g_autofree int *first = NULL, *second = NULL;
    Node *x = stepped_input(trial, SHAPE(500), GPNPU_I16, 0.25F, 9000, &first);
    Node *y = stepped_input(trial, SHAPE(500), GPNPU_I16, 0.25F, 9000, &second);
    Node *sum = graph_binary(trial->graph, MAP_ADD, x, y);
    sum->format = format_of(GPNPU_I16, 0.5F, 0);
    trial_check(trial, sum, 0);
    for (int i = 0; i < 500; i++)
        ck_assert_double_eq(trial->run->outputs[0]->data[i],
                            rint((first[i] + second[i]) / 2.0) / 2);
}
END_TEST

Suite *ties_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("ties", &tests);
    tcase_add_loop_test(tests, of_a_wide_tensor, 0, G_N_ELEMENTS(RATIOS));
    tcase_add_loop_test(tests, of_a_sum_of_unlike_scales, 0, G_N_ELEMENTS(RATIOS));
    tcase_add_loop_test(tests, of_a_product, 0, 2 * G_N_ELEMENTS(RATIOS));
    tcase_add_loop_test(tests, eight_bits_round_as_floats_do, 0, G_N_ELEMENTS(RATIOS));
    tcase_add_test(tests, the_host_divides_as_floats_do);
    tcase_add_test(tests, a_sum_stored_on_a_coarser_grid_is_not_biased);
    return suite;
}
