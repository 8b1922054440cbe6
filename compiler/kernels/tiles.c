/* The index space of some tiles, and its streams. The fewer and longer its axes, the fewer loops
 * and DMA dimensions they take, so they are merged wherever every stream allows. */
#include "compiler/kernels/tiles.h"

Stream *tiles_add_operand(Tiles *tiles, const char *name, const Operand *operand, bool written) {
    g_assert(tiles->stream_count < TILES_MAX_STREAMS);
    Stream *stream = &tiles->streams[tiles->stream_count++];
    *stream = (Stream){name, operand->node->format.type, written, operand->address, {0}, 0};
    memcpy(stream->stride_bytes, operand->stride_bytes,
           (size_t)operand->shape.rank * sizeof(int64_t));
    return stream;
}

int64_t tiles_span(const Tiles *tiles, int first, int end) {
    int64_t product = 1;
    for (int axis = first; axis < end; axis++)
        product *= tiles->extents[axis];
    return product;
}

int64_t tiles_items(const Tiles *tiles) {
    return tiles_span(tiles, 0, tiles->item_rank);
}

/* Appends an axis of `from`, or merges it into the last one from `first` on if it continues it. */
static void append_axis(Tiles *tiles, int first, const Tiles *from, int axis) {
    int64_t extent = from->extents[axis];
    if (extent == 1)
        return;
    bool merges = tiles->rank > first;
    for (int index = 0; merges && index < tiles->stream_count; index++)
        merges = tiles->streams[index].stride_bytes[tiles->rank - 1] ==
                 extent * from->streams[index].stride_bytes[axis];
    if (!merges)
        tiles->extents[tiles->rank++] = 1;
    tiles->extents[tiles->rank - 1] *= extent;
    for (int index = 0; index < tiles->stream_count; index++)
        tiles->streams[index].stride_bytes[tiles->rank - 1] =
            from->streams[index].stride_bytes[axis];
}

static void ensure_axis(Tiles *tiles, int first) {
    if (tiles->rank > first)
        return;
    for (int index = 0; index < tiles->stream_count; index++)
        tiles->streams[index].stride_bytes[first] = 0;
    tiles->extents[tiles->rank++] = 1;
}

void tiles_simplify(Tiles *tiles) {
    const Tiles from = *tiles;
    const int64_t *strides = from.streams[from.stream_count - 1].stride_bytes;
    int order[TILES_MAX_AXES] = {0};
    for (int axis = 0; axis < from.item_rank; axis++) {
        int place = axis;
        for (; place > 0 && ABS(strides[order[place - 1]]) < ABS(strides[axis]); place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    tiles->rank = 0;
    for (int place = 0; place < from.item_rank; place++)
        append_axis(tiles, 0, &from, order[place]);
    ensure_axis(tiles, 0);
    tiles->item_rank = tiles->rank;
    for (int axis = from.item_rank; axis < from.rank; axis++)
        append_axis(tiles, tiles->item_rank, &from, axis);
    if (from.rank > from.item_rank)
        ensure_axis(tiles, tiles->item_rank);
}
