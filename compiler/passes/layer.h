/* A conv or matmul taken apart, for a pass to change and build again. */
#ifndef COMPILER_PASSES_LAYER_H
#define COMPILER_PASSES_LAYER_H

#include "compiler/passes/rewrite.h"

typedef struct {
    Operation operation;
    Node *image;
    GpnpuShape kernel; /* the shape of the weights, but for `rows` and `columns` */
    int64_t rows, columns;
    float *weights;
    Product product; /* owns its arrays */
} Layer;

/* Whether a node is a product with one matrix of float constants, as a Layer needs. */
bool is_layer(const Node *node);
Layer layer_of(const Node *node);
void layer_clear(Layer *layer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Layer, layer_clear)
Node *layer_build(Graph *graph, const Layer *layer);

/* Keeps these rows of the weights and bias, in this order. */
void layer_select_rows(Layer *layer, const int64_t *rows, int64_t count);
/* Keeps `count` channels of the result from `first` on. */
void layer_crop_channels(Layer *layer, int64_t first, int64_t count);
/* Makes the bias explicit, and returns it. */
float *layer_bias(Layer *layer);

bool product_clamps(const Product *product);
/* Whether it is just dot products and a bias. */
bool product_is_linear(const Product *product);
/* A copy of a product, quantised weights and all, with another image and Product. */
Node *product_variant(Graph *graph, const Node *node, Node *image, const Product *product);

#endif
