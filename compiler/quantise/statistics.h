/* What calibration learns about a graph's tensors. The later stages read nothing else of the data,
 * and a range file holds all of it, so such a file stands in for the data exactly.
 *
 * "Noise" is always the power of the outputs' error over that of the outputs. */
#ifndef COMPILER_QUANTISE_STATISTICS_H
#define COMPILER_QUANTISE_STATISTICS_H

#include "compiler/graph/graph.h"
#include "compiler/graph/interval.h"

/* One step of 16-bit audio. As a `grid`, it marks an input as audio of any depth. */
#define PCM_STEP 0x1p-15
/* That of 8-bit pixels which were scaled to lie within [0, 1]. */
#define PIXEL_STEP (1.0F / 255)

/* Values with no more energy than this are what training left of a dead branch or channel. */
#define DEAD_ENERGY 1e-24

typedef enum {
    /* By channel of the tensor: see channels.h. */
    LIST_LOWS,
    LIST_HIGHS,
    LIST_SENSITIVITIES,
    /* Of what a layer's weights multiply: see moments.h. */
    LIST_MEANS,
    LIST_VARIANCES,
    LIST_TAP_FEEDBACK,
    LIST_CHANNEL_FEEDBACK,
    LIST_PARTS, /* of an output: how many of its channels each has */
    LIST_COUNT
} StatisticsList;

typedef struct {
    bool has_range;
    Interval range; /* of the finite values */
    /* These four go with a measured range, and mean nothing beside one that a user gives. */
    Interval narrow; /* what 8 bits had best cover */
    double risk;     /* the noise that values beyond `narrow` are expected to cause */
    double tail;     /* peaks that are e times rarer are e^tail times greater */
    double runs;     /* that showed all this */

    bool has_sensitivity;
    double sensitivity; /* the noise from an independent error of variance 1 in each element but
                           zeros */
    double
        weight_sensitivity; /* the same for constant weights, where each row's peak counts as 1 */
    double peak_sensitivity, coherence; /* as Node.sensitivity and Node.coherence */

    /* What is needed before the graph has its final tensors. Each is 0 where it does not apply. */
    double grid;        /* every value of an input was a multiple of this */
    double mask;        /* as Node.mask */
    double axis;        /* of an input's channels, counted back from the last */
    Interval row_peaks; /* of a product that might get row exponents: its quiet and loud rows */
    Interval span; /* of a logarithm or a quotient: its argument's small and large magnitudes */

    double strictness; /* of the first output: by how much the estimated noise proved too low */
    GArray *lists[LIST_COUNT]; /* of floats; or NULL */
} Statistics;

/* Statistics by the name of their tensor. */
typedef GHashTable Calibration;

Calibration *calibration_new(void);
Calibration *calibration_copy(Calibration *calibration);
/* In order. The caller frees the list. */
GList *calibration_names(Calibration *calibration);
/* Adds an empty entry where there is none. */
Statistics *calibration_entry(Calibration *calibration, const char *name);
/* Those of the tensor beneath any views, or empty ones. */
const Statistics *calibration_of(Calibration *calibration, const Node *node);

/* Makes `statistics` a deep copy of `source`. */
void statistics_assign(Statistics *statistics, const Statistics *source);
/* Copies `values`, or drops the list where that is NULL. */
void statistics_set_list(Statistics *statistics, StatisticsList list, const float *values,
                         int64_t count);
/* The list, if it has just `count` values; otherwise NULL. */
float *statistics_list(const Statistics *statistics, StatisticsList list, int64_t count);
void statistics_drop_channels(Statistics *statistics);
/* Gives a range that was not measured, and drops what went with the old one. */
void statistics_set_range(Statistics *statistics, Interval range);

/* A range file holds floats, and must give the same formats as the data. */
static inline double statistics_as_saved(double value) {
    return (float)CLAMP(value, -1e38, 1e38);
}

#endif
