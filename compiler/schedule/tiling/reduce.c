/* Reductions. A PE always reduces a whole box of elements in its LRM.
 *
 * Where a box is too great for that, or there are too few to keep the array busy, the box is cut
 * into parts. The parts become items of their own, their totals go to OCM, and a further stage
 * reduces those in the same way. */
#include "compiler/kernels/reduce.h"
#include "compiler/schedule/tiling/item_plan.h"
#include "compiler/schedule/tiling/kernels.h"
#include "isa/integer.h"

enum {
    STAGE_CYCLES = 120, /* the least that a further stage costs, fetching its code included */
    PLENTY_ITEMS_PER_PE = 4,
};

/* Inner axes before `axis` become item axes, and `axis` is cut into runs of `length`. */
typedef struct {
    int axis;
    int64_t length;
} Cut;

static int64_t parts_of(const Items *whole, Cut cut) {
    return items_span(whole, whole->item_rank, cut.axis) *
           divide_up(whole->extents[cut.axis], cut.length);
}

/* The totals lie as [word][part][item], so that a stage writes and reads whole runs of items. */
static Stream totals_stream(const Items *whole, Cut cut, Reference start, int word) {
    int64_t word_bytes = parts_of(whole, cut) * items_count(whole) * WORD_BYTES;
    Stream stream = {"partial totals", GPNPU_I32, false, start, {0}, 0};
    stream.start.offset += word * word_bytes;
    for (int axis = 0; axis < whole->item_rank; axis++)
        stream.stride_bytes[axis] = items_span(whole, axis + 1, whole->item_rank) * WORD_BYTES;
    return stream;
}

/* Gives a stream one element for each part, `part_bytes` apart in row-major order. */
static void step_over_parts(Stream *stream, const Items *whole, Cut cut, int64_t part_bytes,
                            int64_t first_part) {
    stream->start.offset += first_part * part_bytes;
    stream->stride_bytes[cut.axis] = part_bytes;
    part_bytes *= divide_up(whole->extents[cut.axis], cut.length);
    for (int axis = cut.axis - 1; axis >= whole->item_rank; axis--) {
        stream->stride_bytes[axis] = part_bytes;
        part_bytes *= whole->extents[axis];
    }
}

/* The stage that makes the totals of the full parts or, if `ragged`, of the short ones at the end.
 */
static Items part_items(const Items *whole, Cut cut, bool ragged, Stage *stage, Reference totals,
                        Reference first_indices) {
    int64_t full_parts = whole->extents[cut.axis] / cut.length;
    int64_t first_part = ragged ? full_parts : 0;
    Items items = *whole;
    items.user = stage;
    items.stream_count--;
    items.rank++;
    items.item_rank = cut.axis + 1;
    for (int axis = whole->rank; axis > cut.axis; axis--) {
        items.extents[axis] = whole->extents[axis - 1];
        for (int index = 0; index < items.stream_count; index++)
            items.streams[index].stride_bytes[axis] = whole->streams[index].stride_bytes[axis - 1];
    }
    items.extents[cut.axis] = ragged ? 1 : full_parts;
    items.extents[cut.axis + 1] = ragged ? whole->extents[cut.axis] % cut.length : cut.length;
    for (int index = 0; index < items.stream_count; index++) {
        Stream *stream = &items.streams[index];
        stream->stride_bytes[cut.axis] *= cut.length;
        stream->start.offset += first_part * stream->stride_bytes[cut.axis];
    }

    *stage = *(const Stage *)whole->user;
    stage->last = false;
    if (stage_counts_elements(stage)) {
        stage->first_index_stream = items.stream_count++;
        Stream *stream = &items.streams[stage->first_index_stream];
        *stream = (Stream){"first indices", GPNPU_I32, false, first_indices, {0}, 0};
        step_over_parts(stream, whole, cut, WORD_BYTES, first_part);
    }
    for (int word = stage->reducer->word_count - 1; word >= 0; word--) {
        Stream *stream = &items.streams[items.stream_count++];
        *stream = totals_stream(whole, cut, totals, word);
        stream->written = true;
        step_over_parts(stream, whole, cut, items_count(whole) * WORD_BYTES, first_part);
    }
    items_simplify(&items);
    items.lanes = reduce_lanes(&items);
    return items;
}

static Items next_stage_items(const Items *whole, Cut cut, Stage *stage, Reference totals) {
    const Reducer *reducer = ((const Stage *)whole->user)->reducer;
    *stage = (Stage){reducer, .lanes = ITEMS_MAX_LANES / 2,
                     .leaves = {reducer->word_count, reducer->word_count, {0, 1}}, .last = true};
    Items items = *whole;
    items.user = stage;
    items.serial++;
    items.tables.count = 0;
    items.rank = whole->item_rank + 1;
    items.extents[whole->item_rank] = parts_of(whole, cut);
    items.stream_count = 0;
    for (int word = 0; word < reducer->word_count; word++) {
        Stream *stream = &items.streams[items.stream_count++];
        *stream = totals_stream(whole, cut, totals, word);
        stream->stride_bytes[whole->item_rank] = items_count(whole) * WORD_BYTES;
    }
    items.streams[items.stream_count++] = whole->streams[whole->stream_count - 1];
    items.lanes = reduce_lanes(&items);
    return items;
}

/* The further stages are only estimated: planning them too would take a search within a search. */
static int64_t cut_cycles(const Tiler *tiler, const Items *whole, Cut cut) {
    const GpnpuMachine *machine = tiler->machine;
    Stage stage;
    Items full = part_items(whole, cut, false, &stage, (Reference){0}, (Reference){0});
    int64_t cycles = items_estimate(tiler, &full);
    if (whole->extents[cut.axis] % cut.length && cycles < COST_NEVER) {
        Items ragged = part_items(whole, cut, true, &stage, (Reference){0}, (Reference){0});
        cycles += items_estimate(tiler, &ragged) + STAGE_CYCLES / 3;
    }
    int64_t results = items_count(whole);
    int64_t words = parts_of(whole, cut) * stage.reducer->word_count;
    /* What the DMA of the totals takes in one further stage, or in several. */
    int64_t in_one = words * (divide_up(results, machine->pe_rows) + 1);
    int64_t in_several = words * results / machine->pe_rows * 9 / 8 + 2 * (int64_t)STAGE_CYCLES;
    return cycles + STAGE_CYCLES + MIN(in_one, in_several);
}

/* A divisor of `extent` up to a third less than `length`, or else a whole number of words. */
static int64_t convenient_length(int64_t extent, int64_t length) {
    for (int64_t divisor = length; 3 * divisor > 2 * length; divisor--)
        if (extent % divisor == 0)
            return divisor;
    return length > WORD_BYTES ? length / WORD_BYTES * WORD_BYTES : length;
}

/* Returns a cut of length 0 where the whole boxes are best. */
static Cut choose_cut(const Tiler *tiler, const Items *whole) {
    Cut best = {0};
    int64_t best_cycles = items_estimate(tiler, whole);
    int64_t plenty = (int64_t)PLENTY_ITEMS_PER_PE * gpnpu_machine_pes(tiler->machine);
    int64_t box = items_span(whole, whole->item_rank, whole->rank);
    bool roomy = box * WORD_BYTES * whole->stream_count < tiler->machine->lrm_size;
    if (best_cycles < 2 * (int64_t)STAGE_CYCLES || (roomy && items_count(whole) >= plenty))
        return best;
    for (int axis = whole->item_rank; axis < whole->rank; axis++) {
        int64_t behind = items_span(whole, axis + 1, whole->rank);
        int64_t longest = MIN(whole->extents[axis] / 2, tiler->machine->lrm_size / behind);
        for (int64_t length = longest; length >= 1 && length * behind > 1;
             length = length * 2 / 3) {
            Cut cut = {axis, convenient_length(whole->extents[axis], length)};
            int64_t cycles = cut_cycles(tiler, whole, cut);
            if (cycles < best_cycles) {
                best = cut;
                best_cycles = cycles;
            } else if (cycles < COST_NEVER && cycles > 2 * best_cycles && best.length) {
                break;
            }
        }
    }
    return best;
}

static Reference add_first_indices(Tiler *tiler, const Items *whole, Cut cut) {
    int64_t parts = parts_of(whole, cut);
    int64_t extent = whole->extents[cut.axis];
    int64_t along = divide_up(extent, cut.length);
    int64_t behind = items_span(whole, cut.axis + 1, whole->rank);
    g_autofree int32_t *indices = g_new(int32_t, (size_t)parts);
    for (int64_t part = 0; part < parts; part++)
        indices[part] = (int32_t)((part / along * extent + part % along * cut.length) * behind);
    return tiler_constant(tiler, indices, parts * WORD_BYTES);
}

static void tile_stages(Tiler *tiler, const Items *whole) {
    const Stage *present = whole->user;
    Cut cut = whole->rank < ITEMS_MAX_AXES ? choose_cut(tiler, whole) : (Cut){0};
    if (!cut.length) {
        items_tile(tiler, whole, present->reducer->node);
        return;
    }
    Reference totals = tiler_scratch(tiler, parts_of(whole, cut) * items_count(whole) *
                                                present->reducer->word_count * WORD_BYTES);
    Reference first_indices =
        stage_counts_elements(present) ? add_first_indices(tiler, whole, cut) : (Reference){0};
    Stage stage;
    Items items = part_items(whole, cut, false, &stage, totals, first_indices);
    items_tile(tiler, &items, present->reducer->node);
    if (whole->extents[cut.axis] % cut.length) {
        items = part_items(whole, cut, true, &stage, totals, first_indices);
        items_tile(tiler, &items, present->reducer->node);
    }
    items = next_stage_items(whole, cut, &stage, totals);
    tile_stages(tiler, &items);
}

static void tile_reduce(Tiler *tiler, const KernelCall *call) {
    const Node *node = call->output.node;
    const GpnpuShape *shape = &node->inputs[0]->shape;
    Reducer reducer = reducer_new(node, elementwise_expression(call->details));
    Recipe recipe = recipe_choose(call->details, false, 0, tiler->lrm_bytes / 2);
    Stage stage = {&reducer, .first = true, .last = true, .lanes = recipe.lanes};
    Items items = {.name = call->kernel->name,
                   .rank = shape->rank,
                   .item_rank = node->shape.rank,
                   .body = reduce_box,
                   .user = &stage,
                   .tables = recipe.tables,
                   .tables_start = tiler_tables(tiler, &recipe.tables)};
    for (int axis = 0; axis < items.rank; axis++)
        items.extents[axis] = (axis < items.item_rank ? &call->output.shape : shape)->extents[axis];
    if (items.rank == items.item_rank)
        items.extents[items.rank++] = 1;
    stage.leaves = map_add_leaves(&items, call);
    items_add_operand(&items, node->name, &call->output, true);
    items_simplify(&items);
    items.lanes = reduce_lanes(&items);
    tile_stages(tiler, &items);
}

KernelCall *reduce_call(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    static const Kernel kernel = {"reduce", tile_reduce, elementwise_work,
                                  (GDestroyNotify)elementwise_free};
    return elementwise_call(arithmetic, &kernel, nodes, count);
}
