/* Inputs that the user's data lacks, but that a model like this is sure to meet. */
#ifndef COMPILER_QUANTISE_CALIBRATE_VARIATIONS_H
#define COMPILER_QUANTISE_CALIBRATE_VARIATIONS_H

#include "compiler/quantise/statistics.h"

/* More runs, each one of `runs` with some inputs changed: audio at other levels, tokens from the
 * whole of their table, and padding where a mask hid nothing. There may be none. */
GPtrArray *variations_of(const Graph *graph, const GPtrArray *runs, Calibration *calibration);

#endif
