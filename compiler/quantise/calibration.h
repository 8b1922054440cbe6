/* What calibration learns about a graph's tensors. The choice of formats reads nothing else of the
 * data, and a range file holds all of it, so such a file stands in for the data exactly. */
#ifndef COMPILER_QUANTISE_CALIBRATION_H
#define COMPILER_QUANTISE_CALIBRATION_H

#include "compiler/graph/graph.h"

/* One step of 16-bit audio. */
#define PCM_STEP 0x1p-15

/* Models also write "none" as the lowest or the greatest float. Those saturate, like infinities. */
static inline bool counts_as_finite(float value) {
    return value > -1e30F && value < 1e30F;
}

typedef struct {
    double low, high;
} Interval;

static inline double interval_peak(Interval interval) {
    return MAX(-interval.low, interval.high);
}

static inline Interval interval_union(Interval first, Interval second) {
    return (Interval){MIN(first.low, second.low), MAX(first.high, second.high)};
}

static inline Interval interval_clamp(Interval interval, Interval limits) {
    return (Interval){CLAMP(interval.low, limits.low, limits.high),
                      CLAMP(interval.high, limits.low, limits.high)};
}

/* The values that a format can hold. */
static inline Interval format_interval(const GpnpuFormat *format) {
    return (Interval){gpnpu_format_decode(format, format->low),
                      gpnpu_format_decode(format, format->high)};
}

/* "Noise" is always the power of the outputs' error over that of the outputs. */
typedef struct {
    bool has_range;
    Interval range;  /* of the finite values */
    Interval narrow; /* what 8 bits had best cover */
    double grid;     /* every value of an input was a multiple of this; or 0 */

    /* The noise from an independent error of variance 1 in each element that is not zero. */
    double sensitivity;
    bool has_sensitivity;
    /* The same for a node's constant weights, where each row's peak counts as 1. */
    double weight_sensitivity;
    GArray *means; /* float: of what each column of those weights multiplies, by group; or NULL */

    /* Of a product that might get row exponents: the peaks of its quiet and loud rows; or zeros. */
    Interval row_peaks;
} Statistics;

void statistics_set_means(Statistics *statistics, GArray *means);

/* Statistics by the name of their tensor. */
typedef GHashTable Calibration;

Calibration *calibration_new(void);
/* Adds an empty entry where there is none. */
Statistics *calibration_entry(Calibration *calibration, const char *name);
/* Whether every tensor that calibration_measure would measure has its statistics. */
bool calibration_covers(Calibration *calibration, const Graph *graph);

/* Measures every tensor but the views, which only show another's values. A range that is there
 * already is replaced, but first tells how large an output can really be. `runs` are as in runs.h,
 * and `invented` where they come from runs_invent. */
bool calibration_measure(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                         bool invented, const GpnpuObserver *observer, GError **error);

#endif
