/* Decides which nodes one task computes together, so that what passes between them never goes to
 * OCM: a tree of maps with any reduction on top, or a product and the pointwise ones behind it. */
#include "compiler/schedule/plan.h"

/* What `node` reads as it stands, through copies that change nothing, if nothing else reads it. */
static const Node *sole_source(const Node *node) {
    const Node *source = node->inputs[0];
    while (source->user_count == 1 && node_is_alias(source) && source->operation != OP_VIEW)
        source = source->inputs[0];
    return source->user_count == 1 ? source : NULL;
}

static void chain_product(const Schedule *schedule, GPtrArray *groups, Node *node) {
    const Node *source = sole_source(node);
    if (!source || !node_is_product(source))
        return;
    GPtrArray *chain = g_ptr_array_index(groups, source->index);
    g_ptr_array_add(chain, node);
    if (chain->len > PRODUCT_MAX_LAYERS ||
        !product_chains(schedule->arithmetic, schedule->machine, schedule->options.tuning,
                        (Node *const *)chain->pdata, (int)chain->len)) {
        g_ptr_array_remove_index(chain, chain->len - 1);
        return;
    }
    g_ptr_array_unref(groups->pdata[node->index]);
    groups->pdata[node->index] = g_steal_pointer(&groups->pdata[source->index]);
}

GPtrArray *fuse_nodes(const Schedule *schedule) {
    GPtrArray *groups = trees_grow(schedule->graph, schedule->arithmetic->options);
    GRAPH_EACH_NODE (node, schedule->graph) {
        if (node_is_product(node) && (schedule->options.tuning & TUNE_KEEP_IN_LRM))
            chain_product(schedule, groups, node);
    }
    return groups;
}
