/* Writes one core's code: its steps in order, with the external DMA that serves them.
 *
 * All that the steps need from outside is one list of requests, which the read engine works through
 * in order. Before each step's kernel starts, the list is advanced as far as there is room in OCM
 * and, by the predicted cycles, in the engine's queue. So weights arrive behind earlier layers. */
#include "compiler/code/finish.h"
#include "compiler/schedule/plan.h"
#include "compiler/schedule/space.h"

enum {
    FURTHEST_AHEAD = 256,       /* requests */
    SHARED_CHUNK_BYTES = 16384, /* short enough that a parcel never waits long behind one */
};

/* OCM for a step's staging, or for the constants of one or more steps in a row. So that neither
 * splinters the other's room, a job stages in even slots from the bottom up, and its constants go
 * from the top down, clear of the slots that it needs. */
typedef struct {
    int64_t bytes, address; /* 0 until it has one */
    int64_t pitch_bytes;    /* of the slots, or 0 for constants */
    int64_t floor_bytes;    /* below constants */
    int last_step;
} Area;

typedef struct {
    int step;
    Area *area;        /* NULL where `near` is a whole address */
    Transfer transfer; /* of 0 bytes where only the area is wanted */
    bool is_ready;     /* no job makes what it reads */
} Request;

typedef struct {
    Area *constants, *staging;
    int64_t reads_by_now, writes_by_now; /* transfers started, up to and with its own */
    int64_t arrival;                     /* the predicted cycle by which its reads have ended */
} StepState;

typedef struct {
    Schedule *schedule;
    int core;
    const GArray *steps;
    StepState *states;
    GPtrArray *areas;
    GArray *requests;
    guint next_request;
    Space space;
    GQueue writing; /* steps, as pointers to their states, whose staging the write engine has */

    Builder *builder;                                     /* of the current step */
    int64_t reads, reads_awaited, writes, writes_awaited; /* counts of transfers */
    int64_t now;                                          /* the predicted cycle */
    GArray *read_ends; /* int64_t: the predicted end of each transfer */
} Stream;

static const Step *step_at(const Stream *stream, int index) {
    return &g_array_index(stream->steps, Step, index);
}

static Area *new_area(Stream *stream, int64_t bytes) {
    Area *area = g_new0(Area, 1);
    area->bytes = bytes;
    g_ptr_array_add(stream->areas, area);
    return area;
}

static void request_constants(Stream *stream, int index, int64_t slots_bytes) {
    GBytes *constants = step_at(stream, index)->constants;
    GBytes *before = index > 0 ? step_at(stream, index - 1)->constants : NULL;
    int64_t bytes = (int64_t)g_bytes_get_size(constants);
    bool is_shared = before && g_bytes_equal(before, constants) &&
                     step_at(stream, index - 1)->job == step_at(stream, index)->job;
    Area *area = is_shared ? stream->states[index - 1].constants : new_area(stream, bytes);
    int64_t room_bytes = stream->space.end - stream->space.start;
    area->floor_bytes = MIN(slots_bytes, room_bytes - round_up(bytes, SPACE_ALIGNMENT));
    area->last_step = index;
    stream->states[index].constants = area;
    if (is_shared)
        return;
    int64_t address = place_constant(stream->schedule, constants);
    int64_t chunk = stream->schedule->cores > 1 ? SHARED_CHUNK_BYTES : bytes;
    for (int64_t done = 0; done < bytes; done += chunk) {
        Request request = {index,
                           area,
                           {.engine = ISA_ENGINE_READ,
                            .near = done,
                            .far = address + done,
                            .bytes = MIN(chunk, bytes - done)},
                           .is_ready = true};
        g_array_append_val(stream->requests, request);
    }
}

static void list_requests(Stream *stream, int index, int64_t slot_bytes, int slots) {
    const Step *step = step_at(stream, index);
    StepState *state = &stream->states[index];
    if (step->constants)
        request_constants(stream, index, slots * slot_bytes);
    if (step->staging_bytes > 0) {
        state->staging = new_area(stream, step->staging_bytes);
        state->staging->pitch_bytes = slots > 1 ? slot_bytes : SPACE_ALIGNMENT;
        Request room = {.step = index, .area = state->staging, .is_ready = true};
        g_array_append_val(stream->requests, room);
    }
    for (int read = 0; read < step->read_count; read++) {
        Request request = {index, state->staging, step->reads[read], step->reads_are_ready};
        g_array_append_val(stream->requests, request);
    }
}

/* Returns the first step of the next job. */
static int list_job_requests(Stream *stream, int first) {
    const Step *step = step_at(stream, first);
    int end = first;
    int64_t slot_bytes = 0;
    for (; end < (int)stream->steps->len && step_at(stream, end)->job == step->job; end++)
        slot_bytes = MAX(slot_bytes, step_at(stream, end)->staging_bytes);
    int slots = MIN(end - first, 1 + (step->read_count > 0) + (step->write.bytes > 0));
    for (int index = first; index < end; index++)
        list_requests(stream, index, slot_bytes, slots);
    return end;
}

static void release(Stream *stream, Area *area) {
    if (area && area->address) {
        space_give_back(&stream->space, area->address);
        area->address = 0;
    }
}

/* Waits until only the writes after the first `count` may be unfinished. */
static void await_writes(Stream *stream, int64_t count) {
    if (count > stream->writes_awaited) {
        builder_wait(stream->builder, ISA_ENGINE_WRITE, (int)(stream->writes - count));
        stream->writes_awaited = count;
    }
    for (StepState *oldest;
         (oldest = g_queue_peek_head(&stream->writing)) && oldest->writes_by_now <= count;
         g_queue_pop_head(&stream->writing))
        release(stream, oldest->staging);
}

static int64_t engine_free_at(const Stream *stream) {
    guint count = stream->read_ends->len;
    return MAX(stream->now, count ? g_array_index(stream->read_ends, int64_t, count - 1) : 0);
}

static void start_read(Stream *stream, const Transfer *transfer) {
    if (transfer->bytes == 0)
        return;
    int64_t end = engine_free_at(stream) + shared_link_cycles(stream->schedule, transfer);
    g_array_append_val(stream->read_ends, end);
    stream->reads += builder_transfer(stream->builder, transfer);
}

/* False where there is no room for it yet. */
static bool issue_next_request(Stream *stream) {
    const Request *request = &g_array_index(stream->requests, Request, stream->next_request);
    Area *area = request->area;
    if (area && !area->address) {
        int64_t address = area->pitch_bytes
                              ? space_take(&stream->space, area->bytes, area->pitch_bytes)
                              : space_take_high(&stream->space, area->bytes, area->floor_bytes);
        if (address == SPACE_FULL)
            return false;
        area->address = address;
    }
    Transfer transfer = request->transfer;
    transfer.near += area ? area->address : 0;
    start_read(stream, &transfer);
    stream->states[request->step].reads_by_now = stream->reads;
    stream->states[request->step].arrival = engine_free_at(stream);
    stream->next_request++;
    return true;
}

static const Request *next_request(const Stream *stream) {
    if (stream->next_request == stream->requests->len)
        return NULL;
    return &g_array_index(stream->requests, Request, stream->next_request);
}

/* Issues what is left of the step's own requests, and waits for them all. */
static void await_reads(Stream *stream, int index) {
    StepState *state = &stream->states[index];
    while (next_request(stream) && next_request(stream)->step == index) {
        if (issue_next_request(stream))
            continue;
        /* Only earlier steps' staging can be in its way. */
        g_assert(stream->writing.length > 0);
        await_writes(stream, stream->writes);
    }
    if (state->reads_by_now > stream->reads_awaited) {
        builder_wait(stream->builder, ISA_ENGINE_READ, (int)(stream->reads - state->reads_by_now));
        stream->reads_awaited = state->reads_by_now;
    }
    stream->now = MAX(stream->now, state->arrival);
}

static bool queue_has_room(const Stream *stream) {
    guint depth = (guint)stream->schedule->machine->dma_queue_depth, count = stream->read_ends->len;
    return count < depth || g_array_index(stream->read_ends, int64_t, count - depth) <= stream->now;
}

static void prefetch(Stream *stream, int index) {
    const Step *step = step_at(stream, index);
    for (const Request *request; (request = next_request(stream));) {
        bool is_ready = request->is_ready ||
                        (request->area && step_at(stream, request->step)->job == step->job);
        /* Going further ahead than keeps the engine busy could only delay a more urgent read. */
        bool is_due = request->step == index + 1 ||
                      engine_free_at(stream) < stream->now + step->cycles * 5 / 4;
        if (!is_ready || !is_due || !queue_has_room(stream) ||
            stream->reads - stream->reads_awaited > FURTHEST_AHEAD || !issue_next_request(stream))
            return;
    }
}

static void exchange(Stream *stream, const Job *job) {
    for (guint index = 0; index < job->parcels->len; index++) {
        const Parcel *parcel = &g_array_index(job->parcels, Parcel, index);
        if (parcel->sender == stream->core) {
            stream->writes += builder_transfer(stream->builder, &parcel->transfer);
            stream->now += shared_link_cycles(stream->schedule, &parcel->transfer);
        }
    }
    await_writes(stream, stream->writes);
    if (job->needs_barrier) {
        builder_emit(stream->builder, (IsaInstruction){.opcode = ISA_BARRIER});
        stream->now += stream->schedule->machine->barrier_cycles;
    }
    int64_t before = stream->reads;
    for (guint index = 0; index < job->parcels->len; index++) {
        const Parcel *parcel = &g_array_index(job->parcels, Parcel, index);
        Transfer transfer = parcel->transfer;
        transfer.engine = ISA_ENGINE_READ;
        if (parcel->receivers >> stream->core & 1)
            start_read(stream, &transfer);
    }
    if (stream->reads > before) {
        builder_wait(stream->builder, ISA_ENGINE_READ, 0);
        stream->reads_awaited = stream->reads;
        stream->now = engine_free_at(stream);
    }
}

/* Starts to write a new buffer's padding. Returns whether the store engine does it. */
static bool start_fills(Stream *stream, const Buffer *buffer) {
    for (guint index = 0; index < buffer->fills->len; index++) {
        Transfer fill = g_array_index(buffer->fills, Transfer, index);
        if (buffer->resident) {
            fill.engine = ISA_ENGINE_STORE;
            fill.far += buffer->address;
            transfer_spread_fill(stream->schedule->machine, &fill);
            builder_transfer(stream->builder, &fill);
        } else if (stream->core == 0) {
            aim_at_buffer(&fill, stream->schedule, buffer, ISA_ENGINE_WRITE);
            stream->writes += builder_transfer(stream->builder, &fill);
        }
    }
    return buffer->resident && buffer->fills->len > 0;
}

static void finish_step(Stream *stream, int index) {
    const Step *step = step_at(stream, index);
    StepState *state = &stream->states[index];
    if (state->constants && state->constants->last_step == index)
        release(stream, state->constants);
    if (step->write.bytes == 0) {
        release(stream, state->staging);
        return;
    }
    Transfer write = step->write;
    write.near += state->staging ? state->staging->address : 0;
    /* The write before this one has had all of this step in which to end. */
    await_writes(stream, stream->writes);
    stream->writes += builder_transfer(stream->builder, &write);
    state->writes_by_now = stream->writes;
    g_queue_push_tail(&stream->writing, state);
    if (!(stream->schedule->options.tuning & TUNE_PREFETCH))
        await_writes(stream, stream->writes);
}

static void account(const Stream *stream, const Step *step, const Job *job) {
    GpnpuRegion *region = gpnpu_program_region(stream->schedule->program, (size_t)job->region);
    if (stream->core == 0)
        region->predicted_cycles += step->cycles;
    region->lrm_bytes = MAX(region->lrm_bytes, step->lrm_bytes);
    region->ocm_bytes = MAX(region->ocm_bytes, job->resident_bytes + stream->space.used_bytes);
}

static void write_step(Stream *stream, int index) {
    const Step *step = step_at(stream, index);
    const StepState *state = &stream->states[index];
    const Job *job = schedule_job(stream->schedule, step->job);
    Builder *builder = stream->builder;
    builder->region = job->region;
    bool begins_job = index == 0 || step_at(stream, index - 1)->job != step->job;
    if (begins_job || job->subregions->len > 0)
        builder_region(builder, NULL);
    bool fills = false;
    if (begins_job) {
        exchange(stream, job);
        const Buffer *output = job->task->output.buffer;
        fills = output->first_job == step->job && start_fills(stream, output);
    }
    await_reads(stream, index);
    if (stream->schedule->options.tuning & TUNE_PREFETCH)
        prefetch(stream, index);
    account(stream, step, job);
    builder->constants_address = state->constants ? state->constants->address : 0;
    if (step->runs_kernel)
        step_emit(step, builder, state->staging ? state->staging->address : 0);
    if (fills)
        builder_wait(builder, ISA_ENGINE_STORE, 0);
    stream->now += step->cycles;
    finish_step(stream, index);
}

void write_exit(Builder *builder) {
    builder_add(builder, ISA_A0, 0, 0);
    builder_add(builder, ISA_A7, 0, ISA_CALL_EXIT);
    builder_emit(builder, (IsaInstruction){.opcode = ISA_ECALL});
}

/* Each step has a builder of its own, and so has the exit. */
static bool write_steps(Stream *stream, GByteArray *code, GError **error) {
    const Schedule *schedule = stream->schedule;
    DmaFields fields = dma_fields_at_reset();
    for (int index = 0; index < (int)stream->steps->len; index++) {
        g_autoptr(Builder) builder = builder_new(schedule->machine, schedule->options.tuning);
        stream->builder = builder;
        write_step(stream, index);
        const Job *job = schedule_job(schedule, step_at(stream, index)->job);
        if (!builder_finish(builder, &fields, code, error))
            return job_blame(job, error);
        /* What every core computes alike is counted once. */
        if (stream->core == 0 || job->split_axis != NOT_SPLIT)
            describe_watches(stream->schedule, builder);
    }
    g_autoptr(Builder) builder = builder_new(schedule->machine, schedule->options.tuning);
    stream->builder = builder;
    await_writes(stream, stream->writes);
    write_exit(builder);
    return builder_finish(builder, &fields, code, error);
}

bool write_stream(Schedule *schedule, int core, const GArray *steps, GByteArray *code,
                  GError **error) {
    g_autofree StepState *states = g_new0(StepState, steps->len + 1);
    g_autoptr(GPtrArray) areas = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) requests = g_array_new(FALSE, FALSE, sizeof(Request));
    g_autoptr(GArray) read_ends = g_array_new(FALSE, FALSE, sizeof(int64_t));
    Stream stream = {.schedule = schedule,
                     .core = core,
                     .steps = steps,
                     .states = states,
                     .areas = areas,
                     .requests = requests,
                     .read_ends = read_ends,
                     .space = space_over(ISA_OCM_BASE + schedule->resident_bytes,
                                         ISA_OCM_BASE + schedule->machine->ocm_size)};
    for (int index = 0; index < (int)steps->len;)
        index = list_job_requests(&stream, index);

    int64_t code_start = code->len;
    bool written = write_steps(&stream, code, error);
    int64_t cycles = stream.now + fetch_cycles_of(schedule, code->len - code_start);
    schedule->predicted_cycles = MAX(schedule->predicted_cycles, cycles);
    g_queue_clear(&stream.writing);
    space_clear(&stream.space);
    return written;
}
