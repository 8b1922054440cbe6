/* Smooth functions by table: 32 cubic pieces in every PE's LRM, which take 11 instructions to
 * evaluate where a power and a division take over 32 cycles. */
#ifndef COMPILER_ARITHMETIC_CURVE_H
#define COMPILER_ARITHMETIC_CURVE_H

#include "compiler/arithmetic/fixed.h"

enum { CURVE_PIECES = 32, CURVE_TERMS = 4 };

typedef double CurveFunction(double x, const void *user);

struct Curve {
    double centre, reach; /* beyond centre +- reach it keeps the value at that end */
    double scale;
    int32_t bound;                                   /* of its result's word */
    int32_t coefficients[CURVE_PIECES][CURVE_TERMS]; /* the constant term first */
};

/* Returns the greatest error that it finds between the curve and the function. */
double curve_fit(Curve *curve, CurveFunction *function, const void *user, double low, double high);
Fixed curve_evaluate(Alu *alu, const Curve *curve, Fixed x);

#endif
