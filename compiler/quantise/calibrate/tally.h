/* What is summed up of one tensor, run by run, and the Statistics that come of it. */
#ifndef COMPILER_QUANTISE_CALIBRATE_TALLY_H
#define COMPILER_QUANTISE_CALIBRATE_TALLY_H

#include "compiler/quantise/channels.h"

typedef struct {
    const Node *node;
    Channels channels;
    GArray *ranges; /* an Interval for each run */
    double squares;
    float *lows, *highs; /* by channel */

    bool probed;
    float *sensitivities; /* by channel, zeros included */
    double sensitivity, weight_sensitivity;
    /* Sums over the probes, of g^2 x^2, (sum of g x)^2 and x^2, for gradients g and values x. */
    double scattered, coherent, probed_squares;
} Tally;

void tally_init(Tally *tally, const Node *node, Channels channels);
void tally_clear(Tally *tally);

/* Both take a run's values in row-major order. */
void tally_values(Tally *tally, const float *values);
void tally_gradient(Tally *tally, const float *values, const float *gradient);

double tally_mean_square(const Tally *tally);
/* The tails are fitted to the first `typical_runs`. */
void tally_record(const Tally *tally, Statistics *statistics, int typical_runs, int probes);

#endif
