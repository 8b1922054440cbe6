/* Bodies and transfers know their own cycles. What is added here is how they overlap, and the
 * scalar instructions and instruction fills between them. */
#include "compiler/tile/cost.h"

#include "compiler/tile/hazard.h"
#include "isa/integer.h"
#include "isa/timing.h"

enum {
    BYTES_PER_INSTRUCTION = 5, /* most scalar ones take 4, and those with an address 8 */
    START_INSTRUCTIONS = 3,    /* two addresses, and the start */
    SHIFT_INSTRUCTIONS = 22,
    SHIFT_START_CYCLES = 14,
    SHIFT_CYCLES = 7, /* for four words: a load, its latency, four moves and a store */
};

Timeline timeline_new(const TileProgram *program) {
    Timeline timeline = {.machine = program->machine, .sharers = program->sharers};
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        timeline.engines[engine].flights = g_array_new(FALSE, FALSE, sizeof(Flight));
    return timeline;
}

void timeline_clear(Timeline *timeline) {
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        g_array_unref(timeline->engines[engine].flights);
}

int64_t timeline_end(const Timeline *timeline) {
    int64_t end = timeline->now;
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        end = MAX(end, timeline->engines[engine].free_cycle);
    return end;
}

static Flight *flight_at(const EngineClock *clock, guint index) {
    return &g_array_index(clock->flights, Flight, index);
}

/* When at most `unfinished` hardware transfers are left, as far as that is still to come. */
static int64_t drained_cycle(const Timeline *timeline, const EngineClock *clock,
                             int64_t unfinished) {
    int64_t awaited = clock->started - unfinished;
    for (guint index = clock->flights->len; index-- > clock->first;) {
        const Flight *flight = flight_at(clock, index);
        const Burst *burst = &flight->shape->burst;
        if (flight->started - burst->queued < awaited)
            return flight->end_cycle -
                   (flight->started - awaited) *
                       burst_shared_cycles(timeline->machine, burst, timeline->sharers) /
                       burst->queued;
    }
    return 0;
}

static void run_wait(Timeline *timeline, Wait wait) {
    EngineClock *clock = &timeline->engines[wait.engine];
    timeline->now = MAX(timeline->now + 1, drained_cycle(timeline, clock, wait.unfinished) + 1);
    while (clock->first < clock->flights->len &&
           flight_at(clock, clock->first)->started <= clock->started - wait.unfinished)
        clock->first++;
    if (clock->first == clock->flights->len)
        g_array_set_size(clock->flights, clock->first = 0);
}

/* The fields that an engine must be given anew. */
static int changed_fields(const Shape *held, const Shape *wanted) {
    static const Transfer reset = {0};
    const Transfer *from = held ? &held->burst.transfer : &reset, *to = &wanted->burst.transfer;
    int fields = from->bytes != to->bytes;
    for (int axis = 0; held != wanted && axis < ISA_DMA_OUTER_DIMENSIONS; axis++) {
        const TransferAxis *one = &from->axes[axis], *other = &to->axes[axis];
        if (axis >= to->rank)
            fields += axis < from->rank;
        else
            fields += (axis >= from->rank || one->count != other->count) +
                      (one->near_stride != other->near_stride) +
                      (one->far_stride != other->far_stride);
    }
    return fields;
}

static int run_copy(Timeline *timeline, const Statement *copy) {
    const Burst *burst = &copy->shape->burst;
    EngineClock *clock = &timeline->engines[burst->transfer.engine];
    if (!burst->queued)
        return 0;
    int looped_axes = MAX(burst->transfer.rank - ISA_DMA_OUTER_DIMENSIONS, 0);
    int instructions = START_INSTRUCTIONS + changed_fields(clock->shape, copy->shape);
    timeline->now += instructions;
    clock->shape = copy->shape;
    clock->started += burst->queued;
    clock->free_cycle = MAX(clock->free_cycle, timeline->now) +
                        burst_shared_cycles(timeline->machine, burst, timeline->sharers);
    Flight flight = {copy->shape,
                     {copy->references[NEAR], copy->references[FAR]},
                     clock->free_cycle,
                     clock->started};
    g_array_append_val(clock->flights, flight);
    /* The pipeline stands still until the last of them has a place in the queue. */
    timeline->now = MAX(timeline->now + (looped_axes ? burst->queued * START_INSTRUCTIONS : 0),
                        drained_cycle(timeline, clock, timeline->machine->dma_queue_depth));
    return instructions + looped_axes * 2 * START_INSTRUCTIONS;
}

int64_t statement_cycles(const Statement *instance) {
    if (instance->kind == STATEMENT_CALL)
        return instance->body->cycles;
    if (instance->kind != STATEMENT_SHIFT)
        return 0;
    const Shift *shift = instance->shift;
    return SHIFT_START_CYCLES +
           shift->count * (divide_up(shift->run_bytes, 4L * WORD_BYTES) * SHIFT_CYCLES + 1);
}

/* An address in LRM takes one instruction, and any other two. */
static int argument_instructions(const Statement *call) {
    int instructions = 0;
    for (int index = 0; index < call->reference_count; index++)
        instructions += call->references[index].buffer->memory == MEMORY_LRM ? 1 : 2;
    return instructions;
}

int timeline_run(Timeline *timeline, const Statement *instance) {
    switch (instance->kind) {
    case STATEMENT_COPY: return run_copy(timeline, instance);
    case STATEMENT_WAIT: run_wait(timeline, instance->wait); return 1;
    case STATEMENT_CALL:
        timeline->now += argument_instructions(instance) + statement_cycles(instance);
        return argument_instructions(instance) + 1;
    case STATEMENT_SHIFT: timeline->now += statement_cycles(instance); return SHIFT_INSTRUCTIONS;
    case STATEMENT_BARRIER: timeline->now += timeline->machine->barrier_cycles; return 1;
    default: timeline->now++; return 1;
    }
}

const Flight *timeline_rival(const Timeline *timeline, IsaEngine engine,
                             const Statement *instance) {
    /* An engine keeps its own transfers in order. */
    if (instance->kind == STATEMENT_COPY && instance->shape->transfer.engine == engine)
        return NULL;
    const EngineClock *clock = &timeline->engines[engine];
    for (guint index = clock->flights->len; index-- > clock->first;) {
        Flight *flight = flight_at(clock, index);
        Statement copy = {STATEMENT_COPY, SIDES, flight->references, .shape = flight->shape};
        if (statements_conflict(&copy, instance))
            return flight;
    }
    return NULL;
}

bool timeline_has_room(const Timeline *timeline, const Shape *shape) {
    int64_t others = MAX(timeline->machine->dma_queue_depth - shape->burst.queued, 0);
    return drained_cycle(timeline, &timeline->engines[shape->transfer.engine], others) <=
           timeline->now;
}

typedef struct {
    Timeline timeline;
    GHashTable *fetched; /* statements, and each body with the statement that first called it */
    int64_t code_bytes;
    bool shares_lines; /* with code that it does not see */
    int region;
    int64_t *region_cycles;
} Costing;

/* A fill goes before the read engine on the link. */
static void fetch_code(Costing *costing, int64_t bytes) {
    Timeline *timeline = &costing->timeline;
    const GpnpuMachine *machine = timeline->machine;
    int64_t lines = divide_up(costing->code_bytes + bytes, machine->icache_line_size) -
                    divide_up(costing->code_bytes, machine->icache_line_size);
    costing->code_bytes += bytes;
    if (costing->shares_lines || lines == 0)
        return;
    int64_t on_link = isa_external_link_cycles(
        machine, ISA_ENGINE_READ, lines * machine->icache_line_size, timeline->sharers);
    EngineClock *reads = &timeline->engines[ISA_ENGINE_READ];
    int64_t start = timeline->now + lines * machine->icache_miss_cycles;
    for (guint index = reads->first; index < reads->flights->len; index++)
        flight_at(reads, index)->end_cycle +=
            flight_at(reads, index)->end_cycle > start ? on_link : 0;
    reads->free_cycle += reads->free_cycle > start ? on_link : 0;
    timeline->now = start + on_link;
}

/* A body that several statements call is a routine, which takes a jump each way. */
static void fetch_body(Costing *costing, const Statement *source) {
    const Statement *first = g_hash_table_lookup(costing->fetched, source->body);
    if (!first) {
        g_hash_table_insert(costing->fetched, (Body *)source->body, (Statement *)source);
        fetch_code(costing, source->body->code_bytes);
    } else {
        costing->timeline.now += 2L * costing->timeline.machine->branch_cycles;
    }
}

static void cost_instance(void *user, const Statement *instance, const Statement *source) {
    Costing *costing = user;
    int64_t before = costing->timeline.now;
    if (instance->kind == STATEMENT_REGION)
        costing->region = instance->region;
    if (instance->kind == STATEMENT_CALL)
        fetch_body(costing, source);
    int instructions = timeline_run(&costing->timeline, instance);
    if (g_hash_table_add(costing->fetched, (Statement *)source))
        fetch_code(costing, (int64_t)instructions * BYTES_PER_INSTRUCTION);
    if (costing->region_cycles)
        costing->region_cycles[costing->region] += costing->timeline.now - before;
}

static int64_t run_costing(Costing *costing, TileProgram *program, int core) {
    g_autoptr(GHashTable) fetched = g_hash_table_new(NULL, NULL);
    costing->timeline = timeline_new(program);
    costing->fetched = fetched;
    statements_run(program, program->cores[core], cost_instance, costing);
    const int64_t end = timeline_end(&costing->timeline);
    if (costing->region_cycles)
        costing->region_cycles[costing->region] += end - costing->timeline.now;
    timeline_clear(&costing->timeline);
    return end;
}

int64_t cost_of_core(TileProgram *program, int core, int64_t *region_cycles) {
    Costing costing = {0};
    costing.region_cycles = region_cycles;
    return run_costing(&costing, program, core);
}

int64_t cost_of_part(TileProgram *program) {
    const GpnpuMachine *machine = program->machine;
    Costing costing = {.shares_lines = true};
    int64_t cycles = run_costing(&costing, program, 0);
    int64_t line_cycles =
        machine->icache_miss_cycles +
        isa_external_link_cycles(machine, ISA_ENGINE_READ, machine->icache_line_size, 1);
    return cycles + costing.code_bytes * line_cycles / machine->icache_line_size;
}
