/* The bytes that a transfer or an instruction touches, and whether two such sets meet. */
#ifndef SIM_FOOTPRINT_H
#define SIM_FOOTPRINT_H

#include "isa/timing.h"

enum { DIMENSIONS = ISA_DMA_OUTER_DIMENSIONS };

/* Runs of `bytes`, which is not 0, at start + the sum of index[i] * strides[i]. */
typedef struct {
    int64_t start, bytes;
    int64_t counts[DIMENSIONS], strides[DIMENSIONS];
    int64_t low, end; /* all of it lies in [low, end) */
} Footprint;

/* Steps through the start of each run, innermost dimension first. */
#define EACH_RUN(counts, i, j, k)                                                                  \
    for (int64_t k = 0; (k) < (counts)[2]; (k)++)                                                  \
        for (int64_t j = 0; (j) < (counts)[1]; (j)++)                                              \
            for (int64_t i = 0; (i) < (counts)[0]; (i)++)

static inline int64_t footprint_run(const Footprint *footprint, int64_t i, int64_t j, int64_t k) {
    const int64_t *strides = footprint->strides;
    return footprint->start + i * strides[0] + j * strides[1] + k * strides[2];
}

/* No count may be 0. */
Footprint footprint_strided(int64_t start, int64_t bytes, const uint32_t *counts,
                            const int32_t *strides);
Footprint footprint_range(int64_t start, int64_t bytes);

/* Exact: true only where some byte is in both. */
bool footprint_overlaps(const Footprint *first, const Footprint *second);

/* True only where no two of its runs share a byte. It may be false for an unusual interleaving. */
bool footprint_is_nested(const Footprint *footprint);

#endif
