/* Functions of Fixed numbers, built on the array's root, logarithm, power of two and sine. */
#include "compiler/arithmetic/fixed.h"

#include "compiler/arithmetic/whole.h"
#include "isa/excess.h"

enum {
    WORD_BITS = 32,
    MAGNITUDE_BITS = 31,
    ROOT_SHIFT = 30,
    MAX_EXP_SHIFT = 63,
    MAX_MULTIPLIED_POWER = 8,
};

static const double LOG_STEP = 1.0 / (1 << ISA_LOG_FRACTION_BITS);

/* The least number of bits that a magnitude stays below. */
static int bits_for(double magnitude) {
    int exponent = 0;
    frexp(magnitude, &exponent);
    return exponent;
}

/* Applies an operation that never falls as its argument rises, so the bounds go with it. A power is
 * watched for outgrowing its word, and a root or logarithm for a negative argument. */
static Fixed rising(Alu *alu, IsaOpcode opcode, Fixed x, int shift, double scale) {
    Watch watch =
        opcode == ISA_VEXP
            ? fixed_word_watch(alu, scale, 0, isa_unclamped(opcode, 0, x.high, shift))
            : watch_within_reach(subject_watch(alu->subject, x.scale, 0, INT32_MAX), x.low, 0);
    return (Fixed){alu_watched(alu, opcode, (Value){0}, x.value, shift, watch), scale, 0,
                   isa_operate(opcode, 0, x.low, shift, false),
                   isa_operate(opcode, 0, x.high, shift, false)};
}

Fixed fixed_sqrt(Alu *alu, Fixed x) {
    x = fixed_plain(alu, x);
    return rising(alu, ISA_VSQRT, x, ROOT_SHIFT, sqrt(ldexp(x.scale, -ROOT_SHIFT)));
}

Fixed fixed_exp(Alu *alu, Fixed x, double limit) {
    const double widest_bits = 200; /* beyond every float */
    Fixed power = fixed_affine(x, 1 / G_LN2, 0);
    double top = fmin(fmax(fmin(fixed_greatest(power), log2(limit)), -widest_bits), widest_bits);
    int bits = (int)floor(top) + 1;
    int shift = MAGNITUDE_BITS - bits;
    if (shift < 0 || shift > MAX_EXP_SHIFT) {
        power = fixed_affine(power, 1, shift);
        shift = 0;
    }
    return rising(alu, ISA_VEXP, fixed_at_scale(alu, power, LOG_STEP), shift,
                  ldexp(1, bits - MAGNITUDE_BITS));
}

Fixed fixed_log(Alu *alu, Fixed x) {
    x = fixed_plain(alu, x);
    return fixed_affine(rising(alu, ISA_VLOG, x, 0, G_LN2 * LOG_STEP), 1, log(x.scale));
}

/* Whole turns are shifted out of the word. */
static Fixed trigonometric(Alu *alu, IsaOpcode opcode, Fixed x) {
    Fixed turns = fixed_affine(x, 1 / (2 * G_PI), 0);
    int whole_bits = CLAMP(bits_for(fixed_magnitude(turns)) + 1, 0, MAGNITUDE_BITS);
    Value angle = fixed_at_scale(alu, turns, ldexp(1, whole_bits - WORD_BITS)).value;
    if (whole_bits)
        angle = alu_with(alu, ISA_VSLL, angle, whole_bits);
    return (Fixed){alu_unary(alu, opcode, angle, 0), 1.0 / ISA_ONE, 0, -ISA_ONE, ISA_ONE};
}

Fixed fixed_sin(Alu *alu, Fixed x) {
    return trigonometric(alu, ISA_VSIN, x);
}

Fixed fixed_cos(Alu *alu, Fixed x) {
    return trigonometric(alu, ISA_VCOS, x);
}

/* exp(-|x|), which cannot overflow. */
static Fixed decay(Alu *alu, Fixed x) {
    return fixed_exp(alu, fixed_affine(fixed_abs(alu, x), -1, 0), 1);
}

/* Gives `magnitude` the sign of `x`, which is plain. */
static Fixed with_sign_of(Alu *alu, Fixed magnitude, Fixed x) {
    magnitude = fixed_without_offset(alu, magnitude);
    int32_t bound = (int32_t)fmin(fixed_word_magnitude(magnitude), INT32_MAX);
    Value negated = alu_with(alu, ISA_VFMUL, magnitude.value, -1);
    return (Fixed){alu_select(alu, ISA_VPLT, x.value, value_constant(0), negated, magnitude.value),
                   magnitude.scale, 0, -bound, bound};
}

/* With e = exp(-|x|) it is 1 / (1 + e) above zero, and e / (1 + e) below. */
Fixed fixed_sigmoid(Alu *alu, Fixed x) {
    const int bits = 29;
    const int32_t one = 1 << bits;
    x = fixed_plain(alu, x);
    Fixed power = fixed_affine(fixed_abs(alu, x), -1 / G_LN2, 0);
    Value small = alu_unary(alu, ISA_VEXP, fixed_at_scale(alu, power, LOG_STEP).value, bits);
    Value dividend =
        alu_select(alu, ISA_VPLT, x.value, value_constant(0), small, value_constant(one));
    Value divisor = alu_with(alu, ISA_VADD, small, one);
    return (Fixed){alu_shifted(alu, ISA_VDIV, dividend, divisor, bits), 1.0 / one, 0, 0, one};
}

Fixed fixed_tanh(Alu *alu, Fixed x) {
    return fixed_affine(fixed_sigmoid(alu, fixed_affine(x, 2, 0)), 2, -1);
}

/* 1 - exp(-p(|x|)), where p is a minimax fit on [0, 4] that leaves an error of 6e-7. */
Fixed fixed_erf(Alu *alu, Fixed x) {
    static const double coefficients[] = {0.00204076758, -0.0205103657, 0.103047281, 0.636662132,
                                          1.12836668};
    const double reach = 4;
    const int bits = 26;
    x = fixed_plain(alu, x);
    Fixed near = fixed_at_scale(alu, fixed_abs(alu, x), ldexp(1, -bits));
    Value argument = fixed_clamp_word(alu, near, 0, (int32_t)ldexp(reach, bits)).value;
    Value sum = value_constant(0);
    for (size_t index = 0; index < G_N_ELEMENTS(coefficients); index++) {
        sum = alu_with(alu, ISA_VADD, sum, (int32_t)lround(ldexp(coefficients[index], bits)));
        sum = alu_shifted(alu, ISA_VFMUL, sum, argument, bits);
    }
    Fixed tail = fixed_exp(alu, (Fixed){sum, -ldexp(1, -bits), 0, 0, INT32_MAX}, 1);
    return with_sign_of(alu, fixed_affine(tail, -1, 1), x);
}

Fixed fixed_softplus(Alu *alu, Fixed x) {
    x = fixed_plain(alu, x);
    Fixed excess = fixed_log(alu, fixed_affine(decay(alu, x), 1, 1));
    excess = fixed_without_offset(alu, excess);
    return fixed_add(alu, fixed_max(alu, x, fixed_constant(0)), excess);
}

typedef enum { ROUND_DOWN, ROUND_UP, ROUND_TO_EVEN, ROUND_TO_ZERO } Direction;

static Value rounding_addend(Alu *alu, Value word, int bits, Direction rounding) {
    int32_t almost_one = (1 << bits) - 1;
    if (rounding == ROUND_TO_ZERO)
        return alu_with(alu, ISA_VAND, alu_with(alu, ISA_VSRA, word, MAGNITUDE_BITS), almost_one);
    if (rounding == ROUND_UP)
        return value_constant(almost_one);
    Value odd = alu_with(alu, ISA_VAND, alu_with(alu, ISA_VSRA, word, bits), 1);
    return alu_with(alu, ISA_VADD, odd, almost_one / 2);
}

/* x is first rounded to about as many bits as a float has, so that 6 * (1 / 3) floors to 2. */
static Fixed rounded(Alu *alu, Fixed x, Direction rounding) {
    const int float_bits = 22;
    const int least_fraction_bits = 10;
    const int32_t room = 1 << 30;
    if (x.scale == round(x.scale) && x.offset == round(x.offset))
        return x;
    int whole_bits = MAX(bits_for(fixed_magnitude(x)), 0);
    /* With such steps the direction cannot be told, and no bit can be spared for it. */
    if (whole_bits >= MAGNITUDE_BITS - 1 && fabs(x.scale) >= 1)
        return whole_of(alu, x);
    int bits = CLAMP(MAX(float_bits - whole_bits, least_fraction_bits), 1, MAX(30 - whole_bits, 1));
    x = fixed_saturate_word(alu, fixed_at_scale(alu, x, ldexp(1, -bits)), -room, room);
    Value word = x.value;
    if (rounding != ROUND_DOWN)
        word = alu_binary(alu, ISA_VADD, word, rounding_addend(alu, word, bits, rounding));
    return fixed_integer(alu_with(alu, ISA_VSRA, word, bits), x.low >> bits, (x.high >> bits) + 1);
}

Fixed fixed_floor(Alu *alu, Fixed x) {
    return rounded(alu, x, ROUND_DOWN);
}

Fixed fixed_ceil(Alu *alu, Fixed x) {
    return rounded(alu, x, ROUND_UP);
}

Fixed fixed_round(Alu *alu, Fixed x) {
    return rounded(alu, x, ROUND_TO_EVEN);
}

Fixed fixed_truncate(Alu *alu, Fixed x) {
    return rounded(alu, x, ROUND_TO_ZERO);
}

static Fixed multiplied_power(Alu *alu, Fixed x, int power, double limit) {
    if (power <= 1)
        return power ? x : fixed_constant(1);
    int half = power / 2;
    Fixed root = multiplied_power(alu, x, half, pow(limit, (double)half / power));
    Fixed square = fixed_multiply(alu, root, root, pow(limit, 2.0 * half / power));
    return power % 2 ? fixed_multiply(alu, square, x, limit) : square;
}

/* |x|^y by logarithms, then 0 where x is 0 and y positive, and negative where x is and y is odd. */
static Fixed general_power(Alu *alu, Fixed x, Fixed y, double limit) {
    const double widest_exponent = 128;
    Fixed zero = fixed_constant(0);
    x = fixed_plain(alu, x);
    /* Beyond the widest, the power vanishes or is seen to saturate. */
    Subject subject = alu->subject;
    alu->subject = (Subject){0};
    Fixed exponent = fixed_multiply(alu, fixed_log(alu, fixed_abs(alu, x)), y, widest_exponent);
    alu->subject = subject;
    Fixed positive = fixed_less(alu, zero, y);
    Fixed vanishes = fixed_min(alu, fixed_equal(alu, x, zero), positive);
    Fixed magnitude = fixed_select(alu, vanishes, zero, fixed_exp(alu, exponent, limit));
    Value odd = alu_with(alu, ISA_VAND, fixed_at_scale(alu, y, 1).value, 1);
    if (x.low >= 0 || (fixed_is_constant(y) && fabs(fmod(fixed_least(y), 2)) != 1))
        return magnitude;
    x.value = alu_binary(alu, ISA_VMUL, x.value, odd);
    return with_sign_of(alu, magnitude, x);
}

Fixed fixed_pow(Alu *alu, Fixed x, Fixed y, double limit) {
    double power = fixed_is_constant(y) ? fixed_least(y) : NAN;
    if (power == round(power) && power >= 0 && power <= MAX_MULTIPLIED_POWER)
        return multiplied_power(alu, x, (int)power, limit);
    if (power == 0.5)
        return fixed_sqrt(alu, x);
    if (power == -1 || power == -0.5)
        return fixed_divide(alu, fixed_constant(1), power == -1 ? x : fixed_sqrt(alu, x), limit);
    return general_power(alu, x, y, limit);
}

/* The divisor is shifted to fill its word, so its reciprocal has 30 bits however small it is. */
Fixed fixed_divide_by_reciprocal(Alu *alu, Fixed x, Fixed y, double limit) {
    const int unit_bits = 30, reciprocal_bits = 2 * unit_bits;
    if (fixed_is_constant(x) || fixed_is_constant(y))
        return fixed_divide(alu, x, y, limit);
    x = fixed_without_offset(alu, x);
    y = fixed_without_offset(alu, y);
    Value unsigned_bits = y.low >= 0 ? y.value
                                     : alu_binary(alu, ISA_VXOR, y.value,
                                                  alu_with(alu, ISA_VSRA, y.value, MAGNITUDE_BITS));
    Value spare = alu_with(alu, ISA_VADD, alu_unary(alu, ISA_VCLZ, unsigned_bits, 0), -1);
    spare = alu_with(alu, ISA_VMIN, spare, unit_bits);
    Value reciprocal =
        alu_shifted(alu, ISA_VDIV, value_constant(1 << (reciprocal_bits - MAGNITUDE_BITS)),
                    alu_binary(alu, ISA_VSLL, y.value, spare), MAGNITUDE_BITS);
    Value power = alu_binary(alu, ISA_VSLL, value_constant(1), spare);

    double ratio = x.scale / y.scale;
    double most = fixed_word_magnitude(x) / fmax(fmax(y.low, -(double)y.high), 0.5);
    int first_shift = bits_for(fixed_word_magnitude(x));
    int fraction_bits = MAGNITUDE_BITS - bits_for(fmin(most, limit / fabs(ratio)));
    int second_shift = CLAMP(reciprocal_bits - first_shift - fraction_bits, 0, MAX_EXP_SHIFT);
    fraction_bits = reciprocal_bits - first_shift - second_shift;
    double scale = ldexp(ratio, -fraction_bits), reach = ldexp(most, fraction_bits);
    Value mantissa = alu_shifted(alu, ISA_VFMUL, x.value, reciprocal, first_shift);
    Watch watch = fixed_word_watch(alu, scale, -reach, reach);
    return (Fixed){alu_watched(alu, ISA_VFMUL, mantissa, power, second_shift, watch), scale, 0,
                   x.low >= 0 && y.low >= 0 ? 0 : INT32_MIN, INT32_MAX};
}

/* Two multiplies, of which one is by 1: they round and saturate as shifts would not, and a loop
 * over a row with one exponent works out their factors only once. */
Fixed fixed_ldexp(Alu *alu, Fixed x, Fixed exponent, double limit) {
    const int32_t widest = 1000;
    const int unit_bits = 30;
    if (fixed_is_constant(exponent))
        return fixed_affine(x, exp2(fixed_least(exponent)), 0);
    if (fixed_magnitude(x) == 0)
        return x;
    x = fixed_without_offset(alu, x);
    exponent = fixed_clamp_word(alu, fixed_at_scale(alu, exponent, 1), -widest, widest);
    double greatest = fmin(ldexp(fixed_magnitude(x), MIN(exponent.high, widest / 2)), limit);
    int gained = bits_for(greatest / fabs(x.scale)) - MAGNITUDE_BITS;
    Fixed left = fixed_at_scale(alu, fixed_affine(exponent, 1, -gained), 1);

    Value word = x.value;
    if (left.high > 0) {
        Value bits = fixed_clamp_word(alu, left, 0, unit_bits).value;
        double factor = ldexp(1, MIN(left.high, unit_bits));
        word = alu_watched(
            alu, ISA_VFMUL, word, alu_binary(alu, ISA_VSLL, value_constant(1), bits), 0,
            fixed_word_watch(alu, ldexp(x.scale, gained), x.low * factor, x.high * factor));
    }
    if (left.low < 0) {
        Value bits = alu_binary(alu, ISA_VSUB, value_constant(0),
                                fixed_clamp_word(alu, left, INT32_MIN, 0).value);
        Value factor = alu_binary(alu, ISA_VSRL, value_constant(1 << unit_bits), bits);
        word = alu_shifted(alu, ISA_VFMUL, word, factor, unit_bits);
    }
    return (Fixed){word, ldexp(x.scale, gained), 0, x.low < 0 ? INT32_MIN : 0,
                   x.high > 0 ? INT32_MAX : 0};
}

Fixed fixed_exponent(Alu *alu, Fixed x, double step) {
    x = fixed_plain(alu, fixed_abs(alu, x));
    int scale_bits = bits_for(x.scale) - 1;
    if (x.scale != ldexp(1, scale_bits)) {
        scale_bits = bits_for(fixed_magnitude(x)) - MAGNITUDE_BITS;
        x = fixed_at_scale(alu, x, ldexp(1, scale_bits));
    }
    int32_t least = (int32_t)fmin(fmax(floor(step / x.scale), 1), INT32_MAX);
    x = fixed_clamp_word(alu, x, least, INT32_MAX);
    return (Fixed){alu_unary(alu, ISA_VCLZ, x.value, 0), -1, WORD_BITS + scale_bits,
                   isa_count_leading_zeros(x.high), isa_count_leading_zeros(x.low)};
}
