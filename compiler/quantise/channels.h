/* A tensor's channels: its slices along the one axis whose indices are likeliest to mean different
 * things. That is the last axis of a product, the axis of a concat, and for an input the one that
 * its data shows. Views, maps and reductions hand the axis on. */
#ifndef COMPILER_QUANTISE_CHANNELS_H
#define COMPILER_QUANTISE_CHANNELS_H

#include "compiler/quantise/statistics.h"

enum { NO_AXIS = -1, MOST_CHANNELS = 1 << 16 };

/* Element i of a row-major tensor is in channel i / inner % count. */
typedef struct {
    int axis; /* NO_AXIS where the tensor is all one channel */
    int64_t count, inner;
} Channels;

Channels channels_along(const GpnpuShape *shape, int axis);
/* Those of each node, by index. The caller frees them. */
Channels *channels_of_graph(const Graph *graph, Calibration *calibration);

/* The axis of a view along which it shows its input's `axis`, or NO_AXIS where that takes several.
 */
int channels_axis_in_view(const Node *view, int axis);
/* The input's channel that it shows at `index` of that axis. */
int64_t channels_source_in_view(const Node *view, int axis, int view_axis, int64_t index);

#endif
