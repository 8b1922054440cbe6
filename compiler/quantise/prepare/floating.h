/* Floating form, for values that span more than any format on their way to a logarithm or a
 * quotient, which makes the small ones count as much as the large. */
#ifndef COMPILER_QUANTISE_PREPARE_FLOATING_H
#define COMPILER_QUANTISE_PREPARE_FLOATING_H

#include "compiler/quantise/statistics.h"

/* The tensor, beneath any views, whose `span` decides for this node; or NULL where none does. */
Node *floating_argument(const Node *node);

/* Takes the epsilon of a logarithm out of the product that it was fused into, whose rounding would
 * lose it. */
void floating_unfuse_floors(Graph *graph, Calibration *calibration);
/* Until the spans are known, it rewrites only what comes of exponentials and long products. */
void floating_rewrite(Graph *graph, Calibration *calibration);

#endif
