/* What a tensor can hold whatever the inputs, by interval arithmetic. */
#ifndef COMPILER_GRAPH_BOUNDS_H
#define COMPILER_GRAPH_BOUNDS_H

#include "compiler/graph/graph.h"
#include "compiler/graph/interval.h"

/* How near to a bound the values come. */
typedef enum {
    BOUND_LOOSE,   /* as of a dot product, whose terms would all have to be at their worst */
    BOUND_CLAMPED, /* as near as the model's makers expected, unless it is only a safeguard */
    BOUND_REACHED, /* some ordinary input gets there, as with a table, a sigmoid or a softmax */
} Tightness;

typedef struct {
    Interval interval; /* with infinite ends where nothing bounds it */
    Tightness low, high;
} Bounds;

/* One for each node, by index. A map whose `range` is set already is bounded by that. The caller
 * frees them. */
Bounds *bounds_of_graph(const Graph *graph);

/* Whether a map's second input repeats this reduction of its first over the reduced axes. */
bool node_takes_own_reduction(const Node *node, Reduction reduction);

/* The least and the greatest of a constant's values, without the infinities that stand for "none".
 */
Interval bounds_of_constant(const Node *constant);

#endif
