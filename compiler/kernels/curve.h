/* Smooth functions by table: 32 cubic pieces in every PE's LRM, which take 11 instructions to
 * evaluate where a power and a division take over 32 cycles. */
#ifndef COMPILER_KERNELS_CURVE_H
#define COMPILER_KERNELS_CURVE_H

#include "compiler/kernels/fixed.h"

enum { CURVE_PIECES = 32, CURVE_TERMS = 4 };

typedef double CurveFunction(double x, const void *user);

typedef struct {
    double centre, reach; /* beyond centre +- reach it keeps the value at that end */
    double scale;
    int32_t bound;                                   /* of its result's word */
    int32_t coefficients[CURVE_PIECES][CURVE_TERMS]; /* the constant term first */
} Curve;

/* Returns the greatest error that it finds between the curve and the function. */
double curve_fit(Curve *curve, CurveFunction *function, const void *user, double low, double high);
/* Copies the table to a new LRM buffer, and returns its offset. */
int32_t curve_load(Builder *builder, const Curve *curve);
Fixed curve_evaluate(Draft *draft, const Curve *curve, int32_t lrm_offset, Fixed x);

#endif
