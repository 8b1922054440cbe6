/* Convolutions and matrix products of values, which keep a quantised model's own weights. */
#include "compiler/import/value.h"

#include <math.h>

/* A product of two constants is computed at once, so this bounds the time that one can take. */
static const double MAX_FOLDED_PRODUCTS = 2e9;

/* The length of the blocks within which a step stays the same, if all integers are small; else 0.
 */
static int64_t small_block(const float *reals, const float *steps, int64_t count, int64_t columns) {
    enum { LEAST_BLOCK = 16, MOST_STEPS = 15 };
    int64_t block = columns;
    for (int64_t index = 0; index < count; index++) {
        if (reals[index] != 0 && !(fabsf(reals[index] / steps[index]) < MOST_STEPS + 0.5F))
            return 0;
        if (index % columns && steps[index] != steps[index - 1])
            block = MIN(block, index % columns);
    }
    for (int64_t index = 0; index < count; index++)
        if (index % columns % block && steps[index] != steps[index - 1])
            return 0;
    return block >= LEAST_BLOCK && block < columns ? block : 0;
}

/* Hands the model's own integers to the node, if every row of the weights has one scale. */
static void keep_quantised_weights(Node *node, const Value *weights) {
    int64_t count = value_elements(weights);
    if (!weights->planes[PLANE_STEP] || node->input_count != 2 || count <= 0)
        return;
    const float *reals = value_reals(weights);
    const float *steps =
        value_reals(value_new(weights->importer, weights->planes[PLANE_STEP], ELEMENT_FLOAT));
    int64_t rows = node_weight_rows(node);
    int64_t columns = node_weight_columns(node);
    if (node->operation == OP_MATMUL)
        node->inputs[1]->block = small_block(reals, steps, count, columns);
    bool narrow = true;
    for (int64_t index = 0; index < count; index++) {
        float whole = rintf(reals[index] / steps[index]);
        if (steps[index] != steps[index - index % columns] || !(steps[index] > 0) ||
            !(fabsf(whole) <= INT16_MAX))
            return;
        narrow &= whole >= INT8_MIN && whole <= INT8_MAX;
    }
    node->weights = (QuantisedWeights){narrow ? GPNPU_I8 : GPNPU_I16, g_new(int16_t, (size_t)count),
                                       g_new(double, (size_t)rows)};
    for (int64_t index = 0; index < count; index++)
        node->weights.values[index] = (int16_t)rintf(reals[index] / steps[index]);
    for (int64_t row = 0; row < rows; row++)
        node->weights.scales[row] = steps[row * columns];
}

/* A conv, or a matmul of [B, M, K] and [B, N, K], whose result has `shape`. */
static Value *product_of(const Value *left, const Value *weights, const Value *bias,
                         Product product, const GpnpuShape *shape) {
    Importer *importer = left->importer;
    bool is_conv = shape->rank == 4;
    bool constant = value_is_constant(left) && value_is_constant(weights);
    importer_reserve(importer, shape, constant);
    importer_reserve(importer, &left->shape, constant);
    importer_reserve(importer, &weights->shape, value_is_constant(weights));
    int64_t depth = value_span(weights, is_conv ? 1 : 2, weights->shape.rank);
    if (constant && (double)gpnpu_shape_elements(shape) * (double)depth > MAX_FOLDED_PRODUCTS)
        IMPORT_INVALID(importer, "it multiplies constants more often than the limit of %.0f",
                       MAX_FOLDED_PRODUCTS);
    if (bias)
        bias = value_broadcast(bias, SHAPE(shape->extents[shape->rank - 1]));
    Value *result = value_fill(importer, shape, left->type, 0);
    if (gpnpu_shape_elements(shape) > 0 && depth > 0) {
        if (bias && value_is_constant(bias) && !value_is_integral(bias))
            product.bias = value_reals(g_steal_pointer(&bias));
        Node *node = (is_conv ? graph_conv : graph_matmul)(importer->graph, value_node(left),
                                                           value_node(weights), &product);
        keep_quantised_weights(node, weights);
        result = value_new(importer, node, left->type);
    }
    return bias ? value_add(result, bias) : result;
}

Value *value_conv(const Value *image, const Value *weights, const Value *bias, Product product) {
    GpnpuShape shape =
        product_shape(image->planes[PLANE_VALUE], weights->planes[PLANE_VALUE], &product);
    return product_of(image, weights, bias, product, &shape);
}

G_NORETURN static void refuse_product(const Value *left, const Value *right) {
    Importer *importer = left->importer;
    IMPORT_INVALID(importer, "tensors of %s and %s cannot be multiplied",
                   importer_shape_text(importer, &left->shape),
                   importer_shape_text(importer, &right->shape));
}

Value *value_linear(const Value *left, const Value *weights, const Value *bias) {
    int last = left->shape.rank - 1;
    if (last < 0 || weights->shape.rank != 2 ||
        weights->shape.extents[1] != left->shape.extents[last])
        refuse_product(left, weights);
    int64_t rows = value_span(left, 0, last);
    GpnpuShape shape = left->shape;
    shape.extents[last] = weights->shape.extents[0];
    weights = value_unsqueeze(weights, 0);
    Value *result = product_of(value_reshape(left, SHAPE(1, rows, left->shape.extents[last])),
                               weights, bias, product_plain(), SHAPE(1, rows, shape.extents[last]));
    return value_reshape(result, &shape);
}

static Value *swap_last_axes(const Value *value) {
    return value_move_axis(value, value->shape.rank - 1, value->shape.rank - 2);
}

/* The matrices of `value`, one for each index of `batch`, as [B, rows, columns]. */
static Value *stack_of_matrices(const Value *value, const GpnpuShape *batch) {
    int rank = value->shape.rank;
    GpnpuShape shape = *batch;
    importer_append_axes(value->importer, &shape, &value->shape, rank - 2, rank);
    const Value *repeated = value_broadcast(value, &shape);
    return value_reshape(repeated,
                         SHAPE(gpnpu_shape_elements(batch), value->shape.extents[rank - 2],
                               value->shape.extents[rank - 1]));
}

/* [..., M, K] and [..., N, K] make [..., M, N]. */
static Value *multiply_batches(const Value *left, const Value *weights) {
    GpnpuShape batch = left->shape;
    GpnpuShape weights_batch = weights->shape;
    batch.rank -= 2;
    weights_batch.rank -= 2;
    int64_t rows = left->shape.extents[batch.rank];
    int64_t columns = weights->shape.extents[weights_batch.rank];
    int64_t depth = weights->shape.extents[weights_batch.rank + 1];
    if (left->shape.extents[batch.rank + 1] != depth ||
        !shape_broadcast(&batch, &weights_batch, &batch))
        refuse_product(left, swap_last_axes(weights));
    GpnpuShape shape = batch;
    importer_append_axes(left->importer, &shape, SHAPE(rows, columns), 0, 2);
    if (gpnpu_shape_elements(&weights_batch) == 1)
        return value_reshape(
            value_linear(left, value_reshape(weights, SHAPE(columns, depth)), NULL), &shape);
    left = stack_of_matrices(left, &batch);
    return value_reshape(product_of(left, stack_of_matrices(weights, &batch), NULL, product_plain(),
                                    SHAPE(left->shape.extents[0], rows, columns)),
                         &shape);
}

Value *value_matmul(const Value *left, const Value *right) {
    if (left->shape.rank == 0 || right->shape.rank == 0)
        refuse_product(left, right);
    const Value *rows = left->shape.rank == 1 ? value_unsqueeze(left, 0) : left;
    const Value *columns =
        right->shape.rank == 1 ? value_unsqueeze(right, 0) : swap_last_axes(right);
    /* The device wants a constant as the weights, whichever side it is on. */
    Value *result = value_is_constant(left) && !value_is_constant(right)
                        ? swap_last_axes(multiply_batches(columns, rows))
                        : multiply_batches(rows, columns);
    if (left->shape.rank == 1)
        result = value_pick(result, result->shape.rank - 2, 0);
    return right->shape.rank == 1 ? value_pick(result, result->shape.rank - 1, 0) : result;
}
