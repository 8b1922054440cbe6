/* Tiling a space of items, for every kernel but products and recurrent layers. */
#ifndef COMPILER_SCHEDULE_TILING_ITEM_PLAN_H
#define COMPILER_SCHEDULE_TILING_ITEM_PLAN_H

#include "compiler/kernels/items.h"
#include "compiler/schedule/tiling/tiler.h"

/* Writes the loops over the items' tiles, and gives back the LRM that they took. All tiles have one
 * shape, so where that does not divide an axis, the last steps back. `owner` is the node that they
 * are for. */
void items_tile(Tiler *tiler, const Items *items, const Node *owner);
/* A quick estimate of their cycles, or COST_NEVER if one item overflows the LRM that is left. */
int64_t items_estimate(const Tiler *tiler, const Items *items);

/* Along each axis a tile has `pes` runs of `local` indices, each run on another PE. */
typedef struct {
    int64_t local[ITEMS_MAX_AXES], pes[ITEMS_MAX_AXES], steps[ITEMS_MAX_AXES];
    int64_t tile_count;
    /* The array's rows take `row_groups` parts of the PEs of `row_axis`. Where that is 1, the PEs
     * are simply spread evenly. */
    int row_axis;
    int64_t row_groups, pe_count, pes_per_lane;
} Tiling;

typedef struct {
    StreamPart part;
    int64_t run_bytes, runs; /* what DMA moves */
    int rank;                /* of those runs */
    TransferAxis axes[ITEMS_MAX_AXES];
    bool resident;  /* every tile has the same, so it is loaded once */
    bool broadcast; /* every PE has the same as well, and the bus brings it */
} StreamLayout;

StreamLayout tiling_layout(const Items *items, const Tiling *tiling, const Stream *stream);
/* A Planner's `propose`. Where nothing fits, it lists the smallest tiling, whose overflow is named
 * when it is written. */
void tiling_propose(const Tiler *tiler, const void *items, Shortlist *shortlist);

#endif
