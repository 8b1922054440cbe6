/* A fused group of maps, as a function of the tensors that enter it. */
#ifndef COMPILER_ARITHMETIC_EXPRESSION_H
#define COMPILER_ARITHMETIC_EXPRESSION_H

#include "compiler/arithmetic/curve.h"

enum { EXPRESSION_MAX_SHORTCUTS = CURVE_MOST_BYTES / CURVE_LEAST_BYTES };

/* A node that follows from an earlier value by a curve, in place of the nodes between them. */
typedef struct {
    const Node *argument, *result;
    Curve *curve;
} Shortcut;

typedef struct {
    const Arithmetic *arithmetic;
    const Node *root; /* one of the nodes, or else the only leaf */
    int node_count, leaf_count;
    const Node *nodes[TREE_MAX_NODES];
    const Node *leaves[TREE_MAX_LEAVES]; /* the inputs from outside that are not uniform */
    int shortcut_count;
    Shortcut shortcuts[EXPRESSION_MAX_SHORTCUTS];
} Expression;

/* `nodes` are maps and quantisations in the order that they run; there may be none. */
Expression expression_of(const Arithmetic *arithmetic, Node *const *nodes, int count,
                         const Node *root);

/* Where a node is among the nodes, or -1. */
int expression_index(const Expression *expression, const Node *node);

/* The rounding and clamping at a tree's root, which take no operations but the store's own. */
typedef struct {
    const Node *input;
    GpnpuFormat format;
    Subject subject;
} Ending;

Ending expression_ending(const Expression *expression);

/* The value of a node or leaf, given the stored word of each leaf. */
Fixed expression_value(Alu *alu, const Expression *expression, const Value *leaves,
                       const Node *node);
/* The root's, as the word to store. */
Value expression_word(Alu *alu, const Expression *expression, const Value *leaves);
/* The word that floats give, as in a quantised model, for an expression with one leaf. */
int32_t expression_word_in_floats(const Expression *expression, int32_t leaf);

/* Whether it has no steps or jumps, and so might follow a curve. */
bool expression_is_continuous(const Expression *expression);
/* The CurveFunction of a continuous Expression with one leaf. */
double expression_real(double leaf, const void *expression);

/* The magnitude beyond which a node's value may saturate. */
double node_limit(const Node *node);

#endif
