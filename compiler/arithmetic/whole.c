/* The words are the numbers themselves, so nothing is rounded, and bounds only say what to watch.
 */
#include "compiler/arithmetic/whole.h"

#include "isa/excess.h"

bool fixed_fits_word(Fixed x) {
    return fixed_least(x) >= INT32_MIN && fixed_greatest(x) <= INT32_MAX;
}

bool node_is_whole(const Node *node) {
    return node->integral && fixed_fits_word(fixed_stored((Value){0}, &node->format));
}

static Fixed whole_constant(int32_t word) {
    return fixed_integer(value_constant(word), word, word);
}

Fixed whole_of(Alu *alu, Fixed x) {
    const GpnpuFormat word = gpnpu_format_plain(GPNPU_I32, 1);
    if (!fixed_is_constant(x) && fixed_fits_word(x))
        return fixed_at_scale(alu, x, 1);
    return fixed_in_format(alu, x, &word);
}

/* A vadd, vsub or vfmul, whose extremes lie at the corners of its operands' bounds. */
static Fixed monotonic(Alu *alu, IsaOpcode opcode, Fixed x, Fixed y) {
    double least = INFINITY, greatest = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        double result =
            isa_unclamped(opcode, corner & 1 ? x.low : x.high, corner & 2 ? y.low : y.high, 0);
        least = fmin(least, result);
        greatest = fmax(greatest, result);
    }
    /* A sum that wraps is at neither end, so it is never harmless. */
    bool wraps = isa_wraps(opcode) && (least < INT32_MIN || greatest > INT32_MAX);
    Subject subject = wraps ? (Subject){alu->subject.node, true, true} : alu->subject;
    Watch watch =
        watch_within_reach(subject_watch(subject, 1, INT32_MIN, INT32_MAX), least, greatest);
    return fixed_integer(alu_watched(alu, opcode, x.value, y.value, 0, watch),
                         wraps ? INT32_MIN : isa_saturate((int64_t)least),
                         wraps ? INT32_MAX : isa_saturate((int64_t)greatest));
}

static Fixed extreme(Alu *alu, IsaOpcode opcode, Fixed x, Fixed y) {
    if (x.high <= y.low || y.high <= x.low)
        return (x.high <= y.low) == (opcode == ISA_VMIN) ? x : y;
    return fixed_integer(alu_binary(alu, opcode, x.value, y.value),
                         isa_operate(opcode, x.low, y.low, 0, false),
                         isa_operate(opcode, x.high, y.high, 0, false));
}

static Fixed magnitude_of(Alu *alu, Fixed x) {
    if (x.low >= 0)
        return x;
    Fixed magnitude = extreme(alu, ISA_VMAX, x, monotonic(alu, ISA_VFMUL, x, whole_constant(-1)));
    magnitude.low = MAX(magnitude.low, 0);
    return magnitude;
}

/* As the device takes 0 / 0 to be 0, this makes both quotient and remainder 0 where y is. */
static Value dividend_of(Alu *alu, Fixed x, Fixed y) {
    if (y.low > 0 || y.high < 0)
        return x.value;
    return alu_select(alu, ISA_VPEQ, y.value, value_constant(0), value_constant(0), x.value);
}

static Fixed quotient_of(Alu *alu, Fixed x, Fixed y) {
    double most = fixed_word_magnitude(x) / fmax(fmax(y.low, -(double)y.high), 1);
    double greatest = y.low < 0 ? most : fmin(fmax(x.high, 0), most);
    Watch watch =
        watch_within_reach(subject_watch(alu->subject, 1, INT32_MIN, INT32_MAX), 0, greatest);
    return fixed_integer(alu_watched(alu, ISA_VDIV, dividend_of(alu, x, y), y.value, 0, watch),
                         x.low < 0 || y.low < 0 ? (int32_t)-most : 0,
                         isa_saturate((int64_t)greatest));
}

/* It divides by |y|, since INT32_MIN / -1 does not fit. That -INT32_MIN wraps does no harm. */
static Fixed remainder_of(Alu *alu, Fixed x, Fixed y) {
    Value dividend = dividend_of(alu, x, y), divisor = y.value;
    if (y.low < 0)
        divisor = alu_binary(alu, ISA_VMAX, divisor,
                             alu_binary(alu, ISA_VSUB, value_constant(0), divisor));
    Value multiple =
        alu_binary(alu, ISA_VMUL, alu_binary(alu, ISA_VDIV, dividend, divisor), divisor);
    int32_t most = (int32_t)fmax(fixed_word_magnitude(y) - 1, 0);
    return fixed_integer(alu_binary(alu, ISA_VSUB, dividend, multiple), CLAMP(x.low, -most, 0),
                         CLAMP(x.high, 0, most));
}

static Fixed unless_zero(Alu *alu, Value test, Fixed x, Fixed otherwise) {
    return fixed_integer(
        alu_select(alu, ISA_VPEQ, test, value_constant(0), otherwise.value, x.value),
        MIN(x.low, otherwise.low), MAX(x.high, otherwise.high));
}

/* By squaring, over the exponent's six lowest bits. Beyond those only 0, 1 and -1 have a power that
 * fits, for which its last bit is enough. A negative power of any other base rounds to 0. */
static Fixed power_of(Alu *alu, Fixed x, Fixed y) {
    const int32_t widest = 32;
    const Fixed one = whole_constant(1);
    if (y.low < 0) {
        Value small = fixed_clamp_word(alu, x, -1, 1).value;
        small = alu_select(alu, ISA_VPEQ, x.value, small, small, value_constant(0));
        x = fixed_integer(alu_select(alu, ISA_VPLT, y.value, value_constant(0), small, x.value),
                          MIN(x.low, 0), MAX(x.high, 0));
    }
    Value bits = y.value;
    if (y.low < 0 || y.high > widest) {
        Value far = alu_with(alu, ISA_VOR, alu_with(alu, ISA_VAND, bits, 1), widest);
        bits = alu_select(alu, ISA_VPEQ, alu_with(alu, ISA_VAND, bits, -widest), value_constant(0),
                          bits, far);
    }
    Fixed power = unless_zero(alu, alu_with(alu, ISA_VAND, bits, 1), x, one);
    for (int32_t bit = 2; bit <= (y.low < 0 ? widest : MIN(y.high, widest)); bit *= 2) {
        /* A square that is not needed must not saturate. */
        x = unless_zero(alu, alu_with(alu, ISA_VAND, bits, -bit), x, one);
        x = monotonic(alu, ISA_VFMUL, x, x);
        power = monotonic(alu, ISA_VFMUL, power,
                          unless_zero(alu, alu_with(alu, ISA_VAND, bits, bit), x, one));
    }
    return power;
}

bool whole_has_function(MapFunction function) {
    switch (function) {
    case MAP_NEG:
    case MAP_ABS:
    case MAP_ADD:
    case MAP_SUB:
    case MAP_MUL:
    case MAP_QUOTIENT:
    case MAP_REMAINDER:
    case MAP_MIN:
    case MAP_MAX:
    case MAP_LESS:
    case MAP_EQUAL:
    case MAP_SELECT: return true;
    default: return false;
    }
}

static Fixed selected(Alu *alu, Fixed condition, Fixed if_true, Fixed if_false) {
    if (fixed_is_constant(condition))
        return fixed_least(condition) != 0 ? if_true : if_false;
    return unless_zero(alu, fixed_without_offset(alu, condition).value, if_true, if_false);
}

Fixed whole_apply(Alu *alu, MapFunction function, Fixed x, Fixed y, Fixed z) {
    x = function == MAP_SELECT ? x : whole_of(alu, x);
    y = whole_of(alu, y);
    switch (function) {
    case MAP_NEG: return monotonic(alu, ISA_VSUB, whole_constant(0), x);
    case MAP_ABS: return magnitude_of(alu, x);
    case MAP_ADD: return monotonic(alu, ISA_VADD, x, y);
    case MAP_SUB: return monotonic(alu, ISA_VSUB, x, y);
    case MAP_MUL: return monotonic(alu, ISA_VFMUL, x, y);
    case MAP_QUOTIENT: return quotient_of(alu, x, y);
    case MAP_REMAINDER: return remainder_of(alu, x, y);
    case MAP_POW: return power_of(alu, x, y);
    case MAP_MIN: return extreme(alu, ISA_VMIN, x, y);
    case MAP_MAX: return extreme(alu, ISA_VMAX, x, y);
    case MAP_LESS: return fixed_integer(alu_binary(alu, ISA_VSLT, x.value, y.value), 0, 1);
    case MAP_EQUAL: return fixed_integer(alu_binary(alu, ISA_VSEQ, x.value, y.value), 0, 1);
    default: return selected(alu, x, y, whole_of(alu, z));
    }
}

Value gather_row(Alu *alu, const Node *node, Value index, bool watched) {
    GpnpuFormat rows = {GPNPU_I32, 1, 0, 0, (int32_t)node->inputs[0]->shape.extents[0] - 1};
    alu->subject = (Subject){node, watched, watched};
    return fixed_in_format(alu, fixed_stored(index, &node->inputs[1]->format), &rows).value;
}
