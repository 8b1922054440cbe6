/* Which kind of the model's operators each region of a program counts under. */
#ifndef COMPILER_OPERATOR_KINDS_H
#define COMPILER_OPERATOR_KINDS_H

#include "compiler/graph/graph.h"

#include <gpnpu/program.h>

/* Sets the `operators` of each region, from its `nodes`. */
void operator_kinds_label(const Graph *graph, GpnpuProgram *program);

#endif
