/* The ways to store a group and multiply by it, each with its noise and its cost. */
#ifndef COMPILER_QUANTISE_FORMATS_OPTIONS_H
#define COMPILER_QUANTISE_FORMATS_OPTIONS_H

#include "compiler/quantise/formats/groups.h"

enum { LEAST_HEADROOM_16 = 2 };

/* What a precision allows, and what it aims at. Noise is as in Statistics. */
typedef struct {
    int least_mac_bits, most_mac_bits; /* of activations and inexact weights */
    int least_stored_bits;
    double least_headroom;      /* of a 16-bit format, as a multiple of the calibrated peak */
    double trifling_noise;      /* what one tensor may add for the sake of more headroom */
    double trifling_byte_noise; /* the same at 8 bits */
    double trifling_wide_noise; /* and at 16 */
    bool prefers_bounds;        /* to ranges, as it must be right without data */

    double tolerable_noise; /* reached at any cost */
    double spare_share;     /* the share of extra cycles that may go to widths that pay */
    /* Shares of the tolerable noise: under which no width pays, and that 16 bits spend on headroom.
     */
    double ample_share, wide_headroom_share;
} Policy;

typedef struct {
    GpnpuFormat format;
    GpnpuType weight_type;   /* of all the group's layers with constant weights */
    double noise, cycles;    /* the second is left for the caller to fill in */
    GpnpuWidthReason reason; /* of the first: why there is no narrower one */
} Option;

enum { MOST_OPTIONS = 6 };

/* Fills `options`, narrowest first, and returns their number, which is at least 1. */
int options_list(const Group *group, const Policy *policy, Calibration *calibration,
                 Option *options);

#endif
