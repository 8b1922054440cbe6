/* Smooth functions by table, in 4 to 6 operations as lines or 7 to 12 as polynomials, where a power
 * and a division take over 32 cycles.
 *
 * The upper bits of the argument choose a *cell*, and a table of bytes gives each cell its *piece*,
 * so pieces are short where the function bends and long where it does not. A line is the four words
 * of a requantiser, and so one vrq both evaluates it and clamps the result. */
#ifndef COMPILER_ARITHMETIC_CURVE_H
#define COMPILER_ARITHMETIC_CURVE_H

#include "compiler/arithmetic/fixed.h"

enum { CURVE_TERMS = 4, CURVE_TABLES = 2, CURVE_LEAST_BYTES = 512, CURVE_MOST_BYTES = 1024 };

typedef struct {
    /* Unless `zoom` multiplies by 0, the cells cover only a window about `centre`, and the first
     * and last take all that lies beyond it. */
    IsaRequantiser zoom;
    double centre;
    int cell_shift, piece_shift; /* from a word to its cell, and from a cell's byte to an offset */
    int degree, term_shift;      /* a polynomial is in powers of word / 2^term_shift */
    GpnpuFormat format;          /* of the result */
    bool stores;                 /* which is the goal's `stored` */
    Table cells, pieces;
} Curve;

typedef double CurveFunction(double x, const void *user);

typedef struct {
    CurveFunction *function;
    const void *user;
    Fixed argument;  /* what its word means */
    GpnpuType type;  /* holds that word, even in an idle PE */
    Interval domain; /* of all arguments */
    Interval usual;  /* of most of them */
    double tolerance;
    const GpnpuFormat *stored; /* that the result goes straight into; or NULL */
    int most_operations, most_bytes;
} CurveGoal;

/* Finds the curve of fewest operations, and then bytes, that meets the goal, if any does. */
bool curve_fit(Curve *curve, const CurveGoal *goal);
int curve_bytes(const Curve *curve);

/* `x` means what the goal's argument did. Where the curve stores, that is watched for the Alu's
 * subject. */
Fixed curve_evaluate(Alu *alu, const Curve *curve, Fixed x);
/* The same number, in the words that the pieces are functions of. */
Fixed curve_argument(Alu *alu, const Curve *curve, Fixed x);

#endif
