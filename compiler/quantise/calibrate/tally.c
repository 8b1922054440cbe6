/* The loops here see every element of every run, so they go LANES elements at a time, which lets
 * the compiler use vectors without reordering any sum. */
#include "compiler/quantise/calibrate/tally.h"

#include "compiler/quantise/calibrate/tails.h"

#include <math.h>

enum { LANES = 4, BLOCK = 1024 };

/* However dead a tensor was, to saturate all of it by this share of its range must show. */
static const double LEAST_PEAK_SENSITIVITY = 0.02;

static const Interval EMPTY = {INFINITY, -INFINITY};

void tally_init(Tally *tally, const Node *node, Channels channels) {
    bool measured = node->operation != OP_VIEW;
    if (node->operation == OP_CONSTANT || node->integral)
        channels = channels_along(&node->shape, NO_AXIS);
    *tally = (Tally){node,
                     channels,
                     g_array_new(false, false, sizeof(Interval)),
                     .lows = g_new0(float, measured ? channels.count : 0),
                     .highs = g_new0(float, measured ? channels.count : 0),
                     .sensitivities = g_new0(float, measured ? channels.count : 0)};
    for (int64_t c = 0; measured && c < channels.count; c++) {
        tally->lows[c] = FLT_MAX;
        tally->highs[c] = -FLT_MAX;
    }
}

void tally_clear(Tally *tally) {
    g_array_unref(tally->ranges);
    g_free(tally->lows);
    g_free(tally->highs);
    g_free(tally->sensitivities);
}

static Interval scan(const float *values, int64_t count, double *squares) {
    float low[LANES] = {INFINITY, INFINITY, INFINITY, INFINITY};
    float high[LANES] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    int64_t done = 0;
    for (; done + BLOCK <= count; done += BLOCK) {
        float sums[LANES] = {0};
        for (const float *four = values + done; four < values + done + BLOCK; four += LANES) {
            for (int lane = 0; lane < LANES; lane++) {
                low[lane] = MIN(four[lane], low[lane]);
                high[lane] = MAX(four[lane], high[lane]);
                sums[lane] += four[lane] * four[lane];
            }
        }
        *squares += (double)sums[0] + sums[1] + sums[2] + sums[3];
    }
    Interval range = EMPTY;
    for (int lane = 0; lane < LANES; lane++)
        range = interval_union(range, (Interval){low[lane], high[lane]});
    if (!isfinite(*squares)) { /* start again, with care */
        *squares = 0;
        done = 0;
        range = EMPTY;
    }
    for (; done < count; done++) {
        if (counts_as_finite(values[done])) {
            range = interval_union(range, (Interval){values[done], values[done]});
            *squares += (double)values[done] * values[done];
        }
    }
    return range;
}

static void widen_each(float *restrict lows, float *restrict highs, const float *restrict values,
                       int64_t count) {
    int64_t c = 0;
    for (; c + LANES <= count; c += LANES) {
        for (int64_t lane = c; lane < c + LANES; lane++) {
            lows[lane] = MIN(values[lane], lows[lane]);
            highs[lane] = MAX(values[lane], highs[lane]);
        }
    }
    for (; c < count; c++) {
        lows[c] = MIN(values[c], lows[c]);
        highs[c] = MAX(values[c], highs[c]);
    }
}

static void widen_channels(Tally *tally, const float *values) {
    int64_t count = tally->channels.count, inner = tally->channels.inner;
    for (const float *end = values + node_elements(tally->node); values < end;
         values += count * inner) {
        if (inner == 1)
            widen_each(tally->lows, tally->highs, values, count);
        for (int64_t c = 0; c < count && inner > 1; c++) {
            Interval range = scan(values + c * inner, inner, &(double){0});
            tally->lows[c] = (float)MIN(tally->lows[c], range.low);
            tally->highs[c] = (float)MAX(tally->highs[c], range.high);
        }
    }
}

void tally_values(Tally *tally, const float *values) {
    double squares = 0;
    Interval range = scan(values, node_elements(tally->node), &squares);
    g_array_append_val(tally->ranges, range);
    tally->squares += squares;
    if (tally->channels.count > 1)
        widen_channels(tally, values);
}

void tally_gradient(Tally *tally, const float *values, const float *gradient) {
    double sensitivity = 0, scattered = 0, coherent = 0, squares = 0;
    int64_t channel = 0, within = 0;
    for (int64_t i = 0, count = node_elements(tally->node); i < count; i++) {
        double power = (double)gradient[i] * gradient[i], effect = (double)gradient[i] * values[i];
        if (isfinite(effect) && counts_as_finite(values[i])) {
            tally->sensitivities[channel] += (float)power;
            sensitivity += values[i] != 0 ? power : 0;
            scattered += effect * effect;
            coherent += effect;
            squares += (double)values[i] * values[i];
        }
        if (++within == tally->channels.inner) {
            within = 0;
            channel = channel + 1 == tally->channels.count ? 0 : channel + 1;
        }
    }
    tally->probed = true;
    tally->sensitivity += sensitivity;
    tally->scattered += scattered;
    tally->coherent += coherent * coherent;
    tally->probed_squares += squares;
}

double tally_mean_square(const Tally *tally) {
    double count = (double)tally->ranges->len * (double)node_elements(tally->node);
    return count > 0 ? tally->squares / count : 0;
}

/* The values that saturate are the large ones, so it goes by those where they matter more. */
static void record_peak_sensitivity(const Tally *tally, Statistics *statistics, int probes) {
    double elements = (double)MAX(node_elements(tally->node), 1), all = 0;
    for (int64_t c = 0; c < tally->channels.count; c++)
        all += tally->sensitivities[c];
    double peak = interval_peak(statistics->range) > 0 ? interval_peak(statistics->range) : 1;
    double squares = MAX(tally->probed_squares, DBL_MIN);
    double usual = probes > 0 ? all / probes : statistics->sensitivity;
    double sensitivity = MAX(MAX(usual, LEAST_PEAK_SENSITIVITY / (peak * peak)) / elements,
                             tally->scattered / squares);
    statistics->peak_sensitivity = statistics_as_saved(sensitivity);
    statistics->coherence =
        statistics_as_saved(MIN(tally->coherent / squares / sensitivity / elements, 1));
}

/* Zeros are exact, but a channel that had nothing else may yet wake: one value of each counts. */
static double sensitivity_of_dead_channels(const Tally *tally) {
    double sum = 0;
    for (int64_t c = 0; tally->channels.count > 1 && c < tally->channels.count; c++)
        if (tally->lows[c] == 0 && tally->highs[c] == 0 && isfinite(tally->sensitivities[c]))
            sum += tally->sensitivities[c];
    return sum * (double)tally->channels.count / (double)MAX(node_elements(tally->node), 1);
}

static void record_sensitivities(const Tally *tally, Statistics *statistics, int probes) {
    double sensitivity = 0, weight_sensitivity = 0;
    if (probes > 0) {
        /* A mean of few probes may well be too low. */
        double caution = 1 + 3.0 / probes;
        sensitivity = caution * (tally->sensitivity + sensitivity_of_dead_channels(tally)) / probes;
        weight_sensitivity = caution * tally->weight_sensitivity / probes;
    } else if (tally_mean_square(tally) > 0) {
        /* With no gradients, take each tensor's relative error to reach the outputs as it is. */
        sensitivity = 1 / tally_mean_square(tally);
        weight_sensitivity = 10;
    }
    statistics->sensitivity = statistics_as_saved(sensitivity);
    statistics->weight_sensitivity = statistics_as_saved(weight_sensitivity);
    record_peak_sensitivity(tally, statistics, probes);
}

/* Nothing is known of a channel that never varied, such as one behind a dead ReLU. It is given no
 * sensitivity, and so no gain. */
static void record_channels(const Tally *tally, Statistics *statistics) {
    int64_t count = tally->channels.count;
    for (int64_t c = 0; c < count; c++)
        if (!counts_as_finite(tally->lows[c]) || !counts_as_finite(tally->highs[c]) ||
            !isfinite(tally->sensitivities[c]))
            return;
    statistics_set_list(statistics, LIST_LOWS, tally->lows, count);
    statistics_set_list(statistics, LIST_HIGHS, tally->highs, count);
    statistics_set_list(statistics, LIST_SENSITIVITIES, tally->sensitivities, count);
    float *lows = statistics_list(statistics, LIST_LOWS, count);
    float *highs = statistics_list(statistics, LIST_HIGHS, count);
    for (int64_t c = 0; c < count; c++) {
        if (lows[c] == highs[c] && tally->node->operation != OP_INPUT)
            statistics_list(statistics, LIST_SENSITIVITIES, count)[c] = 0;
        lows[c] = MIN(lows[c], 0);
        highs[c] = MAX(highs[c], 0);
    }
}

void tally_record(const Tally *tally, Statistics *statistics, int typical_runs, int probes) {
    statistics->has_range = statistics->has_sensitivity = true;
    const Interval *ranges = (const Interval *)(void *)tally->ranges->data;
    Interval range = tally->node->operation == OP_CONSTANT
                         ? scan(tally->node->data, node_elements(tally->node), &(double){0})
                         : EMPTY;
    for (guint run = 0; run < tally->ranges->len; run++)
        range = interval_union(range, ranges[run]);
    if (range.low > range.high)
        return;
    statistics->range = statistics->narrow = range;
    record_sensitivities(tally, statistics, probes);
    if (tally->ranges->len == 0)
        return;
    statistics->runs = typical_runs;
    tails_fit(statistics, ranges, typical_runs, node_elements(tally->node));
    if (tally->channels.count > 1 && tally->probed)
        record_channels(tally, statistics);
}
