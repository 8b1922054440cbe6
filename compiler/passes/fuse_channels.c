/* Fuses what is done to each channel of a product on its own: a constant term or factor, and a
 * clamp. While the product is still linear, terms and factors go into its bias and weights
 * (fuse-bias); behind a fused maximum or pool they become its gain and offset (fuse-norm). */
#include "compiler/passes/passes.h"

#include "compiler/graph/functions.h"
#include "compiler/passes/layer.h"

#include <math.h>

/* Returns `inner` with `function` of it and a constant for each channel fused in, or NULL. */
typedef Node *Fusion(Graph *graph, const Node *inner, MapFunction function, const float *operand);

static Node *fuse(Graph *graph, Node *node, Fusion *fusion) {
    if (node->operation != OP_MAP || node->input_count != 2 || !node_is_constant(node->inputs[1]))
        return NULL;
    Reading reading = reading_of(node->inputs[0]);
    Node *inner = reading.base;
    if (!node_is_product(inner) || !reading_is_reshape(&reading) || !only_feeds(inner, node))
        return NULL;
    g_autofree float *operand =
        channel_values(graph_reshape(graph, node->inputs[1], &inner->shape));
    for (int64_t i = 0; operand && i < last_extent(inner); i++)
        if (!isfinite(operand[i]))
            return NULL;
    Node *fused = operand ? fusion(graph, inner, node->function, operand) : NULL;
    return fused ? graph_reshape(graph, fused, &node->shape) : NULL;
}

/* old + terms, or old * factors, where an absent `old` is `absent` throughout. */
static float *combined(MapFunction function, const float *old, float absent, const float *operand,
                       int64_t count) {
    float *values = g_new(float, count);
    for (int64_t i = 0; i < count; i++) {
        float value = old ? old[i] : absent;
        values[i] = function == MAP_ADD ? value + operand[i] : value * operand[i];
    }
    return values;
}

static Node *scale_rows(Graph *graph, const Node *node, const float *factors) {
    g_auto(Layer) layer = layer_of(node);
    for (int64_t row = 0; row < layer.rows; row++) {
        for (int64_t column = 0; column < layer.columns; column++)
            layer.weights[row * layer.columns + column] *= factors[row];
        if (layer.product.bias)
            layer.product.bias[row] *= factors[row];
    }
    return layer_build(graph, &layer);
}

static Node *into_weights(Graph *graph, const Node *inner, MapFunction function,
                          const float *operand) {
    Product product = inner->product;
    if (!product_is_linear(&product))
        return NULL;
    if (function != MAP_ADD)
        return function == MAP_MUL && is_layer(inner) && !inner->integral
                   ? scale_rows(graph, inner, operand)
                   : NULL;
    g_autofree float *bias = combined(MAP_ADD, product.bias, 0, operand, last_extent(inner));
    product.bias = bias;
    return product_variant(graph, inner, inner->inputs[0], &product);
}

static Node *into_gain(Graph *graph, const Node *inner, MapFunction function,
                       const float *operand) {
    Product product = inner->product;
    if ((function != MAP_ADD && function != MAP_MUL) || product_clamps(&product))
        return NULL;
    g_autofree float *gain = combined(MAP_MUL, product.gain, 1, operand, last_extent(inner));
    g_autofree float *offset = combined(function, product.offset, 0, operand, last_extent(inner));
    if (function == MAP_MUL)
        product.gain = gain;
    if (function == MAP_ADD || product.offset)
        product.offset = offset;
    return product_variant(graph, inner, inner->inputs[0], &product);
}

static Node *into_clamp(Graph *graph, const Node *inner, MapFunction function,
                        const float *operand) {
    if (function != MAP_MAX && function != MAP_MIN)
        return NULL;
    for (int64_t i = 1; i < last_extent(inner); i++)
        if (operand[i] != operand[0])
            return NULL;
    Product product = inner->product;
    product.low = (float)map_evaluate(function, product.low, operand[0], 0);
    product.high = (float)map_evaluate(function, product.high, operand[0], 0);
    return product_variant(graph, inner, inner->inputs[0], &product);
}

static Node *fuse_bias(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    return fuse(graph, node, into_weights);
}

static Node *fuse_norm(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    return fuse(graph, node, into_gain);
}

static Node *fuse_activation(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    return fuse(graph, node, into_clamp);
}

bool pass_fuse_bias(Graph *graph) {
    return rewrite(graph, fuse_bias);
}

bool pass_fuse_norm(Graph *graph) {
    return rewrite(graph, fuse_norm);
}

bool pass_fuse_activation(Graph *graph) {
    return rewrite(graph, fuse_activation);
}
