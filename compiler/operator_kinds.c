/* Fused operators have no cycles of their own, so a region counts whole under one label. That is
 * the kind of its layer where it has one, since a bias or a ReLU is not why a convolution is slow.
 * Any other region is labelled with all its kinds, so that a SiLU is "Sigmoid+Mul". */
#include "compiler/operator_kinds.h"

#include "compiler/quantise/nodes.h"

/* The set of the model's nodes that became products or recurrent layers. */
static GHashTable *find_layers(const Graph *graph) {
    GHashTable *layers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GRAPH_EACH_NODE (node, graph)
        if (node->source && (node_is_product(node) || node->operation == OP_RECURRENT))
            g_hash_table_add(layers, g_strndup(node->source, strcspn(node->source, "\n")));
    return layers;
}

/* The different kinds of `nodes`, or of those of them that are in `among`. NULL for none. */
static char *join_kinds(const Graph *graph, char *const *nodes, GHashTable *among) {
    g_autoptr(GPtrArray) kinds = g_ptr_array_new();
    for (; nodes && *nodes; nodes++) {
        char *kind = g_hash_table_lookup(graph->operator_kinds, *nodes);
        if (kind && (!among || g_hash_table_contains(among, *nodes)) &&
            !g_ptr_array_find_with_equal_func(kinds, kind, g_str_equal, NULL))
            g_ptr_array_add(kinds, kind);
    }
    g_ptr_array_add(kinds, NULL);
    return kinds->len > 1 ? g_strjoinv("+", (char **)kinds->pdata) : NULL;
}

void operator_kinds_label(const Graph *graph, GpnpuProgram *program) {
    g_autoptr(GHashTable) layers = find_layers(graph);
    for (guint index = 0; index < program->regions->len; index++) {
        GpnpuRegion *region = gpnpu_program_region(program, index);
        if (region->useful_macs > 0)
            region->operators = join_kinds(graph, region->nodes, layers);
        if (!region->operators)
            region->operators = join_kinds(graph, region->nodes, NULL);
    }
}
