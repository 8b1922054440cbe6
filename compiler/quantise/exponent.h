/* Shared exponents: block floating point, as a rewrite of the float graph. */
#ifndef COMPILER_QUANTISE_EXPONENT_H
#define COMPILER_QUANTISE_EXPONENT_H

#include "compiler/quantise/calibration.h"

/* Moves each logarithm next to the epsilon that it has behind views. The two steps below need that.
 */
void exponents_prepare(Graph *graph);

/* Fills in `row_peaks` for each product whose rows might get exponents. */
bool exponents_measure(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                       GError **error);

/* Gives exponents to those products, unless `row_peaks` shows that their rows are all alike. The
 * nodes that scale the rows get their exact bounds as their `range`. A power of two leaves half a
 * bit unused on average; with `fills_rows`, one more multiplication wins it back. */
void exponents_share(Graph *graph, Calibration *calibration, bool fills_rows);

#endif
