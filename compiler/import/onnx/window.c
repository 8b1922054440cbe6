/* Reads the attributes that convolutions and pools share. */
#include "compiler/import/onnx/rewrite.h"

/* Leaves `list` as it is where the attribute is left out. */
static bool read_list(const Call *call, const char *name, int count, int64_t least, int64_t *list) {
    Integers given = call_integers(call, name, NO_INPUT);
    if (given.count != 0 && given.count != count)
        CALL_INVALID(call, "%s must have %d numbers", name, count);
    for (int index = 0; index < given.count; index++)
        list[index] = call_bounded(call, name, given.values[index], least);
    return given.count != 0;
}

static PaddingMode padding_mode(const Call *call) {
    return (PaddingMode)call_choice(call, "auto_pad",
                                    CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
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

Window window_of(const Call *call, const Value *image, const Value *weights) {
    Window window = read_window(call, image, weights);
    window_slide(call, &window, image->shape.extents + 2, padding_mode(call),
                 call_integer(call, "ceil_mode", 0));
    return window;
}

Window window_of_transposed(const Call *call, const Value *image, const Value *weights) {
    Window window = read_window(call, image, weights);
    PaddingMode mode = padding_mode(call);
    int64_t extra[GPNPU_MAX_RANK] = {0};
    read_list(call, "output_padding", window.rank, 0, extra);
    /* Some exporters put the batch and the channels in front. */
    int64_t wanted[GPNPU_MAX_RANK] = {0};
    int skipped = call_integers(call, "output_shape", NO_INPUT).count == window.rank + 2 ? 2 : 0;
    bool sized = read_list(call, "output_shape", skipped + window.rank, 1, wanted);
    for (int axis = 0; axis < window.rank; axis++) {
        int64_t extent = image->shape.extents[2 + axis];
        int64_t reach = window_reach(call, &window, axis);
        int64_t full = (extent - 1) * window.stride[axis] + reach + extra[axis];
        if (sized || mode >= PADS_SAME_UPPER) {
            int64_t target =
                sized ? wanted[skipped + axis] : MIN(extent * window.stride[axis], full);
            window_share_padding(&window, axis, MAX(full - target, 0), mode);
            window.after[axis] -= MAX(target - full, 0);
        }
        window.output[axis] = call_bounded(call, "an extent of the result",
                                           full - window.before[axis] - window.after[axis], 1);
    }
    return window;
}
