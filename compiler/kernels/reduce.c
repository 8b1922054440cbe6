/* The reduction kernel. A PE always reduces a whole box of elements in its LRM.
 *
 * Where a box is too great for that, or there are too few to keep the array busy, the box is cut
 * into parts. The parts become items of their own, their totals go to OCM, and a further stage
 * reduces those in the same way. */
#include "compiler/arithmetic/reducer.h"
#include "compiler/kernels/map.h"

enum {
    STAGE_CYCLES = 120, /* the least that a further stage costs, fetching its code included */
    PLENTY_ITEMS_PER_PE = 4,
};

typedef struct {
    const Reducer *reducer;
    const MapDetails *details; /* NULL where the elements are totals of an earlier stage */
    LeafStreams leaves;
    int first_index_stream; /* of an argmax's first stage, unless that is also its last */
    bool last;
    Value totals[REDUCER_MAX_WORDS], index;
} Stage;

/* Inner axes before `axis` become item axes, and `axis` is cut into runs of `length`. */
typedef struct {
    int axis;
    int64_t length;
} Cut;

static bool counts_elements(const Stage *stage) {
    return stage->details && stage->reducer->node->reduction == REDUCE_ARGMAX;
}

static void start_totals(Draft *draft, Stage *stage, const Value *words) {
    for (int word = 0; word < stage->reducer->word_count; word++)
        stage->totals[word] = draft_variable(draft, words[word]);
}

static void combine(Draft *draft, const Reducer *reducer, const Value *totals, const Value *words) {
    for (int word = reducer->word_count - 1; word >= 0; word--) {
        if (reducer->combine[word] == ISA_VSEL)
            draft_assign(draft, totals[word],
                         alu_select(draft_alu(draft), ISA_VPLT, totals[0], words[0], words[word],
                                    totals[word]));
        else
            draft_update(draft, totals[word], reducer->combine[word], words[word]);
    }
}

static void take_elements(Walk *walk, void *user) {
    Stage *stage = user;
    for (int lane = 0; lane < walk->lanes; lane++) {
        Value words[TREE_MAX_LEAVES] = {0};
        map_read_leaves(walk, &stage->leaves, words);
        if (stage->details)
            reducer_words(draft_alu(walk->draft), stage->reducer, words, words);
        if (counts_elements(stage))
            words[1] = stage->index;
        if (stage->totals[0].id)
            combine(walk->draft, stage->reducer, stage->totals, words);
        else
            start_totals(walk->draft, stage, words);
        if (counts_elements(stage))
            draft_update(walk->draft, stage->index, ISA_VADD, value_constant(1));
    }
}

static void reduce_box(Walk *walk, void *user) {
    Stage stage = *(const Stage *)user;
    const Reducer *reducer = stage.reducer;
    int lanes = map_lanes(stage.details ? stage.details->operations : 1);
    if (!walk_unrolls_inner_axes(walk, lanes))
        start_totals(
            walk->draft, &stage,
            (Value[]){value_constant(reducer->identity[0]), value_constant(reducer->identity[1])});
    if (counts_elements(&stage))
        stage.index =
            draft_variable(walk->draft, !stage.last ? walk_read(walk, stage.first_index_stream)
                                                    : value_constant(0));
    walk_inner_axes(walk, lanes, take_elements, &stage);
    int output = walk->tiles->stream_count - 1;
    if (stage.last)
        walk_write(walk, output, reducer_result(draft_alu(walk->draft), reducer, stage.totals));
    else
        for (int word = 0; word < reducer->word_count; word++)
            walk_write(walk, output - word, stage.totals[word]);
}

static int64_t parts_of(const Tiles *whole, Cut cut) {
    return tiles_span(whole, whole->item_rank, cut.axis) *
           divide_up(whole->extents[cut.axis], cut.length);
}

/* The totals lie as [word][part][item], so that a stage writes and reads whole runs of items. */
static Stream totals_stream(const Tiles *whole, Cut cut, int64_t address, int word) {
    int64_t word_bytes = parts_of(whole, cut) * tiles_items(whole) * WORD_BYTES;
    Stream stream = {"partial totals", GPNPU_I32, false, address + word * word_bytes, {0}, 0};
    for (int axis = 0; axis < whole->item_rank; axis++)
        stream.stride_bytes[axis] = tiles_span(whole, axis + 1, whole->item_rank) * WORD_BYTES;
    return stream;
}

/* Gives a stream one element for each part, `part_bytes` apart in row-major order. */
static void step_over_parts(Stream *stream, const Tiles *whole, Cut cut, int64_t part_bytes,
                            int64_t first_part) {
    stream->address += first_part * part_bytes;
    stream->stride_bytes[cut.axis] = part_bytes;
    part_bytes *= divide_up(whole->extents[cut.axis], cut.length);
    for (int axis = cut.axis - 1; axis >= whole->item_rank; axis--) {
        stream->stride_bytes[axis] = part_bytes;
        part_bytes *= whole->extents[axis];
    }
}

/* The stage that makes the totals of the full parts or, if `ragged`, of the short ones at the end.
 */
static Tiles part_tiles(const Tiles *whole, Cut cut, bool ragged, Stage *stage, int64_t totals,
                        int64_t first_indices) {
    int64_t full_parts = whole->extents[cut.axis] / cut.length;
    int64_t first_part = ragged ? full_parts : 0;
    Tiles tiles = *whole;
    tiles.user = stage;
    tiles.stream_count--;
    tiles.rank++;
    tiles.item_rank = cut.axis + 1;
    for (int axis = whole->rank; axis > cut.axis; axis--) {
        tiles.extents[axis] = whole->extents[axis - 1];
        for (int index = 0; index < tiles.stream_count; index++)
            tiles.streams[index].stride_bytes[axis] = whole->streams[index].stride_bytes[axis - 1];
    }
    tiles.extents[cut.axis] = ragged ? 1 : full_parts;
    tiles.extents[cut.axis + 1] = ragged ? whole->extents[cut.axis] % cut.length : cut.length;
    for (int index = 0; index < tiles.stream_count; index++) {
        Stream *stream = &tiles.streams[index];
        stream->stride_bytes[cut.axis] *= cut.length;
        stream->address += first_part * stream->stride_bytes[cut.axis];
    }

    *stage = *(const Stage *)whole->user;
    stage->last = false;
    if (counts_elements(stage)) {
        stage->first_index_stream = tiles.stream_count++;
        Stream *stream = &tiles.streams[stage->first_index_stream];
        *stream = (Stream){"first indices", GPNPU_I32, false, first_indices, {0}, 0};
        step_over_parts(stream, whole, cut, WORD_BYTES, first_part);
    }
    for (int word = stage->reducer->word_count - 1; word >= 0; word--) {
        Stream *stream = &tiles.streams[tiles.stream_count++];
        *stream = totals_stream(whole, cut, totals, word);
        stream->written = true;
        step_over_parts(stream, whole, cut, tiles_items(whole) * WORD_BYTES, first_part);
    }
    tiles_simplify(&tiles);
    return tiles;
}

static Tiles next_stage_tiles(const Tiles *whole, Cut cut, Stage *stage, int64_t totals) {
    const Reducer *reducer = ((const Stage *)whole->user)->reducer;
    *stage = (Stage){reducer, .leaves = {reducer->word_count, reducer->word_count, {0, 1}},
                     .last = true};
    Tiles tiles = *whole;
    tiles.user = stage;
    tiles.rank = whole->item_rank + 1;
    tiles.extents[whole->item_rank] = parts_of(whole, cut);
    tiles.stream_count = 0;
    for (int word = 0; word < reducer->word_count; word++) {
        Stream *stream = &tiles.streams[tiles.stream_count++];
        *stream = totals_stream(whole, cut, totals, word);
        stream->stride_bytes[whole->item_rank] = tiles_items(whole) * WORD_BYTES;
    }
    tiles.streams[tiles.stream_count++] = whole->streams[whole->stream_count - 1];
    return tiles;
}

/* The further stages are only estimated: planning them too would take a search within a search. */
static int64_t cut_cycles(const Builder *builder, const Tiles *whole, Cut cut) {
    const GpnpuMachine *machine = builder->machine;
    Stage stage;
    Tiles full = part_tiles(whole, cut, false, &stage, 0, 0);
    int64_t cycles = tiles_cycles(builder, &full);
    if (whole->extents[cut.axis] % cut.length && cycles < TILES_NEVER) {
        Tiles ragged = part_tiles(whole, cut, true, &stage, 0, 0);
        cycles += tiles_cycles(builder, &ragged) + STAGE_CYCLES / 3;
    }
    int64_t items = tiles_items(whole);
    int64_t words = parts_of(whole, cut) * stage.reducer->word_count;
    /* What the DMA of the totals takes in one further stage, or in several. */
    int64_t in_one = words * (divide_up(items, machine->pe_rows) + 1);
    int64_t in_several = words * items / machine->pe_rows * 9 / 8 + 2 * (int64_t)STAGE_CYCLES;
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
static Cut choose_cut(const Builder *builder, const Tiles *whole) {
    Cut best = {0};
    int64_t best_cycles = tiles_cycles(builder, whole);
    int64_t plenty = (int64_t)PLENTY_ITEMS_PER_PE * gpnpu_machine_pes(builder->machine);
    int64_t box = tiles_span(whole, whole->item_rank, whole->rank);
    bool roomy = box * WORD_BYTES * whole->stream_count < builder->machine->lrm_size;
    if (best_cycles < 2 * (int64_t)STAGE_CYCLES || (roomy && tiles_items(whole) >= plenty))
        return best;
    for (int axis = whole->item_rank; axis < whole->rank; axis++) {
        int64_t behind = tiles_span(whole, axis + 1, whole->rank);
        int64_t longest = MIN(whole->extents[axis] / 2, builder->machine->lrm_size / behind);
        for (int64_t length = longest; length >= 1 && length * behind > 1;
             length = length * 2 / 3) {
            Cut cut = {axis, convenient_length(whole->extents[axis], length)};
            int64_t cycles = cut_cycles(builder, whole, cut);
            if (cycles < best_cycles) {
                best = cut;
                best_cycles = cycles;
            } else if (cycles < TILES_NEVER && cycles > 2 * best_cycles && best.length) {
                break;
            }
        }
    }
    return best;
}

static int64_t add_first_indices(Builder *builder, const Tiles *whole, Cut cut) {
    int64_t parts = parts_of(whole, cut);
    int64_t extent = whole->extents[cut.axis];
    int64_t along = divide_up(extent, cut.length);
    int64_t behind = tiles_span(whole, cut.axis + 1, whole->rank);
    g_autofree int32_t *indices = g_new(int32_t, (size_t)parts);
    for (int64_t part = 0; part < parts; part++)
        indices[part] = (int32_t)((part / along * extent + part % along * cut.length) * behind);
    return builder_constant(builder, indices, parts * WORD_BYTES);
}

static void emit_stages(Builder *builder, const Tiles *whole) {
    const Stage *present = whole->user;
    Cut cut = whole->rank < TILES_MAX_AXES ? choose_cut(builder, whole) : (Cut){0};
    if (!cut.length) {
        tiles_emit(builder, whole);
        return;
    }
    int64_t totals = builder_scratch(builder, parts_of(whole, cut) * tiles_items(whole) *
                                                  present->reducer->word_count * WORD_BYTES);
    int64_t first_indices = counts_elements(present) ? add_first_indices(builder, whole, cut) : 0;
    Stage stage;
    Tiles tiles = part_tiles(whole, cut, false, &stage, totals, first_indices);
    tiles_emit(builder, &tiles);
    if (whole->extents[cut.axis] % cut.length) {
        tiles = part_tiles(whole, cut, true, &stage, totals, first_indices);
        tiles_emit(builder, &tiles);
    }
    tiles = next_stage_tiles(whole, cut, &stage, totals);
    emit_stages(builder, &tiles);
}

void reduce_emit(Builder *builder, const Task *piece) {
    const MapDetails *details = piece->details;
    const Node *node = piece->output.node;
    const GpnpuShape *shape = &node->inputs[0]->shape;
    Reducer reducer = reducer_new(node, &details->formula.expression);
    Stage stage = {&reducer, details, .last = true};
    Tiles tiles = {
        .rank = shape->rank, .item_rank = node->shape.rank, .body = reduce_box, .user = &stage};
    for (int axis = 0; axis < tiles.rank; axis++)
        tiles.extents[axis] =
            (axis < tiles.item_rank ? &piece->output.shape : shape)->extents[axis];
    if (tiles.rank == tiles.item_rank)
        tiles.extents[tiles.rank++] = 1;
    stage.leaves = map_add_leaves(&tiles, piece);
    tiles_add_operand(&tiles, node->name, &piece->output, true);
    tiles_simplify(&tiles);
    emit_stages(builder, &tiles);
}
