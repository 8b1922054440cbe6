/* A transfer is first put in its simplest form: axes that continue one another, or the run, are
 * merged. The engine then takes the three that matter most. */
#include "compiler/tile/transfer.h"

#include "isa/integer.h"
#include "isa/timing.h"

#include <stdlib.h>
#include <string.h>

enum {
    BANK_LINE_BYTES = 16,
    MOST_LANES = 32,
    SAMPLED_RUNS = 48, /* of each lane */
};

void transfer_add_axis(Transfer *transfer, int64_t count, int64_t near_stride, int64_t far_stride) {
    if (count == 1)
        return;
    g_assert(transfer->rank < TRANSFER_MAX_AXES);
    transfer->axes[transfer->rank++] = (TransferAxis){count, near_stride, far_stride, 0};
}

bool transfers_equal(const Transfer *one, const Transfer *other) {
    return one->engine == other->engine && one->fill == other->fill &&
           one->pattern == other->pattern && one->bytes == other->bytes &&
           one->rank == other->rank &&
           !memcmp(one->axes, other->axes, (size_t)one->rank * sizeof *one->axes);
}

bool transfer_crosses_pes(const Transfer *transfer, const TransferAxis *axis) {
    return engine_serves_array(transfer->engine) &&
           llabs(axis->near_stride) > ISA_LRM_PE_STRIDE / 2;
}

uint32_t fill_pattern(GpnpuType type, int32_t word) {
    switch (gpnpu_type_bytes(type)) {
    case 1: return ((uint32_t)word & 0xFFU) * 0x01010101U;
    case 2: return ((uint32_t)word & 0xFFFFU) * 0x00010001U;
    default: return (uint32_t)word;
    }
}

/* Whether `outer` starts where `inner` ends. A fill has no source to keep in step. */
static bool continues(const Transfer *transfer, const TransferAxis *inner,
                      const TransferAxis *outer) {
    bool near = inner->count * inner->near_stride == outer->near_stride;
    bool far = inner->count * inner->far_stride == outer->far_stride;
    if (!transfer->fill)
        return near && far;
    if (engine_is_inward(transfer->engine))
        return near;
    return far && (near || (!transfer_crosses_pes(transfer, inner) &&
                            !transfer_crosses_pes(transfer, outer)));
}

static void remove_axis(Transfer *transfer, int axis) {
    transfer->rank--;
    memmove(&transfer->axes[axis], &transfer->axes[axis + 1],
            (size_t)(transfer->rank - axis) * sizeof(TransferAxis));
}

static bool merge_one_axis(Transfer *transfer) {
    const TransferAxis run = {transfer->bytes, 1, 1, 0};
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
    if (transfer_crosses_pes(transfer, first) != transfer_crosses_pes(transfer, second))
        return transfer_crosses_pes(transfer, first);
    return first->count > second->count;
}

static Burst simplified(const Transfer *original) {
    Burst burst = {.transfer = *original};
    Transfer *transfer = &burst.transfer;
    for (TransferAxis *axis = transfer->axes; axis < transfer->axes + transfer->rank; axis++) {
        if (axis->near_stride < 0 && axis->far_stride < 0) {
            burst.near_shift += (axis->count - 1) * axis->near_stride;
            burst.far_shift += (axis->count - 1) * axis->far_stride;
            *axis = (TransferAxis){axis->count, -axis->near_stride, -axis->far_stride, 0};
        }
    }
    while (merge_one_axis(transfer))
        continue;
    for (int sorted = 1; sorted < transfer->rank; sorted++) {
        TransferAxis axis = transfer->axes[sorted];
        int place = sorted;
        for (; place > 0 && matters_more(transfer, &axis, &transfer->axes[place - 1]); place--)
            transfer->axes[place] = transfer->axes[place - 1];
        transfer->axes[place] = axis;
    }
    return burst;
}

void transfer_spread_fill(const GpnpuMachine *machine, Transfer *fill) {
    const Transfer whole = simplified(fill).transfer;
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

static int64_t runs_of(const Transfer *transfer, int first_axis, int end_axis) {
    int64_t runs = 1;
    for (int axis = first_axis; axis < MIN(end_axis, transfer->rank); axis++)
        runs *= transfer->axes[axis].count;
    return runs;
}

/* The first runs of one hardware transfer: how many each lane moves, and from which banks. */
typedef struct {
    int64_t lane_runs[MOST_LANES];
    uint8_t banks[MOST_LANES][SAMPLED_RUNS];
    int64_t left_out; /* how many times as many runs the whole transfer has */
} Census;

/* Goes over all PEs, and within each over about `local_runs`. */
static void take_census(Census *census, const GpnpuMachine *machine, const Transfer *transfer,
                        int64_t local_runs) {
    TransferAxis over[ISA_DMA_OUTER_DIMENSIONS] = {{.count = 1}, {.count = 1}, {.count = 1}};
    memset(census->lane_runs, 0, sizeof census->lane_runs);
    census->left_out = 1;
    for (int axis = 0; axis < MIN(transfer->rank, ISA_DMA_OUTER_DIMENSIONS); axis++) {
        over[axis] = transfer->axes[axis];
        if (transfer_crosses_pes(transfer, &over[axis]))
            continue;
        census->left_out *= over[axis].count;
        over[axis].count = MIN(over[axis].count, local_runs);
        local_runs = divide_up(local_runs, over[axis].count);
    }
    const uint32_t lane_stride = (uint32_t)machine->pe_cols * ISA_LRM_PE_STRIDE;
    const uint32_t banks = (uint32_t)MAX(machine->ocm_banks, 1);
    for (int64_t third = 0; third < over[2].count; third++) {
        for (int64_t second = 0; second < over[1].count; second++) {
            int64_t near = third * over[2].near_stride + second * over[1].near_stride;
            int64_t far = third * over[2].far_stride + second * over[1].far_stride;
            for (int64_t first = 0; first < over[0].count; first++) {
                const uint32_t lane = (uint32_t)llabs(near) / lane_stride % MOST_LANES;
                const int64_t run = census->lane_runs[lane]++;
                if (run < SAMPLED_RUNS)
                    census->banks[lane][run] = (uint8_t)((uint32_t)far / BANK_LINE_BYTES % banks);
                near += over[0].near_stride;
                far += over[0].far_stride;
            }
        }
    }
}

static int64_t greatest_of(const int64_t *counts, int length) {
    int64_t greatest = 0;
    for (int index = 0; index < length; index++)
        greatest = MAX(greatest, counts[index]);
    return greatest;
}

Burst burst_of(const GpnpuMachine *machine, const Transfer *transfer) {
    if (transfer->bytes == 0 || runs_of(transfer, 0, transfer->rank) == 0)
        return (Burst){.transfer.engine = transfer->engine};
    Burst burst = simplified(transfer);
    const Transfer *simple = &burst.transfer;
    burst.queued = runs_of(simple, ISA_DMA_OUTER_DIMENSIONS, simple->rank);
    if (engine_serves_array(simple->engine)) {
        Census census;
        take_census(&census, machine, simple, 1);
        int64_t busiest = greatest_of(census.lane_runs, machine->pe_rows) * census.left_out;
        burst.cycles = isa_array_dma_cycles(machine, busiest, simple->bytes);
    } else {
        burst.cycles =
            isa_external_dma_cycles(machine, simple->engine,
                                    runs_of(simple, 0, ISA_DMA_OUTER_DIMENSIONS), simple->bytes, 1);
    }
    burst.cycles *= burst.queued;
    return burst;
}

/* How many times as long it takes for its conflicts, from a replay of its first runs. A lane asks
 * for a line up to two runs ahead, and a lower lane wins. A long run goes through the banks in
 * turn, so only those of up to a line can crowd one. */
static double crowding(const GpnpuMachine *machine, const Transfer *transfer) {
    Census census;
    take_census(&census, machine, transfer, SAMPLED_RUNS);
    const int64_t pieces = divide_up(transfer->bytes, machine->array_dma_piece_size);
    g_autofree uint64_t *busy_banks =
        g_new0(uint64_t, (size_t)(pieces + machine->pe_rows) * SAMPLED_RUNS + 1);
    int64_t cycles = 0, most_runs = 0;
    for (int lane = 0; lane < MIN(machine->pe_rows, MOST_LANES); lane++) {
        int64_t asked = 0, ends[2] = {0}, runs = MIN(census.lane_runs[lane], SAMPLED_RUNS);
        for (int64_t run = 0; run < runs; run++) {
            const uint64_t bank = UINT64_C(1) << census.banks[lane][run] % 64;
            for (asked = MAX(asked, ends[0] - 1); busy_banks[asked] & bank;)
                asked++;
            ends[0] = ends[1];
            ends[1] = MAX(ends[1], asked) + pieces;
            cycles = MAX(cycles, ends[1]);
            busy_banks[asked++] |= bank;
        }
        most_runs = MAX(most_runs, runs);
    }
    return (double)cycles / (double)(most_runs * pieces);
}

/* A run that starts within a word takes a further piece at every line that it crosses. */
static double misalignment(const GpnpuMachine *machine, const Transfer *transfer) {
    int64_t piece = machine->array_dma_piece_size, alignment = piece;
    for (int axis = 0; axis < transfer->rank; axis++)
        alignment = greatest_common_divisor(alignment, llabs(transfer->axes[axis].far_stride));
    double astray = 1 - (double)alignment / (double)piece;
    double crossings = MIN((double)(transfer->bytes - alignment) / BANK_LINE_BYTES, 1);
    return 1 + astray * MAX(crossings, 0) * 0.75 / (double)divide_up(transfer->bytes, piece);
}

void burst_spare_banks(const GpnpuMachine *machine, Burst *burst) {
    if (!machine->ocm_banks || !burst->queued || !engine_serves_array(burst->transfer.engine))
        return;
    const Transfer given = burst->transfer;
    double least = given.bytes <= BANK_LINE_BYTES ? crowding(machine, &given) : 1;
    for (int axis = 1; least > 1 && axis < MIN(given.rank, ISA_DMA_OUTER_DIMENSIONS); axis++) {
        Transfer turned = given;
        turned.axes[0] = given.axes[axis];
        turned.axes[axis] = given.axes[0];
        double own = crowding(machine, &turned);
        if (own < least) {
            least = own;
            burst->transfer = turned;
        }
    }
    int64_t starting = burst->queued * machine->array_dma_start_cycles;
    burst->cycles = starting + (int64_t)((double)(burst->cycles - starting) * least *
                                         misalignment(machine, &given));
}

int64_t burst_shared_cycles(const GpnpuMachine *machine, const Burst *burst, int sharers) {
    if (engine_serves_array(burst->transfer.engine))
        return burst->cycles;
    int64_t starting = burst->queued * machine->ext_start_cycles;
    return starting + (burst->cycles - starting) * sharers;
}
