/* The DMA engines' queues. When a transfer runs is for the simulation engines to say. */
#ifndef SIM_DMA_H
#define SIM_DMA_H

#include "sim/state.h"

static inline Space dma_source_space(IsaEngine engine) {
    if (engine == ISA_ENGINE_STORE)
        return SPACE_LRM;
    return engine == ISA_ENGINE_READ ? SPACE_EXTERNAL : SPACE_OCM;
}

static inline Space dma_target_space(IsaEngine engine) {
    if (engine == ISA_ENGINE_LOAD)
        return SPACE_LRM;
    return engine == ISA_ENGINE_WRITE ? SPACE_EXTERNAL : SPACE_OCM;
}

static inline bool dma_is_external(IsaEngine engine) {
    return engine == ISA_ENGINE_READ || engine == ISA_ENGINE_WRITE;
}

/* The part of an LRM stride that moves within a PE's LRM; the rest moves from PE to PE. */
static inline int64_t dma_offset_step(int64_t stride) {
    return (int16_t)stride;
}

/* The transfer `place` from the oldest in a queue, or NULL. */
static inline Transfer *dma_transfer(const Core *core, IsaEngine engine, int place) {
    const DmaEngine *dma = &core->engines[engine];
    return place < dma->count ? &dma->queue[(dma->first + place) & dma->ring_mask] : NULL;
}

#define EACH_TRANSFER(core, engine, transfer)                                                      \
    for (int age = 0; age < (core)->engines[engine].count; age++)                                  \
        for (Transfer *transfer = dma_transfer(core, engine, age); transfer; (transfer) = NULL)

/* How many of an engine's oldest transfers must end before `operation` can issue: those that a wait
 * names, one where the queue is full, and all at the exit. */
int dma_awaited(const Core *core, const Operation *operation, IsaEngine engine);

/* Checks a transfer and adds it to a queue that has room. False after a fault. */
bool dma_queue(Core *core, IsaEngine engine, bool fill, uint32_t source, uint32_t target);

/* In copy.c: moves a transfer's bytes, unless that has been done. Races are faults, so any time
 * between its issue and its wait gives the same result. */
void dma_deliver(Core *core, Transfer *transfer);

/* Drops an engine's oldest transfers, which have ended. */
void dma_retire(Core *core, IsaEngine engine, int count);

#endif
