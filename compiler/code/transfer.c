/* A transfer is first put in its simplest form: axes that continue one another, or the run, are
 * merged. The engine then takes the three that matter most, and loops step through the rest. */
#include "compiler/code/transfer.h"

#include "isa/timing.h"

#include <stdlib.h>

void transfer_add_axis(Transfer *transfer, int64_t count, int64_t near_stride, int64_t far_stride) {
    if (count == 1)
        return;
    g_assert(transfer->rank < TRANSFER_MAX_AXES);
    transfer->axes[transfer->rank++] = (TransferAxis){count, near_stride, far_stride};
}

static bool is_array_engine(IsaEngine engine) {
    return engine == ISA_ENGINE_LOAD || engine == ISA_ENGINE_STORE;
}

static bool is_inward(IsaEngine engine) {
    return engine == ISA_ENGINE_LOAD || engine == ISA_ENGINE_READ;
}

static bool crosses_pes(const Transfer *transfer, const TransferAxis *axis) {
    return is_array_engine(transfer->engine) && llabs(axis->near_stride) > ISA_LRM_PE_STRIDE / 2;
}

/* Whether `outer` starts where `inner` ends. A fill has no source to keep in step. */
static bool continues(const Transfer *transfer, const TransferAxis *inner,
                      const TransferAxis *outer) {
    bool near = inner->count * inner->near_stride == outer->near_stride;
    bool far = inner->count * inner->far_stride == outer->far_stride;
    if (!transfer->fill)
        return near && far;
    if (is_inward(transfer->engine))
        return near;
    return far && (near || (!crosses_pes(transfer, inner) && !crosses_pes(transfer, outer)));
}

static void remove_axis(Transfer *transfer, int axis) {
    transfer->rank--;
    memmove(&transfer->axes[axis], &transfer->axes[axis + 1],
            (size_t)(transfer->rank - axis) * sizeof(TransferAxis));
}

static bool merge_one_axis(Transfer *transfer) {
    const TransferAxis run = {transfer->bytes, 1, 1};
    for (int outer = 0; outer < transfer->rank; outer++) {
        const TransferAxis *candidate = &transfer->axes[outer];
        if (candidate->count == 1 || continues(transfer, &run, candidate)) {
            transfer->bytes *= candidate->count;
            remove_axis(transfer, outer);
            return true;
        }
        for (int inner = 0; inner < transfer->rank; inner++) {
            if (inner != outer && continues(transfer, &transfer->axes[inner], candidate)) {
                transfer->axes[inner].count *= candidate->count;
                remove_axis(transfer, outer);
                return true;
            }
        }
    }
    return false;
}

/* Lanes work side by side only within one transfer, so the axes over PEs come first. */
static bool matters_more(const Transfer *transfer, const TransferAxis *first,
                         const TransferAxis *second) {
    if (crosses_pes(transfer, first) != crosses_pes(transfer, second))
        return crosses_pes(transfer, first);
    return first->count > second->count;
}

static Transfer simplified(const Transfer *original) {
    Transfer transfer = *original;
    for (int index = 0; index < transfer.rank; index++) {
        TransferAxis *axis = &transfer.axes[index];
        if (axis->near_stride < 0 && axis->far_stride < 0) {
            transfer.near += (axis->count - 1) * axis->near_stride;
            transfer.far += (axis->count - 1) * axis->far_stride;
            *axis = (TransferAxis){axis->count, -axis->near_stride, -axis->far_stride};
        }
    }
    while (merge_one_axis(&transfer))
        continue;
    for (int sorted = 1; sorted < transfer.rank; sorted++) {
        TransferAxis axis = transfer.axes[sorted];
        int place = sorted;
        for (; place > 0 && matters_more(&transfer, &axis, &transfer.axes[place - 1]); place--)
            transfer.axes[place] = transfer.axes[place - 1];
        transfer.axes[place] = axis;
    }
    return transfer;
}

static int64_t runs_of(const Transfer *transfer, int first_axis, int end_axis) {
    int64_t runs = 1;
    for (int axis = first_axis; axis < MIN(end_axis, transfer->rank); axis++)
        runs *= transfer->axes[axis].count;
    return runs;
}

static bool is_empty(const Transfer *transfer) {
    return transfer->bytes == 0 || runs_of(transfer, 0, transfer->rank) == 0;
}

/* The runs that the busiest lane moves in one hardware transfer. */
static int64_t busiest_lane_runs(const GpnpuMachine *machine, const Transfer *transfer) {
    TransferAxis over[ISA_DMA_OUTER_DIMENSIONS] = {{.count = 1}, {.count = 1}, {.count = 1}};
    int crossing = 0;
    for (; crossing < MIN(transfer->rank, ISA_DMA_OUTER_DIMENSIONS) &&
           crosses_pes(transfer, &transfer->axes[crossing]);
         crossing++)
        over[crossing] = transfer->axes[crossing];

    int64_t *lanes = g_newa0(int64_t, (size_t)machine->pe_rows);
    int64_t lane_stride = (int64_t)machine->pe_cols * ISA_LRM_PE_STRIDE;
    int64_t busiest = 0;
    for (int64_t third = 0; third < over[2].count; third++) {
        for (int64_t second = 0; second < over[1].count; second++) {
            int64_t address =
                transfer->near + third * over[2].near_stride + second * over[1].near_stride;
            for (int64_t first = 0; first < over[0].count; first++) {
                int64_t row = llabs(address + first * over[0].near_stride) / lane_stride;
                int64_t runs = ++lanes[row % machine->pe_rows];
                busiest = MAX(busiest, runs);
            }
        }
    }
    return busiest * runs_of(transfer, crossing, ISA_DMA_OUTER_DIMENSIONS);
}

TransferCost transfer_cost(const GpnpuMachine *machine, const Transfer *transfer) {
    if (is_empty(transfer))
        return (TransferCost){0, 0};
    Transfer simple = simplified(transfer);
    int64_t each =
        is_array_engine(simple.engine)
            ? isa_array_dma_cycles(machine, busiest_lane_runs(machine, &simple), simple.bytes)
            : isa_external_dma_cycles(machine, simple.engine,
                                      runs_of(&simple, 0, ISA_DMA_OUTER_DIMENSIONS), simple.bytes,
                                      1);
    int64_t queued = runs_of(&simple, ISA_DMA_OUTER_DIMENSIONS, simple.rank);
    return (TransferCost){queued * each, queued};
}

void transfer_spread_fill(const GpnpuMachine *machine, Transfer *fill) {
    const Transfer whole = simplified(fill);
    const int64_t lane_stride = (int64_t)machine->pe_cols * ISA_LRM_PE_STRIDE;
    for (int64_t lanes = machine->pe_rows; lanes > 1; lanes--) {
        *fill = whole;
        for (int index = 0; index < fill->rank; index++) {
            TransferAxis *axis = &fill->axes[index];
            if (axis->count % lanes == 0) {
                axis->count /= lanes;
                transfer_add_axis(fill, lanes, lane_stride, axis->count * axis->far_stride);
                return;
            }
        }
        if (fill->bytes % (lanes * (int64_t)sizeof fill->pattern) == 0) {
            fill->bytes /= lanes;
            transfer_add_axis(fill, lanes, lane_stride, fill->bytes);
            return;
        }
    }
}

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
    bool inward = is_inward(transfer->engine);
    if (!transfer->fill || transfer->engine == ISA_ENGINE_STORE)
        set_field(builder, transfer->engine, source_field, inward ? far : near);
    set_field(builder, transfer->engine, source_field + 1, inward ? near : far);
}

static void set_fields(Builder *builder, const Transfer *transfer) {
    set_sides(builder, transfer, ISA_DMA_SOURCE, transfer->near, transfer->far);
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
    bool inward = is_inward(transfer->engine);
    builder_emit(builder, (IsaInstruction){.opcode = transfer->fill ? ISA_DMA_FILL : ISA_DMA_START,
                                           .count = (int32_t)transfer->engine,
                                           .a = isa_x(inward ? far : near),
                                           .b = isa_x(inward ? near : far)});
}

static void start_in_loops(Builder *builder, const Transfer *transfer) {
    const int near = BUILDER_SPARE, far = BUILDER_SPARE + 1;
    builder_add(builder, near, transfer->near_base, 0);
    builder_add(builder, far, transfer->far_base, 0);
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

/* The axes over PEs come first. A base register only ever moves within an LRM. */
static void note_stored_pes(Builder *builder, const Transfer *transfer, int axis, int64_t near) {
    if (axis == transfer->rank || !crosses_pes(transfer, &transfer->axes[axis])) {
        uint64_t pe = (uint64_t)near / ISA_LRM_PE_STRIDE % BUILDER_MAX_PES;
        builder->stored_pes[pe / 64] |= UINT64_C(1) << pe % 64;
        return;
    }
    for (int64_t index = 0; index < transfer->axes[axis].count; index++)
        note_stored_pes(builder, transfer, axis + 1,
                        near + index * transfer->axes[axis].near_stride);
}

int64_t builder_transfer(Builder *builder, const Transfer *transfer) {
    if (is_empty(transfer))
        return 0;
    Transfer simple = simplified(transfer);
    if (simple.engine == ISA_ENGINE_STORE && !simple.fill)
        note_stored_pes(builder, &simple, 0, simple.near);
    set_fields(builder, &simple);
    if (simple.rank <= ISA_DMA_OUTER_DIMENSIONS)
        start(builder, &simple, simple.near_base, simple.far_base);
    else
        start_in_loops(builder, &simple);
    return runs_of(&simple, ISA_DMA_OUTER_DIMENSIONS, simple.rank);
}
