/* How far apart the small and the large values lie, where that decides how they are held. It comes
 * before calibration proper, on a few of its runs. */
#ifndef COMPILER_QUANTISE_PREPARE_SPANS_H
#define COMPILER_QUANTISE_PREPARE_SPANS_H

#include "compiler/quantise/statistics.h"

/* Fills in `row_peaks` for each product whose rows might get exponents, and `span` for each
 * logarithm or quotient that might be computed in floating form. */
bool spans_measure(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                   GError **error);

#endif
