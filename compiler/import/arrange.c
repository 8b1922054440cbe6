/* What rearranges a tensor in a way that is known when compiling: mostly views and concats. */
#include "compiler/import/arrange.h"

#include <math.h>

Value *rewrite_range(Call *call) {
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

int64_t clamp_position(int64_t position, int64_t extent, int64_t low, int64_t high) {
    if (position < 0)
        position += extent;
    return MAX(low, MIN(position, high));
}

Value *rewrite_squeeze(Call *call) {
    Value *x = call_input(call, 0);
    Integers list = call_integers(call, "axes", 1);
    unsigned axes = call_axis_set(call, list.count ? list : (Integers){0}, x->shape.rank);
    GpnpuShape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1) || (list.count == 0 && x->shape.extents[axis] != 1))
            importer_append_axis(call->importer, &shape, x->shape.extents[axis]);
    return value_reshape(x, &shape);
}

Value *rewrite_transpose(Call *call) {
    Value *x = call_input(call, 0);
    int rank = x->shape.rank;
    Integers list = call_integers(call, "perm", 1);
    int order[GPNPU_MAX_RANK];
    if (call_axes(call, list, rank, order) != rank)
        CALL_INVALID(call, "perm must name each of the %d axes", rank);
    for (int axis = 0; !list.values && axis < rank; axis++)
        order[axis] = rank - 1 - axis;
    return value_transpose(x, order);
}

Value *rewrite_tile(Call *call) {
    Value *x = call_input(call, 0);
    GpnpuShape repeats = call_input_shape(call, 1);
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

Value *rewrite_concat(Call *call) {
    int axis = call_axis(call, call_integer(call, "axis", 1), call_input(call, 0)->shape.rank);
    for (int index = 1; index < call->input_count; index++)
        call_input(call, index); /* gives up where one is left out */
    return value_concat(axis, call->input_count, call->inputs);
}

Value *value_reshape_inferring(const Value *x, GpnpuShape shape) {
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.extents[axis] != -1)
            continue;
        shape.extents[axis] = 1;
        importer_reserve(x->importer, &shape, false);
        shape.extents[axis] = value_elements(x) / MAX(gpnpu_shape_elements(&shape), 1);
    }
    return value_reshape(x, &shape);
}

Value *call_split(Call *call, const Value *x, int axis, Integers sizes) {
    int64_t extent = x->shape.extents[axis];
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

Value *call_slice(const Call *call, const Value *x, int axis, int64_t start, int64_t end,
                  int64_t step) {
    int64_t extent = x->shape.extents[axis];
    if (step == 0)
        CALL_INVALID(call, "a step is 0");
    step = CLAMP(step, -extent - 1, extent + 1);
    int64_t last = step > 0 ? extent : extent - 1;
    start = clamp_position(start, extent, 0, last);
    end = clamp_position(end, extent, step > 0 ? 0 : -1, last);
    int64_t count = extent ? (end - start + step - (step > 0 ? 1 : -1)) / step : 0;
    return value_slice(x, axis, start, MAX(count, 0), step);
}

static int64_t padded_source(PadSource source, int64_t position, int64_t extent) {
    if (source == PAD_EDGE || extent == 1)
        return CLAMP(position, 0, extent - 1);
    int64_t period = source == PAD_WRAP ? extent : 2 * (extent - (source == PAD_REFLECT));
    int64_t phase = (position % period + period) % period;
    return phase < extent ? phase : period - phase - (source == PAD_SYMMETRIC);
}

static Value *pad_from_itself(const Call *call, Value *x, PadSource source, int axis,
                              int64_t before, int64_t after) {
    int64_t kept = x->shape.extents[axis] + MIN(before, 0) + MIN(after, 0);
    if (kept <= 0)
        CALL_INVALID(call, "axis %d has nothing left to pad with", axis);
    int64_t count = x->shape.extents[axis] + before + after;
    int64_t *sources = importer_scratch(call->importer, count, sizeof(int64_t));
    for (int64_t index = 0; index < count; index++)
        sources[index] = MAX(-before, 0) + padded_source(source, index - MAX(before, 0), kept);
    return value_take(x, axis, sources, count);
}

static Value *pad_with_number(const Value *x, const int64_t *before, const int64_t *after,
                              const Value *number) {
    float known;
    number = value_reshape(number, SHAPE_SCALAR);
    if (value_is_uniform(number, &known))
        return value_pad(x, before, after, known);
    Value *inside =
        value_pad(value_fill(x->importer, &x->shape, ELEMENT_BOOL, 1), before, after, 0);
    return value_select(inside, value_pad(x, before, after, 0), number);
}

Value *call_pad(const Call *call, Value *x, PadSource source, const int64_t *before,
                const int64_t *after, const Value *number) {
    GpnpuShape padded = x->shape;
    for (int axis = 0; axis < padded.rank; axis++)
        padded.extents[axis] += call_bounded(call, "a pad", before[axis], -IMPORT_MAX_ELEMENTS) +
                                call_bounded(call, "a pad", after[axis], -IMPORT_MAX_ELEMENTS);
    importer_reserve(call->importer, &padded, false);
    if (source == PAD_CONSTANT)
        return pad_with_number(x, before, after, number);
    for (int axis = 0; axis < padded.rank; axis++)
        if (before[axis] || after[axis])
            x = pad_from_itself(call, x, source, axis, before[axis], after[axis]);
    return x;
}

Value *value_depth_to_space(const Value *x, int64_t block, bool blocks_last) {
    const int64_t *extents = x->shape.extents;
    int64_t channels = extents[3] / (block * block);
    if (blocks_last)
        x = value_transpose(
            value_reshape(x, SHAPE(extents[0], extents[1], extents[2], channels, block, block)),
            (int[]){0, 1, 4, 2, 5, 3});
    else
        x = value_transpose(
            value_reshape(x, SHAPE(extents[0], extents[1], extents[2], block, block, channels)),
            (int[]){0, 1, 3, 2, 4, 5});
    return value_reshape(x, SHAPE(extents[0], extents[1] * block, extents[2] * block, channels));
}

Value *value_space_to_depth(const Value *x, int64_t block) {
    const int64_t *extents = x->shape.extents;
    int64_t rows = extents[1] / block;
    int64_t columns = extents[2] / block;
    x = value_transpose(
        value_reshape(x, SHAPE(extents[0], rows, block, columns, block, extents[3])),
        (int[]){0, 1, 3, 2, 4, 5});
    return value_reshape(x, SHAPE(extents[0], rows, columns, block * block * extents[3]));
}
