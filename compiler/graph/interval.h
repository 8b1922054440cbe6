/* Closed intervals of real numbers. */
#ifndef COMPILER_GRAPH_INTERVAL_H
#define COMPILER_GRAPH_INTERVAL_H

#include <gpnpu/base.h>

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

/* The factor is positive. */
static inline Interval interval_scale(Interval interval, double factor) {
    return (Interval){interval.low * factor, interval.high * factor};
}

/* The values that a format can hold. */
static inline Interval format_interval(const GpnpuFormat *format) {
    return (Interval){gpnpu_format_decode(format, format->low),
                      gpnpu_format_decode(format, format->high)};
}

#endif
