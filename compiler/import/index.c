/* Picks or places elements by index. Known indices mostly become views and concats;
 * those that arrive at run time become comparisons and gathers. */
#include "compiler/import/index.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/view.h"
#include "compiler/import/reduce.h"

#include <inttypes.h>

enum { MAX_RANKED_EXTENT = 256 }; /* ranking compares every pair, which soon costs too much */

Value *value_count_from_end(const Value *indices, int64_t extent) {
    Value *negative = value_cast(value_with(MAP_LESS, indices, 0), ELEMENT_INT64);
    return value_add(indices, value_with(MAP_MUL, negative, (double)extent));
}

Value *call_indices(const Call *call, const Value *indices, int64_t extent) {
    if (!value_is_integral(indices))
        CALL_INVALID(call, "its indices must be integers");
    Value *wide = value_cast(indices, ELEMENT_INT64);
    if (!value_is_constant(wide))
        return value_count_from_end(wide, extent);
    int64_t *list = value_integers(wide);
    for (int64_t index = 0; index < value_elements(wide); index++) {
        if (list[index] < -extent || list[index] >= extent)
            CALL_INVALID(call, "index %" PRId64 " is outside an axis of %" PRId64, list[index],
                         extent);
        list[index] += list[index] < 0 ? extent : 0;
    }
    return value_from_integers(call->importer, &wide->shape, list);
}

Value *value_index(const Value *x, int axis, const Value *indices) {
    if (!value_is_constant(indices))
        return value_gather(x, axis, indices);
    GpnpuShape shape = value_shape_replacing(x, axis, &indices->shape);
    return value_reshape(value_take(x, axis, value_integers(indices), value_elements(indices)),
                         &shape);
}

Value *value_merge_leading(const Value *x, int count) {
    GpnpuShape shape = *SHAPE(value_span(x, 0, count));
    importer_append_axes(x->importer, &shape, &x->shape, count, x->shape.rank);
    return value_reshape(x, &shape);
}

Value *value_element_positions(const Value *x, int axis, const Value *indices) {
    int rank = indices->shape.rank;
    Value *rows = value_with(MAP_MUL, indices, (double)value_span(x, axis + 1, rank));
    Value *bases = NULL;
    for (int other = 0; other < rank; other++) {
        if (other == axis || indices->shape.extents[other] == 1)
            continue;
        Value *offsets = value_ramp(x->importer, other, rank, indices->shape.extents[other],
                                    value_span(x, other + 1, rank));
        bases = bases ? value_add(bases, offsets) : offsets;
    }
    return bases ? value_add(rows, bases) : rows;
}

Value *value_index_elements(const Value *x, int axis, const Value *indices) {
    Value *positions = value_element_positions(x, axis, indices);
    return value_index(value_merge_leading(x, indices->shape.rank), 0, positions);
}

/* The last axis of `indices` holds coordinates along the axes of `x` from `first` on. Returns their
 * row-major positions among those axes. */
static Value *flat_positions(const Call *call, const Value *x, int first, const Value *indices) {
    int last = indices->shape.rank - 1;
    int64_t depth = indices->shape.extents[last];
    if (depth < 1 || depth > x->shape.rank - first)
        CALL_INVALID(call, "its indices have %" PRId64 " coordinates, for data of %s", depth,
                     importer_shape_text(call->importer, &x->shape));
    Value *positions = NULL;
    for (int axis = 0; axis < depth; axis++) {
        int64_t extent = x->shape.extents[first + axis];
        Value *coordinate = call_indices(call, value_pick(indices, last, axis), extent);
        positions = positions
                        ? value_add(value_with(MAP_MUL, positions, (double)extent), coordinate)
                        : coordinate;
    }
    return positions;
}

/* Sorts the indexed axes of a transposed `x` as they lie in memory, and the coordinates with them,
 * so that a few elements can be picked without transposing all. */
static void undo_transpose(Value **x, Value **indices) {
    int order[GPNPU_MAX_RANK], back[GPNPU_MAX_RANK], last = (*indices)->shape.rank - 1;
    int64_t depth = (*indices)->shape.extents[last], columns[GPNPU_MAX_RANK];
    if (depth > (*x)->shape.rank || !view_is_transpose((*x)->planes[PLANE_VALUE], order))
        return;
    for (int axis = 0; axis < (*x)->shape.rank; axis++) {
        if (axis >= depth && order[axis] != axis)
            return;
        columns[order[axis]] = back[order[axis]] = axis;
    }
    *x = value_transpose(*x, back);
    *indices = value_take(*indices, last, columns, depth);
}

Value *rewrite_gather_nd(Call *call) {
    Value *x = call_input(call, 0);
    Value *indices = call_input_of_rank(call, 1, 1, GPNPU_MAX_RANK);
    int batch_rank = call_axis(call, call_integer(call, "batch_dims", 0), indices->shape.rank);
    if (batch_rank == 0)
        undo_transpose(&x, &indices);
    Value *positions = flat_positions(call, x, batch_rank, indices);
    int end = batch_rank + (int)indices->shape.extents[indices->shape.rank - 1];
    for (int axis = 0; axis < batch_rank; axis++) {
        if (indices->shape.extents[axis] != x->shape.extents[axis])
            CALL_INVALID(call, "its indices and data differ along batch axis %d", axis);
        positions =
            value_add(positions, value_ramp(call->importer, axis, positions->shape.rank,
                                            x->shape.extents[axis], value_span(x, axis + 1, end)));
    }
    return value_index(value_merge_leading(x, end), 0, positions);
}

/* Whether the positions, among the first `depth` axes, go through a box in row-major order. */
static bool find_box(const Value *x, int depth, const int64_t *positions, int64_t count,
                     int64_t *corner, GpnpuShape *box) {
    *box = x->shape;
    View view = {.offset = positions[0]};
    for (int axis = 0; axis < depth; axis++) {
        view.strides[axis] = value_span(x, axis + 1, depth);
        corner[axis] = positions[0] / view.strides[axis] % x->shape.extents[axis];
        box->extents[axis] =
            positions[count - 1] / view.strides[axis] % x->shape.extents[axis] - corner[axis] + 1;
        if (box->extents[axis] < 1)
            return false;
    }
    int64_t index[GPNPU_MAX_RANK] = {0};
    for (int64_t next = 0; next < count; next++)
        if (positions[next] != view_locate(&view, depth, index) ||
            index_next(box, depth, index) != (next < count - 1))
            return false;
    return true;
}

Value *value_replace_box(const Value *x, int axis, const int64_t *corner, Value *box) {
    if (gpnpu_shape_equal(&x->shape, &box->shape))
        return box;
    int64_t size = box->shape.extents[axis];
    int64_t end = corner[axis] + size;
    Value *parts[] = {
        value_slice(x, axis, 0, corner[axis], 1),
        value_replace_box(value_slice(x, axis, corner[axis], size, 1), axis + 1, corner, box),
        value_slice(x, axis, end, x->shape.extents[axis] - end, 1)};
    return value_concat(axis, 3, parts);
}

/* For each row of the data, its own position, or that of its update behind the data's rows. */
static Value *scatter_sources(const Value *positions, int64_t rows) {
    Importer *importer = positions->importer;
    int64_t count = value_elements(positions);
    Value *own = value_count_up(importer, rows);
    if (value_is_constant(positions)) {
        int64_t *sources = value_integers(own);
        const int64_t *targets = value_integers(positions);
        for (int64_t update = 0; update < count; update++)
            sources[targets[update]] = rows + update;
        return value_from_integers(importer, SHAPE(rows), sources);
    }
    own = value_unsqueeze(own, 1);
    Value *candidates =
        value_select(value_binary(MAP_EQUAL, own, positions),
                     value_with(MAP_ADD, value_count_up(importer, count), (double)rows), own);
    return value_pick(value_reduce(REDUCE_MAX, candidates, 1U << 1), 1, 0);
}

/* `positions` is [U], and `updates` [U, ...]. */
static Value *scatter(Value *x, int depth, const Value *positions, Value *updates) {
    int64_t corner[GPNPU_MAX_RANK] = {0};
    GpnpuShape box;
    if (value_is_constant(positions) &&
        find_box(x, depth, value_integers(positions), value_elements(positions), corner, &box))
        return value_replace_box(x, 0, corner, value_reshape(updates, &box));
    Value *parts[] = {value_merge_leading(x, depth), updates};
    Value *sources = scatter_sources(positions, parts[0]->shape.extents[0]);
    return value_reshape(value_index(value_concat(0, 2, parts), 0, sources), &x->shape);
}

static bool known_and_distinct(const Value *positions, int64_t rows) {
    if (!value_is_constant(positions))
        return false;
    const int64_t *list = value_integers(positions);
    bool *taken = importer_scratch(positions->importer, rows, sizeof(bool));
    for (int64_t index = 0; index < value_elements(positions); index++) {
        if (taken[list[index]])
            return false;
        taken[list[index]] = true;
    }
    return true;
}

/* Makes each update the final value of its row: the old one, combined with all its updates. */
static Value *combine_updates(Reduction reduction, const Value *rows, const Value *positions,
                              Value *updates) {
    if (!known_and_distinct(positions, rows->shape.extents[0])) {
        Value *same = value_align(value_binary(MAP_EQUAL, value_unsqueeze(positions, 1), positions),
                                  0, updates->shape.rank + 1);
        Value *neutral =
            reduction == REDUCE_SUM || reduction == REDUCE_PRODUCT
                ? value_scalar(rows->importer, rows->type, reduction_identity(reduction))
                : value_unsqueeze(updates, 1);
        updates = value_pick(value_reduce(reduction, value_select(same, updates, neutral), 1U << 1),
                             1, 0);
    }
    return value_binary(reduction_step(reduction), value_index(rows, 0, positions), updates);
}

Value *value_scatter(Value *x, int depth, const Value *positions, Value *updates,
                     Reduction reduction) {
    int64_t count = value_elements(positions);
    if (count == 0 || value_elements(x) == 0)
        return x;
    positions = value_reshape(positions, SHAPE(count));
    Value *rows = value_merge_leading(x, depth);
    GpnpuShape shape = value_shape_replacing(rows, 0, SHAPE(count));
    updates = value_reshape(updates, &shape);
    if (reduction != SCATTER_REPLACES)
        updates = combine_updates(reduction, rows, positions, updates);
    return scatter(x, depth, positions, updates);
}

Value *call_scatter(const Call *call, Value *x, const Value *indices, Value *updates,
                    Reduction reduction) {
    Value *positions = flat_positions(call, x, 0, indices);
    int depth = (int)indices->shape.extents[indices->shape.rank - 1];
    return value_scatter(x, depth, positions, updates, reduction);
}

/* An element's rank is how many come before it: the greater ones, and equal ones further left. */
static Value *top_by_rank(const Value *x, int64_t count) {
    int last = x->shape.rank - 1;
    Value *own = value_unsqueeze(x, last + 1);
    Value *other = value_unsqueeze(x, last);
    Value *places = value_count_up(x->importer, x->shape.extents[last]);
    Value *greater = value_binary(MAP_LESS, own, other);
    Value *no_less = value_not(value_binary(MAP_LESS, other, own));
    Value *further_left = value_binary(MAP_LESS, places, value_unsqueeze(places, 1));
    Value *ahead = value_select(further_left, no_less, greater);
    Value *ranks = value_reduce(REDUCE_SUM, value_cast(ahead, ELEMENT_INT64), 1U << (last + 1));
    Value *wanted = value_unsqueeze(value_count_up(x->importer, count), 1);
    Value *found = value_binary(MAP_EQUAL, value_reshape(ranks, &other->shape), wanted);
    return value_pick(value_reduce(REDUCE_ARGMAX, found, 1U << (last + 1)), last + 1, 0);
}

/* Finds the greatest again and again, each time sinking it well below the least. */
static Value *top_by_elimination(const Value *x, int64_t count) {
    int last = x->shape.rank - 1;
    Value *least = value_reduce(REDUCE_MIN, x, 1U << last);
    Value *spread = value_binary(MAP_SUB, value_reduce(REDUCE_MAX, x, 1U << last), least);
    Value *sunk = value_binary(MAP_SUB, least, value_with(MAP_MAX, spread, 1));
    Value *places = value_count_up(x->importer, x->shape.extents[last]);
    Value **found = importer_scratch(x->importer, count, sizeof(Value *));
    for (int64_t round = 0; round < count; round++) {
        found[round] = value_reduce(REDUCE_ARGMAX, x, 1U << last);
        x = value_select(value_binary(MAP_EQUAL, places, found[round]), sunk, x);
    }
    return value_concat(last, count, found);
}

Value *value_top_indices(const Value *x, int64_t count) {
    return count == 1 || (count > 0 && x->shape.extents[x->shape.rank - 1] > MAX_RANKED_EXTENT)
               ? top_by_elimination(x, count)
               : top_by_rank(x, count);
}

Value *rewrite_top_k(Call *call) {
    Value *x = call_input(call, 0);
    int last = x->shape.rank - 1;
    int axis = call_axis(call, call_integer(call, "axis", -1), x->shape.rank);
    int64_t count =
        call_optional(call, 1) ? call_input_integer(call, 1) : call_integer(call, "k", 0);
    int64_t extent = x->shape.extents[axis];
    if (count < 0 || count > extent)
        CALL_INVALID(call, "it cannot take %" PRId64 " of %" PRId64, count, extent);
    Value *keys =
        value_move_axis(call_integer(call, "largest", 1) ? x : value_reverse_order(x), axis, last);
    Value *indices = value_move_axis(value_top_indices(keys, count), last, axis);
    call_set_output(call, 1, indices);
    return value_index_elements(x, axis, indices);
}

Value *call_one_hot(const Call *call, const Value *indices) {
    int rank = indices->shape.rank + 1;
    int axis = call_axis(call, call_integer(call, "axis", -1), rank);
    int64_t depth = call_bounded(call, "depth", call_input_integer(call, 1), 0);
    Value *spread = value_unsqueeze(indices, axis);
    return value_binary(MAP_EQUAL, spread, value_ramp(call->importer, axis, rank, depth, 1));
}
