/* Runs a graph that a parser accepted, to show that its shapes and strides can be trusted. */
#ifndef TESTS_FUZZ_REFERENCE_H
#define TESTS_FUZZ_REFERENCE_H

#include "compiler/graph/reference.h"

/* A larger graph would only make the fuzzer slow. */
static inline bool fuzz_graph_is_small(const Graph *graph) {
    int64_t elements = 0;
    GRAPH_EACH_NODE (node, graph)
        elements += gpnpu_shape_elements(&node->shape);
    return elements < 20000;
}

static inline GPtrArray *fuzz_inputs(const Graph *graph) {
    GPtrArray *inputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint i = 0; i < graph->inputs->len; i++) {
        GpnpuTensor *tensor = gpnpu_tensor_new(&((const Node *)graph->inputs->pdata[i])->shape);
        for (int64_t element = 0; element < gpnpu_shape_elements(&tensor->shape); element++)
            tensor->data[element] = (float)(element % 7 - 2);
        g_ptr_array_add(inputs, tensor);
    }
    return inputs;
}

static inline void fuzz_run_reference(const Graph *graph) {
    g_autoptr(GPtrArray) inputs = fuzz_inputs(graph);
    g_autoptr(GPtrArray) outputs =
        reference_run(graph, (const GpnpuTensor *const *)inputs->pdata, NULL, NULL);
    g_assert(outputs);
}

#endif
