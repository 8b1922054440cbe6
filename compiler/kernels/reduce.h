/* The body of a reduction: a PE reduces a whole box of elements in its LRM. */
#ifndef COMPILER_KERNELS_REDUCE_H
#define COMPILER_KERNELS_REDUCE_H

#include "compiler/arithmetic/reducer.h"
#include "compiler/kernels/map.h"

/* A stage that is not the last writes its totals, the first word to the last stream. */
typedef struct {
    const Reducer *reducer;
    bool first, last; /* the elements of any but the first are totals of an earlier stage */
    int lanes;
    LeafStreams leaves;
    int first_index_stream; /* of an argmax's first stage, unless that is also its last */
    /* Unless 0, so many PEs each have a part of the box, and the last has `tail` elements more. */
    int team_pes, tail;
    Value totals[REDUCER_MAX_WORDS], index;
} Stage;

bool stage_counts_elements(const Stage *stage);
/* The WalkBody of a Stage. */
void reduce_box(Walk *walk, void *user);
/* How many small boxes that body takes at once, which hides the latency of their results. */
int reduce_lanes(const Items *items);

#endif
