/* A transfer's way through its engine's queue: see dma.h. */
#include "sim/dma.h"

#include "sim/code.h"
#include "sim/guard.h"
#include "sim/profile.h"
#include "sim/saturation.h"
#include "sim/sharing.h"

int dma_awaited(const Core *core, const Operation *operation, IsaEngine engine) {
    const IsaInstruction *instruction = &operation->instruction;
    int count = core->engines[engine].count;
    bool named = instruction->count == (int)engine;
    switch (instruction->opcode) {
    case ISA_DMA_WAIT: return named ? MAX(count - instruction->immediate, 0) : 0;
    case ISA_DMA_START:
    case ISA_DMA_FILL: return named && count == core->simulator->machine.dma_queue_depth;
    default: return scalar_exits(core, operation) ? count : 0;
    }
}

static IsaTransfer shape_from_fields(const uint32_t *fields, uint32_t source, uint32_t target) {
    IsaTransfer shape = {
        .source = source + fields[ISA_DMA_SOURCE],
        .target = target + fields[ISA_DMA_TARGET],
        .run_bytes = fields[ISA_DMA_BYTES],
    };
    for (int i = 0; i < DIMENSIONS; i++) {
        int step = i * (ISA_DMA_COUNT2 - ISA_DMA_COUNT1);
        shape.counts[i] = fields[ISA_DMA_COUNT1 + step];
        shape.source_strides[i] = (int32_t)fields[ISA_DMA_SOURCE_STRIDE1 + step];
        shape.target_strides[i] = (int32_t)fields[ISA_DMA_TARGET_STRIDE1 + step];
    }
    return shape;
}

static bool measure(Core *core, Transfer *transfer) {
    const IsaTransfer *shape = &transfer->shape;
    const uint32_t *counts = shape->counts;
    Work bytes = (Work)shape->run_bytes * counts[0] * counts[1] * counts[2];
    if (bytes > GPNPU_MAX_TRANSFER_BYTES)
        return core_fault(core, "the transfer has %u x %u x %u runs of %u bytes, more than 1 GB",
                          counts[2], counts[1], counts[0], shape->run_bytes);
    if (!bytes)
        return true;
    transfer->bytes = (int64_t)bytes;
    transfer->runs = transfer->bytes / shape->run_bytes;
    transfer->source =
        footprint_strided(shape->source, shape->run_bytes, counts, shape->source_strides);
    transfer->target =
        footprint_strided(shape->target, shape->run_bytes, counts, shape->target_strides);
    return guard_transfer(core, transfer);
}

bool dma_queue(Core *core, IsaEngine engine, bool fill, uint32_t source, uint32_t target) {
    Simulator *simulator = core->simulator;
    DmaEngine *dma = &core->engines[engine];
    Transfer *transfer = &dma->queue[(dma->first + dma->count) & dma->ring_mask];
    *transfer = (Transfer){
        .engine = engine,
        .shape = shape_from_fields(dma->fields, source, target),
        .fill = fill,
        .pattern = dma->fields[ISA_DMA_PATTERN],
        .job = {.start_cycle = NOT_YET, .flow_cycle = NOT_YET, .end_cycle = NOT_YET},
        .address = core->pc,
        .issue_cycle = core->now,
    };
    if (!measure(core, transfer))
        return false;

    /* The exit waits for every transfer, so one that cannot end in time need not be started. Only
     * after this test may anything take a step for each run. */
    transfer->unshared_cycles =
        isa_transfer_cycles(&simulator->machine, engine, &transfer->shape, 1);
    dma->unshared_cycles += transfer->unshared_cycles;
    if (dma->unshared_cycles > simulator->options.cycle_limit)
        return core_fault_cycle_limit(core);
    if (transfer->bytes && !(guard_track_transfer(core, transfer) && sharing_claim(core, transfer)))
        return false;

    dma->count++;
    guard_note_queued(core, transfer);
    profile_transfer_queued(core, transfer);
    saturation_settle(core, transfer);
    return true;
}

void dma_retire(Core *core, IsaEngine engine, int count) {
    DmaEngine *dma = &core->engines[engine];
    for (int place = 0; place < count; place++)
        profile_transfer_retired(core, dma_transfer(core, engine, place));
    dma->first = (dma->first + count) & dma->ring_mask;
    dma->count -= count;
    dma->ended -= count;
    guard_note_retired(core, engine);
}
