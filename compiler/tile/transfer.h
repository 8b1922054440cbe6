/* The shape of a strided copy of any rank, and what a DMA engine makes of it. */
#ifndef COMPILER_TILE_TRANSFER_H
#define COMPILER_TILE_TRANSFER_H

#include "isa/instruction.h"

#include <gpnpu/machine.h>
#include <gpnpu/program.h>

enum { WORD_BYTES = 4, TRANSFER_MAX_AXES = GPNPU_MAX_RANK + 6 };

/* The near side is the one closer to the PEs: LRM for array DMA, where a stride that is a multiple
 * of ISA_LRM_PE_STRIDE steps from PE to PE, and OCM for external DMA. */
typedef struct {
    int64_t count, near_stride, far_stride;
    /* Unless 0, the count shrinks with the last tile of an enclosing loop; the innermost is 1. */
    int64_t ragged_loop;
} TransferAxis;

typedef struct {
    IsaEngine engine;
    bool fill;
    uint32_t pattern;
    int64_t bytes; /* of the contiguous run; one element is enough, as axes are merged into it */
    int rank;
    TransferAxis axes[TRANSFER_MAX_AXES]; /* in any order */
} Transfer;

static inline bool engine_serves_array(IsaEngine engine) {
    return engine == ISA_ENGINE_LOAD || engine == ISA_ENGINE_STORE;
}

/* Whether it copies towards the PEs. */
static inline bool engine_is_inward(IsaEngine engine) {
    return engine == ISA_ENGINE_LOAD || engine == ISA_ENGINE_READ;
}

void transfer_add_axis(Transfer *transfer, int64_t count, int64_t near_stride, int64_t far_stride);
bool transfers_equal(const Transfer *one, const Transfer *other);
bool transfer_crosses_pes(const Transfer *transfer, const TransferAxis *axis);
/* Deals a fill on the store engine out over the lanes, as evenly as its shape allows. */
void transfer_spread_fill(const GpnpuMachine *machine, Transfer *fill);
/* A fill's pattern, for elements of `type` that hold `word`. */
uint32_t fill_pattern(GpnpuType type, int32_t word);

/* A transfer as an engine runs it: the engine takes the first three axes, and loops step through
 * the rest. */
typedef struct {
    Transfer transfer;
    int64_t near_shift, far_shift; /* of its start, where axes that ran backwards were turned */
    int64_t queued;                /* hardware transfers, which is 0 for an empty one */
    int64_t cycles;                /* for which the engine is busy, with a link to itself */
} Burst;

/* Its cycles are those with ideal banks. */
Burst burst_of(const GpnpuMachine *machine, const Transfer *transfer);
/* Puts the engine's axes in the order with the fewest conflicts for banks, and counts those. */
void burst_spare_banks(const GpnpuMachine *machine, Burst *burst);
/* What it takes while `sharers` cores use the external link alike. */
int64_t burst_shared_cycles(const GpnpuMachine *machine, const Burst *burst, int sharers);

#endif
