/* The kernels that work element by element: fused maps, and plain copies.
 *
 * A function of one 8-bit tensor can be a lookup in a table of its 256 results. The table is made
 * by running the function's own code on constants, so the two agree bit for bit and the cost model
 * is free to choose. A curve over 16 bits rounds differently, so that is chosen by the graph alone.
 */
#include "compiler/kernels/map.h"

#include "isa/arithmetic.h"
#include "isa/timing.h"

enum {
    TABLE_ENTRIES = 256,
    LOOKUP_OPERATIONS = 4,       /* for an element, with its load and store */
    CURVE_OPERATIONS = 13,       /* the same */
    CURVE_LEAST_ELEMENTS = 2048, /* fewer do not repay loading the table */
};

typedef struct {
    const MapDetails *details;
    LeafStreams leaves;
    int32_t table; /* in LRM */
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
    Value streams[MAP_TASK_MAX_LEAVES];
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
        Value leaves[MAP_TASK_MAX_LEAVES] = {0};
        map_read_leaves(walk, &mapping->leaves, leaves);
        results[lane] = function(walk->draft, mapping, leaves);
    }
    for (int lane = 0; lane < walk->lanes; lane++)
        walk_write(walk, mapping->leaves.stream_count, results[lane]);
}

static Value element_directly(Draft *draft, const Mapping *mapping, const Value *leaves) {
    return mapping->details ? expression_word(draft, &mapping->details->expression, leaves)
                            : leaves[0];
}

static int32_t first_entry(const Expression *expression) {
    return expression->leaves[0]->format.type == GPNPU_I8 ? INT8_MIN : 0;
}

static Value element_by_table(Draft *draft, const Mapping *mapping, const Value *leaves) {
    const Expression *expression = &mapping->details->expression;
    GpnpuType type = expression->root->format.type;
    int bytes = gpnpu_type_bytes(type);
    Value offset = bytes > 1 ? draft_binary(draft, ISA_VADD, leaves[0], leaves[0]) : leaves[0];
    return draft_look_up(draft, isa_lrm(type, 0, mapping->table - first_entry(expression) * bytes),
                         offset, 1);
}

static Value element_by_curve(Draft *draft, const Mapping *mapping, const Value *leaves) {
    const Expression *expression = &mapping->details->expression;
    Fixed x = fixed_stored(leaves[0], &expression->leaves[0]->format);
    Fixed y = curve_evaluate(draft, mapping->details->curve, mapping->table, x);
    return fixed_in_format(draft, y, &expression->root->format).value;
}

static void map_directly(Walk *walk, void *mapping) {
    map_lanes_with(walk, mapping, element_directly);
}

static void map_by_table(Walk *walk, void *mapping) {
    map_lanes_with(walk, mapping, element_by_table);
}

static void map_by_curve(Walk *walk, void *mapping) {
    map_lanes_with(walk, mapping, element_by_curve);
}

static int32_t load_table(Builder *builder, const Expression *expression) {
    const GpnpuFormat *format = &expression->leaves[0]->format;
    GpnpuType type = expression->root->format.type;
    int64_t bytes = gpnpu_type_bytes(type);
    uint8_t table[TABLE_ENTRIES * sizeof(int16_t)];
    g_autoptr(Builder) spare = builder_new(builder->machine, 0);
    Draft *draft = draft_new(spare);
    for (int entry = 0; entry < TABLE_ENTRIES; entry++) {
        Value leaf =
            value_constant(CLAMP(first_entry(expression) + entry, format->low, format->high));
        isa_store_element(table + entry * bytes, type,
                          expression_word(draft, expression, &leaf).constant);
    }
    draft_finish(draft);
    int32_t offset = builder_lrm(builder, TABLE_ENTRIES * bytes, "lookup table");
    broadcast_to_lrm(builder, offset, builder_constant(builder, table, TABLE_ENTRIES * bytes),
                     TABLE_ENTRIES * bytes);
    return offset;
}

static bool table_pays(const Builder *builder, const Tiles *direct, const Tiles *by_table) {
    const MapDetails *details = ((const Mapping *)direct->user)->details;
    const Expression *expression = &details->expression;
    int64_t bytes = (int64_t)TABLE_ENTRIES * gpnpu_type_bytes(expression->root->format.type);
    if (expression->leaf_count != 1 || gpnpu_type_bytes(expression->leaves[0]->format.type) != 1 ||
        expression->root->format.type == GPNPU_I32 || details->element_cycles <= LOOKUP_OPERATIONS)
        return false;
    Builder with_table = *builder;
    with_table.lrm_bytes += bytes;
    int64_t fetch_cycles = isa_external_link_cycles(builder->machine, ISA_ENGINE_READ, bytes, 1);
    return tiles_cycles(&with_table, by_table) + bytes / WORD_BYTES + fetch_cycles <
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
    Tiles by_table = tiles;
    by_table.body = details->curve ? map_by_curve : map_by_table;
    by_table.lanes = map_lanes(details->curve ? CURVE_OPERATIONS : LOOKUP_OPERATIONS);
    bool looks_up =
        builder->tuning & TUNE_TABLES && (details->curve || table_pays(builder, &tiles, &by_table));
    if (looks_up)
        mapping.table = details->curve ? curve_load(builder, details->curve)
                                       : load_table(builder, &details->expression);
    tiles_emit(builder, looks_up ? &by_table : &tiles);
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
    g_free(((MapDetails *)details)->curve);
    g_free(details);
}

/* Counts what stays inside a loop over elements, once all else has been hoisted out of it. */
static void measure_expression(MapDetails *details) {
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) spare = builder_new(&machine, 0);
    Draft *draft = draft_new(spare);
    Value leaves[MAP_TASK_MAX_LEAVES];
    builder_loop(spare, 2);
    for (int leaf = 0; leaf < details->expression.leaf_count; leaf++)
        leaves[leaf] = draft_read(draft, isa_lrm(GPNPU_I32, 0, 0));
    draft_write(draft, isa_lrm(GPNPU_I32, 0, 0),
                expression_word(draft, &details->expression, leaves));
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

static void fit_curve(MapDetails *details) {
    const double tolerance_of_range = 1e-5;
    const Expression *expression = &details->expression;
    const Node *root = expression->root;
    if (expression->leaf_count != 1 || gpnpu_type_bytes(expression->leaves[0]->format.type) != 2 ||
        details->element_cycles < 2 * CURVE_OPERATIONS ||
        node_elements(root) < CURVE_LEAST_ELEMENTS || !expression_is_continuous(expression))
        return;
    Fixed x = fixed_stored((Value){0}, &expression->leaves[0]->format);
    Curve curve;
    double error =
        curve_fit(&curve, expression_real, expression, fixed_least(x), fixed_greatest(x));
    double range = fmaxf(-root->range[0], root->range[1]);
    if (error + curve.scale <= fmax(root->format.scale / 2, tolerance_of_range * range))
        details->curve = g_memdup2(&curve, sizeof curve);
}

Task *map_task(Node *const *nodes, int count) {
    static const Kernel map_kernel = {"map", map_emit, map_work, free_map_details};
    static const Kernel reduce_kernel = {"reduce", reduce_emit, map_work, free_map_details};
    const Node *result = nodes[count - 1];
    bool reduces = result->operation == OP_REDUCE;
    MapDetails *details = g_new0(MapDetails, 1);
    details->expression =
        expression_of(nodes, count - reduces, reduces ? result->inputs[0] : result);
    measure_expression(details);
    if (!reduces)
        fit_curve(details);

    Task *task =
        task_new(reduces ? &reduce_kernel : &map_kernel, (const Node *const *)nodes, count);
    task->details = details;
    for (int leaf = 0; leaf < details->expression.leaf_count; leaf++)
        task_add_input(task, details->expression.leaves[leaf], result->shape.rank);
    return task;
}

Task *copy_task(const Node *node) {
    static const Kernel copy_kernel = {"copy", copy_emit, NULL, NULL};
    Task *task = task_new(&copy_kernel, &node, 1);
    task_add_input(task, node, node->shape.rank);
    return task;
}
