/* How long things take on a machine. The simulator counts by these functions and the compiler's
 * cost model predicts by them. docs/machine.md gives the rules in words. */
#ifndef ISA_TIMING_H
#define ISA_TIMING_H

#include "isa/table.h"

#include <gpnpu/machine.h>

/* An instruction that issues in cycle t lets the next issue in t + hold_cycles, and one that reads
 * its result in t + latency_cycles. Two exceptions: a MAC may accumulate onto a MAC's result at
 * once, and a post-incremented address is ready at once. The latency holds for a result in LRM too.
 * A per-PE index and a loop's count are needed a cycle before the issue. */
typedef struct {
    int hold_cycles;
    int bus_wait_cycles; /* the part of hold_cycles that goes to data_ocm: the bus is too narrow */
    int latency_cycles;
    GpnpuCategory category;      /* of the rest of hold_cycles */
    GpnpuCategory wait_category; /* of the cycles that another instruction waits for the result */
    int lrm_bytes, bus_bytes;    /* what it moves, for one PE */
    int products;                /* int8 x int8 products, for one PE */
} IsaTiming;

/* For a branch this is the time when not taken; taken, it holds machine->branch_cycles, as a jump
 * always does. After a bus.seek in cycle t, the bus's next reader issues no earlier than
 * t + machine->bus_restart_cycles. */
IsaTiming isa_timing(const GpnpuMachine *machine, const IsaInstruction *instruction);

/* A DMA transfer as it is queued, with whole addresses. counts[0] is the innermost. */
typedef struct {
    uint32_t source, target;
    uint32_t run_bytes;
    uint32_t counts[ISA_DMA_OUTER_DIMENSIONS];
    int32_t source_strides[ISA_DMA_OUTER_DIMENSIONS], target_strides[ISA_DMA_OUTER_DIMENSIONS];
} IsaTransfer;

/* How long a transfer keeps its engine busy with ideal banks, start included. The caller has
 * checked its range and bounded its number of runs. `sharers` cores divide the external bandwidth
 * evenly. */
int64_t isa_transfer_cycles(const GpnpuMachine *machine, IsaEngine engine,
                            const IsaTransfer *transfer, int sharers);

/* The same from totals: an array transfer whose busiest lane moves `lane_runs` runs... */
int64_t isa_array_dma_cycles(const GpnpuMachine *machine, int64_t lane_runs, int64_t run_bytes);
/* ...and an external transfer of `runs` runs. */
int64_t isa_external_dma_cycles(const GpnpuMachine *machine, IsaEngine engine, int64_t runs,
                                int64_t run_bytes, int sharers);

/* How long `bytes` take on the external link alone, with no start and no least run. */
int64_t isa_external_link_cycles(const GpnpuMachine *machine, IsaEngine engine, int64_t bytes,
                                 int sharers);

#endif
