/* Outputs whose length depends on the data: see GraphOutput. */
#include "compiler/graph/graph.h"
#include "isa/port.h"

static GraphOutput *output_at(const Graph *graph, int index) {
    return &g_array_index(graph->outputs, GraphOutput, index);
}

void graph_add_length(Graph *graph, int output, int axis, Node *length) {
    g_autofree char *name = g_strconcat(output_at(graph, output)->name, ".length", NULL);
    graph_add_output(graph, name, length);
    GraphOutput *added = output_at(graph, (int)graph->outputs->len - 1);
    added->is_length = true;
    added->length_of = output;
    added->length_axis = axis;
}

int graph_result_count(const Graph *graph) {
    int count = (int)graph->outputs->len;
    while (count > 0 && output_at(graph, count - 1)->is_length)
        count--;
    return count;
}

GPtrArray *graph_apply_lengths(const Graph *graph, GPtrArray *outputs) {
    if (!outputs)
        return NULL;
    int count = graph_result_count(graph);
    for (int index = count; index < (int)outputs->len; index++) {
        const GraphOutput *length = output_at(graph, index);
        port_trim((GpnpuTensor **)&outputs->pdata[length->length_of], length->length_axis,
                  gpnpu_tensor_get(outputs->pdata[index], 0));
    }
    g_ptr_array_set_size(outputs, count);
    return outputs;
}
