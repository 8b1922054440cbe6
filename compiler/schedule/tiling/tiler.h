/* What a kernel's loops, copies and calls of bodies are written with, and how it chooses among
 * plans.
 *
 * A kernel says only what happens in which order. Second slots, early copies and waits are all left
 * to the passes that follow. Running out of anything is sticky, as it is in a Builder. */
#ifndef COMPILER_SCHEDULE_TILING_TILER_H
#define COMPILER_SCHEDULE_TILING_TILER_H

#include "compiler/codegen/values.h"
#include "compiler/schedule/passes.h"

/* A place in a buffer that moves with the loops that are open, the outermost first. */
typedef struct {
    Buffer *buffer;
    int64_t offset;
    int64_t step_bytes[TILE_MAX_DEPTH];
} Place;

enum { NO_LOOP = -1 };

/* Bytes that are gathered in one buffer of OCM while a kernel is tiled. */
typedef struct {
    Buffer *buffer;
    int64_t bytes;
} Pool;

/* The copies that are still queued when a call's last body ends. With no buffer, they are too few
 * to matter. */
typedef struct {
    const Buffer *buffer;
    IsaEngine engine;
    int64_t cycles;
    double cycles_a_byte;
} Backlog;

struct Tiler {
    Schedule *schedule;
    const GpnpuMachine *machine;
    unsigned tuning;
    TileProgram *program;
    bool is_trial; /* only the cycles matter, so constants are not packed */
    int region;
    PlanWords plan; /* the first that it has chosen */
    GError *error;
    Backlog backlog; /* of the call before, where this one reads its result */

    int depth;
    GArray *lists[TILE_MAX_DEPTH + 1]; /* of the open loops, after that of the whole */
    int64_t lrm_bytes;                 /* that are left; set it back to free the latest buffers */
    Pool constants, scratch;
    GByteArray *packed;
    GHashTable *offsets; /* in that, by GBytes */
};

/* It writes `call` to a new list of `program`. */
Tiler tiler_new(Schedule *schedule, TileProgram *program, const KernelCall *call);
void tiler_clear(Tiler *tiler);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Tiler, tiler_clear)

/* Keeps a GPNPU_ERROR_CAPACITY, unless there is an error already. */
void tiler_fail(Tiler *tiler, const char *format, ...) G_GNUC_PRINTF(2, 3);

static inline Place place_at(Reference reference) {
    return (Place){reference.buffer, reference.offset, {0}};
}

static inline Place place_of(const Operand *operand) {
    return (Place){operand->buffer, operand->view.offset, {0}};
}

static inline Place place_after(Place place, int64_t bytes) {
    place.offset += bytes;
    return place;
}

/* The same place, moving by so many bytes for each index of a loop, which may be NO_LOOP. */
Place place_moving(Place place, int loop, int64_t step_bytes);

/* A new buffer in the LRM of `pes`, which may be NULL for all. An overflow names it. */
Reference tiler_lrm(Tiler *tiler, const char *name, int64_t bytes, const int64_t pes[PE_AXES]);
/* Where a copy of `data` lies in OCM. A trial needs no data. */
Reference tiler_constant(Tiler *tiler, const void *data, int64_t bytes);
/* OCM that is the kernel's to write while it runs. */
Reference tiler_scratch(Tiler *tiler, int64_t bytes);

/* Opens a Loop and returns its level, or NO_LOOP where one iteration covers it. */
int tiler_loop(Tiler *tiler, int64_t extent, int64_t step, int64_t grain);
void tiler_end(Tiler *tiler, int loop);
/* An axis's `ragged_loop` is here the loop's level plus one. */
void tiler_copy(Tiler *tiler, Transfer transfer, Place near, Place far);
void tiler_shift(Tiler *tiler, const Shift *shift, Reference source);
/* Finishes and measures a body. Returns NULL, with the error kept, where that fails. */
const Body *tiler_body(Tiler *tiler, Builder *builder);
/* Does nothing where there is an error. */
void tiler_call(Tiler *tiler, const Body *body, const Place *arguments);
/* Brings bytes of OCM to a new buffer in every PE. */
Reference tiler_broadcast(Tiler *tiler, const char *name, Reference source, int64_t bytes);
/* Puts tables where they say that they lie, and returns that place. */
Reference tiler_tables(Tiler *tiler, const TablePlace *tables);

/* choose.c */

PlanWords plan_words(const char *dataflow, const char *tile_format, ...) G_GNUC_PRINTF(2, 3);

#define COST_NEVER (INT64_MAX / 4)

/* The few plans with the least estimates, in each of some families. */
typedef struct Shortlist Shortlist;

enum { SHORTLIST_FAMILIES = 3 };

/* The estimate that a plan must beat to be listed. */
double shortlist_bar(const Shortlist *shortlist, int family);
/* `estimate` is a quick guess that errs on the low side. */
void shortlist_offer(Shortlist *shortlist, int family, const void *plan, double estimate);

typedef struct {
    size_t plan_bytes;
    void (*propose)(const Tiler *tiler, const void *problem, Shortlist *shortlist);
    void (*write)(Tiler *tiler, const void *problem, const void *plan);
    PlanWords (*describe)(const void *plan);
} Planner;

/* Writes a plan apart, pipelines it, and returns what the cost model gives, or COST_NEVER. */
int64_t tiler_cost(const Tiler *tiler, const Planner *planner, const void *problem,
                   const void *plan);
/* Does that for each listed plan, and returns the one that the cost model finds
 * fastest. Where all fail it is the first, and where there are none NULL. The choice is remembered
 * under `key`, which has all that it depends on beside the LRM that is left. */
const void *tiler_choose(Tiler *tiler, const Planner *planner, const void *problem,
                         const int64_t *key, size_t key_length);

/* The cycles of a call by itself, were its operands on the chip; or COST_NEVER, with an error. */
int64_t call_cost(Schedule *schedule, const KernelCall *call, int region, GError **error);
/* The same, with its waits for the ports and for a backlog. */
int64_t call_cost_with_waits(Schedule *schedule, const KernelCall *call, const Backlog *backlog);

#endif
