/* The link takes an operand's bytes in order. A plan that goes through them in that order overlaps
 * it, and one whose first tile needs the last bytes does not. */
#include "compiler/schedule/tiling/arrival.h"

#include "compiler/tile/hazard.h"
#include "isa/timing.h"

#include <math.h>

typedef struct {
    const Tiler *tiler, *trial;
    GHashTable *spans; /* the Span that is used, by buffer */
    int64_t instances;
    double cycles_each, now, end;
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
    arrival->instances++;
    for (int index = 0; index < instance->reference_count; index++) {
        Buffer *buffer = instance->references[index].buffer;
        if (!arrives_over_link(arrival->tiler, buffer) ||
            !arrives_over_link(arrival->trial, buffer))
            continue;
        Span own = statement_span(instance, index),
             *all = g_hash_table_lookup(arrival->spans, buffer);
        if (all)
            *all = (Span){MIN(all->start, own.start), MAX(all->end, own.end)};
        else
            g_hash_table_insert(arrival->spans, buffer, g_memdup2(&own, sizeof own));
    }
}

static double link_cycles(const Arrival *arrival, IsaEngine engine, int64_t bytes) {
    return (double)isa_external_link_cycles(arrival->tiler->machine, engine, bytes,
                                            arrival->tiler->schedule->tiles->sharers);
}

static void follow_link(void *user, const Statement *instance,
                        G_GNUC_UNUSED const Statement *source) {
    Arrival *arrival = user;
    for (int index = 0; index < instance->reference_count; index++) {
        const Span *all = g_hash_table_lookup(arrival->spans, instance->references[index].buffer);
        if (!all)
            continue;
        const Span own = statement_span(instance, index);
        if (statement_use(instance, index) & USE_WRITES)
            arrival->end = fmax(arrival->end, arrival->now + link_cycles(arrival, ISA_ENGINE_WRITE,
                                                                         all->end - own.start));
        else
            arrival->now =
                fmax(arrival->now, link_cycles(arrival, ISA_ENGINE_READ, own.end - all->start));
    }
    arrival->now += arrival->cycles_each;
}

/* Only half of it counts, as other calls may overlap the link too. */
int64_t arrival_cycles(const Tiler *tiler, const Tiler *trial, int64_t cycles) {
    g_autoptr(GHashTable) spans = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    Arrival arrival = {tiler, trial, .spans = spans};
    statements_run(trial->program, trial->program->cores[0], note_spans, &arrival);
    if (g_hash_table_size(spans) == 0)
        return 0;
    arrival.cycles_each = (double)cycles / (double)arrival.instances;
    statements_run(trial->program, trial->program->cores[0], follow_link, &arrival);
    return (int64_t)(fmax(arrival.now, arrival.end) - (double)cycles) / 2;
}
