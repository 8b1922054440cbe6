/* Editing convs and matmuls: see layer.h. */
#include "compiler/passes/layer.h"

#include <math.h>

bool is_layer(const Node *node) {
    return node_is_product(node) && node->inputs[1]->operation == OP_CONSTANT &&
           !node->inputs[1]->pinned && !node->inputs[1]->rest && !node->inputs[1]->block &&
           !node->weights.values && node_weight_rows(node) == product_channels(node);
}

static float *copy_floats(const float *values, int64_t count) {
    return g_memdup2(values, (size_t)count * sizeof(float));
}

Layer layer_of(const Node *node) {
    Layer layer = {.operation = node->operation,
                   .image = node->inputs[0],
                   .kernel = node->inputs[1]->shape,
                   .rows = node_weight_rows(node),
                   .columns = node_weight_columns(node),
                   .weights = node_values(node->inputs[1]),
                   .product = node->product};
    layer.product.bias = copy_floats(node->product.bias, layer.rows);
    layer.product.gain = copy_floats(node->product.gain, last_extent(node));
    layer.product.offset = copy_floats(node->product.offset, last_extent(node));
    return layer;
}

void layer_clear(Layer *layer) {
    g_free(layer->weights);
    g_free(layer->product.bias);
    g_free(layer->product.gain);
    g_free(layer->product.offset);
}

Node *layer_build(Graph *graph, const Layer *layer) {
    if (layer->operation == OP_MATMUL) {
        Node *weights =
            graph_constant(graph, SHAPE(1, layer->rows, layer->columns), layer->weights);
        return graph_matmul(graph, layer->image, weights, &layer->product);
    }
    GpnpuShape kernel = layer->kernel;
    kernel.extents[0] = layer->rows;
    return graph_conv(graph, layer->image, graph_constant(graph, &kernel, layer->weights),
                      &layer->product);
}

static void select_rows(float **values, int64_t width, const int64_t *rows, int64_t count) {
    if (!*values)
        return;
    float *selected = g_new(float, (size_t)(count * width));
    for (int64_t i = 0; i < count; i++)
        memcpy(selected + i * width, *values + rows[i] * width, (size_t)width * sizeof(float));
    g_free(*values);
    *values = selected;
}

void layer_select_rows(Layer *layer, const int64_t *rows, int64_t count) {
    select_rows(&layer->weights, layer->columns, rows, count);
    select_rows(&layer->product.bias, 1, rows, count);
    layer->rows = count;
}

void layer_crop_channels(Layer *layer, int64_t first, int64_t count) {
    int64_t members = layer->product.members, channels = layer->rows / members;
    g_autofree int64_t *rows = g_new0(int64_t, members * count);
    for (int64_t i = 0; i < members * count; i++)
        rows[i] = i / count * channels + first + i % count;
    layer_select_rows(layer, rows, members * count);
    select_rows(&layer->product.gain, 1, rows, count);
    select_rows(&layer->product.offset, 1, rows, count);
}

float *layer_bias(Layer *layer) {
    if (!layer->product.bias)
        layer->product.bias = g_new0(float, layer->rows);
    return layer->product.bias;
}

bool product_clamps(const Product *product) {
    return isfinite(product->low) || isfinite(product->high);
}

/* Whether it pools, combines members or has a gain or an offset: steps 2 to 4. */
static bool product_reshapes(const Product *product) {
    return product->members * product->pool[0] * product->pool[1] > 1 || product->gain ||
           product->offset;
}

bool product_is_linear(const Product *product) {
    return !product_clamps(product) && !product_reshapes(product);
}

Node *product_variant(Graph *graph, const Node *node, Node *image, const Product *product) {
    Node *variant = graph_clone(graph, node, (Node *[]){image, node->inputs[1]});
    variant->shape = product_shape(image, node->inputs[1], product);
    node_set_product(variant, product);
    variant->integral = node_is_integral(variant);
    return variant;
}
