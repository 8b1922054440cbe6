/* Formats that the user chose. */
#ifndef COMPILER_QUANTISE_PINS_H
#define COMPILER_QUANTISE_PINS_H

#include "compiler/graph/graph.h"

/* Pins nodes of a graph that no pass has touched yet, as GpnpuCompileOptions has it. A pin with no
 * scale leaves a format whose scale is 0, for calibration to settle. */
bool pins_apply(Graph *graph, const char *const *pins, GError **error);

#endif
