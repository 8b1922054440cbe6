/* Makes a tensor of an audio clip: decodes it, cuts or lengthens it to the input's length, and
 * notes what was done to it and whether there is anything in it to judge. */
#include "programs/jobs/reader.h"
#include "programs/jobs/tensors.h"

#include <inttypes.h>

enum {
    MOST_FREE_SAMPLES = 1 << 24,
    BRIEF_RATIO = 16, /* a clip that fills less than one such part of the input is suspect */
};

/* Two steps of 16-bit audio, from peak to peak: no more than dither. */
static const float silent_swing = 2.0F / 32768;

/* The axis along which `shape` takes samples, or -1. Any other free axis is a batch of 1. */
static int sample_axis(const GpnpuShape *shape) {
    int long_axis = -1, free_axis = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->extents[axis] > 1 && long_axis >= 0)
            return -1;
        if (shape->extents[axis] > 1)
            long_axis = axis;
        if (shape->extents[axis] < 0)
            free_axis = axis;
    }
    return long_axis >= 0 ? long_axis : free_axis;
}

static bool is_silent(const float *samples, int64_t count) {
    float low = samples[0], high = samples[0];
    for (int64_t index = 1; index < count && high - low <= silent_swing; index++) {
        low = MIN(low, samples[index]);
        high = MAX(high, samples[index]);
    }
    return high - low <= silent_swing;
}

static void take_notes(const Reader *reader, const GpnpuClip *clip, int64_t length, char **notes) {
    int64_t count = clip->samples->len;
    if (clip->source_rate_hz != reader->sample_rate_hz)
        notes[NOTE_RESAMPLED] = g_strdup_printf("resampled from %d to %d Hz", clip->source_rate_hz,
                                                reader->sample_rate_hz);
    if (clip->source_channels > 1)
        notes[NOTE_MIXED_DOWN] =
            g_strdup_printf("mixed down from %d channels to mono", clip->source_channels);
    if (count > length)
        notes[NOTE_CUT] = g_strdup_printf("cut to its first %" PRId64 " samples", length);
    if (count < length)
        notes[NOTE_LENGTHENED] =
            g_strdup_printf("%s from %" PRId64 " to %" PRId64 " samples",
                            reader->fit == GPNPU_FIT_PAD ? "padded" : "repeated", count, length);
    if (is_silent((const float *)clip->samples->data, MIN(count, length)))
        notes[NOTE_SILENT] = g_strdup("the clip is silent");
    else if (count * BRIEF_RATIO < length)
        notes[NOTE_BRIEF] =
            g_strdup_printf("the clip lasts only %.3f s", (double)count / reader->sample_rate_hz);
}

static GpnpuTensor *fit_samples(const GArray *samples, const GpnpuShape *shape, GpnpuFit fit,
                                GError **error) {
    GpnpuTensor *tensor = tensor_try_new(shape, error);
    int64_t length = gpnpu_shape_elements(shape);
    int64_t stride = fit == GPNPU_FIT_REPEAT ? samples->len : length;
    for (int64_t start = 0; tensor && start < length; start += stride)
        memcpy(tensor->data + start, samples->data,
               (size_t)MIN(samples->len, length - start) * sizeof(float));
    return tensor;
}

static bool decode(const Reader *reader, const char *path, const GpnpuShape *shape, GpnpuClip *clip,
                   GError **error) {
    int axis = sample_axis(shape);
    if (axis < 0) {
        g_autofree char *text = gpnpu_shape_text(shape);
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "not a .npy or .pb tensor, and an input of shape %s takes no audio",
                          text);
    }
    if (!reader->decoder)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "there is no audio decoder; pass the samples");
    bool is_free = shape->extents[axis] < 0;
    if (!reader->decoder(path, reader->sample_rate_hz,
                         is_free ? MOST_FREE_SAMPLES : shape->extents[axis], clip, error))
        return false;
    if (is_free && clip->samples->len > MOST_FREE_SAMPLES)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "past the limit of %d samples for a free axis; give the input's shape",
                          MOST_FREE_SAMPLES);
    return clip->samples->len > 0 || gpnpu_fail(error, GPNPU_ERROR_INPUT, "the clip is empty");
}

GpnpuTensor *clip_read(const Reader *reader, const char *path, const GpnpuShape *shape,
                       Reading *reading, GError **error) {
    g_autoptr(GArray) samples = g_array_new(FALSE, FALSE, sizeof(float));
    GpnpuClip clip = {.samples = samples};
    if (!decode(reader, path, shape, &clip, error))
        return NULL;
    GpnpuShape settled = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] < 0)
            settled.extents[axis] = axis == sample_axis(shape) ? samples->len : 1;
    take_notes(reader, &clip, gpnpu_shape_elements(&settled), reading->notes);
    return fit_samples(samples, &settled, reader->fit, error);
}
