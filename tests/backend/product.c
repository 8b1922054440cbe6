/* The conv and matmul kernel, against the float reference and against its own predictions. */
#include "tests/backend/exact.h"

#include <math.h>
#include <stdlib.h>

static const GpnpuType input_types[] = {GPNPU_I8, GPNPU_U8, GPNPU_I16, GPNPU_I32};
static const GpnpuType output_types[] = {GPNPU_I8, GPNPU_I16, GPNPU_I32};

static unsigned random_tuning(GRand *random) {
    return pick(random, 0, 2) ? TUNE_ALL : g_rand_int(random) & TUNE_ALL;
}

static Node *finish(GRand *random, Node *node) {
    return exact_product(node, pick(random, 0, 3) ? GPNPU_I8 : GPNPU_I16,
                         output_types[pick(random, 0, 2)]);
}

static float *whole_numbers(GRand *random, int64_t count) {
    float *values = g_new(float, count);
    for (int64_t index = 0; index < count; index++)
        values[index] = (float)pick(random, -2, 2);
    return values;
}

/* Small, with now and then one far larger. */
static int size(GRand *random, int usual, int large) {
    return pick(random, 1, pick(random, 0, 4) ? usual : large);
}

static Node *random_conv(Graph *graph, GRand *random) {
    Product product = product_plain();
    bool constant = pick(random, 0, 7) > 0;
    product.groups = pick(random, 0, 2) ? 1 : size(random, 5, 70);
    if (constant && product.groups == 1)
        product.members = size(random, 2, 4);
    int64_t taps[2], extents[2];
    for (int axis = 0; axis < 2; axis++) {
        taps[axis] = size(random, 3, 7);
        product.stride[axis] = size(random, 1, 3);
        product.dilation[axis] = size(random, 1, 3);
        product.pool[axis] = constant ? size(random, 2, 3) : 1;
        extents[axis] = (size(random, 6, 20) * product.pool[axis] - 1) * product.stride[axis] +
                        (taps[axis] - 1) * product.dilation[axis] + pick(random, 1, 2);
    }
    int64_t depth = product.groups > 1 ? size(random, 1, 5) : size(random, 12, 150);
    int64_t channels =
        product.groups * (product.groups > 1 ? size(random, 1, 4) : size(random, 12, 90));
    g_autofree float *bias = product.bias = whole_numbers(random, channels * product.members);
    g_autofree float *gain = product.gain = whole_numbers(random, channels);
    g_autofree float *offset = product.offset = whole_numbers(random, channels);
    const GpnpuShape *weights = SHAPE(channels * product.members, taps[0], taps[1], depth);
    Node *image = exact_input(
        graph, SHAPE(size(random, 1, 3), extents[0], extents[1], depth * product.groups),
        constant ? input_types[pick(random, 0, 3)] : GPNPU_I16);
    return finish(random, graph_conv(graph, image,
                                     constant ? exact_weights(graph, random, weights)
                                              : exact_input(graph, weights, GPNPU_I8),
                                     &product));
}

START_TEST(random_convolutions_are_exact) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    g_autoptr(Graph) graph = graph_new();
    Node *conv = random_conv(graph, random);
    GpnpuMachine machine = random_machine(random);
    g_auto(Outcome) outcome = exact_check(graph, conv, &machine, random_tuning(random), 0);
}
END_TEST

/* Leaves each row a band of its own, as a filterbank has. */
static void keep_bands(Node *weights) {
    int64_t rows = weights->shape.extents[1], depth = weights->shape.extents[2];
    float *values = node_values(weights);
    for (int64_t index = 0; index < node_elements(weights); index++) {
        int64_t centre = index / depth % rows * depth / rows;
        if (llabs(index % depth - centre) > 3)
            values[index] = 0;
    }
    node_set_data(weights, values);
}

START_TEST(random_matrix_products_are_exact) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    g_autoptr(Graph) graph = graph_new();
    int64_t batches = size(random, 1, 4), rows = size(random, 9, 200);
    int64_t depth = size(random, 70, 1500), columns = size(random, 30, 300);
    bool constant = pick(random, 0, 2) > 0, transposed = pick(random, 0, 3) == 0;
    GpnpuType type = constant ? input_types[pick(random, 0, 3)] : GPNPU_I8;
    Node *left = transposed
                     ? graph_transpose(graph, exact_input(graph, SHAPE(batches, depth, rows), type),
                                       (int[]){0, 2, 1})
                     : exact_input(graph, SHAPE(batches, rows, depth), type);
    const GpnpuShape *shape = SHAPE(batches, columns, depth);
    Node *right =
        constant ? exact_weights(graph, random, shape) : exact_input(graph, shape, GPNPU_I16);
    if (constant && pick(random, 0, 1))
        keep_bands(right);
    Node *product = finish(random, graph_matmul(graph, left, right, NULL));
    GpnpuMachine machine = random_machine(random);
    g_auto(Outcome) outcome = exact_check(graph, product, &machine, random_tuning(random), 0);
}
END_TEST

/* With a slow link, few frames take each filter's own band, and those of i32 come as planes. */
START_TEST(filterbanks_on_few_frames_are_exact) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    g_autoptr(Graph) graph = graph_new();
    const int64_t filters = pick(random, 64, 80), bins = filters * pick(random, 2, 3);
    Node *frames = exact_input(graph, SHAPE(1, pick(random, 1, 8), bins), input_types[_i % 4]);
    Node *bank = exact_weights(graph, random, SHAPE(1, filters, bins));
    keep_bands(bank);
    Node *product = finish(random, graph_matmul(graph, frames, bank, NULL));
    GpnpuMachine machine = gpnpu_machine_default();
    gpnpu_machine_set(&machine, "ext_rd_bw", "1GBps", NULL);
    g_auto(Outcome) outcome = exact_check(graph, product, &machine, TUNE_ALL, 0);
}
END_TEST

START_TEST(squares_of_members_are_summed) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    g_autoptr(Graph) graph = graph_new();
    Product product = product_plain();
    product.members = pick(random, 2, 4);
    product.combination = COMBINE_SQUARES;
    Node *frames = exact_input(graph, SHAPE(1, size(random, 5, 150), 24), GPNPU_I16);
    Node *basis = exact_weights(graph, random, SHAPE(1, product.members * size(random, 9, 70), 24));
    Node *power = exact_product(graph_matmul(graph, frames, basis, &product), GPNPU_I16, GPNPU_I32);
    power->product.high = INFINITY;
    power->format.scale = 0x1p-14;
    GpnpuMachine machine = random_machine(random);
    g_auto(Outcome) outcome = exact_check(graph, power, &machine, TUNE_ALL, 0.002);
}
END_TEST

static Node *plain_conv(Graph *graph, GRand *random, Node *image, int taps, int channels) {
    const GpnpuShape *weights = SHAPE(channels, taps, taps, image->shape.extents[3]);
    return exact_product(graph_conv(graph, image, exact_weights(graph, random, weights), NULL),
                         GPNPU_I8, GPNPU_I8);
}

START_TEST(a_pointwise_layer_reads_its_input_in_lrm) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Graph) graph = graph_new();
    Node *wide =
        plain_conv(graph, random, exact_input(graph, SHAPE(1, 18, 18, 8), GPNPU_I8), 3, 32);
    Node *narrow = plain_conv(graph, random, wide, 1, 4);
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) chained = exact_check(graph, narrow, &machine, TUNE_ALL, 0);
    g_auto(Outcome) apart = exact_check(graph, narrow, &machine, TUNE_ALL & ~TUNE_KEEP_IN_LRM, 0);
    ck_assert_int_eq(chained.run->counters.dma_bytes[GPNPU_DMA_STORE], 16L * 16 * 4);
    ck_assert_int_eq(apart.run->counters.dma_bytes[GPNPU_DMA_STORE], 16L * 16 * (32 + 4));
    ck_assert_int_lt(chained.run->total_cycles, apart.run->total_cycles);
}
END_TEST

START_TEST(predictions_hold) {
    static const struct {
        int side, depth, taps, channels, groups;
    } layers[] = {{64, 64, 1, 64, 1},  {34, 32, 3, 96, 1}, {40, 1, 5, 32, 1},   {3, 256, 1, 256, 1},
                  {1, 640, 1, 128, 1}, {26, 1, 3, 32, 32}, {8, 1, 3, 128, 128}, {9, 700, 3, 24, 1}};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Graph) graph = graph_new();
    Product product = product_plain();
    product.groups = layers[_i].groups;
    int side = layers[_i].side, depth = layers[_i].depth, taps = layers[_i].taps;
    Node *image = exact_input(graph, SHAPE(1, side, side, depth * product.groups), GPNPU_I8);
    Node *weights = exact_weights(graph, random, SHAPE(layers[_i].channels, taps, taps, depth));
    Node *conv = exact_product(graph_conv(graph, image, weights, &product), GPNPU_I8, GPNPU_I8);
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) outcome = exact_check(graph, conv, &machine, TUNE_ALL, 0);
    double predicted = (double)gpnpu_program_region(outcome.program, 0)->predicted_cycles;
    ck_assert_double_eq_tol(predicted / (double)outcome.run->total_cycles, 1, 0.05);
}
END_TEST

Suite *product_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("product", &tests);
    tcase_add_loop_test(tests, random_convolutions_are_exact, 0, 300);
    tcase_add_loop_test(tests, random_matrix_products_are_exact, 0, 120);
    tcase_add_loop_test(tests, filterbanks_on_few_frames_are_exact, 0, 32);
    tcase_add_loop_test(tests, squares_of_members_are_summed, 0, 12);
    tcase_add_test(tests, a_pointwise_layer_reads_its_input_in_lrm);
    tcase_add_loop_test(tests, predictions_hold, 0, 8);
    return suite;
}
