/* The two rows whose squares make a bin are the parts of one complex row. Its modulus is the
 * window, and its phase must turn evenly. Where it starts, and which way, the squares do not show.
 */
#include "compiler/passes/spectrum.h"

#include <complex.h>
#include <math.h>

static double complex tap_of(const Layer *layer, int64_t bin, int64_t tap) {
    const float *real = layer->weights + bin * layer->columns + tap;
    return real[0] + I * real[layer->rows / 2 * layer->columns];
}

static void find_window(Spectrum *spectrum, const Layer *layer) {
    double peak = G_MINFLOAT;
    for (int64_t tap = 0; tap < spectrum->taps; tap++) {
        for (int64_t bin = 0; bin < spectrum->bins; bin++)
            spectrum->window[tap] += cabs(tap_of(layer, bin, tap));
        peak = fmax(peak, spectrum->window[tap]);
    }
    for (int64_t tap = 0; tap < spectrum->taps; tap++)
        spectrum->window[tap] /= peak;
}

/* By how much the phase turns over `lag` taps, beyond `angle` for each. */
static double further_turn(const Layer *layer, int64_t bin, int64_t lag, double angle) {
    double complex sum = 0;
    for (int64_t tap = lag; tap < layer->columns; tap++)
        sum += tap_of(layer, bin, tap) * conj(tap_of(layer, bin, tap - lag));
    return carg(sum * cexp(-I * angle * (double)lag));
}

static bool find_bin(Spectrum *spectrum, const Layer *layer, int64_t bin) {
    int64_t lag = spectrum->taps / 3;
    double angle = further_turn(layer, bin, 1, 0);
    angle += further_turn(layer, bin, lag, angle) / (double)lag;
    const double complex step = cexp(I * angle);
    double complex gain = 0, phase = 1;
    double squares = G_MINFLOAT;
    for (int64_t tap = 0; tap < spectrum->taps; tap++, phase *= step) {
        gain += tap_of(layer, bin, tap) * conj(phase) * spectrum->window[tap];
        squares += spectrum->window[tap] * spectrum->window[tap];
    }
    phase = gain / squares;
    spectrum->turns[bin] = fabs(remainder(angle / (2 * G_PI), 1));
    spectrum->gains[bin] = cabs(phase);
    for (int64_t tap = 0; tap < spectrum->taps; tap++, phase *= step)
        if (!(cabs(tap_of(layer, bin, tap) - phase * spectrum->window[tap]) <=
              SPECTRUM_TOLERANCE * spectrum->gains[bin]))
            return false;
    return true;
}

bool spectrum_find(Spectrum *spectrum, const Layer *layer) {
    const Product *product = &layer->product;
    int64_t taps = layer->columns, bins = layer->rows / 2;
    *spectrum = (Spectrum){taps, bins, g_new0(double, taps), g_new(double, bins + 1),
                           g_new(double, bins + 1)};
    if (product->members != 2 || product->combination != COMBINE_SQUARES || taps < 3)
        return false;
    for (int64_t row = 0; product->bias && row < layer->rows; row++)
        if (product->bias[row] != 0)
            return false;
    find_window(spectrum, layer);
    for (int64_t bin = 0; bin < bins; bin++)
        if (!find_bin(spectrum, layer, bin))
            return false;
    return true;
}

void spectrum_clear(Spectrum *spectrum) {
    g_free(spectrum->window);
    g_free(spectrum->turns);
    g_free(spectrum->gains);
}
