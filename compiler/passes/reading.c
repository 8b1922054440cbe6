/* Looking through views: see reading.h. */
#include "compiler/passes/reading.h"

#include "compiler/graph/build.h"

Reading reading_of(Node *node) {
    if (node->operation == OP_VIEW && !node->pinned)
        return (Reading){node->inputs[0], node->shape, node->view};
    return (Reading){node, node->shape, view_dense(&node->shape)};
}

bool reading_descend(Reading *reading, Node *input) {
    Reading inner = reading_of(input);
    reading->base = inner.base;
    return view_compose(&reading->shape, &reading->view, &inner.shape, &inner.view, &reading->view);
}

bool reading_is_reshape(const Reading *reading) {
    return gpnpu_shape_elements(&reading->shape) == node_elements(reading->base) &&
           view_is_dense(&reading->shape, &reading->view);
}

bool reading_equal(const Reading *first, const Reading *second) {
    Reading one = *first, other = *second;
    view_coalesce(&one.shape, &one.view, 1);
    view_coalesce(&other.shape, &other.view, 1);
    return one.base == other.base && one.view.offset == other.view.offset &&
           gpnpu_shape_equal(&one.shape, &other.shape) &&
           view_same_strides(&one.shape, &one.view, &other.view);
}

/* One view for two neighbours in a concat, where the second goes on as the first would. */
static Node *join_views(Graph *graph, Node *first, Node *second, int axis) {
    Reading joined = reading_of(first), next = reading_of(second);
    int64_t count = joined.shape.extents[axis];
    if (count == 1)
        joined.view.strides[axis] = next.view.offset - joined.view.offset;
    if (joined.base != next.base || !view_same_strides(&next.shape, &joined.view, &next.view) ||
        next.view.offset != joined.view.offset + count * joined.view.strides[axis])
        return NULL;
    joined.shape.extents[axis] += next.shape.extents[axis];
    return graph_view(graph, joined.base, &joined.shape, &joined.view);
}

void concat_append(Graph *graph, GPtrArray *parts, Node *part, int axis) {
    Node *joined = parts->len ? join_views(graph, parts->pdata[parts->len - 1], part, axis) : NULL;
    if (joined)
        parts->pdata[parts->len - 1] = joined;
    else
        g_ptr_array_add(parts, part);
}

bool is_map_with_scalar(const Node *node, MapFunction function, float *scalar) {
    return node_is_map(node, function) && node_is_uniform(node->inputs[1], scalar);
}

int64_t last_extent(const Node *node) {
    return node->shape.rank ? node->shape.extents[node->shape.rank - 1] : 1;
}

float *channel_values(Node *node) {
    Reading reading = reading_of(node);
    int last = node->shape.rank - 1;
    if (reading.base->operation != OP_CONSTANT || reading.base->rest || last < 0)
        return NULL;
    for (int axis = 0; axis < last; axis++)
        if (reading.shape.extents[axis] > 1 && reading.view.strides[axis] != 0)
            return NULL;
    float *values = g_new(float, last_extent(node));
    for (int64_t i = 0; i < last_extent(node); i++)
        values[i] = reading.base->data[reading.view.offset + i * reading.view.strides[last]];
    return values;
}

bool same_format(const GpnpuFormat *first, const GpnpuFormat *second) {
    return first->type == second->type && first->scale == second->scale &&
           first->zero_point == second->zero_point && first->low == second->low &&
           first->high == second->high;
}
