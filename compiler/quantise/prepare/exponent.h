/* Shared exponents: block floating point, as a rewrite of the float graph. */
#ifndef COMPILER_QUANTISE_PREPARE_EXPONENT_H
#define COMPILER_QUANTISE_PREPARE_EXPONENT_H

#include "compiler/quantise/statistics.h"

/* Moves each logarithm next to the epsilon that it has behind views. Measuring the spans
 * and sharing exponents both need that. */
void exponents_prepare(Graph *graph);

/* Gives exponents to the products whose small results count, unless `row_peaks` shows that their
 * rows are all alike. The nodes that scale the rows get their exact bounds as their `range`. A
 * power of two leaves half a bit unused on average; with `fills_rows`, one more multiplication wins
 * it back. */
void exponents_share(Graph *graph, Calibration *calibration, bool fills_rows);

#endif
