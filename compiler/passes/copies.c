/* See copies.h. */
#include "compiler/passes/copies.h"

static bool reads_own_copy(const Node *node) {
    const Node *inner = node->operation == OP_VIEW ? node->inputs[0] : NULL;
    return inner && inner->operation == OP_VIEW && inner->user_count == 1 && !inner->pinned &&
           !node->pinned && !node_is_constant(inner);
}

static bool append_axis(Reading *reading, int64_t extent, int64_t stride) {
    if (extent == 1)
        return true;
    if (reading->shape.rank == GPNPU_MAX_RANK)
        return false;
    reading->shape.extents[reading->shape.rank] = extent;
    reading->view.strides[reading->shape.rank++] = stride;
    return true;
}

/* The same view, with each axis cut wherever it runs on from one axis of its input into the next.
 */
static bool refine(const Node *node, Reading *refined) {
    Reading inner = reading_of(node->inputs[0]);
    view_coalesce(&inner.shape, &inner.view, 1);
    View rows = view_dense(&inner.shape);
    *refined = (Reading){node->inputs[0], .view.offset = node->view.offset};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t extent = node->shape.extents[axis], stride = node->view.strides[axis];
        for (int cut = 0; cut < inner.shape.rank && stride > 0; cut++) {
            int64_t part = rows.strides[cut] / stride;
            if (rows.strides[cut] % stride || part <= 1 || part >= extent || extent % part)
                continue;
            if (!append_axis(refined, extent / part, rows.strides[cut]))
                return false;
            extent = part;
        }
        if (!append_axis(refined, extent, stride))
            return false;
    }
    return true;
}

/* A view that repeats elements may be collapsed only where it is a copy already. */
static Node *collapsed(Graph *graph, Node *node, bool is_copy) {
    Reading refined, whole = reading_of(node);
    if (!reads_own_copy(node) || reading_is_reshape(&whole) ||
        (!is_copy && node_elements(node) > node_elements(node->inputs[0])) ||
        !refine(node, &refined))
        return NULL;
    Node *copy = graph_view(graph, refined.base, &refined.shape, &refined.view);
    if (copy->operation == OP_VIEW && copy->inputs[0] == refined.base)
        return NULL;
    return graph_reshape(graph, copy, &node->shape);
}

static Node *collapse(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    Node *inner = reads_own_copy(node) ? collapsed(graph, node->inputs[0], true) : NULL;
    return inner ? graph_view(graph, inner, &node->shape, &node->view)
                 : collapsed(graph, node, false);
}

bool copies_collapse(Graph *graph) {
    return rewrite(graph, collapse);
}

Node *copy_along_memory(Graph *graph, const Node *view) {
    if (!reads_own_copy(view))
        return NULL;
    Node *copy = view->inputs[0];
    int rank = copy->shape.rank, order[GPNPU_MAX_RANK], count = 0, innermost = -1;
    bool crosses = false;
    for (int axis = 0; axis < rank; axis++) {
        bool moves = copy->shape.extents[axis] > 1;
        crosses |= moves && innermost >= 0;
        if (moves && innermost < 0 && copy->view.strides[axis] == 1)
            innermost = axis;
        else
            order[count++] = axis;
    }
    for (int axis = innermost + 1; crosses && axis < rank; axis++)
        crosses &= copy->shape.extents[axis] == 1 || copy->view.strides[axis] != 1;
    if (!crosses)
        return NULL;
    order[count] = innermost;
    Node *along = graph_transpose(graph, copy, order);
    View dense = view_dense(&along->shape), layout = {0}, strides;
    for (int axis = 0; axis < rank; axis++)
        layout.strides[order[axis]] = dense.strides[axis];
    if (!view_compose(&view->shape, &view->view, &copy->shape, &layout, &strides))
        return NULL;
    return graph_view(graph, along, &view->shape, &strides);
}
