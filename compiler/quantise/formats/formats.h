/* The third stage: the choice of every format. */
#ifndef COMPILER_QUANTISE_FORMATS_FORMATS_H
#define COMPILER_QUANTISE_FORMATS_FORMATS_H

#include "compiler/quantise/formats/prices.h"

#include <gpnpu/compile.h>

/* Whether the model fixes the format of everything that it multiplies, and so needs no data. */
bool formats_come_with_model(const Graph *graph);

/* From this strictness on, the sensitivities are not trusted, and every tensor is as wide as the
 * precision allows. */
#define FORMATS_BLIND_STRICTNESS 1e4

typedef struct {
    GpnpuPrecision precision;
    double target_snr_db; /* or 0 */
    double strictness;    /* as in Statistics */
    bool uncalibrated;
    Prices *prices;
} FormatGoal;

typedef struct {
    double noise;           /* to first order, over all outputs */
    double tolerable_noise; /* the goal's, before any strictness */
    const Node *noisiest;   /* the first of the group that causes the most; or NULL */
} FormatForecast;

/* Gives every node its range, sensitivity and format, and every layer the type of its weights. The
 * graph has been through groups_separate. */
FormatForecast formats_choose(Graph *graph, Calibration *calibration, const FormatGoal *goal);

#endif
