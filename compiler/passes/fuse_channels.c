/* Fuses what is done to each channel of a product on its own: a constant term or factor, and a
 * clamp. While the product is still linear, terms and factors go into its bias and weights
 * (fuse-bias); behind a fused maximum or pool they become its gain and offset (fuse-norm). */
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

#include <math.h>

/* The constant operand, by channel, of a map of a product that nothing else reads, or NULL. */
static float *operand_by_channel(Node *node) {
    if (node->operation != OP_MAP || node->input_count != 2 || !node_is_product(node->inputs[0]) ||
        !only_feeds(node->inputs[0], node))
        return NULL;
    float *values = channel_values(node->inputs[1]);
    for (int64_t i = 0; values && i < last_extent(node); i++)
        if (!isfinite(values[i]))
            g_clear_pointer(&values, g_free);
    return values;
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

static Node *fuse_bias(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    g_autofree float *operand = operand_by_channel(node);
    if (!operand || !product_is_linear(&node->inputs[0]->product))
        return NULL;
    const Node *inner = node->inputs[0];
    if (node->function == MAP_MUL && is_layer(inner))
        return scale_rows(graph, inner, operand);
    if (node->function != MAP_ADD)
        return NULL;
    Product product = inner->product;
    g_autofree float *bias = combined(MAP_ADD, product.bias, 0, operand, last_extent(node));
    product.bias = bias;
    return product_variant(graph, inner, inner->inputs[0], &product);
}

static Node *fuse_norm(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    g_autofree float *operand = operand_by_channel(node);
    if (!operand || (node->function != MAP_ADD && node->function != MAP_MUL) ||
        product_clamps(&node->inputs[0]->product))
        return NULL;
    const Node *inner = node->inputs[0];
    Product product = inner->product;
    int64_t channels = last_extent(node);
    g_autofree float *gain = combined(MAP_MUL, product.gain, 1, operand, channels);
    g_autofree float *offset = combined(node->function, product.offset, 0, operand, channels);
    if (node->function == MAP_MUL)
        product.gain = gain;
    if (node->function == MAP_ADD || product.offset)
        product.offset = offset;
    return product_variant(graph, inner, inner->inputs[0], &product);
}

static Node *fuse_activation(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    float bound = 0;
    bool raises = is_map_with_scalar(node, MAP_MAX, &bound);
    if ((!raises && !is_map_with_scalar(node, MAP_MIN, &bound)) || !isfinite(bound) ||
        !node_is_product(node->inputs[0]) || !only_feeds(node->inputs[0], node))
        return NULL;
    const Node *inner = node->inputs[0];
    Product product = inner->product;
    product.low = (raises ? fmaxf : fminf)(product.low, bound);
    product.high = (raises ? fmaxf : fminf)(product.high, bound);
    return product_variant(graph, inner, inner->inputs[0], &product);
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
