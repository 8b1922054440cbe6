/* A fused group of maps, as a function of the tensors that enter it. */
#ifndef COMPILER_ARITHMETIC_EXPRESSION_H
#define COMPILER_ARITHMETIC_EXPRESSION_H

#include "compiler/arithmetic/fixed.h"

typedef struct {
    const Arithmetic *arithmetic;
    const Node *root; /* one of the nodes, or else the only leaf */
    int node_count, leaf_count;
    const Node *nodes[TREE_MAX_NODES];
    const Node *leaves[TREE_MAX_LEAVES]; /* the inputs from outside that are not uniform */
} Expression;

/* `nodes` are maps and quantisations in the order that they run; there may be none. */
Expression expression_of(const Arithmetic *arithmetic, Node *const *nodes, int count,
                         const Node *root);

/* The root's value, given the stored word of each leaf. */
Fixed expression_evaluate(Alu *alu, const Expression *expression, const Value *leaves);
/* The same as the word to store, in the root's format. */
Value expression_word(Alu *alu, const Expression *expression, const Value *leaves);
/* The word to store, where `value` is the root's, found in some other way. */
Value expression_store(Alu *alu, const Expression *expression, Fixed value);
/* The word that floats give, as in a quantised model, for an expression with one leaf. */
int32_t expression_word_in_floats(const Expression *expression, int32_t leaf);

/* Whether it has no steps or jumps, and so might follow a curve. */
bool expression_is_continuous(const Expression *expression);
/* The CurveFunction of a continuous Expression with one leaf. */
double expression_real(double leaf, const void *expression);

/* The magnitude beyond which a node's value may saturate. */
double node_limit(const Node *node);

#endif
