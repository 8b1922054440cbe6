/* What a quantised model tells its users: its layers, its formats and its ranges. */
#include "compiler/quantised.h"

#include "compiler/graph/functions.h"
#include "compiler/operator_kinds.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/range_file.h"
#include "compiler/switches.h"

static GpnpuQuantised *quantised_of(Graph *graph, GpnpuProgram *labels, const char *name) {
    GpnpuQuantised *quantised = g_new(GpnpuQuantised, 1);
    *quantised = (GpnpuQuantised){.name = g_strdup(name),
                                  .graph = graph,
                                  .calibration = calibration_new(),
                                  .labels = labels,
                                  .uncalibrated = labels->uncalibrated,
                                  .layers = g_array_new(false, false, sizeof(GpnpuLayerSummary)),
                                  .tensors = g_array_new(false, false, sizeof(GpnpuTensorSummary)),
                                  .estimates = g_array_new(false, false, sizeof(GpnpuEstimate))};
    return quantised;
}

static void add_port_labels(GArray *ports, const GArray *declared, const GPtrArray *frozen) {
    for (guint i = 0; i < declared->len; i++) {
        GpnpuPort port = {.frozen = frozen ? g_strdup(frozen->pdata[i]) : NULL,
                          .whole = g_array_index(declared, GpnpuNamedShape, i).element !=
                                   GPNPU_ELEMENT_REAL};
        g_array_append_val(ports, port);
    }
}

GpnpuQuantised *quantised_new(const GpnpuModel *model, const GpnpuCompileOptions *options) {
    GpnpuProgram *labels = gpnpu_program_new(NULL);
    labels->source = g_filename_display_basename(model->name);
    labels->model_digest = g_strdup(gpnpu_model_digest(model));
    labels->options = switches_print(options);
    add_port_labels(labels->inputs, model->inputs, model->frozen);
    add_port_labels(labels->outputs, model->outputs, NULL);
    GpnpuQuantised *quantised = quantised_of(graph_copy(model->graph), labels, model->name);
    quantised->model = model;
    return quantised;
}

GpnpuQuantised *quantised_from_saved(Graph *graph, GpnpuProgram *labels, const char *name) {
    GpnpuQuantised *quantised = quantised_of(graph, labels, name);
    quantised_summarise(quantised);
    return quantised;
}

void gpnpu_quantised_free(GpnpuQuantised *quantised) {
    if (!quantised)
        return;
    graph_free(quantised->graph);
    g_hash_table_unref(quantised->calibration);
    gpnpu_program_free(quantised->labels);
    g_array_unref(quantised->layers);
    g_array_unref(quantised->tensors);
    g_array_unref(quantised->estimates);
    g_free(quantised->name);
    g_free(quantised);
}

/* To the back end, a length is an output like any other. */
static void set_lengths_apart(const Graph *graph, GpnpuProgram *program) {
    int results = graph_result_count(graph);
    for (int i = results; i < (int)graph->outputs->len; i++) {
        const GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        GpnpuPort length = *gpnpu_program_output(program, i);
        *gpnpu_program_output(program, i) = (GpnpuPort){0};
        length.length_of = output->length_of;
        length.length_axis = output->length_axis;
        g_array_append_val(program->lengths, length);
    }
    g_array_set_size(program->outputs, results);
}

void quantised_label(const GpnpuQuantised *quantised, const GpnpuCompileOptions *options,
                     GpnpuProgram *program) {
    const GpnpuProgram *labels = quantised->labels;
    set_lengths_apart(quantised->graph, program);
    operator_kinds_label(quantised->graph, program);
    program->options = switches_reprint(labels->options, options);
    program->source = g_strdup(labels->source);
    program->model_digest = g_strdup(labels->model_digest);
    program->uncalibrated = quantised->uncalibrated;
    program->sample_rate_hz = labels->sample_rate_hz;
    program->hop_samples = labels->hop_samples;
    program->fit = labels->fit;
    program->pixels = labels->pixels;
    for (guint i = 0; i < program->inputs->len; i++) {
        gpnpu_program_input(program, i)->frozen = g_strdup(gpnpu_program_input(labels, i)->frozen);
        gpnpu_program_input(program, i)->whole = gpnpu_program_input(labels, i)->whole;
    }
    for (guint i = 0; i < program->outputs->len; i++)
        gpnpu_program_output(program, i)->whole &= gpnpu_program_output(labels, i)->whole;
}

static GpnpuLayerSummary summarise_layer(const Node *node) {
    const Node *input = node->operation == OP_RECURRENT ? node : node->inputs[0];
    return (GpnpuLayerSummary){
        .name = node->name,
        .source = node->source ? node->source : "",
        .operation = operation_name(node->operation),
        .shape = node->shape,
        .macs = node_macs(node),
        .input_type = input->format.type,
        .weight_type = node->weights.values ? node->weights.type : node->inputs[1]->format.type,
    };
}

void quantised_summarise(GpnpuQuantised *quantised) {
    GRAPH_EACH_NODE (node, quantised->graph) {
        if (node_is_product(node) || node->operation == OP_RECURRENT) {
            GpnpuLayerSummary layer = summarise_layer(node);
            g_array_append_val(quantised->layers, layer);
        }
        if (!node_is_constant(node)) {
            GpnpuTensorSummary tensor = {node->name, node->shape, node->range[0], node->range[1],
                                         node->format};
            g_array_append_val(quantised->tensors, tensor);
        }
    }
}

const GpnpuModel *gpnpu_quantised_model(const GpnpuQuantised *quantised) {
    return quantised->model;
}

const GArray *gpnpu_quantised_layers(const GpnpuQuantised *quantised) {
    return quantised->layers;
}

const GArray *gpnpu_quantised_tensors(const GpnpuQuantised *quantised) {
    return quantised->tensors;
}

const GArray *gpnpu_quantised_estimates(const GpnpuQuantised *quantised) {
    return quantised->estimates;
}

char *gpnpu_quantised_ranges(const GpnpuQuantised *quantised) {
    return range_file_print(quantised->calibration, quantised->graph);
}
