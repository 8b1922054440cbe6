/* The back end: from a quantised graph, through the tile IR, to a program for one machine. */
#ifndef COMPILER_SCHEDULE_SCHEDULE_H
#define COMPILER_SCHEDULE_SCHEDULE_H

#include "compiler/arithmetic/options.h"
#include "compiler/graph/graph.h"

/* The back end's optimisations. Only the two that are ArithmeticOptions change a result. */
typedef enum {
    TUNE_FUSE_MAPS = 1 << 0,
    TUNE_IN_PLACE = 1 << 1,
    TUNE_EPILOGUES = 1 << 2,
    TUNE_KEEP_IN_LRM = 1 << 3,
    TUNE_SPREAD = 1 << 4,
    TUNE_SKIP_ZEROS = 1 << 5,
    TUNE_TABLES = 1 << 6,
    TUNE_DOUBLE_BUFFER = 1 << 7,
    TUNE_PREFETCH = 1 << 8,
    TUNE_REORDER = 1 << 9,
    TUNE_STRIPS = 1 << 10,
    TUNE_PACK_WEIGHTS = 1 << 11,
    TUNE_FUSE_ROWS = 1 << 12,
    TUNE_ALL = (1 << 13) - 1,
} Tuning;

/* Gets the tile program's text after a pass that it `wants`. */
typedef struct {
    bool (*wants)(const void *user, const char *pass);
    void (*dump)(const void *user, const char *pass, const char *text);
    const void *user;
} ScheduleDumps;

typedef struct {
    unsigned tuning;          /* Tuning */
    bool input_per_core;      /* for throughput; otherwise the cores share one inference */
    bool stream;              /* the program gets a warm entry, and a GpnpuFeed for each feed */
    const char *const *plans; /* as in GpnpuCompileOptions */
    const GpnpuObserver *observer;
    ScheduleDumps dumps;
} ScheduleOptions;

/* A pass over the tile IR or, with a `tuning`, a switch that steers the next pass in the list. */
typedef struct Schedule Schedule;
typedef struct {
    const char *name, *summary;
    Tuning tuning;
    bool (*run)(Schedule *schedule, GError **error);
} SchedulePass;

/* In the order that they run, ended by a NULL name. */
extern const SchedulePass schedule_passes[];

ArithmeticOptions schedule_arithmetic(unsigned tuning);

/* Leaves the graph as it is, so several threads may schedule one graph at once. */
GpnpuProgram *schedule_program(const Graph *graph, const GpnpuMachine *machine,
                               const ScheduleOptions *options, GError **error);

/* What the cost model gives for a graph's kernels, with their operands in OCM and the usual wait
 * for their constants. Nothing overlaps, since an epilogue may yet take the time that a kernel
 * alone would leave idle. It is INFINITY where a kernel does not fit the machine. */
double schedule_price(const Graph *graph, const GpnpuMachine *machine);

/* Reads a tile program, runs the pass of that name on it unless it is NULL, verifies it, and
 * returns its text. `graph` has the nodes that its kernel calls name, and may be empty. */
char *schedule_run_pass(const Graph *graph, const GpnpuMachine *machine,
                        const ScheduleOptions *options, const char *text, const char *name,
                        GError **error);

#endif
