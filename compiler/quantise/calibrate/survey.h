/* What the calibration inputs say of themselves, before the graph is run. */
#ifndef COMPILER_QUANTISE_CALIBRATE_SURVEY_H
#define COMPILER_QUANTISE_CALIBRATE_SURVEY_H

#include "compiler/quantise/statistics.h"

#include <gpnpu/compile.h>

/* Fills in each input's `grid`, `mask` and `axis`. `runs` are as in runs.h. Either they or `kinds`
 * may be NULL. */
void survey_inputs(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                   const GpnpuInputKind *kinds);

#endif
