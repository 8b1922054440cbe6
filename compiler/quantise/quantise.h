/* The quantiser: from an optimised float graph to one with a format on every tensor. */
#ifndef COMPILER_QUANTISE_QUANTISE_H
#define COMPILER_QUANTISE_QUANTISE_H

#include "compiler/quantise/formats/formats.h"
#include "compiler/quantised.h"

/* Its steps, in order. Each works on `quantised`. `given` is the range file's, or empty. */

/* Before the graph passes: notes what kind of data each input brings. */
bool quantise_survey(GpnpuQuantised *quantised, Calibration *given,
                     const GpnpuCompileOptions *options, GError **error);
/* Rewrites whatever spans more than a format can hold. */
bool quantise_prepare(GpnpuQuantised *quantised, Calibration *given,
                      const GpnpuCompileOptions *options, GError **error);
bool quantise_calibrate(GpnpuQuantised *quantised, Calibration *given,
                        const GpnpuCompileOptions *options, GError **error);
/* Chooses formats and rounds the weights, again and more strictly where the result falls short.
 * `equalised` is what the stage of that name returned. */
void quantise_settle(GpnpuQuantised *quantised, Calibration *equalised, FormatGoal goal,
                     const GpnpuCompileOptions *options);

#endif
