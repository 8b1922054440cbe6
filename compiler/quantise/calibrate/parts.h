/* The parts of an output: runs of its channels that differ in size from their neighbours, as boxes
 * do from scores. Each is judged against its own power. */
#ifndef COMPILER_QUANTISE_CALIBRATE_PARTS_H
#define COMPILER_QUANTISE_CALIBRATE_PARTS_H

#include "compiler/graph/bounds.h"
#include "compiler/quantise/channels.h"

typedef struct Parts Parts;

/* `channels` and `bounds` go by the nodes' indices. */
Parts *parts_new(const Node *output, const Channels *channels, const Bounds *bounds);
void parts_free(Parts *parts);

/* First every run is added, and then the parts are settled. No part counts as having less than
 * `least_power`. */
void parts_add_run(Parts *parts, const float *values);
void parts_settle(Parts *parts, double least_power);
void parts_record(const Parts *parts, Statistics *statistics);

int parts_locate(const Parts *parts, int64_t element);
/* For each part, the noise that an error of 1 in one element counts as, in the run that has these
 * values. The caller frees them. */
double *parts_weights(const Parts *parts, const float *values);

#endif
