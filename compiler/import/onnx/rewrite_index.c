/* Operators that pick or place elements by index. Known indices mostly become views and concats;
 * those that arrive at run time become comparisons and gathers. */
#include "compiler/graph/functions.h"
#include "compiler/graph/view.h"
#include "compiler/import/onnx/rewrite.h"

#include <inttypes.h>

enum { MAX_RANKED_EXTENT = 256 }; /* ranking compares every pair, which soon costs too much */

static Value *count_from_end(const Value *indices, int64_t extent) {
    Value *negative = value_cast(value_with(MAP_LESS, indices, 0), ELEMENT_INT64);
    return value_add(indices, value_with(MAP_MUL, negative, (double)extent));
}

/* Counts negative indices from the end, and refuses known ones that are out of range. */
static Value *checked_indices(const Call *call, const Value *indices, int64_t extent) {
    if (!value_is_integral(indices))
        CALL_INVALID(call, "its indices must be integers");
    Value *wide = value_cast(indices, ELEMENT_INT64);
    if (!value_is_constant(wide))
        return count_from_end(wide, extent);
    int64_t *list = value_integers(wide);
    for (int64_t index = 0; index < value_elements(wide); index++) {
        if (list[index] < -extent || list[index] >= extent)
            CALL_INVALID(call, "index %" PRId64 " is outside an axis of %" PRId64, list[index],
                         extent);
        list[index] += list[index] < 0 ? extent : 0;
    }
    return value_from_integers(call->importer, &wide->shape, list);
}

static Value *gather(const Value *x, int axis, const Value *indices) {
    if (!value_is_constant(indices))
        return value_gather(x, axis, indices);
    GpnpuShape shape = value_shape_replacing(x, axis, &indices->shape);
    return value_reshape(value_take(x, axis, value_integers(indices), value_elements(indices)),
                         &shape);
}

static Value *rewrite_gather(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", 0), x->shape.rank);
    return gather(x, axis, checked_indices(call, call_input(call, 1), x->shape.extents[axis]));
}

/* Merges the first `count` axes into one. */
static Value *merge_leading(const Value *x, int count) {
    GpnpuShape shape = *SHAPE(value_span(x, 0, count));
    importer_append_axes(x->importer, &shape, &x->shape, count, x->shape.rank);
    return value_reshape(x, &shape);
}

/* `indices` may lack trailing axes of `x`, along which whole rows are then taken. */
static Value *gather_elements(const Value *x, int axis, const Value *indices) {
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
    if (bases)
        rows = value_add(rows, bases);
    return gather(merge_leading(x, rank), 0, rows);
}

static bool repeats_along(const Value *value, int axis) {
    const Node *node = value->planes[PLANE_VALUE];
    return node->operation == OP_VIEW && node->view.strides[axis] == 0;
}

static Value *rewrite_gather_elements(Call *call) {
    Value *x = call_input(call, 0);
    int rank = x->shape.rank;
    int axis = call_axis(call, call_integer(call, "axis", 0), rank);
    Value *indices = call_input_of_rank(call, 1, rank, rank);
    for (int other = 0; other < rank; other++)
        if (other != axis && indices->shape.extents[other] > x->shape.extents[other])
            CALL_INVALID(call, "its indices are larger than its data along axis %d", other);
    for (int last = rank - 1; last > axis && repeats_along(indices, last) &&
                              indices->shape.extents[last] == x->shape.extents[last];
         last--)
        indices = value_pick(indices, last, 0);
    return gather_elements(x, axis, checked_indices(call, indices, x->shape.extents[axis]));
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
        Value *coordinate = checked_indices(call, value_pick(indices, last, axis), extent);
        positions = positions
                        ? value_add(value_with(MAP_MUL, positions, (double)extent), coordinate)
                        : coordinate;
    }
    return positions;
}

static Value *rewrite_gather_nd(Call *call) {
    Value *x = call_input(call, 0);
    Value *indices = call_input_of_rank(call, 1, 1, GPNPU_MAX_RANK);
    int batch_rank = call_axis(call, call_integer(call, "batch_dims", 0), indices->shape.rank);
    Value *positions = flat_positions(call, x, batch_rank, indices);
    int end = batch_rank + (int)indices->shape.extents[indices->shape.rank - 1];
    for (int axis = 0; axis < batch_rank; axis++) {
        if (indices->shape.extents[axis] != x->shape.extents[axis])
            CALL_INVALID(call, "its indices and data differ along batch axis %d", axis);
        positions =
            value_add(positions, value_ramp(call->importer, axis, positions->shape.rank,
                                            x->shape.extents[axis], value_span(x, axis + 1, end)));
    }
    return gather(merge_leading(x, end), 0, positions);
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

static Value *replace_box(const Value *x, int axis, const int64_t *corner, Value *box) {
    if (gpnpu_shape_equal(&x->shape, &box->shape))
        return box;
    int64_t size = box->shape.extents[axis];
    int64_t end = corner[axis] + size;
    Value *parts[] = {
        value_slice(x, axis, 0, corner[axis], 1),
        replace_box(value_slice(x, axis, corner[axis], size, 1), axis + 1, corner, box),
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
        return replace_box(x, 0, corner, value_reshape(updates, &box));
    Value *parts[] = {merge_leading(x, depth), updates};
    Value *sources = scatter_sources(positions, parts[0]->shape.extents[0]);
    return value_reshape(gather(value_concat(0, 2, parts), 0, sources), &x->shape);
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
    return value_binary(reduction_step(reduction), gather(rows, 0, positions), updates);
}

static Value *rewrite_scatter_nd(Call *call) {
    static const Reduction reductions[] = {REDUCE_SUM, REDUCE_PRODUCT, REDUCE_MAX, REDUCE_MIN};
    int choice = call_choice(call, "reduction", CHOICES("none", "add", "mul", "max", "min"));
    Value *x = call_input(call, 0);
    Value *indices = call_input_of_rank(call, 1, 1, GPNPU_MAX_RANK);
    Value *positions = flat_positions(call, x, 0, indices);
    int64_t count = value_elements(positions);
    if (count == 0 || value_elements(x) == 0)
        return x;
    positions = value_reshape(positions, SHAPE(count));
    int depth = (int)indices->shape.extents[indices->shape.rank - 1];
    Value *rows = merge_leading(x, depth);
    GpnpuShape shape = value_shape_replacing(rows, 0, SHAPE(count));
    Value *updates = value_reshape(call_input(call, 2), &shape);
    if (choice > 0)
        updates = combine_updates(reductions[choice - 1], rows, positions, updates);
    return scatter(x, depth, positions, updates);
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

static Value *rewrite_top_k(Call *call) {
    Value *x = call_input(call, 0);
    int last = x->shape.rank - 1;
    int axis = call_axis(call, call_integer(call, "axis", -1), x->shape.rank);
    int64_t count =
        call_optional(call, 1) ? call_input_integer(call, 1) : call_integer(call, "k", 0);
    int64_t extent = x->shape.extents[axis];
    if (count < 0 || count > extent)
        CALL_INVALID(call, "it cannot take %" PRId64 " of %" PRId64, count, extent);
    Value *keys =
        value_move_axis(call_integer(call, "largest", 1) ? x : value_unary(MAP_NEG, x), axis, last);
    Value *indices = count == 1 || (count > 0 && extent > MAX_RANKED_EXTENT)
                         ? top_by_elimination(keys, count)
                         : top_by_rank(keys, count);
    indices = value_move_axis(indices, last, axis);
    call_set_output(call, 1, indices);
    return gather_elements(x, axis, indices);
}

static Value *rewrite_one_hot(Call *call) {
    Value *indices = value_cast(call_input(call, 0), ELEMENT_INT64);
    int rank = indices->shape.rank + 1;
    int axis = call_axis(call, call_integer(call, "axis", -1), rank);
    int64_t depth = call_bounded(call, "depth", call_input_integer(call, 1), 1);
    Value *off_and_on = value_reshape(call_input(call, 2), SHAPE(2));
    Value *hot = value_binary(MAP_EQUAL, value_unsqueeze(count_from_end(indices, depth), axis),
                              value_ramp(call->importer, axis, rank, depth, 1));
    return value_select(hot, value_pick(off_and_on, 0, 1), value_pick(off_and_on, 0, 0));
}

static Value *rewrite_trilu(Call *call) {
    Value *x = call_input_of_rank(call, 0, 2, GPNPU_MAX_RANK);
    const int64_t *extents = x->shape.extents + x->shape.rank - 2;
    double diagonal = call_optional(call, 1) ? (double)call_input_integer(call, 1) : 0;
    Value *distance = value_binary(MAP_SUB, value_count_up(call->importer, extents[1]),
                                   value_unsqueeze(value_count_up(call->importer, extents[0]), 1));
    Value *kept = call_integer(call, "upper", 1)
                      ? value_not(value_with(MAP_LESS, distance, diagonal))
                      : value_with(MAP_LESS, distance, diagonal + 1);
    return value_select(kept, x, value_scalar(call->importer, x->type, 0));
}

const Operator onnx_index_operators[] = {
    {"Gather", rewrite_gather, 0, "axis", "An index that is out of range at run time is clamped."},
    {"GatherElements", rewrite_gather_elements, 0, "axis", ""},
    {"GatherND", rewrite_gather_nd, 0, "batch_dims", ""},
    {"OneHot", rewrite_one_hot, 0, "axis", "Known depth."},
    {"ScatterND", rewrite_scatter_nd, 0, "reduction", ""},
    {"TopK", rewrite_top_k, 0, "axis k largest sorted", "Known K. Always sorted."},
    {"Trilu", rewrite_trilu, 0, "upper", "Known diagonal."},
    {0},
};
