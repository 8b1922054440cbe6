/* The instructions that start a copy. */
#include "compiler/codegen/builder.h"

static void set_field(Builder *builder, IsaEngine engine, int field, int64_t value) {
    builder_emit(builder, (IsaInstruction){.opcode = ISA_DMA_SET,
                                           .count = (int32_t)engine,
                                           .shift = (uint8_t)field,
                                           .a = isa_x(0),
                                           .immediate = (int32_t)value});
}

/* Sets a SOURCE field and the TARGET field that follows it. */
static void set_sides(Builder *builder, const Transfer *transfer, int source_field, int64_t near,
                      int64_t far) {
    bool inward = engine_is_inward(transfer->engine);
    if (!transfer->fill || transfer->engine == ISA_ENGINE_STORE)
        set_field(builder, transfer->engine, source_field, inward ? far : near);
    set_field(builder, transfer->engine, source_field + 1, inward ? near : far);
}

static void set_fields(Builder *builder, const Transfer *transfer, int64_t near, int64_t far) {
    set_sides(builder, transfer, ISA_DMA_SOURCE, near, far);
    set_field(builder, transfer->engine, ISA_DMA_BYTES, transfer->bytes);
    if (transfer->fill)
        set_field(builder, transfer->engine, ISA_DMA_PATTERN, transfer->pattern);
    int used = MIN(transfer->rank, ISA_DMA_OUTER_DIMENSIONS);
    for (int dimension = 0; dimension < ISA_DMA_OUTER_DIMENSIONS; dimension++) {
        int count_field = ISA_DMA_COUNT1 + dimension * (ISA_DMA_COUNT2 - ISA_DMA_COUNT1);
        const TransferAxis *axis = &transfer->axes[dimension];
        set_field(builder, transfer->engine, count_field, dimension < used ? axis->count : 1);
        if (dimension < used)
            set_sides(builder, transfer, count_field + 1, axis->near_stride, axis->far_stride);
    }
}

static void start(Builder *builder, const Transfer *transfer, int near, int far) {
    bool inward = engine_is_inward(transfer->engine);
    builder_emit(builder, (IsaInstruction){.opcode = transfer->fill ? ISA_DMA_FILL : ISA_DMA_START,
                                           .count = (int32_t)transfer->engine,
                                           .a = isa_x(inward ? far : near),
                                           .b = isa_x(inward ? near : far)});
}

static void start_in_loops(Builder *builder, const Transfer *transfer, int near_base,
                           int far_base) {
    const int near = BUILDER_SPARE, far = BUILDER_SPARE + 1;
    builder_add(builder, near, near_base, 0);
    builder_add(builder, far, far_base, 0);
    for (int axis = transfer->rank - 1; axis >= ISA_DMA_OUTER_DIMENSIONS; axis--)
        builder_loop(builder, transfer->axes[axis].count);
    start(builder, transfer, near, far);
    TransferAxis inner = {0};
    for (int axis = ISA_DMA_OUTER_DIMENSIONS; axis < transfer->rank; axis++) {
        const TransferAxis *outer = &transfer->axes[axis];
        builder_add(builder, near, near, outer->near_stride - inner.count * inner.near_stride);
        builder_add(builder, far, far, outer->far_stride - inner.count * inner.far_stride);
        builder_end(builder);
        inner = *outer;
    }
}

void builder_transfer(Builder *builder, const Burst *burst, Address near, Address far) {
    const Transfer *transfer = &burst->transfer;
    if (!burst->queued)
        return;
    set_fields(builder, transfer, near.offset + burst->near_shift, far.offset + burst->far_shift);
    if (transfer->rank <= ISA_DMA_OUTER_DIMENSIONS)
        start(builder, transfer, near.base, far.base);
    else
        start_in_loops(builder, transfer, near.base, far.base);
}

void builder_transfer_some(Builder *builder, const Transfer *transfer, int count, Address near,
                           Address far) {
    set_fields(builder, transfer, near.offset, far.offset);
    builder_emit(builder, (IsaInstruction){.opcode = ISA_DMA_SET,
                                           .count = (int32_t)transfer->engine,
                                           .shift = ISA_DMA_COUNT1,
                                           .a = isa_x(count)});
    start(builder, transfer, near.base, far.base);
}
