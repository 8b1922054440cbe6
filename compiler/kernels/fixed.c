/* Changes of scale, and the arithmetic that needs no more than those. */
#include "compiler/kernels/fixed.h"

#include "isa/arithmetic.h"

/* A word may reach this, and still has room for the rounding of a few terms. */
static const double WORD_ROOM = INT32_MAX - 8.0;
/* Half a step of a word with this magnitude is below the error of a float. */
static const double FINE_WORD = 1 << 24;
/* How far from a whole number of steps an offset may be, to count as one. */
static const double STEP_TOLERANCE = 1e-4;

enum { MAX_SHIFT = 63, MAX_DIVIDE_SHIFT = 31, MULTIPLIER_BITS = 31 };

Fixed fixed_constant(double real) {
    return (Fixed){.scale = 1, .offset = real};
}

Fixed fixed_stored(Value value, const GpnpuFormat *format) {
    return (Fixed){value, format->scale, -format->scale * format->zero_point, format->low,
                   format->high};
}

Fixed fixed_integer(Value value, int32_t low, int32_t high) {
    return (Fixed){value, 1, 0, low, high};
}

bool fixed_is_constant(Fixed x) {
    return x.low == x.high;
}

double fixed_least(Fixed x) {
    return fmin(x.scale * x.low, x.scale * x.high) + x.offset;
}

double fixed_greatest(Fixed x) {
    return fmax(x.scale * x.low, x.scale * x.high) + x.offset;
}

double fixed_magnitude(Fixed x) {
    return fmax(-fixed_least(x), fixed_greatest(x));
}

double fixed_word_magnitude(Fixed x) {
    return fmax(-(double)x.low, x.high);
}

double format_magnitude(const GpnpuFormat *format) {
    return fixed_magnitude(fixed_stored((Value){0}, format));
}

static double scaled_magnitude(Fixed x) {
    return fixed_word_magnitude(x) * fabs(x.scale);
}

static int32_t saturate(double word) {
    return (int32_t)fmin(fmax(round(word), INT32_MIN), INT32_MAX);
}

static bool is_one(double ratio) {
    return fabs(ratio - 1) < 1e-11;
}

IsaRequantiser requantiser_scaling(double ratio) {
    int exponent = 0;
    frexp(ratio, &exponent);
    int shift = CLAMP(MULTIPLIER_BITS - exponent, 0, MAX_SHIFT);
    if (shift && fabs(ldexp(ratio, shift)) > INT32_MAX)
        shift--;
    return (IsaRequantiser){.multiplier = saturate(ldexp(ratio, shift)), .shift = shift};
}

/* Keeps the offset. */
static Fixed rescaled(Draft *draft, Fixed x, double scale) {
    if (!is_one(x.scale / scale)) {
        IsaRequantiser by = requantiser_scaling(x.scale / scale);
        int32_t one_end = isa_fixed_multiply(x.low, by.multiplier, by.shift);
        int32_t other_end = isa_fixed_multiply(x.high, by.multiplier, by.shift);
        x.value = draft_shifted(draft, ISA_VFMUL, x.value, value_constant(by.multiplier), by.shift);
        x.low = MIN(one_end, other_end);
        x.high = MAX(one_end, other_end);
    }
    x.scale = scale;
    return x;
}

/* Shifts the word so that `magnitude` just fits it. */
static Fixed filling_word(Draft *draft, Fixed x, double magnitude) {
    int shift = (int)ceil(log2(magnitude / WORD_ROOM / fabs(x.scale)));
    return rescaled(draft, x, ldexp(fabs(x.scale), shift));
}

/* Whether rounding `steps` to a whole number loses nothing that matters beside x. */
static bool rounds_well(Fixed x, double steps) {
    return fabs(steps - round(steps)) < STEP_TOLERANCE || fixed_word_magnitude(x) >= FINE_WORD;
}

/* The same number, with an offset that can be added to its word. */
static Fixed with_whole_offset(Draft *draft, Fixed x) {
    double steps = x.offset / x.scale;
    if (rounds_well(x, steps) && x.low + round(steps) >= INT32_MIN &&
        x.high + round(steps) <= INT32_MAX && fabs(steps) < INT32_MAX)
        return x;
    return filling_word(draft, x, scaled_magnitude(x) + fabs(x.offset));
}

static Fixed plus_steps(Draft *draft, Fixed x, int32_t steps) {
    if (steps)
        x.value = draft_with(draft, ISA_VADD, x.value, steps);
    x.low += steps;
    x.high += steps;
    return x;
}

Fixed fixed_without_offset(Draft *draft, Fixed x) {
    if (fixed_is_constant(x)) {
        int exponent = 0;
        int32_t word = saturate(ldexp(frexp(fixed_least(x), &exponent), MULTIPLIER_BITS - 1));
        return (Fixed){value_constant(word), ldexp(1, exponent + 1 - MULTIPLIER_BITS), 0, word,
                       word};
    }
    x = with_whole_offset(draft, x);
    x = plus_steps(draft, x, saturate(x.offset / x.scale));
    x.offset = 0;
    return x;
}

Fixed fixed_upright(Draft *draft, Fixed x) {
    return rescaled(draft, x, fabs(x.scale));
}

Fixed fixed_plain(Draft *draft, Fixed x) {
    return fixed_upright(draft, fixed_without_offset(draft, x));
}

Fixed fixed_at_scale(Draft *draft, Fixed x, double scale) {
    return rescaled(draft, fixed_without_offset(draft, x), scale);
}

Fixed fixed_clamp_word(Draft *draft, Fixed x, int32_t low, int32_t high) {
    if (x.low < low)
        x.value = draft_with(draft, ISA_VMAX, x.value, low);
    if (x.high > high)
        x.value = draft_with(draft, ISA_VMIN, x.value, high);
    x.low = CLAMP(x.low, low, high);
    x.high = CLAMP(x.high, low, high);
    return x;
}

Fixed fixed_in_format(Draft *draft, Fixed x, const GpnpuFormat *format) {
    Fixed result = fixed_stored(x.value, format);
    if (fixed_is_constant(x)) {
        result.low = result.high = gpnpu_format_encode(format, fixed_least(x));
        result.value = value_constant(result.low);
        return result;
    }
    x = with_whole_offset(draft, x);
    IsaRequantiser by = requantiser_scaling(x.scale / format->scale);
    by.bias = saturate(x.offset / x.scale);
    by.offset = format->zero_point;
    int32_t one_end = isa_requantise(x.low, &by, (IsaRounding){INT32_MIN, INT32_MAX, false});
    int32_t other_end = isa_requantise(x.high, &by, (IsaRounding){INT32_MIN, INT32_MAX, false});
    result.low = MIN(one_end, other_end);
    result.high = MAX(one_end, other_end);

    bool scales = !is_one(x.scale / format->scale);
    int32_t shift_steps = isa_add(by.bias, by.offset);
    int operations = (scales ? 1 + (by.bias != 0) + (by.offset != 0) : shift_steps != 0) +
                     (result.low < format->low) + (result.high > format->high);
    if (operations > 1 || (shift_steps && format->type == GPNPU_I32 && by.offset)) {
        result.value = draft_requantise(draft, x.value, by, format->low, format->high);
        result.low = CLAMP(result.low, format->low, format->high);
        result.high = CLAMP(result.high, format->low, format->high);
        return result;
    }
    result.value = shift_steps ? draft_with(draft, ISA_VADD, x.value, shift_steps)
                               : rescaled(draft, x, format->scale).value;
    return fixed_clamp_word(draft, result, format->low, format->high);
}

Fixed fixed_affine(Fixed x, double gain, double offset) {
    if (gain == 0 || fixed_is_constant(x))
        return fixed_constant(fixed_least(x) * gain + offset);
    x.scale *= gain;
    x.offset = x.offset * gain + offset;
    return x;
}

static bool suits(double scale, double other_scale, double finest) {
    double ratio = fabs(other_scale / scale);
    bool exact = ratio >= 1 - 1e-11 && is_one(ratio / round(ratio));
    return fabs(scale) >= finest && (exact || fabs(scale) * FINE_WORD <= finest * WORD_ROOM);
}

/* A scale for both at which `magnitude` fits. Keeping that of one of them saves a multiply. A new
 * one has room to spare, so that the next term of a sum can be added at the same scale. */
static double common_scale(Fixed x, Fixed y, double magnitude) {
    double finest = magnitude / WORD_ROOM;
    if (suits(x.scale, y.scale, finest))
        return fabs(x.scale);
    if (suits(y.scale, x.scale, finest))
        return fabs(y.scale);
    bool narrow = fmax(fixed_word_magnitude(x), fixed_word_magnitude(y)) < FINE_WORD;
    return finest * (narrow ? 8 : 2);
}

Fixed fixed_add(Draft *draft, Fixed x, Fixed y) {
    if (fixed_is_constant(y))
        return fixed_affine(x, 1, fixed_least(y));
    if (fixed_is_constant(x) || (x.scale < 0 && y.scale > 0))
        return fixed_add(draft, y, x);
    double scale = common_scale(x, y, scaled_magnitude(x) + scaled_magnitude(y));
    x = rescaled(draft, x, copysign(scale, x.scale));
    y = rescaled(draft, y, copysign(scale, y.scale));
    double offset = x.offset + y.offset;
    if ((x.scale < 0) == (y.scale < 0))
        return (Fixed){draft_binary(draft, ISA_VADD, x.value, y.value), x.scale, offset,
                       x.low + y.low, x.high + y.high};
    return (Fixed){draft_binary(draft, ISA_VSUB, x.value, y.value), x.scale, offset, x.low - y.high,
                   x.high - y.low};
}

Fixed fixed_subtract(Draft *draft, Fixed x, Fixed y) {
    return fixed_add(draft, x, fixed_affine(y, -1, 0));
}

Fixed fixed_multiply_within(Draft *draft, Fixed x, Fixed y, double magnitude) {
    x = fixed_without_offset(draft, x);
    y = fixed_without_offset(draft, y);
    double scale = x.scale * y.scale;
    int shift = (int)CLAMP(ceil(log2(magnitude / fabs(scale)) - MULTIPLIER_BITS), 0, MAX_SHIFT);
    Fixed product = {draft_shifted(draft, ISA_VFMUL, x.value, y.value, shift), ldexp(scale, shift),
                     0, INT32_MAX, INT32_MIN};
    for (int corner = 0; corner < 4; corner++) {
        int32_t word =
            isa_fixed_multiply(corner & 1 ? x.low : x.high, corner & 2 ? y.low : y.high, shift);
        product.low = MIN(product.low, word);
        product.high = MAX(product.high, word);
    }
    return product;
}

Fixed fixed_multiply(Draft *draft, Fixed x, Fixed y, double limit) {
    if (fixed_is_constant(y))
        return fixed_affine(x, fixed_least(y), 0);
    if (fixed_is_constant(x))
        return fixed_affine(y, fixed_least(x), 0);
    return fixed_multiply_within(draft, x, y, fmin(fixed_magnitude(x) * fixed_magnitude(y), limit));
}

Fixed fixed_divide(Draft *draft, Fixed x, Fixed y, double limit) {
    if (fixed_is_constant(y) && fixed_least(y) != 0)
        return fixed_affine(x, 1 / fixed_least(y), 0);
    if (fixed_magnitude(x) == 0)
        return x;
    x = fixed_without_offset(draft, x);
    y = fixed_without_offset(draft, y);
    double least_divisor = fmax(fmax(y.low, -(double)y.high), 1) * fabs(y.scale);
    double greatest = fmin(scaled_magnitude(x) / least_divisor, limit);
    int shift = (int)floor(MULTIPLIER_BITS - log2(greatest * fabs(y.scale / x.scale)));
    int spare_bits = (int)fmax(floor(log2(WORD_ROOM / fixed_word_magnitude(x))), 0);
    int widening = shift < 0 ? shift : CLAMP(shift - MAX_DIVIDE_SHIFT, 0, spare_bits);
    x = rescaled(draft, x, ldexp(x.scale, -widening));
    shift = MIN(shift - widening, MAX_DIVIDE_SHIFT);
    Fixed quotient = {draft_shifted(draft, ISA_VDIV, x.value, y.value, shift),
                      ldexp(x.scale / y.scale, -shift), 0, INT32_MIN, INT32_MAX};
    if (y.low > 0) {
        quotient.low = MIN(isa_divide(x.low, y.low, shift), 0);
        quotient.high = MAX(isa_divide(x.high, y.low, shift), 0);
    }
    return quotient;
}

Fixed fixed_abs(Draft *draft, Fixed x) {
    if (fixed_least(x) >= 0)
        return x;
    x = fixed_without_offset(draft, x);
    Value negated = x.low > INT32_MIN ? draft_binary(draft, ISA_VSUB, value_constant(0), x.value)
                                      : draft_with(draft, ISA_VFMUL, x.value, -1);
    return (Fixed){draft_binary(draft, ISA_VMAX, x.value, negated), fabs(x.scale), 0, 0,
                   saturate(fixed_word_magnitude(x))};
}

/* Expresses a constant in the steps of x, which become finer if it lies between two. */
static bool align_constant(Draft *draft, Fixed *x, Fixed *constant) {
    double real = fixed_least(*constant) - x->offset;
    if (fabs(real / x->scale) > WORD_ROOM)
        return false;
    if (!rounds_well(*x, real / x->scale))
        *x = filling_word(draft, *x, fmax(scaled_magnitude(*x), fabs(real)));
    *x = fixed_upright(draft, *x);
    int32_t word = saturate(real / x->scale);
    *constant = (Fixed){value_constant(word), x->scale, x->offset, word, word};
    return true;
}

/* Gives both one positive scale and one offset, so that their words can stand for them. */
static void align(Draft *draft, Fixed *x, Fixed *y) {
    if (fixed_is_constant(*x) != fixed_is_constant(*y) &&
        (fixed_is_constant(*y) ? align_constant(draft, x, y) : align_constant(draft, y, x)))
        return;
    if (x->offset != y->offset || fixed_is_constant(*x) || fixed_is_constant(*y)) {
        *x = fixed_without_offset(draft, *x);
        *y = fixed_without_offset(draft, *y);
    }
    double scale = is_one(x->scale / y->scale)
                       ? fabs(x->scale)
                       : common_scale(*x, *y, fmax(scaled_magnitude(*x), scaled_magnitude(*y)));
    *x = rescaled(draft, *x, scale);
    *y = rescaled(draft, *y, scale);
}

static Fixed extreme(Draft *draft, IsaOpcode opcode, Fixed x, Fixed y) {
    if (fixed_greatest(x) <= fixed_least(y))
        return opcode == ISA_VMIN ? x : y;
    if (fixed_greatest(y) <= fixed_least(x))
        return opcode == ISA_VMIN ? y : x;
    align(draft, &x, &y);
    return (Fixed){draft_binary(draft, opcode, x.value, y.value), x.scale, x.offset,
                   isa_operate(opcode, x.low, y.low, 0, false),
                   isa_operate(opcode, x.high, y.high, 0, false)};
}

Fixed fixed_min(Draft *draft, Fixed x, Fixed y) {
    return extreme(draft, ISA_VMIN, x, y);
}

Fixed fixed_max(Draft *draft, Fixed x, Fixed y) {
    return extreme(draft, ISA_VMAX, x, y);
}

Fixed fixed_clamp(Draft *draft, Fixed x, double low, double high) {
    return fixed_min(draft, fixed_max(draft, x, fixed_constant(low)), fixed_constant(high));
}

Fixed fixed_less(Draft *draft, Fixed x, Fixed y) {
    if (fixed_greatest(x) < fixed_least(y) || fixed_least(x) >= fixed_greatest(y))
        return fixed_constant(fixed_greatest(x) < fixed_least(y));
    align(draft, &x, &y);
    return fixed_integer(draft_binary(draft, ISA_VSLT, x.value, y.value), 0, 1);
}

Fixed fixed_equal(Draft *draft, Fixed x, Fixed y) {
    align(draft, &x, &y);
    return fixed_integer(draft_binary(draft, ISA_VSEQ, x.value, y.value), 0, 1);
}

Fixed fixed_select(Draft *draft, Fixed condition, Fixed if_true, Fixed if_false) {
    if (fixed_is_constant(condition))
        return fixed_least(condition) != 0 ? if_true : if_false;
    condition = fixed_without_offset(draft, condition);
    align(draft, &if_true, &if_false);
    return (Fixed){draft_select(draft, ISA_VPEQ, condition.value, value_constant(0), if_false.value,
                                if_true.value),
                   if_true.scale, if_true.offset, MIN(if_true.low, if_false.low),
                   MAX(if_true.high, if_false.high)};
}
