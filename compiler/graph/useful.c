/* A conv's padding is the pad that it reads, through any quantisation, reshape or transpose. */
#include "compiler/graph/useful.h"

#include "compiler/graph/view.h"

/* The indices along one axis of an image that are not padding. */
typedef struct {
    int64_t start, end;
} Inside;

static Inside inside_of(const Node *image, int axis) {
    Inside all = {0, image->shape.extents[axis]};
    if (image->operation == OP_QUANTISE || node_is_map(image, MAP_COPY))
        return inside_of(image->inputs[0], axis);
    if (image->operation == OP_PAD) {
        Inside inner = inside_of(image->inputs[0], axis);
        int64_t before = image->padding.before[axis];
        return (Inside){inner.start + before, inner.end + before};
    }
    View indices[GPNPU_MAX_RANK];
    if (image->operation != OP_VIEW ||
        !view_split(&image->shape, &image->view, &image->inputs[0]->shape, indices))
        return all;
    for (int source = 0; source < image->inputs[0]->shape.rank; source++) {
        int64_t first, last;
        view_bounds(&image->shape, &indices[source], &first, &last);
        if (indices[source].strides[axis] != 1 || last - first + 1 != all.end)
            continue;
        Inside inner = inside_of(image->inputs[0], source);
        return (Inside){inner.start - first, inner.end - first};
    }
    return all;
}

/* The pairs of a pixel and a tap along one axis of a conv that meet the image itself. */
static int64_t useful_pairs(const Node *conv, int side) {
    const Product *product = &conv->product;
    Inside inside = inside_of(conv->inputs[0], 1 + side);
    int64_t pairs = 0;
    for (int64_t pixel = 0; pixel < conv->shape.extents[1 + side] * product->pool[side]; pixel++)
        for (int64_t tap = 0; tap < conv->inputs[1]->shape.extents[1 + side]; tap++) {
            int64_t at = pixel * product->stride[side] + tap * product->dilation[side];
            pairs += at >= inside.start && at < inside.end;
        }
    return pairs;
}

/* A saved graph has only the rounded weights, so those count where there are any. */
static bool is_zero_weight(const Node *node, int64_t index) {
    return node->weights.values ? node->weights.values[index] == 0
                                : node->inputs[1]->data[index] == 0;
}

static int64_t banded_weights(const Node *node) {
    const Node *weights = node->inputs[1];
    if (weights->operation != OP_CONSTANT)
        return node_elements(weights);
    int64_t columns = node_weight_columns(node), total = 0;
    for (int64_t row = 0; row < node_elements(weights); row += columns) {
        int64_t first = row, end = row + columns;
        while (first < end && is_zero_weight(node, first))
            first++;
        while (first < end && is_zero_weight(node, end - 1))
            end--;
        total += end - first;
    }
    return total;
}

int64_t node_useful_macs(const Node *node) {
    if (node->operation != OP_RECURRENT && !node_is_product(node))
        return 0;
    const int64_t *input = node->inputs[0]->shape.extents, *kernel = node->inputs[1]->shape.extents;
    if (node->operation == OP_RECURRENT)
        return input[0] * input[1] * banded_weights(node);
    if (node->operation == OP_MATMUL)
        return input[1] * banded_weights(node);
    int64_t each_tap = kernel[1] * kernel[2] == 1 ? banded_weights(node) : kernel[0] * kernel[3];
    return input[0] * useful_pairs(node, 0) * useful_pairs(node, 1) * each_tap;
}
