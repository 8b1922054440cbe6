/* Resize and Upsample. */
#include "compiler/import/onnx/rewrite.h"
#include "compiler/import/resample.h"

#include <math.h>

enum { STRETCH, NOT_LARGER, NOT_SMALLER };

/* Upsample, and Resize before opset 11, have their scales second and no choice of coordinates. */
static bool is_early(const Call *call) {
    return call->opset < 11 || g_str_equal(call->row->type, "Upsample");
}

static void size_by_scales(const Call *call, Resampling *axes, int count) {
    const Attribute *attribute = call_attribute(call, "scales");
    const Value *given = attribute ? value_from_attribute(call->importer, attribute)
                                   : call_input(call, is_early(call) ? 1 : 2);
    const float *scales = value_reals(value_reshape(given, SHAPE(count)));
    for (int index = 0; index < count; index++) {
        axes[index].scale = scales[index];
        axes[index].output = value_saturate(scales[index] * (float)axes[index].input);
    }
}

static void size_by_sizes(const Call *call, Resampling *axes, int count) {
    const int64_t *sizes = value_integers(value_reshape(call_input(call, 3), SHAPE(count)));
    int policy = call_choice(call, "keep_aspect_ratio_policy",
                             CHOICES("stretch", "not_larger", "not_smaller"));
    float common = policy == NOT_LARGER ? INFINITY : 0;
    for (int index = 0; index < count; index++) {
        axes[index].output = sizes[index];
        axes[index].scale = (float)sizes[index] / (float)axes[index].input;
        common =
            policy == NOT_LARGER ? MIN(common, axes[index].scale) : MAX(common, axes[index].scale);
    }
    for (int index = 0; policy != STRETCH && index < count; index++) {
        axes[index].scale = common;
        axes[index].output = value_saturate(roundf(common * (float)axes[index].input));
    }
}

static Resampling read_modes(const Call *call) {
    Resampling modes = {.call = call, .crop_end = 1, .coordinates = ASYMMETRIC, .rounding = FLOOR};
    modes.mode = call_choice(call, "mode", CHOICES("nearest", "linear", "cubic"));
    if (is_early(call))
        return modes;
    modes.coordinates = call_choice(call, "coordinate_transformation_mode",
                                    CHOICES("half_pixel", "half_pixel_symmetric",
                                            "pytorch_half_pixel", "align_corners", "asymmetric",
                                            "tf_half_pixel_for_nn", "tf_crop_and_resize"));
    modes.rounding = call_choice(
        call, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    return modes;
}

/* Fills `axes` with how each axis that the node names is resized, and counts them. */
static int read_axes(const Call *call, const Value *x, Resampling *axes) {
    Resampling modes = read_modes(call);
    int listed[GPNPU_MAX_RANK];
    int count = call_axes(call, call_integers(call, "axes", NO_INPUT), x->shape.rank, listed);
    const float *crop = modes.coordinates == TF_CROP
                            ? value_reals(value_reshape(call_input(call, 1), SHAPE(2, count)))
                            : NULL;
    for (int index = 0; index < count; index++) {
        axes[index] = modes;
        axes[index].axis = listed[index];
        axes[index].input = x->shape.extents[listed[index]];
        if (crop) {
            axes[index].crop_start = crop[index];
            axes[index].crop_end = crop[count + index];
        }
    }
    const Value *sizes = call_optional(call, 3);
    if (sizes && value_elements(sizes) > 0)
        size_by_sizes(call, axes, count);
    else
        size_by_scales(call, axes, count);
    return count;
}

/* ONNX's definition and its runtimes part ways here, and the user may expect either. */
static bool aligns_to_a_fraction(const Resampling *resampling) {
    double length = resampling->scale * (float)resampling->input;
    return resampling->coordinates == ALIGN_CORNERS && resampling->output > 1 &&
           fabs(length - (double)resampling->output) > 1e-4 * length;
}

/* Integers are cut towards 0, so a sum that is just short of whole would be one too small. Where
 * it can, this makes the weights whole instead, and returns what the result is to be divided by. */
static int64_t make_weights_whole(const Value *x, Resampling *axes, int count) {
    enum { MAX_AXIS_GAIN = 256 };
    const ElementInfo *info = element_info(x->type);
    if (!info->integral || info->bits > 16 || count == 0 || axes->mode == NEAREST ||
        axes->coordinates == TF_CROP)
        return 1;
    int64_t gains[GPNPU_MAX_RANK];
    int64_t total = 1;
    for (int index = 0; index < count; index++) {
        int64_t most = MIN(MAX_AXIS_GAIN, (INT64_C(1) << (29 - info->bits)) / total);
        gains[index] = resampling_least_gain(&axes[index], most);
        total *= gains[index];
        if (total == 0)
            return 1;
    }
    for (int index = 0; index < count; index++)
        axes[index].gain = gains[index];
    return total;
}

static Value *rewrite_resize(Call *call) {
    Value *x = call_input(call, 0);
    if (value_elements(x) == 0)
        CALL_UNSUPPORTED(call, "its input has no elements");
    Resampling axes[GPNPU_MAX_RANK] = {0};
    int count = read_axes(call, x, axes);
    GpnpuShape shape = x->shape;
    bool disputed = false;
    for (Resampling *axis = axes; axis < axes + count; axis++) {
        shape.extents[axis->axis] = call_bounded(call, "an extent of the result", axis->output, 1);
        /* Where the early versions shrink, they round up. */
        if (is_early(call) && axis->scale < 1)
            axis->rounding = CEIL;
        disputed |= aligns_to_a_fraction(axis);
    }
    importer_reserve(call->importer, &shape, false);
    if (disputed)
        call_warn(call, "its scales give a length that is not whole, which align_corners uses as "
                        "ONNX defines; ONNX Runtime and PyTorch round it, so give sizes to agree "
                        "with them");
    int64_t divisor = make_weights_whole(x, axes, count);
    Value *y = x;
    for (int index = 0; index < count; index++)
        y = value_resample(y, &axes[index]);
    if (divisor > 1)
        y = value_with(MAP_DIV, y, (double)divisor);
    const ElementInfo *info = element_info(x->type);
    if (info->integral && count > 0 && axes->mode == CUBIC)
        y = value_clamp(y, (double)info->low, (double)info->high);
    return value_cast(y, x->type);
}

const Operator onnx_resize_operators[] = {
    {"Resize", rewrite_resize, 0,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     "Known region, scales and sizes. Where a scale gives a length that is not whole, "
     "align_corners uses that length unrounded, as ONNX's own tests do, and warns that ONNX "
     "Runtime rounds it."},
    {"Upsample", rewrite_resize, 0, "mode scales", "Known scales."},
    {0},
};
