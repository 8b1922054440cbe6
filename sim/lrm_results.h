/* Results that are on their way to LRM, and the reads that must wait for them. An address of each
 * PE's own is not known in time, so it counts as all of LRM. */
#ifndef SIM_LRM_RESULTS_H
#define SIM_LRM_RESULTS_H

#include "sim/state.h"

static inline LrmResult lrm_results_reach(const Operation *operation, uint32_t offset) {
    if (operation->lrm.is_per_pe)
        return (LrmResult){.end = MAX_LRM_BYTES};
    return (LrmResult){.low = (int)offset, .end = (int)(offset + operation->timing.lrm_bytes)};
}

/* For an instruction that writes LRM late, and has just executed in the core's present cycle. */
static inline void lrm_results_add(Core *core, const Operation *operation) {
    LrmResults *ring = &core->lrm_results;
    LrmResult result =
        lrm_results_reach(operation, core_lrm_offset(core, operation) - operation->lrm.step);
    result.ready_cycle = core->now + operation->timing.latency_cycles;
    result.all_ready_cycle = ring->all_ready_cycle = MAX(ring->all_ready_cycle, result.ready_cycle);
    ring->results[++ring->newest % LRM_RESULTS] = result;
}

/* From when an instruction that reads LRM finds all its bytes there. It may be a past cycle. */
static inline int64_t lrm_results_ready_cycle(const Core *core, const Operation *operation) {
    const LrmResults *ring = &core->lrm_results;
    LrmResult read = lrm_results_reach(operation, core_lrm_offset(core, operation));
    int64_t ready_cycle = 0;
    for (unsigned i = ring->newest; ring->results[i % LRM_RESULTS].all_ready_cycle > core->now;
         i--) {
        const LrmResult *result = &ring->results[i % LRM_RESULTS];
        if (result->low < read.end && read.low < result->end)
            ready_cycle = MAX(ready_cycle, result->ready_cycle);
    }
    return ready_cycle;
}

#endif
