/* A fused group of maps, as a function of the tensors that enter it. */
#ifndef COMPILER_KERNELS_EXPRESSION_H
#define COMPILER_KERNELS_EXPRESSION_H

#include "compiler/kernels/fixed.h"
#include "compiler/kernels/kernels.h"

typedef struct {
    const Node *root; /* one of the nodes, or else the only leaf */
    int node_count, leaf_count;
    const Node *nodes[MAP_TASK_MAX_NODES];
    const Node *leaves[MAP_TASK_MAX_LEAVES]; /* the inputs from outside that are not uniform */
} Expression;

/* `nodes` are maps and quantisations in the order that they run; there may be none. */
Expression expression_of(Node *const *nodes, int count, const Node *root);

/* The root's value, given the stored word of each leaf. */
Fixed expression_evaluate(Draft *draft, const Expression *expression, const Value *leaves);
/* The same as the word to store, in the root's format. */
Value expression_word(Draft *draft, const Expression *expression, const Value *leaves);

/* Whether it has no steps or jumps, and so might follow a curve. */
bool expression_is_continuous(const Expression *expression);
/* The CurveFunction of a continuous Expression with one leaf. */
double expression_real(double leaf, const void *expression);

/* The magnitude beyond which a node's value may saturate. */
double node_limit(const Node *node);

#endif
