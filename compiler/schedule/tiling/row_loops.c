/* Tiles a rows call. A *team* of PEs with consecutive numbers shares each row, and joins the totals
 * of its reductions over the neighbour links. Long rows then fit the LRM, and few rows still keep
 * the array busy.
 *
 * Where a row does not divide among a team, every PE also holds the *tail* that is left over: the
 * last as its own, and the others as a copy of their neighbour's first elements. */
#include "compiler/kernels/reduce.h"
#include "compiler/schedule/tiling/rows.h"
#include "compiler/schedule/tiling/tiler.h"
#include "isa/integer.h"
#include "isa/timing.h"

#include <inttypes.h>

enum {
    LONGEST_TAIL = 8,
    LEAST_SHARE_A_TAIL_ELEMENT = 8,
    STEP_CYCLES = 12, /* for the arguments, the call and the latencies of a step's body */
    SOURCES = ROWS_MAX_INPUTS + ROWS_MAX_STEPS,
};

typedef struct {
    const KernelCall *call;
    const Rows *rows;
    Items items; /* with the inputs, and then the results */
    int dealt;   /* the axis whose rows the teams take side by side */
    int64_t length;
    Recipe recipes[ROWS_MAX_STEPS];
    Reference tables[ROWS_MAX_STEPS];
} Problem;

typedef struct {
    int64_t team_pes, teams, rows_each;
} Plan;

/* An input or a step's result, in the LRM of one PE. */
typedef struct {
    Reference start;
    GpnpuType type;
    bool has_rows, has_elements; /* whether it differs from row to row, and along one */
} Held;

typedef struct {
    Tiler *tiler;
    const Problem *problem;
    Plan plan;
    int64_t share, tail;
    Held held[SOURCES];
} Nest;

static int64_t row_bytes(const Nest *nest, const Held *held) {
    return (held->has_elements ? nest->share + nest->tail : 1) * gpnpu_type_bytes(held->type);
}

static int64_t held_bytes(const Nest *nest, const Held *held) {
    return (held->has_rows ? nest->plan.rows_each : 1) * row_bytes(nest, held);
}

static Nest nest_new(Tiler *tiler, const Problem *problem, const Plan *plan) {
    Nest nest = {tiler, problem, *plan, problem->length / plan->team_pes,
                 .tail = problem->length % plan->team_pes};
    const Items *items = &problem->items;
    for (int input = 0; input < problem->call->input_count; input++) {
        const int64_t *strides = items->streams[input].stride_bytes;
        nest.held[input] = (Held){.type = items->streams[input].type,
                                  .has_rows = strides[problem->dealt] != 0,
                                  .has_elements = strides[items->item_rank] != 0};
    }
    for (int index = 0; index < problem->rows->count; index++) {
        const RowStep *step = &problem->rows->steps[index];
        nest.held[ROWS_MAX_INPUTS + index] = (Held){.type = step->call->output.node->format.type,
                                                    .has_rows = true,
                                                    .has_elements = step->makes_elements};
    }
    return nest;
}

static void allocate(Nest *nest) {
    const KernelCall *call = nest->problem->call;
    const Rows *rows = nest->problem->rows;
    const int64_t pes[PE_AXES] = {1, nest->plan.teams, nest->plan.team_pes};
    for (int input = 0; input < call->input_count; input++)
        nest->held[input].start = tiler_lrm(nest->tiler, call->inputs[input].node->name,
                                            held_bytes(nest, &nest->held[input]), pes);
    for (int step = 0; step < rows->count; step++) {
        Held *held = &nest->held[ROWS_MAX_INPUTS + step];
        held->start = tiler_lrm(nest->tiler, rows->steps[step].call->output.node->name,
                                held_bytes(nest, held), pes);
    }
}

/* The rows of one iteration. Team t has rows t, t + teams and so on. */
typedef struct {
    int64_t teams, rows_each;
} Batch;

/* Of `elements` in each row, for `pes` of each team. */
static Transfer batch_transfer(const Nest *nest, const Stream *stream, const Held *held,
                               Batch batch, int64_t pes, int64_t elements) {
    const int64_t bytes = gpnpu_type_bytes(held->type),
                  along =
                      held->has_elements ? stream->stride_bytes[nest->problem->items.item_rank] : 0,
                  across = stream->stride_bytes[nest->problem->dealt];
    Transfer transfer = {.engine = stream->written ? ISA_ENGINE_STORE : ISA_ENGINE_LOAD,
                         .bytes = bytes};
    transfer_add_axis(&transfer, held->has_elements ? elements : 1, bytes, along);
    transfer_add_axis(&transfer, pes, ISA_LRM_PE_STRIDE, nest->share * along);
    transfer_add_axis(&transfer, batch.teams, nest->plan.team_pes * ISA_LRM_PE_STRIDE, across);
    transfer_add_axis(&transfer, held->has_rows ? batch.rows_each : 1, row_bytes(nest, held),
                      batch.teams * across);
    return transfer;
}

static void load_inputs(const Nest *nest, const Place *places, Batch batch, bool has_rows) {
    for (int input = 0; input < nest->problem->call->input_count; input++) {
        const Held *held = &nest->held[input];
        if (held->has_rows == has_rows)
            tiler_copy(nest->tiler,
                       batch_transfer(nest, &nest->problem->items.streams[input], held, batch,
                                      nest->plan.team_pes, nest->share + nest->tail),
                       place_at(held->start), places[input]);
    }
}

/* The first store takes something from every PE, even where all of a team have the same, since
 * saturation is counted in the PEs that it reads. */
static void store_results(const Nest *nest, const Place *places, Batch batch) {
    const Problem *problem = nest->problem;
    const int64_t pes = nest->plan.team_pes;
    for (int result = 0; result < problem->rows->result_count; result++) {
        const int index = problem->call->input_count + result;
        const Stream *stream = &problem->items.streams[index];
        const Held *held = &nest->held[ROWS_MAX_INPUTS + problem->rows->results[result]];
        tiler_copy(nest->tiler,
                   batch_transfer(nest, stream, held, batch, result ? 1 : pes, nest->share),
                   place_at(held->start), places[index]);
        if (held->has_elements && nest->tail)
            tiler_copy(
                nest->tiler, batch_transfer(nest, stream, held, batch, pes, nest->tail),
                place_after(place_at(held->start), nest->share * gpnpu_type_bytes(held->type)),
                place_after(places[index],
                            nest->share * stream->stride_bytes[problem->items.item_rank]));
    }
}

/* Some of each row in a PE. Where it `is_shared`, only the last of a team has it as its own. */
typedef struct {
    int64_t first, count;
    bool is_shared;
} Stretch;

/* A step, as items that lie in LRM. */
typedef struct {
    Stretch stretch;
    Items items;
    StreamPart parts[ITEMS_MAX_STREAMS];
    Place arguments[ITEMS_MAX_STREAMS + 1];
} Local;

static int add_stream(Local *local, const Nest *nest, int source, bool written) {
    const Held *held = &nest->held[source];
    const int stream = local->items.stream_count++;
    const int64_t bytes = row_bytes(nest, held),
                  along = held->has_elements ? gpnpu_type_bytes(held->type) : 0,
                  skipped = local->stretch.first * along;
    local->items.streams[stream] = (Stream){.type = held->type, .written = written};
    local->parts[stream] =
        (StreamPart){(held->has_rows ? local->items.extents[0] : 1) * bytes - skipped,
                     {held->has_rows ? bytes : 0, along},
                     0};
    local->arguments[stream] = place_after(place_at(held->start), skipped);
    return stream;
}

static void call_body(const Nest *nest, Local *local, int step) {
    const Items *items = &local->items;
    local->arguments[items->stream_count] = place_at(nest->problem->tables[step]);
    Extras extras;
    g_autoptr(Builder) builder = builder_new(nest->tiler->machine, items->name);
    if (local->stretch.is_shared)
        builder_share_values(builder, (int)nest->plan.team_pes);
    walk_items(builder, items, local->parts, items->extents, &extras);
    tiler_call(nest->tiler, tiler_body(nest->tiler, builder), local->arguments);
}

static void call_stretch(const Nest *nest, int index, int64_t rows_each, Stretch stretch) {
    const RowStep *step = &nest->problem->rows->steps[index];
    const Node *node = step->call->output.node;
    Mapping mapping = {nest->problem->recipes[index],
                       {step->call->input_count, step->call->input_count, {0}}};
    Local local = {stretch, .items = {.name = step->call->kernel->name,
                                      .rank = 1 + step->reads_elements,
                                      .item_rank = 1 + step->makes_elements,
                                      .extents = {rows_each, stretch.count},
                                      .body = map_elements,
                                      .user = &mapping,
                                      .tables = mapping.recipe.tables,
                                      .lanes = mapping.recipe.lanes,
                                      .stays_in_lrm = true}};
    for (int leaf = 0; leaf < step->call->input_count; leaf++)
        mapping.leaves.streams[leaf] = add_stream(&local, nest, step->sources[leaf], false);
    add_stream(&local, nest, ROWS_MAX_INPUTS + index, true);
    if (node->operation != OP_REDUCE) {
        call_body(nest, &local, index);
        return;
    }
    const Reducer reducer = reducer_new(node, elementwise_expression(step->call->details));
    Stage stage = {&reducer,
                   .first = true,
                   .last = true,
                   .lanes = mapping.recipe.lanes,
                   .leaves = mapping.leaves,
                   .team_pes = (int)nest->plan.team_pes,
                   .tail = (int)nest->tail};
    local.items.body = reduce_box;
    local.items.user = &stage;
    local.items.lanes = 1;
    call_body(nest, &local, index);
}

/* A map's tail is a call of its own, so that what saturates there is counted once. */
static void call_step(const Nest *nest, int index, int64_t rows_each) {
    const RowStep *step = &nest->problem->rows->steps[index];
    call_stretch(nest, index, rows_each, (Stretch){0, nest->share, !step->reads_elements});
    if (step->makes_elements && nest->tail)
        call_stretch(nest, index, rows_each, (Stretch){nest->share, nest->tail, true});
}

/* Takes `count` batches from row `first` on, and returns the row behind them. */
static int64_t write_batches(const Nest *nest, const Place *starts, int64_t first, Batch batch,
                             int64_t count) {
    const Problem *problem = nest->problem;
    const int64_t rows = batch.teams * batch.rows_each;
    if (rows * count == 0)
        return first;
    const int loop = tiler_loop(nest->tiler, rows * count, rows, rows);
    Place places[ITEMS_MAX_STREAMS];
    for (int index = 0; index < problem->items.stream_count; index++) {
        const int64_t stride = problem->items.streams[index].stride_bytes[problem->dealt];
        places[index] = place_moving(place_after(starts[index], first * stride), loop, stride);
    }
    load_inputs(nest, places, batch, true);
    for (int step = 0; step < problem->rows->count; step++)
        call_step(nest, step, batch.rows_each);
    store_results(nest, places, batch);
    tiler_end(nest->tiler, loop);
    return first + rows * count;
}

static void write_plan(Tiler *tiler, const void *given, const void *chosen) {
    const Problem *problem = given;
    const Plan *plan = chosen;
    const Items *items = &problem->items;
    Nest nest = nest_new(tiler, problem, plan);
    allocate(&nest);
    Place places[ITEMS_MAX_STREAMS];
    int loops[ITEMS_MAX_AXES] = {0};
    for (int index = 0; index < items->stream_count; index++)
        places[index] = place_at(items->streams[index].start);
    for (int axis = 0; axis < items->item_rank; axis++) {
        loops[axis] = tiler_loop(tiler, axis == problem->dealt ? 1 : items->extents[axis], 1, 1);
        for (int index = 0; index < items->stream_count; index++)
            places[index] =
                place_moving(places[index], loops[axis], items->streams[index].stride_bytes[axis]);
    }
    const int64_t rows = items->extents[problem->dealt], teams = plan->teams;
    load_inputs(&nest, places, (Batch){teams, 1}, false);
    int64_t done = write_batches(&nest, places, 0, (Batch){teams, plan->rows_each},
                                 rows / teams / plan->rows_each);
    done = write_batches(&nest, places, done, (Batch){teams, (rows - done) / teams}, 1);
    write_batches(&nest, places, done, (Batch){rows - done, 1}, 1);
    for (int axis = items->item_rank - 1; axis >= 0; axis--)
        tiler_end(tiler, loops[axis]);
}

/* The least cycles of the pipeline for one row in a PE. */
static int64_t row_cycles(const Nest *nest) {
    const Problem *problem = nest->problem;
    const int64_t columns = nest->tiler->machine->pe_cols, pes = nest->plan.team_pes;
    const int64_t hops = MIN(pes, columns) - 1 + (pes - 1) / columns;
    int64_t cycles = 0;
    for (int index = 0; index < problem->rows->count; index++) {
        const RowStep *step = &problem->rows->steps[index];
        cycles += elementwise_least_cycles(step->call->details) *
                  (step->reads_elements ? nest->share + nest->tail : 1);
        cycles += step->reads_elements == step->makes_elements ? 0 : 4 * hops;
    }
    return cycles;
}

/* Returns false where it overflows the LRM. */
static bool offer(const Tiler *tiler, const Problem *problem, const Plan *plan,
                  Shortlist *shortlist) {
    const Nest nest = nest_new((Tiler *)tiler, problem, plan);
    int64_t bytes = 0,
            copied_bytes =
                held_bytes(&nest, &nest.held[ROWS_MAX_INPUTS + problem->rows->results[0]]);
    for (int input = 0; input < problem->call->input_count; input++) {
        const int64_t own = held_bytes(&nest, &nest.held[input]);
        bytes += round_up(own, WORD_BYTES);
        copied_bytes += nest.held[input].has_rows ? own : 0;
    }
    for (int step = 0; step < problem->rows->count; step++)
        bytes += round_up(held_bytes(&nest, &nest.held[ROWS_MAX_INPUTS + step]), WORD_BYTES);
    if (bytes > tiler->lrm_bytes)
        return false;
    const int64_t rows = problem->items.extents[problem->dealt],
                  turns = divide_up(rows, plan->teams), batches = divide_up(turns, plan->rows_each);
    const int64_t copy_cycles = isa_array_dma_cycles(
        tiler->machine, MIN(plan->teams * plan->team_pes, tiler->machine->pe_cols), copied_bytes);
    const bool overlaps = bytes + copied_bytes <= tiler->lrm_bytes;
    const int64_t cycles = turns * row_cycles(&nest) +
                           batches * problem->rows->count * STEP_CYCLES +
                           (overlaps ? 1 : batches / 2 + 1) * copy_cycles;
    const int family = plan->team_pes == 1 ? 0 : plan->team_pes <= tiler->machine->pe_cols ? 1 : 2;
    const int64_t repeats = items_count(&problem->items) / rows;
    shortlist_offer(shortlist, family, plan, (double)(cycles * repeats));
    return true;
}

/* A team is a part of one row of the array, or several whole rows. */
static void propose(const Tiler *tiler, const void *given, Shortlist *shortlist) {
    const Problem *problem = given;
    const int64_t columns = tiler->machine->pe_cols, all = gpnpu_machine_pes(tiler->machine),
                  rows = problem->items.extents[problem->dealt];
    for (int64_t pes = 1; pes <= MIN(all, problem->length); pes += pes < columns ? 1 : columns) {
        const int64_t tail = problem->length % pes;
        if ((pes < columns && columns % pes) || tail > LONGEST_TAIL ||
            tail * LEAST_SHARE_A_TAIL_ELEMENT > problem->length / pes)
            continue;
        Plan plan = {pes, MIN(all / pes, rows), 1};
        while (plan.teams * plan.rows_each <= rows && offer(tiler, problem, &plan, shortlist))
            plan.rows_each *= 2;
    }
}

static PlanWords describe_plan(const void *given) {
    const Plan *plan = given;
    return plan_words("rows", "%" PRId64 " on each of %" PRId64 " teams of %" PRId64 " PEs",
                      plan->rows_each, plan->teams, plan->team_pes);
}

static Items items_of_rows(const KernelCall *call) {
    const Rows *rows = call->details;
    const int last = rows->shape.rank - 1;
    Items items = {.rank = rows->shape.rank, .item_rank = rows->outer_rank};
    for (int axis = 0; axis < items.rank; axis++)
        items.extents[axis] =
            (axis < items.item_rank ? &call->box.shape : &rows->shape)->extents[axis];
    for (int input = 0; input < call->input_count; input++)
        items_add_operand(&items, NULL, &call->inputs[input], false);
    for (int result = 0; result < rows->result_count; result++)
        items_add_operand(&items, NULL, &call->output, true)->start.offset +=
            result * rows->shape.extents[last] * call->output.view.strides[last];
    items_simplify(&items);
    return items;
}

/* The tables of all steps together may take a third of the LRM. */
static void load_tables(Tiler *tiler, Problem *problem) {
    int64_t spare_bytes = tiler->lrm_bytes / 3;
    for (int index = 0; index < problem->rows->count; index++) {
        const RowStep *step = &problem->rows->steps[index];
        const int64_t each =
            items_span(&problem->items, 0, problem->items.rank) / gpnpu_machine_pes(tiler->machine);
        Recipe *recipe = &problem->recipes[index];
        *recipe = recipe_choose(step->call->details, tiler->tuning & TUNE_TABLES,
                                step->makes_elements ? each : 0, spare_bytes);
        spare_bytes -= recipe->tables.in_lrm ? tables_bytes(&recipe->tables) : 0;
        problem->tables[index] = tiler_tables(tiler, &recipe->tables);
    }
}

void rows_tile(Tiler *tiler, const KernelCall *call) {
    static const Planner planner = {sizeof(Plan), propose, write_plan, describe_plan};
    Problem problem = {call, call->details, .items = items_of_rows(call)};
    const Items *items = &problem.items;
    problem.length = items->extents[items->item_rank];
    for (int axis = 0; axis < items->item_rank; axis++)
        problem.dealt =
            items->extents[axis] >= items->extents[problem.dealt] ? axis : problem.dealt;
    load_tables(tiler, &problem);
    g_autoptr(GArray) key = items_key(items, call->output.node);
    const int64_t steps = call->nodes->len;
    g_array_append_val(key, steps);
    const Plan *plan = items->rank == items->item_rank + 1
                           ? tiler_choose(tiler, &planner, &problem, (int64_t *)key->data, key->len)
                           : NULL;
    if (plan)
        write_plan(tiler, &problem, plan);
    else
        tiler_fail(tiler, "no team of PEs holds a row");
}
