/* Folds linear stages into the matrix that follows them.
 *
 * Only folds that cannot cost accuracy are made. One number scales every weight alike, and two
 * matrices become one only where that is fewer products, so that the inner tensor was no narrower
 * than need be and one rounding goes. A filter across rows, such as pre-emphasis, is left alone: it
 * evens out the signal's spectrum, and rounded weights that included it would lose that. */
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

/* The first input of `node` without the number that it was just multiplied by, or NULL. */
static Node *unscaled_input(Graph *graph, Node *node, float *factor) {
    Reading reading = reading_of(node->inputs[0]);
    if (!is_map_with_scalar(reading.base, MAP_MUL, factor) || !only_feeds(reading.base, node))
        return NULL;
    return graph_view(graph, reading.base->inputs[0], &reading.shape, &reading.view);
}

static Node *scale_after_sum(Graph *graph, Node *node) {
    float factor;
    Node *terms = unscaled_input(graph, node, &factor);
    return terms ? graph_with_scalar(graph, MAP_MUL, rebuild(graph, node, &terms), factor) : NULL;
}

static Node *scale_weights(Graph *graph, Node *node) {
    float factor;
    Node *image = unscaled_input(graph, node, &factor);
    if (!image)
        return NULL;
    g_auto(Layer) layer = layer_of(node);
    layer.image = image;
    for (int64_t i = 0; i < layer.rows * layer.columns; i++)
        layer.weights[i] *= factor;
    return layer_build(graph, &layer);
}

/* Whether `second` only mixes the channels of each pixel of `first`, at more cost than need be. */
static bool is_foldable(Node *first, Node *second) {
    if (!is_layer(first) || !product_is_linear(&first->product) || first->product.groups > 1 ||
        !only_feeds(first, second))
        return false;
    const Product *product = &second->product;
    int64_t columns = node_weight_columns(first), inner = last_extent(first);
    int64_t rows = node_weight_rows(second);
    return node_weight_columns(second) == inner && last_extent(second->inputs[0]) == inner &&
           product->stride[0] * product->stride[1] * product->pool[0] * product->pool[1] == 1 &&
           product->groups == 1 && rows * columns <= inner * (columns + rows);
}

static Node *fold_chain(Graph *graph, Node *second) {
    Reading reading = reading_of(second->inputs[0]);
    if (!reading_is_reshape(&reading) || !is_foldable(reading.base, second))
        return NULL;
    g_auto(Layer) first = layer_of(reading.base);
    g_auto(Layer) both = layer_of(second);
    g_autofree float *mixing = both.weights;
    both.weights = g_new0(float, (size_t)(both.rows * first.columns));
    for (int64_t row = 0; row < both.rows; row++)
        for (int64_t inner = 0; inner < first.rows; inner++) {
            float share = mixing[row * first.rows + inner];
            for (int64_t column = 0; column < first.columns; column++)
                both.weights[row * first.columns + column] +=
                    share * first.weights[inner * first.columns + column];
            if (first.product.bias)
                layer_bias(&both)[row] += share * first.product.bias[inner];
        }
    both.operation = first.operation;
    both.image = first.image;
    both.kernel = first.kernel;
    both.columns = first.columns;
    memcpy(both.product.stride, first.product.stride, sizeof both.product.stride);
    memcpy(both.product.dilation, first.product.dilation, sizeof both.product.dilation);
    return graph_reshape(graph, layer_build(graph, &both), &second->shape);
}

static bool is_sum(const Node *node) {
    return node->operation == OP_REDUCE && node->reduction == REDUCE_SUM;
}

static Node *fold(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->integral) /* whose operands were found small enough as they are */
        return NULL;
    if (is_sum(node))
        return scale_after_sum(graph, node);
    if (!is_layer(node))
        return NULL;
    Node *scaled = scale_weights(graph, node);
    return scaled ? scaled : fold_chain(graph, node);
}

/* A sum of the very rows that a matmul reads is one more column of it, for `siblings` to merge.
 * `matmuls` holds one for each tensor that any reads. */
static Node *sum_as_matmul(Graph *graph, Node *node, void *matmuls) {
    if (!is_sum(node) || node->integral)
        return NULL;
    Reading terms = reading_of(node->inputs[0]);
    const Node *matmul = g_hash_table_lookup(matmuls, terms.base);
    if (!matmul || matmul->shape.extents[1] != node_elements(node))
        return NULL;
    Reading rows = reading_of(matmul->inputs[0]);
    if (!reading_equal(&terms, &rows))
        return NULL;
    Node *ones = graph_fill(graph, SHAPE(1, 1, rows.shape.extents[2]), 1);
    Node *left = graph_reshape(graph, node->inputs[0], &rows.shape);
    return graph_reshape(graph, graph_matmul(graph, left, ones, NULL), &node->shape);
}

bool pass_linear(Graph *graph) {
    bool changed = rewrite(graph, fold);
    g_autoptr(GHashTable) matmuls = g_hash_table_new(NULL, NULL);
    GRAPH_EACH_NODE (node, graph)
        if (node->operation == OP_MATMUL && is_layer(node))
            g_hash_table_insert(matmuls, reading_of(node->inputs[0]).base, node);
    if (!rewrite_once(graph, sum_as_matmul, matmuls))
        return changed;
    /* A matmul has an axis more than the sum had, and a reshape would part it from its maps. */
    sink_reshapes(graph);
    return true;
}
