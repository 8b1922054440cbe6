/* The code of a tree of maps for one element, in a map, under a reduction or in an epilogue.
 *
 * A function of one 8-bit tensor can be a lookup in a table of its 256 results. The formula itself
 * makes the table, so the two agree bit for bit and the tiler is free to choose. */
#ifndef COMPILER_KERNELS_ELEMENTWISE_H
#define COMPILER_KERNELS_ELEMENTWISE_H

#include "compiler/codegen/values.h"

typedef struct {
    Formula formula;
    int operations;   /* of the formula, with its loads and its store */
    int cycles;       /* that those take on the default machine */
    int least_cycles; /* see elementwise_least_cycles */
    Table *results;   /* NULL where it cannot have one */
    GArray *clamped;  /* Site: what saturated when that was made */
} Elementwise;

/* `nodes` are as for formula_new. */
Elementwise *elementwise_new(const Arithmetic *arithmetic, Node *const *nodes, int count);
void elementwise_free(Elementwise *elementwise);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elementwise, elementwise_free)

static inline const Expression *elementwise_expression(const Elementwise *elementwise) {
    return &elementwise->formula.expression;
}

/* Whether every word of its one leaf comes out as it went in, and nothing is to be counted. */
bool elementwise_is_identity(const Elementwise *elementwise);

/* The ALU's cycles for an element that no schedule could avoid: loads and stores may be fused away.
 */
int elementwise_least_cycles(const Elementwise *elementwise);

/* One way to compute it. */
typedef struct {
    const Elementwise *elementwise; /* NULL for a plain copy */
    bool by_results;
    TablePlace tables;
    int cycles; /* about, for an element */
    int lanes;  /* how many to interleave: more hide latencies, but code costs cycles to fetch */
} Recipe;

/* The best way for a PE that has so many elements to do, and so much LRM to spare for tables.
 * Without `may_tabulate`, it has a table of results only where that is what defines it. */
Recipe recipe_choose(const Elementwise *elementwise, bool may_tabulate, int64_t elements,
                     int64_t spare_bytes);
/* The builder uses the recipe's tables. */
Value recipe_word(Builder *builder, const Recipe *recipe, const Value *leaves);

#endif
