/* Decodes a clip as far as the next window needs, and keeps only the window before, into which the
 * last one may reach back. It notes what was done to the clip, and whether there is anything in it
 * to judge. */
#include "programs/jobs/clip.h"

#include "programs/jobs/tensors.h"

#include <inttypes.h>

enum {
    MOST_WHOLE_SAMPLES = 1 << 24,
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

bool clip_fits(const GpnpuShape *shape) {
    return sample_axis(shape) >= 0;
}

static bool is_silent(const float *samples, int64_t count) {
    float low = samples[0], high = samples[0];
    for (int64_t index = 1; index < count && high - low <= silent_swing; index++) {
        low = MIN(low, samples[index]);
        high = MAX(high, samples[index]);
    }
    return high - low <= silent_swing;
}

/* A stream must hear each sample once. */
static GpnpuFit first_fit(const Reader *reader) {
    return reader->is_stream && reader->chained ? GPNPU_FIT_PAD : reader->fit;
}

/* Of the window that starts the decoded samples. */
static void take_notes(const Clip *clip, const Reader *reader, const GpnpuWindow *window,
                       int64_t length, char **notes) {
    const GpnpuClip *decoded = &clip->decoded;
    int64_t count = decoded->samples->len;
    if (decoded->source_rate_hz != reader->sample_rate_hz)
        notes[NOTE_RESAMPLED] = g_strdup_printf("resampled from %d to %d Hz",
                                                decoded->source_rate_hz, reader->sample_rate_hz);
    if (decoded->source_channels > 1)
        notes[NOTE_MIXED_DOWN] =
            g_strdup_printf("mixed down from %d channels to mono", decoded->source_channels);
    if (count > length && !clip->windows)
        notes[NOTE_CUT] = g_strdup_printf("cut to its first %" PRId64 " samples", length);
    if (count < length && window->index == 0)
        notes[NOTE_LENGTHENED] = g_strdup_printf(
            "%s from %" PRId64 " to %" PRId64 " samples",
            first_fit(reader) == GPNPU_FIT_PAD ? "padded" : "repeated", count, length);
    bool is_whole = window->index == 0 && window->is_last;
    bool is_judged = is_whole || !(reader->chained || reader->hop_samples); /* else a mere frame */
    if (is_judged && is_silent((const float *)decoded->samples->data, MIN(count, length)))
        notes[NOTE_SILENT] =
            is_whole ? g_strdup("the clip is silent")
                     : g_strdup_printf("the window at %.2f s is silent", window->start_seconds);
    else if (is_whole && count * BRIEF_RATIO < length)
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

static bool decode_whole(Clip *clip, const Reader *reader, GError **error) {
    GArray *samples = g_array_set_size(clip->decoded.samples, 0);
    return reader->decoder(clip->path, reader->sample_rate_hz, MOST_WHOLE_SAMPLES, &clip->decoded,
                           error) &&
           (samples->len <= MOST_WHOLE_SAMPLES ||
            gpnpu_fail(
                error, GPNPU_ERROR_INPUT,
                "past the limit of %d samples for a clip that is taken whole, as a free axis "
                "takes it unless the input's shape is given",
                MOST_WHOLE_SAMPLES));
}

static bool check_takes_audio(const Reader *reader, const GpnpuShape *shape, GError **error) {
    if (!clip_fits(shape)) {
        g_autofree char *text = gpnpu_shape_text(shape);
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "not a .npy or .pb tensor, and an input of shape %s takes no audio",
                          text);
    }
    if (reader->fit != GPNPU_FIT_REPEAT && reader->fit != GPNPU_FIT_PAD)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "for audio, --fit is repeat or pad");
    return reader->decoder ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "there is no audio decoder; pass the samples");
}

/* Decodes past the first window, and settles the free axes of `shape`. */
static bool begin(Clip *clip, const Reader *reader, GpnpuShape *shape, GError **error) {
    if (!check_takes_audio(reader, shape, error))
        return false;
    GArray *samples = clip->decoded.samples = g_array_new(FALSE, FALSE, sizeof(float));
    int64_t *length = &shape->extents[sample_axis(shape)];
    if (reader->hop_samples && *length < 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "a hop needs frames of a fixed length; give the input's with --shape");
    if (reader->hop_samples > *length && *length > 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "a hop of %d would skip samples, since the input takes %" PRId64,
                          reader->hop_samples, *length);
    if (*length > 0 &&
        !reader->decoder(clip->path, reader->sample_rate_hz, *length, &clip->decoded, error))
        return false;
    bool cannot_resume = clip->windows && samples->len > *length && !clip->decoded.place;
    if ((*length < 0 || cannot_resume) && !decode_whole(clip, reader, error))
        return false;
    if (*length < 0)
        *length = samples->len;
    return samples->len > 0 || gpnpu_fail(error, GPNPU_ERROR_INPUT, "the clip is empty");
}

/* Moves on by a hop, or by what is left. State that is fed back must hear each sample once, so
 * there the last window is padded instead. */
static bool advance(Clip *clip, const Reader *reader, int64_t length, GError **error) {
    GpnpuClip *decoded = &clip->decoded;
    if (decoded->place &&
        !reader->decoder(clip->path, reader->sample_rate_hz, 2 * length, decoded, error))
        return false;
    int64_t hop = reader->hop_samples ? reader->hop_samples : length;
    int64_t step = reader->chained ? hop : MIN(hop, decoded->samples->len - length);
    g_array_remove_range(decoded->samples, 0, (guint)step);
    clip->dropped_samples += step;
    return true;
}

GpnpuTensor *clip_next(Clip *clip, const Reader *reader, const GpnpuShape *shape, Reading *reading,
                       GpnpuWindow *window, GError **error) {
    *window = (GpnpuWindow){.index = clip->windows_given++, .is_last = true};
    GpnpuShape settled = *shape;
    if (window->index == 0 && !begin(clip, reader, &settled, error))
        return NULL;
    for (int axis = 0; axis < settled.rank; axis++)
        settled.extents[axis] = MAX(settled.extents[axis], 1);
    int64_t length = gpnpu_shape_elements(&settled);
    if (window->index > 0 && !advance(clip, reader, length, error))
        return NULL;
    GArray *samples = clip->decoded.samples;
    GpnpuTensor *tensor = fit_samples(
        samples, &settled, window->index == 0 ? first_fit(reader) : GPNPU_FIT_PAD, error);
    window->start_seconds = (double)clip->dropped_samples / reader->sample_rate_hz;
    window->is_last = !tensor || !clip->windows || samples->len <= length;
    take_notes(clip, reader, window, length, reading->notes);
    return tensor;
}

void clip_clear(Clip *clip) {
    g_clear_pointer(&clip->decoded.samples, g_array_unref);
    if (clip->decoded.place)
        clip->decoded.free_place(g_steal_pointer(&clip->decoded.place));
}
