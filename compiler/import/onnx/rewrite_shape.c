/* Operators that make constants, or rearrange a tensor in a way that is known when compiling. */
#include "compiler/import/onnx/rewrite.h"

#include <math.h>

static GpnpuShape shape_from_input(const Call *call, int index) {
    const Value *input = call_input(call, index);
    const int64_t *extents = value_integers(input);
    GpnpuShape shape = {0};
    for (int64_t axis = 0; axis < value_elements(input); axis++)
        importer_append_axis(call->importer, &shape, extents[axis]);
    return shape;
}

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
    GpnpuShape shape = shape_from_input(call, 0);
    const Attribute *number = call_attribute(call, "value");
    if (!number)
        return value_fill(call->importer, &shape, ELEMENT_FLOAT, 0);
    return value_broadcast(
        value_reshape(value_from_attribute(call->importer, number), SHAPE_SCALAR), &shape);
}

static Value *rewrite_range(Call *call) {
    long double numbers[3];
    for (int index = 0; index < 3; index++)
        numbers[index] = value_is_integral(call_input(call, index))
                             ? (long double)call_input_integer(call, index)
                             : call_input_real(call, index);
    if (numbers[2] == 0)
        CALL_INVALID(call, "its step is 0");
    long double steps = (numbers[1] - numbers[0]) / numbers[2];
    /* Rounded as the model's own floats would be, lest 0.3 / 0.1 gain an element. */
    if (!value_is_integral(call_input(call, 0)))
        steps = (float)steps;
    Value *counts = value_count_up(call->importer, MAX(value_saturate(ceill(steps)), 0));
    return value_add(value_reshape(call_input(call, 0), SHAPE_SCALAR),
                     value_multiply(value_reshape(call_input(call, 2), SHAPE_SCALAR), counts));
}

/* Counts a negative position from the end, and holds it between `low` and `high`. */
static int64_t clamp_position(int64_t position, int64_t extent, int64_t low, int64_t high) {
    if (position < 0)
        position += extent;
    return MAX(low, MIN(position, high));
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
    GpnpuShape shape = shape_from_input(call, 1);
    int inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.extents[axis] == 0 && !call_integer(call, "allowzero", 0))
            shape.extents[axis] = x->shape.extents[call_axis(call, axis, x->shape.rank)];
        if (shape.extents[axis] == -1 && inferred < 0) {
            inferred = axis;
            shape.extents[axis] = 1;
        }
    }
    importer_reserve(call->importer, &shape, false);
    if (inferred >= 0)
        shape.extents[inferred] = value_elements(x) / MAX(gpnpu_shape_elements(&shape), 1);
    return value_reshape(x, &shape);
}

static Value *rewrite_flatten(Call *call) {
    Value *x = call_input(call, 0);
    int rank = x->shape.rank;
    int64_t given = call_integer(call, "axis", 1);
    int axis = given == rank ? rank : call_axis(call, given, rank);
    return value_reshape(x, SHAPE(value_span(x, 0, axis), value_span(x, axis, rank)));
}

static Value *rewrite_squeeze(Call *call) {
    Value *x = call_input(call, 0);
    Integers list = call_integers(call, "axes", 1);
    unsigned axes = call_axis_set(call, list.count ? list : (Integers){0}, x->shape.rank);
    GpnpuShape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1) || (list.count == 0 && x->shape.extents[axis] != 1))
            importer_append_axis(call->importer, &shape, x->shape.extents[axis]);
    return value_reshape(x, &shape);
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

static Value *rewrite_transpose(Call *call) {
    Value *x = call_input(call, 0);
    int rank = x->shape.rank;
    Integers list = call_integers(call, "perm", NO_INPUT);
    int order[GPNPU_MAX_RANK];
    if (call_axes(call, list, rank, order) != rank)
        CALL_INVALID(call, "perm must name each of the %d axes", rank);
    for (int axis = 0; !list.values && axis < rank; axis++)
        order[axis] = rank - 1 - axis;
    return value_transpose(x, order);
}

static Value *rewrite_expand(Call *call) {
    Value *x = call_input(call, 0);
    GpnpuShape wanted = shape_from_input(call, 1);
    GpnpuShape shape;
    return value_broadcast(x, shape_broadcast(&x->shape, &wanted, &shape) ? &shape : &wanted);
}

static Value *rewrite_tile(Call *call) {
    Value *x = call_input(call, 0);
    GpnpuShape repeats = shape_from_input(call, 1);
    if (repeats.rank != x->shape.rank)
        CALL_INVALID(call, "it needs a count for each of the %d axes", x->shape.rank);
    for (int axis = 0; axis < repeats.rank; axis++) {
        if (call_bounded(call, "a count", repeats.extents[axis], 0) == 1)
            continue;
        GpnpuShape tiled = x->shape;
        tiled.extents[axis] *= repeats.extents[axis];
        x = value_unsqueeze(x, axis);
        GpnpuShape repeated = x->shape;
        repeated.extents[axis] = repeats.extents[axis];
        x = value_reshape(value_broadcast(x, &repeated), &tiled);
    }
    return x;
}

static Value *rewrite_concat(Call *call) {
    int axis = call_axis(call, call_integer(call, "axis", 1), call_input(call, 0)->shape.rank);
    for (int index = 1; index < call->input_count; index++)
        call_input(call, index); /* gives up where one is left out */
    return value_concat(axis, call->input_count, call->inputs);
}

static Value *rewrite_split(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", 0), x->shape.rank);
    int64_t extent = x->shape.extents[axis];
    Integers sizes = call_integers(call, "split", 1);
    if ((sizes.count ? sizes.count : call_integer(call, "num_outputs", call->output_count)) !=
        call->output_count)
        CALL_INVALID(call, "it must have an output for each part");
    int64_t even = (extent + call->output_count - 1) / call->output_count;
    int64_t start = 0;
    for (int index = 0; index < call->output_count; index++) {
        int64_t size = sizes.count ? sizes.values[index] : MIN(even, extent - start);
        if (size < 0 || size > extent - start ||
            (index == call->output_count - 1 && start + size != extent))
            CALL_INVALID(call, "its parts do not add up to axis %d of %s", axis,
                         importer_shape_text(call->importer, &x->shape));
        call_set_output(call, index, value_slice(x, axis, start, size, 1));
        start += size;
    }
    return call->outputs[0];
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
        int64_t extent = x->shape.extents[axes[index]];
        int64_t step = steps.values ? CLAMP(steps.values[index], -extent - 1, extent + 1) : 1;
        if (step == 0)
            CALL_INVALID(call, "a step is 0");
        int64_t last = step > 0 ? extent : extent - 1;
        int64_t start = clamp_position(starts.values[index], extent, 0, last);
        int64_t end = clamp_position(ends.values[index], extent, step > 0 ? 0 : -1, last);
        int64_t count = extent ? (end - start + step - (step > 0 ? 1 : -1)) / step : 0;
        x = value_slice(x, axes[index], start, MAX(count, 0), step);
    }
    return x;
}

enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP };

static int64_t padded_source(int mode, int64_t position, int64_t extent) {
    if (mode == PAD_EDGE || extent == 1)
        return CLAMP(position, 0, extent - 1);
    int64_t period = mode == PAD_WRAP ? extent : 2 * (extent - 1);
    int64_t phase = (position % period + period) % period;
    return phase < extent ? phase : period - phase;
}

static Value *pad_from_itself(const Call *call, Value *x, int mode, int axis, int64_t before,
                              int64_t after) {
    int64_t kept = x->shape.extents[axis] + MIN(before, 0) + MIN(after, 0);
    if (kept <= 0)
        CALL_INVALID(call, "axis %d has nothing left to pad with", axis);
    int64_t count = x->shape.extents[axis] + before + after;
    int64_t *sources = importer_scratch(call->importer, count, sizeof(int64_t));
    for (int64_t index = 0; index < count; index++)
        sources[index] = MAX(-before, 0) + padded_source(mode, index - MAX(before, 0), kept);
    return value_take(x, axis, sources, count);
}

static Value *pad_with_number(const Call *call, Value *x, const int64_t *before,
                              const int64_t *after) {
    const Value *number = call_optional(call, 2);
    if (!number || value_elements(number) == 0)
        return value_pad(x, before, after, call_real(call, "value", 0));
    if (value_is_constant(number))
        return value_pad(x, before, after, call_input_real(call, 2));
    Value *inside =
        value_pad(value_fill(call->importer, &x->shape, ELEMENT_BOOL, 1), before, after, 0);
    return value_select(inside, value_pad(x, before, after, 0),
                        value_reshape(number, SHAPE_SCALAR));
}

static Value *rewrite_pad(Call *call) {
    Value *x = call_input(call, 0);
    int mode = call_choice(call, "mode", CHOICES("constant", "edge", "reflect", "wrap"));
    Integers pads = call_integers(call, "pads", 1);
    int axes[GPNPU_MAX_RANK];
    int count = call_axes(call, call_integers(call, NULL, 3), x->shape.rank, axes);
    if (pads.count != 2 * (int64_t)count)
        CALL_INVALID(call, "it needs two pads for each of %d axes", count);
    int64_t before[GPNPU_MAX_RANK] = {0};
    int64_t after[GPNPU_MAX_RANK] = {0};
    GpnpuShape padded = x->shape;
    for (int index = 0; index < count; index++) {
        int axis = axes[index];
        before[axis] = call_bounded(call, "a pad", pads.values[index], -IMPORT_MAX_ELEMENTS);
        after[axis] = call_bounded(call, "a pad", pads.values[count + index], -IMPORT_MAX_ELEMENTS);
        padded.extents[axis] += before[axis] + after[axis];
    }
    importer_reserve(call->importer, &padded, false);
    if (mode == PAD_CONSTANT)
        return pad_with_number(call, x, before, after);
    for (int index = 0; index < count; index++) {
        int axis = axes[index];
        if (before[axis] || after[axis])
            x = pad_from_itself(call, x, mode, axis, before[axis], after[axis]);
    }
    return x;
}

static Value *rewrite_depth_to_space(Call *call) {
    Value *x = call_input_of_rank(call, 0, 4, 4);
    const int64_t *extents = x->shape.extents;
    int64_t block = call_bounded(call, "blocksize", call_integer(call, "blocksize", 0), 1);
    int64_t channels = extents[1] / (block * block);
    if (call_choice(call, "mode", CHOICES("DCR", "CRD")))
        x = value_transpose(
            value_reshape(x, SHAPE(extents[0], channels, block, block, extents[2], extents[3])),
            (int[]){0, 1, 4, 2, 5, 3});
    else
        x = value_transpose(
            value_reshape(x, SHAPE(extents[0], block, block, channels, extents[2], extents[3])),
            (int[]){0, 3, 4, 1, 5, 2});
    return value_reshape(x, SHAPE(extents[0], channels, extents[2] * block, extents[3] * block));
}

static Value *rewrite_space_to_depth(Call *call) {
    Value *x = call_input_of_rank(call, 0, 4, 4);
    const int64_t *extents = x->shape.extents;
    int64_t block = call_bounded(call, "blocksize", call_integer(call, "blocksize", 0), 1);
    int64_t rows = extents[2] / block;
    int64_t columns = extents[3] / block;
    x = value_transpose(
        value_reshape(x, SHAPE(extents[0], extents[1], rows, block, columns, block)),
        (int[]){0, 3, 5, 1, 2, 4});
    return value_reshape(x, SHAPE(extents[0], extents[1] * block * block, rows, columns));
}

const Operator onnx_shape_operators[] = {
    {"Concat", rewrite_concat, 0, "axis", ""},
    {"Constant", rewrite_constant, 0, "value value_float value_floats value_int value_ints",
     "Not strings or sparse tensors."},
    {"ConstantOfShape", rewrite_constant_of_shape, 0, "value", "Known shape."},
    {"DepthToSpace", rewrite_depth_to_space, 0, "blocksize mode", ""},
    {"Expand", rewrite_expand, 0, "", "Known shape."},
    {"Flatten", rewrite_flatten, 0, "axis", ""},
    /* It has no rewrite, since the walk itself has to enter the branches. */
    {"If", NULL, 0, "else_branch then_branch",
     "A known condition, or else branches of the same shapes, which then both run."},
    {"Pad", rewrite_pad, 0, "mode pads value", "Known pads and axes."},
    {"Range", rewrite_range, 0, "", "Known inputs."},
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
