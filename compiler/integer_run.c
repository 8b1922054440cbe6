/* The integer reference, as the library offers it. */
#include <gpnpu/reference.h>

#include "compiler/arithmetic/reference.h"
#include "compiler/quantised.h"
#include "compiler/schedule/schedule.h"
#include "compiler/switches.h"

static ArithmeticOptions arithmetic_of(const GpnpuCompileOptions *options) {
    return schedule_arithmetic(options ? switches_tuning(options) : TUNE_ALL);
}

GPtrArray *gpnpu_quantised_run(const GpnpuQuantised *quantised, const GpnpuCompileOptions *options,
                               const GpnpuTensor *const *inputs, GHashTable **saturations,
                               GError **error) {
    const Graph *graph = quantised->graph;
    g_autofree int64_t *counts = g_new0(int64_t, graph->nodes->len + 1);
    GPtrArray *outputs =
        graph_apply_lengths(graph, integer_run(graph, arithmetic_of(options), inputs,
                                               saturations ? counts : NULL, error));
    if (!outputs || !saturations)
        return outputs;
    *saturations = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    GRAPH_EACH_NODE (node, graph)
        if (counts[node->index])
            g_hash_table_insert(*saturations, g_strdup(node->name),
                                g_memdup2(&counts[node->index], sizeof *counts));
    return outputs;
}

bool gpnpu_quantised_run_is_exact(const GpnpuQuantised *quantised) {
    return integer_run_is_exact(quantised->graph);
}
