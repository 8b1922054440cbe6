/* Real arithmetic on 32-bit words.
 *
 * A Fixed is a word with what the compiler knows of it: what it means, and bounds that no input can
 * break. Adding or multiplying by a constant only changes the meaning, and costs nothing. Every
 * other operation picks the finest scale at which its bounds cannot wrap. Those whose result can
 * grow fast take a `limit`, a magnitude beyond which they may saturate; INFINITY is allowed. */
#ifndef COMPILER_KERNELS_FIXED_H
#define COMPILER_KERNELS_FIXED_H

#include "compiler/kernels/draft.h"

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
Fixed fixed_without_offset(Draft *draft, Fixed x);
Fixed fixed_upright(Draft *draft, Fixed x);
Fixed fixed_plain(Draft *draft, Fixed x);
Fixed fixed_at_scale(Draft *draft, Fixed x, double scale);
/* Rounds and saturates, so that the word is the one to store. */
Fixed fixed_in_format(Draft *draft, Fixed x, const GpnpuFormat *format);
/* Clamps the word, where its bounds do not show that to be needless. */
Fixed fixed_clamp_word(Draft *draft, Fixed x, int32_t low, int32_t high);

/* gain * x + offset */
Fixed fixed_affine(Fixed x, double gain, double offset);
Fixed fixed_add(Draft *draft, Fixed x, Fixed y);
Fixed fixed_subtract(Draft *draft, Fixed x, Fixed y);
Fixed fixed_multiply(Draft *draft, Fixed x, Fixed y, double limit);
/* At the finest scale that holds `magnitude`, which may leave room for a term to be added. */
Fixed fixed_multiply_within(Draft *draft, Fixed x, Fixed y, double magnitude);
Fixed fixed_divide(Draft *draft, Fixed x, Fixed y, double limit);
Fixed fixed_abs(Draft *draft, Fixed x);
Fixed fixed_min(Draft *draft, Fixed x, Fixed y);
Fixed fixed_max(Draft *draft, Fixed x, Fixed y);
Fixed fixed_clamp(Draft *draft, Fixed x, double low, double high);
/* 1 or 0. */
Fixed fixed_less(Draft *draft, Fixed x, Fixed y);
Fixed fixed_equal(Draft *draft, Fixed x, Fixed y);
Fixed fixed_select(Draft *draft, Fixed condition, Fixed if_true, Fixed if_false);

/* The rest are in fixed_functions.c, and mean what the MapFunction of their name does. The
 * logarithm of anything below the argument's one step is that of the step. */
Fixed fixed_sqrt(Draft *draft, Fixed x);
Fixed fixed_exp(Draft *draft, Fixed x, double limit);
Fixed fixed_log(Draft *draft, Fixed x);
Fixed fixed_sin(Draft *draft, Fixed x);
Fixed fixed_cos(Draft *draft, Fixed x);
Fixed fixed_tanh(Draft *draft, Fixed x);
Fixed fixed_sigmoid(Draft *draft, Fixed x);
Fixed fixed_erf(Draft *draft, Fixed x);
Fixed fixed_softplus(Draft *draft, Fixed x);
Fixed fixed_floor(Draft *draft, Fixed x);
Fixed fixed_ceil(Draft *draft, Fixed x);
Fixed fixed_round(Draft *draft, Fixed x);
Fixed fixed_truncate(Draft *draft, Fixed x);
Fixed fixed_pow(Draft *draft, Fixed x, Fixed y, double limit);
Fixed fixed_ldexp(Draft *draft, Fixed x, Fixed exponent, double limit);
/* A magnitude below `step` counts as that. */
Fixed fixed_exponent(Draft *draft, Fixed x, double step);

#endif
