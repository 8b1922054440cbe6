/* The choice of every format. */
#ifndef COMPILER_QUANTISE_FORMATS_H
#define COMPILER_QUANTISE_FORMATS_H

#include "compiler/quantise/calibration.h"

#include <gpnpu/compile.h>

/* Whether the model fixes the format of everything that it multiplies, and so needs no data. */
bool formats_come_with_model(const Graph *graph);

/* Gives every node its range and format, and every layer its weights. The graph has been through
 * groups_separate. */
void formats_choose(Graph *graph, Calibration *calibration, GpnpuPrecision precision,
                    bool uncalibrated);

#endif
