/* The fewer and longer the axes of some items, the fewer loops and DMA dimensions they take, so
 * they are merged wherever every stream allows. */
#include "compiler/kernels/items.h"

#include <string.h>

Stream *items_add_operand(Items *items, const char *name, const Operand *operand, bool written) {
    g_assert(items->stream_count < ITEMS_MAX_STREAMS);
    Stream *stream = &items->streams[items->stream_count++];
    *stream = (Stream){name,    operand->node->format.type,
                       written, reference_to(operand->buffer, operand->view.offset),
                       {0},     0};
    memcpy(stream->stride_bytes, operand->view.strides,
           (size_t)operand->shape.rank * sizeof(int64_t));
    return stream;
}

int64_t items_span(const Items *items, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= items->extents[axis];
    return product;
}

int64_t items_count(const Items *items) {
    return items_span(items, 0, items->item_rank);
}

/* Appends an axis of `from`, or merges it into the last one from `first` on if it continues it. */
static void append_axis(Items *items, int first, const Items *from, int axis) {
    int64_t extent = from->extents[axis];
    if (extent == 1)
        return;
    bool merges = items->rank > first;
    for (int index = 0; merges && index < items->stream_count; index++)
        merges = items->streams[index].stride_bytes[items->rank - 1] ==
                 extent * from->streams[index].stride_bytes[axis];
    if (!merges)
        items->extents[items->rank++] = 1;
    items->extents[items->rank - 1] *= extent;
    for (int index = 0; index < items->stream_count; index++)
        items->streams[index].stride_bytes[items->rank - 1] =
            from->streams[index].stride_bytes[axis];
}

static void ensure_axis(Items *items, int first) {
    if (items->rank > first)
        return;
    for (int index = 0; index < items->stream_count; index++)
        items->streams[index].stride_bytes[first] = 0;
    items->extents[items->rank++] = 1;
}

void items_simplify(Items *items) {
    const Items from = *items;
    const int64_t *strides = from.streams[from.stream_count - 1].stride_bytes;
    int order[ITEMS_MAX_AXES] = {0};
    for (int axis = 0; axis < from.item_rank; axis++) {
        int place = axis;
        for (; place > 0 && ABS(strides[order[place - 1]]) < ABS(strides[axis]); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    items->rank = 0;
    for (int place = 0; place < from.item_rank; place++)
        append_axis(items, 0, &from, order[place]);
    ensure_axis(items, 0);
    items->item_rank = items->rank;
    for (int axis = from.item_rank; axis < from.rank; axis++)
        append_axis(items, items->item_rank, &from, axis);
    if (from.rank > from.item_rank)
        ensure_axis(items, items->item_rank);
}

GArray *items_key(const Items *items, const Node *owner) {
    const int64_t numbers[] = {(intptr_t)owner,  (intptr_t)items->body, items->rank,
                               items->item_rank, items->stream_count,   items->lanes,
                               items->on_grid,   items->serial};
    GArray *key = g_array_new(FALSE, FALSE, sizeof(int64_t));
    g_array_append_vals(key, numbers, G_N_ELEMENTS(numbers));
    g_array_append_vals(key, items->extents, (guint)items->rank);
    for (const Stream *stream = items->streams; stream < items->streams + items->stream_count;
         stream++) {
        g_array_append_vals(key, (const int64_t[]){stream->window, stream->type}, 2);
        g_array_append_vals(key, stream->stride_bytes, (guint)items->rank);
    }
    return key;
}
