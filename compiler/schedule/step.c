/* One piece of a job, and how its operands in external memory get to and from OCM.
 *
 * The staged copy of an operand keeps the order that its bytes have outside, so that runs stay
 * long, but closes the gaps between them. Axes that overlap, as windows and broadcasts do, still
 * overlap in the copy, so nothing is fetched twice. */
#include "compiler/schedule/plan.h"
#include "compiler/schedule/space.h"
#include "isa/timing.h"

#include <stdlib.h>

/* About what is left of an item once it is encoded and the settings that repeat are gone. */
enum { CODE_BYTES_PER_ITEM = 5 };

/* The axes that move, by the size of their strides. Returns how many. */
static int sort_axes(const Operand *operand, int order[GPNPU_MAX_RANK]) {
    int count = 0;
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        int64_t stride = llabs(operand->stride_bytes[axis]);
        if (stride == 0 || operand->shape.extents[axis] == 1)
            continue;
        int place = count++;
        for (; place > 0 && llabs(operand->stride_bytes[order[place - 1]]) > stride; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    return count;
}

/* The transfer between an operand and its copy at address 0. A gap in a run is fetched too where
 * the run's period is at most `free_period_bytes`. Points the operand at the copy. */
static Transfer compact(Operand *operand, int64_t free_period_bytes, int64_t *copy_bytes) {
    int order[GPNPU_MAX_RANK];
    int count = sort_axes(operand, order);
    TransferAxis dimensions[GPNPU_MAX_RANK + 1] = {{operand_element_bytes(operand), 1, 1}};
    TransferAxis *last = dimensions;
    int64_t far = 0, end = 0;
    operand_span(operand, &far, &end);
    operand->address = 0;
    for (int index = 0; index < count; index++) {
        int64_t *stride = &operand->stride_bytes[order[index]];
        int64_t period = llabs(*stride), further = operand->shape.extents[order[index]] - 1;
        bool joins = period % last->far_stride == 0 &&
                     period <= MAX(last->count * last->far_stride,
                                   last == dimensions ? free_period_bytes : 0);
        if (!joins) {
            last[1] = (TransferAxis){1, last->count * last->near_stride, period};
            last++;
        }
        last->count += further * (period / last->far_stride);
        int64_t near_period = period / last->far_stride * last->near_stride;
        operand->address += *stride < 0 ? further * near_period : 0;
        *stride = *stride < 0 ? -near_period : near_period;
    }
    Transfer transfer = {.far = far, .bytes = dimensions[0].count};
    for (const TransferAxis *axis = dimensions + 1; axis <= last; axis++)
        transfer_add_axis(&transfer, axis->count, axis->near_stride, axis->far_stride);
    *copy_bytes = last->count * last->near_stride;
    return transfer;
}

static int64_t take_staging(Step *step, int64_t bytes) {
    int64_t offset = step->staging_bytes;
    step->staging_bytes += round_up(bytes, SPACE_ALIGNMENT);
    return offset;
}

void aim_at_buffer(Transfer *transfer, const Schedule *schedule, const Buffer *buffer,
                   IsaEngine engine) {
    transfer->engine = engine;
    transfer->far += buffer->address;
    if (schedule->options.input_per_core && buffer->kind != BUFFER_CONSTANT)
        transfer->far_base = BUILDER_CORE_OFFSET;
}

/* Grows each input that is one run of bytes over the others that overlap it in the same buffer, as
 * x[1:] and x[:-1] do, so that they all come to share one copy. */
static void join_overlapping(Transfer *reads, const Task *piece) {
    for (int pass = 0; pass < 2; pass++) {
        for (int first = 0; first < piece->input_count; first++) {
            for (int second = 0; second < first; second++) {
                Transfer *one = &reads[first], *other = &reads[second];
                if (piece->inputs[first].buffer != piece->inputs[second].buffer || one->rank ||
                    other->rank || one->far > other->far + other->bytes ||
                    other->far > one->far + one->bytes)
                    continue;
                int64_t end = MAX(one->far + one->bytes, other->far + other->bytes);
                one->far = other->far = MIN(one->far, other->far);
                one->bytes = other->bytes = end - one->far;
            }
        }
    }
}

static const Transfer *add_read(Step *step, Transfer *read, int64_t copy_bytes) {
    for (int index = 0; index < step->read_count; index++) {
        const Transfer *earlier = &step->reads[index];
        if (earlier->far == read->far && earlier->bytes == read->bytes && !earlier->rank &&
            !read->rank)
            return earlier;
    }
    read->near = take_staging(step, read->rank ? copy_bytes : read->bytes);
    step->reads[step->read_count] = *read;
    return &step->reads[step->read_count++];
}

static bool is_staged(const Operand *operand) {
    return !operand->buffer->resident && !operand->stays_external;
}

static void stage_inputs(const Schedule *schedule, Step *step) {
    Task *piece = &step->piece;
    Transfer reads[TASK_MAX_OPERANDS] = {0};
    int64_t copy_bytes[TASK_MAX_OPERANDS] = {0}, starts[TASK_MAX_OPERANDS] = {0};
    for (int input = 0; input < piece->input_count; input++) {
        Operand *operand = &piece->inputs[input];
        if (!is_staged(operand))
            continue;
        /* The gaps of a buffer that this very job writes are not ours to read. */
        bool may_read_gaps = operand->buffer != piece->output.buffer && !operand->dense;
        reads[input] = compact(operand, may_read_gaps ? schedule->machine->ext_min_run_size : 0,
                               &copy_bytes[input]);
        starts[input] = reads[input].far;
    }
    join_overlapping(reads, piece);
    for (int input = 0; input < piece->input_count; input++) {
        Operand *operand = &piece->inputs[input];
        if (!is_staged(operand)) {
            operand->address += operand->buffer->address;
            continue;
        }
        operand->address += starts[input] - reads[input].far;
        aim_at_buffer(&reads[input], schedule, operand->buffer, ISA_ENGINE_READ);
        operand->address += add_read(step, &reads[input], copy_bytes[input])->near;
        step->reads_are_ready &= operand->buffer->kind != BUFFER_ACTIVATION;
    }
}

static void stage_output(const Schedule *schedule, Step *step) {
    Operand *output = &step->piece.output;
    if (!is_staged(output)) {
        output->address += output->buffer->address;
        return;
    }
    int64_t copy_bytes = 0;
    step->write = compact(output, 0, &copy_bytes);
    aim_at_buffer(&step->write, schedule, output->buffer, ISA_ENGINE_WRITE);
    step->write.near = take_staging(step, copy_bytes);
    output->address += step->write.near;
}

int64_t shared_link_cycles(const Schedule *schedule, const Transfer *transfer) {
    TransferCost cost = transfer_cost(schedule->machine, transfer);
    int64_t starting = cost.queued * schedule->machine->ext_start_cycles;
    return starting + (cost.cycles - starting) * schedule->sharers;
}

int64_t fetch_cycles_of(const Schedule *schedule, int64_t bytes) {
    return isa_external_link_cycles(schedule->machine, ISA_ENGINE_READ, bytes, schedule->sharers);
}

int64_t step_read_cycles(const Schedule *schedule, const Step *step) {
    int64_t cycles = 0;
    for (int index = 0; index < step->read_count; index++)
        cycles += shared_link_cycles(schedule, &step->reads[index]);
    return cycles;
}

/* A copy between OCM and external memory needs no kernel, unless its runs are so short that the
 * link would take longer over them than the array takes to gather them. */
static bool copy_directly(const Schedule *schedule, const Task *piece, const Step *staged,
                          Step *step) {
    const Operand *source = &piece->inputs[0], *target = &piece->output;
    if (source->buffer->resident == target->buffer->resident)
        return false;
    bool inward = target->buffer->resident;
    const Operand *near = inward ? target : source, *far = inward ? source : target;
    Transfer transfer = {.near = near->buffer->address + near->address,
                         .far = far->address,
                         .bytes = operand_element_bytes(source)};
    for (int axis = 0; axis < source->shape.rank; axis++)
        transfer_add_axis(&transfer, source->shape.extents[axis], near->stride_bytes[axis],
                          far->stride_bytes[axis]);
    aim_at_buffer(&transfer, schedule, far->buffer, inward ? ISA_ENGINE_READ : ISA_ENGINE_WRITE);
    enum { KERNEL_START_CYCLES = 200 };
    int64_t otherwise = step_read_cycles(schedule, staged) +
                        shared_link_cycles(schedule, &staged->write) + KERNEL_START_CYCLES +
                        gpnpu_shape_elements(&source->shape) / schedule->machine->pe_rows;
    int64_t cycles = shared_link_cycles(schedule, &transfer);
    if (cycles > otherwise)
        return false;
    *step = (Step){.job = staged->job, .read_count = inward, .cycles = cycles};
    *(inward ? &step->reads[0] : &step->write) = transfer;
    return true;
}

Step step_new(const Schedule *schedule, int job, const Box *box) {
    const Job *own = schedule_job(schedule, job);
    const Task piece = piece_of(own->task, box);
    Step step = {.job = job, .runs_kernel = true, .reads_are_ready = true, .piece = piece};
    stage_inputs(schedule, &step);
    stage_output(schedule, &step);
    Step direct;
    return own->is_copy && copy_directly(schedule, &piece, &step, &direct) ? direct : step;
}

static void emit_kernel(const Step *step, Builder *builder, int64_t staging_address) {
    Task piece = step->piece;
    for (int input = 0; input <= piece.input_count; input++) {
        Operand *operand = input < piece.input_count ? &piece.inputs[input] : &piece.output;
        if (is_staged(operand))
            operand->address += staging_address;
    }
    builder->scratch_address = staging_address + step->scratch_offset;
    piece.kernel->emit(builder, &piece);
}

void step_emit(const Step *step, Builder *builder, int64_t staging_address) {
    emit_kernel(step, builder, staging_address);
    /* No assertion, since a user's kernel may well keep state from call to call. */
    if (step->scratch_offset + builder->scratch_bytes > step->staging_bytes ||
        round_up(builder->constants->len, SPACE_ALIGNMENT) != step_constant_bytes(step))
        builder_fail(builder, "needs other constants or scratch than when it was measured");
}

bool step_measure(const Schedule *schedule, Step *step, GError **error) {
    if (!step->runs_kernel)
        return true;
    g_autoptr(Builder) builder = builder_new(schedule->machine, schedule->options.tuning);
    builder->constants_address = ISA_OCM_BASE;
    step->scratch_offset = step->staging_bytes;
    Job *job = schedule_job(schedule, step->job);
    emit_kernel(step, builder, ISA_OCM_BASE);
    if (!builder_check(builder, error))
        return job_blame(job, error);
    take_staging(step, builder->scratch_bytes);
    if (builder->constants->len > 0)
        step->constants = g_bytes_new(builder->constants->data, builder->constants->len);
    step->cycles = builder->predicted_cycles;
    step->lrm_bytes = builder->peak_lrm_bytes;
    step->code_bytes = (int64_t)builder->items->len * CODE_BYTES_PER_ITEM;
    for (guint index = job->subregions->len; index < builder->subregions->len; index++)
        g_ptr_array_add(job->subregions, g_strdup(g_ptr_array_index(builder->subregions, index)));
    return true;
}

int64_t step_constant_bytes(const Step *step) {
    return step->constants ? round_up((int64_t)g_bytes_get_size(step->constants), SPACE_ALIGNMENT)
                           : 0;
}

void step_clear(Step *step) {
    g_clear_pointer(&step->constants, g_bytes_unref);
}
