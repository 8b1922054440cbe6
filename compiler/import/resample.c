/* Every output index has a position in the input: the nearest mode takes the element there, and the
 * others weigh the elements around it by a constant matrix. */
#include "compiler/import/resample.h"

#include <math.h>

/* Past this a matrix is nearly all zeros, and a sum of gathers is less work. */
enum { MAX_MATRIX_ELEMENTS = 1 << 18 };

static double source_position(const Resampling *resampling, int64_t index) {
    double x = (double)index;
    double last = (double)resampling->input - 1;
    /* With scales the resized length is not whole. In floats, so that with sizes it nearly is. */
    double length = resampling->scale * (float)resampling->input;
    double centred = (x + 0.5) / resampling->scale - 0.5;
    double share = length > 1 ? x / (length - 1) : 0;
    switch (resampling->coordinates) {
    case HALF_PIXEL_SYMMETRIC:
        return centred + (last + 1) / 2 * (1 - (double)resampling->output / length);
    case PYTORCH_HALF_PIXEL: return resampling->output > 1 ? centred : 0;
    case ALIGN_CORNERS: return share * last;
    case ASYMMETRIC: return x / resampling->scale;
    case TF_HALF_PIXEL: return centred + 0.5;
    case TF_CROP:
        share = resampling->output > 1 ? share : 0.5;
        return last *
               (resampling->crop_start + share * (resampling->crop_end - resampling->crop_start));
    default: return centred;
    }
}

/* A scale is only a float, so a position meant to be whole, or a half, can be off by a hair. */
static double snapped_position(const Resampling *resampling, int64_t index) {
    double position = source_position(resampling, index);
    double half = rint(2 * position) / 2;
    return fabs(position - half) <= 2e-7 * (fabs(position) + 1) ? half : position;
}

static int64_t clamp_index(const Resampling *resampling, double index) {
    int64_t whole = value_saturate(index);
    return CLAMP(whole, 0, resampling->input - 1);
}

static Value *take_nearest(const Value *x, const Resampling *resampling) {
    int64_t *sources = importer_scratch(x->importer, resampling->output, sizeof(int64_t));
    for (int64_t index = 0; index < resampling->output; index++) {
        double position = snapped_position(resampling, index);
        const double rounded[] = {[ROUND_PREFER_FLOOR] = ceil(position - 0.5),
                                  [ROUND_PREFER_CEIL] = floor(position + 0.5),
                                  [FLOOR] = floor(position),
                                  [CEIL] = ceil(position)};
        sources[index] = clamp_index(resampling, rounded[resampling->rounding]);
    }
    return value_take(x, resampling->axis, sources, resampling->output);
}

static double filter_weight(int mode, double a, double distance) {
    if (mode == LINEAR)
        return MAX(1 - distance, 0);
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* The elements that make each output, and their weights, as [count, output]. */
typedef struct {
    int64_t count;
    int64_t *sources;
    float *weights;
} Taps;

static Taps find_taps(const Resampling *resampling) {
    const Call *call = resampling->call;
    double sharpness = call_integer(call, "antialias", 0) ? MIN(resampling->scale, 1) : 1;
    double a = call_real(call, "cubic_coeff_a", -0.75F);
    bool inside_only = call_integer(call, "exclude_outside", 0);
    int64_t radius =
        call_bounded(call, "the filter's radius",
                     value_saturate(ceil((resampling->mode == CUBIC ? 2 : 1) / sharpness)), 1);
    int64_t output = resampling->output;
    Taps taps = {2 * radius, importer_scratch(call->importer, 2 * radius * output, sizeof(int64_t)),
                 importer_scratch(call->importer, 2 * radius * output, sizeof(float))};
    for (int64_t index = 0; index < output; index++) {
        double position = snapped_position(resampling, index);
        float total = 0;
        for (int64_t tap = 0; tap < taps.count; tap++) {
            double source = floor(position) + (double)(tap + 1 - radius);
            int64_t at = tap * output + index;
            taps.sources[at] = clamp_index(resampling, source);
            if (!inside_only || (double)taps.sources[at] == source)
                taps.weights[at] =
                    (float)filter_weight(resampling->mode, a, fabs(source - position) * sharpness);
            total += taps.weights[at];
        }
        for (int64_t tap = 0; total != 0 && tap < taps.count; tap++)
            taps.weights[tap * output + index] /= total;
    }
    return taps;
}

int64_t resampling_least_gain(const Resampling *resampling, int64_t most) {
    Taps taps = find_taps(resampling);
    for (int64_t gain = 1; gain <= most; gain++) {
        int64_t at = 0;
        while (at < taps.count * resampling->output &&
               fabsf(remainderf(taps.weights[at] * (float)gain, 1)) < 1e-4F)
            at++;
        if (at == taps.count * resampling->output)
            return gain;
    }
    return 0;
}

static Value *weights_of(const Resampling *resampling, const GpnpuShape *shape,
                         const float *reals) {
    Value *weights = value_from_reals(resampling->call->importer, shape, reals);
    if (!resampling->gain)
        return weights;
    weights = value_unary(MAP_ROUND, value_with(MAP_MUL, weights, (double)resampling->gain));
    return value_cast(weights, ELEMENT_INT32);
}

static Value *interpolate(const Value *x, const Resampling *resampling) {
    Importer *importer = x->importer;
    Taps taps = find_taps(resampling);
    int axis = resampling->axis;
    int rank = x->shape.rank;
    int64_t output = resampling->output;
    if (resampling->input * output <= MAX_MATRIX_ELEMENTS) {
        float *matrix = importer_scratch(importer, output * resampling->input, sizeof(float));
        for (int64_t at = 0; at < taps.count * output; at++)
            matrix[at % output * resampling->input + taps.sources[at]] += taps.weights[at];
        Value *weights = weights_of(resampling, SHAPE(output, resampling->input), matrix);
        return value_move_axis(value_linear(value_move_axis(x, axis, rank - 1), weights, NULL),
                               rank - 1, axis);
    }
    Value *sum = NULL;
    for (int64_t tap = 0; tap < taps.count; tap++) {
        Value *weights = weights_of(resampling, SHAPE(output), taps.weights + tap * output);
        Value *share = value_multiply(value_take(x, axis, taps.sources + tap * output, output),
                                      value_align(weights, axis, rank));
        sum = sum ? value_add(sum, share) : share;
    }
    return sum;
}

static Value *extrapolate(const Value *y, const Resampling *resampling) {
    int64_t *inside = importer_scratch(y->importer, resampling->output, sizeof(int64_t));
    for (int64_t index = 0; index < resampling->output; index++) {
        double position = snapped_position(resampling, index);
        inside[index] = position >= 0 && position <= (double)resampling->input - 1;
    }
    Value *mask = value_from_integers(y->importer, SHAPE(resampling->output), inside);
    return value_select(
        value_align(mask, resampling->axis, y->shape.rank), y,
        value_scalar(y->importer, y->type, call_real(resampling->call, "extrapolation_value", 0)));
}

Value *value_resample(Value *x, const Resampling *resampling) {
    bool crops = resampling->crop_start != 0 || resampling->crop_end != 1;
    if (resampling->scale == 1 && !crops)
        return x;
    x = resampling->mode == NEAREST
            ? take_nearest(x, resampling)
            : interpolate(value_cast(x, resampling->gain ? ELEMENT_INT32 : ELEMENT_FLOAT),
                          resampling);
    return crops ? extrapolate(x, resampling) : x;
}
