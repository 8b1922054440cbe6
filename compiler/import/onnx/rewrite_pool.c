/* Pools. */
#include "compiler/import/onnx/rewrite.h"

static Value *pool(Reduction reduction, const Value *x, const Window *window) {
    int last = x->shape.rank - 1;
    return value_move_axis(window_pool(window, reduction, value_move_axis(x, 1, last)), last, 1);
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
    if (call_wants(call, 1))
        call_set_output(call, 1,
                        places_of_maxima(call, x, &window, pool(REDUCE_ARGMAX, x, &window)));
    return pool(REDUCE_MAX, x, &window);
}

static Value *rewrite_average_pool(Call *call) {
    Value *x = call_input(call, 0);
    Window window = window_of(call, x, NULL);
    int last = x->shape.rank - 1;
    Value *means = window_average(&window, value_move_axis(x, 1, last),
                                  call_integer(call, "count_include_pad", 0));
    return value_move_axis(means, last, 1);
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
