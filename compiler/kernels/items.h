/* An index space of independent items, and the body that a PE runs on its share of them.
 *
 * For each item the body sees a box of every stream: the inner axes, which are never split. Some
 * items may be done twice, so no stream may be both read and written. */
#ifndef COMPILER_KERNELS_ITEMS_H
#define COMPILER_KERNELS_ITEMS_H

#include "compiler/codegen/values.h"
#include "compiler/tile/program.h"

enum { ITEMS_MAX_AXES = GPNPU_MAX_RANK + 1, ITEMS_MAX_STREAMS = 12, ITEMS_MAX_LANES = 8 };

/* The elements in OCM that the items read or write. */
typedef struct {
    const char *name;
    GpnpuType type;
    bool written;
    Reference start;
    int64_t stride_bytes[ITEMS_MAX_AXES];
    int64_t window; /* consecutive elements at each index, where that is more than one */
} Stream;

typedef struct Walk Walk;
/* Writes the code for walk->lanes consecutive indices of walk->axis. It should finish all its reads
 * before its first write, or the lanes cannot be interleaved. */
typedef void WalkBody(Walk *walk, void *user);

typedef struct {
    const char *name;    /* of the body */
    int rank, item_rank; /* the axes from item_rank on are the inner ones */
    int64_t extents[ITEMS_MAX_AXES];
    int stream_count;
    Stream streams[ITEMS_MAX_STREAMS];
    WalkBody *body;
    void *user;
    TablePlace tables; /* that the body looks up */
    Reference tables_start;
    int serial;        /* tells apart those of one node that look alike */
    int lanes;         /* how many items the body may interleave, to hide latencies; 0 is 1 */
    bool on_grid;      /* item (r, c) of a tile is on PE (r, c): two item axes, and one item a PE */
    bool stays_in_lrm; /* no copy takes the results away, and no item is done twice */
} Items;

/* Adds an operand whose axes are the first of the space. */
Stream *items_add_operand(Items *items, const char *name, const Operand *operand, bool written);
/* Drops axes of one index, puts the item axes in the order of the last stream's memory, and merges
 * neighbours. The inner axes keep their order. */
void items_simplify(Items *items);
/* How many indices the axes from `first` up to `end` have together. */
int64_t items_span(const Items *items, int first, int end);
int64_t items_count(const Items *items);
/* All that a plan for the items of that node depends on, as an array of int64_t. */
GArray *items_key(const Items *items, const Node *owner);

/* One PE's part of a tile of a stream, in LRM. */
typedef struct {
    int64_t bytes;
    int64_t stride_bytes[ITEMS_MAX_AXES];
    int64_t origin_bytes; /* where the first index lies; not 0 behind a negative stride */
} StreamPart;

/* Memory that a body asks for beside its streams: some that is there or, with no buffer, LRM of its
 * own. Each is a parameter, after those of the streams and the tables. */
typedef struct {
    const char *name;
    Reference start;
    int64_t bytes;
} Extra;

typedef struct {
    int count;
    Extra all[BODY_MAX_PARAMETERS];
    int pointers[BODY_MAX_PARAMETERS];
} Extras;

/* Where a body is in a tile. */
struct Walk {
    Builder *builder;
    const Items *items;
    const StreamPart *parts;
    Extras *extras;
    int axis, lanes;
    Cursor cursors[ITEMS_MAX_STREAMS];
    int64_t stepped_bytes[ITEMS_MAX_STREAMS]; /* by the body so far */
    Value steady[ITEMS_MAX_STREAMS];          /* of a stream that does not change along the axis */
};

/* The item axis that a PE walks in its innermost loop. */
int walk_innermost_axis(const Items *items, const int64_t *local);
/* Writes the whole body, for `local` indices of each item axis. */
void walk_items(Builder *builder, const Items *items, const StreamPart *parts, const int64_t *local,
                Extras *extras);

/* The stream's element for the next lane. */
Value walk_read(Walk *walk, int stream);
void walk_write(Walk *walk, int stream, Value value);
/* Returns the register that points at it. Asking again for the same buffer gives the same. */
int walk_extra(Walk *walk, Extra extra);
/* Runs `body` over the inner axes of the present item, in row-major order. */
void walk_inner_axes(Walk *walk, int lanes, WalkBody *body, void *user);
/* Runs `body` once, on so many lanes that lie behind the end of the one inner axis. */
void walk_beyond_inner_axis(Walk *walk, int lanes, WalkBody *body, void *user);
/* Moves on to the inner axes of the next lane's item. */
void walk_next_box(Walk *walk);
/* Whether it would do that in straight-line code, so that the first element has code of its own. */
bool walk_unrolls_inner_axes(const Walk *walk, int lanes);

#endif
