/* Operators that pick or place elements by index. */
#include "compiler/import/detection.h"
#include "compiler/import/onnx/rewrite.h"

#include <math.h>

static Value *rewrite_gather(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", 0), x->shape.rank);
    return value_index(x, axis, call_indices(call, call_input(call, 1), x->shape.extents[axis]));
}

static bool repeats_along(const Value *value, int axis) {
    const Node *node = value->planes[PLANE_VALUE];
    return node->operation == OP_VIEW && node->view.strides[axis] == 0;
}

/* The second input, which has an index along `axis` for some of the first one's elements. */
static Value *element_indices(const Call *call, int *axis) {
    const GpnpuShape *shape = &call_input(call, 0)->shape;
    *axis = call_axis(call, call_integer(call, "axis", 0), shape->rank);
    Value *indices = call_input_of_rank(call, 1, shape->rank, shape->rank);
    for (int other = 0; other < shape->rank; other++)
        if (other != *axis && indices->shape.extents[other] > shape->extents[other])
            CALL_INVALID(call, "its indices are larger than its data along axis %d", other);
    return indices;
}

static Value *rewrite_gather_elements(Call *call) {
    Value *x = call_input(call, 0);
    int rank = x->shape.rank;
    int axis;
    Value *indices = element_indices(call, &axis);
    for (int last = rank - 1; last > axis && repeats_along(indices, last) &&
                              indices->shape.extents[last] == x->shape.extents[last];
         last--)
        indices = value_pick(indices, last, 0);
    return value_index_elements(x, axis, call_indices(call, indices, x->shape.extents[axis]));
}

static Reduction scatter_reduction(const Call *call) {
    static const Reduction reductions[] = {SCATTER_REPLACES, REDUCE_SUM, REDUCE_PRODUCT, REDUCE_MAX,
                                           REDUCE_MIN};
    return reductions[call_choice(call, "reduction", CHOICES("none", "add", "mul", "max", "min"))];
}

static Value *rewrite_scatter_nd(Call *call) {
    return call_scatter(call, call_input(call, 0), call_input_of_rank(call, 1, 1, GPNPU_MAX_RANK),
                        call_input(call, 2), scatter_reduction(call));
}

static Value *rewrite_scatter_elements(Call *call) {
    Value *x = call_input(call, 0);
    int axis;
    Value *indices = element_indices(call, &axis);
    Value *positions =
        value_element_positions(x, axis, call_indices(call, indices, x->shape.extents[axis]));
    return value_scatter(x, x->shape.rank, positions, call_input(call, 2), scatter_reduction(call));
}

static Value *rewrite_one_hot(Call *call) {
    Value *indices = value_cast(call_input(call, 0), ELEMENT_INT64);
    int64_t depth = call_bounded(call, "depth", call_input_integer(call, 1), 1);
    Value *hot = call_one_hot(call, value_count_from_end(indices, depth));
    Value *off_and_on = value_reshape(call_input(call, 2), SHAPE(2));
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

static float optional_real(const Call *call, int index, float fallback) {
    const Value *given = call_optional(call, index);
    return given && value_elements(given) > 0 ? call_input_real(call, index) : fallback;
}

static Value *rewrite_suppression(Call *call) {
    Value *boxes = call_input_of_rank(call, 0, 3, 3);
    Value *scores = value_move_axis(call_input_of_rank(call, 1, 3, 3), 1, 2);
    if (call_integer(call, "center_point_box", 0)) {
        Value *halves = value_with(MAP_MUL, call_slice(call, boxes, 2, 2, INT64_MAX, 1), 0.5);
        boxes = value_corners(call_slice(call, boxes, 2, 0, 2, 1), halves);
    }
    Suppression limits = {call_optional(call, 2) ? call_input_integer(call, 2) : 0,
                          optional_real(call, 3, 0), optional_real(call, 4, -INFINITY)};
    Selection found = call_suppress(call, boxes, scores, NULL, limits);
    double count = (double)scores->shape.extents[1], classes = (double)scores->shape.extents[2];
    Value *positions = value_unsqueeze(found.positions, 1);
    Value *rows = value_with(MAP_QUOTIENT, positions, classes), *columns[3];
    columns[0] = value_with(MAP_QUOTIENT, rows, count);
    columns[1] = value_with(MAP_REMAINDER, positions, classes);
    columns[2] = value_with(MAP_REMAINDER, rows, count);
    return value_with_length(value_concat(1, 3, columns), 0, found.count);
}

const Operator onnx_index_operators[] = {
    {"Gather", rewrite_gather, 0, "axis", "An index that is out of range fails the run."},
    {"GatherElements", rewrite_gather_elements, 0, "axis", ""},
    {"GatherND", rewrite_gather_nd, 0, "batch_dims", ""},
    {"NonMaxSuppression", rewrite_suppression, 0, "center_point_box",
     "Known limit and thresholds. Its length depends on the data."},
    {"OneHot", rewrite_one_hot, 0, "axis", "Known depth."},
    {"Scatter", rewrite_scatter_elements, 0, "axis", ""},
    {"ScatterElements", rewrite_scatter_elements, 0, "axis reduction", ""},
    {"ScatterND", rewrite_scatter_nd, 0, "reduction", ""},
    {"TopK", rewrite_top_k, 0, "axis k largest sorted", "Known K. Always sorted."},
    {"Trilu", rewrite_trilu, 0, "upper", "Known diagonal."},
    {0},
};
