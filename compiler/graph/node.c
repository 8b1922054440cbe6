/* Questions about one node. */
#include "compiler/graph/graph.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/view.h"

#include <math.h>

int64_t node_elements(const Node *node) {
    return gpnpu_shape_elements(&node->shape);
}

Node *node_base(const Node *node) {
    while (node->operation == OP_VIEW)
        node = node->inputs[0];
    return (Node *)node;
}

bool node_is_product(const Node *node) {
    return node->operation == OP_CONV || node->operation == OP_MATMUL;
}

bool node_only_moves(const Node *node) {
    return node->operation == OP_VIEW || node->operation == OP_CONCAT ||
           node->operation == OP_PAD || node->operation == OP_GATHER;
}

static bool are_whole(const float *values, int64_t count) {
    for (int64_t i = 0; values && i < count; i++)
        if (!isfinite(values[i]) || values[i] != rintf(values[i]))
            return false;
    return true;
}

static bool product_is_integral(const Node *node) {
    const Product *product = &node->product;
    int64_t channels = product_channels(node), results = channels / product->members;
    return are_whole(product->bias, channels) && are_whole(product->gain, results) &&
           are_whole(product->offset, results) && product->low == rintf(product->low) &&
           product->high == rintf(product->high);
}

bool node_is_integral(const Node *node) {
    bool inputs = true;
    for (int i = 0; i < node->input_count; i++)
        inputs &= node->inputs[i]->integral;
    switch (node->operation) {
    case OP_CONSTANT: return are_whole(node->data, node_elements(node));
    case OP_VIEW:
    case OP_CONCAT: return inputs;
    case OP_PAD: return inputs && node->padding.value == rintf(node->padding.value);
    case OP_MAP:
        if (node->function == MAP_SELECT)
            return node->inputs[1]->integral && node->inputs[2]->integral;
        return map_is_integral(node->function, inputs);
    case OP_REDUCE: return inputs || node->reduction == REDUCE_ARGMAX;
    case OP_CONV:
    case OP_MATMUL: return inputs && product_is_integral(node);
    case OP_GATHER: return node->inputs[0]->integral;
    case OP_SUPPRESS: return true;
    case OP_QUANTISE: return node->format.scale == rint(node->format.scale);
    default: return node->integral;
    }
}

bool node_is_constant(const Node *node) {
    return node_base(node)->operation == OP_CONSTANT;
}

bool node_is_uniform(const Node *node, float *value) {
    const Node *base = node_base(node);
    int64_t count = node_elements(base);
    if (base->operation != OP_CONSTANT || count == 0 || base->rest)
        return false;
    for (int64_t i = 1; i < count; i++)
        if (base->data[i] != base->data[0])
            return false;
    if (value)
        *value = base->data[0];
    return true;
}

/* `plane` is the data or the rest of the constant beneath. */
static float *expanded(const Node *node, const float *plane) {
    size_t count = (size_t)node_elements(node);
    float *values = g_new0(float, MAX(count, 1));
    if (node->operation == OP_CONSTANT)
        return count ? memcpy(values, plane, count * sizeof(float)) : values;
    const Node *input = node->inputs[0];
    g_autofree float *inner = input->operation == OP_VIEW ? expanded(input, plane) : NULL;
    View dense = view_dense(&node->shape);
    view_copy(&node->shape, values, &dense, inner ? inner : plane, &node->view);
    return values;
}

float *node_values(const Node *node) {
    g_assert(node_is_constant(node));
    return expanded(node, node_base(node)->data);
}

float *node_rests(const Node *node) {
    g_assert(node_is_constant(node));
    return node_base(node)->rest ? expanded(node, node_base(node)->rest) : NULL;
}

int32_t *node_integers(const Node *node) {
    g_autofree float *values = node_values(node);
    g_autofree float *rests = node_rests(node);
    const GpnpuFormat word = gpnpu_format_plain(GPNPU_I32, 1);
    int32_t *integers = g_new0(int32_t, MAX(node_elements(node), 1));
    for (int64_t i = 0; i < node_elements(node); i++)
        integers[i] = gpnpu_format_encode(&word, (double)values[i] + (rests ? rests[i] : 0));
    return integers;
}

int64_t node_weight_rows(const Node *node) {
    const int64_t *extents = node->inputs[1]->shape.extents;
    return node->operation == OP_MATMUL ? extents[0] * extents[1] : extents[0];
}

int64_t node_weight_columns(const Node *node) {
    return node_elements(node->inputs[1]) / node_weight_rows(node);
}

void padding_after(const Node *node, int64_t *after) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        after[axis] = node->shape.extents[axis] - node->inputs[0]->shape.extents[axis] -
                      node->padding.before[axis];
}

Product product_plain(void) {
    return (Product){.stride = {1, 1},
                     .dilation = {1, 1},
                     .groups = 1,
                     .pool = {1, 1},
                     .members = 1,
                     .low = -INFINITY,
                     .high = INFINITY};
}

int64_t product_channels(const Node *node) {
    return node->inputs[1]->shape.extents[node->operation == OP_MATMUL];
}

GpnpuShape product_shape(const Node *image, const Node *weights, const Product *product) {
    const int64_t *kernel = weights->shape.extents;
    GpnpuShape shape = image->shape;
    if (shape.rank == 3) {
        shape.extents[2] = kernel[1] / product->members;
        return shape;
    }
    for (int axis = 0; axis < 2; axis++) {
        int64_t slack =
            shape.extents[1 + axis] - 1 - (kernel[1 + axis] - 1) * product->dilation[axis];
        shape.extents[1 + axis] =
            slack < 0 ? 0 : (slack / product->stride[axis] + 1) / product->pool[axis];
    }
    shape.extents[3] = kernel[0] / product->members;
    return shape;
}

int cell_gates(Cell cell) {
    static const int gates[] = {[CELL_RNN] = 1, [CELL_GRU] = 3, [CELL_LSTM] = 4};
    return gates[cell];
}
