/* Layout, memory planning and the sharing of work among cores. */
#include "tests/backend/exact.h"

static Node *random_move(Graph *graph, GRand *random, Node *image, Node *earlier) {
    int axis = pick(random, 1, 3);
    int64_t extent = image->shape.extents[axis];
    const int64_t *extents = image->shape.extents;
    switch (pick(random, 0, 5)) {
    case 0: return graph_transpose(graph, image, (int[]){0, 2, 1, 3});
    case 1: return graph_slice(graph, image, axis, extent - 1, extent, -1);
    case 2: return graph_slice(graph, image, axis, 0, (extent + 1) / 2, 2);
    case 3: return graph_reshape(graph, image, SHAPE(1, extents[2], extents[1], extents[3]));
    case 4: {
        Node *other = gpnpu_shape_equal(&earlier->shape, &image->shape) ? earlier : image;
        return graph_concat(graph, axis, 2, (Node *[]){image, other});
    }
    default:
        return graph_concat(graph, 3, 2,
                            (Node *[]){exact_layer(graph, random, image, 3, 3), image});
    }
}

START_TEST(random_networks_are_exact) {
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    g_autoptr(Graph) graph = graph_new();
    /* One in four is too large for the smaller OCM. */
    int side = _i % 4 ? 12 : 110;
    Node *image = exact_input(
        graph,
        SHAPE(1, pick(random, side / 2, side), pick(random, side / 2, side), pick(random, 1, 12)),
        GPNPU_I8);
    Node *earlier = image;
    for (int step = pick(random, 1, 6); step > 0; step--) {
        Node *next = pick(random, 0, 1) ? exact_layer(graph, random, image, 3, pick(random, 1, 16))
                                        : random_move(graph, random, image, earlier);
        earlier = image;
        image = next;
    }
    GpnpuMachine machine = random_machine(random);
    unsigned tuning = pick(random, 0, 2) ? TUNE_ALL : g_rand_int(random) & TUNE_ALL;
    g_auto(Outcome) outcome = exact_check(graph, image, &machine, tuning, 0);
}
END_TEST

static Node *three_layers(Graph *graph, int side) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Node *image = exact_input(graph, SHAPE(1, side, side, 4), GPNPU_I8);
    image = exact_layer(graph, random, exact_layer(graph, random, image, 3, 32), 3, 32);
    return exact_layer(graph, random, image, 3, 4);
}

START_TEST(padding_costs_no_copy) {
    g_autoptr(Graph) graph = graph_new();
    Node *result = three_layers(graph, 16);
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) outcome = exact_check(graph, result, &machine, TUNE_ALL & ~TUNE_KEEP_IN_LRM, 0);
    int64_t borders = (18L * 18 - 16L * 16) * (4 + 32 + 32), outputs = 16L * 16 * (32 + 32 + 4);
    ck_assert_int_eq(outcome.run->counters.dma_bytes[GPNPU_DMA_STORE], borders + outputs);
}
END_TEST

START_TEST(cores_exchange_only_edges) {
    g_autoptr(Graph) graph = graph_new();
    Node *result = three_layers(graph, 64);
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) one = exact_check(graph, result, &machine, TUNE_ALL, 0);
    machine.num_cores = 4;
    machine.ext_rd_bw *= 4;
    g_auto(Outcome) four = exact_check(graph, result, &machine, TUNE_ALL, 0);
    ck_assert_int_lt(four.run->total_cycles, one.run->total_cycles * 9 / 20);
    /* The output, and for each layer a row each way over each of three edges. */
    int64_t edges = 3L * 2 * 64 * (4 + 32 + 32);
    ck_assert_int_le(four.run->counters.external_write_bytes, 64L * 64 * 4 + edges);
}
END_TEST

START_TEST(a_small_model_leaves_cores_idle) {
    g_autoptr(Graph) graph = graph_new();
    Node *result = three_layers(graph, 6);
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) one = exact_check(graph, result, &machine, TUNE_ALL, 0);
    machine.num_cores = 8;
    g_auto(Outcome) eight = exact_check(graph, result, &machine, TUNE_ALL, 0);
    ck_assert_int_eq(eight.run->counters.external_read_bytes,
                     one.run->counters.external_read_bytes);
}
END_TEST

START_TEST(weights_larger_than_ocm_are_streamed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Graph) graph = graph_new();
    Node *left = exact_input(graph, SHAPE(1, 3, 1000), GPNPU_I8);
    Node *weights = exact_weights(graph, random, SHAPE(1, 700, 1000));
    Node *result = exact_product(graph_matmul(graph, left, weights, NULL), GPNPU_I8, GPNPU_I8);
    GpnpuMachine machine = gpnpu_machine_default();
    machine.ocm_size = 256 * 1024;
    g_auto(Outcome) outcome = exact_check(graph, result, &machine, TUNE_ALL, 0);
    ck_assert_int_lt(outcome.run->total_cycles, 700 * 1000 / 8 * 3 / 2);
}
END_TEST

START_TEST(what_cannot_fit_is_named_with_its_excess) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Graph) graph = graph_new();
    Node *left = exact_input(graph, SHAPE(1, 1, 200000), GPNPU_I8);
    Node *weights = exact_weights(graph, random, SHAPE(1, 2, 200000));
    graph_set_origin(graph, "y", "dense");
    graph_add_output(graph, "y",
                     exact_product(graph_matmul(graph, left, weights, NULL), GPNPU_I8, GPNPU_I8));
    graph_tidy(graph);
    GpnpuMachine machine = gpnpu_machine_default();
    machine.ocm_size = 256 * 1024;
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(schedule_program(graph, &machine, &(ScheduleOptions){0}, &error));
    ck_assert_contains(error->message, "node 'dense': its smallest piece needs 4000");
    ck_assert_contains(error->message, " more than there are");
}
END_TEST

/* More transfers are then on their way than a dma.wait can count. */
START_TEST(weights_may_be_fetched_far_ahead) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Graph) graph = graph_new();
    Node *rows = exact_input(graph, SHAPE(1, 300, 4), GPNPU_I8);
    for (int layer = 0; layer < 600; layer++) {
        Node *weights = exact_weights(graph, random, SHAPE(1, 4, 4));
        rows = exact_product(graph_matmul(graph, rows, weights, NULL), GPNPU_I8, GPNPU_I8);
    }
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) outcome = exact_check(graph, rows, &machine, TUNE_ALL & ~TUNE_KEEP_IN_LRM, 0);
}
END_TEST

START_TEST(a_long_chain_of_copies_costs_no_stack) {
    g_autoptr(Graph) graph = graph_new();
    Node *node = exact_input(graph, SHAPE(8), GPNPU_I8);
    for (int copy = 0; copy < 100000; copy++)
        node = exact_as(graph_add(graph, OP_MAP, &node->shape, 1, &node), GPNPU_I8);
    GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) outcome = exact_check(graph, node, &machine, TUNE_ALL, 0);
    ck_assert_uint_eq(outcome.program->regions->len, 1);
}
END_TEST

START_TEST(too_deep_a_nest_of_loops_names_its_node) {
    g_autoptr(Graph) graph = graph_new();
    Node *table = exact_input(graph, SHAPE(3000, 20), GPNPU_I8);
    Node *indices = exact_input(graph, SHAPE(2, 2, 2, 2, 2, 2, 2, 2, 2), GPNPU_I8);
    graph_set_origin(graph, "y", "lookup");
    graph_add_output(graph, "y", exact_as(graph_gather(graph, table, indices), GPNPU_I8));
    graph_tidy(graph);
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(schedule_program(graph, &machine, &(ScheduleOptions){0}, &error));
    ck_assert_str_eq(error->message, "node 'lookup' (kernel gather): nests more than 8 loops");
}
END_TEST

static bool cancel_once(void *calls_left, const char *stage, int64_t done, int64_t total) {
    (void)stage, (void)done, (void)total;
    return --*(int *)calls_left != 0;
}

/* The layers do not fit half of the OCM, so several divisions of it are tried. */
START_TEST(no_cancellation_is_lost) {
    g_autoptr(Graph) graph = graph_new();
    Node *result = three_layers(graph, 24);
    GpnpuMachine machine = gpnpu_machine_default();
    machine.ocm_size = 64 * 1024;
    g_auto(Outcome) outcome = exact_check(graph, result, &machine, 0, 0);
    for (int call = 1;; call++) {
        int calls_left = call;
        ScheduleOptions options = {.observer = &(GpnpuObserver){cancel_once, NULL, &calls_left}};
        g_autoptr(GError) error = NULL;
        g_autoptr(GpnpuProgram) program = schedule_program(graph, &machine, &options, &error);
        ck_assert_msg(!program == (calls_left <= 0), "call %d of the observer", call);
        if (program)
            break;
        ck_assert_int_eq(error->code, GPNPU_ERROR_CANCELLED);
    }
}
END_TEST

Suite *schedule_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("schedule", &tests);
    tcase_add_loop_test(tests, random_networks_are_exact, 0, 120);
    tcase_add_test(tests, padding_costs_no_copy);
    tcase_add_test(tests, cores_exchange_only_edges);
    tcase_add_test(tests, weights_larger_than_ocm_are_streamed);
    tcase_add_test(tests, what_cannot_fit_is_named_with_its_excess);
    tcase_add_test(tests, weights_may_be_fetched_far_ahead);
    tcase_add_test(tests, a_small_model_leaves_cores_idle);
    tcase_add_test(tests, a_long_chain_of_copies_costs_no_stack);
    tcase_add_test(tests, too_deep_a_nest_of_loops_names_its_node);
    tcase_add_test(tests, no_cancellation_is_lost);
    return suite;
}
