/* Runs a body of code on every item of an index space, a tile at a time.
 *
 * The items are spread over the PEs. For each one the body sees a box of every stream: the inner
 * axes, which are never split. A cost model picks the tile, whose DMA then overlaps the work on its
 * neighbours. All tiles have one shape: where that does not divide an axis, the last tile steps
 * back and does some items again. So no stream may be both read and written. */
#ifndef COMPILER_KERNELS_TILES_H
#define COMPILER_KERNELS_TILES_H

#include "compiler/kernels/draft.h"
#include "compiler/kernels/task.h"

enum { TILES_MAX_AXES = GPNPU_MAX_RANK + 1, TILES_MAX_STREAMS = 12, TILES_MAX_LANES = 8 };

/* The elements in OCM that the items read or write. */
typedef struct {
    const char *name;
    GpnpuType type;
    bool written;
    int64_t address;
    int64_t stride_bytes[TILES_MAX_AXES];
    int64_t window; /* consecutive elements at each index, where that is more than one */
} Stream;

typedef struct Walk Walk;

/* Writes the code for walk->lanes consecutive indices of walk->axis. It should finish all its reads
 * before its first write, or the lanes cannot be interleaved. */
typedef void WalkBody(Walk *walk, void *user);

typedef struct {
    int rank, item_rank; /* the axes from item_rank on are the inner ones */
    int64_t extents[TILES_MAX_AXES];
    int stream_count;
    Stream streams[TILES_MAX_STREAMS];

    WalkBody *body;
    void *user;
    int lanes;    /* how many items the body may interleave, to hide latencies; 0 is 1 */
    bool on_grid; /* item (r, c) of a tile is on PE (r, c): two item axes, and one item a PE */
} Tiles;

/* Adds an operand whose axes are the first of the space. */
Stream *tiles_add_operand(Tiles *tiles, const char *name, const Operand *operand, bool written);
/* Drops axes of one index, puts the item axes in the order of the last stream's memory, and merges
 * neighbours. The inner axes keep their order. */
void tiles_simplify(Tiles *tiles);
/* How many indices the axes from `first` up to `end` have together. */
int64_t tiles_span(const Tiles *tiles, int first, int end);
int64_t tiles_items(const Tiles *tiles);
/* What tiles_emit would take, or TILES_NEVER if one item overflows the LRM that is left. */
int64_t tiles_cycles(const Builder *builder, const Tiles *tiles);
#define TILES_NEVER (INT64_MAX / 4)
/* Ends with the array DMA finished, and gives back the LRM and registers that it took. */
void tiles_emit(Builder *builder, const Tiles *tiles);

/* A place in LRM. Moving it costs nothing until a loop needs its register to catch up. */
typedef struct {
    int pointer;
    int64_t lag_bytes; /* by which the register is behind */
} Cursor;

IsaOperand cursor_at(const Cursor *cursor, GpnpuType type, int64_t offset_bytes);
void cursor_catch_up(Builder *builder, Cursor *cursor);

/* Where a body is in a tile. */
struct Walk {
    Builder *builder;
    Draft *draft;
    const Tiles *tiles;
    int axis, lanes;

    Cursor cursors[TILES_MAX_STREAMS];
    int64_t stride_bytes[TILES_MAX_STREAMS][TILES_MAX_AXES]; /* in LRM */
    int64_t stepped_bytes[TILES_MAX_STREAMS];                /* by the body so far */
    Value steady[TILES_MAX_STREAMS]; /* of a stream that does not change along the axis */
};

/* The stream's element for the next lane. */
Value walk_read(Walk *walk, int stream);
void walk_write(Walk *walk, int stream, Value value);
/* Runs `body` over the inner axes of the present item, in row-major order. */
void walk_inner_axes(Walk *walk, int lanes, WalkBody *body, void *user);
/* Whether it would do that in straight-line code, so that the first element has code of its own. */
bool walk_unrolls_inner_axes(const Walk *walk, int lanes);

#endif
