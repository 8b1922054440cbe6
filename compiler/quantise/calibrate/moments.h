/* The means, variances and correlations of what a layer's weights multiply.
 *
 * Where two inputs move together, one weight's rounding error can be made up for by the other's.
 * The correlation of a patch is taken to be that of its taps times that of its channels, and
 * channels are correlated only within blocks, which keeps all of it small enough for a range file.
 * Each of the two is kept as its *feedback*: for each input in turn, the share of every earlier
 * one's error that its weight should take on, in units of their deviations. */
#ifndef COMPILER_QUANTISE_CALIBRATE_MOMENTS_H
#define COMPILER_QUANTISE_CALIBRATE_MOMENTS_H

#include "compiler/quantise/statistics.h"

/* A list of feedback holds whole multiples of 1 / FEEDBACK_UNIT. That of the channels starts with
 * the length of a block. */
enum { FEEDBACK_UNIT = 256 };

typedef struct Moments Moments;

/* The length of the blocks for all of a graph's layers. */
int moments_block_length(const Graph *graph);

Moments *moments_new(const Node *layer, int block_length);
void moments_free(Moments *moments);
/* Each pixel has a patch for each group, as long as a row of the weights. `weights`, unless NULL,
 * has a factor for each pixel, and is only for a layer whose bias cannot be corrected. */
void moments_add(Moments *moments, const float *patches, const float *weights, int64_t pixels);
/* By group and column of the weights, over all so far. */
const float *moments_means(const Moments *moments);
/* Fills in the lists. Returns the share of the weights' noise that feedback is expected to leave.
 */
double moments_record(const Moments *moments, Statistics *statistics);

#endif
