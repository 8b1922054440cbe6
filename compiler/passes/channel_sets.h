/* Which tensors have the same channels, and what each channel can hold. */
#ifndef COMPILER_PASSES_CHANNEL_SETS_H
#define COMPILER_PASSES_CHANNEL_SETS_H

#include "compiler/graph/interval.h"
#include "compiler/passes/reading.h"

/* A *set* is tensors that maps, pools, pads and depthwise convs join channel for channel. Only
 * mixers make it and read it, unless it is fixed. */
typedef struct {
    int axis;         /* of its channels, or -1 where it is in no set */
    int set;          /* the index of one node that stands for the set */
    bool fixed;       /* of that node: something needs the set's channels as they are */
    Interval *values; /* by channel */
} Channels;

/* By node index. */
Channels *channels_find(const Graph *graph);
void channels_free(Channels *channels, int count);

/* A product each of whose results reads all of its input's channels, and one that reads just its
 * own. Either has constant weights, which may be quantised. */
bool is_mixer(const Node *node);
bool is_depthwise(const Node *node);

/* Training leaves the weights of dead channels at 0 or just short of underflow. */
static inline bool is_negligible(float weight) {
    return weight < 1e-25F && weight > -1e-25F;
}

#endif
