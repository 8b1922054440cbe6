/* Calibration inputs for a graph that has feeds. */
#ifndef COMPILER_QUANTISE_CALIBRATE_STREAM_H
#define COMPILER_QUANTISE_CALIBRATE_STREAM_H

#include "compiler/graph/graph.h"

/* The runs as steps of one stream, and then some of the later steps of a long one. NULL where the
 * graph has no feeds, or the runs are missing or do not fit it. */
GPtrArray *stream_steps(const Graph *graph, const GPtrArray *runs);

#endif
