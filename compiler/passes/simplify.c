/* Small identities, each of which saves a pass over a tensor. Most concern data that is moved only
 * to be taken apart again: slices of concats, concats of slices, pads of pads. */
#include "compiler/passes/passes.h"

#include "compiler/passes/rewrite.h"

/* The view, over a `part` of `shape` that lies at `corner` in its input, if it reads nothing else.
 */
static Node *view_of_part(Graph *graph, const Node *node, const View *indices, Node *part,
                          const GpnpuShape *shape, const int64_t *corner) {
    View inside[GPNPU_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t first, last;
        inside[axis] = indices[axis];
        inside[axis].offset -= corner[axis];
        view_bounds(&node->shape, &inside[axis], &first, &last);
        if (first < 0 || last >= shape->extents[axis])
            return NULL;
    }
    View dense = view_dense(shape);
    View view = view_join(node->shape.rank, inside, shape->rank, &dense);
    return graph_view(graph, part, &node->shape, &view);
}

/* A concat or one of its operands as three axes: all before the joined one, that, and all behind.
 */
static GpnpuShape around_axis(const Node *node, int axis) {
    GpnpuShape shape = {3, {1, 1, 1}};
    for (int other = 0; other < node->shape.rank; other++)
        shape.extents[(other >= axis) + (other > axis)] *= node->shape.extents[other];
    return shape;
}

/* Whether the node is a view of a concat, and its indices along those three axes. */
static bool views_concat(const Node *node, View *indices) {
    const Node *whole = node->operation == OP_VIEW ? node->inputs[0] : NULL;
    if (!whole || whole->operation != OP_CONCAT || whole->pinned)
        return false;
    GpnpuShape shape = around_axis(whole, whole->axis);
    return view_split(&node->shape, &node->view, &shape, indices);
}

static Node *view_of_operand(Graph *graph, const Node *node) {
    View indices[GPNPU_MAX_RANK];
    if (!views_concat(node, indices))
        return NULL;
    const Node *whole = node->inputs[0];
    int64_t corner[3] = {0};
    for (int i = 0; i < whole->input_count; i++) {
        GpnpuShape shape = around_axis(whole->inputs[i], whole->axis);
        if (indices[1].offset < corner[1] + shape.extents[1])
            return view_of_part(graph, node, indices, whole->inputs[i], &shape, corner);
        corner[1] += shape.extents[1];
    }
    return NULL;
}

/* A detector joins boxes and scores at each scale, joins the scales, and takes boxes and scores
 * apart again. Such a slice is the concat of what it takes from each scale. */
static Node *view_across_operands(Graph *graph, const Node *node) {
    View indices[GPNPU_MAX_RANK];
    const Node *whole = node->inputs[0];
    if (!views_concat(node, indices) || graph_is_output(graph, whole))
        return NULL;
    int axis = 0;
    while (axis < node->shape.rank && indices[1].strides[axis] != 1)
        axis++;
    if (axis == node->shape.rank || indices[0].strides[axis] || indices[2].strides[axis] ||
        node->shape.extents[axis] != whole->shape.extents[whole->axis])
        return NULL;
    g_autofree Node **pieces = g_new(Node *, whole->input_count);
    for (int i = 0; i < whole->input_count; i++) {
        if (node_base(whole->inputs[i])->operation != OP_CONCAT)
            return NULL;
        GpnpuShape part = around_axis(whole->inputs[i], whole->axis), shape = node->shape;
        for (int other = 0; other < shape.rank; other++) /* a broadcast is left for afterwards */
            shape.extents[other] = node->view.strides[other] ? shape.extents[other] : 1;
        shape.extents[axis] = part.extents[1];
        View dense = view_dense(&part), view = view_join(shape.rank, indices, part.rank, &dense);
        pieces[i] = view_of_operand(graph, graph_view(graph, whole->inputs[i], &shape, &view));
        if (!pieces[i])
            return NULL;
    }
    return graph_broadcast(graph, graph_concat(graph, axis, whole->input_count, pieces),
                           &node->shape);
}

static Node *simplify_view(Graph *graph, const Node *node) {
    const Node *whole = node->inputs[0];
    View indices[GPNPU_MAX_RANK];
    if (whole->operation == OP_PAD && !whole->pinned &&
        view_split(&node->shape, &node->view, &whole->shape, indices))
        return view_of_part(graph, node, indices, whole->inputs[0], &whole->inputs[0]->shape,
                            whole->padding.before);
    Node *inside = view_of_operand(graph, node);
    return inside ? inside : view_across_operands(graph, node);
}

/* A uniform constant at either end of a concat is padding, which costs no memory traffic. */
static Node *concat_as_pad(Graph *graph, const Node *node) {
    int last = node->input_count - 1, axis = node->axis;
    int64_t before[GPNPU_MAX_RANK] = {0}, after[GPNPU_MAX_RANK] = {0};
    float value;
    bool leads = node_is_uniform(node->inputs[0], &value);
    if (!leads && !node_is_uniform(node->inputs[last], &value))
        return NULL;
    (leads ? before : after)[axis] = node->inputs[leads ? 0 : last]->shape.extents[axis];
    return graph_pad(graph, graph_concat(graph, axis, last, node->inputs + leads), before, after,
                     value);
}

/* Views that differ only in where they start, on a grid, as those of a space-to-depth do, are one
 * view with two more axes. */
static Node *concat_as_view(Graph *graph, const Node *node) {
    const int least_parts = 4;
    int count = node->input_count, axis = node->axis, across = 2;
    if (count < least_parts || node->shape.rank + 2 > GPNPU_MAX_RANK)
        return NULL;
    Reading first = reading_of(node->inputs[0]);
    int64_t step = reading_of(node->inputs[1]).view.offset - first.view.offset;
    while (across < count &&
           reading_of(node->inputs[across]).view.offset == first.view.offset + across * step)
        across++;
    int64_t leap = reading_of(node->inputs[across % count]).view.offset - first.view.offset;
    for (int i = 0; i < count; i++) {
        Reading own = reading_of(node->inputs[i]);
        own.view.offset -= i / across * leap + i % across * step;
        if (count % across || !gpnpu_shape_equal(&own.shape, &first.shape) ||
            !reading_equal(&own, &first))
            return NULL;
    }
    Reading all = first;
    all.shape.rank += 2;
    for (int own = axis; own < first.shape.rank; own++) {
        all.shape.extents[own + 2] = first.shape.extents[own];
        all.view.strides[own + 2] = first.view.strides[own];
    }
    memcpy(all.shape.extents + axis, (int64_t[]){count / across, across}, 2 * sizeof(int64_t));
    memcpy(all.view.strides + axis, (int64_t[]){leap, step}, 2 * sizeof(int64_t));
    return graph_reshape(graph, graph_view(graph, all.base, &all.shape, &all.view), &node->shape);
}

/* A concat along `axis` for a part that is a reshaped one, where its parts can be so reshaped; or
 * else the part. */
static Node *reshaped_concat(Graph *graph, Node *part, int axis) {
    Reading reading = reading_of(part);
    const Node *inner = reading.base;
    if (inner == part || inner->operation != OP_CONCAT || inner->user_count > 1 || inner->pinned ||
        !reading_is_reshape(&reading))
        return part;
    int64_t step = view_dense(&part->shape).strides[axis];
    int64_t inner_step = view_dense(&inner->shape).strides[inner->axis];
    if (inner_step % step ||
        inner_step * inner->shape.extents[inner->axis] != step * part->shape.extents[axis])
        return part;
    g_autofree Node **parts = g_new(Node *, inner->input_count);
    for (int i = 0; i < inner->input_count; i++) {
        GpnpuShape shape = part->shape;
        shape.extents[axis] = inner->inputs[i]->shape.extents[inner->axis] * inner_step / step;
        parts[i] = graph_reshape(graph, inner->inputs[i], &shape);
    }
    return graph_concat(graph, axis, inner->input_count, parts);
}

static Node *simplify_concat(Graph *graph, const Node *node) {
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    bool flattened = false;
    for (int i = 0; i < node->input_count; i++) {
        Node *part = node->inputs[i];
        bool is_own = part->user_count == 1 && !part->pinned;
        part = is_own ? reshaped_concat(graph, part, node->axis) : part;
        bool nested = is_own && part->operation == OP_CONCAT && part->axis == node->axis;
        for (int inner = 0; inner < (nested ? part->input_count : 1); inner++)
            concat_append(graph, parts, nested ? part->inputs[inner] : part, node->axis);
        flattened |= nested;
    }
    if (flattened || (int)parts->len < node->input_count)
        return graph_concat(graph, node->axis, (int)parts->len, (Node **)parts->pdata);
    Node *view = concat_as_view(graph, node);
    return view ? view : concat_as_pad(graph, node);
}

static Node *simplify_pad(Graph *graph, Node *node) {
    Node *inner = node->inputs[0];
    if (inner->operation != OP_PAD || inner->padding.value != node->padding.value ||
        !only_feeds(inner, node))
        return NULL;
    Node *both = graph_clone(graph, node, inner->inputs);
    for (int axis = 0; axis < node->shape.rank; axis++)
        both->padding.before[axis] += inner->padding.before[axis];
    return both;
}

static Node *simplify_map(Graph *graph, Node *node) {
    MapFunction function = node->function;
    Node *x = node->inputs[0], *y = node->inputs[node->input_count > 1];
    bool rounds = function >= MAP_FLOOR && function <= MAP_TRUNCATE;
    bool selects = function == MAP_MIN || function == MAP_MAX;
    if (function == MAP_COPY || (rounds && x->integral) || (selects && x == y))
        return x;
    if (x->operation != OP_MAP || x->pinned)
        return NULL;
    if ((function == MAP_NEG && x->function == MAP_NEG) ||
        (function == MAP_MUL && x == y && x->function == MAP_SQRT))
        return x->inputs[0];
    bool associates = selects || function == MAP_ADD || function == MAP_MUL;
    if (associates && x->function == function && node_is_constant(y) &&
        node_is_constant(x->inputs[1]) && x->user_count == 1) {
        /* Two constants that vary along different axes would make one of the full size. */
        Node *both = graph_binary(graph, function, x->inputs[1], y);
        if (node_elements(node_base(both)) <=
            MAX(node_elements(node_base(y)), node_elements(node_base(x->inputs[1]))))
            return graph_binary(graph, function, x->inputs[0], both);
    }
    return NULL;
}

static bool same_values(const GpnpuFormat *first, const GpnpuFormat *second) {
    int64_t shift = (int64_t)second->zero_point - first->zero_point;
    return first->scale == second->scale && first->low + shift == second->low &&
           first->high + shift == second->high;
}

/* Any reader takes u8 as well as i8, but an output keeps the words that the model gave it. */
static Node *simplify_quantise(const Graph *graph, const Node *node) {
    const Node *earlier = node_base(node->inputs[0]);
    if (earlier->operation != OP_QUANTISE || !same_values(&earlier->format, &node->format))
        return NULL;
    bool is_output = false;
    for (guint i = 0; i < graph->outputs->len; i++)
        is_output |= node_base(g_array_index(graph->outputs, GraphOutput, i).node) == node;
    return is_output && !same_format(&earlier->format, &node->format) ? NULL : node->inputs[0];
}

static Node *simplify(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    switch (node->operation) {
    case OP_VIEW: return simplify_view(graph, node);
    case OP_CONCAT: return simplify_concat(graph, node);
    case OP_PAD: return simplify_pad(graph, node);
    case OP_MAP: return simplify_map(graph, node);
    case OP_QUANTISE: return simplify_quantise(graph, node);
    default: return NULL;
    }
}

bool pass_simplify(Graph *graph) {
    return rewrite(graph, simplify);
}
