/* Families: the parts of a graph that could share one exponent for each row. */
#ifndef COMPILER_QUANTISE_PREPARE_FAMILIES_H
#define COMPILER_QUANTISE_PREPARE_FAMILIES_H

#include "compiler/quantise/prepare/rows.h"

/* Products that read the same windows, such as a spectrum's real and imaginary parts, and all that
 * scales with them. The lists are in the graph's order. */
typedef struct {
    Windows windows;
    GPtrArray *products; /* Node: those that read the windows */
    GPtrArray *members;  /* Node: all that would hold mantissas, the products too */
    GPtrArray *logs;     /* Node: the logarithms of members, with or without a floor */
    GPtrArray *exits;    /* Node **: every other input or graph output that reads a member */
    /* Node: the first products on each path with a bias, offset or clamp that does not scale. Until
     * those terms are taken out of them, the lists above are too long. */
    GPtrArray *obstacles;
    bool pays;     /* somewhere, small values will count as much as large ones */
    int open_uses; /* of members and their floors, by nodes that the search has yet to reach */
} Family;

/* To multiply a row by s multiplies that row of the node, along `axis`, by s^degree. The degree is
 * 0 for a node that is no member. */
typedef struct {
    Family *family; /* of a member, or of a floor under one; or NULL */
    int degree, axis;
    bool obstructed; /* it is an obstacle, or lies behind one */
} Scaling;

typedef struct {
    GPtrArray *all;    /* Family, in the order of their first products */
    Scaling *scalings; /* by index, for the nodes that the graph had then */
} Families;

/* Takes a tidy graph. Nodes that hold mantissas already are left out. */
Families *families_find(const Graph *graph);
void families_free(Families *families);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Families, families_free)

/* The positive constant c where `sum` is x + c or max(x, c); or NULL. */
Node *floor_of(const Node *sum);
/* What a logarithm is of, without its floor. */
Node *argument_of_log(const Node *log);

#endif
