/* The staged copy of an operand keeps the order that its bytes have outside, so that runs stay
 * long, but closes the gaps between them. Axes that overlap, as windows and broadcasts do, still
 * overlap in the copy, so nothing is fetched twice. */
#include "compiler/schedule/stage.h"

#include "compiler/graph/view.h"
#include "isa/integer.h"
#include "isa/timing.h"

#include <math.h>
#include <stdlib.h>

/* The axes that move, by the size of their strides. Returns how many. */
static int sort_axes(const Operand *operand, int order[GPNPU_MAX_RANK]) {
    int count = 0;
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        int64_t stride = llabs(operand->view.strides[axis]);
        if (stride == 0 || operand->shape.extents[axis] == 1)
            continue;
        int place = count++;
        for (; place > 0 && llabs(operand->view.strides[order[place - 1]]) > stride; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    return count;
}

/* A gap in a run is fetched too where the run's period is at most `free_period_bytes`. */
static Staged compact(const Operand *operand, IsaEngine engine, int64_t free_period_bytes) {
    int order[GPNPU_MAX_RANK];
    int count = sort_axes(operand, order);
    TransferAxis dimensions[GPNPU_MAX_RANK + 1] = {{operand_element_bytes(operand), 1, 1, 0}};
    TransferAxis *last = dimensions;
    Staged staged = {.far = operand_span(operand).start};
    for (int index = 0; index < count; index++) {
        int64_t stride = operand->view.strides[order[index]];
        int64_t period = llabs(stride), further = operand->shape.extents[order[index]] - 1;
        bool joins = period % last->far_stride == 0 &&
                     period <= MAX(last->count * last->far_stride,
                                   last == dimensions ? free_period_bytes : 0);
        if (!joins) {
            last[1] = (TransferAxis){1, last->count * last->near_stride, period, 0};
            last++;
        }
        last->count += further * (period / last->far_stride);
        int64_t near_period = period / last->far_stride * last->near_stride;
        staged.view.offset += stride < 0 ? further * near_period : 0;
        staged.view.strides[order[index]] = stride < 0 ? -near_period : near_period;
    }
    staged.transfer = (Transfer){.engine = engine, .bytes = dimensions[0].count};
    for (const TransferAxis *axis = dimensions + 1; axis <= last; axis++)
        transfer_add_axis(&staged.transfer, axis->count, axis->near_stride, axis->far_stride);
    staged.bytes = last->count * last->near_stride;
    return staged;
}

/* Lets an input that is one run of bytes share the copy of an earlier one that it overlaps, as
 * x[1:] and x[:-1] do. */
static void share_copy(Staging *staging, const KernelCall *call, int input) {
    Staged *own = &staging->operands[input];
    for (int earlier = 0; earlier < input && own->transfer.rank == 0; earlier++) {
        Staged *other = &staging->operands[earlier];
        if (other->owner != earlier || call->inputs[earlier].buffer != call->inputs[input].buffer ||
            other->transfer.rank > 0 || own->far > other->far + other->bytes ||
            other->far > own->far + own->bytes)
            continue;
        int64_t start = MIN(own->far, other->far);
        for (int user = earlier; user < input; user++)
            if (staging->operands[user].owner == earlier)
                staging->operands[user].view.offset += other->far - start;
        other->transfer.bytes = other->bytes =
            MAX(own->far + own->bytes, other->far + other->bytes) - start;
        other->far = start;
        own->view.offset += own->far - start;
        *own = (Staged){.owner = earlier, .view = own->view};
        return;
    }
}

static int64_t link_cycles(const TileProgram *program, const Transfer *transfer) {
    Burst burst = burst_of(program->machine, transfer);
    return burst_shared_cycles(program->machine, &burst, program->sharers);
}

Staging staging_of(const TileProgram *program, const KernelCall *call) {
    Staging staging = {0};
    for (int index = 0; index <= call->input_count; index++) {
        const Operand *operand = call_operand(call, index);
        const bool is_output = operand == &call->output;
        staging.operands[index].owner = -1;
        if (operand->buffer->memory != MEMORY_EXTERNAL || operand->stays_external ||
            (is_output ? !call->stores : index == 0 && call->takes))
            continue;
        /* The gaps of a buffer that this very call writes are not ours to read. */
        bool takes_gaps = operand->buffer != call->output.buffer && !operand->dense;
        staging.operands[index] = compact(operand, is_output ? ISA_ENGINE_WRITE : ISA_ENGINE_READ,
                                          takes_gaps ? program->machine->ext_min_run_size : 0);
        staging.operands[index].owner = index;
        if (!is_output)
            share_copy(&staging, call, index);
    }
    for (int index = 0; index <= call->input_count; index++) {
        const Staged *staged = &staging.operands[index];
        staging.bytes += round_up(staged->bytes, BUFFER_ALIGNMENT);
        *(index < call->input_count ? &staging.read_cycles : &staging.write_cycles) +=
            link_cycles(program, &staged->transfer);
    }
    return staging;
}

/* It is, unless its runs are so short that the link would take longer over them than the array
 * takes to gather them. */
bool staging_is_direct(const TileProgram *program, const KernelCall *call, Transfer *transfer) {
    enum { KERNEL_START_CYCLES = 200 };
    const Operand *source = &call->inputs[0], *target = &call->output;
    if (!call_is_copy(call) || source->buffer->memory == target->buffer->memory)
        return false;
    bool inward = source->buffer->memory == MEMORY_EXTERNAL;
    const Operand *near = inward ? target : source, *far = inward ? source : target;
    *transfer = (Transfer){.engine = inward ? ISA_ENGINE_READ : ISA_ENGINE_WRITE,
                           .bytes = operand_element_bytes(source)};
    for (int axis = 0; axis < source->shape.rank; axis++)
        transfer_add_axis(transfer, source->shape.extents[axis], near->view.strides[axis],
                          far->view.strides[axis]);
    Staging staging = staging_of(program, call);
    return link_cycles(program, transfer) <=
           staging.read_cycles + staging.write_cycles + KERNEL_START_CYCLES +
               gpnpu_shape_elements(&source->shape) / program->machine->pe_rows;
}

static int64_t parts_along(const KernelCall *call, const GpnpuShape *shape, unsigned axes) {
    int64_t parts = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (axes >> axis & 1)
            parts *= divide_up(call->box.shape.extents[axis], shape->extents[axis]);
    return parts;
}

/* What a piece costs beside its traffic is a guess at the array's idle ends: a piece that is
 * narrower than the array along its pixels leaves PEs idle all through. */
static Cut cut_of(const TileProgram *program, const KernelCall *call, const GpnpuShape *shape) {
    enum { PIECE_CYCLES = 500 };
    Box box = call->box;
    box.shape = *shape;
    KernelCall piece = call_narrow(call, &box);
    Staging staging = staging_of(program, &piece);
    double constant_bytes = (double)call->constant_bytes;
    for (int axis = 0; axis < shape->rank; axis++)
        if (call->constant_axes >> axis & 1)
            constant_bytes *=
                (double)shape->extents[axis] / (double)call->whole->box.shape.extents[axis];
    int64_t fetch_cycles = isa_external_link_cycles(program->machine, ISA_ENGINE_READ,
                                                    (int64_t)constant_bytes, program->sharers);
    double pieces = (double)parts_along(call, shape, ~0U);
    return (Cut){*shape, staging.bytes + (int64_t)constant_bytes,
                 pieces * (double)(staging.read_cycles + staging.write_cycles + PIECE_CYCLES) +
                     (double)(parts_along(call, shape, call->constant_axes) * fetch_cycles)};
}

bool cut_shrink(const TileProgram *program, const KernelCall *call, Cut *cut) {
    /* A halving that keeps more of the memory than this comes after all that keep less. */
    const double most_memory_kept = 0.85, last_resort = 1e6;
    const Cut from = *cut;
    double best_rank = INFINITY;
    for (int axis = 0; axis < from.shape.rank; axis++) {
        GpnpuShape shape = from.shape;
        shape.extents[axis] = divide_up(shape.extents[axis], 2);
        if (from.shape.extents[axis] == 1)
            continue;
        Cut half = cut_of(program, call, &shape);
        double kept = (double)half.bytes / (double)MAX(from.bytes, 1);
        /* Of cuts with the same traffic, the outermost leaves the longest runs. */
        double rank = half.link_cycles * (1 + 0.002 * axis) *
                      (kept > most_memory_kept ? last_resort * kept : 1);
        if (rank < best_rank) {
            best_rank = rank;
            *cut = half;
        }
    }
    return isfinite(best_rank);
}

/* Whether the link takes over half as long to bring its constants as the MACs to use them. */
static bool is_hungry(const TileProgram *program, const KernelCall *call) {
    const GpnpuMachine *machine = program->machine;
    return 2 * isa_external_link_cycles(machine, ISA_ENGINE_READ, call->constant_bytes, 1) >
           call->kernel->work(call).products / gpnpu_machine_pes(machine) / machine->macs_per_pe;
}

/* Constants can be fetched ahead only into OCM that is free, and a piece frees its own all at once.
 * So those of a large layer come in several, each with channels enough for the whole array. */
static Cut with_few_constants(const TileProgram *program, const KernelCall *call, Cut cut,
                              int64_t room_bytes) {
    enum { PIECES_IN_ROOM = 16 };
    const double most_growth = 1.05;
    const int axis = cut.shape.rank - 1;
    if (call->constant_bytes <= room_bytes / PIECES_IN_ROOM || call->takes || call->keeps ||
        axis < 0 || !(call->constant_axes >> axis & 1) || !is_hungry(program, call))
        return cut;
    const int64_t channel_bytes = call->constant_bytes / call->whole->box.shape.extents[axis];
    GpnpuShape shape = cut.shape;
    while (shape.extents[axis] * channel_bytes > room_bytes / PIECES_IN_ROOM &&
           shape.extents[axis] % (2L * gpnpu_machine_pes(program->machine)) == 0)
        shape.extents[axis] /= 2;
    const Cut finer = cut_of(program, call, &shape);
    return finer.link_cycles < most_growth * cut.link_cycles ? finer : cut;
}

static Cut cut_to_fit(const TileProgram *program, const KernelCall *call, int64_t room_bytes) {
    /* Traffic that a second piece in OCM is worth, since the first then computes meanwhile. */
    const double most_growth = 1.5;
    Transfer direct;
    Cut cut = cut_of(program, call, &call->box.shape);
    if (staging_is_direct(program, call, &direct))
        cut.bytes = 0;
    if (cut.bytes <= room_bytes)
        return cut;
    while (cut.bytes > room_bytes && cut_shrink(program, call, &cut))
        continue;
    Cut twin = cut;
    while (2 * twin.bytes > room_bytes && cut_shrink(program, call, &twin))
        continue;
    return 2 * twin.bytes <= room_bytes && twin.link_cycles < most_growth * cut.link_cycles ? twin
                                                                                            : cut;
}

Cut cut_choose(const TileProgram *program, const KernelCall *call, int64_t room_bytes) {
    return with_few_constants(program, call, cut_to_fit(program, call, room_bytes), room_bytes);
}

GArray *cut_boxes(const KernelCall *call, const Cut *cut) {
    int order[GPNPU_MAX_RANK];
    GpnpuShape parts = {0};
    for (unsigned pass = 0; pass < 2; pass++) {
        for (int axis = 0; axis < cut->shape.rank; axis++) {
            if ((call->constant_axes >> axis & 1) != pass) {
                order[parts.rank] = axis;
                parts.extents[parts.rank++] = parts_along(call, &cut->shape, 1U << axis);
            }
        }
    }
    GArray *boxes = g_array_new(FALSE, FALSE, sizeof(Box));
    int64_t index[GPNPU_MAX_RANK] = {0};
    do {
        Box box = call->box;
        for (int place = 0; place < parts.rank; place++)
            box_take_part(&box, order[place], index[place], parts.extents[place]);
        g_array_append_val(boxes, box);
    } while (index_next(&parts, parts.rank, index));
    return boxes;
}
