/* The one cost model. It follows a pipelined program statement by statement, with a clock for the
 * pipeline and one for each DMA engine. The pipeliner asks it what is in flight, the verifier
 * whether anything races, and every choice of a plan how long that takes. */
#ifndef COMPILER_TILE_COST_H
#define COMPILER_TILE_COST_H

#include "compiler/tile/program.h"

/* A copy that no wait has covered yet. */
typedef struct {
    const Shape *shape;
    Reference references[SIDES];
    int64_t end_cycle;
    int64_t started; /* the engine's hardware transfers, up to and with its own */
} Flight;

typedef struct {
    GArray *flights; /* from `first` on */
    guint first;
    int64_t started, free_cycle;
    const Shape *shape; /* that its fields hold */
} EngineClock;

typedef struct {
    const GpnpuMachine *machine;
    int sharers;
    int64_t now;
    EngineClock engines[ISA_ENGINE_COUNT];
} Timeline;

Timeline timeline_new(const TileProgram *program);
void timeline_clear(Timeline *timeline);
/* When the pipeline and every engine are done. */
int64_t timeline_end(const Timeline *timeline);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Timeline, timeline_clear)

/* Moves on past an instance. Returns about how many instructions it takes to set it going. */
int timeline_run(Timeline *timeline, const Statement *instance);
/* The latest copy in flight on an engine that the instance must wait for, or NULL. */
const Flight *timeline_rival(const Timeline *timeline, IsaEngine engine, const Statement *instance);
/* Whether the engine's queue would take a copy without holding up the pipeline. */
bool timeline_has_room(const Timeline *timeline, const Shape *shape);
/* For how long the instance holds the pipeline by itself. */
int64_t statement_cycles(const Statement *instance);

/* The cycles of one core from a cold start, fetching its code included. Adds each region's own to
 * `region_cycles`, unless that is NULL. */
int64_t cost_of_core(TileProgram *program, int core, int64_t *region_cycles);
/* The same for a part of a program, whose code takes its share of the lines that are fetched. */
int64_t cost_of_part(TileProgram *program);

#endif
