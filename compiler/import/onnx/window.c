/* The geometry that convolutions and pools share: kernel, strides, dilations and padding. */
#include "compiler/import/onnx/rewrite.h"

enum { PADS_GIVEN, PADS_VALID, PADS_SAME_UPPER, PADS_SAME_LOWER };

/* Leaves `list` as it is where the attribute is left out. */
static bool read_list(const Call *call, const char *name, int count, int64_t least, int64_t *list) {
    Integers given = call_integers(call, name, NO_INPUT);
    if (given.count != 0 && given.count != count)
        CALL_INVALID(call, "%s must have %d numbers", name, count);
    for (int index = 0; index < given.count; index++)
        list[index] = call_bounded(call, name, given.values[index], least);
    return given.count != 0;
}

static int padding_mode(const Call *call) {
    return call_choice(call, "auto_pad", CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
}

static Window read_window(const Call *call, const Value *image, const Value *weights) {
    Window window = {.rank = image->shape.rank - 2};
    if (window.rank < 1 || value_elements(image) == 0)
        CALL_INVALID(call, "a tensor of %s is not an image with channels",
                     importer_shape_text(call->importer, &image->shape));
    if (weights && (weights->shape.rank != image->shape.rank || value_elements(weights) == 0))
        CALL_INVALID(call, "weights of %s do not suit an image of %s",
                     importer_shape_text(call->importer, &weights->shape),
                     importer_shape_text(call->importer, &image->shape));
    if (!read_list(call, "kernel_shape", window.rank, 1, window.kernel) && !weights)
        CALL_INVALID(call, "kernel_shape is missing");
    int64_t pads[2 * GPNPU_MAX_RANK] = {0};
    if (padding_mode(call) == PADS_GIVEN)
        read_list(call, "pads", 2 * window.rank, 0, pads);
    for (int axis = 0; axis < window.rank; axis++) {
        if (weights)
            window.kernel[axis] = weights->shape.extents[2 + axis];
        window.stride[axis] = window.dilation[axis] = 1;
        window.before[axis] = pads[axis];
        window.after[axis] = pads[window.rank + axis];
    }
    read_list(call, "strides", window.rank, 1, window.stride);
    read_list(call, "dilations", window.rank, 1, window.dilation);
    return window;
}

static int64_t reach_of(const Call *call, const Window *window, int axis) {
    return call_bounded(call, "the kernel's reach",
                        (window->kernel[axis] - 1) * window->dilation[axis] + 1, 1);
}

static void share_padding(Window *window, int axis, int64_t total, int mode) {
    window->before[axis] = mode == PADS_SAME_UPPER ? total / 2 : total - total / 2;
    window->after[axis] = total - window->before[axis];
}

Window window_of(const Call *call, const Value *image, const Value *weights) {
    Window window = read_window(call, image, weights);
    int mode = padding_mode(call);
    for (int axis = 0; axis < window.rank; axis++) {
        int64_t extent = image->shape.extents[2 + axis];
        int64_t stride = window.stride[axis];
        int64_t reach = reach_of(call, &window, axis);
        if (mode >= PADS_SAME_UPPER)
            share_padding(&window, axis, MAX((extent - 1) / stride * stride + reach - extent, 0),
                          mode);
        int64_t slack = window.before[axis] + extent + window.after[axis] - reach;
        int64_t rounded = slack + (call_integer(call, "ceil_mode", 0) ? stride - 1 : 0);
        if (rounded < 0)
            CALL_INVALID(call, "the kernel is larger than the padded image of %s",
                         importer_shape_text(call->importer, &image->shape));
        int64_t steps = rounded / stride;
        /* Rounding up never adds a window that would start behind the image. */
        if (rounded != slack && steps * stride >= window.before[axis] + extent)
            steps--;
        window.output[axis] = steps + 1;
        window.overhang[axis] = MAX(steps * stride - slack, 0);
    }
    return window;
}

Window window_of_transposed(const Call *call, const Value *image, const Value *weights) {
    Window window = read_window(call, image, weights);
    int mode = padding_mode(call);
    int64_t extra[GPNPU_MAX_RANK] = {0};
    read_list(call, "output_padding", window.rank, 0, extra);
    /* Some exporters put the batch and the channels in front. */
    int64_t wanted[GPNPU_MAX_RANK] = {0};
    int skipped = call_integers(call, "output_shape", NO_INPUT).count == window.rank + 2 ? 2 : 0;
    bool sized = read_list(call, "output_shape", skipped + window.rank, 1, wanted);
    for (int axis = 0; axis < window.rank; axis++) {
        int64_t extent = image->shape.extents[2 + axis];
        int64_t reach = reach_of(call, &window, axis);
        int64_t full = (extent - 1) * window.stride[axis] + reach + extra[axis];
        if (sized || mode >= PADS_SAME_UPPER) {
            int64_t target =
                sized ? wanted[skipped + axis] : MIN(extent * window.stride[axis], full);
            share_padding(&window, axis, MAX(full - target, 0), mode);
            window.after[axis] -= MAX(target - full, 0);
        }
        window.output[axis] = call_bounded(call, "an extent of the result",
                                           full - window.before[axis] - window.after[axis], 1);
        window.before[axis] = reach - 1 - window.before[axis];
        window.after[axis] = reach - 1 - window.after[axis] + extra[axis];
    }
    return window;
}

Value *window_pad(const Value *image, const int64_t *before, const int64_t *after, float number) {
    int64_t all_before[GPNPU_MAX_RANK] = {0};
    int64_t all_after[GPNPU_MAX_RANK] = {0};
    for (int axis = 1; axis < image->shape.rank - 1; axis++) {
        all_before[axis] = before[axis - 1];
        all_after[axis] = after[axis - 1];
    }
    return value_pad(image, all_before, all_after, number);
}
