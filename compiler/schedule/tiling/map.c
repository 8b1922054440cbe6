/* Maps and copies: every element is an item. */
#include "compiler/kernels/map.h"
#include "compiler/schedule/tiling/item_plan.h"
#include "compiler/schedule/tiling/kernels.h"

#include <string.h>

/* What the tables must leave of the LRM: a word for each stream, in a few slots. */
enum { LEAST_BUFFER_BYTES = 4 * WORD_BYTES * (TREE_MAX_LEAVES + 1) };

static Items items_over_output(const KernelCall *call, Mapping *mapping) {
    const GpnpuShape *shape = &call->output.shape;
    Items items = {.name = call->kernel->name,
                   .rank = shape->rank,
                   .item_rank = shape->rank,
                   .body = map_elements,
                   .user = mapping,
                   .tables = mapping->recipe.tables,
                   .lanes = mapping->recipe.lanes};
    memcpy(items.extents, shape->extents, sizeof shape->extents);
    mapping->leaves = map_add_leaves(&items, call);
    items_add_operand(&items, call->output.node->name, &call->output, true);
    items_simplify(&items);
    return items;
}

static void tile_map(Tiler *tiler, const KernelCall *call) {
    int64_t each = gpnpu_shape_elements(&call->output.shape) / gpnpu_machine_pes(tiler->machine);
    Mapping mapping = {.recipe = recipe_choose(call->details, tiler->tuning & TUNE_TABLES, each,
                                               tiler->lrm_bytes - LEAST_BUFFER_BYTES)};
    Items items = items_over_output(call, &mapping);
    items.tables_start = tiler_tables(tiler, &items.tables);
    items_tile(tiler, &items, call->output.node);
}

/* Rows that are contiguous on both sides move as wider elements. */
static void widen_elements(Items *items) {
    Stream *source = &items->streams[0];
    Stream *target = &items->streams[1];
    int last = items->rank - 1;
    int64_t bytes = gpnpu_type_bytes(source->type);
    int64_t row_bytes = items->extents[last] * bytes;
    if (source->stride_bytes[last] != bytes || target->stride_bytes[last] != bytes || row_bytes % 2)
        return;
    source->type = target->type = row_bytes % WORD_BYTES ? GPNPU_I16 : GPNPU_I32;
    source->stride_bytes[last] = target->stride_bytes[last] = gpnpu_type_bytes(source->type);
    items->extents[last] = row_bytes / gpnpu_type_bytes(source->type);
    items_simplify(items);
}

static void tile_copy(Tiler *tiler, const KernelCall *call) {
    Mapping mapping = {.recipe = recipe_choose(NULL, false, 0, 0)};
    Items items = items_over_output(call, &mapping);
    widen_elements(&items);
    items_tile(tiler, &items, NULL);
}

Work elementwise_work(const KernelCall *call) {
    const Operand *elements = call->input_count ? &call->inputs[0] : &call->output;
    const Elementwise *elementwise = call->details;
    return (Work){.alu_operations = gpnpu_shape_elements(&elements->shape) *
                                    elementwise_least_cycles(elementwise)};
}

KernelCall *elementwise_call(const Arithmetic *arithmetic, const Kernel *kernel, Node *const *nodes,
                             int count) {
    const Node *result = nodes[count - 1];
    KernelCall *call = call_new(arithmetic, kernel, (const Node *const *)nodes, count, result);
    call->details = elementwise_new(arithmetic, nodes, count);
    const Expression *expression = elementwise_expression(call->details);
    for (int leaf = 0; leaf < expression->leaf_count; leaf++)
        call_add_input(call, expression->leaves[leaf], result->shape.rank);
    return call;
}

KernelCall *map_call(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    static const Kernel kernel = {"map", tile_map, elementwise_work,
                                  (GDestroyNotify)elementwise_free};
    return elementwise_call(arithmetic, &kernel, nodes, count);
}

KernelCall *copy_call(const Node *node) {
    static const Kernel kernel = {"copy", tile_copy, NULL, NULL};
    KernelCall *call = call_new(NULL, &kernel, &node, 1, node);
    call_add_input(call, node, node->shape.rank);
    return call;
}

KernelCall *digits_call(const Node *node, int digits) {
    static const Kernel of_bytes = {"bytes", tile_copy, NULL, g_free},
                        of_halves = {"halves", tile_copy, NULL, g_free};
    const int last = node->shape.rank - 1;
    Node *split = g_memdup2(node, sizeof *node);
    split->format = gpnpu_format_plain(digits == WORD_BYTES ? GPNPU_U8 : GPNPU_U16, 1);
    split->shape.rank++;
    split->shape.extents[last + 1] = node->shape.extents[last];
    split->shape.extents[last] = digits;
    KernelCall *call = copy_call(split);
    call->kernel = digits == WORD_BYTES ? &of_bytes : &of_halves;
    call->details = split;
    return call;
}
