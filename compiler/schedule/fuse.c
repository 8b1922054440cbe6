/* Decides which nodes one task computes together, so that what passes between them never goes to
 * OCM: a tree of maps with any reduction on top, or a product and the pointwise ones behind it. */
#include "compiler/schedule/plan.h"

static bool holds_within(const GpnpuFormat *inner, const GpnpuFormat *outer) {
    return inner->type == outer->type && inner->scale == outer->scale &&
           inner->zero_point == outer->zero_point && inner->low >= outer->low &&
           inner->high <= outer->high;
}

bool node_is_alias(const Node *node) {
    bool copies =
        node->operation == OP_QUANTISE || (node->operation == OP_MAP && node->function == MAP_COPY);
    return node->operation == OP_VIEW ||
           (copies && holds_within(&node->inputs[0]->format, &node->format));
}

static bool is_elementwise(const Node *node) {
    return (node->operation == OP_MAP || node->operation == OP_QUANTISE) && !node_is_alias(node);
}

static bool needs_task(const Node *node) {
    return is_elementwise(node) || node_is_product(node) || node->operation == OP_REDUCE ||
           node->operation == OP_GATHER || node->operation == OP_RECURRENT ||
           node->operation == OP_CUSTOM;
}

static int count_leaves(GPtrArray *tree) {
    g_autoptr(GPtrArray) leaves = g_ptr_array_new();
    for (guint index = 0; index < tree->len; index++) {
        const Node *node = g_ptr_array_index(tree, index);
        for (int input = 0; input < node->input_count; input++) {
            Node *leaf = node->inputs[input];
            if (!g_ptr_array_find(tree, leaf, NULL) && !g_ptr_array_find(leaves, leaf, NULL) &&
                !node_is_uniform(leaf, NULL))
                g_ptr_array_add(leaves, leaf);
        }
    }
    return (int)leaves->len;
}

static bool join_tree(GPtrArray *tree, Node *node) {
    g_ptr_array_insert(tree, 0, node);
    if (tree->len <= MAP_TASK_MAX_NODES && count_leaves(tree) <= MAP_TASK_MAX_LEAVES)
        return true;
    g_ptr_array_remove_index(tree, 0);
    return false;
}

/* The tree that uses a node, and how many of the node's uses are that tree's. */
typedef struct {
    GPtrArray *tree;
    int count;
} Use;

/* Goes from the outputs back, so that a node's users have their trees before it chooses. */
static void grow_trees(const Schedule *schedule, GPtrArray *groups) {
    g_autofree Use *uses = g_new0(Use, groups->len + 1);
    for (int index = (int)groups->len - 1; index >= 0; index--) {
        Node *node = graph_node(schedule->graph, index);
        if (!needs_task(node))
            continue;
        GPtrArray *tree = uses[index].tree;
        bool joins = (schedule->options.tuning & TUNE_FUSE_MAPS) && is_elementwise(node) && tree &&
                     uses[index].count == node->user_count && join_tree(tree, node);
        if (!joins) {
            tree = groups->pdata[index] = g_ptr_array_new();
            g_ptr_array_add(tree, node);
        }
        if (!is_elementwise(node) && node->operation != OP_REDUCE)
            continue;
        for (int input = 0; input < node->input_count; input++) {
            Use *use = &uses[node->inputs[input]->index];
            *use = (Use){tree, use->tree == tree ? use->count + 1 : 1};
        }
    }
}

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
        !product_chains(schedule->machine, schedule->options.tuning, (Node *const *)chain->pdata,
                        (int)chain->len)) {
        g_ptr_array_remove_index(chain, chain->len - 1);
        return;
    }
    g_ptr_array_unref(groups->pdata[node->index]);
    groups->pdata[node->index] = g_steal_pointer(&groups->pdata[source->index]);
}

static void free_group(void *group) {
    if (group)
        g_ptr_array_unref(group);
}

GPtrArray *fuse_nodes(const Schedule *schedule) {
    GPtrArray *groups = g_ptr_array_new_with_free_func(free_group);
    g_ptr_array_set_size(groups, (int)schedule->graph->nodes->len);
    grow_trees(schedule, groups);
    GRAPH_EACH_NODE (node, schedule->graph) {
        if (node_is_product(node) && (schedule->options.tuning & TUNE_KEEP_IN_LRM))
            chain_product(schedule, groups, node);
    }
    return groups;
}
