/* Spares a matmul of two tensors the work on its larger operand, which in a decoder is a whole
 * cache. Exporters scale the keys and not the one query, and copy keys and values for each of the
 * heads that share them. The factor moves to the other operand, and those heads become rows of one
 * product. */
#include "compiler/passes/passes.h"

#include "compiler/passes/rewrite.h"

/* The views from `node` down to `base`, made again over `heir`. */
static Node *through_views(Graph *graph, Node *node, const Node *base, Node *heir) {
    if (node == base)
        return heir;
    return graph_view(graph, through_views(graph, node->inputs[0], base, heir), &node->shape,
                      &node->view);
}

static Node *move_factor(Graph *graph, Node *node) {
    Node *left = node->inputs[0], *right = node->inputs[1], *scaled = node_base(right);
    float factor = 0;
    if (!is_map_with_scalar(scaled, MAP_MUL, &factor) || !only_feeds(scaled, node) ||
        node_base(left)->pinned || node_elements(scaled) <= 2 * node_elements(left))
        return NULL;
    right = through_views(graph, right, scaled, scaled->inputs[0]);
    return graph_matmul(graph, graph_with_scalar(graph, MAP_MUL, left, factor), right,
                        &node->product);
}

/* `right` with one matrix for each run of `repeats` in its batch, or NULL where those differ. */
static Node *without_repeats(Graph *graph, Node *right, int64_t repeats) {
    const int64_t *extents = right->shape.extents;
    GpnpuShape split = *SHAPE(extents[0] / repeats, repeats, extents[1], extents[2]);
    View view = view_dense(&split);
    for (; view.strides[1] != 0; right = right->inputs[0])
        if (right->operation != OP_VIEW || right->pinned ||
            !view_compose(&split, &view, &right->shape, &right->view, &view))
            return NULL;
    return graph_view(graph, right, SHAPE(split.extents[0], extents[1], extents[2]),
                      &(View){view.offset, {view.strides[0], view.strides[2], view.strides[3]}});
}

static Node *share_matrices(Graph *graph, Node *node) {
    const int64_t *extents = node->inputs[0]->shape.extents;
    for (int64_t groups = 1; groups <= extents[0] / 2; groups++) {
        int64_t repeats = extents[0] / groups;
        Node *right = extents[0] % groups ? NULL : without_repeats(graph, node->inputs[1], repeats);
        if (!right)
            continue;
        Node *left =
            graph_reshape(graph, node->inputs[0], SHAPE(groups, repeats * extents[1], extents[2]));
        return graph_reshape(graph, graph_matmul(graph, left, right, &node->product), &node->shape);
    }
    return NULL;
}

static Node *lighten(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->operation != OP_MATMUL || node_is_constant(node->inputs[0]) ||
        node_is_constant(node->inputs[1]))
        return NULL;
    Node *result = move_factor(graph, node);
    return result ? result : share_matrices(graph, node);
}

bool pass_operands(Graph *graph) {
    return rewrite(graph, lighten);
}
