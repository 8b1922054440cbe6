/* Fourier transforms, as products with a constant basis, and their windows and filters. */
#include "compiler/import/onnx/rewrite.h"

#include <math.h>

typedef struct {
    int64_t length; /* of the transform, which may be longer than its input */
    int64_t bins;   /* that it computes */
    bool inverse;
    const float *window; /* a weight for each sample, or NULL */
} Transform;

/* The cosine of `phase` turns in `period`, exactly 0 where it should be. */
static double cosine_of(int64_t phase, int64_t period) {
    return 4 * phase == period || 4 * phase == 3 * period
               ? 0
               : cos(2 * G_PI * (double)phase / (double)period);
}

/* [real bins, then imaginary bins] by [samples, parts], where a real signal has one part. */
static Value *fourier_basis(Importer *importer, const Transform *transform, int64_t samples,
                            int64_t parts) {
    int64_t length = transform->length;
    int64_t columns = samples * parts;
    float *basis = importer_scratch(importer, 2 * transform->bins * columns, sizeof(float));
    double *cosines = importer_scratch(importer, 2 * length, sizeof(double));
    double *sines = cosines + length;
    for (int64_t phase = 0; phase < length; phase++) {
        cosines[phase] = cosine_of(phase, length);
        sines[phase] = cosine_of((4 * phase + 3 * length) % (4 * length), 4 * length) *
                       (transform->inverse ? 1 : -1);
    }
    double gain = transform->inverse ? 1 / (double)length : 1;
    for (int64_t bin = 0; bin < transform->bins; bin++) {
        for (int64_t sample = 0; sample < samples; sample++) {
            double weight = gain * (transform->window ? transform->window[sample] : 1);
            float *real = basis + bin * columns + sample * parts;
            float *imaginary = real + transform->bins * columns;
            real[0] = (float)(weight * cosines[bin * sample % length]);
            imaginary[0] = (float)(weight * sines[bin * sample % length]);
            if (parts == 2) {
                real[1] = -imaginary[0];
                imaginary[1] = real[0];
            }
        }
    }
    return value_from_reals(importer, SHAPE(2 * transform->bins, columns), basis);
}

/* [..., samples, parts] becomes [..., bins, 2]. */
static Value *fourier(const Value *x, const Transform *transform) {
    int axis = x->shape.rank - 2;
    int64_t samples = x->shape.extents[axis];
    int64_t parts = x->shape.extents[axis + 1];
    if (parts != 1 && parts != 2)
        IMPORT_INVALID(x->importer,
                       "its last axis must have 1 or 2 elements, for real or complex numbers");
    Value *rows = value_reshape(x, SHAPE(value_span(x, 0, axis), samples * parts));
    Value *spectra =
        value_linear(rows, fourier_basis(x->importer, transform, samples, parts), NULL);
    GpnpuShape shape = x->shape;
    shape.extents[axis] = 2;
    shape.extents[axis + 1] = transform->bins;
    return value_move_axis(value_reshape(spectra, &shape), axis, axis + 1);
}

/* Half a spectrum stands for its mirror image too, so all but the end bins count twice. */
static Value *inverse_of_half(const Value *x, Transform transform) {
    int axis = x->shape.rank - 2;
    int64_t bins = MIN(x->shape.extents[axis], transform.length / 2 + 1);
    float *weights = importer_scratch(x->importer, bins, sizeof(float));
    for (int64_t bin = 0; bin < bins; bin++)
        weights[bin] = bin == 0 || 2 * bin == transform.length ? 1 : 2;
    transform.window = weights;
    return value_slice(fourier(value_slice(x, axis, 0, bins, 1), &transform), axis + 1, 0, 1, 1);
}

static Value *rewrite_dft(Call *call) {
    Value *x = call_input_of_rank(call, 0, 2, GPNPU_MAX_RANK);
    int inner = x->shape.rank - 2;
    int64_t given = call_optional(call, 2) ? call_input_integer(call, 2)
                                           : call_integer(call, "axis", call->opset < 20 ? 1 : -2);
    int axis = call_axis(call, given, x->shape.rank);
    if (axis > inner)
        CALL_INVALID(call, "its last axis holds the parts of a number, and cannot be transformed");
    x = value_move_axis(x, axis, inner);
    int64_t samples = x->shape.extents[inner];
    bool onesided = call_integer(call, "onesided", 0);
    Transform transform = {.inverse = call_integer(call, "inverse", 0)};
    bool from_half = onesided && transform.inverse;
    int64_t natural = from_half ? 2 * (samples - 1) : samples;
    transform.length = call_bounded(
        call, "dft_length", call_optional(call, 1) ? call_input_integer(call, 1) : natural, 1);
    transform.bins = onesided && !from_half ? transform.length / 2 + 1 : transform.length;
    Value *y = from_half ? inverse_of_half(x, transform)
                         : fourier(value_slice(x, inner, 0, MIN(samples, transform.length), 1),
                                   &transform);
    return value_move_axis(y, inner, axis);
}

static Value *rewrite_stft(Call *call) {
    /* PyTorch leaves out the last axis of a real signal. */
    Value *x = value_align(call_input_of_rank(call, 0, 2, 3), 0, 3);
    int64_t hop = call_bounded(call, "frame_step", call_input_integer(call, 1), 1);
    const Value *window = call_optional(call, 2);
    int64_t samples = x->shape.extents[1];
    int64_t parts = x->shape.extents[2];
    int64_t length = window ? value_elements(window) : samples;
    length = call_bounded(call, "frame_length",
                          call_optional(call, 3) ? call_input_integer(call, 3) : length, 1);
    if (length > samples)
        CALL_INVALID(call, "a frame is longer than the signal");
    Transform transform = {.length = length,
                           .bins = call_integer(call, "onesided", 1) ? length / 2 + 1 : length};
    Value *frames =
        value_view(x, SHAPE(x->shape.extents[0], (samples - length) / hop + 1, length, parts),
                   &(View){.strides = {samples * parts, hop * parts, parts, 1}});
    if (window && value_is_constant(window))
        transform.window = value_reals(value_reshape(window, SHAPE(length)));
    else if (window)
        frames = value_multiply(frames, value_reshape(window, SHAPE(length, 1)));
    return fourier(frames, &transform);
}

static Value *typed_result(const Call *call, const GpnpuShape *shape, const float *reals) {
    return value_cast(value_from_reals(call->importer, shape, reals),
                      call_type(call, "output_datatype", ELEMENT_FLOAT));
}

enum { HANN, HAMMING, BLACKMAN };

static Value *rewrite_window(Call *call) {
    static const double terms[][3] = {[HANN] = {0.5, 0.5, 0},
                                      [HAMMING] = {25.0 / 46, 21.0 / 46, 0},
                                      [BLACKMAN] = {0.42, 0.5, 0.08}};
    const double *term = terms[call->row->variant];
    int64_t size = call_bounded(call, "its size", call_input_integer(call, 0), 0);
    int64_t period = MAX(call_integer(call, "periodic", 1) ? size : size - 1, 1);
    float *weights = importer_scratch(call->importer, size, sizeof(float));
    for (int64_t index = 0; index < size; index++)
        weights[index] = (float)(term[0] - term[1] * cosine_of(index, period) +
                                 term[2] * cosine_of(2 * index, period));
    return typed_result(call, SHAPE(size), weights);
}

static double mel_of(double hertz) {
    return 2595 * log10(1 + hertz / 700);
}

/* Triangles whose corners are evenly spaced in mels, each moved down to a whole bin. */
static Value *rewrite_mel_matrix(Call *call) {
    int64_t filters = call_bounded(call, "num_mel_bins", call_input_integer(call, 0), 1);
    int64_t length = call_bounded(call, "dft_length", call_input_integer(call, 1), 1);
    int64_t rate = call_bounded(call, "sample_rate", call_input_integer(call, 2), 1);
    double low = mel_of(call_input_real(call, 3));
    double spacing = (mel_of(call_input_real(call, 4)) - low) / (double)(filters + 2);
    int64_t bins = length / 2 + 1;
    float *matrix = importer_scratch(call->importer, bins * filters, sizeof(float));
    int64_t *corners = importer_scratch(call->importer, filters + 2, sizeof(int64_t));
    for (int64_t corner = 0; corner < filters + 2; corner++) {
        double hertz = 700 * (pow(10, (low + (double)corner * spacing) / 2595) - 1);
        double bin = floor((double)(length + 1) * hertz / (double)rate);
        if (!(bin >= 0 && bin < (double)bins && spacing >= 0))
            CALL_INVALID(call, "its edges must rise, between 0 and half the sample rate");
        corners[corner] = (int64_t)bin;
    }
    for (int64_t filter = 0; filter < filters; filter++) {
        const int64_t *corner = corners + filter;
        for (int64_t bin = corner[0]; bin <= corner[2]; bin++) {
            int64_t foot = bin < corner[1] ? corner[0] : corner[2];
            matrix[bin * filters + filter] =
                bin == corner[1] ? 1 : (float)(bin - foot) / (float)(corner[1] - foot);
        }
    }
    return typed_result(call, SHAPE(bins, filters), matrix);
}

const Operator onnx_signal_operators[] = {
    {"BlackmanWindow", rewrite_window, BLACKMAN, "output_datatype periodic", "Known size."},
    {"DFT", rewrite_dft, 0, "axis inverse onesided",
     "Known length and axis. A matrix product, not a fast transform."},
    {"HammingWindow", rewrite_window, HAMMING, "output_datatype periodic", "Known size."},
    {"HannWindow", rewrite_window, HANN, "output_datatype periodic", "Known size."},
    {"MelWeightMatrix", rewrite_mel_matrix, 0, "output_datatype", "Known inputs."},
    {"STFT", rewrite_stft, 0, "onesided", "Known step and length."},
    {0},
};
