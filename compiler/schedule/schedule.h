/* The back end: from a quantised graph to a program for one machine. */
#ifndef COMPILER_SCHEDULE_SCHEDULE_H
#define COMPILER_SCHEDULE_SCHEDULE_H

#include "compiler/arithmetic/options.h"
#include "compiler/code/builder.h"

#include <gpnpu/program.h>

typedef struct {
    unsigned tuning;     /* Tuning */
    bool input_per_core; /* for throughput; otherwise the cores share one inference */
    bool stream;         /* the program gets a warm entry, and a GpnpuFeed for each feed */
    const GpnpuObserver *observer;
} ScheduleOptions;

/* The optimisations as users name them, ended by a NULL name. */
typedef struct {
    const char *name, *summary;
    Tuning tuning;
} ScheduleSwitch;
extern const ScheduleSwitch schedule_switches[];

ArithmeticOptions schedule_arithmetic(unsigned tuning);

/* Leaves the graph as it is, so several threads may schedule one graph at once. */
GpnpuProgram *schedule_program(const Graph *graph, const GpnpuMachine *machine,
                               const ScheduleOptions *options, GError **error);

#endif
