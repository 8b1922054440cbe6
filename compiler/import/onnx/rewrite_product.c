/* Convolutions and matrix products. The graph's one convolution is two-dimensional, unpadded and
 * channels-last, so each of ONNX's is wrapped in transposes, which later passes cancel. */
#include "compiler/import/onnx/rewrite.h"

#include <inttypes.h>

static Value *channels_last(const Value *image) {
    return value_move_axis(image, 1, image->shape.rank - 1);
}

static Value *channels_first(const Value *image) {
    return value_move_axis(image, image->shape.rank - 1, 1);
}

static int64_t checked_groups(const Call *call, const Value *image, const Value *weights,
                              bool transposed) {
    int64_t groups = call_bounded(call, "group", call_integer(call, "group", 1), 1);
    const int64_t *extents = weights->shape.extents;
    if (extents[0] % groups != 0 ||
        image->shape.extents[1] != (transposed ? extents[0] : extents[1] * groups))
        CALL_INVALID(call, "weights of %s in %" PRId64 " groups do not suit an image of %s",
                     importer_shape_text(call->importer, &weights->shape), groups,
                     importer_shape_text(call->importer, &image->shape));
    return groups;
}

Value *rewrite_conv_of(const Call *call, const Value *image, const Value *weights,
                       const Value *bias) {
    Window window = window_of(call, image, weights);
    int64_t groups = checked_groups(call, image, weights, false);
    weights = channels_last(weights);
    return channels_first(window_convolve(&window, channels_last(image), weights, bias, groups));
}

Value *rewrite_conv(Call *call) {
    return rewrite_conv_of(call, call_input(call, 0), call_input(call, 1), call_optional(call, 2));
}

/* [C, O / groups, kernel...] becomes [O, kernel..., C / groups]. */
static Value *turn_weights(const Value *weights, int64_t groups) {
    int rank = weights->shape.rank;
    int64_t inputs = weights->shape.extents[0] / groups;
    int64_t outputs = weights->shape.extents[1];
    int64_t taps = value_span(weights, 2, rank);
    Value *grouped = value_reshape(weights, SHAPE(groups, inputs, outputs, taps));
    GpnpuShape shape = *SHAPE(groups * outputs);
    importer_append_axes(weights->importer, &shape, &weights->shape, 2, rank);
    importer_append_axis(weights->importer, &shape, inputs);
    return value_reshape(value_move_axis(grouped, 1, 3), &shape);
}

static Value *rewrite_conv_transpose(Call *call) {
    Value *image = call_input(call, 0);
    Value *weights = call_input(call, 1);
    Window window = window_of_transposed(call, image, weights);
    int64_t groups = checked_groups(call, image, weights, true);
    weights = turn_weights(weights, groups);
    return channels_first(window_convolve_transposed(&window, channels_last(image), weights,
                                                     call_optional(call, 2), groups));
}

Value *rewrite_gemm_of(const Call *call, const Value *left, const Value *right, const Value *bias) {
    if (left->shape.rank != 2 || right->shape.rank != 2)
        CALL_INVALID(call, "it multiplies matrices only");
    if (call_integer(call, "transA", 0))
        left = value_move_axis(left, 0, 1);
    if (call_integer(call, "transB", 0))
        right = value_move_axis(right, 0, 1);
    float alpha = call_real(call, "alpha", 1);
    float beta = call_real(call, "beta", 1);
    bias = bias && beta != 0 ? value_with(MAP_MUL, bias, beta) : NULL;
    if (bias && alpha == 1 && !value_is_constant(left) &&
        value_span(bias, 0, bias->shape.rank - 1) == 1) {
        bias = value_reshape(bias, SHAPE(value_elements(bias)));
        return value_linear(left, value_move_axis(right, 0, 1), bias);
    }
    Value *product = value_with(MAP_MUL, value_matmul(left, right), alpha);
    return bias ? value_add(product, value_broadcast(bias, &product->shape)) : product;
}

Value *rewrite_gemm(Call *call) {
    return rewrite_gemm_of(call, call_input(call, 0), call_input(call, 1), call_optional(call, 2));
}

static Value *rewrite_matmul(Call *call) {
    return value_matmul(call_input(call, 0), call_input(call, 1));
}

const Operator onnx_product_operators[] = {
    {"Conv", rewrite_conv, 0, WINDOW_ATTRIBUTES " group", ""},
    {"ConvTranspose", rewrite_conv_transpose, 0,
     WINDOW_ATTRIBUTES " group output_padding output_shape", ""},
    {"Einsum", rewrite_einsum, 0, "equation", "Up to eight inputs."},
    {"Gemm", rewrite_gemm, 0, "alpha beta broadcast transA transB", ""},
    {"MatMul", rewrite_matmul, 0, "", ""},
    {0},
};
