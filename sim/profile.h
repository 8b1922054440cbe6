/* Who is told: the counters of each region, and the records and traces that a run asks for. */
#ifndef SIM_PROFILE_H
#define SIM_PROFILE_H

#include "sim/dma.h"

void profile_reset(Core *core);
void profile_release(Core *core);
/* Moves all that was counted into the result. */
void profile_report(Simulator *simulator, GpnpuRun *run);

/* Before a core's instructions are counted, whenever another core's may have been. */
void profile_resume(Core *core);

/* Around an instruction's turn, which includes its stalls. The first enters the region of a
 * `region` instruction, may be repeated, and is false after a fault. Where the run is not
 * `observed`, an ordinary instruction needs neither. */
bool profile_begin_turn(Core *core, const Operation *operation);
void profile_end_turn(Core *core, const Operation *operation);

void profile_transfer_queued(Core *core, Transfer *transfer);
void profile_transfer_retired(Core *core, const Transfer *transfer);

/* Most of what an instruction adds to the counters is the same each time, so it is only tallied,
 * and multiplied out when the region or the core changes. */
static inline void profile_count(Core *core, Operation *operation) {
    if (G_UNLIKELY(operation->executions++ == 0)) {
        operation->next_tallied = core->simulator->tallied;
        core->simulator->tallied = operation;
    }
}

static inline void profile_stall(Core *core, GpnpuStall cause, int64_t cycles) {
    core->profile.stalls[cause] += cycles;
}

/* A cycle in which a scalar access cannot have its bank. */
static inline void profile_bank_stall(Core *core) {
    profile_stall(core, GPNPU_STALL_SCALAR_LOAD, 1);
    core->profile.region->counters.bank_wait_cycles++;
}

static inline GpnpuStall profile_dma_stall(IsaEngine engine) {
    return dma_is_external(engine) ? GPNPU_STALL_EXTERNAL_DMA : GPNPU_STALL_ARRAY_DMA;
}

#endif
