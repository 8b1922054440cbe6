/* Memory that a read fills must come free early enough for the link to bring that read, and all
 * after it, in time. Any earlier gains nothing, which leaves the allocator free to pack tightly. */
#include "compiler/schedule/instances.h"
#include "compiler/schedule/passes.h"
#include "compiler/tile/cost.h"
#include "isa/timing.h"

/* What the statements so far ask of the pipeline and of the link. */
typedef struct {
    const TileProgram *program;
    int64_t own_cycles, link_cycles;
} Demand;

static void add_demand(void *user, const Statement *instance,
                       G_GNUC_UNUSED const Statement *source) {
    Demand *demand = user;
    demand->own_cycles += statement_cycles(instance);
    if (engine_of(instance) == ISA_ENGINE_READ)
        demand->link_cycles += burst_shared_cycles(
            demand->program->machine, &instance->shape->burst, demand->program->sharers);
}

static Demand *demands_before(TileProgram *program, const GArray *statements) {
    Demand *before = g_new0(Demand, statements->len + 1);
    g_autoptr(GArray) one = g_array_new(FALSE, FALSE, sizeof(Statement));
    before[0].program = program;
    for (guint index = 0; index < statements->len; index++) {
        before[index + 1] = before[index];
        g_array_append_vals(g_array_set_size(one, 0), statement_at(statements, index), 1);
        statements_run(program, one, add_demand, &before[index + 1]);
    }
    return before;
}

guint *read_deadlines(TileProgram *program, int core) {
    const GArray *statements = program->cores[core];
    g_autofree Demand *before = demands_before(program, statements);
    /* The link cannot be further ahead than OCM holds. */
    const int64_t most_lead = isa_external_link_cycles(
        program->machine, ISA_ENGINE_READ, program->machine->ocm_size, program->sharers);
    guint *deadlines = g_new0(guint, statements->len + 1), deadline = statements->len;
    int64_t start_cycle = INT64_MAX;
    for (guint index = statements->len; index-- > 0;) {
        const Demand *so_far = &before[index];
        start_cycle =
            MIN(start_cycle, so_far->own_cycles) - (so_far[1].link_cycles - so_far->link_cycles);
        start_cycle = MAX(start_cycle, so_far->own_cycles - most_lead);
        while (deadline > 0 && (deadline >= index || before[deadline + 1].own_cycles > start_cycle))
            deadline--;
        deadlines[index] = deadline;
    }
    return deadlines;
}
