/* A kernel has thousands of plans, and the cost model takes a fraction of a millisecond for one. So
 * the kernel lists those that a quick estimate favours, and each of them goes through the real
 * passes in a program of its own. */
#include "compiler/schedule/tiling/tiler.h"

#include "compiler/schedule/tiling/arrival.h"
#include "compiler/tile/cost.h"
#include "isa/timing.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { RUNNERS_UP = 3 };
enum { LISTED = 4 }; /* of each family; eight gain the shared models under 0.5% */

/* Constants mostly arrive behind earlier work, but every byte delays those after it. */
static const double EXPOSED_SHARE_OF_CONSTANTS = 0.4;

typedef struct {
    double estimate; /* INFINITY where there is no plan */
    void *plan;
    int64_t cycles; /* by the cost model, or COST_NEVER */
} Entry;

struct Shortlist {
    size_t plan_bytes;
    Entry entries[SHORTLIST_FAMILIES][LISTED]; /* by rising estimates */
};

double shortlist_bar(const Shortlist *shortlist, int family) {
    return shortlist->entries[family][LISTED - 1].estimate;
}

void shortlist_offer(Shortlist *shortlist, int family, const void *plan, double estimate) {
    Entry *entries = shortlist->entries[family];
    int place = LISTED;
    while (place > 0 && estimate < entries[place - 1].estimate)
        place--;
    /* An equal estimate is all but always that of the same plan, found another way. */
    if (place == LISTED || (place > 0 && estimate == entries[place - 1].estimate))
        return;
    g_free(entries[LISTED - 1].plan);
    memmove(&entries[place + 1], &entries[place], (size_t)(LISTED - 1 - place) * sizeof *entries);
    entries[place] = (Entry){estimate, g_memdup2(plan, shortlist->plan_bytes), COST_NEVER};
}

static int64_t cost_of_trial(Tiler *trial, int64_t lrm_bytes) {
    if (trial->error)
        return COST_NEVER;
    TileProgram *program = trial->program;
    program->cores[0] = trial->lists[0];
    /* Its buffers get addresses beyond the LRM, clear of any that the real program has there. */
    Span lrm = {ISA_LRM_PE_STRIDE, ISA_LRM_PE_STRIDE + lrm_bytes};
    if (!allocate_transients(program, 0, MEMORY_LRM, lrm, trial->tuning, &trial->error))
        return COST_NEVER;
    pipeline_core(program, 0, trial->tuning);
    int64_t fetch_cycles = isa_external_link_cycles(
        trial->machine, ISA_ENGINE_READ, trial->constants.bytes, trial->schedule->tiles->sharers);
    double exposed = trial->schedule->is_mostly_warm ? 0 : EXPOSED_SHARE_OF_CONSTANTS;
    return cost_of_part(program) + (int64_t)(exposed * (double)fetch_cycles);
}

int64_t tiler_cost(const Tiler *tiler, const Planner *planner, const void *problem,
                   const void *plan) {
    g_autoptr(TileProgram) program = tile_program_new(tiler->machine);
    g_auto(Tiler) trial = tiler_new(tiler->schedule, program, NULL);
    trial.lrm_bytes = tiler->lrm_bytes;
    trial.region = tiler->region;
    planner->write(&trial, problem, plan);
    int64_t cycles = cost_of_trial(&trial, tiler->lrm_bytes);
    /* Other calls may overlap the link too, so only half of a wait for that counts. */
    return cycles == COST_NEVER
               ? cycles
               : cycles + arrival_cycles(tiler, &trial) / (tiler->backlog.buffer ? 1 : 2);
}

static int by_estimate(const void *first, const void *second) {
    const Entry *one = first, *other = second;
    return (one->estimate > other->estimate) - (one->estimate < other->estimate);
}

static int by_cycles(const void *first, const void *second) {
    const Entry *one = first, *other = second;
    return (one->cycles > other->cycles) - (one->cycles < other->cycles);
}

PlanWords plan_words(const char *dataflow, const char *tile_format, ...) {
    PlanWords words = {.dataflow = dataflow};
    va_list arguments;
    va_start(arguments, tile_format);
    g_vsnprintf(words.tile, sizeof words.tile, tile_format, arguments);
    va_end(arguments);
    return words;
}

/* A plan, which follows this in memory, and what is said of it. */
typedef struct {
    PlanWords words;
    max_align_t plan[];
} Choice;

static Choice *choice_of(const Planner *planner, const Entry *ranked) {
    Choice *choice = g_malloc(sizeof *choice + planner->plan_bytes);
    memcpy(choice->plan, ranked->plan, planner->plan_bytes);
    choice->words = planner->describe(ranked->plan);
    choice->words.cycles = ranked->cycles < COST_NEVER ? ranked->cycles : 0;
    for (const Entry *rival = ranked + 1;
         rival <= ranked + RUNNERS_UP && rival->cycles < COST_NEVER; rival++) {
        const PlanWords words = planner->describe(rival->plan);
        g_autofree char *text =
            g_strdup_printf("%s%s, %s: %" PRId64, rival > ranked + 1 ? "; " : "", words.dataflow,
                            words.tile, rival->cycles);
        g_strlcat(choice->words.runners_up, text, sizeof choice->words.runners_up);
    }
    return choice;
}

static Choice *choose(const Tiler *tiler, const Planner *planner, const void *problem) {
    enum { ALL = SHORTLIST_FAMILIES * LISTED };
    Shortlist shortlist = {.plan_bytes = planner->plan_bytes};
    Entry *entries = (Entry *)shortlist.entries;
    for (int index = 0; index < ALL; index++)
        entries[index] = (Entry){INFINITY, NULL, COST_NEVER};
    planner->propose(tiler, problem, &shortlist);
    g_qsort_with_data(entries, ALL, sizeof *entries, (GCompareDataFunc)(void (*)(void))by_estimate,
                      NULL);
    int64_t least = COST_NEVER;
    for (Entry *own = entries;
         entries[1].plan && own < entries + ALL && own->estimate < (double)least; own++) {
        own->cycles = tiler_cost(tiler, planner, problem, own->plan);
        least = MIN(least, own->cycles);
    }
    g_qsort_with_data(entries, ALL, sizeof *entries, (GCompareDataFunc)(void (*)(void))by_cycles,
                      NULL);
    Choice *choice = entries->plan ? choice_of(planner, entries) : NULL;
    for (int index = 0; index < ALL; index++)
        g_free(entries[index].plan);
    return choice;
}

const void *tiler_choose(Tiler *tiler, const Planner *planner, const void *problem,
                         const int64_t *key, size_t key_length) {
    GByteArray *bytes = g_byte_array_new();
    g_byte_array_append(bytes, (const guint8 *)key, (guint)(key_length * sizeof *key));
    g_byte_array_append(bytes, (const guint8 *)&tiler->lrm_bytes, sizeof tiler->lrm_bytes);
    g_byte_array_append(bytes, (const guint8 *)&tiler->backlog.cycles,
                        sizeof tiler->backlog.cycles);
    g_autoptr(GBytes) whole_key = g_byte_array_free_to_bytes(bytes);
    Choice *choice = NULL;
    if (!g_hash_table_lookup_extended(tiler->schedule->plans, whole_key, NULL, (void **)&choice)) {
        choice = choose(tiler, planner, problem);
        g_hash_table_insert(tiler->schedule->plans, g_steal_pointer(&whole_key), choice);
    }
    if (choice && !tiler->plan.dataflow)
        tiler->plan = choice->words;
    return choice ? choice->plan : NULL;
}

int64_t call_cost(Schedule *schedule, const KernelCall *call, int region, GError **error) {
    g_autoptr(TileProgram) program = tile_program_new(schedule->machine);
    g_auto(Tiler) trial = tiler_new(schedule, program, call);
    const int64_t lrm_bytes = trial.lrm_bytes;
    trial.region = region;
    call->kernel->tile(&trial, call);
    int64_t cycles = cost_of_trial(&trial, lrm_bytes);
    if (trial.error) {
        g_propagate_error(error, g_steal_pointer(&trial.error));
        call_blame(call, error);
    }
    return cycles;
}

int64_t call_cost_with_waits(Schedule *schedule, const KernelCall *call, const Backlog *backlog) {
    g_autoptr(TileProgram) program = tile_program_new(schedule->machine);
    g_auto(Tiler) trial = tiler_new(schedule, program, call);
    const int64_t lrm_bytes = trial.lrm_bytes;
    trial.backlog = *backlog;
    call->kernel->tile(&trial, call);
    const int64_t cycles = cost_of_trial(&trial, lrm_bytes);
    return cycles == COST_NEVER ? cycles : cycles + arrival_cycles(&trial, &trial);
}
