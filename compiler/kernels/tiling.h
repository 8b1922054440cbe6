/* The shape of a tile, between the file that chooses it and the files that write its code. */
#ifndef COMPILER_KERNELS_TILING_H
#define COMPILER_KERNELS_TILING_H

#include "compiler/code/transfer.h"
#include "compiler/kernels/tiles.h"

/* Along each axis a tile has `pes` runs of `local` indices, each run on another PE. */
typedef struct {
    int64_t local[TILES_MAX_AXES], pes[TILES_MAX_AXES], steps[TILES_MAX_AXES];
    int64_t tile_count;
    bool double_buffered;
    int64_t cycles;

    /* The array's rows take `row_groups` parts of the PEs of `row_axis`. Where that is 1, the PEs
     * are simply spread evenly. */
    int row_axis;
    int64_t row_groups, pe_count, pes_per_lane;
} Tiling;

/* One PE's part of a tile of a stream. */
typedef struct {
    int64_t bytes;
    int64_t stride_bytes[TILES_MAX_AXES];
    int64_t origin_bytes;     /* where the first index lies; not 0 behind a negative stride */
    int64_t run_bytes, runs;  /* what DMA moves */
    unsigned axes_beyond_run; /* a bit for each */
    bool resident;            /* every tile has the same, so it is loaded once */
    bool broadcast;           /* every PE has the same as well, and the bus brings it */
} StreamLayout;

/* With `cycles` TILES_NEVER it is the smallest tiling, which overflows. */
Tiling tiling_choose(const Builder *builder, const Tiles *tiles);
StreamLayout tiling_layout(const Tiles *tiles, const Tiling *tiling, const Stream *stream);
/* The transfer of the first tile, for a buffer at `lrm_offset`. */
Transfer tiling_transfer(const GpnpuMachine *machine, const Tiles *tiles, const Tiling *tiling,
                         const Stream *stream, int32_t lrm_offset);

/* The item axis that a PE walks in its innermost loop. */
int walk_innermost_axis(const Tiles *tiles, const int64_t *local);
/* Runs the body on `local` indices of each item axis, from where the cursors are. */
void walk_items(Walk *walk, const int64_t *local);

#endif
