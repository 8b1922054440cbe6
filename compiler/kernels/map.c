/* The kernels that work element by element: fused maps, and plain copies.
 *
 * A function of one 8-bit tensor can be a lookup in a table of its 256 results. The formula itself
 * makes the table, so the two agree bit for bit and the cost model is free to choose. */
#include "compiler/kernels/map.h"

#include "isa/arithmetic.h"
#include "isa/timing.h"

enum {
    LOOKUP_OPERATIONS = 4, /* for an element, with its load and store */
};

typedef struct {
    const MapDetails *details;
    LeafStreams leaves;
    TablePlace curves;
    int32_t table;         /* in LRM */
    GArray *table_watches; /* BuilderWatch; NULL until the table is made */
} Mapping;

/* Addresses alone do not tell: while a piece is measured, different buffers may overlap. */
static bool same_elements(const Operand *one, const Operand *other) {
    return one->buffer == other->buffer && one->address == other->address &&
           one->node->format.type == other->node->format.type &&
           !memcmp(one->stride_bytes, other->stride_bytes,
                   (size_t)one->shape.rank * sizeof(int64_t));
}

LeafStreams map_add_leaves(Tiles *tiles, const Task *piece) {
    LeafStreams leaves = {.leaf_count = piece->input_count};
    for (int leaf = 0; leaf < piece->input_count; leaf++) {
        const Operand *operand = &piece->inputs[leaf];
        int same = 0;
        while (!same_elements(&piece->inputs[same], operand))
            same++;
        leaves.streams[leaf] = same < leaf ? leaves.streams[same] : tiles->stream_count;
        if (same == leaf)
            tiles_add_operand(tiles, operand->node->name, operand, false);
    }
    leaves.stream_count = tiles->stream_count;
    return leaves;
}

void map_read_leaves(Walk *walk, const LeafStreams *leaves, Value *words) {
    Value streams[TREE_MAX_LEAVES];
    for (int stream = 0; stream < leaves->stream_count; stream++)
        streams[stream] = walk_read(walk, stream);
    for (int leaf = 0; leaf < leaves->leaf_count; leaf++)
        words[leaf] = streams[leaves->streams[leaf]];
}

int map_lanes(int operations) {
    const int short_body = 16;
    const int long_body = 48;
    if (operations <= short_body)
        return 4;
    return operations <= long_body ? 2 : 1;
}

typedef Value ElementFunction(Draft *draft, const Mapping *mapping, const Value *leaves);

static void map_lanes_with(Walk *walk, const Mapping *mapping, ElementFunction *function) {
    Value results[TILES_MAX_LANES];
    for (int lane = 0; lane < walk->lanes; lane++) {
        Value leaves[TREE_MAX_LEAVES] = {0};
        map_read_leaves(walk, &mapping->leaves, leaves);
        results[lane] = function(walk->draft, mapping, leaves);
    }
    for (int lane = 0; lane < walk->lanes; lane++)
        walk_write(walk, mapping->leaves.stream_count, results[lane]);
}

static Value element_directly(Draft *draft, const Mapping *mapping, const Value *leaves) {
    if (!mapping->details)
        return leaves[0];
    draft_use_tables(draft, mapping->curves);
    return formula_word(draft_alu(draft), &mapping->details->formula, leaves);
}

static int entry_bytes(const Formula *formula) {
    return gpnpu_type_bytes(formula->expression.root->format.type);
}

static Value element_by_table(Draft *draft, const Mapping *mapping, const Value *leaves) {
    const Formula *formula = &mapping->details->formula;
    int bytes = entry_bytes(formula);
    Value offset =
        bytes > 1 ? alu_binary(draft_alu(draft), ISA_VADD, leaves[0], leaves[0]) : leaves[0];
    IsaOperand zero = isa_lrm(formula->expression.root->format.type, 0,
                              mapping->table - formula_first_entry(formula) * bytes);
    Value word = draft_look_up(draft, zero, offset, 1);
    for (guint index = 0; mapping->table_watches && index < mapping->table_watches->len; index++) {
        const BuilderWatch *known = &g_array_index(mapping->table_watches, BuilderWatch, index);
        draft_watch_entries(draft, known->watch, known->entries);
    }
    return word;
}

static void map_directly(Walk *walk, void *mapping) {
    map_lanes_with(walk, mapping, element_directly);
}

static void map_by_table(Walk *walk, void *mapping) {
    map_lanes_with(walk, mapping, element_by_table);
}

/* The limits enclose the longest run of entries that were not clamped, in the lookup's offsets. */
static BuilderWatch table_watch(const Formula *formula, const TableSaturation *saturation) {
    BuilderWatch known = {saturation->watch, g_array_new(FALSE, FALSE, sizeof(GpnpuWatchEntry))};
    GpnpuLimits *limits = &known.watch.limits;
    *limits = (GpnpuLimits){.below = true, .above = true};
    int32_t before = (formula_first_entry(formula) - 1) * entry_bytes(formula);
    for (int entry = 0; entry <= TABLE_ENTRIES; entry++) {
        int32_t index = (formula_first_entry(formula) + entry) * entry_bytes(formula);
        if (entry < TABLE_ENTRIES && saturation->excesses[entry] == 0)
            continue;
        if (entry < TABLE_ENTRIES)
            g_array_append_vals(known.entries,
                                &(GpnpuWatchEntry){index, saturation->excesses[entry]}, 1);
        if (index - before > limits->high - limits->low) {
            limits->low = before;
            limits->high = index;
        }
        before = index;
    }
    return known;
}

static void load_table(Builder *builder, Mapping *mapping) {
    const Formula *formula = &mapping->details->formula;
    int64_t bytes = entry_bytes(formula);
    int32_t words[TABLE_ENTRIES];
    uint8_t table[TABLE_ENTRIES * sizeof(int16_t)];
    g_autoptr(GArray) saturations = formula_tabulate(formula, words);
    for (int entry = 0; entry < TABLE_ENTRIES; entry++)
        isa_store_element(table + entry * bytes, formula->expression.root->format.type,
                          words[entry]);
    mapping->table = builder_lrm(builder, TABLE_ENTRIES * bytes, "lookup table");
    broadcast_to_lrm(builder, mapping->table,
                     builder_constant(builder, table, TABLE_ENTRIES * bytes),
                     TABLE_ENTRIES * bytes);
    mapping->table_watches = builder_watches_new();
    for (guint index = 0; index < saturations->len; index++) {
        BuilderWatch watch =
            table_watch(formula, &g_array_index(saturations, TableSaturation, index));
        g_array_append_val(mapping->table_watches, watch);
    }
}

static int64_t cycles_beside(const Builder *builder, int64_t table_bytes, const Tiles *tiles) {
    Builder with_table = *builder;
    with_table.lrm_bytes += table_bytes;
    return tiles_cycles(&with_table, tiles);
}

static bool table_pays(const Builder *builder, const Tiles *direct, const Tiles *by_table) {
    const MapDetails *details = ((const Mapping *)direct->user)->details;
    const Formula *formula = &details->formula;
    int64_t bytes = (int64_t)TABLE_ENTRIES * entry_bytes(formula);
    if (!(builder->tuning & TUNE_TABLES) || !formula_suits_table(formula) ||
        entry_bytes(formula) == WORD_BYTES || details->element_cycles <= LOOKUP_OPERATIONS)
        return false;
    int64_t fetch_cycles = isa_external_link_cycles(builder->machine, ISA_ENGINE_READ, bytes, 1);
    return cycles_beside(builder, bytes, by_table) + bytes / WORD_BYTES + fetch_cycles <
           tiles_cycles(builder, direct);
}

static Tiles tiles_over_output(const Task *piece, Mapping *mapping) {
    const GpnpuShape *shape = &piece->output.shape;
    Tiles tiles = {.rank = shape->rank, .item_rank = shape->rank, .user = mapping};
    memcpy(tiles.extents, shape->extents, sizeof shape->extents);
    mapping->leaves = map_add_leaves(&tiles, piece);
    tiles_add_operand(&tiles, piece->output.node->name, &piece->output, true);
    tiles_simplify(&tiles);
    tiles.body = map_directly;
    tiles.lanes = map_lanes(mapping->details ? mapping->details->operations : 1);
    return tiles;
}

static void map_emit(Builder *builder, const Task *piece) {
    const MapDetails *details = piece->details;
    Mapping mapping = {.details = details};
    Tiles tiles = tiles_over_output(piece, &mapping);
    TablePlace *curves = &mapping.curves;
    curves->count = formula_tables(&details->formula, curves->tables);
    if (curves->count) {
        const int64_t least_buffer_bytes = 4 * WORD_BYTES * (TREE_MAX_LEAVES + 1);
        curves->in_lrm = builder->machine->lrm_size - builder->lrm_bytes - least_buffer_bytes >=
                         tables_bytes(curves);
        tables_load(builder, curves);
        tiles.lanes = curves->in_lrm ? MIN(tiles.lanes, 6 / curves->count) : 1;
    }
    Tiles by_table = tiles;
    by_table.body = map_by_table;
    by_table.lanes = map_lanes(LOOKUP_OPERATIONS);
    if (!details->formula.table && !table_pays(builder, &tiles, &by_table)) {
        tiles_emit(builder, &tiles);
        return;
    }
    load_table(builder, &mapping);
    tiles_emit(builder, &by_table);
    g_array_unref(mapping.table_watches);
}

/* Rows that are contiguous on both sides move as wider elements. */
static void widen_elements(Tiles *tiles) {
    Stream *source = &tiles->streams[0];
    Stream *target = &tiles->streams[1];
    int last = tiles->rank - 1;
    int64_t bytes = gpnpu_type_bytes(source->type);
    int64_t row_bytes = tiles->extents[last] * bytes;
    if (source->stride_bytes[last] != bytes || target->stride_bytes[last] != bytes || row_bytes % 2)
        return;
    source->type = target->type = row_bytes % WORD_BYTES ? GPNPU_I16 : GPNPU_I32;
    source->stride_bytes[last] = target->stride_bytes[last] = gpnpu_type_bytes(source->type);
    tiles->extents[last] = row_bytes / gpnpu_type_bytes(source->type);
    tiles_simplify(tiles);
}

static void copy_emit(Builder *builder, const Task *piece) {
    Mapping mapping = {0};
    Tiles tiles = tiles_over_output(piece, &mapping);
    widen_elements(&tiles);
    tiles_emit(builder, &tiles);
}

static Work map_work(const Task *task) {
    const Operand *elements = task->input_count ? &task->inputs[0] : &task->output;
    return (Work){.alu_operations = gpnpu_shape_elements(&elements->shape)};
}

static void free_map_details(void *details) {
    formula_clear(&((MapDetails *)details)->formula);
    g_free(details);
}

/* Counts what stays inside a loop over elements, once all else has been hoisted out of it. */
static void measure_expression(MapDetails *details) {
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) spare = builder_new(&machine, 0);
    Draft *draft = draft_new(spare);
    TablePlace curves = {.in_lrm = true};
    curves.count = formula_tables(&details->formula, curves.tables);
    draft_use_tables(draft, curves);
    Value leaves[TREE_MAX_LEAVES];
    builder_loop(spare, 2);
    for (int leaf = 0; leaf < details->formula.expression.leaf_count; leaf++)
        leaves[leaf] = draft_read(draft, isa_lrm(GPNPU_I32, 0, 0));
    draft_write(draft, isa_lrm(GPNPU_I32, 0, 0),
                expression_word(draft_alu(draft), &details->formula.expression, leaves));
    builder_end(spare);
    draft_finish(draft);
    bool in_loop = false;
    for (guint index = 0; index < spare->items->len; index++) {
        const Item *item = &g_array_index(spare->items, Item, index);
        in_loop |= item->kind == ITEM_LOOP;
        if (in_loop && item->kind == ITEM_INSTRUCTION) {
            details->operations++;
            details->element_cycles += isa_timing(&machine, &item->instruction).hold_cycles;
        }
    }
}

Task *map_task(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    static const Kernel map_kernel = {"map", map_emit, map_work, free_map_details};
    static const Kernel reduce_kernel = {"reduce", reduce_emit, map_work, free_map_details};
    const Node *result = nodes[count - 1];
    bool reduces = result->operation == OP_REDUCE;
    MapDetails *details = g_new0(MapDetails, 1);
    details->formula = formula_new(arithmetic, nodes, count);
    measure_expression(details);

    Task *task = task_new(arithmetic, reduces ? &reduce_kernel : &map_kernel,
                          (const Node *const *)nodes, count);
    task->details = details;
    for (int leaf = 0; leaf < details->formula.expression.leaf_count; leaf++)
        task_add_input(task, details->formula.expression.leaves[leaf], result->shape.rank);
    return task;
}

Task *copy_task(const Node *node) {
    static const Kernel copy_kernel = {"copy", copy_emit, NULL, NULL};
    Task *task = task_new(NULL, &copy_kernel, &node, 1);
    task_add_input(task, node, node->shape.rank);
    return task;
}
