/* What a tensor can hold whatever the inputs, by interval arithmetic. */
#ifndef COMPILER_QUANTISE_BOUNDS_H
#define COMPILER_QUANTISE_BOUNDS_H

#include "compiler/quantise/calibration.h"

/* An interval for each node, by index, with infinite ends where nothing bounds it. A map whose
 * `range` is set already is bounded by that. The caller frees them. */
Interval *bounds_of_graph(const Graph *graph, Calibration *calibration);

/* The least and the greatest of a constant's values, without the infinities that stand for "none".
 */
Interval bounds_of_constant(const Node *constant);

#endif
