/* The link, and the stores that the call before has left behind, bring an operand's bytes in order.
 * A plan that goes through them in that order overlaps it, and one whose first tile needs the last
 * bytes does not. */
#include "compiler/schedule/tiling/arrival.h"

#include "compiler/tile/cost.h"
#include "compiler/tile/hazard.h"
#include "isa/timing.h"

enum { LEAST_CYCLES = 300 }; /* of a backlog that is worth another plan */

typedef struct {
    const Tiler *tiler, *trial;
    GHashTable *spans; /* the Span that is used, by buffer */
    Timeline timeline;
    int64_t end_cycle; /* of the link's last write */
} Arrival;

bool arrives_over_link(const Tiler *tiler, const Buffer *buffer) {
    if (!buffer || !(tiler->tuning & TUNE_PREFETCH) || buffer == tiler->constants.buffer ||
        buffer == tiler->scratch.buffer)
        return false;
    return buffer->role == ROLE_INPUT || buffer->role == ROLE_OUTPUT ||
           (buffer->role == ROLE_TRANSIENT && buffer->memory == MEMORY_OCM);
}

static void note_spans(void *user, const Statement *instance,
                       G_GNUC_UNUSED const Statement *source) {
    Arrival *arrival = user;
    timeline_run(&arrival->timeline, instance);
    for (int index = 0; index < instance->reference_count; index++) {
        Buffer *buffer = instance->references[index].buffer;
        if (!buffer || (buffer != arrival->tiler->backlog.buffer &&
                        (!arrives_over_link(arrival->tiler, buffer) ||
                         !arrives_over_link(arrival->trial, buffer))))
            continue;
        Span own = statement_span(instance, index),
             *all = g_hash_table_lookup(arrival->spans, buffer);
        if (all)
            *all = (Span){MIN(all->start, own.start), MAX(all->end, own.end)};
        else
            g_hash_table_insert(arrival->spans, buffer, g_memdup2(&own, sizeof own));
    }
}

static int64_t link_cycles(const Arrival *arrival, IsaEngine engine, int64_t bytes) {
    return isa_external_link_cycles(arrival->tiler->machine, engine, bytes,
                                    arrival->tiler->schedule->tiles->sharers);
}

static void follow_operands(void *user, const Statement *instance,
                            G_GNUC_UNUSED const Statement *source) {
    Arrival *arrival = user;
    const Backlog *backlog = &arrival->tiler->backlog;
    int64_t *now = &arrival->timeline.now, unwritten_bytes = 0;
    for (int index = 0; index < instance->reference_count; index++) {
        const Buffer *buffer = instance->references[index].buffer;
        const Span *all = g_hash_table_lookup(arrival->spans, buffer);
        if (!all)
            continue;
        const Span own = statement_span(instance, index);
        if (buffer == backlog->buffer)
            *now = MAX(*now, backlog->cycles -
                                 (int64_t)((double)(all->end - own.end) * backlog->cycles_a_byte));
        else if (statement_use(instance, index) & USE_WRITES)
            unwritten_bytes = all->end - own.start;
        else
            *now = MAX(*now, link_cycles(arrival, ISA_ENGINE_READ, own.end - all->start));
    }
    timeline_run(&arrival->timeline, instance);
    if (unwritten_bytes)
        arrival->end_cycle =
            MAX(arrival->end_cycle, arrival->timeline.engines[ISA_ENGINE_STORE].free_cycle +
                                        link_cycles(arrival, ISA_ENGINE_WRITE, unwritten_bytes));
}

static int64_t run_plan(Arrival *arrival, StatementVisit *visit, int64_t storing_cycles) {
    TileProgram *program = arrival->trial->program;
    arrival->timeline = timeline_new(program);
    arrival->timeline.engines[ISA_ENGINE_STORE].free_cycle = storing_cycles;
    statements_run(program, program->cores[0], visit, arrival);
    const int64_t end_cycle = timeline_end(&arrival->timeline);
    timeline_clear(&arrival->timeline);
    return MAX(end_cycle, arrival->end_cycle);
}

int64_t arrival_cycles(const Tiler *tiler, const Tiler *trial) {
    g_autoptr(GHashTable) spans = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Arrival arrival = {tiler, trial, .spans = spans};
    const int64_t unhindered = run_plan(&arrival, note_spans, 0);
    if (g_hash_table_size(spans) == 0)
        return 0;
    return run_plan(&arrival, follow_operands,
                    tiler->backlog.engine == ISA_ENGINE_STORE ? tiler->backlog.cycles : 0) -
           unhindered;
}

typedef struct {
    int64_t stores, store_cycles, body_cycles;
} Tally;

static void tally_instance(void *user, const Statement *instance,
                           G_GNUC_UNUSED const Statement *source) {
    Tally *tally = user;
    tally->body_cycles += statement_cycles(instance);
    if (instance->kind == STATEMENT_COPY && instance->shape->transfer.engine == ISA_ENGINE_STORE) {
        tally->stores++;
        tally->store_cycles += instance->shape->burst.cycles;
    }
}

Backlog backlog_of(const Tiler *tiler, const Operand *output) {
    Tally tally = {0};
    statements_run(tiler->program, tiler->lists[0], tally_instance, &tally);
    const Span span = operand_span(output);
    const int64_t cycles = tally.store_cycles - tally.body_cycles;
    if (tally.stores > BUFFER_MAX_SLOTS || tally.stores < 2 || cycles < LEAST_CYCLES)
        return (Backlog){0};
    return (Backlog){output->buffer, ISA_ENGINE_STORE, cycles,
                     (double)tally.store_cycles / (double)(span.end - span.start)};
}

Backlog backlog_of_read(const TileProgram *program, const Transfer *read, const Operand *output) {
    const Burst burst = burst_of(program->machine, read);
    const int64_t cycles = burst_shared_cycles(program->machine, &burst, program->sharers);
    const Span span = operand_span(output);
    if (cycles < LEAST_CYCLES + program->machine->ext_start_cycles)
        return (Backlog){0};
    return (Backlog){output->buffer, ISA_ENGINE_READ, cycles,
                     (double)cycles / (double)(span.end - span.start)};
}
