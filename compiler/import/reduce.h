/* Reductions, softmax and the normalisations. Reduced axes stay, with extent 1. */
#ifndef COMPILER_IMPORT_REDUCE_H
#define COMPILER_IMPORT_REDUCE_H

#include "compiler/import/call.h"

/* These go on from the values of Reduction, since an operator's variant is either. */
enum { MEAN = REDUCE_COUNT, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

Value *value_square(const Value *x);
/* `kind` is a Reduction, or one of the above. */
Value *value_summarise(int kind, const Value *x, unsigned axes);
/* Removes axes of extent 1. */
Value *value_drop_axes(const Value *x, unsigned axes);
/* Numbers that sort the other way round. */
Value *value_reverse_order(const Value *x);
/* The index of the first or the last greatest (REDUCE_MAX) or least (REDUCE_MIN). */
Value *value_find(Reduction extreme, const Value *x, int axis, bool from_end);
Value *value_softmax(const Value *x, unsigned axes, bool logarithmic);
/* Divides by the L1 or L2 `norm`, or by `least_length`, so that a vector of zeros stays one. */
Value *value_unit_length(int norm, const Value *x, int axis, double least_length);

typedef struct {
    Value *mean, *variance, *deviation, *normalised;
} Statistics;

Statistics value_standardise(const Value *x, unsigned axes, double epsilon);

Value *value_root_mean_square(const Value *x, unsigned axes, double epsilon);

/* Local response normalisation divides by (offset + gain * sum of nearby squares) ^ power. */
typedef struct {
    int64_t before, after;
    double offset, gain, power;
} Response;

Value *value_normalise_response(const Value *x, int axis, Response response);

Rewrite rewrite_running_total; /* REDUCE_SUM or REDUCE_PRODUCT */

#endif
