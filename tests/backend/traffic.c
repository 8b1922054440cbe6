/* What each optimisation spares the DMA engines, counted by hand, with results that stay exact. */
#include "tests/backend/exact.h"

#include <math.h>

static int64_t moved(const Outcome *outcome, GpnpuDmaEngine engine) {
    return outcome->run->counters.dma_bytes[engine];
}

START_TEST(a_residual_is_added_before_the_store) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Graph) graph = graph_new();
    Node *image = exact_input(graph, SHAPE(1, 16, 16, 32), GPNPU_I8);
    Node *sum = exact_as(
        graph_binary(graph, MAP_ADD, exact_layer(graph, random, image, 1, 32), image), GPNPU_I16);
    const GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) fused = exact_check(graph, sum, &machine, TUNE_ALL, 0);
    g_auto(Outcome) apart = exact_check(graph, sum, &machine, TUNE_ALL & ~TUNE_EPILOGUES, 0);
    ck_assert_int_eq(moved(&fused, GPNPU_DMA_STORE), 16L * 16 * 32 * 2);
    ck_assert_int_eq(moved(&apart, GPNPU_DMA_STORE), 16L * 16 * 32 * (1 + 2));
}
END_TEST

START_TEST(neighbours_pass_the_halo) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Graph) graph = graph_new();
    Node *image = exact_input(graph, SHAPE(1, 16, 16, 8), GPNPU_I8);
    for (int layer = 0; layer < 4; layer++)
        image = exact_layer(graph, random, image, 3, 8);
    const GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) kept = exact_check(graph, image, &machine, TUNE_ALL, 0);
    g_auto(Outcome) apart = exact_check(graph, image, &machine, TUNE_ALL & ~TUNE_KEEP_IN_LRM, 0);
    /* Only the first layer loads: each of 64 PEs takes 2 x 2 pixels and those around them. */
    ck_assert_int_eq(moved(&kept, GPNPU_DMA_LOAD), 64L * 4 * 4 * 8);
    ck_assert_int_lt(kept.run->total_cycles, apart.run->total_cycles);
}
END_TEST

START_TEST(a_tensor_larger_than_ocm_passes_through_windows) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Graph) graph = graph_new();
    const int64_t rows = _i ? 6 : 400, columns = _i ? 2000 : 30;
    Node *wide =
        exact_layer(graph, random, exact_input(graph, SHAPE(1, rows, columns, 2), GPNPU_I8), 3, 32);
    Node *narrow = exact_layer(graph, random, wide, 3, 2);
    GpnpuMachine machine = gpnpu_machine_default();
    machine.ocm_size = 256 * 1024;
    g_auto(Outcome) stripped = exact_check(graph, narrow, &machine, TUNE_ALL, 0);
    g_auto(Outcome) whole = exact_check(graph, narrow, &machine, TUNE_ALL & ~TUNE_STRIPS, 0);
    ck_assert_int_eq(moved(&stripped, GPNPU_DMA_WRITE), rows * columns * 2);
    ck_assert_int_ge(moved(&whole, GPNPU_DMA_WRITE), rows * columns * (32 + 2));
    ck_assert_int_lt(stripped.run->total_cycles, whole.run->total_cycles);
}
END_TEST

/* Layers, residuals and pools over images that are long one way, in a small OCM. */
START_TEST(random_strips_are_exact) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    g_autoptr(Graph) graph = graph_new();
    const int64_t across = pick(random, 4, 12), along = pick(random, 150, 400);
    Node *image = exact_input(
        graph, _i % 2 ? SHAPE(1, across, along, 3) : SHAPE(1, along, across, 3), GPNPU_I8);
    Node *first = image = exact_layer(graph, random, image, 2 * pick(random, 0, 2) + 1, 16);
    for (int layers = pick(random, 1, 3); layers > 0; layers--) {
        image = exact_layer(graph, random, image, 2 * pick(random, 0, 1) + 1, 16);
        if (pick(random, 0, 1))
            image = exact_as(graph_binary(graph, MAP_MAX, image, first), GPNPU_I8);
    }
    if (pick(random, 0, 1))
        image = exact_as(graph_reduce(graph, REDUCE_MAX, image, 1), GPNPU_I8);
    GpnpuMachine machine = gpnpu_machine_default();
    machine.ocm_size = 32 * 1024 << pick(random, 0, 2);
    g_auto(Outcome) outcome = exact_check(graph, image, &machine, TUNE_ALL, 0);
}
END_TEST

START_TEST(an_input_with_several_readers_comes_once) {
    g_autoptr(Graph) graph = graph_new();
    Node *x = exact_input(graph, SHAPE(100, 100), GPNPU_I8);
    Node *rows = exact_as(graph_reduce(graph, REDUCE_MAX, x, 1), GPNPU_I8);
    Node *columns = exact_as(
        graph_reduce(graph, REDUCE_MAX, graph_transpose(graph, x, (int[]){1, 0}), 1), GPNPU_I8);
    const GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) outcome =
        exact_check(graph, exact_as(graph_binary(graph, MAP_ADD, rows, columns), GPNPU_I16),
                    &machine, TUNE_ALL, 0);
    ck_assert_int_eq(moved(&outcome, GPNPU_DMA_READ), 100L * 100);
}
END_TEST

/* Each block of 32 has 16 evenly spaced values, around a zero point of its own. */
static Node *four_bit_weights(Graph *graph, GRand *random, const GpnpuShape *shape) {
    enum { BLOCK = 32 };
    float *values = g_new(float, gpnpu_shape_elements(shape));
    for (float *block = values; block < values + gpnpu_shape_elements(shape); block += BLOCK) {
        const int step = pick(random, 0, 2), zero_point = pick(random, 0, 15);
        for (int index = 0; index < BLOCK; index++)
            block[index] = (float)(step * (pick(random, 0, 15) - zero_point));
    }
    Node *weights = exact_as(graph_constant_take(graph, shape, values), GPNPU_I8);
    weights->block = BLOCK;
    return weights;
}

START_TEST(four_bit_weights_cross_the_link_packed) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    g_autoptr(Graph) graph = graph_new();
    const int64_t depth = 32L * pick(random, 8, 70), channels = pick(random, 100, 200);
    const GpnpuType type = _i % 2 ? GPNPU_I16 : GPNPU_I8;
    Node *row = exact_input(graph, SHAPE(1, 1, depth), _i < 8 ? GPNPU_I8 : GPNPU_I32);
    Node *product = exact_product(
        graph_matmul(graph, row, four_bit_weights(graph, random, SHAPE(1, channels, depth)), NULL),
        type, GPNPU_I32);
    product->product.low = -INFINITY;
    product->product.high = INFINITY;
    const GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) packed = exact_check(graph, product, &machine, TUNE_ALL, 0);
    g_auto(Outcome) wide = exact_check(graph, product, &machine, TUNE_ALL & ~TUNE_PACK_WEIGHTS, 0);
    /* A block takes 18 bytes, and a channel at most six more words. */
    ck_assert_int_le(moved(&packed, GPNPU_DMA_READ), depth * gpnpu_type_bytes(row->format.type) +
                                                         channels * (depth / 32 * 18 + 24) + 64);
    ck_assert_int_ge(moved(&wide, GPNPU_DMA_READ), channels * depth * gpnpu_type_bytes(type));
    ck_assert_int_lt(packed.run->total_cycles, wide.run->total_cycles);
}
END_TEST

Suite *traffic_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("traffic", &tests);
    tcase_add_test(tests, a_residual_is_added_before_the_store);
    tcase_add_test(tests, neighbours_pass_the_halo);
    tcase_add_loop_test(tests, a_tensor_larger_than_ocm_passes_through_windows, 0, 2);
    tcase_add_loop_test(tests, random_strips_are_exact, 0, 24);
    tcase_add_test(tests, an_input_with_several_readers_comes_once);
    tcase_add_loop_test(tests, four_bit_weights_cross_the_link_packed, 0, 12);
    return suite;
}
