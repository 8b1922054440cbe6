/* The second stage: raises the quiet channels of tensors, so that each keeps its own precision in
 * the format that they share. */
#ifndef COMPILER_QUANTISE_EQUALISE_EQUALISE_H
#define COMPILER_QUANTISE_EQUALISE_EQUALISE_H

#include "compiler/quantise/formats/formats.h"

/* Rewrites the graph, which gets its `parts`, and returns the statistics that it then has. Those by
 * channel that turn out to be of no use are dropped from `measured`. */
Calibration *equalise(Graph *graph, Calibration *measured, const FormatGoal *goal);

#endif
