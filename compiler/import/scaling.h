/* Between the integers of a quantised model and the real numbers that they mean. */
#ifndef COMPILER_IMPORT_SCALING_H
#define COMPILER_IMPORT_SCALING_H

#include "compiler/import/call.h"

/* The integer q means scale * (q - zero_point). Both broadcast against the tensor. */
typedef struct {
    Value *scale, *zero_point;
} Scaling;

/* Lines up with `x` a scale or zero point that is one number, a list along `axis`, or a tensor with
 * an element for each `block` of that axis. `block` is 0 where there are none. */
Value *scaling_line_up(const Call *call, Value *parameter, const Value *x, int64_t axis,
                       int64_t block);
Value *value_dequantise(const Value *x, Scaling scaling);
Value *value_quantise(const Value *x, Scaling scaling, ElementType type);

/* How a quantised operator stores something inside itself. Without a scale it is not rounded. */
typedef struct {
    Scaling scaling;
    ElementType type;
} Rounding;

Value *value_round(Value *x, Rounding rounding);

#endif
