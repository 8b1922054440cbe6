/* The passes over the tile IR, a file for each. schedule.c lists them in order. */
#ifndef COMPILER_SCHEDULE_PASSES_H
#define COMPILER_SCHEDULE_PASSES_H

#include "compiler/schedule/schedule.h"
#include "compiler/tile/program.h"

struct Schedule {
    const Graph *graph;
    const Arithmetic *arithmetic;
    const GpnpuMachine *machine;
    ScheduleOptions options;
    int cores;           /* that share one inference; any others only attend the barriers */
    bool is_mostly_warm; /* it is a stream whose weights stay in OCM, so that the link hardly
                            matters */

    TileProgram *tiles;
    /* The buffers of the ports, and where each input that is a stream's state lives, or NULL. */
    Buffer **inputs, **outputs, **states;
    GHashTable *plans; /* that the kernels have chosen: see tiler_choose */
};

Schedule schedule_new(const Graph *graph, const GpnpuMachine *machine,
                      const ScheduleOptions *options, int cores);
void schedule_clear(Schedule *schedule);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Schedule, schedule_clear)
/* Runs a pass, and verifies its result. */
bool schedule_step(Schedule *schedule, const SchedulePass *pass, GError **error);

bool pass_lower(Schedule *schedule, GError **error);
bool pass_fuse(Schedule *schedule, GError **error);
bool pass_strips(Schedule *schedule, GError **error);
bool pass_place(Schedule *schedule, GError **error);
bool pass_keep(Schedule *schedule, GError **error);
bool pass_partition(Schedule *schedule, GError **error);
bool pass_tile(Schedule *schedule, GError **error);
bool pass_allocate(Schedule *schedule, GError **error);
bool pass_pipeline(Schedule *schedule, GError **error);

/* Fails where a program would need more than it may use. */
bool check_external_size(int64_t bytes, GError **error);

/* admit.c: fails unless a program that was read from text is one that the pass could be given. */
bool pass_admits(const SchedulePass *pass, const TileProgram *program, GError **error);

/* uses.c: how the kernel calls of the first core use a buffer. */
typedef struct {
    int readers, writers; /* calls */
    guint first_writer, last_reader;
} Uses;

/* Uses, by buffer. */
GHashTable *uses_count(const TileProgram *program);
/* Whether it is a tensor that one call writes and one reads. */
bool uses_are_private(GHashTable *uses, const Buffer *buffer);
/* Whether a call may run later than it does. A stream's state changes in place, so one that reads
 * that may not. */
bool uses_let_move(GHashTable *uses, const KernelCall *call);

/* fuse_rows.c: the part of `fuse` that makes rows calls. Those that it absorbs are left NULL. */
bool fuse_rows(Schedule *schedule, GError **error);

/* allocate.c */
/* Gives the program's own transients in a memory their slots, and addresses within `span`. */
bool allocate_transients(TileProgram *program, int core, Memory memory, Span span, unsigned tuning,
                         GError **error);
/* For each top-level statement, the widest Span that the buffers which have addresses leave free.
 */
GArray *free_spans(const TileProgram *program, int core, Span span);
/* The end of the external buffers that each core would need a copy of for an input of its own. */
int64_t external_data_bytes(const TileProgram *program);

/* deadlines.c: for each top-level statement, the last after which the memory that its reads fill
 * may come free without making any read late. */
guint *read_deadlines(TileProgram *program, int core);

/* resident.c: leaves what constants of a stream fit in OCM, and loads them before its warm entry.
 */
void keep_constants_resident(TileProgram *program);

/* pipeline.c */
void pipeline_core(TileProgram *program, int core, unsigned tuning);
/* roll.c: puts loops around what repeats in a list of instances. */
GArray *roll_up(TileProgram *program, GArray *instances);

/* describe.c: the regions, ports, tensors and data of the program file. */
void describe_program(Schedule *schedule, GpnpuProgram *program);
/* decisions.c: adds the plans to its regions. */
void describe_decisions(const TileProgram *tiles, GpnpuProgram *program);

#endif
