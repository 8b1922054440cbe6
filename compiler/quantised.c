/* What a quantised model tells its users: its layers, its formats and its ranges. */
#include "compiler/quantised.h"

#include "compiler/graph/functions.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/ranges.h"

GpnpuQuantised *quantised_new(const GpnpuModel *model, const GpnpuCompileOptions *options) {
    GpnpuQuantised *quantised = g_new(GpnpuQuantised, 1);
    *quantised = (GpnpuQuantised){model,
                                  graph_copy(model->graph),
                                  calibration_new(),
                                  options->precision,
                                  g_strdupv((char **)options->pins),
                                  .layers = g_array_new(false, false, sizeof(GpnpuLayerSummary)),
                                  .tensors = g_array_new(false, false, sizeof(GpnpuTensorSummary))};
    return quantised;
}

void gpnpu_quantised_free(GpnpuQuantised *quantised) {
    if (!quantised)
        return;
    graph_free(quantised->graph);
    g_hash_table_unref(quantised->calibration);
    g_array_unref(quantised->layers);
    g_array_unref(quantised->tensors);
    g_strfreev(quantised->pins);
    g_free(quantised);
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

char *gpnpu_quantised_ranges(const GpnpuQuantised *quantised) {
    return ranges_print(quantised->calibration, quantised->graph);
}
