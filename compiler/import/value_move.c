/* What only moves a value's elements. Each is done to every plane, and keeps an encoding. */
#include "compiler/graph/view.h"
#include "compiler/import/value.h"

enum { MAX_RUNS = 8 }; /* with more, one gather costs less than a concat of slices */

static Value *view_planes(const Value *value, const GpnpuShape *shape, const View *view) {
    if (gpnpu_shape_elements(shape) == 0)
        return value_fill(value->importer, shape, value->type, 0);
    Value *result = value_copy(value);
    result->shape = *shape;
    for (int plane = 0; plane < PLANE_COUNT; plane++)
        if (value->planes[plane])
            result->planes[plane] =
                graph_view(value->importer->graph, value->planes[plane], shape, view);
    return result;
}

Value *value_view(const Value *value, const GpnpuShape *shape, const View *view) {
    importer_reserve(value->importer, shape, value_is_constant(value));
    return view_planes(value, shape, view);
}

Value *value_reshape(const Value *value, const GpnpuShape *shape) {
    Importer *importer = value->importer;
    importer_reserve(importer, shape, false);
    if (gpnpu_shape_elements(shape) != value_elements(value))
        IMPORT_INVALID(importer, "a tensor of %s is not of the size of %s",
                       importer_shape_text(importer, &value->shape),
                       importer_shape_text(importer, shape));
    if (gpnpu_shape_equal(shape, &value->shape))
        return value_copy(value);
    View dense = view_dense(shape);
    return value_view(value, shape, &dense);
}

Value *value_unsqueeze(const Value *value, int axis) {
    GpnpuShape shape = {0};
    importer_append_axes(value->importer, &shape, &value->shape, 0, axis);
    importer_append_axis(value->importer, &shape, 1);
    importer_append_axes(value->importer, &shape, &value->shape, axis, value->shape.rank);
    return value_reshape(value, &shape);
}

Value *value_align(const Value *value, int axis, int rank) {
    GpnpuShape shape = value->shape;
    while (shape.rank < rank - axis)
        importer_append_axis(value->importer, &shape, 1);
    return value_reshape(value, &shape);
}

Value *value_transpose(const Value *value, const int *order) {
    GpnpuShape shape = value->shape;
    View view = view_transpose(&shape, order);
    return value_view(value, &shape, &view);
}

Value *value_move_axis(const Value *value, int from, int to) {
    int order[GPNPU_MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < value->shape.rank; axis++) {
        next += next == from;
        order[axis] = axis == to ? from : next++;
    }
    return value_transpose(value, order);
}

Value *value_slice(const Value *value, int axis, int64_t start, int64_t count, int64_t step) {
    GpnpuShape shape = value->shape;
    View view = view_slice(&shape, axis, start, count, step);
    return value_view(value, &shape, &view);
}

Value *value_pick(const Value *value, int axis, int64_t index) {
    GpnpuShape shape = {0};
    importer_append_axes(value->importer, &shape, &value->shape, 0, axis);
    importer_append_axes(value->importer, &shape, &value->shape, axis + 1, value->shape.rank);
    return value_reshape(value_slice(value, axis, index, 1, 1), &shape);
}

Value *value_broadcast(const Value *value, const GpnpuShape *shape) {
    Importer *importer = value->importer;
    importer_reserve(importer, shape, false);
    int added = shape->rank - value->shape.rank;
    for (int axis = 0; axis < value->shape.rank; axis++) {
        int64_t extent = value->shape.extents[axis];
        if (added < 0 || (extent != 1 && extent != shape->extents[added + axis]))
            IMPORT_INVALID(importer, "a tensor of %s does not broadcast to %s",
                           importer_shape_text(importer, &value->shape),
                           importer_shape_text(importer, shape));
    }
    View view = view_broadcast(&value->shape, shape->rank);
    return view_planes(value, shape, &view);
}

static GpnpuShape joined_shape(int axis, int64_t count, Value *const *parts) {
    Importer *importer = parts[0]->importer;
    GpnpuShape shape = parts[0]->shape;
    int64_t total = 0;
    for (int64_t index = 0; index < count; index++) {
        const GpnpuShape *part = &parts[index]->shape;
        shape.extents[axis] = part->extents[axis];
        if (!gpnpu_shape_equal(&shape, part))
            IMPORT_INVALID(importer, "tensors of %s and %s cannot be joined along axis %d",
                           importer_shape_text(importer, &parts[0]->shape),
                           importer_shape_text(importer, part), axis);
        total += part->extents[axis];
    }
    shape.extents[axis] = total;
    return shape;
}

static Node *concat_plane(int axis, int64_t count, Value *const *parts, int plane, bool decode) {
    Importer *importer = parts[0]->importer;
    bool present = false;
    for (int64_t index = 0; index < count; index++)
        present |= parts[index]->planes[plane] != NULL;
    if (!present)
        return NULL;
    Node **nodes = importer_scratch(importer, count, sizeof(Node *));
    int used = 0;
    for (int64_t index = 0; index < count; index++) {
        const Value *part = parts[index];
        Node *node = decode && plane == PLANE_VALUE ? value_node(part) : part->planes[plane];
        if (value_elements(part) > 0)
            nodes[used++] = node ? node : graph_fill(importer->graph, &part->shape, 0);
    }
    return graph_concat(importer->graph, axis, used, nodes);
}

Value *value_concat(int axis, int64_t count, Value *const *parts) {
    Value *result = value_copy(parts[0]);
    result->shape = joined_shape(axis, count, parts);
    bool constant = true;
    bool decode = false;
    for (int64_t index = 0; index < count; index++) {
        constant &= value_is_constant(parts[index]);
        decode |= parts[index]->encoding.scale != result->encoding.scale ||
                  parts[index]->encoding.zero_point != result->encoding.zero_point;
    }
    importer_reserve(result->importer, &result->shape, constant);
    if (value_elements(result) == 0)
        return value_fill(result->importer, &result->shape, result->type, 0);
    for (int64_t index = 0; !constant && index < count; index++)
        if (parts[index]->planes[PLANE_EXCESS_LOW])
            value_node(parts[index]); /* gives up where one is beyond int32 */
    if (decode)
        result->encoding = (GpnpuFormat){0};
    for (int plane = 0; plane < PLANE_COUNT; plane++)
        result->planes[plane] = plane == PLANE_VALUE || constant
                                    ? concat_plane(axis, count, parts, plane, decode)
                                    : NULL;
    return result;
}

static Value *extend(const Value *value, const int64_t *before, const int64_t *after,
                     float number) {
    Value *result = value_copy(value);
    for (int axis = 0; axis < value->shape.rank; axis++)
        result->shape.extents[axis] += before[axis] + after[axis];
    importer_reserve(value->importer, &result->shape, value_is_constant(value));
    if (value_elements(value) == 0)
        return value_fill(value->importer, &result->shape, value->type, number);
    if (value->encoding.scale != 0)
        number = (float)(value->encoding.scale * ((double)number - value->encoding.zero_point));
    for (int plane = 0; plane < PLANE_COUNT; plane++)
        if (value->planes[plane])
            result->planes[plane] = graph_pad(value->importer->graph, value->planes[plane], before,
                                              after, plane == PLANE_VALUE ? number : 0);
    return result;
}

Value *value_pad(const Value *value, const int64_t *before, const int64_t *after, float number) {
    int64_t added_before[GPNPU_MAX_RANK] = {0};
    int64_t added_after[GPNPU_MAX_RANK] = {0};
    for (int axis = 0; axis < value->shape.rank; axis++) {
        added_before[axis] = MAX(before[axis], 0);
        added_after[axis] = MAX(after[axis], 0);
    }
    Value *result = extend(value, added_before, added_after, number);
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (before[axis] < 0 || after[axis] < 0)
            result = value_slice(result, axis, MAX(-before[axis], 0),
                                 value->shape.extents[axis] + before[axis] + after[axis], 1);
    return result;
}

Value *value_with_length(const Value *value, int axis, Value *count) {
    int64_t after[GPNPU_MAX_RANK] = {0};
    after[axis] = MAX(2 - value->shape.extents[axis], 0);
    Value *result = value_pad(value_at_bound(value), (int64_t[GPNPU_MAX_RANK]){0}, after, 0);
    Length *length = ARENA_NEW(value->importer->arena, Length, 1);
    *length = (Length){count, result->shape.extents[axis]};
    result->length = length;
    result->length_axis = axis;
    return result;
}

Value *value_at_bound(const Value *value) {
    Value *result = value_copy(value);
    result->length = NULL;
    result->outline = NULL;
    return result;
}

void value_refuse_length(Importer *importer) {
    IMPORT_UNSUPPORTED(importer, "it cannot take an axis whose length depends on the data");
}

void value_check_fixed(const Value *value) {
    if (value && value->length && !value->outline)
        value_refuse_length(value->importer);
}

GpnpuShape value_shape_replacing(const Value *value, int axis, const GpnpuShape *replacement) {
    GpnpuShape shape = {0};
    importer_append_axes(value->importer, &shape, &value->shape, 0, axis);
    importer_append_axes(value->importer, &shape, replacement, 0, replacement->rank);
    importer_append_axes(value->importer, &shape, &value->shape, axis + 1, value->shape.rank);
    return shape;
}

Value *value_gather(const Value *value, int axis, const Value *indices) {
    Importer *importer = value->importer;
    GpnpuShape shape = value_shape_replacing(value, axis, &indices->shape);
    bool constant = value_is_constant(value) && value_is_constant(indices);
    importer_reserve(importer, &shape, constant);
    if (gpnpu_shape_elements(&shape) == 0)
        return value_fill(importer, &shape, value->type, 0);
    int64_t rows = value->shape.extents[axis];
    if (rows == 0)
        IMPORT_INVALID(importer, "it indexes an axis that has no elements");
    if (!constant && value->planes[PLANE_EXCESS_LOW])
        value_node(value); /* gives up where one is beyond int32 */
    int64_t outer = value_span(value, 0, axis);
    int64_t inner = value_span(value, axis + 1, value->shape.rank);
    int64_t count = value_elements(indices);
    Value *table = value_reshape(value_move_axis(value, axis, 0), SHAPE(rows, outer * inner));
    Node *list = value_node(value_reshape(indices, SHAPE(count)));
    for (int plane = 0; plane < PLANE_COUNT; plane++)
        table->planes[plane] = table->planes[plane] && (plane == PLANE_VALUE || constant)
                                   ? graph_gather(importer->graph, table->planes[plane], list)
                                   : NULL;
    table->shape.extents[0] = count;
    return value_reshape(value_move_axis(value_reshape(table, SHAPE(count, outer, inner)), 0, 1),
                         &shape);
}

/* How many of the indices, from the first on, are evenly spaced. */
static int64_t run_length(const int64_t *indices, int64_t count) {
    int64_t length = MIN(count, 2);
    while (length < count && indices[length] - indices[length - 1] == indices[1] - indices[0])
        length++;
    return length;
}

/* Evenly spaced runs of one length are one view: frames, repeats and tiles. Otherwise NULL. */
static Value *take_grid(const Value *value, int axis, const int64_t *indices, int64_t count) {
    int64_t length = run_length(indices, count);
    if (length == count || count % length != 0 || value->shape.rank == GPNPU_MAX_RANK)
        return NULL;
    int64_t hop = indices[length] - indices[0];
    for (int64_t index = length; index < count; index++)
        if (indices[index] - indices[index - length] != hop)
            return NULL;
    View dense = view_dense(&value->shape);
    View view = {.offset = indices[0] * dense.strides[axis]};
    for (int other = 0; other < value->shape.rank; other++)
        view.strides[other + (other >= axis)] = dense.strides[other];
    view.strides[axis] = hop * dense.strides[axis];
    view.strides[axis + 1] *= indices[1] - indices[0];
    GpnpuShape grid = value_shape_replacing(value, axis, SHAPE(count / length, length));
    GpnpuShape shape = value_shape_replacing(value, axis, SHAPE(count));
    return value_reshape(value_view(value, &grid, &view), &shape);
}

Value *value_take(const Value *value, int axis, const int64_t *indices, int64_t count) {
    if (count == 0)
        return value_slice(value, axis, 0, 0, 1);
    Value *grid = take_grid(value, axis, indices, count);
    if (grid)
        return grid;
    Value *runs[MAX_RUNS];
    int run_count = 0;
    for (int64_t done = 0; done < count;) {
        if (run_count == MAX_RUNS)
            return value_gather(value, axis,
                                value_from_integers(value->importer, SHAPE(count), indices));
        int64_t length = run_length(indices + done, count - done);
        int64_t step = length > 1 ? indices[done + 1] - indices[done] : 1;
        runs[run_count++] = value_slice(value, axis, indices[done], length, step);
        done += length;
    }
    return value_concat(axis, run_count, runs);
}
