/* Computes each tensor in the order in which its inputs lie in memory.
 *
 * An imported conv is wrapped in transposes, and reading across memory is several times slower than
 * reading along it. So a map, pad, concat or reduce of transposed inputs is done on the tensors
 * underneath, and the transpose moves below it, until it meets its inverse and both vanish.
 * Reshapes sink through maps likewise, and a matmul of a flattened transpose permutes its weights
 * instead. Last, a pad that feeds a conv is put into the conv's own order. */
#include "compiler/passes/passes.h"

#include "compiler/graph/functions.h"
#include "compiler/passes/copies.h"
#include "compiler/passes/layer.h"

typedef struct {
    int axes[GPNPU_MAX_RANK];
} Order;

static Order order_identity(void) {
    Order order;
    for (int axis = 0; axis < GPNPU_MAX_RANK; axis++)
        order.axes[axis] = axis;
    return order;
}

static Order order_inverse(const Order *order) {
    Order inverse;
    for (int axis = 0; axis < GPNPU_MAX_RANK; axis++)
        inverse.axes[order->axes[axis]] = axis;
    return inverse;
}

/* How far one step along an axis moves in memory. */
static int64_t pace(const Reading *reading, int axis) {
    return reading->shape.extents[axis] > 1 ? ABS(reading->view.strides[axis]) : 0;
}

/* Sorts the axes [first, end) by falling stride. Those that do not move keep their places. Returns
 * whether any was out of order. */
static bool sort_axes(Order *order, const Reading *reading, int first, int end) {
    bool moved = false;
    for (int *outer = order->axes + first; outer < order->axes + end; outer++)
        for (int *inner = outer + 1; inner < order->axes + end; inner++)
            if (pace(reading, *outer) > 0 && pace(reading, *inner) > pace(reading, *outer)) {
                int swapped = *outer;
                *outer = *inner;
                *inner = swapped;
                moved = true;
            }
    return moved;
}

/* How many elements of its inputs a node would read across memory, if done in this order. */
static int64_t crossing_cost(const Node *node, const Order *order) {
    int64_t cost = 0;
    for (int i = 0; i < node->input_count; i++) {
        Reading reading = reading_of(node->inputs[i]);
        Order sorted = *order;
        if (!node_is_constant(reading.base) && sort_axes(&sorted, &reading, 0, node->shape.rank))
            cost += MIN(node_elements(node->inputs[i]), node_elements(reading.base));
    }
    return cost;
}

static Node *reorder(Graph *graph, const Node *node, const Order *order) {
    g_autofree Node **inputs = g_new(Node *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = graph_transpose(graph, node->inputs[i], order->axes);
    Order inverse = order_inverse(order);
    Node *reordered = graph_clone(graph, node, inputs);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        reordered->shape.extents[axis] = node->shape.extents[order->axes[axis]];
        if (node->operation == OP_PAD)
            reordered->padding.before[axis] = node->padding.before[order->axes[axis]];
    }
    if (node->operation == OP_CONCAT)
        reordered->axis = inverse.axes[node->axis];
    return graph_transpose(graph, reordered, inverse.axes);
}

static Node *sink_transposes(Graph *graph, const Node *node) {
    enum { MAX_CANDIDATES = 4 };
    Order best = order_identity();
    int64_t present_cost = crossing_cost(node, &best), best_cost = present_cost;
    for (int i = 0; i < MIN(node->input_count, MAX_CANDIDATES) && best_cost > 0; i++) {
        Reading reading = reading_of(node->inputs[i]);
        Order order = order_identity();
        sort_axes(&order, &reading, 0, node->shape.rank);
        int64_t cost = crossing_cost(node, &order);
        if (cost < best_cost) {
            best = order;
            best_cost = cost;
        }
    }
    return best_cost < present_cost ? reorder(graph, node, &best) : NULL;
}

/* How many of a shape's last axes hold just `elements`, or -1. */
static int trailing_axes(const GpnpuShape *shape, int64_t elements) {
    int count = 0;
    int64_t held = 1;
    while (count < shape->rank && held < elements)
        held *= shape->extents[shape->rank - ++count];
    return held == elements ? count : -1;
}

static Node *reorder_reduce(Graph *graph, const Node *node) {
    Reading reading = reading_of(node->inputs[0]);
    int axes =
        trailing_axes(&reading.base->shape, node_elements(reading.base) / node_elements(node));
    if (reading.base != node->inputs[0] && reading_is_reshape(&reading) && axes > 0)
        return graph_reshape(graph, graph_reduce(graph, node->reduction, reading.base, axes),
                             &node->shape);
    Order order = order_identity();
    bool moved = sort_axes(&order, &reading, 0, node->shape.rank);
    if (node->reduction != REDUCE_ARGMAX)
        moved |= sort_axes(&order, &reading, node->shape.rank, reading.shape.rank);
    return moved ? reorder(graph, node, &order) : NULL;
}

/* The order of a dot product's terms is free, so long as the weights follow. */
static Node *permute_columns(Graph *graph, const Node *node) {
    Reading rows = reading_of(node->inputs[0]);
    if (!is_layer(node) || rows.base->operation != OP_VIEW || !reading_is_reshape(&rows))
        return NULL;
    Reading unflattened = reading_of(rows.base);
    GpnpuShape kernel = unflattened.shape;
    int first = kernel.rank - trailing_axes(&kernel, node_weight_columns(node));
    Order order = order_identity();
    if (first == 0 || first > kernel.rank || !sort_axes(&order, &unflattened, first, kernel.rank))
        return NULL;
    for (int axis = 0; axis < first; axis++)
        kernel.extents[axis] = axis == 0 ? node_weight_rows(node) : 1;
    Node *weights =
        graph_transpose(graph, graph_reshape(graph, node->inputs[1], &kernel), order.axes);
    Node *left = graph_transpose(graph, rows.base, order.axes);
    weights = graph_reshape(graph, weights, &node->inputs[1]->shape);
    return graph_matmul(graph, graph_reshape(graph, left, &rows.shape), weights, &node->product);
}

/* The map in the shape of `model`, if every input can be read so without a copy. */
static Node *map_in_shape(Graph *graph, const Node *node, const Node *model) {
    Node *inputs[MAP_MAX_ARITY];
    for (int i = 0; i < node->input_count; i++) {
        Node *input = node->inputs[i];
        if (input->operation != OP_VIEW && !node_is_constant(input))
            return NULL; /* it is in the shape of this one already */
        inputs[i] = graph_reshape(graph, input, &model->shape);
        if (reading_of(inputs[i]).base == input && input->operation == OP_VIEW)
            return NULL;
    }
    return graph_reshape(graph, rebuild(graph, node, inputs), &node->shape);
}

/* Does a map of a reshape on the tensor underneath. */
static Node *sink_reshape(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->operation != OP_MAP && node->operation != OP_QUANTISE)
        return NULL;
    for (int i = 0; i < node->input_count; i++) {
        Reading reading = reading_of(node->inputs[i]);
        if (reading.base->operation != OP_VIEW && !node_is_constant(reading.base) &&
            reading_is_reshape(&reading))
            return map_in_shape(graph, node, reading.base);
    }
    return NULL;
}

bool sink_reshapes(Graph *graph) {
    return rewrite(graph, sink_reshape);
}

static Node *sink(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    switch (node->operation) {
    case OP_MAP:
    case OP_QUANTISE: {
        Node *reordered = sink_transposes(graph, node);
        return reordered ? reordered : sink_reshape(graph, node, NULL);
    }
    case OP_VIEW: return copy_along_memory(graph, node);
    case OP_PAD:
    case OP_CONCAT: return sink_transposes(graph, node);
    case OP_REDUCE: return reorder_reduce(graph, node);
    case OP_MATMUL: return permute_columns(graph, node);
    default: return NULL;
    }
}

/* The pad under a view that only permutes it, in the order of that view. */
static Node *pad_in_order(Graph *graph, const Node *view, const Node *pad) {
    View indices[GPNPU_MAX_RANK], inner_dense = view_dense(&pad->inputs[0]->shape), inner = {0};
    if (node_elements(view) != node_elements(pad) || view->view.offset != 0 ||
        !view_split(&view->shape, &view->view, &pad->shape, indices))
        return NULL;
    GpnpuShape inner_shape = view->shape;
    Padding padding = {.value = pad->padding.value};
    unsigned matched = 0;
    for (int from = 0; from < pad->shape.rank; from++) {
        int axis = 0;
        while (axis < view->shape.rank && indices[from].strides[axis] == 0)
            axis++;
        if (pad->shape.extents[from] == 1)
            continue;
        if (axis == view->shape.rank || matched >> axis & 1 ||
            view->shape.extents[axis] != pad->shape.extents[from])
            return NULL;
        matched |= 1U << axis;
        inner_shape.extents[axis] = pad->inputs[0]->shape.extents[from];
        inner.strides[axis] = inner_dense.strides[from];
        padding.before[axis] = pad->padding.before[from];
    }
    Node *input = graph_view(graph, pad->inputs[0], &inner_shape, &inner);
    Node *reordered = graph_clone(graph, pad, &input);
    reordered->shape = view->shape;
    reordered->padding = padding;
    return reordered;
}

static Node *raise_above_pad(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->operation != OP_CONV || node->inputs[0]->operation != OP_VIEW)
        return NULL;
    Node *pad = node->inputs[0]->inputs[0];
    if (pad->operation != OP_PAD || !only_feeds(pad, node))
        return NULL;
    Node *image = pad_in_order(graph, node->inputs[0], pad);
    return image ? product_variant(graph, node, image, &node->product) : NULL;
}

bool pass_layout(Graph *graph) {
    bool changed = copies_collapse(graph);
    changed |= rewrite(graph, sink);
    changed |= rewrite(graph, raise_above_pad);
    return copies_collapse(graph) || changed;
}
