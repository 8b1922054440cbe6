/* What several parts of the quantiser ask of a node, or do to one. */
#include "compiler/quantise/nodes.h"

#include "compiler/graph/build.h"

#include <math.h>

enum { DEEPEST_POWER = 8 };

bool is_zero(const Node *node) {
    float value = 0;
    return node_is_uniform(node, &value) && value == 0;
}

bool all_zero(const float *values, int64_t count) {
    for (int64_t i = 0; values && i < count; i++)
        if (values[i] != 0)
            return false;
    return true;
}

/* Whether the node is `base` times itself, any number of times. */
static bool is_made_of(const Node *node, const Node *base) {
    return node == base || (node_is_map(node, MAP_MUL) && is_made_of(node->inputs[0], base) &&
                            (node->inputs[1] == node->inputs[0] || node->inputs[1] == base));
}

static bool is_power_within(const Node *node, int depth) {
    float exponent = 0;
    if (is_sum_of_squares(node) ||
        (node_is_map(node, MAP_MUL) && is_made_of(node->inputs[0], node->inputs[1])) ||
        (node_is_map(node, MAP_POW) && node_is_uniform(node->inputs[1], &exponent) &&
         exponent >= 2))
        return true;
    bool keeps_powers = node_only_moves(node) || node_is_map(node, MAP_COPY) ||
                        node_is_map(node, MAP_ADD) || node_is_map(node, MAP_MUL) ||
                        node_is_map(node, MAP_DIV) || is_reduce(node, REDUCE_SUM);
    if (!keeps_powers || depth == 0)
        return false;
    int powers = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (node_is_constant(node->inputs[i]))
            continue;
        if (!is_power_within(node->inputs[i], depth - 1))
            return false;
        powers++;
    }
    return powers > 0;
}

bool is_power(const Node *node) {
    return is_power_within(node, DEEPEST_POWER);
}

Node *logits_of_softmax(const Node *node) {
    node = node_base(node);
    if (!node_is_map(node, MAP_DIV) && !node_is_map(node, MAP_MUL))
        return NULL;
    const Node *numerator = node_base(node->inputs[0]);
    return node_is_map(numerator, MAP_EXP) && !node_is_constant(node->inputs[1])
               ? numerator->inputs[0]
               : NULL;
}

bool can_feed_errors(const Node *node) {
    return node_is_product(node) && has_constant_weights(node) && !node->integral &&
           !node->mantissas && node_weight_rows(node) == product_channels(node) &&
           !is_power(node->inputs[0]);
}

/* A layer without one gives 0 for 0, and its small results may count as much as its large ones. */
bool can_correct_bias(const Node *node) {
    return can_feed_errors(node) && !is_sum_of_squares(node) &&
           !all_zero(node->product.bias, product_channels(node));
}

int64_t node_macs(const Node *node) {
    if (node->operation == OP_RECURRENT)
        return node_elements(node->inputs[0]) * node_weight_columns(node);
    if (!node_is_product(node))
        return 0;
    const Product *product = &node->product;
    return node_elements(node) * product->members * product->pool[0] * product->pool[1] *
           node_weight_columns(node);
}

double graph_effort(const Graph *graph) {
    const double element_macs = 50;
    double effort = 1;
    GRAPH_EACH_NODE (node, graph)
        if (node->operation != OP_VIEW)
            effort += (double)node_macs(node) + element_macs * (double)node_elements(node);
    return effort;
}

void work_beside(Graph *graph, const Node *node, const char *purpose) {
    g_autofree char *stem = g_strconcat(node->name, ".", purpose, NULL);
    graph_set_origin(graph, stem, node->source);
}

void become_binary(Node *node, MapFunction function, Node *x, Node *y) {
    node->function = function;
    node->input_count = 2;
    node->inputs = g_renew(Node *, node->inputs, 2);
    node->inputs[0] = x;
    node->inputs[1] = y;
}

void set_bounds(Node *node, double low, double high) {
    node->range[0] = (float)low;
    node->range[1] = (float)high;
}

void hand_over_name(Graph *graph, Node *node, Node *heir, const char *suffix) {
    g_autofree char *name = g_strdup(node->name);
    g_autofree char *new_name = g_strconcat(name, suffix, NULL);
    graph_rename(graph, node, new_name);
    if (heir)
        graph_rename(graph, heir, name);
}

static Node *unfuse_terms(Graph *graph, Node *node, float **terms) {
    g_autofree float *values = g_steal_pointer(terms);
    const GpnpuShape *channels = SHAPE(node->shape.extents[node->shape.rank - 1]);
    if (all_zero(values, channels->extents[0]))
        return node;
    return graph_binary(graph, MAP_ADD, node, graph_constant(graph, channels, values));
}

Node *unfuse_fixed_terms(Graph *graph, Node *node) {
    Product *product = &node->product;
    work_beside(graph, node, "terms");
    Node *result = unfuse_terms(graph, unfuse_terms(graph, node, &product->bias), &product->offset);
    if (isfinite(product->low))
        result = graph_with_scalar(graph, MAP_MAX, result, product->low);
    if (isfinite(product->high))
        result = graph_with_scalar(graph, MAP_MIN, result, product->high);
    product->low = -INFINITY;
    product->high = INFINITY;
    hand_over_name(graph, node, result, ".dots");
    return result;
}
