/* The MACs take operands of 16 bits at most. Whole numbers must stay exact throughout int32, so a
 * product of any that are not known to be so small is left to the ALU: a multiplication of two
 * views, and a sum. */
#include "compiler/passes/passes.h"

#include "compiler/graph/bounds.h"
#include "compiler/passes/layer.h"

static bool suits_the_macs(const Node *node, const Bounds *bounds) {
    double left = interval_peak(bounds[node->inputs[0]->index].interval);
    double right = interval_peak(bounds[node->inputs[1]->index].interval);
    double greatest = MAX(left, right), length = (double)node_weight_columns(node);
    /* Two activations share the sum's bits evenly. */
    double sum = node_is_constant(node->inputs[1]) ? interval_peak(bounds[node->index].interval)
                                                   : greatest * greatest * length;
    return greatest <= INT16_MAX + 1 && right <= INT16_MAX && sum < 1 << 29;
}

static Node *matmul_terms(Graph *graph, const Node *node) {
    const int64_t *out = node->shape.extents;
    int64_t length = node_weight_columns(node);
    const GpnpuShape *shape = SHAPE(out[0], out[1], out[2], length);
    Node *left =
        graph_view(graph, node->inputs[0], shape, &(View){0, {out[1] * length, length, 0, 1}});
    Node *right =
        graph_view(graph, node->inputs[1], shape, &(View){0, {out[2] * length, 0, length, 1}});
    return graph_binary(graph, MAP_MUL, left, right);
}

/* By image, row, column, group and filter; then by the kernel's row, column and channel. */
static Node *conv_terms(Graph *graph, const Node *node) {
    const Product *product = &node->product;
    const int64_t *out = node->shape.extents, *kernel = node->inputs[1]->shape.extents;
    int64_t filters = out[3] / product->groups;
    const GpnpuShape *shape =
        SHAPE(out[0], out[1], out[2], product->groups, filters, kernel[1], kernel[2], kernel[3]);
    View image = view_dense(&node->inputs[0]->shape), weights = view_dense(&node->inputs[1]->shape);
    const int64_t *in = image.strides, *by = weights.strides;
    View patches = {0,
                    {in[0], in[1] * product->stride[0], in[2] * product->stride[1], kernel[3], 0,
                     in[1] * product->dilation[0], in[2] * product->dilation[1], 1}};
    View taps = {0, {0, 0, 0, filters * by[0], by[0], by[1], by[2], 1}};
    Node *left = graph_view(graph, node->inputs[0], shape, &patches);
    return graph_binary(graph, MAP_MUL, left, graph_view(graph, node->inputs[1], shape, &taps));
}

static Node *spell_out(Graph *graph, Node *node, void *too_wide) {
    if (!((const bool *)too_wide)[node->index])
        return NULL;
    bool conv = node->operation == OP_CONV;
    Node *terms = conv ? conv_terms(graph, node) : matmul_terms(graph, node);
    Node *sums =
        graph_reshape(graph, graph_reduce(graph, REDUCE_SUM, terms, conv ? 3 : 1), &node->shape);
    if (!node->product.bias)
        return sums;
    return graph_binary(graph, MAP_ADD, sums,
                        graph_constant(graph, SHAPE(product_channels(node)), node->product.bias));
}

bool pass_whole_products(Graph *graph) {
    g_autofree Bounds *bounds = bounds_of_graph(graph);
    g_autofree bool *too_wide = g_new0(bool, graph->nodes->len + 1);
    GRAPH_EACH_NODE (node, graph)
        too_wide[node->index] =
            node_is_product(node) && node->integral && !node->weights.values &&
            product_is_linear(&node->product) && !suits_the_macs(node, bounds) &&
            (double)node_elements(node) * (double)node_weight_columns(node) <= GRAPH_MAX_ELEMENTS;
    return rewrite_once(graph, spell_out, too_wide);
}
