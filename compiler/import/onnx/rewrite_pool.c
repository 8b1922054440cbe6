/* Pools. Each is a reduction over a view that shows every window of the padded image. */
#include "compiler/graph/view.h"
#include "compiler/import/onnx/rewrite.h"

#include <math.h>

/* Reduces each window of a padded [N, spatial..., C]. */
static Value *reduce_windows(Reduction reduction, const Value *image, const Window *window) {
    Importer *importer = image->importer;
    int last = image->shape.rank - 1;
    GpnpuShape pooled = image->shape;
    View view = view_dense(&image->shape);
    for (int axis = 0; axis < window->rank; axis++)
        pooled.extents[1 + axis] = window->output[axis];
    GpnpuShape shape = pooled;
    for (int axis = 0; axis < window->rank; axis++) {
        importer_append_axis(importer, &shape, window->kernel[axis]);
        view.strides[shape.rank - 1] = view.strides[1 + axis] * window->dilation[axis];
        view.strides[1 + axis] *= window->stride[axis];
    }
    return value_reshape(
        value_reduce(reduction, value_view(image, &shape, &view), axis_range(last + 1, shape.rank)),
        &pooled);
}

static Value *pad_fully(const Value *image, const Window *window, float number) {
    int64_t after[GPNPU_MAX_RANK] = {0};
    for (int axis = 0; axis < window->rank; axis++)
        after[axis] = window->after[axis] + window->overhang[axis];
    return window_pad(image, window->before, after, number);
}

static Value *pool(Reduction reduction, const Value *x, const Window *window, float padding) {
    int last = x->shape.rank - 1;
    Value *padded = pad_fully(value_move_axis(x, 1, last), window, padding);
    return value_move_axis(reduce_windows(reduction, padded, window), last, 1);
}

static Value *add_ramp(const Value *sum, int axis, int rank, int64_t count, int64_t step) {
    return value_add(sum, value_ramp(sum->importer, axis, rank, count, step));
}

/* Turns each maximum's place in its window into its place in the whole of `x`. */
static Value *places_of_maxima(const Call *call, const Value *x, const Window *window,
                               const Value *taps) {
    int rank = x->shape.rank;
    bool column_major = call_integer(call, "storage_order", 0);
    Value *offsets = value_scalar(call->importer, ELEMENT_INT64, 0);
    Value *corners = add_ramp(offsets, 0, rank, x->shape.extents[0], value_span(x, 1, rank));
    corners = add_ramp(corners, 1, rank, x->shape.extents[1], value_span(x, 2, rank));
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t step = column_major ? value_span(x, 2, 2 + axis) : value_span(x, 3 + axis, rank);
        corners =
            add_ramp(corners, 2 + axis, rank, window->output[axis], step * window->stride[axis]);
        offsets = add_ramp(offsets, axis, window->rank, window->kernel[axis],
                           step * window->dilation[axis]);
        offsets = value_with(MAP_SUB, offsets, (double)(step * window->before[axis]));
    }
    offsets = value_reshape(offsets, SHAPE(value_elements(offsets)));
    return value_add(corners, value_gather(offsets, 0, taps));
}

static Value *rewrite_max_pool(Call *call) {
    Value *x = call_input(call, 0);
    Window window = window_of(call, x, NULL);
    const ElementInfo *info = element_info(x->type);
    float lowest = info->integral && info->bits <= 16 ? (float)info->low : -INFINITY;
    if (call_wants(call, 1))
        call_set_output(
            call, 1, places_of_maxima(call, x, &window, pool(REDUCE_ARGMAX, x, &window, lowest)));
    return pool(REDUCE_MAX, x, &window, lowest);
}

/* The divisors come from pooling an image of ones, which is constant and so folds. */
static Value *rewrite_average_pool(Call *call) {
    Value *x = call_input(call, 0);
    Window window = window_of(call, x, NULL);
    Value *sums = pool(REDUCE_SUM, x, &window, 0);
    GpnpuShape counted = x->shape;
    counted.extents[0] = counted.extents[1] = 1;
    for (int axis = 0; call_integer(call, "count_include_pad", 0) && axis < window.rank; axis++) {
        counted.extents[2 + axis] += window.before[axis] + window.after[axis];
        window.before[axis] = window.after[axis] = 0;
    }
    Value *counts =
        pool(REDUCE_SUM, value_fill(call->importer, &counted, ELEMENT_FLOAT, 1), &window, 0);
    Value *shares = value_reciprocal(value_with(MAP_MAX, counts, 1));
    float share;
    return value_is_uniform(shares, &share) ? value_with(MAP_MUL, sums, share)
                                            : value_multiply(sums, shares);
}

static Value *rewrite_global_pool(Call *call) {
    Value *x = call_input_of_rank(call, 0, 2, GPNPU_MAX_RANK);
    unsigned axes = axis_range(2, x->shape.rank);
    return call->row->variant == REDUCE_MAX ? value_reduce(REDUCE_MAX, x, axes)
                                            : value_mean(x, axes);
}

const Operator onnx_pool_operators[] = {
    {"AveragePool", rewrite_average_pool, 0, WINDOW_ATTRIBUTES " ceil_mode count_include_pad",
     "Up to four spatial axes."},
    {"GlobalAveragePool", rewrite_global_pool, REDUCE_SUM, "", ""},
    {"GlobalMaxPool", rewrite_global_pool, REDUCE_MAX, "", ""},
    {"MaxPool", rewrite_max_pool, 0, WINDOW_ATTRIBUTES " ceil_mode storage_order",
     "Up to four spatial axes."},
    {0},
};
