/* The loops over the tiles of some items. Each stream is loaded in the outermost loop that it can
 * be. */
#include "compiler/schedule/tiling/item_plan.h"

#include <inttypes.h>

typedef struct {
    Tiler *tiler;
    const Items *items;
    const Tiling *tiling;
    StreamLayout layouts[ITEMS_MAX_STREAMS];
    Reference buffers[ITEMS_MAX_STREAMS];
    Place places[ITEMS_MAX_STREAMS]; /* of the present tile, in OCM */
} Nest;

static Transfer stream_transfer(const GpnpuMachine *machine, const Items *items,
                                const Tiling *tiling, const Stream *stream,
                                const StreamLayout *layout) {
    Transfer transfer = {.engine = stream->written ? ISA_ENGINE_STORE : ISA_ENGINE_LOAD,
                         .bytes = layout->run_bytes};
    bool by_rows = tiling->row_groups > 1 || items->on_grid;
    int64_t pe_stride =
        ISA_LRM_PE_STRIDE * (by_rows ? 1 : gpnpu_machine_pes(machine) / tiling->pe_count);
    g_assert(items->rank > 0 && items->rank <= ITEMS_MAX_AXES);
    for (const TransferAxis *own = layout->axes; own < layout->axes + layout->rank; own++)
        transfer_add_axis(&transfer, own->count, own->near_stride, own->far_stride);
    for (int axis = items->rank - 1; axis >= 0; axis--) {
        int64_t stride = stream->stride_bytes[axis];
        int64_t groups = axis == tiling->row_axis ? tiling->row_groups : 1;
        int64_t in_row = tiling->pes[axis] / groups;
        transfer_add_axis(&transfer, in_row, pe_stride, stride * tiling->local[axis]);
        transfer_add_axis(&transfer, groups, (int64_t)machine->pe_cols * ISA_LRM_PE_STRIDE,
                          stride * tiling->local[axis] * in_row);
        pe_stride *= in_row;
    }
    return transfer;
}

static void copy_stream(const Nest *nest, int index) {
    const StreamLayout *layout = &nest->layouts[index];
    tiler_copy(nest->tiler,
               stream_transfer(nest->tiler->machine, nest->items, nest->tiling,
                               &nest->items->streams[index], layout),
               place_at(nest->buffers[index]), nest->places[index]);
}

/* The innermost axis along which the tiles see other elements of it, or -1. */
static int last_moving_axis(const Nest *nest, const Stream *stream) {
    int axis = nest->items->item_rank - 1;
    while (axis >= 0 && !(stream->stride_bytes[axis] && nest->tiling->steps[axis] > 1))
        axis--;
    return axis;
}

static void call_body(const Nest *nest) {
    Tiler *tiler = nest->tiler;
    const Items *items = nest->items;
    StreamPart parts[ITEMS_MAX_STREAMS];
    Place arguments[2 * BODY_MAX_PARAMETERS];
    int count = 0;
    for (; count < items->stream_count; count++) {
        parts[count] = nest->layouts[count].part;
        arguments[count] = place_after(place_at(nest->buffers[count]), parts[count].origin_bytes);
    }
    if (items->tables.count > 0)
        arguments[count++] = place_at(items->tables_start);
    Extras extras;
    g_autoptr(Builder) builder = builder_new(tiler->machine, items->name);
    walk_items(builder, items, parts, nest->tiling->local, &extras);
    for (const Extra *extra = extras.all; extra < extras.all + extras.count; extra++)
        arguments[count++] = place_at(
            extra->start.buffer ? extra->start : tiler_lrm(tiler, extra->name, extra->bytes, NULL));
    tiler_call(tiler, tiler_body(tiler, builder), arguments);
}

static void write_from(Nest *nest, int axis) {
    const Items *items = nest->items;
    for (int index = 0; index < items->stream_count; index++)
        if (!items->streams[index].written && !nest->layouts[index].broadcast &&
            last_moving_axis(nest, &items->streams[index]) == axis - 1)
            copy_stream(nest, index);
    if (axis == items->item_rank) {
        call_body(nest);
        for (int index = 0; index < items->stream_count; index++)
            if (items->streams[index].written)
                copy_stream(nest, index);
        return;
    }
    int64_t length = nest->tiling->pes[axis] * nest->tiling->local[axis];
    int loop = tiler_loop(nest->tiler, items->extents[axis], length, length);
    for (int index = 0; index < items->stream_count; index++)
        nest->places[index] =
            place_moving(nest->places[index], loop, items->streams[index].stride_bytes[axis]);
    write_from(nest, axis + 1);
    tiler_end(nest->tiler, loop);
}

static void write_tiling(Tiler *tiler, const void *items, const void *tiling) {
    Nest nest = {.tiler = tiler, .items = items, .tiling = tiling};
    const int64_t lrm_bytes = tiler->lrm_bytes, pes[PE_AXES] = {1, 1, nest.tiling->pe_count};
    for (int index = 0; index < nest.items->stream_count; index++) {
        const Stream *stream = &nest.items->streams[index];
        StreamLayout *layout = &nest.layouts[index];
        *layout = tiling_layout(items, tiling, stream);
        Reference lowest = stream->start;
        lowest.offset -= layout->part.origin_bytes;
        nest.places[index] = place_at(lowest);
        nest.buffers[index] = layout->broadcast
                                  ? tiler_broadcast(tiler, stream->name, lowest, layout->run_bytes)
                                  : tiler_lrm(tiler, stream->name, layout->part.bytes, pes);
        nest.buffers[index].buffer->bytes = layout->part.bytes;
    }
    write_from(&nest, 0);
    tiler->lrm_bytes = lrm_bytes;
}

static PlanWords describe_tiling(const void *plan) {
    const Tiling *tiling = plan;
    int64_t items = 1;
    for (int axis = 0; axis < ITEMS_MAX_AXES; axis++)
        items *= MAX(tiling->local[axis], 1);
    return plan_words("elementwise", "%" PRId64 " on %" PRId64 " PEs, %" PRId64 " times", items,
                      tiling->pe_count, tiling->tile_count);
}

void items_tile(Tiler *tiler, const Items *items, const Node *owner) {
    static const Planner planner = {sizeof(Tiling), tiling_propose, write_tiling, describe_tiling};
    g_autoptr(GArray) key = items_key(items, owner);
    const Tiling *tiling = tiler_choose(tiler, &planner, items, (int64_t *)key->data, key->len);
    write_tiling(tiler, items, tiling);
}
