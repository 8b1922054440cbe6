/* Operators that make constants, or rearrange a tensor in a way that is known when compiling. */
#include "compiler/import/onnx/rewrite.h"

static Value *rewrite_constant(Call *call) {
    if (call->attributes->len != 1)
        CALL_INVALID(call, "it needs exactly one value");
    const Attribute *attribute = call->attributes->pdata[0];
    if (g_str_equal(attribute->name, "value_int"))
        return value_from_integers(call->importer, SHAPE_SCALAR, &attribute->integer);
    if (g_str_has_suffix(attribute->name, "s") && !attribute->integers && !attribute->reals)
        return value_fill(
            call->importer, SHAPE(0),
            g_str_equal(attribute->name, "value_ints") ? ELEMENT_INT64 : ELEMENT_FLOAT, 0);
    return value_from_attribute(call->importer, attribute);
}

static Value *rewrite_constant_of_shape(Call *call) {
    GpnpuShape shape = call_input_shape(call, 0);
    const Attribute *number = call_attribute(call, "value");
    if (!number)
        return value_fill(call->importer, &shape, ELEMENT_FLOAT, 0);
    return value_broadcast(
        value_reshape(value_from_attribute(call->importer, number), SHAPE_SCALAR), &shape);
}

static Value *rewrite_shape(Call *call) {
    const GpnpuShape *shape = &call_input(call, 0)->shape;
    int64_t start = clamp_position(call_integer(call, "start", 0), shape->rank, 0, shape->rank);
    int64_t end =
        clamp_position(call_integer(call, "end", shape->rank), shape->rank, start, shape->rank);
    return value_from_integers(call->importer, SHAPE(end - start), shape->extents + start);
}

static Value *rewrite_size(Call *call) {
    int64_t elements = value_elements(call_input(call, 0));
    return value_from_integers(call->importer, SHAPE_SCALAR, &elements);
}

static Value *rewrite_reshape(Call *call) {
    Value *x = call_input(call, 0);
    GpnpuShape shape = call_input_shape(call, 1);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.extents[axis] == 0 && !call_integer(call, "allowzero", 0))
            shape.extents[axis] = x->shape.extents[call_axis(call, axis, x->shape.rank)];
    return value_reshape_inferring(x, shape);
}

static Value *rewrite_flatten(Call *call) {
    Value *x = call_input(call, 0);
    int rank = x->shape.rank;
    int64_t given = call_integer(call, "axis", 1);
    int axis = given == rank ? rank : call_axis(call, given, rank);
    return value_reshape(x, SHAPE(value_span(x, 0, axis), value_span(x, axis, rank)));
}

static Value *rewrite_unsqueeze(Call *call) {
    Value *x = call_input(call, 0);
    Integers list = call_integers(call, "axes", 1);
    if (!list.values)
        CALL_INVALID(call, "its axes are missing");
    GpnpuShape shape = x->shape;
    for (int64_t added = 0; added < list.count; added++)
        importer_append_axis(call->importer, &shape, 1);
    unsigned axes = call_axis_set(call, list, shape.rank);
    for (int axis = 0, next = 0; axis < shape.rank; axis++)
        shape.extents[axis] = axes >> axis & 1 ? 1 : x->shape.extents[next++];
    return value_reshape(x, &shape);
}

static Value *rewrite_expand(Call *call) {
    Value *x = call_input(call, 0);
    GpnpuShape wanted = call_input_shape(call, 1);
    GpnpuShape shape;
    return value_broadcast(x, shape_broadcast(&x->shape, &wanted, &shape) ? &shape : &wanted);
}

static Value *rewrite_split(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", 0), x->shape.rank);
    Integers sizes = call_integers(call, "split", 1);
    if ((sizes.count ? sizes.count : call_integer(call, "num_outputs", call->output_count)) !=
        call->output_count)
        CALL_INVALID(call, "it must have an output for each part");
    return call_split(call, x, axis, sizes);
}

static Value *rewrite_slice(Call *call) {
    Value *x = call_input(call, 0);
    Integers starts = call_integers(call, "starts", 1);
    Integers ends = call_integers(call, "ends", 2);
    Integers listed_axes = call_integers(call, "axes", 3);
    Integers steps = call_integers(call, NULL, 4);
    int axes[GPNPU_MAX_RANK];
    if (call_axes(call, listed_axes, x->shape.rank, axes) < starts.count || !starts.values ||
        ends.count != starts.count || (steps.values && steps.count != starts.count))
        CALL_INVALID(call, "its starts, ends, axes and steps differ in length");
    for (int index = 0; index < starts.count; index++) {
        x = call_slice(call, x, axes[index], starts.values[index], ends.values[index],
                       steps.values ? steps.values[index] : 1);
    }
    return x;
}

static Value *rewrite_pad(Call *call) {
    Value *x = call_input(call, 0);
    PadSource mode =
        (PadSource)call_choice(call, "mode", CHOICES("constant", "edge", "reflect", "wrap"));
    Integers pads = call_integers(call, "pads", 1);
    int axes[GPNPU_MAX_RANK];
    int count = call_axes(call, call_integers(call, NULL, 3), x->shape.rank, axes);
    if (pads.count != 2 * (int64_t)count)
        CALL_INVALID(call, "it needs two pads for each of %d axes", count);
    int64_t before[GPNPU_MAX_RANK] = {0};
    int64_t after[GPNPU_MAX_RANK] = {0};
    for (int index = 0; index < count; index++) {
        before[axes[index]] = pads.values[index];
        after[axes[index]] = pads.values[count + index];
    }
    const Value *number = call_optional(call, 2);
    if (!number || value_elements(number) == 0)
        number = value_scalar(call->importer, x->type, call_real(call, "value", 0));
    return call_pad(call, x, mode, before, after, number);
}

static Value *rewrite_centre(Call *call) {
    Value *x = call_input(call, 0);
    GpnpuShape wanted = call_input_shape(call, 1);
    int axes[GPNPU_MAX_RANK];
    if (call_axes(call, call_integers(call, "axes", NO_INPUT), x->shape.rank, axes) != wanted.rank)
        CALL_INVALID(call, "it needs an extent for each of its axes");
    int64_t before[GPNPU_MAX_RANK] = {0}, after[GPNPU_MAX_RANK] = {0};
    for (int index = 0; index < wanted.rank; index++) {
        int axis = axes[index];
        int64_t more =
            call_bounded(call, "an extent", wanted.extents[index], 0) - x->shape.extents[axis];
        before[axis] = more / 2;
        after[axis] = more - before[axis];
    }
    return value_pad(x, before, after, 0);
}

static Value *rewrite_eye(Call *call) {
    const Value *x = call_input_of_rank(call, 0, 2, 2);
    Value *columns = value_count_up(call->importer, x->shape.extents[1]);
    Value *distance =
        value_binary(MAP_SUB, columns, value_ramp(call->importer, 0, 2, x->shape.extents[0], 1));
    return value_cast(value_with(MAP_EQUAL, distance, (double)call_integer(call, "k", 0)),
                      call_type(call, "dtype", x->type));
}

static Value *rewrite_depth_to_space(Call *call) {
    Value *x = call_input_of_rank(call, 0, 4, 4);
    int64_t block = call_bounded(call, "blocksize", call_integer(call, "blocksize", 0), 1);
    bool blocks_last = call_choice(call, "mode", CHOICES("DCR", "CRD"));
    return value_move_axis(value_depth_to_space(value_move_axis(x, 1, 3), block, blocks_last), 3,
                           1);
}

static Value *rewrite_space_to_depth(Call *call) {
    Value *x = call_input_of_rank(call, 0, 4, 4);
    int64_t block = call_bounded(call, "blocksize", call_integer(call, "blocksize", 0), 1);
    return value_move_axis(value_space_to_depth(value_move_axis(x, 1, 3), block), 3, 1);
}

const Operator onnx_shape_operators[] = {
    {"CenterCropPad", rewrite_centre, 0, "axes", "Known shape."},
    {"Concat", rewrite_concat, 0, "axis", ""},
    {"Constant", rewrite_constant, 0, "value value_float value_floats value_int value_ints",
     "Not strings or sparse tensors."},
    {"ConstantOfShape", rewrite_constant_of_shape, 0, "value", "Known shape."},
    {"DepthToSpace", rewrite_depth_to_space, 0, "blocksize mode", ""},
    {"Expand", rewrite_expand, 0, "", "Known shape."},
    {"EyeLike", rewrite_eye, 0, "dtype k", ""},
    {"Flatten", rewrite_flatten, 0, "axis", ""},
    {"Pad", rewrite_pad, 0, "mode pads value", "Known pads and axes."},
    {"Range", rewrite_range, 0, "stash_type", "Known inputs."},
    {"Reshape", rewrite_reshape, 0, "allowzero", "Known shape."},
    {"Shape", rewrite_shape, 0, "end start", ""},
    {"Size", rewrite_size, 0, "", ""},
    {"Slice", rewrite_slice, 0, "axes ends starts", "Known starts, ends, axes and steps."},
    {"SpaceToDepth", rewrite_space_to_depth, 0, "blocksize", ""},
    {"Split", rewrite_split, 0, "axis num_outputs split", "Known sizes."},
    {"Squeeze", rewrite_squeeze, 0, "axes", "Known axes."},
    {"Tile", rewrite_tile, 0, "", "Known counts."},
    {"Transpose", rewrite_transpose, 0, "perm", ""},
    {"Unsqueeze", rewrite_unsqueeze, 0, "axes", "Known axes."},
    {0},
};
