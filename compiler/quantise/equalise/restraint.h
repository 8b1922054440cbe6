/* Finds the tensors that are better off with no gains. */
#ifndef COMPILER_QUANTISE_EQUALISE_RESTRAINT_H
#define COMPILER_QUANTISE_EQUALISE_RESTRAINT_H

#include "compiler/quantise/formats/formats.h"

/* `draft` is a copy of the graph that was equalised without restraint, and `equalised` are its
 * statistics. It gets formats here. Returns a flag for each of the graph's nodes. */
bool *restraint_find(const Graph *graph, Calibration *measured, Graph *draft,
                     Calibration *equalised, const FormatGoal *goal);

#endif
