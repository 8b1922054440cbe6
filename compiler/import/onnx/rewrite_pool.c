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

static Value *rewrite_norm_pool(Call *call) {
    bool is_global = call->row->variant;
    Value *x = call_input_of_rank(call, 0, 2, GPNPU_MAX_RANK);
    double order = (double)call_bounded(call, "p", call_integer(call, "p", 2), 1);
    Value *powers =
        value_power(value_unary(MAP_ABS, x), value_scalar(call->importer, ELEMENT_FLOAT, order));
    Window window = is_global ? (Window){0} : window_of(call, x, NULL);
    Value *sums = is_global ? value_reduce(REDUCE_SUM, powers, axis_range(2, x->shape.rank))
                            : pool(REDUCE_SUM, powers, &window);
    return value_power(sums, value_scalar(call->importer, ELEMENT_FLOAT, 1 / order));
}

static Value *rewrite_unpool(Call *call) {
    Value *x = call_input(call, 0);
    Window window = window_of_transposed(call, x, NULL);
    GpnpuShape shape = x->shape;
    memcpy(shape.extents + 2, window.output, (size_t)window.rank * sizeof(int64_t));
    GpnpuShape wanted = call_optional(call, 2) ? call_input_shape(call, 2) : shape;
    if (!gpnpu_shape_equal(&wanted, &shape))
        call_warn(call,
                  "its indices are taken to count through output_shape, as those of MaxPool "
                  "and ONNX Runtime do, and not through the smaller shape of ONNX's own test");
    Value *zeros = value_fill(call->importer, &wanted, x->type, 0);
    Value *positions = call_indices(call, call_input(call, 1), value_elements(zeros));
    return value_scatter(zeros, wanted.rank, positions, x, SCATTER_REPLACES);
}

const Operator onnx_pool_operators[] = {
    {"AveragePool", rewrite_average_pool, 0, WINDOW_ATTRIBUTES " ceil_mode count_include_pad",
     "Up to four spatial axes."},
    {"GlobalAveragePool", rewrite_global_pool, REDUCE_SUM, "", ""},
    {"GlobalLpPool", rewrite_norm_pool, true, "p", ""},
    {"GlobalMaxPool", rewrite_global_pool, REDUCE_MAX, "", ""},
    {"LpPool", rewrite_norm_pool, false, WINDOW_ATTRIBUTES " ceil_mode p",
     "Up to four spatial axes."},
    {"MaxPool", rewrite_max_pool, 0, WINDOW_ATTRIBUTES " ceil_mode storage_order",
     "Up to four spatial axes."},
    {"MaxUnpool", rewrite_unpool, 0, "kernel_shape pads strides", "Known output shape."},
    {0},
};
