/* Convolutions, matrix products, pools and resizing. Images are channels-last, as in the graph. */
#include "compiler/import/reduce.h"
#include "compiler/import/resample.h"
#include "compiler/import/tflite/rewrite.h"
#include "compiler/import/window.h"

#include <math.h>

static Value *filled_input(const Call *call, int index, int rank) {
    Value *input = call_input_of_rank(call, index, rank, rank);
    if (value_elements(input) == 0)
        CALL_UNSUPPORTED(call, "input %d has no elements", index + 1);
    return input;
}

/* An option that there is for each spatial axis, named for its depth, height or width. */
static int64_t option_along(const Call *call, const char *stem, int axis, int rank) {
    const char *name = arena_printf(call->importer->arena, "%s_%c", stem, "dhw"[3 - rank + axis]);
    return call_bounded(call, name, call_integer(call, name, 1), 1);
}

/* `weights` are [O, kernel..., I], or NULL for a pool. */
static Window read_window(const Call *call, const GpnpuShape *image, const Value *weights) {
    Window window = {.rank = image->rank - 2};
    for (int axis = 0; axis < window.rank; axis++) {
        window.kernel[axis] = weights ? weights->shape.extents[1 + axis]
                                      : option_along(call, "filter", axis, window.rank);
        window.stride[axis] = option_along(call, "stride", axis, window.rank);
        window.dilation[axis] = option_along(call, "dilation", axis, window.rank);
    }
    window_slide(call, &window, image->extents + 1,
                 call_integer(call, "valid", 0) ? PADS_VALID : PADS_SAME_UPPER, false);
    return window;
}

static int64_t group_count(const Call *call, const Value *image, const Value *weights) {
    int last = image->shape.rank - 1;
    int64_t channels = image->shape.extents[last];
    int64_t groups = channels / weights->shape.extents[last];
    if (channels % weights->shape.extents[last] != 0 || weights->shape.extents[0] % groups != 0)
        CALL_INVALID(call, "its weights do not suit an image of %s",
                     importer_shape_text(call->importer, &image->shape));
    return groups;
}

enum { PLAIN, DEPTHWISE, VOLUME };

static Value *rewrite_conv(Call *call) {
    int rank = call->row->variant == VOLUME ? 5 : 4;
    Value *image = filled_input(call, 0, rank);
    Value *weights = filled_input(call, 1, rank);
    if (call->row->variant == DEPTHWISE)
        weights = value_transpose(weights, (int[]){3, 1, 2, 0});
    if (call->row->variant == VOLUME)
        weights = value_move_axis(weights, 4, 0);
    Window window = read_window(call, &image->shape, weights);
    return window_convolve(&window, image, weights, tflite_bias(call, 2, 0, 1),
                           group_count(call, image, weights));
}

/* It is padded as the convolution would be that leads from its result back to its image. */
static Value *rewrite_conv_transpose(Call *call) {
    GpnpuShape shape = call_input_shape(call, 0);
    Value *weights = filled_input(call, 1, 4);
    Value *image = filled_input(call, 2, 4);
    importer_reserve(call->importer, &shape, false);
    if (shape.rank != 4 || gpnpu_shape_elements(&shape) == 0 ||
        group_count(call, image, weights) != 1)
        CALL_INVALID(call, "its weights and image cannot make a result of %s",
                     importer_shape_text(call->importer, &shape));
    Window window = read_window(call, &shape, weights);
    memcpy(window.output, shape.extents + 1, 2 * sizeof(int64_t));
    return window_convolve_transposed(&window, image, weights, tflite_bias(call, 3, 2, 1), 1);
}

static Value *rewrite_fully_connected(Call *call) {
    if (call_integer(call, "shuffled", 0))
        CALL_UNSUPPORTED(call, "shuffled weights are not supported");
    Value *x = call_input(call, 0);
    Value *weights = filled_input(call, 1, 2);
    if (!call_integer(call, "keeps_axes", 0))
        x = value_reshape_inferring(x, *SHAPE(-1, weights->shape.extents[1]));
    Value *bias = tflite_bias(call, 2, 0, 1);
    return value_linear(x, weights, bias ? value_reshape_inferring(bias, *SHAPE(-1)) : NULL);
}

static Value *matrices(const Call *call, int index, const char *transposed) {
    Value *x = call_input_of_rank(call, index, 2, GPNPU_MAX_RANK);
    int last = x->shape.rank - 1;
    return call_integer(call, transposed, 0) ? value_move_axis(x, last, last - 1) : x;
}

static Value *rewrite_matmul(Call *call) {
    Value *left = matrices(call, 0, "left_transposed");
    return value_matmul(left, matrices(call, 1, "right_transposed"));
}

/* The mean of a few integers often ends in a half, which TFLite rounds away from the integer 0.
 * Stretching the means about that, by less than they can be from a half, gives the same. */
static Value *break_ties(const Call *call, Value *means, int64_t count) {
    const Declaration *result = call->declared_outputs[0];
    Scaling scaling = tflite_scaling(call, result, means);
    if (!scaling.scale || element_info(result->type)->bits != 8)
        return means;
    double stretch = 1 / (600.0 * (double)count);
    Value *offset = value_with(MAP_MUL, value_multiply(scaling.scale, scaling.zero_point), stretch);
    return value_add(value_with(MAP_MUL, means, 1 + stretch), offset);
}

static Value *rewrite_pool(Call *call) {
    Value *image = filled_input(call, 0, 4);
    Window window = read_window(call, &image->shape, NULL);
    switch (call->row->variant) {
    case MEAN:
        return break_ties(call, window_average(&window, image, false),
                          window.kernel[0] * window.kernel[1]);
    case L2: return value_unary(MAP_SQRT, window_average(&window, value_square(image), false));
    default: return window_pool(&window, REDUCE_MAX, image);
    }
}

/* In floats and in TFLite's own order, since a rounding error here picks another pixel. */
static Value *take_nearest(const Value *image, const Resampling *axis) {
    bool aligns = call_integer(axis->call, "align_corners", 0);
    int64_t ends = aligns && axis->output > 1;
    float step = (float)(axis->input - ends) / (float)(axis->output - ends);
    float centre = call_integer(axis->call, "half_pixel", 0) ? 0.5F : 0;
    int64_t *sources = importer_scratch(image->importer, axis->output, sizeof(int64_t));
    for (int64_t index = 0; index < axis->output; index++) {
        float position = ((float)index + centre) * step;
        sources[index] = MIN((int64_t)(aligns ? roundf(position) : position), axis->input - 1);
    }
    return value_take(image, axis->axis, sources, axis->output);
}

static Value *rewrite_resize(Call *call) {
    Value *image = filled_input(call, 0, 4);
    const int64_t *sizes = value_integers(value_reshape(call_input(call, 1), SHAPE(2)));
    Resampling along = {.call = call, .mode = call->row->variant, .crop_end = 1};
    along.coordinates = call_integer(call, "align_corners", 0) ? ALIGN_CORNERS
                        : call_integer(call, "half_pixel", 0)  ? HALF_PIXEL
                                                               : ASYMMETRIC;
    for (along.axis = 1; along.axis <= 2; along.axis++) {
        along.input = image->shape.extents[along.axis];
        along.output = call_bounded(call, "an extent of the result", sizes[along.axis - 1], 1);
        along.scale = (float)along.output / (float)along.input;
        image = along.mode == NEAREST ? take_nearest(image, &along) : value_resample(image, &along);
    }
    return image;
}

#define STRIDES "valid:b stride_w stride_h "
#define POOL STRIDES "filter_w filter_h fused:b"

const Operator tflite_layer_operators[] = {
    {"AVERAGE_POOL_2D", rewrite_pool, MEAN, POOL, ""},
    {"BATCH_MATMUL", rewrite_matmul, 0, "left_transposed:b right_transposed:b", ""},
    /* It is here because its inputs may differ in scale. */
    {"CONCATENATION", rewrite_concat, 0, "axis fused:b", ""},
    {"CONV_2D", rewrite_conv, PLAIN, STRIDES "fused:b dilation_w:1 dilation_h:1", ""},
    {"CONV_3D", rewrite_conv, VOLUME,
     "valid:b stride_d stride_w stride_h fused:b dilation_d:1 dilation_w:1 dilation_h:1", ""},
    {"DEPTHWISE_CONV_2D", rewrite_conv, DEPTHWISE, STRIDES "- fused:b dilation_w:1 dilation_h:1",
     ""},
    {"FULLY_CONNECTED", rewrite_fully_connected, 0, "fused:b shuffled:b keeps_axes:b", ""},
    {"L2_POOL_2D", rewrite_pool, L2, POOL, ""},
    {"MAX_POOL_2D", rewrite_pool, REDUCE_MAX, POOL, ""},
    {"RESIZE_BILINEAR", rewrite_resize, LINEAR, "- - align_corners:b half_pixel:b", ""},
    {"RESIZE_NEAREST_NEIGHBOR", rewrite_resize, NEAREST, "align_corners:b half_pixel:b", ""},
    {"TRANSPOSE_CONV", rewrite_conv_transpose, 0, STRIDES "fused:b", ""},
    {0},
};
