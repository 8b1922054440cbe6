/* The one pipeliner, for every kernel and all four engines.
 *
 * It goes through the instances of a core's statements with the cost model's clock. Before each
 * body runs, it starts the next loads, reads and writes, each in their own order, for as long as
 * nothing that is still to run conflicts with them and they would not hold up the pipeline. So a
 * second slot makes a double buffer, the next layer's weights come behind this one's work, and free
 * OCM is filled as far ahead as it reaches. Each statement waits only for the copies that touch its
 * own bytes. What repeats is then rolled into loops again. */
#include "compiler/schedule/instances.h"
#include "compiler/schedule/passes.h"
#include "compiler/tile/cost.h"
#include "compiler/tile/hazard.h"
#include "isa/timing.h"

enum {
    MOST_UNFINISHED = 255, /* that a wait can say */
    LOAD_REACH = 48,       /* instances; a load has at most two slots to get ahead by */
};

/* A copy that may start early. */
typedef struct {
    guint index;
    guint earliest; /* the first instance that it may go before */
    /* Of a read: the pipeline's cycles from its first use on, and the most that the link and then
     * the pipeline still need, counted from its start. */
    int64_t cycles_after, tail_cycles;
} Move;

typedef struct {
    TileProgram *program;
    GArray *instances, *result;
    bool *is_issued;
    int64_t *cycles_from; /* the pipeline's own, from each instance to the end */
    GArray *moves[ISA_ENGINE_COUNT];
    guint next_move[ISA_ENGINE_COUNT];
    Timeline timeline;
    bool is_between_loops; /* no body has run since the region began */
} Pipeliner;

static const Statement *instance_at(const Pipeliner *pipeliner, guint index) {
    return statement_at(pipeliner->instances, index);
}

/* The first instance from `floor` on after which none conflicts with this one. Reads keep their
 * order anyway. */
static guint earliest_place(const Pipeliner *pipeliner, guint index, guint floor) {
    const Statement *copy = instance_at(pipeliner, index);
    for (; index > floor; index--) {
        const Statement *earlier = instance_at(pipeliner, index - 1);
        bool both_read =
            engine_of(copy) == ISA_ENGINE_READ && engine_of(earlier) == ISA_ENGINE_READ;
        if (!both_read && statements_conflict(earlier, copy))
            break;
    }
    return index;
}

/* When each part of OCM was last some other buffer's, which spares a search through all that went
 * before. */
typedef struct {
    guint *free_from; /* by BUFFER_ALIGNMENT bytes */
    GHashTable *first_uses, *last_uses;
    guint fence, last_write; /* the instances after the latest of each */
} History;

static Span granules_of(const Buffer *buffer, Span span) {
    int64_t start = buffer->address - ISA_OCM_BASE;
    return (Span){(start + span.start) / BUFFER_ALIGNMENT,
                  (start + span.end - 1) / BUFFER_ALIGNMENT + 1};
}

static void note_history(History *history, const Statement *instance, guint index) {
    history->fence = instance->kind == STATEMENT_WARM ? index + 1 : history->fence;
    if (instance->kind == STATEMENT_BARRIER || engine_of(instance) == ISA_ENGINE_WRITE)
        history->last_write = index + 1;
    for (int which = 0; which < instance->reference_count; which++) {
        Buffer *buffer = instance->references[which].buffer;
        if (!buffer || buffer->memory != MEMORY_OCM)
            continue;
        if (!g_hash_table_contains(history->first_uses, buffer))
            g_hash_table_insert(history->first_uses, buffer, GUINT_TO_POINTER(index));
        Span own = granules_of(buffer, (Span){0, buffer_all_bytes(buffer)});
        if (GPOINTER_TO_UINT(g_hash_table_lookup(history->last_uses, buffer)) == index)
            for (int64_t granule = own.start; granule < own.end; granule++)
                history->free_from[granule] = index + 1;
    }
}

static guint earliest_read(const Pipeliner *pipeliner, const History *history, guint index) {
    const Statement *read = instance_at(pipeliner, index);
    const Buffer *near = read->references[NEAR].buffer, *far = read->references[FAR].buffer;
    guint earliest = history->fence, searched = index;
    Span own = granules_of(near, statement_span(read, NEAR));
    for (int64_t granule = own.start; granule < own.end; granule++)
        earliest = MAX(earliest, history->free_from[granule]);
    void *first = NULL;
    if (g_hash_table_lookup_extended(history->first_uses, near, NULL, &first))
        searched = GPOINTER_TO_UINT(first);
    if (far->role != ROLE_CONSTANT && history->last_write > 0)
        searched = 0;
    guint floor = MAX(searched, index - MIN(index, SEARCH_REACH));
    guint place = earliest_place(pipeliner, index, floor);
    return MAX(earliest, place > searched ? place : 0);
}

static int64_t flow_cycles(const Pipeliner *pipeliner, const Statement *copy) {
    const GpnpuMachine *machine = pipeliner->program->machine;
    return burst_shared_cycles(machine, &copy->shape->burst, pipeliner->program->sharers) -
           machine->ext_start_cycles;
}

static void list_reads(Pipeliner *pipeliner) {
    g_autofree guint *free_from =
        g_new0(guint, (size_t)pipeliner->program->machine->ocm_size / BUFFER_ALIGNMENT + 1);
    g_autoptr(GHashTable) first_uses = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) last_uses = g_hash_table_new(NULL, NULL);
    History history = {free_from, first_uses, last_uses, 0, 0};
    for (guint index = 0; index < pipeliner->instances->len; index++)
        for (int which = 0; which < instance_at(pipeliner, index)->reference_count; which++)
            g_hash_table_insert(last_uses, instance_at(pipeliner, index)->references[which].buffer,
                                GUINT_TO_POINTER(index));
    GArray *moves = pipeliner->moves[ISA_ENGINE_READ];
    for (guint index = 0; index < pipeliner->instances->len; index++) {
        if (engine_of(instance_at(pipeliner, index)) == ISA_ENGINE_READ) {
            Move move = {index, earliest_read(pipeliner, &history, index),
                         pipeliner->cycles_from[first_conflict(pipeliner->instances, index)], 0};
            g_array_append_val(moves, move);
        }
        note_history(&history, instance_at(pipeliner, index), index);
    }
    int64_t tail_cycles = 0;
    for (guint place = moves->len; place-- > 0;) {
        Move *move = &g_array_index(moves, Move, place);
        move->tail_cycles = tail_cycles =
            flow_cycles(pipeliner, instance_at(pipeliner, move->index)) +
            MAX(tail_cycles, move->cycles_after);
    }
}

/* The longest chain from each instance on, were all reads free. An engine's copies follow each
 * other, and within a region they overlap the bodies. */
static void count_cycles_from(Pipeliner *pipeliner) {
    int64_t bodies = 0, loads = 0, stores = 0, writes = 0;
    for (guint index = pipeliner->instances->len; index-- > 0;) {
        const Statement *instance = instance_at(pipeliner, index);
        switch (engine_of(instance)) {
        case ISA_ENGINE_LOAD: loads = MAX(loads, bodies) + instance->shape->burst.cycles; break;
        case ISA_ENGINE_STORE: stores += instance->shape->burst.cycles; break;
        case ISA_ENGINE_WRITE: writes += flow_cycles(pipeliner, instance); break;
        default: bodies = MAX(bodies, MAX(stores, writes)) + statement_cycles(instance);
        }
        if (instance->kind == STATEMENT_REGION)
            bodies = stores = MAX(bodies, loads);
        pipeliner->cycles_from[index] = MAX(bodies, loads);
    }
}

static int by_earliest(const void *first, const void *second) {
    const Move *one = first, *other = second;
    return (one->earliest > other->earliest) - (one->earliest < other->earliest);
}

/* Writes go in the order that their bytes are ready. */
static void list_moves(Pipeliner *pipeliner, unsigned tuning) {
    bool reads = false;
    for (guint index = 0; index < pipeliner->instances->len; index++) {
        int engine = engine_of(instance_at(pipeliner, index));
        Move move = {.index = index};
        reads |= engine == ISA_ENGINE_READ;
        if (engine == ISA_ENGINE_LOAD && tuning & TUNE_DOUBLE_BUFFER)
            move.earliest = index - MIN(index, LOAD_REACH);
        else if (engine == ISA_ENGINE_WRITE && tuning & TUNE_PREFETCH)
            move.earliest = earliest_place(pipeliner, index, index - MIN(index, SEARCH_REACH));
        else
            continue;
        g_array_append_val(pipeliner->moves[engine], move);
    }
    g_array_sort(pipeliner->moves[ISA_ENGINE_WRITE], by_earliest);
    if (reads && tuning & TUNE_PREFETCH) {
        count_cycles_from(pipeliner);
        list_reads(pipeliner);
    }
}

static void emit(Pipeliner *pipeliner, Statement statement) {
    timeline_run(&pipeliner->timeline, &statement);
    statements_add(pipeliner->result, statement);
}

static void wait_for_rivals(Pipeliner *pipeliner, const Statement *instance) {
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        const Flight *rival = timeline_rival(&pipeliner->timeline, engine, instance);
        int64_t later = rival ? pipeliner->timeline.engines[engine].started - rival->started : 0;
        if (rival)
            emit(pipeliner,
                 (Statement){STATEMENT_WAIT, .wait = {engine, (int)MIN(later, MOST_UNFINISHED)}});
    }
}

/* When the copies that it conflicts with will have ended. */
static int64_t ready_cycle(const Pipeliner *pipeliner, const Statement *instance) {
    int64_t cycle = pipeliner->timeline.now;
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        const Flight *rival = timeline_rival(&pipeliner->timeline, engine, instance);
        cycle = rival ? MAX(cycle, rival->end_cycle) : cycle;
    }
    return cycle;
}

static bool would_stall(const Pipeliner *pipeliner, const Statement *instance) {
    return ready_cycle(pipeliner, instance) > pipeliner->timeline.now ||
           (instance->kind == STATEMENT_COPY &&
            !timeline_has_room(&pipeliner->timeline, instance->shape));
}

/* The engine's next copy that has not started, or NULL. */
static const Move *next_move(Pipeliner *pipeliner, IsaEngine engine) {
    const GArray *moves = pipeliner->moves[engine];
    guint *next = &pipeliner->next_move[engine];
    while (*next < moves->len && pipeliner->is_issued[g_array_index(moves, Move, *next).index])
        ++*next;
    return *next < moves->len ? &g_array_index(moves, Move, *next) : NULL;
}

/* Whether it may go before instance `now`. A load's conflicts are few and near, and may have
 * started early themselves, so they are looked for only here. */
static bool is_ready(const Pipeliner *pipeliner, const Move *move, guint now) {
    const Statement *copy = instance_at(pipeliner, move->index);
    if (move->earliest > now)
        return false;
    for (guint index = now; engine_of(copy) == ISA_ENGINE_LOAD && index < move->index; index++)
        if (!pipeliner->is_issued[index] &&
            statements_conflict(instance_at(pipeliner, index), copy))
            return false;
    return true;
}

/* The address at which a copy of one run starts on a side. */
static int64_t start_address(const Statement *copy, int side) {
    return copy->references[side].buffer->address + copy->references[side].offset;
}

/* Whether `next` is one run that starts, on both sides, where `bytes` from the start of `first`
 * end. */
static bool runs_on(const Statement *first, int64_t bytes, const Statement *next) {
    const Buffer *one = first->references[FAR].buffer, *other = next->references[FAR].buffer;
    return first->shape->transfer.rank == 0 && next->shape->transfer.rank == 0 &&
           (one == other || (one->role == ROLE_CONSTANT && other->role == ROLE_CONSTANT)) &&
           start_address(first, NEAR) + bytes == start_address(next, NEAR) &&
           start_address(first, FAR) + bytes == start_address(next, FAR);
}

static Reference span_from(TileProgram *program, Reference start, int64_t bytes) {
    if (start.offset + bytes <= buffer_all_bytes(start.buffer))
        return start;
    Buffer *span = tile_program_buffer(program, "span", start.buffer->memory, ROLE_SPAN, bytes);
    span->address = start.buffer->address + start.offset;
    return reference_to(span, 0);
}

static Statement lengthened(TileProgram *program, const Statement *copy, int64_t bytes) {
    Transfer transfer = copy->shape->transfer;
    if (transfer.bytes == bytes)
        return *copy;
    transfer.bytes = bytes;
    return statement_copy(program, &transfer, span_from(program, copy->references[NEAR], bytes),
                          span_from(program, copy->references[FAR], bytes));
}

/* Every transfer has a start, during which the link is idle. So a read takes the following ones
 * with it, as long as all of them together still end before the first is in the way of the
 * program's end. It uses only half of that slack, which is an estimate. */
static Statement gather_reads(Pipeliner *pipeliner, const Move *first, guint now) {
    const GArray *moves = pipeliner->moves[ISA_ENGINE_READ];
    const Timeline *timeline = &pipeliner->timeline;
    const Statement *read = instance_at(pipeliner, first->index);
    int64_t end_cycle = MAX(timeline->now, timeline->engines[ISA_ENGINE_READ].free_cycle);
    int64_t last_cycle =
        MAX(timeline->now + pipeliner->cycles_from[now], end_cycle + first->tail_cycles);
    int64_t deadline =
        (last_cycle - first->cycles_after + end_cycle + flow_cycles(pipeliner, read)) / 2 +
        pipeliner->program->machine->ext_start_cycles;
    int64_t bytes = read->shape->transfer.bytes;
    end_cycle += flow_cycles(pipeliner, read);
    for (const Move *move = first + 1; move < &g_array_index(moves, Move, moves->len); move++) {
        const Statement *next = instance_at(pipeliner, move->index);
        end_cycle += flow_cycles(pipeliner, next);
        if (!runs_on(read, bytes, next) || end_cycle > deadline || move->earliest > now ||
            would_stall(pipeliner, next))
            break;
        bytes += next->shape->transfer.bytes;
        pipeliner->is_issued[move->index] = true;
    }
    return lengthened(pipeliner->program, read, bytes);
}

/* Writes that could not start early go as one, since more than the engine queues would hold up the
 * pipeline. */
static Statement gather_writes(Pipeliner *pipeliner, guint now) {
    const Statement *write = instance_at(pipeliner, now);
    int64_t bytes = write->shape->transfer.bytes;
    for (guint index = now + 1; index < pipeliner->instances->len; index++) {
        const Statement *next = instance_at(pipeliner, index);
        if (pipeliner->is_issued[index] || engine_of(next) != ISA_ENGINE_WRITE ||
            next->shape->transfer.fill || !runs_on(write, bytes, next))
            break;
        bytes += next->shape->transfer.bytes;
        pipeliner->is_issued[index] = true;
    }
    return lengthened(pipeliner->program, write, bytes);
}

static void issue(Pipeliner *pipeliner, guint index, guint now) {
    Statement instance = *instance_at(pipeliner, index);
    const Move *move =
        engine_of(&instance) == ISA_ENGINE_READ ? next_move(pipeliner, ISA_ENGINE_READ) : NULL;
    pipeliner->is_issued[index] = true;
    if (move)
        instance = gather_reads(pipeliner, move, now);
    else if (index == now && engine_of(&instance) == ISA_ENGINE_WRITE &&
             !instance.shape->transfer.fill)
        instance = gather_writes(pipeliner, now);
    wait_for_rivals(pipeliner, &instance);
    emit(pipeliner, instance);
}

static void start_early(Pipeliner *pipeliner, IsaEngine engine, guint now) {
    for (const Move *move; (move = next_move(pipeliner, engine)) && move->index > now &&
                           is_ready(pipeliner, move, now) &&
                           !would_stall(pipeliner, instance_at(pipeliner, move->index));)
        issue(pipeliner, move->index, now);
}

/* While the pipeline must wait anyway, a write may wait for its stores. */
static void write_meanwhile(Pipeliner *pipeliner, guint now) {
    const int64_t until = ready_cycle(pipeliner, instance_at(pipeliner, now));
    for (const Move *move; (move = next_move(pipeliner, ISA_ENGINE_WRITE)) && move->index > now &&
                           is_ready(pipeliner, move, now);) {
        const Statement *write = instance_at(pipeliner, move->index);
        if (ready_cycle(pipeliner, write) > until ||
            !timeline_has_room(&pipeliner->timeline, write->shape))
            break;
        issue(pipeliner, move->index, now);
    }
}

/* A read in the middle of a loop costs the code of another iteration, so it waits until the engine
 * would otherwise fall idle. */
static void start_all_early(Pipeliner *pipeliner, guint now) {
    const Timeline *timeline = &pipeliner->timeline;
    start_early(pipeliner, ISA_ENGINE_LOAD, now);
    write_meanwhile(pipeliner, now);
    if (pipeliner->is_between_loops ||
        timeline->engines[ISA_ENGINE_READ].free_cycle <
            timeline->now + 2 * statement_cycles(instance_at(pipeliner, now)))
        start_early(pipeliner, ISA_ENGINE_READ, now);
}

static void run_instance(Pipeliner *pipeliner, guint now) {
    const Statement *instance = instance_at(pipeliner, now);
    bool works = instance->kind == STATEMENT_CALL || instance->kind == STATEMENT_SHIFT ||
                 (instance->kind == STATEMENT_COPY && instance->shape->transfer.fill);
    pipeliner->is_between_loops |= instance->kind == STATEMENT_REGION;
    if (works) {
        start_early(pipeliner, ISA_ENGINE_LOAD, now);
        if (would_stall(pipeliner, instance))
            start_all_early(pipeliner, now);
        wait_for_rivals(pipeliner, instance);
        start_all_early(pipeliner, now);
        pipeliner->is_between_loops &= instance->kind != STATEMENT_CALL;
    } else if (instance->kind != STATEMENT_REGION && would_stall(pipeliner, instance)) {
        write_meanwhile(pipeliner, now);
        if (pipeliner->is_between_loops)
            start_early(pipeliner, ISA_ENGINE_READ, now);
    }
    issue(pipeliner, now, now);
}

void pipeline_core(TileProgram *program, int core, unsigned tuning) {
    g_autoptr(GArray) instances = instances_of(program, program->cores[core]);
    if (tuning & TUNE_PREFETCH)
        instances_sink_reads(instances);
    g_autoptr(GArray) result = g_array_new(FALSE, FALSE, sizeof(Statement));
    g_autofree bool *is_issued = g_new0(bool, instances->len + 1);
    g_autofree int64_t *cycles_from = g_new0(int64_t, instances->len + 1);
    Pipeliner pipeliner = {program,   instances,   result,
                           is_issued, cycles_from, .timeline = timeline_new(program)};
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        pipeliner.moves[engine] = g_array_new(FALSE, FALSE, sizeof(Move));
    list_moves(&pipeliner, tuning);
    for (guint now = 0; now < instances->len; now++)
        if (!is_issued[now])
            run_instance(&pipeliner, now);
    program->cores[core] = roll_up(program, result);
    program->asynchronous = true;
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        g_array_unref(pipeliner.moves[engine]);
    timeline_clear(&pipeliner.timeline);
}

bool pass_pipeline(Schedule *schedule, GError **error) {
    g_autoptr(GHashTable) named = tile_program_named_buffers(schedule->tiles);
    EACH_BUFFER (buffer, schedule->tiles)
        if (buffer->address == NO_ADDRESS && g_hash_table_contains(named, buffer))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "buffer '%s' has no address to pipeline by",
                              buffer->name);
    for (int core = 0; core < schedule->tiles->core_count; core++)
        pipeline_core(schedule->tiles, core, schedule->options.tuning);
    return true;
}
