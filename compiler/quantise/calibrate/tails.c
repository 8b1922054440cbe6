/* The greatest value seen is luck. So a Pareto tail is fitted to the greatest peaks of the runs, by
 * Hill's estimate, and 8 bits cover the range at which the noise of their step and the noise to be
 * expected from clipping add up to the least. They never cover less than was seen: the peaks are
 * what a pool or a maximum passes on. */
#include "compiler/quantise/calibrate/tails.h"

#include <math.h>

enum { MOST_PEAKS_FITTED = 16, RARITIES_TRIED = 12 };

/* What is assumed of a tail counts as much as this many peaks. */
static const double PRIOR_PEAKS = 3;
/* How much a tail owes to inputs that are louder or softer as a whole. */
static const double LEVEL_TAIL = 0.1;
static const double HEAVIEST_TAIL = 1, MOST_NARROW_HEADROOM = 8;
/* Clipping falls on few inputs, and ruins those, so it counts this much more than even noise. */
static const double RISK_AVERSION = 10;

/* A run's peak passes x, from `edge` on, with the chance `chance` * (edge / x)^(1 / tail). */
typedef struct {
    double seen, edge, chance, tail;
} Side;

static int compare_falling(const void *first, const void *second) {
    return (*(const double *)first < *(const double *)second) -
           (*(const double *)first > *(const double *)second);
}

/* The peak of n normal values has a tail of about 1 / (2 log n). */
static double prior_tail(int64_t elements) {
    return LEVEL_TAIL + 0.5 / (1 + log((double)elements));
}

static Side fit_side(const Interval *ranges, int runs, int sign, double seen, int64_t elements) {
    g_autofree double *peaks = g_new(double, runs + 1);
    int count = 0;
    for (int run = 0; run < runs; run++) {
        peaks[count] = sign > 0 ? ranges[run].high : -ranges[run].low;
        count += peaks[count] > 0;
    }
    qsort(peaks, (size_t)count, sizeof *peaks, compare_falling);
    int fitted = MIN(count / 4, MOST_PEAKS_FITTED);
    double excess = PRIOR_PEAKS * prior_tail(elements);
    for (int i = 0; i < fitted; i++)
        excess += log(peaks[i] / peaks[fitted]);
    seen = MAX(seen, 0);
    return (Side){seen, count ? MIN(peaks[fitted], seen) : seen, (fitted + 1.0) / (runs + 1),
                  MIN(excess / (fitted + PRIOR_PEAKS), HEAVIEST_TAIL)};
}

static double reach_at(const Side *side, double chance) {
    return CLAMP(side->edge * pow(side->chance / chance, side->tail), side->seen,
                 MOST_NARROW_HEADROOM * side->seen);
}

/* A run that passes the end does so by about `tail` times it, and in more elements the larger the
 * tensor is. */
static double risk_beyond(const Side *side, double end, const Statistics *statistics,
                          int64_t elements) {
    if (end == 0)
        return 0;
    double chance = MIN(side->chance * pow(side->edge / end, 1 / side->tail), 1);
    double clipped = 1 + sqrt((double)elements) / 16;
    double squares = 2 * pow(end * side->tail, 2) * clipped;
    double noise = squares * statistics->peak_sensitivity * (1 + clipped * statistics->coherence);
    return RISK_AVERSION * chance * MIN(noise, 1 / RISK_AVERSION);
}

void tails_fit(Statistics *statistics, const Interval *ranges, int runs, int64_t elements) {
    Interval seen = statistics->range;
    Side low = fit_side(ranges, runs, -1, -seen.low, elements);
    Side high = fit_side(ranges, runs, 1, seen.high, elements);
    statistics->tail = statistics_as_saved(low.seen > high.seen ? low.tail : high.tail);
    double least_noise = INFINITY;
    for (int rarity = 0; rarity < RARITIES_TRIED; rarity++) {
        double chance = pow(3, -1 - rarity);
        double below = reach_at(&low, chance), above = reach_at(&high, chance);
        double risk = risk_beyond(&low, below, statistics, elements) +
                      risk_beyond(&high, above, statistics, elements);
        double noise = risk + statistics->sensitivity * pow((below + above) / UINT8_MAX, 2) / 12;
        if (noise > least_noise)
            break;
        least_noise = noise;
        statistics->narrow = (Interval){seen.low < 0 ? statistics_as_saved(-below) : seen.low,
                                        seen.high > 0 ? statistics_as_saved(above) : seen.high};
        statistics->risk = statistics_as_saved(risk);
    }
}
