/* Functions of single elements that take more than one map, and the rewrites of such operators that
 * both formats define alike. */
#ifndef COMPILER_IMPORT_ELEMENTWISE_H
#define COMPILER_IMPORT_ELEMENTWISE_H

#include "compiler/import/call.h"

/* clang-format off */
typedef enum {
    ACTIVATION_RELU, ACTIVATION_TANH, ACTIVATION_SIGMOID, ACTIVATION_SOFTSIGN, ACTIVATION_SOFTPLUS,
    ACTIVATION_LEAKY_RELU, ACTIVATION_THRESHOLDED_RELU, ACTIVATION_ELU, /* these take an alpha */
    ACTIVATION_AFFINE, ACTIVATION_SCALED_TANH, ACTIVATION_HARD_SIGMOID, /* and these a beta too */
    ACTIVATION_CLIP, /* from alpha to beta */
    ACTIVATION_COUNT
} ActivationKind;
/* clang-format on */

typedef struct {
    ActivationKind kind;
    float alpha, beta;
} Activation;

Activation activation_default(ActivationKind kind);
Value *value_activate(const Value *x, Activation activation);
Value *value_leak(const Value *x, const Value *slope);
Value *value_elu(const Value *x, double alpha);
Value *value_gelu(const Value *x, bool by_tanh);
Value *value_swish(const Value *x, double gain);

Value *value_affine(const Value *x, double gain, double offset);
/* MAP_MIN or MAP_MAX with a bound that may be infinite. */
Value *value_limit(MapFunction function, const Value *x, const Value *bound);
Value *value_clamp(const Value *x, double low, double high);
/* Of the base's type. A small whole power is multiplied out. */
Value *value_power(const Value *base, const Value *exponent);
Value *value_floor_divide(const Value *x, const Value *y);
/* The remainder has the divisor's sign where the division `floors`, and else the dividend's. */
Value *value_modulo(const Value *x, const Value *y, bool floors);

/* A model's own cast, which wraps integers around. */
Value *value_convert(const Value *x, ElementType type);
/* Arithmetic on float16 is done more finely, so a cast to it need not round. It does where its
 * result is cast again, or put out, as it is: there this rounds it. */
Value *value_settle(const Value *x);

/* How a comparison is made from "less". */
enum { SWAPPED = 1, NEGATED = 2 };

/* The row's variant is a MapFunction. Arithmetic wraps around; "negated" is 1 less the result. */
Rewrite rewrite_unary, rewrite_binary, rewrite_arithmetic, rewrite_variadic, rewrite_negated;
Rewrite rewrite_order;      /* SWAPPED, NEGATED, both or neither */
Rewrite rewrite_activation; /* an ActivationKind */
Rewrite rewrite_not, rewrite_where, rewrite_sign, rewrite_pow, rewrite_identity, rewrite_hard_swish;

#endif
