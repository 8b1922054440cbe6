/* The pipeline's view of a builder's items: how long they take, and a faster order for them. */
#ifndef COMPILER_CODE_REORDER_H
#define COMPILER_CODE_REORDER_H

#include "compiler/code/builder.h"

/* Schedules each run of instructions around its latencies. Nothing moves past a DMA command, a
 * region mark, a barrier or any other kind of item. */
void reorder_items(const GpnpuMachine *machine, GArray *items);

/* The cycles that the items take if no branch is taken, no routine is called and no DMA is awaited.
 */
int64_t reorder_estimate_cycles(const GpnpuMachine *machine, const GArray *items);

#endif
