/* Decides which maps form one tree, with any reduction on top. What passes between them stays in
 * 32-bit words, and is not rounded to its format. */
#include "compiler/arithmetic/arithmetic.h"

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

static bool computes(const Node *node) {
    return is_elementwise(node) || node_is_product(node) || node->operation == OP_REDUCE ||
           node->operation == OP_GATHER || node->operation == OP_RECURRENT ||
           node->operation == OP_SUPPRESS || node->operation == OP_CUSTOM;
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
    if (tree->len <= TREE_MAX_NODES && count_leaves(tree) <= TREE_MAX_LEAVES)
        return true;
    g_ptr_array_remove_index(tree, 0);
    return false;
}

/* The tree that uses a node, and how many of the node's uses are that tree's. */
typedef struct {
    GPtrArray *tree;
    int count;
} Use;

static void free_group(void *group) {
    if (group)
        g_ptr_array_unref(group);
}

/* Goes from the outputs back, so that a node's users have their trees before it chooses. */
GPtrArray *trees_grow(const Graph *graph, ArithmeticOptions options) {
    GPtrArray *groups = g_ptr_array_new_with_free_func(free_group);
    g_ptr_array_set_size(groups, (int)graph->nodes->len);
    g_autofree Use *uses = g_new0(Use, groups->len + 1);
    for (int index = (int)groups->len - 1; index >= 0; index--) {
        Node *node = graph_node(graph, index);
        if (!computes(node))
            continue;
        GPtrArray *tree = uses[index].tree;
        bool joins = options.fuses_maps && is_elementwise(node) && tree &&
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
    return groups;
}
