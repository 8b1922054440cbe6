/* Calibration inputs for a graph that has states: its feeds or, where it states none, those that
 * its caller would probably feed back. */
#ifndef COMPILER_QUANTISE_CALIBRATE_STREAM_H
#define COMPILER_QUANTISE_CALIBRATE_STREAM_H

#include "compiler/graph/graph.h"

bool stream_may_feed(const Graph *graph, guint input);
bool stream_has_states(const Graph *graph);

/* The runs as steps of a stream, and then some steps of a long one. NULL where the graph has no
 * states, or the runs are missing or do not fit it. */
GPtrArray *stream_steps(const Graph *graph, const GPtrArray *runs);

#endif
