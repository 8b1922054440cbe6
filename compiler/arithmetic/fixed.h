/* Real arithmetic on 32-bit words.
 *
 * A Fixed is a word with what the compiler knows of it: what it means, and bounds that no input can
 * break. Adding or multiplying by a constant only changes the meaning, and costs nothing. Every
 * other operation picks the finest scale at which its bounds cannot wrap. Those whose result can
 * grow fast take a `limit`, a magnitude beyond which they may saturate; INFINITY is allowed.
 * Where they do, that is watched for the Alu's subject. */
#ifndef COMPILER_ARITHMETIC_FIXED_H
#define COMPILER_ARITHMETIC_FIXED_H

#include "compiler/arithmetic/arithmetic.h"

/* Means scale * value + offset. The scale may be negative. */
typedef struct {
    Value value;
    double scale, offset;
    int32_t low, high;
} Fixed;

Fixed fixed_constant(double real);
Fixed fixed_stored(Value value, const GpnpuFormat *format);
Fixed fixed_integer(Value value, int32_t low, int32_t high);

bool fixed_is_constant(Fixed x);
/* The bounds as real numbers. */
double fixed_least(Fixed x);
double fixed_greatest(Fixed x);
double fixed_magnitude(Fixed x);
/* The greatest magnitude of the word itself. */
double fixed_word_magnitude(Fixed x);
/* The greatest magnitude that a format can hold. */
double format_magnitude(const GpnpuFormat *format);
/* The finest multiplier and shift for `ratio`, with no bias or offset. */
IsaRequantiser requantiser_scaling(double ratio);

/* The same number with no offset; with a positive scale; with both; and with both, at this scale,
 * rounded and saturated. */
Fixed fixed_without_offset(Alu *alu, Fixed x);
Fixed fixed_upright(Alu *alu, Fixed x);
Fixed fixed_plain(Alu *alu, Fixed x);
Fixed fixed_at_scale(Alu *alu, Fixed x, double scale);
/* Rounds and saturates, so that the word is the one to store. */
Fixed fixed_in_format(Alu *alu, Fixed x, const GpnpuFormat *format);
/* The same, as a node's result: halves go to even wherever they are common, or the model says so.
 */
Fixed fixed_as_result(Alu *alu, Fixed x, const GpnpuFormat *format, Rounding rounding);
/* Clamps the word, where its bounds do not show that to be needless. The second counts that as
 * saturation. */
Fixed fixed_clamp_word(Alu *alu, Fixed x, int32_t low, int32_t high);
Fixed fixed_saturate_word(Alu *alu, Fixed x, int32_t low, int32_t high);
/* Watches the ends of a word of this scale, where results from `least` to `greatest` pass them. */
Watch fixed_word_watch(const Alu *alu, double scale, double least, double greatest);

/* gain * x + offset */
Fixed fixed_affine(Fixed x, double gain, double offset);
Fixed fixed_add(Alu *alu, Fixed x, Fixed y);
/* May round the coarser term to the steps of the finer, if that is within `error`. */
Fixed fixed_add_within(Alu *alu, Fixed x, Fixed y, double error);
Fixed fixed_subtract(Alu *alu, Fixed x, Fixed y);
Fixed fixed_multiply(Alu *alu, Fixed x, Fixed y, double limit);
/* At the finest scale that holds `magnitude`, which may leave room for a term to be added. */
Fixed fixed_multiply_within(Alu *alu, Fixed x, Fixed y, double magnitude);
Fixed fixed_divide(Alu *alu, Fixed x, Fixed y, double limit);
/* The same in two multiplies, after a reciprocal that a loop with one divisor works out only once.
 * A divisor of 0 counts as half a step. */
Fixed fixed_divide_by_reciprocal(Alu *alu, Fixed x, Fixed y, double limit);
Fixed fixed_abs(Alu *alu, Fixed x);
Fixed fixed_min(Alu *alu, Fixed x, Fixed y);
Fixed fixed_max(Alu *alu, Fixed x, Fixed y);
Fixed fixed_clamp(Alu *alu, Fixed x, double low, double high);
/* 1 or 0. */
Fixed fixed_less(Alu *alu, Fixed x, Fixed y);
Fixed fixed_equal(Alu *alu, Fixed x, Fixed y);
Fixed fixed_select(Alu *alu, Fixed condition, Fixed if_true, Fixed if_false);

/* The rest are in fixed_functions.c, and mean what the MapFunction of their name does. The
 * logarithm of anything below the argument's one step is that of the step. */
Fixed fixed_sqrt(Alu *alu, Fixed x);
Fixed fixed_exp(Alu *alu, Fixed x, double limit);
Fixed fixed_log(Alu *alu, Fixed x);
Fixed fixed_sin(Alu *alu, Fixed x);
Fixed fixed_cos(Alu *alu, Fixed x);
Fixed fixed_tanh(Alu *alu, Fixed x);
Fixed fixed_sigmoid(Alu *alu, Fixed x);
Fixed fixed_erf(Alu *alu, Fixed x);
Fixed fixed_softplus(Alu *alu, Fixed x);
Fixed fixed_floor(Alu *alu, Fixed x);
Fixed fixed_ceil(Alu *alu, Fixed x);
Fixed fixed_round(Alu *alu, Fixed x);
Fixed fixed_truncate(Alu *alu, Fixed x);
Fixed fixed_pow(Alu *alu, Fixed x, Fixed y, double limit);
Fixed fixed_ldexp(Alu *alu, Fixed x, Fixed exponent, double limit);
/* A magnitude below `step` counts as that. */
Fixed fixed_exponent(Alu *alu, Fixed x, double step);

#endif
