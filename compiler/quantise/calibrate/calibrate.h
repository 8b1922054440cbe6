/* The first stage: measures the float graph on the calibration inputs. */
#ifndef COMPILER_QUANTISE_CALIBRATE_CALIBRATE_H
#define COMPILER_QUANTISE_CALIBRATE_CALIBRATE_H

#include "compiler/quantise/statistics.h"

typedef struct {
    const GPtrArray *runs; /* as in runs.h */
    /* How many of those, from the first on, are a sample of what the model will meet. The rest are
     * variations, which say nothing of how likely a value is. */
    int typical_runs;
    bool invented;        /* they come from runs_invent */
    bool needs_gradients; /* false where no width is left to choose */
    const GpnpuObserver *observer;
} CalibrationInputs;

/* Measures every tensor but the views, which only show another's values. A range that is there
 * already is replaced, but first tells how large an output can really be. */
bool calibrate(Calibration *calibration, const Graph *graph, const CalibrationInputs *inputs,
               GError **error);

#endif
