/* Follows a length that depends on the data through the operators that read it.
 *
 * A rewrite sees such a tensor at its bound, with harmless values behind the true length. That is
 * right wherever the operator treats the indices of that axis apart, so a rule here mostly says
 * where the axis has gone. An operator without a rule, or whose rule returns NULL, is refused. */
#include "compiler/import/onnx/rewrite.h"

/* What stands for the length in the outline of a list of extents. */
static const int64_t UNKNOWN_EXTENT = INT32_MIN;

/* `given` are the call's inputs with their lengths, which the call's own lack. */
typedef Value *Rule(Call *call, Value *const *given);

static Value *rewrite(Call *call) {
    return call->row->rewrite(call);
}

static bool is_ragged(const Value *value) {
    return value && value->length && !value->outline;
}

static Value *with_length_of(const Value *y, int axis, const Value *x) {
    return value_with_length(y, axis, x->length->count);
}

static bool only_ragged(const Call *call, Value *const *given, int which) {
    for (int index = 0; index < call->input_count; index++)
        if (is_ragged(given[index]) != (index == which))
            return false;
    return which < call->input_count;
}

/* Where several operands have a length, the model is only valid if they are equal. */
static Value *follow_elements(Call *call, Value *const *given) {
    Value *y = rewrite(call);
    const Value *found = NULL;
    for (int index = 0; index < call->input_count; index++) {
        const Value *x = given[index];
        if (!is_ragged(x) || (index > 0 && g_str_equal(call->row->type, "CastLike")))
            continue;
        if (found && found->shape.rank - found->length_axis != x->shape.rank - x->length_axis)
            return NULL;
        found = x;
    }
    return found ? with_length_of(y, y->shape.rank - found->shape.rank + found->length_axis, found)
                 : y;
}

/* The axis begins where it did among the elements, and may have gained or lost inner ones. */
static Value *follow_reshape(Call *call, Value *const *given) {
    const Value *x = given[0];
    if (!only_ragged(call, given, 0))
        return NULL;
    Value *y = rewrite(call);
    int64_t outer = value_span(x, 0, x->length_axis);
    for (int axis = 0; axis < y->shape.rank; axis++) {
        int64_t extent = y->shape.extents[axis];
        int64_t factor = extent / x->length->bound;
        if (value_span(y, 0, axis) == outer && extent % x->length->bound == 0)
            return value_with_length(y, axis,
                                     value_with(MAP_MUL, x->length->count, (double)factor));
    }
    return NULL;
}

static Value *follow_transpose(Call *call, Value *const *given) {
    Value *y = rewrite(call);
    Integers order = call_integers(call, "perm", NO_INPUT);
    int rank = y->shape.rank;
    for (int axis = 0; is_ragged(given[0]) && axis < rank; axis++)
        if ((order.values ? call_axis(call, order.values[axis], rank) : rank - 1 - axis) ==
            given[0]->length_axis)
            return with_length_of(y, axis, given[0]);
    return NULL;
}

static Value *follow_gather(Call *call, Value *const *given) {
    int rank = call_input(call, 0)->shape.rank;
    int axis = call_axis(call, call_integer(call, "axis", 0), rank);
    Value *indices = call_input(call, 1);
    bool data_keeps = is_ragged(given[0]) && given[0]->length_axis != axis;
    if (is_ragged(given[0]) && !data_keeps)
        call->inputs[1] = value_select(value_with(MAP_LESS, indices, 0),
                                       value_add(indices, given[0]->length->count), indices);
    Value *y = rewrite(call);
    if (is_ragged(given[1]))
        return data_keeps ? NULL : with_length_of(y, axis + given[1]->length_axis, given[1]);
    if (!data_keeps)
        return y;
    int kept = given[0]->length_axis;
    return with_length_of(y, kept < axis ? kept : kept + y->shape.rank - rank, given[0]);
}

/* GatherND and GatherElements, whose results begin with the axes of their indices. */
static Value *follow_indices(Call *call, Value *const *given) {
    if (!only_ragged(call, given, 1) || (call->row->rewrite == rewrite_gather_nd &&
                                         given[1]->length_axis == given[1]->shape.rank - 1))
        return NULL;
    return with_length_of(rewrite(call), given[1]->length_axis, given[1]);
}

static Value *follow_slice(Call *call, Value *const *given) {
    if (!only_ragged(call, given, 0))
        return NULL;
    Value *y = rewrite(call);
    int along = given[0]->length_axis, axes[GPNPU_MAX_RANK];
    Integers starts = call_integers(call, "starts", 1), steps = call_integers(call, NULL, 4);
    call_axes(call, call_integers(call, "axes", 3), y->shape.rank, axes);
    Value *count = given[0]->length->count;
    for (int index = 0; index < starts.count; index++) {
        if (axes[index] != along)
            continue;
        int64_t bound = given[0]->length->bound, start = MIN(starts.values[index], bound);
        int64_t end = CLAMP(call_integers(call, "ends", 2).values[index], -bound, bound);
        int64_t step = steps.values ? MIN(steps.values[index], bound) : 1;
        if (start < 0 || step < 0)
            return NULL;
        count = value_with(end < 0 ? MAP_ADD : MAP_MIN, count, (double)end);
        count = value_with(MAP_MAX, value_with(MAP_ADD, count, (double)(step - 1 - start)), 0);
        count = step > 1 ? value_with(MAP_DIV, count, (double)step) : count;
    }
    return value_with_length(y, along, count);
}

/* Each part moves up to the true end of the one before. */
static Value *close_gaps(const Call *call, Value *const *given, const Value *joined, int axis) {
    int64_t bound = joined->shape.extents[axis];
    Value *places = value_count_up(call->importer, bound), *sources = places;
    Value *count = value_scalar(call->importer, ELEMENT_INT64, 0);
    for (int index = 0; index < call->input_count; index++) {
        const Value *part = given[index];
        if (!is_ragged(part)) {
            count = value_with(MAP_ADD, count, (double)part->shape.extents[axis]);
            continue;
        }
        count = value_add(count, part->length->count);
        Value *gap = value_with(MAP_SUB, part->length->count, (double)part->length->bound);
        sources = value_select(value_binary(MAP_LESS, places, count), sources,
                               value_binary(MAP_SUB, sources, gap));
    }
    sources = value_with(MAP_MIN, sources, (double)bound - 1);
    return value_with_length(value_gather(joined, axis, sources), axis, count);
}

static Value *follow_concat(Call *call, Value *const *given) {
    Value *y = rewrite(call);
    const Value *found = NULL;
    for (int index = 0; index < call->input_count; index++) {
        if (found && is_ragged(given[index]) && given[index]->length_axis != found->length_axis)
            return NULL;
        found = is_ragged(given[index]) ? given[index] : found;
    }
    if (!found)
        return y;
    int axis = call_axis(call, call_integer(call, "axis", 1), y->shape.rank);
    return axis == found->length_axis ? close_gaps(call, given, y, axis)
                                      : with_length_of(y, found->length_axis, found);
}

/* An operator that works along one other axis, which its outputs may lack. */
static Value *follow_across(Call *call, Value *const *given, unsigned axes) {
    int along = given[0]->length_axis;
    if (!only_ragged(call, given, 0) || axes >> along & 1)
        return NULL;
    call->outputs[0] = rewrite(call);
    if (call->outputs[0]->shape.rank < given[0]->shape.rank)
        along -= __builtin_popcount(axes & axis_range(0, along));
    for (int index = 0; index < call->output_count; index++)
        if (call->outputs[index])
            call->outputs[index] = with_length_of(call->outputs[index], along, given[0]);
    return call->outputs[0];
}

static Value *follow_first_axis(Call *call, Value *const *given) {
    int rank = call_input(call, 0)->shape.rank;
    return follow_across(call, given, 1U << call_axis(call, call_integer(call, "axis", 0), rank));
}

static Value *follow_last_axis(Call *call, Value *const *given) {
    int rank = call_input(call, 0)->shape.rank;
    if (call->opset < 13 && g_str_has_suffix(call->row->type, "max"))
        return follow_across(
            call, given, axis_range(call_axis(call, call_integer(call, "axis", 1), rank), rank));
    return follow_across(call, given, 1U << call_axis(call, call_integer(call, "axis", -1), rank));
}

static Value *follow_reduction(Call *call, Value *const *given) {
    Integers list = call_integers(call, "axes", 1);
    int rank = call_input(call, 0)->shape.rank;
    return list.count ? follow_across(call, given, call_axis_set(call, list, rank)) : NULL;
}

/* Rows times a fixed matrix. */
static Value *follow_rows(Call *call, Value *const *given) {
    if (call_input(call, 1)->shape.rank > 2 || call_integer(call, "transA", 0))
        return NULL;
    return follow_across(call, given, 1U << MAX(call_input(call, 0)->shape.rank - 1, 0));
}

static Value *follow_regions(Call *call, Value *const *given) {
    call_input(call, 1);
    return !is_ragged(given[0]) && is_ragged(given[1]) && given[1]->length_axis == 0
               ? with_length_of(rewrite(call), 0, given[1])
               : NULL;
}

static Value *follow_size(Call *call, Value *const *given) {
    const Value *x = given[0];
    return is_ragged(x) ? value_with(MAP_MUL, x->length->count,
                                     (double)value_elements(x) / (double)x->length->bound)
                        : rewrite(call);
}

static Value *replace_unknown(const Value *outline, const Value *extent) {
    return value_select(value_with(MAP_EQUAL, outline, (double)UNKNOWN_EXTENT), extent, outline);
}

/* The extents that an outline stands for, which are plain constants if none of them is unknown. */
static Value *fill_in(Value *outline, const Length *length) {
    const int64_t *extents = value_integers(outline);
    for (int64_t index = 0; index < value_elements(outline); index++) {
        if (extents[index] == UNKNOWN_EXTENT) {
            Value *list = value_cast(replace_unknown(outline, length->count), outline->type);
            list->outline = outline;
            list->length = length;
            return list;
        }
    }
    return outline;
}

static Value *follow_shape(Call *call, Value *const *given) {
    if (!is_ragged(given[0]))
        return rewrite(call);
    call->inputs[0]->shape.extents[given[0]->length_axis] = UNKNOWN_EXTENT;
    return fill_in(rewrite(call), given[0]->length);
}

/* Whether the operator only picks from, or rearranges, lists of extents with one length in them. */
static const Length *moves_extents(const Call *call, Value *const *given) {
    bool moves = g_strv_contains(
        CHOICES("Concat", "Gather", "Identity", "Slice", "Squeeze", "Unsqueeze"), call->row->type);
    const Length *length = NULL;
    for (int index = 0; moves && index < call->input_count; index++) {
        const Value *x = given[index];
        if (!x || !x->outline) {
            moves = !x || (!x->length && value_is_constant(x));
            continue;
        }
        g_assert(x->length); /* whatever has an outline has one */
        moves = (index == 0 || call->row->rewrite == rewrite_concat) &&
                (!length || length->count == x->length->count);
        length = x->length;
    }
    return moves ? length : NULL;
}

static Value *follow_extents(Call *call, Value *const *given, const Length *length) {
    for (int index = 0; index < call->input_count; index++)
        if (given[index] && given[index]->outline)
            call->inputs[index] = value_copy(given[index]->outline);
    return fill_in(rewrite(call), length);
}

/* Shows the rewrite the bound, where its last input has the length among the extents. Returns the
 * extents as they are known. */
static const Value *read_target(Call *call, Value *const *given) {
    int last = call->input_count - 1;
    Value *plain = call_input(call, last);
    const Value *outline = given[last]->outline;
    if (!outline)
        return plain;
    call->inputs[last] = replace_unknown(
        outline, value_scalar(call->importer, ELEMENT_INT64, (double)given[last]->length->bound));
    return outline;
}

/* An extent that the target fixes is not the length, even if it happens to equal the bound. */
static Value *follow_new_shape(Call *call, Value *const *given) {
    const int64_t *extents = value_integers(read_target(call, given));
    Value *y = follow_reshape(call, given);
    return y && extents[y->length_axis] <= 0 ? y : NULL;
}

/* Expand and ConstantOfShape. */
static Value *follow_broadcast(Call *call, Value *const *given) {
    const Value *list = given[call->input_count - 1];
    const int64_t *extents = value_integers(read_target(call, given));
    Value *y = follow_elements(call, given);
    for (int index = 0; y && list->outline && index < value_elements(list); index++) {
        int axis = y->shape.rank - (int)value_elements(list) + index;
        if (extents[index] == UNKNOWN_EXTENT)
            y = y->length && y->length_axis != axis ? NULL : with_length_of(y, axis, list);
    }
    return y;
}

static Rule *rule_for(const char *type) {
    static const struct {
        const char *type;
        Rule *rule;
    } rules[] = {
        {"ArgMax", follow_first_axis},    {"ArgMin", follow_first_axis},
        {"Concat", follow_concat},        {"ConstantOfShape", follow_broadcast},
        {"Expand", follow_broadcast},     {"Flatten", follow_reshape},
        {"Gather", follow_gather},        {"GatherElements", follow_indices},
        {"GatherND", follow_indices},     {"Gemm", follow_rows},
        {"LogSoftmax", follow_last_axis}, {"MatMul", follow_rows},
        {"Reshape", follow_new_shape},    {"RoiAlign", follow_regions},
        {"Shape", follow_shape},          {"Size", follow_size},
        {"Slice", follow_slice},          {"Softmax", follow_last_axis},
        {"Split", follow_first_axis},     {"Squeeze", follow_reshape},
        {"TopK", follow_last_axis},       {"Transpose", follow_transpose},
        {"Unsqueeze", follow_reshape},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(rules); index++)
        if (g_str_equal(rules[index].type, type))
            return rules[index].rule;
    if (g_str_has_prefix(type, "Reduce"))
        return follow_reduction;
    return operator_among(onnx_elementwise_operators, type) ||
                   operator_among(onnx_function_operators, type)
               ? follow_elements
               : NULL;
}

Value *onnx_apply(Call *call) {
    Value **given = importer_scratch(call->importer, call->input_count, sizeof(Value *));
    bool has_length = false, has_ragged = false;
    for (int index = 0; index < call->input_count; index++) {
        given[index] = call->inputs[index];
        if (!given[index] || !given[index]->length)
            continue;
        has_length = true;
        has_ragged |= is_ragged(given[index]);
        call->inputs[index] = value_at_bound(given[index]);
    }
    const Length *moved = has_length ? moves_extents(call, given) : NULL;
    if (moved)
        return follow_extents(call, given, moved);
    Rule *rule = has_length ? rule_for(call->row->type) : NULL;
    if (!has_ragged && rule != follow_broadcast)
        return rewrite(call);
    call_input(call, 0);
    Value *y = rule ? rule(call, given) : NULL;
    if (!y)
        value_refuse_length(call->importer);
    return y;
}
