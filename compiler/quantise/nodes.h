/* What several parts of the quantiser ask of a node, or do to one. */
#ifndef COMPILER_QUANTISE_NODES_H
#define COMPILER_QUANTISE_NODES_H

#include "compiler/graph/graph.h"

/* Stands for minus infinity, being below the logarithm of any float. */
#define LOG_OF_ZERO (-110.0F)

static inline bool is_reduce(const Node *node, Reduction reduction) {
    return node->operation == OP_REDUCE && node->reduction == reduction;
}

static inline bool is_sum_of_squares(const Node *node) {
    return node_is_product(node) && node->product.combination == COMBINE_SQUARES;
}

static inline bool has_constant_weights(const Node *node) {
    return (node_is_product(node) || node->operation == OP_RECURRENT) &&
           node->inputs[1]->operation == OP_CONSTANT;
}

/* Whether the node is pinned to a whole format, and not just to a type. */
static inline bool has_pinned_scale(const Node *node) {
    return node->pinned && node->format.scale > 0;
}

/* Whether its type is no matter of choice: a pin or a kernel settles it, or it needs 32 bits. */
static inline bool has_fixed_type(const Node *node) {
    return node->pinned || node->operation == OP_CUSTOM || node->operation == OP_SUPPRESS ||
           is_sum_of_squares(node);
}

bool is_zero(const Node *node);
/* NULL, as for a bias that is not there, counts as zeros. */
bool all_zero(const float *values, int64_t count);
/* Whether it holds squares or higher powers, or sums of them. Those need twice the bits of what was
 * squared. */
bool is_power(const Node *node);
/* Where the node is a softmax, the argument of its exponential; otherwise NULL. */
Node *logits_of_softmax(const Node *node);
/* Whether one weight can make up for another's rounding. It cannot where small inputs count. */
bool can_feed_errors(const Node *node);
/* Whether its bias can take out the mean error of rounded weights. */
bool can_correct_bias(const Node *node);
/* The products of a conv, matmul or recurrent node, each counted once; 0 for any other. */
int64_t node_macs(const Node *node);
/* About how long the float reference takes over the graph, in the time of one MAC. */
double graph_effort(const Graph *graph);

/* Names the nodes that are made from now on after `node`, and gives them its source. */
void work_beside(Graph *graph, const Node *node, const char *purpose);
/* Turns a map into another, in place, so that it keeps its name and its users. */
void become_binary(Node *node, MapFunction function, Node *x, Node *y);
/* Moves the bias, offset and clamp of a product into maps, and returns the last of those, which
 * takes over its name. No other step may lie behind the bias. */
Node *unfuse_fixed_terms(Graph *graph, Node *node);
/* States what interval arithmetic could not find out about a map. */
void set_bounds(Node *node, double low, double high);
/* Gives the node's name to `heir`, unless that is NULL, and to the node the same with a suffix. */
void hand_over_name(Graph *graph, Node *node, Node *heir, const char *suffix);

#endif
