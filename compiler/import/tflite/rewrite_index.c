/* Operators that pick or place elements by index. */
#include "compiler/import/index.h"
#include "compiler/import/tflite/rewrite.h"

static Value *list_input(const Call *call, int index, int64_t length) {
    Value *list = value_reshape(call_input(call, index), SHAPE(length));
    if (!value_is_integral(list))
        CALL_INVALID(call, "input %d must be integers", index + 1);
    return list;
}

static int64_t known_entry(const Value *list, int index) {
    return value_integers(list)[index];
}

/* TFLite has no negative indices, so those that arrive at run time need no counting from the end.
 */
static Value *indices_into(const Call *call, int index, int64_t extent) {
    Value *indices = call_input(call, index);
    return value_is_constant(indices) || !value_is_integral(indices)
               ? call_indices(call, indices, extent)
               : value_cast(indices, ELEMENT_INT64);
}

/* A size of -1 reaches to the end. Where a slice starts need not be known. */
static Value *rewrite_slice(Call *call) {
    Value *x = call_input(call, 0);
    Value *starts = list_input(call, 1, x->shape.rank);
    Value *sizes = list_input(call, 2, x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        int64_t extent = x->shape.extents[axis];
        int64_t size = call_bounded(call, "a size", known_entry(sizes, axis), -1);
        if (value_is_constant(starts) || size == -1) {
            int64_t start = call_bounded(call, "a start", known_entry(starts, axis), 0);
            if (start + MAX(size, 0) > extent)
                CALL_INVALID(call, "it reaches past the end of axis %d", axis);
            x = call_slice(call, x, axis, start, size == -1 ? extent : start + size, 1);
        } else if (size != extent) {
            Value *steps = value_count_up(call->importer, size);
            x = value_gather(x, axis, value_add(steps, value_pick(starts, 0, axis)));
        }
    }
    return x;
}

static bool is_marked(const Call *call, const char *mask, int entry) {
    return (uint64_t)call_integer(call, mask, 0) >> entry & 1;
}

/* One entry of a strided slice that keeps its axis. With `offset`, its end counts from its start.
 */
static Value *slice_by_entry(const Call *call, const Value *x, int axis, Value *const *lists,
                             int entry) {
    int64_t step = known_entry(lists[2], entry);
    int64_t start = step > 0 ? 0 : -1;
    int64_t end = step > 0 ? INT64_MAX : INT64_MIN;
    if (!is_marked(call, "from_start", entry))
        start = CLAMP(known_entry(lists[0], entry), INT32_MIN, INT32_MAX);
    if (!is_marked(call, "to_end", entry)) {
        end = CLAMP(known_entry(lists[1], entry), INT32_MIN, INT32_MAX);
        int64_t extent = x->shape.extents[axis];
        if (call_integer(call, "offset", 0))
            end += clamp_position(start, extent, 0, extent - (step < 0));
    }
    /* Unlike in ONNX, going backwards from before the first element takes nothing. */
    if (step < 0 && start < -x->shape.extents[axis])
        end = 0;
    return call_slice(call, x, axis, start, end, step);
}

/* As NumPy's x[..., None, 2, 1:-1]: each entry is an ellipsis, a new axis, an index or a slice. */
static Value *rewrite_strided_slice(Call *call) {
    Value *x = call_input(call, 0);
    int64_t count = value_elements(call_input(call, 1));
    if (count > 2 * (int64_t)GPNPU_MAX_RANK)
        CALL_INVALID(call, "it has too many entries");
    Value *lists[] = {list_input(call, 1, count), list_input(call, 2, count),
                      list_input(call, 3, count)};
    for (int entry = 0, axis = 0; entry < count; entry++) {
        if (is_marked(call, "ellipsis", entry)) {
            int behind = 0;
            for (int later = entry + 1; later < count; later++)
                behind += !is_marked(call, "new_axes", later);
            axis = MAX(axis, x->shape.rank - behind);
        } else if (is_marked(call, "new_axes", entry)) {
            x = value_unsqueeze(x, axis++);
        } else if (is_marked(call, "dropped_axes", entry)) {
            int64_t extent = x->shape.extents[call_axis(call, axis, x->shape.rank)];
            Value *index = is_marked(call, "from_start", entry)
                               ? value_scalar(call->importer, ELEMENT_INT32, 0)
                               : value_pick(lists[0], 0, entry);
            x = value_index(x, axis, call_indices(call, index, extent));
        } else {
            x = slice_by_entry(call, x, call_axis(call, axis++, x->shape.rank), lists, entry);
        }
    }
    return x;
}

/* A table of integers may make a result of real numbers. */
static Value *table_input(const Call *call, int index) {
    return element_info(call->declared_outputs[0]->type)->integral ? call_input(call, index)
                                                                   : tflite_real_input(call, index);
}

static Value *rewrite_lookup(Call *call) {
    call_input_of_rank(call, 1, 1, GPNPU_MAX_RANK);
    Value *table = table_input(call, 1);
    return value_index(table, 0, indices_into(call, 0, table->shape.extents[0]));
}

/* With batch axes, the batches' rows are put one behind the other, and the indices moved to suit.
 */
static Value *rewrite_gather(Call *call) {
    Value *x = table_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", 0), x->shape.rank);
    int64_t extent = x->shape.extents[axis];
    Value *indices = indices_into(call, 1, extent);
    int64_t batch_rank = call_integer(call, "batch_axes", 0);
    batch_rank += batch_rank < 0 ? indices->shape.rank : 0;
    if (batch_rank == 0)
        return value_index(x, axis, indices);
    if (batch_rank < 0 || batch_rank > MIN(axis, indices->shape.rank))
        CALL_INVALID(call, "it has more batch axes than its data or indices allow");
    int first = (int)batch_rank;
    GpnpuShape own = {0};
    importer_append_axes(call->importer, &own, &indices->shape, first, indices->shape.rank);
    GpnpuShape shape = value_shape_replacing(x, axis, &own);
    int64_t batches = value_span(x, 0, first);
    int64_t outer = value_span(x, first, axis);
    int64_t inner = value_span(x, axis + 1, x->shape.rank);
    x = value_move_axis(value_reshape(x, SHAPE(batches, outer, extent, inner)), 0, 1);
    x = value_reshape(x, SHAPE(outer, batches * extent, inner));
    indices = value_reshape(indices, SHAPE(batches, gpnpu_shape_elements(&own)));
    indices = value_add(indices, value_ramp(call->importer, 0, 2, batches, extent));
    return value_reshape(value_move_axis(value_index(x, 1, indices), 1, 0), &shape);
}

static Value *rewrite_scatter(Call *call) {
    Value *updates = call_input(call, 1);
    GpnpuShape shape = call_input_shape(call, 2);
    return call_scatter(call, value_fill(call->importer, &shape, updates->type, 0),
                        call_input_of_rank(call, 0, 1, GPNPU_MAX_RANK), updates, REDUCE_SUM);
}

/* Each start is moved so that the update fits. Where they are not known, the update is spread over
 * the whole tensor, and chosen where it belongs. */
static Value *rewrite_update_slice(Call *call) {
    Value *x = call_input(call, 0);
    int rank = x->shape.rank;
    Value *update = call_input_of_rank(call, 1, rank, rank);
    Value *starts = list_input(call, 2, rank);
    Value *inside = value_scalar(call->importer, ELEMENT_BOOL, 1);
    int64_t corner[GPNPU_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = update->shape.extents[axis];
        int64_t room =
            call_bounded(call, "the room beside the update", x->shape.extents[axis] - size, 0);
        Value *start = value_clamp(value_pick(starts, 0, axis), 0, (double)room);
        if (value_is_constant(start)) {
            corner[axis] = known_entry(start, 0);
        } else if (room > 0) {
            Value *place =
                value_binary(MAP_SUB, value_count_up(call->importer, size + room), start);
            Value *nearest = value_clamp(place, 0, (double)size - 1);
            Value *within = value_align(value_binary(MAP_EQUAL, place, nearest), axis, rank);
            inside = value_binary(MAP_MIN, inside, within);
            update = value_gather(update, axis, nearest);
        }
    }
    return value_is_constant(starts) ? value_replace_box(x, 0, corner, update)
                                     : value_select(inside, update, x);
}

static Value *rewrite_one_hot(Call *call) {
    Value *hot = call_one_hot(call, call_input(call, 0));
    Value *on = value_reshape(call_input(call, 2), SHAPE_SCALAR);
    return value_select(hot, on, value_reshape(call_input(call, 3), SHAPE_SCALAR));
}

const Operator tflite_index_operators[] = {
    {"DYNAMIC_UPDATE_SLICE", rewrite_update_slice, 0, "", ""},
    {"EMBEDDING_LOOKUP", rewrite_lookup, 0, "", ""},
    {"GATHER", rewrite_gather, 0, "axis batch_axes", ""},
    {"GATHER_ND", rewrite_gather_nd, 0, "", ""},
    {"ONE_HOT", rewrite_one_hot, 0, "axis", ""},
    {"SCATTER_ND", rewrite_scatter, 0, "", ""},
    {"SLICE", rewrite_slice, 0, "", ""},
    {"STRIDED_SLICE", rewrite_strided_slice, 0,
     "from_start to_end ellipsis new_axes dropped_axes offset:b", ""},
    {"TOPK_V2", rewrite_top_k, 0, "", ""},
    {0},
};
