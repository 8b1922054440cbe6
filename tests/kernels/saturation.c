/* What a run says of saturation, against counts made from the float reference. Every run is also
 * held to the integer reference's counts, on machines that leave other PEs idle. */
#include "tests/kernels/trial.h"

#include "compiler/graph/reference.h"
#include "tests/support/bits.h"

#include <gpnpu/kernel.h>
#include <math.h>

typedef struct {
    const Node *node;
    bool below;          /* whether the low end counts */
    int64_t least, most; /* of the values beyond: by more than a few steps, and at all */
    double squares;
} Census;

static void count_beyond(void *user, const Node *node, float *values) {
    Census *census = user;
    const GpnpuFormat *format = &node->format;
    for (int64_t i = 0; node == census->node && i < node_elements(node); i++) {
        double excess = values[i] - gpnpu_format_decode(format, format->high);
        if (census->below)
            excess = fmax(excess, gpnpu_format_decode(format, format->low) - values[i]);
        census->least += excess > 2 * format->scale;
        census->most += excess > -format->scale;
        census->squares += excess > 0 ? excess * excess : 0;
    }
}

/* Narrows the format of `node`, in a prepared trial, to `share` of what it was. */
static void check_count(Trial *trial, Node *node, double share, bool below) {
    node->format.scale *= share;
    node->sensitivity = 1e-3;
    Census census = {node, below, 0, 0, 0};
    g_ptr_array_unref(reference_run(trial->graph, (const GpnpuTensor *const *)trial->inputs->pdata,
                                    &(ReferenceHooks){count_beyond, &census}, NULL));
    trial_run_everywhere(trial);
    ck_assert_int_gt(census.least, 0);
    ck_assert_int_eq(trial->run->saturation_count, 1);
    const GpnpuSaturation *saturation = &trial->run->saturations[0];
    ck_assert_str_eq(saturation->tensor, node->name);
    ck_assert_int_ge(saturation->count, census.least);
    ck_assert_int_le(saturation->count, census.most);
    ck_assert_double_eq_tol(saturation->noise / (1e-3 * census.squares), 1, 0.1);
}

/* The sizes are primes, so that tiles overlap at the edge. */
START_TEST(a_map_counts_each_element_once) {
    static const int sizes[] = {1, 13, 67, 1021, 20011};
    g_autoptr(Trial) trial = trial_new(_i);
    const GpnpuShape *shape = SHAPE(3, sizes[_i / 2]);
    Node *x = trial_input(trial, shape, GPNPU_I16, -1, 1);
    Node *y = trial_input(trial, _i % 2 ? SHAPE(3, 1) : shape, GPNPU_I16, -1, 1);
    Node *product = trial_type(graph_binary(trial->graph, MAP_MUL, x, y), GPNPU_I16);
    trial_prepare(trial, product);
    check_count(trial, product, 0.2, true);
}
END_TEST

START_TEST(a_table_or_a_curve_counts_too) {
    g_autoptr(Trial) trial = trial_new(_i);
    Node *x = trial_input(trial, SHAPE(20011), _i < 2 ? (GpnpuType)_i : GPNPU_I16, -3, 3);
    Node *gate = graph_unary(trial->graph, MAP_SIGMOID, x);
    Node *silu =
        trial_type(graph_binary(trial->graph, MAP_MUL, x, gate), _i ? GPNPU_I16 : GPNPU_I8);
    trial_prepare(trial, silu);
    check_count(trial, silu, 0.25, true);
    ck_assert_int_lt(trial->kernel_cycles, 20011 / 64 * 20);
}
END_TEST

START_TEST(a_reduction_counts_its_results) {
    g_autoptr(Trial) trial = trial_new(_i);
    Node *x = trial_input(trial, _i ? SHAPE(7, 3001) : SHAPE(1021, 5), GPNPU_I16, -1, 1);
    Node *sum = trial_type(graph_reduce(trial->graph, REDUCE_SUM, x, 1), GPNPU_I16);
    trial_prepare(trial, sum);
    check_count(trial, sum, 0.2, true);
}
END_TEST

/* A word that is never stored holds one to two times what its format does. */
START_TEST(a_value_inside_a_tree_is_seen) {
    static const MapFunction functions[] = {MAP_MUL, MAP_DIV, MAP_EXP, MAP_LDEXP};
    g_autoptr(Trial) trial = trial_new(_i);
    MapFunction function = functions[_i / 2];
    Node *x = trial_input(trial, SHAPE(37, 211), GPNPU_I32, 0, 4);
    Node *y = trial_integers(trial, SHAPE(37, 211), GPNPU_I8, 1, 4);
    Node *inner = graph_map(trial->graph, function, x, function == MAP_EXP ? NULL : y, NULL);
    Node *root = graph_unary(trial->graph, MAP_SQRT, inner);
    trial_prepare(trial, _i % 2 ? graph_reduce(trial->graph, REDUCE_MAX, root, 1) : root);
    trial_run_everywhere(trial);
    ck_assert_int_eq(trial->run->saturation_count, 0);
    inner->format.scale /= 16;
    inner->sensitivity = 1;
    trial_run_everywhere(trial);
    ck_assert_int_eq(trial->run->saturation_count, 1);
    ck_assert_int_gt(support_saturated(trial->run, inner->name), 100);
    ck_assert(trial->run->saturated);
}
END_TEST

static Node *convolution(Trial *trial, Node *image, int taps, int channels, float low) {
    Product product = product_plain();
    product.low = low;
    int64_t depth = image->shape.extents[3];
    Node *weights = trial_constant(trial, SHAPE(channels, taps, taps, depth),
                                   1 / sqrt((double)(taps * taps * depth)));
    Node *conv = graph_conv(trial->graph, image, weights, &product);
    trial_quantise_weights(conv, GPNPU_I8);
    return trial_type(conv, GPNPU_I16);
}

/* Few pixels, and many; with a ReLU, whose clamp is its own; and with a layer behind it in LRM. */
START_TEST(a_product_counts_only_the_pes_that_work) {
    g_autoptr(Trial) trial = trial_new(_i);
    int side = _i & 1 ? 23 : 4;
    Node *image = trial_input(trial, SHAPE(1, side, side, 6), GPNPU_I16, -1, 1);
    Node *conv = convolution(trial, image, 3, _i & 1 ? 10 : 101, _i & 2 ? 0 : -INFINITY);
    trial_prepare(trial, _i & 4 ? convolution(trial, conv, 1, 7, -INFINITY) : conv);
    check_count(trial, conv, 0.25, !(_i & 2));
}
END_TEST

START_TEST(a_square_that_outgrows_its_word_is_seen) {
    g_autoptr(Trial) trial = trial_new(1);
    Product product = product_plain();
    product.members = 2;
    product.combination = COMBINE_SQUARES;
    Node *frames = trial_input(trial, SHAPE(1, 50, 16), GPNPU_I16, -1, 1);
    Node *power =
        graph_matmul(trial->graph, frames, trial_constant(trial, SHAPE(1, 18, 16), 0.25), &product);
    trial_quantise_weights(power, GPNPU_I8);
    trial_prepare(trial, power);
    power->format.scale /= 8;
    power->sensitivity = 1;
    trial_run_everywhere(trial);
    ck_assert(trial->run->saturated);
}
END_TEST

START_TEST(a_recurrent_layer_counts_its_output_and_its_first_state) {
    g_autoptr(Trial) trial = trial_new(1);
    Graph *graph = trial->graph;
    Node *gates = trial_input(trial, SHAPE(9, 2, 4 * 71), GPNPU_I16, -4, 4);
    Node *weights = trial_constant(trial, SHAPE(4 * 71, 71), 0.1);
    Node *cell = trial_input(trial, SHAPE(2, 71), GPNPU_I32, -1, 1);
    Node *layer = graph_recurrent(graph, &(Recurrence){.cell = CELL_LSTM}, gates, weights,
                                  graph_fill(graph, SHAPE(2, 71), 0), cell);
    trial_quantise_weights(layer, GPNPU_I8);
    trial_prepare(trial, trial_type(layer, GPNPU_I16));
    cell->format.scale *= 100;
    trial_values(trial)[70] = 50;
    layer->format.scale /= 4;
    trial_run_everywhere(trial);
    ck_assert_int_eq(support_saturated(trial->run, cell->name), 1);
    ck_assert_int_gt(support_saturated(trial->run, layer->name), 20);
}
END_TEST

static Node *clipped(Graph *graph, Node *x) {
    return graph_with_scalar(graph, MAP_MIN, graph_with_scalar(graph, MAP_MAX, x, -6), 6);
}

static Node *squashed(Graph *graph, Node *x) {
    return graph_unary(graph, MAP_TANH, graph_with_scalar(graph, MAP_MUL, x, -0.9F));
}

static Node *compared(Graph *graph, Node *x) {
    return graph_with_scalar(graph, MAP_LESS, x, 3);
}

static Node *quantised(Graph *graph, Node *x) {
    return graph_quantise(graph, x, &(GpnpuFormat){GPNPU_I8, 0.05, 0, -128, 127});
}

static Node *(*const FORGIVING[])(Graph *, Node *) = {clipped, squashed, compared, quantised};

/* The sum, which a transpose makes it store, reaches 100. Its format ends at 8, and then at 2. */
START_TEST(a_clamp_that_no_reader_can_notice_is_no_saturation) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_input(trial, SHAPE(20, 30), GPNPU_I16, -50, 50);
    Node *y = trial_input(trial, SHAPE(20, 30), GPNPU_I16, -50, 50);
    Node *sum = graph_binary(trial->graph, MAP_ADD, x, y);
    sum->format = gpnpu_format_holding(GPNPU_I16, 8, 0);
    sum->sensitivity = 1;
    trial_check(trial,
                FORGIVING[_i](trial->graph, graph_transpose(trial->graph, sum, (int[]){1, 0})),
                _i == 3 ? 0.01 : 2e-4);
    ck_assert_int_eq(trial->run->saturation_count, 0);
    GRAPH_EACH_NODE (node, trial->graph)
        if (node_base(node) == sum)
            node->format.scale /= 4;
    trial_run_everywhere(trial);
    ck_assert(trial->run->saturated);
}
END_TEST

START_TEST(a_mask_lies_at_the_end_of_its_format_and_comes_back) {
    g_autoptr(Trial) trial = trial_new(1);
    Graph *graph = trial->graph;
    Node *keep = trial_integers(trial, SHAPE(300), GPNPU_U8, 0, 1);
    const float *kept = trial_values(trial);
    Node *x = trial_input(trial, SHAPE(300), GPNPU_I16, -1, 1);
    Node *masked = graph_map(graph, MAP_SELECT, keep, x, graph_fill(graph, &x->shape, -INFINITY));
    masked->format = gpnpu_format_holding(_i ? GPNPU_I32 : GPNPU_I16, 3, 0);
    trial_prepare(trial, masked);
    g_array_index(graph->outputs, GraphOutput, 0).mask = -1e9F;
    trial_run_everywhere(trial);
    ck_assert_int_eq(trial->run->saturation_count, 0);
    for (int i = 0; i < 300; i++)
        ck_assert_float_eq_tol(trial->run->outputs[0]->data[i],
                               kept[i] != 0 ? trial_values(trial)[i] : -1e9F, 1e-4F);
}
END_TEST

START_TEST(a_run_is_marked_once_the_noise_matters) {
    static const struct {
        double sensitivity, coherence, noise;
    } cases[] = {{1e-4, 0, 13e-4}, {2e-4, 0, 26e-4}, {1e-4, 0.5, 26e-4}};
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_input(trial, SHAPE(10), GPNPU_I16, -1, 1);
    trial_prepare(trial, graph_unary(trial->graph, MAP_NEG, x));
    x->sensitivity = cases[_i].sensitivity;
    x->coherence = cases[_i].coherence;
    trial_values(trial)[0] = 1.3F + 2;
    trial_values(trial)[1] = -1.3F - 3;
    g_array_index(trial->graph->outputs, GraphOutput, 0).node->format = x->format;
    trial_run_everywhere(trial);
    ck_assert_int_eq(trial->run->saturation_count, 1);
    ck_assert_int_eq(trial->run->saturations[0].region, -1);
    ck_assert_int_eq(trial->run->saturations[0].count, 2);
    ck_assert_double_eq_tol(trial->run->saturations[0].noise, cases[_i].noise, 1e-7);
    ck_assert_int_eq(trial->run->saturated, _i > 0);
}
END_TEST

START_TEST(the_root_of_a_negative_number_is_seen) {
    g_autoptr(Trial) trial = trial_new(1);
    Node *x = trial_input(trial, SHAPE(100), GPNPU_I16, 0.1, 1);
    trial_prepare(trial, graph_unary(trial->graph, _i ? MAP_LOG : MAP_SQRT, x));
    trial_values(trial)[5] = -0.5F;
    trial_run_everywhere(trial);
    ck_assert_int_eq(support_saturated(trial->run, x->name), 1);
}
END_TEST

Suite *saturation_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("saturation", &tests);
    tcase_add_loop_test(tests, a_map_counts_each_element_once, 0, 10);
    tcase_add_loop_test(tests, a_table_or_a_curve_counts_too, 0, 3);
    tcase_add_loop_test(tests, a_reduction_counts_its_results, 0, 2);
    tcase_add_loop_test(tests, a_value_inside_a_tree_is_seen, 0, 8);
    tcase_add_loop_test(tests, a_product_counts_only_the_pes_that_work, 0, 8);
    tcase_add_test(tests, a_square_that_outgrows_its_word_is_seen);
    tcase_add_test(tests, a_recurrent_layer_counts_its_output_and_its_first_state);
    tcase_add_loop_test(tests, a_clamp_that_no_reader_can_notice_is_no_saturation, 0,
                        G_N_ELEMENTS(FORGIVING));
    tcase_add_loop_test(tests, a_mask_lies_at_the_end_of_its_format_and_comes_back, 0, 2);
    tcase_add_loop_test(tests, a_run_is_marked_once_the_noise_matters, 0, 3);
    tcase_add_loop_test(tests, the_root_of_a_negative_number_is_seen, 0, 2);
    return suite;
}
