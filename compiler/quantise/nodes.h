/* What several parts of the quantiser ask of a node, or do to one. */
#ifndef COMPILER_QUANTISE_NODES_H
#define COMPILER_QUANTISE_NODES_H

#include "compiler/graph/graph.h"

/* Ends the name of a tensor whose rows lack their shared exponents. */
#define MANTISSA_SUFFIX ".mantissa"

static inline bool holds_mantissas(const Node *node) {
    return g_str_has_suffix(node->name, MANTISSA_SUFFIX);
}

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
    return node->pinned || node->operation == OP_CUSTOM || is_sum_of_squares(node);
}

bool is_zero(const Node *node);
/* NULL, as for a bias that is not there, counts as zeros. */
bool all_zero(const float *values, int64_t count);
/* Whether it holds squares, or sums of them. Those need twice the bits of what was squared. */
bool is_power(const Node *node);
/* Whether a bias, if need be a new one, can take out the mean error of rounded weights. */
bool can_correct_bias(const Node *node);
/* The products of a conv, matmul or recurrent node, each counted once; 0 for any other. */
int64_t node_macs(const Node *node);

/* Names the nodes that are made from now on after `node`, and gives them its source. */
void work_beside(Graph *graph, const Node *node, const char *purpose);
/* Turns a map into another, in place, so that it keeps its name and its users. */
void become_binary(Node *node, MapFunction function, Node *x, Node *y);
/* States what interval arithmetic could not find out about a map. */
void set_bounds(Node *node, double low, double high);
/* Gives the node's name to `heir`, unless that is NULL, and to the node the same with a suffix. */
void hand_over_name(Graph *graph, Node *node, Node *heir, const char *suffix);

#endif
