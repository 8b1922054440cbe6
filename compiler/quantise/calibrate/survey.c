/* Looks at each input's values alone: whether they are audio, pixels or a mask, and along which
 * axis they differ in size. */
#include "compiler/quantise/calibrate/survey.h"

#include "compiler/passes/passes.h"
#include "compiler/quantise/calibrate/stream.h"
#include "compiler/quantise/channels.h"

#include <math.h>

/* An axis holds features where its loudest index is this many times its quietest. */
static const double LEAST_FEATURE_SPREAD = 16;
/* A few half-precision floats may all lie on a grid by chance. */
enum { LEAST_GRID_ELEMENTS = 32 };
enum { MOST_FEATURES = 4096, LEAST_FEATURE_SAMPLES = 4 };

typedef struct {
    bool off_pcm_grid, off_byte_grid, off_pixel_grid, fractional;
    bool beyond_flags; /* it has a value other than 0 and 1 */
    bool beside_mask;  /* it has one that is neither small nor as low as a mask */
    float peak, lowest;
} Findings;

static const float *values_of(const GPtrArray *runs, guint run, guint input) {
    return ((const GpnpuTensor *)((const GPtrArray *)runs->pdata[run])->pdata[input])->data;
}

static void note_values(Findings *findings, const float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float value = values[i], size = fabsf(value);
        findings->peak = MAX(findings->peak, size);
        findings->lowest = MIN(findings->lowest, value);
        findings->beyond_flags |= value != 0 && value != 1;
        findings->beside_mask |= size > GREATEST_BESIDE_MASK && value > -LEAST_MASK;
        if (findings->off_pcm_grid && findings->off_pixel_grid && findings->fractional)
            continue;
        float samples = value / (float)PCM_STEP;
        findings->off_pcm_grid |= samples != rintf(samples) || size > 1;
        findings->off_byte_grid |= value * 256 != rintf(value * 256);
        findings->off_pixel_grid |=
            value < 0 || value > 1 || fabsf(value * 255 - rintf(value * 255)) > 1e-3F;
        findings->fractional |= value != rintf(value);
    }
}

/* Multiples of 1/256, as of an image, are on the grid of PCM too, but need fewer bits. Pixels and
 * whole numbers count only where they fill half of a byte, or a scale of their own would serve them
 * better. */
static double grid_of(const Findings *findings, int64_t elements) {
    if (!findings->off_pcm_grid && findings->off_byte_grid && elements >= LEAST_GRID_ELEMENTS)
        return PCM_STEP;
    if (!findings->off_pixel_grid && findings->fractional && findings->peak > 0.5 &&
        elements >= LEAST_GRID_ELEMENTS)
        return PIXEL_STEP;
    return !findings->fractional && findings->peak > INT8_MAX / 2.0 ? 1 : 0;
}

/* An input of zeros may be a mask that happened to hide nothing. */
static double mask_of(const Findings *findings) {
    if (findings->peak == 0)
        return -MASK_INPUT_REACH;
    if (!findings->beyond_flags)
        return 1;
    return findings->lowest <= -LEAST_MASK && !findings->beside_mask ? findings->lowest : 0;
}

static double spread_along(const GPtrArray *runs, guint input, const Node *node, int axis) {
    Channels channels = channels_along(&node->shape, axis);
    if (channels.count > MOST_FEATURES ||
        runs->len * node_elements(node) < LEAST_FEATURE_SAMPLES * channels.count)
        return 0;
    g_autofree float *peaks = g_new0(float, channels.count);
    for (guint run = 0; run < runs->len; run++) {
        const float *values = values_of(runs, run, input), *end = values + node_elements(node);
        while (values < end)
            for (int64_t c = 0; c < channels.count; c++)
                for (int64_t i = 0; i < channels.inner; i++, values++)
                    peaks[c] = MAX(peaks[c], fabsf(*values));
    }
    Interval live = {INFINITY, 0};
    for (int64_t c = 0; c < channels.count; c++)
        live = peaks[c] > 0 ? interval_union(live, (Interval){peaks[c], peaks[c]}) : live;
    return live.high / live.low;
}

/* Counted back from the last. */
static int axis_of_features(const GPtrArray *runs, guint input, const Node *node) {
    int best = 0;
    double widest = LEAST_FEATURE_SPREAD;
    for (int back = 0; back < node->shape.rank; back++) {
        int axis = node->shape.rank - 1 - back;
        double spread = node->shape.extents[axis] > 1 ? spread_along(runs, input, node, axis) : 0;
        best = spread > widest ? back : best;
        widest = MAX(widest, spread);
    }
    return best;
}

void survey_inputs(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                   const GpnpuInputKind *kinds) {
    for (guint i = 0; i < graph->inputs->len; i++) {
        const Node *input = graph->inputs->pdata[i];
        if (input->integral)
            continue;
        Statistics *statistics = calibration_entry(calibration, input->name);
        Findings findings = {0};
        for (guint run = 0; runs && run < runs->len; run++)
            note_values(&findings, values_of(runs, run, i), node_elements(input));
        if (runs) {
            statistics->grid = grid_of(&findings, node_elements(input));
            statistics->mask =
                stream_may_feed(graph, i) ? 0 : statistics_as_saved(mask_of(&findings));
            statistics->axis = axis_of_features(runs, i, input);
        }
        if (kinds && kinds[i].audio)
            statistics->grid = PCM_STEP;
    }
}
