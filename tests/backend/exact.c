/* Whole-number graphs, random machines and the check against the reference: see exact.h. */
#include "tests/backend/exact.h"

#include "compiler/graph/reference.h"
#include "compiler/graph/text.h"
#include "tests/support/bits.h"

#include <inttypes.h>
#include <math.h>

int pick(GRand *random, int low, int high) {
    return g_rand_int_range(random, low, high + 1);
}

GpnpuMachine random_machine(GRand *random) {
    GpnpuMachine machine = gpnpu_machine_default();
    machine.pe_rows = pick(random, 4, 12);
    machine.pe_cols = pick(random, 4, 12);
    machine.macs_per_pe = 8 << pick(random, 0, 2);
    machine.lrm_size = 1024 << pick(random, 0, 3);
    machine.ocm_size = 256 * 1024 << pick(random, 0, 1) * 4;
    machine.num_cores = pick(random, 0, 2) ? 1 : pick(random, 2, 4);
    return machine;
}

Node *exact_as(Node *node, GpnpuType type) {
    node->format = gpnpu_format_plain(type, 1);
    return node;
}

Node *exact_input(Graph *graph, const GpnpuShape *shape, GpnpuType type) {
    Node *input = exact_as(graph_input(graph, "x", shape), type);
    if (type == GPNPU_U8)
        input->format.zero_point = 7;
    /* The sum of an i32 input's products loses its low 16 bits, so those had best be fractions. */
    if (type == GPNPU_I32)
        input->format.scale = 0x1p-20;
    return input;
}

Node *exact_weights(Graph *graph, GRand *random, const GpnpuShape *shape) {
    float *values = g_new(float, gpnpu_shape_elements(shape));
    for (int64_t index = 0; index < gpnpu_shape_elements(shape); index++)
        values[index] = (float)pick(random, -2, 2);
    return exact_as(graph_constant_take(graph, shape, values), GPNPU_I8);
}

Node *exact_product(Node *node, GpnpuType weight_type, GpnpuType type) {
    node->product.low = -100;
    node->product.high = 100;
    exact_as(node, type);
    if (node->inputs[1]->operation != OP_CONSTANT)
        return node;
    int64_t rows = node_weight_rows(node), columns = node_weight_columns(node);
    node->weights =
        (QuantisedWeights){weight_type, g_new(int16_t, rows * columns), g_new(double, rows)};
    for (int64_t row = 0; row < rows; row++) {
        int steps = (weight_type == GPNPU_I16 ? 128 : 1) << row % 3;
        node->weights.scales[row] = 1.0 / steps;
        for (int64_t index = row * columns; index < (row + 1) * columns; index++)
            node->weights.values[index] = (int16_t)(node->inputs[1]->data[index] * (float)steps);
    }
    return node;
}

Node *exact_layer(Graph *graph, GRand *random, Node *image, int taps, int64_t channels) {
    const int64_t border[] = {0, taps / 2, taps / 2, 0};
    Node *padded = taps > 1 ? graph_pad(graph, image, border, border, 0) : image;
    Node *weights =
        exact_weights(graph, random, SHAPE(channels, taps, taps, image->shape.extents[3]));
    return exact_product(graph_conv(graph, padded, weights, NULL), GPNPU_I8, GPNPU_I8);
}

static GPtrArray *seeded_inputs(const Graph *graph) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    GPtrArray *inputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint input = 0; input < graph->inputs->len; input++) {
        const Node *node = g_ptr_array_index(graph->inputs, input);
        GpnpuTensor *tensor = gpnpu_tensor_new(&node->shape);
        for (int64_t index = 0; index < node_elements(node); index++)
            tensor->data[index] = (float)pick(random, -3, 3);
        g_ptr_array_add(inputs, tensor);
    }
    return inputs;
}

static void inherit_formats(Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        if (node->operation == OP_VIEW || node->operation == OP_PAD || node->operation == OP_CONCAT)
            node->format = node->inputs[0]->format;
    }
}

Outcome exact_check(Graph *graph, Node *result, const GpnpuMachine *machine, unsigned tuning,
                    double tolerance) {
    if (graph->outputs->len == 0)
        graph_add_output(graph, "y", result);
    graph_tidy(graph);
    inherit_formats(graph);
    g_autofree char *text = graph_print(graph, PRINT_BRIEF);
    g_autoptr(GError) error = NULL;
    Outcome outcome = {0};
    outcome.program =
        schedule_program(graph, machine, &(ScheduleOptions){.tuning = tuning}, &error);
    ck_assert_msg(!error, "%s\n%.2000s", error ? error->message : "", text);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(outcome.program, NULL, &error);
    ck_assert_no_error(error);
    g_autoptr(GPtrArray) inputs = seeded_inputs(graph);
    const GpnpuTensor *const *tensors = (const GpnpuTensor *const *)inputs->pdata;
    outcome.run = gpnpu_simulator_run(simulator, tensors, (int)inputs->len,
                                      &(GpnpuRunOptions){.check_unwritten = true}, &error);
    ck_assert_msg(!error, "%s\n%.2000s", error ? error->message : "", text);
    support_check_bits(graph, tuning, tensors, outcome.run);
    g_autoptr(GPtrArray) expected = reference_run(graph, tensors, NULL, NULL);
    const float *wanted = ((GpnpuTensor *)expected->pdata[0])->data;
    const float *got = outcome.run->outputs[0]->data;
    for (int64_t index = 0; index < node_elements(result); index++) {
        if (fabsf(got[index] - wanted[index]) > tolerance)
            ck_abort_msg("element %" PRId64 " is %g, not %g\n%.2000s", index, got[index],
                         wanted[index], text);
    }
    return outcome;
}

void outcome_clear(Outcome *outcome) {
    gpnpu_run_free(outcome->run);
    gpnpu_program_free(outcome->program);
}
