/* Recognises a power spectrum by its weights, however the model spelt it. */
#ifndef COMPILER_PASSES_SPECTRUM_H
#define COMPILER_PASSES_SPECTRUM_H

#include "compiler/passes/layer.h"

/* Of a row's greatest weight: the error of a basis that was worked out in floats, and well under a
 * step of the 12 bits that a spectrum needs. */
#define SPECTRUM_TOLERANCE 2e-4

/* Bin k is |gains[k] * sum of x[n] * window[n] * exp(2 pi i * turns[k] * n)|^2. */
typedef struct {
    int64_t taps, bins;
    double *window; /* never negative, with a peak of 1 */
    double *turns;  /* from 0 to 1/2 */
    double *gains;
} Spectrum;

/* Returns false unless the layer's dot products and squares are such a spectrum. */
bool spectrum_find(Spectrum *spectrum, const Layer *layer);
void spectrum_clear(Spectrum *spectrum);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Spectrum, spectrum_clear)

#endif
