/* How far beyond the calibration data the next input may go. */
#ifndef COMPILER_QUANTISE_CALIBRATE_TAILS_H
#define COMPILER_QUANTISE_CALIBRATE_TAILS_H

#include "compiler/quantise/statistics.h"

/* Fills in `tail`, `narrow` and `risk`, from the tensor's range in each of `runs` runs. The range
 * and the sensitivities are there already. */
void tails_fit(Statistics *statistics, const Interval *ranges, int runs, int64_t elements);

#endif
