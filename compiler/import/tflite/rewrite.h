/* TFLite's operators: their tables, and what their rewrites share.
 *
 * A row's attributes lay out the operator's options, with a word for each field in the schema's
 * order. A bare name is an int32, and "-" a field that is not read. Behind a colon, b is a byte,
 * f a float, l a list of int32, g a subgraph, and 1 an int32 that is 1 by default. An option called
 * "fused" is an activation, and is applied to the rewrite's result. */
#ifndef COMPILER_IMPORT_TFLITE_REWRITE_H
#define COMPILER_IMPORT_TFLITE_REWRITE_H

#include "compiler/import/arrange.h"
#include "compiler/import/elementwise.h"
#include "compiler/import/scaling.h"

/* Each table ends with an empty row. These compute with the real numbers that a quantised tensor
 * means, and their results are quantised again: */
extern const Operator tflite_elementwise_operators[], tflite_layer_operators[],
    tflite_reduction_operators[], tflite_recurrent_operators[], tflite_detection_operators[];
/* and these see its integers. */
extern const Operator tflite_shape_operators[], tflite_index_operators[];

/* NULL where there is none. */
const char *tflite_builtin_name(int64_t number);
const Operator *tflite_find_operator(const char *domain, const char *type);
bool tflite_computes_reals(const Operator *row);
bool tflite_keeps_state(const char *type);
/* Runs the call's rewrite, between the conversions that its table asks for. */
Rewrite tflite_apply;

/* clang-format off */
enum { FUSED_NONE, FUSED_RELU, FUSED_RELU_N1_TO_1, FUSED_RELU6, FUSED_TANH };
/* clang-format on */
Activation tflite_activation(const Call *call, int64_t code);

/* How a tensor is quantised, lined up with `x`. It has no scale where the tensor is not. */
Scaling tflite_scaling(const Call *call, const Declaration *declared, const Value *x);
/* The real numbers that an input's integers mean. */
Value *tflite_real_input(const Call *call, int index);
/* The integer that means 0 in the call's first output. */
Value *tflite_zero(const Call *call);
/* An optional bias as real numbers. An integer one counts in the product of the scales of two other
 * inputs or, where they are NO_INPUT, in its own. */
Value *tflite_bias(const Call *call, int index, int data, int weights);
/* An input that lists axes, perhaps some twice, as bits. */
unsigned tflite_axes(const Call *call, int index, int rank);

#endif
