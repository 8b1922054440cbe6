/* Changes of scale, and the arithmetic that needs no more than those. */
#include "compiler/arithmetic/fixed.h"

#include "isa/excess.h"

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
static Fixed rescaled(Alu *alu, Fixed x, double scale) {
    if (!is_one(x.scale / scale)) {
        IsaRequantiser by = requantiser_scaling(x.scale / scale);
        int32_t one_end = isa_fixed_multiply(x.low, by.multiplier, by.shift);
        int32_t other_end = isa_fixed_multiply(x.high, by.multiplier, by.shift);
        x.value = alu_shifted(alu, ISA_VFMUL, x.value, value_constant(by.multiplier), by.shift);
        x.low = MIN(one_end, other_end);
        x.high = MAX(one_end, other_end);
    }
    x.scale = scale;
    return x;
}

/* Shifts the word so that `magnitude` just fits it. */
static Fixed filling_word(Alu *alu, Fixed x, double magnitude) {
    int shift = (int)ceil(log2(magnitude / WORD_ROOM / fabs(x.scale)));
    return rescaled(alu, x, ldexp(fabs(x.scale), shift));
}

/* Whether half a step of `scale` is nothing beside `magnitude`. Whole numbers are exact, and seldom
 * near their bounds, so they bear no such error while there is a bit to spare. */
static bool is_fine(double scale, double magnitude) {
    return magnitude >= fabs(scale) * (fabs(scale) == 1 ? WORD_ROOM / 2 : FINE_WORD);
}

/* Whether rounding `steps` to a whole number loses nothing that matters beside x. */
static bool rounds_well(Fixed x, double steps) {
    return fabs(steps - round(steps)) < STEP_TOLERANCE || is_fine(x.scale, scaled_magnitude(x));
}

/* The same number, with an offset that can be added to its word. */
static Fixed with_whole_offset(Alu *alu, Fixed x) {
    double steps = x.offset / x.scale;
    if (rounds_well(x, steps) && x.low + round(steps) >= INT32_MIN &&
        x.high + round(steps) <= INT32_MAX && fabs(steps) < INT32_MAX)
        return x;
    return filling_word(alu, x, scaled_magnitude(x) + fabs(x.offset));
}

static Fixed plus_steps(Alu *alu, Fixed x, int32_t steps) {
    if (steps)
        x.value = alu_with(alu, ISA_VADD, x.value, steps);
    x.low += steps;
    x.high += steps;
    return x;
}

Fixed fixed_without_offset(Alu *alu, Fixed x) {
    if (fixed_is_constant(x)) {
        int exponent = 0;
        int32_t word = saturate(ldexp(frexp(fixed_least(x), &exponent), MULTIPLIER_BITS - 1));
        return (Fixed){value_constant(word), ldexp(1, exponent + 1 - MULTIPLIER_BITS), 0, word,
                       word};
    }
    x = with_whole_offset(alu, x);
    x = plus_steps(alu, x, saturate(x.offset / x.scale));
    x.offset = 0;
    return x;
}

Fixed fixed_upright(Alu *alu, Fixed x) {
    return rescaled(alu, x, fabs(x.scale));
}

Fixed fixed_plain(Alu *alu, Fixed x) {
    return fixed_upright(alu, fixed_without_offset(alu, x));
}

Fixed fixed_at_scale(Alu *alu, Fixed x, double scale) {
    return rescaled(alu, fixed_without_offset(alu, x), scale);
}

static Fixed clamped(Alu *alu, Fixed x, int32_t low, int32_t high, Watch watch) {
    if (x.low < low)
        x.value = alu_watched(alu, ISA_VMAX, x.value, value_constant(low), 0,
                              watch_within_reach(watch, x.low, high));
    if (x.high > high)
        x.value = alu_watched(alu, ISA_VMIN, x.value, value_constant(high), 0,
                              watch_within_reach(watch, low, x.high));
    x.low = CLAMP(x.low, low, high);
    x.high = CLAMP(x.high, low, high);
    return x;
}

Fixed fixed_clamp_word(Alu *alu, Fixed x, int32_t low, int32_t high) {
    return clamped(alu, x, low, high, UNWATCHED);
}

Fixed fixed_saturate_word(Alu *alu, Fixed x, int32_t low, int32_t high) {
    return clamped(alu, x, low, high, subject_watch(alu->subject, x.scale, low, high));
}

Watch fixed_word_watch(const Alu *alu, double scale, double least, double greatest) {
    return watch_within_reach(subject_watch(alu->subject, scale, INT32_MIN, INT32_MAX), least,
                              greatest);
}

/* Whether one of every 2^bits words, or more, lands on a whole number when multiplied by `ratio`.
 */
static bool is_multiple_of_bit(double ratio, int bits) {
    double multiple = ldexp(ratio, bits);
    return is_one(multiple / round(multiple));
}

/* One vrq does it all, but needs four registers set up, so a lone operation is used where it can.
 */
static Fixed requantised(Alu *alu, Fixed x, const GpnpuFormat *format, bool to_even) {
    IsaRequantiser by = requantiser_scaling(x.scale / format->scale);
    by.bias = saturate(x.offset / x.scale);
    by.offset = format->zero_point;
    int64_t one_end = isa_requantise_unclamped(x.low, &by, to_even);
    int64_t other_end = isa_requantise_unclamped(x.high, &by, to_even);
    int64_t least = MIN(one_end, other_end), greatest = MAX(one_end, other_end);
    Watch watch =
        watch_within_reach(subject_watch(alu->subject, format->scale, format->low, format->high),
                           (double)least, (double)greatest);
    Fixed result = fixed_stored(x.value, format);
    result.low = isa_saturate(least);
    result.high = isa_saturate(greatest);

    bool scales = !is_one(x.scale / format->scale);
    int32_t shift_steps = isa_add(by.bias, by.offset);
    int operations = (scales ? 1 + (by.bias != 0) + (by.offset != 0) : shift_steps != 0) +
                     (result.low < format->low) + (result.high > format->high);
    if (to_even || operations > 1 || (format->type == GPNPU_I32 && by.offset))
        result.value = alu_requantise(alu, x.value, by,
                                      (IsaRounding){format->low, format->high, to_even}, watch);
    else if (scales)
        result.value =
            alu_watched(alu, ISA_VFMUL, x.value, value_constant(by.multiplier), by.shift, watch);
    else if (shift_steps)
        result.value = alu_with(alu, ISA_VADD, x.value, shift_steps);
    else
        return clamped(alu, result, format->low, format->high, watch);
    result.low = CLAMP(result.low, format->low, format->high);
    result.high = CLAMP(result.high, format->low, format->high);
    return result;
}

Fixed fixed_in_format(Alu *alu, Fixed x, const GpnpuFormat *format) {
    if (!fixed_is_constant(x))
        return requantised(alu, with_whole_offset(alu, x), format, false);
    int32_t word = gpnpu_format_encode(format, fixed_least(x));
    Fixed result = fixed_stored(value_constant(word), format);
    result.low = result.high = word;
    return result;
}

Fixed fixed_as_result(Alu *alu, Fixed x, const GpnpuFormat *format, Rounding rounding) {
    const int common_tie_bits = 8;
    if (fixed_is_constant(x))
        return fixed_in_format(alu, x, format);
    x = with_whole_offset(alu, x);
    if (rounding.tie_bits && !is_multiple_of_bit(x.scale / format->scale, rounding.tie_bits))
        x = fixed_at_scale(alu, x, ldexp(format->scale, -rounding.tie_bits));
    double ratio = x.scale / format->scale;
    bool to_even = rounding.by_model || is_multiple_of_bit(ratio, common_tie_bits);
    return requantised(alu, x, format, to_even && !is_multiple_of_bit(ratio, 0));
}

Fixed fixed_affine(Fixed x, double gain, double offset) {
    if (gain == 0 || fixed_is_constant(x))
        return fixed_constant(fixed_least(x) * gain + offset);
    x.scale *= gain;
    x.offset = x.offset * gain + offset;
    return x;
}

static bool suits(double scale, double other_scale, double finest, double error) {
    double ratio = fabs(other_scale / scale);
    bool exact = ratio >= 1 - 1e-11 && is_one(ratio / round(ratio));
    return fabs(scale) >= finest &&
           (exact || is_fine(scale, finest * WORD_ROOM) || (ratio > 1 && fabs(scale) <= 2 * error));
}

/* A scale for both at which `magnitude` fits. Keeping that of one of them saves a multiply. A new
 * one has room to spare, so that the next term of a sum can be added at the same scale. */
static double common_scale(Fixed x, Fixed y, double magnitude, double error) {
    double finest = magnitude / WORD_ROOM;
    if (suits(x.scale, y.scale, finest, error))
        return fabs(x.scale);
    if (suits(y.scale, x.scale, finest, error))
        return fabs(y.scale);
    bool narrow = fmax(fixed_word_magnitude(x), fixed_word_magnitude(y)) < FINE_WORD;
    return finest * (narrow ? 8 : 2);
}

Fixed fixed_add_within(Alu *alu, Fixed x, Fixed y, double error) {
    if (fixed_is_constant(y))
        return fixed_affine(x, 1, fixed_least(y));
    if (fixed_is_constant(x) || (x.scale < 0 && y.scale > 0))
        return fixed_add_within(alu, y, x, error);
    double scale = common_scale(x, y, scaled_magnitude(x) + scaled_magnitude(y), error);
    x = rescaled(alu, x, copysign(scale, x.scale));
    y = rescaled(alu, y, copysign(scale, y.scale));
    double offset = x.offset + y.offset;
    if ((x.scale < 0) == (y.scale < 0))
        return (Fixed){alu_binary(alu, ISA_VADD, x.value, y.value), x.scale, offset, x.low + y.low,
                       x.high + y.high};
    return (Fixed){alu_binary(alu, ISA_VSUB, x.value, y.value), x.scale, offset, x.low - y.high,
                   x.high - y.low};
}

Fixed fixed_add(Alu *alu, Fixed x, Fixed y) {
    return fixed_add_within(alu, x, y, 0);
}

Fixed fixed_subtract(Alu *alu, Fixed x, Fixed y) {
    return fixed_add(alu, x, fixed_affine(y, -1, 0));
}

Fixed fixed_multiply_within(Alu *alu, Fixed x, Fixed y, double magnitude) {
    x = fixed_without_offset(alu, x);
    y = fixed_without_offset(alu, y);
    double scale = x.scale * y.scale;
    int shift = (int)CLAMP(ceil(log2(magnitude / fabs(scale)) - MULTIPLIER_BITS), 0, MAX_SHIFT);
    double least = INFINITY, greatest = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        double word = isa_unclamped(ISA_VFMUL, corner & 1 ? x.low : x.high,
                                    corner & 2 ? y.low : y.high, shift);
        least = fmin(least, word);
        greatest = fmax(greatest, word);
    }
    scale = ldexp(scale, shift);
    Watch watch = fixed_word_watch(alu, scale, least, greatest);
    return (Fixed){alu_watched(alu, ISA_VFMUL, x.value, y.value, shift, watch), scale, 0,
                   saturate(least), saturate(greatest)};
}

Fixed fixed_multiply(Alu *alu, Fixed x, Fixed y, double limit) {
    if (fixed_is_constant(y))
        return fixed_affine(x, fixed_least(y), 0);
    if (fixed_is_constant(x))
        return fixed_affine(y, fixed_least(x), 0);
    return fixed_multiply_within(alu, x, y, fmin(fixed_magnitude(x) * fixed_magnitude(y), limit));
}

Fixed fixed_divide(Alu *alu, Fixed x, Fixed y, double limit) {
    if (fixed_is_constant(y) && fixed_least(y) != 0)
        return fixed_affine(x, 1 / fixed_least(y), 0);
    if (fixed_magnitude(x) == 0)
        return x;
    x = fixed_without_offset(alu, x);
    y = fixed_without_offset(alu, y);
    double least_divisor = fmax(fmax(y.low, -(double)y.high), 1) * fabs(y.scale);
    double greatest = fmin(scaled_magnitude(x) / least_divisor, limit);
    int shift = (int)floor(MULTIPLIER_BITS - log2(greatest * fabs(y.scale / x.scale)));
    int spare_bits = (int)fmax(floor(log2(WORD_ROOM / fixed_word_magnitude(x))), 0);
    int widening = shift < 0 ? shift : CLAMP(shift - MAX_DIVIDE_SHIFT, 0, spare_bits);
    x = rescaled(alu, x, ldexp(x.scale, -widening));
    shift = MIN(shift - widening, MAX_DIVIDE_SHIFT);
    double scale = ldexp(x.scale / y.scale, -shift), least = -INFINITY, most = INFINITY;
    if (y.low > 0) {
        least = fmin(isa_unclamped(ISA_VDIV, x.low, y.low, shift), 0);
        most = fmax(isa_unclamped(ISA_VDIV, x.high, y.low, shift), 0);
    }
    Watch watch = fixed_word_watch(alu, scale, least, most);
    return (Fixed){alu_watched(alu, ISA_VDIV, x.value, y.value, shift, watch), scale, 0,
                   saturate(least), saturate(most)};
}

Fixed fixed_abs(Alu *alu, Fixed x) {
    if (fixed_least(x) >= 0)
        return x;
    x = fixed_without_offset(alu, x);
    Value negated = x.low > INT32_MIN ? alu_binary(alu, ISA_VSUB, value_constant(0), x.value)
                                      : alu_with(alu, ISA_VFMUL, x.value, -1);
    return (Fixed){alu_binary(alu, ISA_VMAX, x.value, negated), fabs(x.scale), 0, 0,
                   saturate(fixed_word_magnitude(x))};
}

/* Expresses a constant in the steps of x, which become finer if it lies between two. */
static bool align_constant(Alu *alu, Fixed *x, Fixed *constant) {
    double real = fixed_least(*constant) - x->offset;
    if (fabs(real / x->scale) > WORD_ROOM)
        return false;
    if (!rounds_well(*x, real / x->scale))
        *x = filling_word(alu, *x, fmax(scaled_magnitude(*x), fabs(real)));
    *x = fixed_upright(alu, *x);
    int32_t word = saturate(real / x->scale);
    *constant = (Fixed){value_constant(word), x->scale, x->offset, word, word};
    return true;
}

/* Gives both one positive scale and one offset, so that their words can stand for them. */
static void align(Alu *alu, Fixed *x, Fixed *y) {
    if (fixed_is_constant(*x) != fixed_is_constant(*y) &&
        (fixed_is_constant(*y) ? align_constant(alu, x, y) : align_constant(alu, y, x)))
        return;
    if (x->offset != y->offset || fixed_is_constant(*x) || fixed_is_constant(*y)) {
        *x = fixed_without_offset(alu, *x);
        *y = fixed_without_offset(alu, *y);
    }
    double scale = is_one(x->scale / y->scale)
                       ? fabs(x->scale)
                       : common_scale(*x, *y, fmax(scaled_magnitude(*x), scaled_magnitude(*y)), 0);
    *x = rescaled(alu, *x, scale);
    *y = rescaled(alu, *y, scale);
}

static Fixed extreme(Alu *alu, IsaOpcode opcode, Fixed x, Fixed y) {
    if (fixed_greatest(x) <= fixed_least(y))
        return opcode == ISA_VMIN ? x : y;
    if (fixed_greatest(y) <= fixed_least(x))
        return opcode == ISA_VMIN ? y : x;
    align(alu, &x, &y);
    return (Fixed){alu_binary(alu, opcode, x.value, y.value), x.scale, x.offset,
                   isa_operate(opcode, x.low, y.low, 0, false),
                   isa_operate(opcode, x.high, y.high, 0, false)};
}

Fixed fixed_min(Alu *alu, Fixed x, Fixed y) {
    return extreme(alu, ISA_VMIN, x, y);
}

Fixed fixed_max(Alu *alu, Fixed x, Fixed y) {
    return extreme(alu, ISA_VMAX, x, y);
}

Fixed fixed_clamp(Alu *alu, Fixed x, double low, double high) {
    return fixed_min(alu, fixed_max(alu, x, fixed_constant(low)), fixed_constant(high));
}

Fixed fixed_less(Alu *alu, Fixed x, Fixed y) {
    if (fixed_greatest(x) < fixed_least(y) || fixed_least(x) >= fixed_greatest(y))
        return fixed_constant(fixed_greatest(x) < fixed_least(y));
    align(alu, &x, &y);
    return fixed_integer(alu_binary(alu, ISA_VSLT, x.value, y.value), 0, 1);
}

Fixed fixed_equal(Alu *alu, Fixed x, Fixed y) {
    double slack = fabs(fixed_is_constant(x) ? y.scale : x.scale);
    if (fixed_greatest(x) + slack < fixed_least(y) || fixed_greatest(y) + slack < fixed_least(x))
        return fixed_constant(0);
    align(alu, &x, &y);
    return fixed_integer(alu_binary(alu, ISA_VSEQ, x.value, y.value), 0, 1);
}

Fixed fixed_select(Alu *alu, Fixed condition, Fixed if_true, Fixed if_false) {
    if (fixed_is_constant(condition))
        return fixed_least(condition) != 0 ? if_true : if_false;
    condition = fixed_without_offset(alu, condition);
    align(alu, &if_true, &if_false);
    return (Fixed){alu_select(alu, ISA_VPEQ, condition.value, value_constant(0), if_false.value,
                              if_true.value),
                   if_true.scale, if_true.offset, MIN(if_true.low, if_false.low),
                   MAX(if_true.high, if_false.high)};
}
