/* The builders: see build.h.
 *
 * Each adds its node and hands it to `finish`, which computes it with the float reference if its
 * inputs are constant. Nodes that turn out unneeded are left for graph_tidy. */
#include "compiler/graph/build.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/reference.h"
#include "compiler/graph/suppression.h"
#include "compiler/graph/view.h"

static bool is_empty(const GpnpuShape *shape) {
    return gpnpu_shape_elements(shape) == 0;
}

static Node *empty_constant(Graph *graph, const GpnpuShape *shape) {
    return graph_constant_take(graph, shape, g_new0(float, 1));
}

/* Takes both planes, and drops a rest that is all zeros. */
static Node *exact_constant(Graph *graph, const GpnpuShape *shape, float *data, float *rest) {
    Node *node = graph_constant_take(graph, shape, data);
    for (int64_t i = 0; rest && i < node_elements(node); i++)
        if (rest[i] != 0)
            node->rest = g_steal_pointer(&rest);
    g_free(rest);
    return node;
}

static bool inputs_are_constant(const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (!node_is_constant(node->inputs[i]))
            return false;
    return true;
}

static Node *finish(Graph *graph, Node *node) {
    node->integral = node_is_integral(node);
    if (node->operation == OP_VIEW) {
        node->format = node->inputs[0]->format;
        memcpy(node->range, node->inputs[0]->range, sizeof node->range);
    }
    if (is_empty(&node->shape))
        return empty_constant(graph, &node->shape);
    /* What repeats a constant is smaller as it is. */
    bool repeats = node->operation == OP_VIEW &&
                   node_elements(node) > node_elements(node_base(node->inputs[0]));
    if (repeats || !inputs_are_constant(node))
        return node;
    if (node->operation == OP_VIEW)
        return graph_dense(graph, node);
    float *rest = NULL, *data = reference_fold(node, &rest);
    return exact_constant(graph, &node->shape, data, rest);
}

Node *graph_input(Graph *graph, const char *name, const GpnpuShape *shape) {
    Node *node = graph_add(graph, OP_INPUT, shape, 0, NULL);
    graph_rename(graph, node, name);
    return node;
}

Node *graph_constant_take(Graph *graph, const GpnpuShape *shape, float *data) {
    Node *node = graph_add(graph, OP_CONSTANT, shape, 0, NULL);
    node_set_data(node, data);
    node->integral = node_is_integral(node);
    return node;
}

Node *graph_constant(Graph *graph, const GpnpuShape *shape, const float *data) {
    if (is_empty(shape))
        return empty_constant(graph, shape);
    size_t bytes = (size_t)gpnpu_shape_elements(shape) * sizeof(float);
    return graph_constant_take(graph, shape, g_memdup2(data, bytes));
}

Node *graph_integers(Graph *graph, const GpnpuShape *shape, const int32_t *integers) {
    int64_t count = gpnpu_shape_elements(shape);
    float *data = g_new0(float, MAX(count, 1)), *rest = g_new(float, count);
    for (int64_t i = 0; i < count; i++) {
        data[i] = (float)integers[i];
        rest[i] = (float)(integers[i] - (double)data[i]);
    }
    return exact_constant(graph, shape, data, rest);
}

Node *graph_fill(Graph *graph, const GpnpuShape *shape, float value) {
    return graph_broadcast(graph, graph_constant(graph, SHAPE_SCALAR, &value), shape);
}

Node *graph_dense_copy(Graph *graph, const Node *node) {
    const Node *base = node->operation == OP_VIEW ? node->inputs[0] : node;
    if (base->operation == OP_CONSTANT && !base->rest &&
        node_elements(base) == node_elements(node) &&
        (base == node || view_is_dense(&node->shape, &node->view))) {
        Node *copy = graph_add(graph, OP_CONSTANT, &node->shape, 0, NULL);
        copy->data = base->data;
        copy->storage = g_bytes_ref(base->storage);
        copy->integral = node_is_integral(copy);
        if (base->block && base->shape.rank > 0 && node->shape.rank > 0 &&
            base->shape.extents[base->shape.rank - 1] == node->shape.extents[node->shape.rank - 1])
            copy->block = base->block;
        return copy;
    }
    return exact_constant(graph, &node->shape, node_values(node), node_rests(node));
}

Node *graph_dense(Graph *graph, Node *node) {
    return node->operation == OP_VIEW && node_is_constant(node) ? graph_dense_copy(graph, node)
                                                                : node;
}

Node *graph_view(Graph *graph, Node *input, const GpnpuShape *shape, const View *view) {
    if (is_empty(shape))
        return empty_constant(graph, shape);
    View merged = {.offset = view->offset};
    for (int axis = 0; axis < shape->rank; axis++)
        merged.strides[axis] = shape->extents[axis] > 1 ? view->strides[axis] : 0;
    while (input->operation == OP_VIEW && !input->pinned &&
           view_compose(shape, &merged, &input->shape, &input->view, &merged))
        input = input->inputs[0];
    if (gpnpu_shape_equal(shape, &input->shape) && view_is_dense(shape, &merged))
        return input;
    Node *node = graph_add(graph, OP_VIEW, shape, 1, &input);
    node->view = merged;
    return finish(graph, node);
}

Node *graph_reshape(Graph *graph, Node *input, const GpnpuShape *shape) {
    g_assert(gpnpu_shape_elements(shape) == node_elements(input));
    if (gpnpu_shape_equal(shape, &input->shape))
        return input;
    View view = view_dense(shape);
    return graph_view(graph, input, shape, &view);
}

Node *graph_transpose(Graph *graph, Node *input, const int *order) {
    GpnpuShape shape = input->shape;
    View view = view_transpose(&shape, order);
    return graph_view(graph, input, &shape, &view);
}

Node *graph_slice(Graph *graph, Node *input, int axis, int64_t start, int64_t count, int64_t step) {
    GpnpuShape shape = input->shape;
    View view = view_slice(&shape, axis, start, count, step);
    return graph_view(graph, input, &shape, &view);
}

Node *graph_broadcast(Graph *graph, Node *input, const GpnpuShape *shape) {
    if (gpnpu_shape_equal(shape, &input->shape))
        return input;
    View view = view_broadcast(&input->shape, shape->rank);
    return graph_view(graph, input, shape, &view);
}

bool shape_broadcast(const GpnpuShape *first, const GpnpuShape *second, GpnpuShape *result) {
    GpnpuShape longer = first->rank >= second->rank ? *first : *second;
    const GpnpuShape *shorter = first->rank >= second->rank ? second : first;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *extent = &longer.extents[longer.rank - shorter->rank + axis];
        if (*extent == 1)
            *extent = shorter->extents[axis];
        else if (shorter->extents[axis] != 1 && shorter->extents[axis] != *extent)
            return false;
    }
    *result = longer;
    return true;
}

Node *graph_concat(Graph *graph, int axis, int count, Node *const *inputs) {
    g_autofree Node **parts = g_new(Node *, count);
    int part_count = 0;
    for (int i = 0; i < count; i++)
        if (!is_empty(&inputs[i]->shape))
            parts[part_count++] = inputs[i];
    GpnpuShape shape = (part_count ? parts : inputs)[0]->shape;
    shape.extents[axis] = 0;
    for (int i = 0; i < count; i++)
        shape.extents[axis] += inputs[i]->shape.extents[axis];
    if (part_count <= 1)
        return part_count ? parts[0] : empty_constant(graph, &shape);
    Node *node = graph_add(graph, OP_CONCAT, &shape, part_count, parts);
    node->axis = axis;
    return finish(graph, node);
}

Node *graph_pad(Graph *graph, Node *input, const int64_t *before, const int64_t *after,
                float value) {
    GpnpuShape shape = input->shape;
    Padding padding = {.value = value};
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t start = MAX(-before[axis], 0), end = shape.extents[axis] + MIN(after[axis], 0);
        if (end - start != shape.extents[axis])
            input = graph_slice(graph, input, axis, start, MAX(end - start, 0), 1);
        shape.extents[axis] += before[axis] + after[axis];
        padding.before[axis] = MAX(before[axis], 0);
    }
    if (is_empty(&input->shape))
        return graph_fill(graph, &shape, value);
    if (gpnpu_shape_equal(&shape, &input->shape))
        return input;
    Node *node = graph_add(graph, OP_PAD, &shape, 1, &input);
    node->padding = padding;
    return finish(graph, node);
}

static Node *add_map(Graph *graph, MapFunction function, Node *const *inputs) {
    Node *node = graph_add(graph, OP_MAP, &inputs[0]->shape, map_arity(function), inputs);
    node->function = function;
    return finish(graph, node);
}

/* Along an axis where every input repeats, a map of constants is computed once and repeated. */
static Node *fold_map(Graph *graph, MapFunction function, int arity, Node **inputs) {
    GpnpuShape shape = inputs[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool repeats = shape.extents[axis] > 1;
        for (int i = 0; i < arity; i++)
            repeats &= inputs[i]->operation == OP_VIEW && inputs[i]->view.strides[axis] == 0;
        for (int i = 0; i < arity && repeats; i++) {
            /* Not graph_slice, which would expand a view that has become small enough. */
            Node *whole = inputs[i];
            inputs[i] = graph_clone(graph, whole, whole->inputs);
            inputs[i]->shape.extents[axis] = 1;
        }
    }
    return graph_broadcast(graph, add_map(graph, function, inputs), &shape);
}

Node *graph_map(Graph *graph, MapFunction function, Node *x, Node *y, Node *z) {
    Node *inputs[MAP_MAX_ARITY] = {x, y, z};
    int arity = y ? z ? 3 : 2 : 1;
    g_assert(arity == map_arity(function));
    GpnpuShape shape = x->shape;
    for (int i = 1; i < arity; i++)
        if (!shape_broadcast(&shape, &inputs[i]->shape, &shape))
            g_assert_not_reached();
    bool constant = true;
    for (int i = 0; i < arity; i++) {
        inputs[i] = graph_broadcast(graph, inputs[i], &shape);
        constant &= node_is_constant(inputs[i]);
    }
    return constant ? fold_map(graph, function, arity, inputs) : add_map(graph, function, inputs);
}

Node *graph_unary(Graph *graph, MapFunction function, Node *x) {
    return graph_map(graph, function, x, NULL, NULL);
}

Node *graph_binary(Graph *graph, MapFunction function, Node *x, Node *y) {
    return graph_map(graph, function, x, y, NULL);
}

Node *graph_with_scalar(Graph *graph, MapFunction function, Node *x, float y) {
    return graph_binary(graph, function, x, graph_fill(graph, &x->shape, y));
}

Node *graph_reduce(Graph *graph, Reduction reduction, Node *input, int axis_count) {
    GpnpuShape shape = input->shape;
    shape.rank -= axis_count;
    bool single = gpnpu_shape_elements(&shape) == node_elements(input);
    if (single && reduction != REDUCE_ARGMAX)
        return graph_reshape(graph, input, &shape);
    if (single || is_empty(&input->shape))
        return graph_fill(graph, &shape, reduction_identity(reduction));
    Node *node = graph_add(graph, OP_REDUCE, &shape, 1, &input);
    node->reduction = reduction;
    return finish(graph, node);
}

Node *graph_reduce_axes(Graph *graph, Reduction reduction, Node *input, unsigned axes) {
    int order[GPNPU_MAX_RANK] = {0}, placed = 0;
    for (unsigned reduced = 0; reduced <= 1; reduced++)
        for (int axis = 0; axis < input->shape.rank; axis++)
            if ((axes >> axis & 1) == reduced)
                order[placed++] = axis;
    return graph_reduce(graph, reduction, graph_transpose(graph, input, order),
                        __builtin_popcount(axes));
}

static Node *add_product(Graph *graph, Operation operation, Node *image, Node *weights,
                         const Product *product) {
    Product plain = product_plain();
    product = product ? product : &plain;
    GpnpuShape shape = product_shape(image, weights, product);
    if (is_empty(&shape))
        return empty_constant(graph, &shape);
    Node *node =
        graph_add(graph, operation, &shape, 2, (Node *[]){image, graph_dense(graph, weights)});
    node_set_product(node, product);
    return finish(graph, node);
}

Node *graph_conv(Graph *graph, Node *image, Node *weights, const Product *product) {
    return add_product(graph, OP_CONV, image, weights, product);
}

Node *graph_matmul(Graph *graph, Node *left, Node *weights, const Product *product) {
    return add_product(graph, OP_MATMUL, left, weights, product);
}

Node *graph_gather(Graph *graph, Node *table, Node *indices) {
    GpnpuShape shape = indices->shape;
    g_assert(shape.rank < GPNPU_MAX_RANK);
    shape.extents[shape.rank++] = table->shape.extents[1];
    if (is_empty(&table->shape))
        return graph_fill(graph, &shape, 0);
    return finish(graph, graph_add(graph, OP_GATHER, &shape, 2, (Node *[]){table, indices}));
}

Node *graph_recurrent(Graph *graph, const Recurrence *recurrence, Node *gates, Node *weights,
                      Node *hidden, Node *extra) {
    GpnpuShape shape = gates->shape;
    shape.extents[0] += recurrence->keeps_cell;
    shape.extents[2] = weights->shape.extents[1];
    Node *inputs[] = {gates, graph_dense(graph, weights), hidden,
                      recurrence->cell == CELL_GRU ? graph_dense(graph, extra) : extra};
    Node *node = graph_add(graph, OP_RECURRENT, &shape, extra ? 4 : 3, inputs);
    node->recurrence = *recurrence;
    return finish(graph, node);
}

Node *graph_suppress(Graph *graph, const Suppression *suppression, Node *const *inputs) {
    const int64_t *extents = inputs[SUPPRESS_SCORES]->shape.extents;
    Node *node =
        graph_add(graph, OP_SUPPRESS, SHAPE(extents[0] * extents[2] * suppression->most + 1),
                  SUPPRESS_INPUTS, inputs);
    node->suppression = *suppression;
    return finish(graph, node);
}

Node *graph_quantise(Graph *graph, Node *input, const GpnpuFormat *format) {
    if (is_empty(&input->shape))
        return input;
    Node *node = graph_add(graph, OP_QUANTISE, &input->shape, 1, &input);
    node->format = *format;
    node->pinned = true;
    node->integral = node_is_integral(node);
    return node;
}

Node *graph_custom(Graph *graph, CustomCall *call, const GpnpuShape *shape, int input_count,
                   Node *const *inputs) {
    Node *node = graph_add(graph, OP_CUSTOM, shape, input_count, inputs);
    node->custom = call;
    return node;
}
