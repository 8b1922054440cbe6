/* Gathers: by lookups in every PE where the table fits the LRM, and otherwise row by row. */
#include "compiler/kernels/gather.h"
#include "compiler/schedule/tiling/item_plan.h"
#include "compiler/schedule/tiling/kernels.h"
#include "isa/integer.h"

#include <string.h>

enum { INPUT_TABLE, INPUT_INDICES };
enum { READ_START_BYTES = 800 }; /* what the external link moves while a transfer starts */

static Items items_over_indices(Gather *gather, WalkBody *body) {
    const GpnpuShape *shape = &gather->indices->shape;
    Items items = {.name = "gather",
                   .rank = shape->rank,
                   .item_rank = shape->rank,
                   .body = body,
                   .user = gather};
    memcpy(items.extents, shape->extents, sizeof shape->extents);
    items_add_operand(&items, "indices", gather->indices, false);
    return items;
}

static Reference make_offsets(Tiler *tiler, Gather *gather) {
    Items items = items_over_indices(gather, gather_write_offsets);
    Stream *offsets = &items.streams[items.stream_count++];
    int64_t bytes = WORD_BYTES;
    *offsets = (Stream){.name = "offsets", .type = GPNPU_I32, .written = true};
    for (int axis = items.rank - 1; axis >= 0; axis--) {
        offsets->stride_bytes[axis] = bytes;
        bytes *= items.extents[axis];
    }
    Reference start = offsets->start = tiler_scratch(tiler, bytes);
    items.lanes = GATHER_LANES;
    items_simplify(&items);
    items_tile(tiler, &items, gather->output->node);
    return start;
}

static void gather_by_offsets(Tiler *tiler, Gather *gather) {
    Place arguments[] = {place_at(make_offsets(tiler, gather)),
                         place_of(gather->table),
                         place_of(gather->output),
                         {0}};
    int64_t lrm_bytes = tiler->lrm_bytes;
    if (gather_stages_rows(gather))
        arguments[3] = place_at(tiler_lrm(tiler, "rows", lrm_bytes, NULL));
    g_autoptr(Builder) builder = builder_new(tiler->machine, "rows");
    gather_write_copies(builder, gather, lrm_bytes);
    tiler_call(tiler, tiler_body(tiler, builder), arguments);
}

/* Whether it is one run of OCM, in any order of its two axes, as the bus needs it. */
static bool is_one_run(const Operand *table, int64_t bytes) {
    Span span = operand_span(table);
    return !table->stays_external && table->view.strides[0] >= 0 && table->view.strides[1] >= 0 &&
           span.end - span.start == bytes;
}

/* Writes nothing, and returns false, where the table does not fit or going by offsets is faster. */
static bool gather_in_lrm(Tiler *tiler, Gather *gather) {
    const Operand *table = gather->table;
    int64_t bytes = gpnpu_shape_elements(&table->shape) * operand_element_bytes(table);
    Reference in_ocm = reference_to(table->buffer, table->view.offset);
    Tiler with_table = *tiler;
    with_table.lrm_bytes -= round_up(bytes, WORD_BYTES);
    if (!is_one_run(table, bytes) || with_table.lrm_bytes <= 0)
        return false;
    gather->table_in_lrm = (Extra){"table", in_ocm, bytes};
    Items items = items_over_indices(gather, gather_look_up_row);
    items.extents[items.rank++] = table->shape.extents[1];
    items_add_operand(&items, "rows", gather->output, true);
    items_simplify(&items);
    int64_t rows = gpnpu_shape_elements(&gather->indices->shape);
    /* Making the offsets takes about as long as two more rows. */
    if (bytes / WORD_BYTES + items_estimate(&with_table, &items) >=
        (rows + 2) * gather_row_cycles(tiler->machine, gather, tiler->lrm_bytes))
        return false;
    gather->table_in_lrm.start = tiler_broadcast(tiler, "table", in_ocm, bytes);
    items_tile(tiler, &items, gather->output->node);
    return true;
}

static void tile_gather(Tiler *tiler, const KernelCall *call) {
    Gather gather = {&call->inputs[INPUT_TABLE], &call->inputs[INPUT_INDICES], &call->output,
                     .has_first_column = call->box.origin[call->box.shape.rank - 1] == 0};
    if (!gather_in_lrm(tiler, &gather))
        gather_by_offsets(tiler, &gather);
}

KernelCall *gather_call(const Arithmetic *arithmetic, const Node *node) {
    static const Kernel kernel = {"gather", tile_gather, NULL, NULL};
    KernelCall *call = call_new(arithmetic, &kernel, &node, 1, node);
    Operand *table = call_add_input(call, node->inputs[0], 0);
    table->follows[1] = node->shape.rank - 1;
    int64_t row_bytes = table->shape.extents[1] * gpnpu_type_bytes(node->format.type);
    table->stays_external = table->node->operation == OP_CONSTANT &&
                            node_elements(node->inputs[1]) * (row_bytes + READ_START_BYTES) <
                                table->shape.extents[0] * row_bytes;
    call->output.contiguous_rows = table->stays_external;
    call_add_input(call, node->inputs[1], node->shape.rank - 1);
    return call;
}
