/* A faster order for a body's instructions. */
#ifndef COMPILER_CODEGEN_REORDER_H
#define COMPILER_CODEGEN_REORDER_H

#include "compiler/tile/body.h"

/* Schedules each run of instructions around its latencies. Nothing moves past a DMA command, a
 * region mark, a barrier or any other kind of item. */
void reorder_items(const GpnpuMachine *machine, GArray *items);

#endif
