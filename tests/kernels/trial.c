/* Random inputs, formats from the reference, and runs on several machines: see trial.h. */
#include "tests/kernels/trial.h"

#include "compiler/arithmetic/reference.h"
#include "compiler/graph/reference.h"
#include "compiler/graph/text.h"
#include "compiler/kernels/custom.h"
#include "tests/support/bits.h"

#include <gpnpu/kernel.h>
#include <inttypes.h>
#include <math.h>

Trial *trial_new(guint32 seed) {
    Trial *trial = g_new0(Trial, 1);
    trial->graph = graph_new();
    trial->random = g_rand_new_with_seed(seed);
    trial->inputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    trial->tuning = TUNE_ALL;
    return trial;
}

void trial_free(Trial *trial) {
    graph_free(trial->graph);
    g_rand_free(trial->random);
    g_ptr_array_unref(trial->inputs);
    gpnpu_run_free(trial->run);
    g_free(trial);
}

int trial_pick(Trial *trial, int low, int high) {
    return g_rand_int_range(trial->random, low, high + 1);
}

static Node *add_input(Trial *trial, const GpnpuShape *shape, GpnpuFormat format, double low,
                       double high) {
    Node *node = graph_input(trial->graph, "x", shape);
    GpnpuTensor *tensor = gpnpu_tensor_new(shape);
    node->format = format;
    for (int64_t index = 0; index < node_elements(node); index++) {
        int32_t word = gpnpu_format_encode(&format, g_rand_double_range(trial->random, low, high));
        tensor->data[index] = (float)gpnpu_format_decode(&format, word);
    }
    g_ptr_array_add(trial->inputs, tensor);
    return node;
}

Node *trial_input(Trial *trial, const GpnpuShape *shape, GpnpuType type, double low, double high) {
    GpnpuFormat format = gpnpu_format_holding(type, 1.3 * fmax(-low, high), 0);
    if (gpnpu_type_bytes(type) == 1) {
        format = gpnpu_format_plain(type, (fmax(high, 0) - fmin(low, 0)) / UINT8_MAX);
        format.zero_point = format.low - (int32_t)lround(fmin(low, 0) / format.scale);
    }
    return add_input(trial, shape, format, low, high);
}

Node *trial_integers(Trial *trial, const GpnpuShape *shape, GpnpuType type, int low, int high) {
    Node *node = add_input(trial, shape, gpnpu_format_plain(type, 1), low - 0.49, high + 0.49);
    node->integral = true;
    return node;
}

Node *trial_constant(Trial *trial, const GpnpuShape *shape, double magnitude) {
    float *values = g_new(float, (size_t)gpnpu_shape_elements(shape));
    for (int64_t index = 0; index < gpnpu_shape_elements(shape); index++)
        values[index] = (float)g_rand_double_range(trial->random, -magnitude, magnitude);
    return graph_constant_take(trial->graph, shape, values);
}

Node *trial_type(Node *node, GpnpuType type) {
    if (node->operation != OP_INPUT)
        node->format = gpnpu_format_plain(type, 0);
    return node;
}

void trial_quantise_weights(Node *node, GpnpuType type) {
    int64_t rows = node_weight_rows(node), columns = node_weight_columns(node);
    float *values = node_values(node->inputs[1]);
    node->weights = (QuantisedWeights){type, g_new(int16_t, rows * columns), g_new(double, rows)};
    for (int64_t row = 0; row < rows; row++) {
        double scale =
            (double)(3 + row % 3) / sqrt((double)columns) / (type == GPNPU_I8 ? 250 : 800);
        node->weights.scales[row] = scale;
        for (int64_t index = row * columns; index < (row + 1) * columns; index++) {
            node->weights.values[index] = (int16_t)lround(values[index] / scale);
            values[index] = (float)(node->weights.values[index] * scale);
        }
    }
    node_set_data(node->inputs[1], values);
}

float *trial_values(const Trial *trial) {
    return ((GpnpuTensor *)trial->inputs->pdata[trial->inputs->len - 1])->data;
}

static void note_range(void *graph, const Node *node, float *values) {
    float *range = graph_node(graph, node->index)->range;
    for (int64_t index = 0; index < node_elements(node); index++) {
        range[0] = fminf(range[0], values[index]);
        range[1] = fmaxf(range[1], values[index]);
    }
}

static const GpnpuTensor *const *inputs_of(const Trial *trial) {
    return (const GpnpuTensor *const *)trial->inputs->pdata;
}

static void choose_format(Node *node) {
    GpnpuType type = node->format.high ? node->format.type : GPNPU_I32;
    double magnitude = 2 * fmaxf(-node->range[0], node->range[1]);
    if (node->operation == OP_VIEW || node->operation == OP_GATHER) {
        node->format = node->inputs[0]->format;
        memcpy(node->range, node->inputs[0]->range, sizeof node->range);
    } else if (node->operation == OP_CUSTOM) {
        node->format = custom_output_format(node);
    } else if (node->format.scale == 0 && node->integral) {
        node->format = gpnpu_format_plain(type, 1);
    } else if (node->format.scale == 0) {
        node->format = gpnpu_format_holding(type, magnitude, type == GPNPU_U8 ? INT8_MAX : 0);
        if (type == GPNPU_U8) {
            node->format.zero_point = 100;
            node->format.high = UINT8_MAX;
        }
    }
}

void trial_prepare(Trial *trial, Node *result) {
    graph_add_output(trial->graph, "y", result);
    graph_tidy(trial->graph);
    ReferenceHooks hooks = {.visit = note_range, .user = trial->graph};
    g_ptr_array_unref(reference_run(trial->graph, inputs_of(trial), &hooks, NULL));
    GRAPH_EACH_NODE (node, trial->graph) {
        g_autofree float *values = node->operation == OP_CONSTANT ? node_values(node) : NULL;
        if (values)
            note_range(trial->graph, node, values);
        choose_format(node);
    }
}

GpnpuRun *trial_run(Trial *trial, const GpnpuMachine *machine, GError **error) {
    g_autoptr(GpnpuProgram) program =
        schedule_program(trial->graph, machine, &(ScheduleOptions){.tuning = trial->tuning}, error);
    g_autoptr(GpnpuSimulator) simulator =
        program ? gpnpu_simulator_new(program, NULL, error) : NULL;
    if (!simulator)
        return NULL;
    GpnpuRun *run = gpnpu_simulator_run(simulator, inputs_of(trial), (int)trial->inputs->len,
                                        &(GpnpuRunOptions){.check_unwritten = true}, error);
    int64_t predicted_cycles = 0;
    for (guint index = 0; index < program->regions->len; index++)
        predicted_cycles += g_array_index(program->regions, GpnpuRegion, index).predicted_cycles;
    if (!run)
        return NULL;
    trial->predicted_share = (double)predicted_cycles / (double)run->total_cycles;
    trial->kernel_cycles = run->total_cycles - run->counters.cycles[GPNPU_CATEGORY_DATA_EXTERNAL];
    support_check_bits(trial->graph, trial->tuning, inputs_of(trial), run);
    return run;
}

static GpnpuRun *run_or_fail(Trial *trial, const GpnpuMachine *machine, const char *text) {
    g_autoptr(GError) error = NULL;
    GpnpuRun *run = trial_run(trial, machine, &error);
    ck_assert_msg(run, "%dx%d: %s\n%.2000s", machine->pe_rows, machine->pe_cols,
                  error ? error->message : "", text);
    return run;
}

static void compare_with_floats(const Trial *trial, double tolerance) {
    const Node *result = g_array_index(trial->graph->outputs, GraphOutput, 0).node;
    g_autofree char *text = graph_print(trial->graph, PRINT_BRIEF);
    g_autoptr(GPtrArray) expected = reference_run(trial->graph, inputs_of(trial), NULL, NULL);
    const float *wanted = ((GpnpuTensor *)expected->pdata[0])->data;
    const float *got = trial->run->outputs[0]->data;
    double allowed =
        tolerance * fmaxf(-result->range[0], result->range[1]) + result->format.scale * 0.501;
    for (int64_t index = 0; index < node_elements(result); index++)
        if (!(fabsf(got[index] - wanted[index]) <= allowed))
            ck_abort_msg("element %" PRId64 " is %.9g, not %.9g\n%.2000s", index, got[index],
                         wanted[index], text);
}

void trial_check_on(Trial *trial, const GpnpuMachine *machine, double tolerance) {
    g_autofree char *text = graph_print(trial->graph, PRINT_BRIEF);
    gpnpu_run_free(trial->run);
    trial->run = run_or_fail(trial, machine, text);
    compare_with_floats(trial, tolerance);
}

GpnpuMachine machine_of(int rows, int columns, int lrm_bytes) {
    GpnpuMachine machine = gpnpu_machine_default();
    machine.pe_rows = rows;
    machine.pe_cols = columns;
    machine.lrm_size = lrm_bytes;
    return machine;
}

void trial_run_everywhere(Trial *trial) {
    g_autofree char *text = graph_print(trial->graph, PRINT_BRIEF);
    GpnpuMachine machines[] = {machine_of(4, 4, 512), machine_of(5, 7, 2048),
                               machine_of(32, 32, 1024), gpnpu_machine_default()};
    machines[1].num_cores = 3;
    const Node *result = g_array_index(trial->graph->outputs, GraphOutput, 0).node;
    for (size_t which = 0; which < G_N_ELEMENTS(machines); which++) {
        if (!integer_run_is_exact(trial->graph)) /* a custom kernel may need more */
            machines[which].lrm_size = MAX(machines[which].lrm_size, 1024);
        g_autoptr(GpnpuRun) before = trial->run;
        trial->run = run_or_fail(trial, &machines[which], text);
        if (which)
            ck_assert_mem_eq(trial->run->outputs[0]->data, before->outputs[0]->data,
                             (size_t)node_elements(result) * sizeof(float));
    }
}

int64_t trial_check(Trial *trial, Node *result, double tolerance) {
    trial_prepare(trial, result);
    trial_run_everywhere(trial);
    compare_with_floats(trial, tolerance);
    return trial->kernel_cycles;
}
