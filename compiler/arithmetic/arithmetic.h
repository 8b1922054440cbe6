/* What a quantised graph means in integers: where it rounds, how, and what counts as saturation.
 *
 * Kernels and the integer reference both take their arithmetic from this folder, which knows no
 * machine. This file has what follows from the graph as a whole:
 *
 *   trees.c    which maps are computed together, so that nothing is rounded between them
 *   ties.c     which nodes round as a quantised model says
 *   harm.c     which clamps no reader can notice
 *
 * formula.h, reducer.h, requantisers.h and recurrent_layer.h then define each operation. */
#ifndef COMPILER_ARITHMETIC_ARITHMETIC_H
#define COMPILER_ARITHMETIC_ARITHMETIC_H

#include "compiler/arithmetic/alu.h"
#include "compiler/arithmetic/options.h"
#include "compiler/graph/interval.h"

/* How a node rounds to its format. */
typedef struct {
    /* It is a quantisation, or has the format of one that follows. Halves then go to even. */
    bool by_model;
    /* Where its true values can be halves of a step, the bits of fraction that tell those from
     * their neighbours; else 0. A multiplier cannot hold a ratio such as 1 / 10, so it would miss a
     * half by a hair, unless the result is first rounded to these. */
    int tie_bits;
} Rounding;

typedef struct {
    ArithmeticOptions options;
    Rounding *roundings; /* by node index */
    Interval *told;      /* the same: no reader can tell values beyond one end of it apart */
    GPtrArray *trees;    /* as trees_grow gives them */
} Arithmetic;

Arithmetic *arithmetic_new(const Graph *graph, ArithmeticOptions options);
void arithmetic_free(Arithmetic *arithmetic);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arithmetic, arithmetic_free)

static inline Rounding arithmetic_rounding(const Arithmetic *arithmetic, const Node *node) {
    return arithmetic->roundings[node->index];
}

/* For the clamp to the node's own format, or to words that hold more than that. */
Subject arithmetic_subject(const Arithmetic *arithmetic, const Node *node);
/* Where the model itself clamps to [low, high], less the ends of `format` that those lie within. */
Subject subject_within(Subject subject, const GpnpuFormat *format, double low, double high);

/* How the host converts an input or output, but for its address. The name and parts are borrowed.
 */
GpnpuPort arithmetic_input_port(const Arithmetic *arithmetic, const Node *node);
GpnpuPort arithmetic_output_port(const GraphOutput *output);

/* ties.c */

Rounding *roundings_find(const Graph *graph);
/* A Rounding's `tie_bits`, for values that are multiples of `ratio` steps of `format`. */
int tie_bits_for(double ratio, const GpnpuFormat *format);

/* harm.c */

Interval *told_apart(const Graph *graph);

/* trees.c */

enum { TREE_MAX_NODES = 24, TREE_MAX_LEAVES = 8 };

/* Whether it only renames or rearranges its input's elements. */
bool node_is_alias(const Node *node);
/* By node index: the nodes that are computed with that one, itself last, or NULL where it is not
 * the last of any or only moves words. More than one are maps, with any reduction on top. */
GPtrArray *trees_grow(const Graph *graph, ArithmeticOptions options);

#endif
