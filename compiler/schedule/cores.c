/* Shares one inference among several cores.
 *
 * Every core has the resident buffers at the same addresses, but holds only what it made itself or
 * was sent. A job is either split along one axis or, where it is too small for that to pay, done by
 * every core alike. Before a job, each core is sent what it lacks of its inputs. As jobs are mostly
 * split along the same axis, that is seldom more than a few rows at the edges. */
#include "compiler/schedule/plan.h"

#include <math.h>
#include <stdlib.h>

bool job_share(const Schedule *schedule, const Job *job, int core, Box *box) {
    *box = box_of(job->task);
    if (job->split_axis == NOT_SPLIT)
        return core == 0 || job->task->output.buffer->resident;
    int64_t parts = MIN(schedule->cores, box->shape.extents[job->split_axis]);
    box_take_part(box, job->split_axis, core, parts);
    return core < parts;
}

/* The axis with the longest stride, or -1 for a single element. */
static int outermost_axis(const Operand *operand) {
    int longest = -1;
    for (int axis = 0; axis < operand->shape.rank; axis++) {
        if (operand->shape.extents[axis] > 1 &&
            (longest < 0 || operand->stride_bytes[axis] > operand->stride_bytes[longest]))
            longest = axis;
    }
    return longest;
}

static int64_t slice_count(const Holding *holding) {
    return holding->axis < 0 ? 1 : holding->part.shape.extents[holding->axis];
}

static Operand slices_of(const Holding *holding, int64_t first, int64_t end) {
    Operand part = holding->part;
    if (holding->axis >= 0) {
        part.address += first * part.stride_bytes[holding->axis];
        part.shape.extents[holding->axis] = end - first;
    }
    return part;
}

/* Writes `part` to external address 0, without gaps. Sets `bytes` to its size there. */
static Transfer packing_transfer(const Operand *part, int64_t *bytes) {
    Transfer transfer = {.engine = ISA_ENGINE_WRITE,
                         .near = part->buffer->address + part->address,
                         .bytes = operand_element_bytes(part)};
    *bytes = transfer.bytes;
    for (int axis = part->shape.rank - 1; axis >= 0; axis--) {
        transfer_add_axis(&transfer, part->shape.extents[axis], part->stride_bytes[axis], *bytes);
        *bytes *= part->shape.extents[axis];
    }
    return transfer;
}

/* The bytes of `buffer` that a piece reads lie within [first, end). */
static void needed_span(const Task *piece, const Buffer *buffer, int64_t *first, int64_t *end) {
    *first = INT64_MAX;
    *end = 0;
    for (int input = 0; input < piece->input_count; input++) {
        if (piece->inputs[input].buffer != buffer)
            continue;
        int64_t own_first = 0, own_end = 0;
        operand_span(&piece->inputs[input], &own_first, &own_end);
        *first = MIN(*first, own_first);
        *end = MAX(*end, own_end);
    }
}

/* The slices of a holding that touch the bytes [first, end), which become their numbers. */
static void slices_within(const Holding *holding, int64_t *first, int64_t *end) {
    Operand slice = slices_of(holding, 0, 1);
    int64_t slice_first = 0, slice_end = 0;
    operand_span(&slice, &slice_first, &slice_end);
    int64_t stride = holding->axis < 0 ? 1 : slice.stride_bytes[holding->axis];
    *first = *first < slice_end ? 0 : (*first - slice_end) / stride + 1;
    *end =
        *end <= slice_first ? 0 : MIN(divide_up(*end - slice_first, stride), slice_count(holding));
}

typedef struct {
    Holding *holding;
    int64_t first, end;
    uint64_t receivers;
} Need;

static void add_need(GArray *needs, Need need) {
    for (guint index = 0; index < needs->len; index++) {
        Need *other = &g_array_index(needs, Need, index);
        if (other->holding == need.holding && other->first == need.first &&
            other->end == need.end) {
            other->receivers |= need.receivers;
            return;
        }
    }
    g_array_append_val(needs, need);
}

static void add_needs(GArray *needs, const Task *piece, const Buffer *buffer, int core) {
    int64_t first_byte = 0, end_byte = 0;
    needed_span(piece, buffer, &first_byte, &end_byte);
    for (guint index = 0; index < buffer->holdings->len; index++) {
        Holding *holding = &g_array_index(buffer->holdings, Holding, index);
        Need need = {holding, first_byte, end_byte, UINT64_C(1) << core};
        slices_within(holding, &need.first, &need.end);
        bool has_them = holding->core == core || (need.first >= holding->sent[core].first &&
                                                  need.end <= holding->sent[core].end);
        if (need.first < need.end && !has_them)
            add_need(needs, need);
    }
}

static GArray *needs_of(const Schedule *schedule, const Job *job) {
    GArray *needs = g_array_new(FALSE, FALSE, sizeof(Need));
    for (int core = 0; core < schedule->cores; core++) {
        Box box;
        if (!job_share(schedule, job, core, &box))
            continue;
        Task piece = piece_of(job->task, &box);
        for (int input = 0; input < piece.input_count; input++)
            add_needs(needs, &piece, piece.inputs[input].buffer, core);
    }
    return needs;
}

static int64_t sending_cycles(const Schedule *schedule, const Operand *part) {
    int64_t bytes = 0;
    Transfer transfer = packing_transfer(part, &bytes);
    return shared_link_cycles(schedule, &transfer);
}

static int64_t exchange_cycles(const Schedule *schedule, const GArray *needs) {
    int64_t writing[MAX_CORES] = {0}, reading[MAX_CORES] = {0}, most_written = 0, most_read = 0;
    for (guint index = 0; index < needs->len; index++) {
        const Need *need = &g_array_index(needs, Need, index);
        Operand part = slices_of(need->holding, need->first, need->end);
        int64_t cycles = sending_cycles(schedule, &part);
        writing[need->holding->core] += cycles;
        for (int core = 0; core < schedule->cores; core++) {
            reading[core] += need->receivers >> core & 1 ? cycles : 0;
            most_read = MAX(most_read, reading[core]);
        }
        most_written = MAX(most_written, writing[need->holding->core]);
    }
    return needs->len ? most_written + schedule->machine->barrier_cycles + most_read : 0;
}

/* What splitting is likely to cost the jobs after this one. Unless it is along the output's
 * outermost axis, they will have to gather all of it. */
static int64_t later_cycles(const Schedule *schedule, const Job *job, const Box *box) {
    const Operand *output = &job->task->output;
    if (job->split_axis == NOT_SPLIT || !output->buffer->resident)
        return 0;
    int axis = outermost_axis(output);
    int64_t least = schedule->machine->barrier_cycles + 3 * schedule->machine->ext_start_cycles;
    if (axis >= 0 && output->follows[axis] == job->split_axis)
        return least;
    Task piece = piece_of(job->task, box);
    return least + schedule->cores * sending_cycles(schedule, &piece.output);
}

static bool cost_of_split(const Schedule *schedule, int index, double *cost, GError **error) {
    const Job *job = schedule_job(schedule, index);
    Box box;
    job_share(schedule, job, 0, &box);
    g_auto(Step) step = step_new(schedule, index, &box);
    if (!step_measure(schedule, &step, error))
        return false;
    g_autoptr(GArray) needs = needs_of(schedule, job);
    int64_t traffic = step_read_cycles(schedule, &step) +
                      shared_link_cycles(schedule, &step.write) +
                      fetch_cycles_of(schedule, step_constant_bytes(&step)) / 2;
    *cost = (double)(step.cycles + traffic + exchange_cycles(schedule, needs) +
                     later_cycles(schedule, job, &box));
    return true;
}

static bool choose_split(const Schedule *schedule, int index, GError **error) {
    Job *job = schedule_job(schedule, index);
    int best_axis = NOT_SPLIT;
    double best_cost = INFINITY;
    for (job->split_axis = NOT_SPLIT; job->split_axis < job->task->space.rank; job->split_axis++) {
        if (job->split_axis != NOT_SPLIT && job->task->space.extents[job->split_axis] == 1)
            continue;
        double cost = 0;
        if (!cost_of_split(schedule, index, &cost, error))
            return false;
        if (cost < best_cost) {
            best_cost = cost;
            best_axis = job->split_axis;
        }
    }
    job->split_axis = best_axis;
    return true;
}

static void send_needs(Schedule *schedule, Job *job) {
    g_autoptr(GArray) needs = needs_of(schedule, job);
    for (guint index = 0; index < needs->len; index++) {
        const Need *need = &g_array_index(needs, Need, index);
        Operand part = slices_of(need->holding, need->first, need->end);
        int64_t bytes = 0;
        Parcel parcel = {packing_transfer(&part, &bytes), need->holding->core, need->receivers};
        /* Each parcel has its own place, as a slower core may still be reading an earlier one. */
        parcel.transfer.far = ISA_EXTERNAL_BASE + schedule->external_bytes;
        schedule->external_bytes += bytes;
        g_array_append_val(job->parcels, parcel);
        for (int core = 0; core < schedule->cores; core++) {
            if (need->receivers >> core & 1) {
                need->holding->sent[core].first = (int32_t)need->first;
                need->holding->sent[core].end = (int32_t)need->end;
            }
        }
    }
}

static void note_holdings(const Schedule *schedule, const Job *job) {
    Buffer *buffer = job->task->output.buffer;
    Box box;
    if (job->split_axis == NOT_SPLIT || !buffer->resident)
        return;
    for (int core = 0; core < schedule->cores && job_share(schedule, job, core, &box); core++) {
        Holding holding = {.part = piece_of(job->task, &box).output, .core = core};
        holding.axis = outermost_axis(&holding.part);
        g_array_append_val(buffer->holdings, holding);
    }
}

static bool is_shared(const Buffer *buffer) {
    return buffer->kind == BUFFER_ACTIVATION && !buffer->resident;
}

static bool touches_shared_memory(const Task *task) {
    bool touches = is_shared(task->output.buffer);
    for (int input = 0; input < task->input_count; input++)
        touches |= is_shared(task->inputs[input].buffer);
    return touches;
}

bool share_jobs(Schedule *schedule, GError **error) {
    for (guint index = 0; index < schedule->buffers->len; index++)
        g_array_set_size(((Buffer *)g_ptr_array_index(schedule->buffers, index))->holdings, 0);
    for (int index = 0; index < (int)schedule->jobs->len; index++) {
        Job *job = schedule_job(schedule, index);
        job->split_axis = NOT_SPLIT;
        g_array_set_size(job->parcels, 0);
        if (schedule->cores == 1)
            continue;
        if (!choose_split(schedule, index, error))
            return false;
        send_needs(schedule, job);
        note_holdings(schedule, job);
        job->needs_barrier = job->parcels->len > 0 || touches_shared_memory(job->task);
    }
    return true;
}
