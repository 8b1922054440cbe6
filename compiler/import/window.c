/* The graph's one convolution is two-dimensional and unpadded, and the others are built from it. A
 * pool is a reduction over a view that shows every window of the padded image. */
#include "compiler/import/window.h"

#include "compiler/graph/view.h"

#include <math.h>

int64_t window_reach(const Call *call, const Window *window, int axis) {
    return call_bounded(call, "the kernel's reach",
                        (window->kernel[axis] - 1) * window->dilation[axis] + 1, 1);
}

void window_share_padding(Window *window, int axis, int64_t total, PaddingMode mode) {
    window->before[axis] = mode == PADS_SAME_UPPER ? total / 2 : total - total / 2;
    window->after[axis] = total - window->before[axis];
}

void window_slide(const Call *call, Window *window, const int64_t *extents, PaddingMode mode,
                  bool rounds_up) {
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t extent = extents[axis];
        int64_t stride = window->stride[axis];
        int64_t reach = window_reach(call, window, axis);
        if (mode >= PADS_SAME_UPPER)
            window_share_padding(window, axis,
                                 MAX((extent - 1) / stride * stride + reach - extent, 0), mode);
        int64_t slack = window->before[axis] + extent + window->after[axis] - reach;
        int64_t rounded = slack + (rounds_up ? stride - 1 : 0);
        if (rounded < 0)
            CALL_INVALID(call, "the kernel is larger than the padded image");
        int64_t steps = rounded / stride;
        /* Rounding up never adds a window that would start behind the image. */
        if (rounded != slack && steps * stride >= window->before[axis] + extent)
            steps--;
        window->output[axis] = steps + 1;
        window->overhang[axis] = MAX(steps * stride - slack, 0);
    }
}

static Value *pad(const Window *window, const Value *image, float number) {
    int64_t before[GPNPU_MAX_RANK] = {0};
    int64_t after[GPNPU_MAX_RANK] = {0};
    for (int axis = 0; axis < window->rank; axis++) {
        before[1 + axis] = window->before[axis];
        after[1 + axis] = window->after[axis] + window->overhang[axis];
    }
    return value_pad(image, before, after, number);
}

typedef struct {
    const Window *window;
    int64_t groups;
} Convolution;

/* Convolves a padded [N, spatial..., C] along the window's axes from `first` on. */
static Value *convolve(const Convolution *convolution, int first, const Value *image,
                       const Value *weights, const Value *bias) {
    const Window *window = convolution->window;
    int rank = window->rank - first;
    if (rank <= 2) {
        Product product = product_plain();
        product.groups = convolution->groups;
        for (int axis = 0; axis < rank; axis++) {
            product.stride[2 - rank + axis] = window->stride[first + axis];
            product.dilation[2 - rank + axis] = window->dilation[first + axis];
        }
        if (rank == 2)
            return value_conv(image, weights, bias, product);
        weights = value_unsqueeze(weights, 1);
        return value_pick(value_conv(value_unsqueeze(image, 1), weights, bias, product), 1, 0);
    }
    /* With more axes, each plane of the kernel is a convolution of its own, over a larger batch. */
    int64_t batch = image->shape.extents[0];
    int64_t depth = window->output[first];
    GpnpuShape planes = *SHAPE(batch * depth);
    importer_append_axes(image->importer, &planes, &image->shape, 2, image->shape.rank);
    Value *sum = NULL;
    for (int64_t tap = 0; tap < window->kernel[first]; tap++) {
        Value *read =
            value_slice(image, 1, tap * window->dilation[first], depth, window->stride[first]);
        Value *share = convolve(convolution, first + 1, value_reshape(read, &planes),
                                value_pick(weights, 1, tap), sum ? NULL : bias);
        sum = sum ? value_add(sum, share) : share;
    }
    g_assert(sum);
    GpnpuShape shape = value_shape_replacing(sum, 0, SHAPE(batch, depth));
    return value_reshape(sum, &shape);
}

Value *window_convolve(const Window *window, const Value *image, const Value *weights,
                       const Value *bias, int64_t groups) {
    return convolve(&(Convolution){window, groups}, 0, pad(window, image, 0), weights, bias);
}

/* Puts `stride` - 1 zeros behind each index of an axis. */
static Value *spread_out(const Value *image, int axis, int64_t stride) {
    GpnpuShape shape = image->shape;
    shape.extents[axis] *= stride;
    int64_t before[GPNPU_MAX_RANK] = {0};
    int64_t after[GPNPU_MAX_RANK] = {0};
    after[axis + 1] = stride - 1;
    return value_reshape(value_pad(value_unsqueeze(image, axis + 1), before, after, 0), &shape);
}

/* A plain convolution, with the kernel reversed, of the image spread out by the strides. */
Value *window_convolve_transposed(const Window *window, const Value *image, const Value *weights,
                                  const Value *bias, int64_t groups) {
    Window plain = *window;
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t taps = window->kernel[axis];
        int64_t beyond = (taps - 1) * window->dilation[axis];
        if (window->stride[axis] > 1)
            image = spread_out(image, 1 + axis, window->stride[axis]);
        weights = value_slice(weights, 1 + axis, taps - 1, taps, -1);
        plain.stride[axis] = 1;
        plain.before[axis] = beyond - window->before[axis];
        plain.after[axis] =
            window->output[axis] + window->before[axis] - image->shape.extents[1 + axis];
    }
    return window_convolve(&plain, image, weights, bias, groups);
}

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

Value *window_pool(const Window *window, Reduction reduction, const Value *image) {
    const ElementInfo *info = element_info(image->type);
    float lowest = info->integral && info->bits <= 16 ? (float)info->low : -INFINITY;
    return reduce_windows(reduction, pad(window, image, reduction == REDUCE_SUM ? 0 : lowest),
                          window);
}

/* The divisors come from pooling an image of ones, which is constant and so folds. */
Value *window_average(const Window *window, const Value *image, bool counts_padding) {
    Value *sums = window_pool(window, REDUCE_SUM, image);
    Window counting = *window;
    GpnpuShape counted = image->shape;
    counted.extents[0] = counted.extents[counted.rank - 1] = 1;
    for (int axis = 0; counts_padding && axis < window->rank; axis++) {
        counted.extents[1 + axis] += window->before[axis] + window->after[axis];
        counting.before[axis] = counting.after[axis] = 0;
    }
    Value *counts =
        window_pool(&counting, REDUCE_SUM, value_fill(image->importer, &counted, ELEMENT_FLOAT, 1));
    Value *shares = value_reciprocal(value_with(MAP_MAX, counts, 1));
    float share;
    return value_is_uniform(shares, &share) ? value_with(MAP_MUL, sums, share)
                                            : value_multiply(sums, shares);
}
