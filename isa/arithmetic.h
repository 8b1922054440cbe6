/* What each array operation computes for one PE, in integer arithmetic. These functions are the
 * definition: the simulator's back ends must match them bit for bit, and the compiler may call them
 * to know exactly what the device will get. */
#ifndef ISA_ARITHMETIC_H
#define ISA_ARITHMETIC_H

#include "isa/instruction.h"

#include <math.h>

static inline int32_t isa_clamp(int64_t value, int32_t low, int32_t high) {
    int64_t raised = value < low ? low : value;
    return (int32_t)(raised > high ? high : raised);
}

static inline int32_t isa_saturate(int64_t value) {
    return isa_clamp(value, INT32_MIN, INT32_MAX);
}

/* value / 2^shift, rounded half up, for a shift of 0 to 63. */
static inline int64_t isa_round_shift(int64_t value, int shift) {
    return shift ? ((value >> (shift - 1)) + 1) >> 1 : value;
}

/* The same, with halves rounded to the even neighbour. */
static inline int64_t isa_round_shift_to_even(int64_t value, int shift) {
    bool is_half = shift && (uint64_t)value << (64 - shift) == UINT64_C(1) << 63;
    return isa_round_shift(value, shift) & ~(int64_t)is_half;
}

/* The little-endian element of `type` at `bytes`, widened. */
static inline int32_t isa_load_element(const uint8_t *bytes, GpnpuType type) {
    switch (type) {
    case GPNPU_I8: return (int8_t)bytes[0];
    case GPNPU_U8: return bytes[0];
    case GPNPU_I16: return (int16_t)(bytes[0] | bytes[1] << 8);
    case GPNPU_U16: return bytes[0] | bytes[1] << 8;
    default: return (int32_t)(bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24);
    }
}

static inline void isa_store_element(uint8_t *bytes, GpnpuType type, int32_t value) {
    uint32_t bits = GUINT32_TO_LE((uint32_t)value);
    switch (gpnpu_type_bytes(type)) { /* a copy of a constant size is one store on the host */
    case 1: memcpy(bytes, &bits, 1); break;
    case 2: memcpy(bytes, &bits, 2); break;
    default: memcpy(bytes, &bits, 4); break;
    }
}

static inline int32_t isa_add(int32_t a, int32_t b) {
    return (int32_t)((uint32_t)a + (uint32_t)b);
}

static inline int32_t isa_subtract(int32_t a, int32_t b) {
    return (int32_t)((uint32_t)a - (uint32_t)b);
}

static inline int32_t isa_multiply(int32_t a, int32_t b) {
    return (int32_t)((uint32_t)a * (uint32_t)b);
}

static inline int32_t isa_shift_left(int32_t a, int32_t b) {
    return (uint32_t)b < 32 ? (int32_t)((uint32_t)a << b) : 0;
}

static inline int32_t isa_shift_right_logical(int32_t a, int32_t b) {
    return (uint32_t)b < 32 ? (int32_t)((uint32_t)a >> b) : 0;
}

static inline int32_t isa_shift_right_arithmetic(int32_t a, int32_t b) {
    return a >> ((uint32_t)b < 32 ? b : 31);
}

static inline int32_t isa_count_leading_zeros(int32_t b) {
    return b ? __builtin_clz((uint32_t)b) : 32;
}

static inline int32_t isa_fixed_multiply(int32_t a, int32_t b, int shift) {
    return isa_saturate(isa_round_shift((int64_t)a * b, shift));
}

/* Division by zero saturates with the sign of a, and 0 / 0 is 0. */
static inline int32_t isa_divide(int32_t a, int32_t b, int shift) {
    int64_t dividend = a * (INT64_C(1) << shift);
    return isa_saturate(b ? dividend / b : a * (INT64_C(1) << 31));
}

static inline int32_t isa_square_root(int32_t b, int shift) {
    int64_t square = (int64_t)(b > 0 ? b : 0) << shift;
    /* The host's root is only a first guess: the loops make it the exact floor. */
    int64_t root = (int64_t)sqrt((double)square);
    while (root * root > square)
        root--;
    while ((root + 1) * (root + 1) <= square)
        root++;
    return (int32_t)root;
}

/* The series below work in Q30. */
#define ISA_ONE (INT64_C(1) << 30)

static inline int64_t isa_times(int64_t first_q30, int64_t second_q30) {
    return isa_round_shift(first_q30 * second_q30, 30);
}

/* With b = m * 2^e and m near 1, ln m = 2 atanh((m - 1) / (m + 1)), whose series is short. */
static inline int32_t isa_log2(int32_t b) {
    const int64_t root_two = 1518500250;
    const int64_t two_over_ln2 = 3098164009;
    int64_t value = b > 1 ? b : 1;
    int exponent = 31 - isa_count_leading_zeros((int32_t)value);
    int64_t mantissa = value << (30 - exponent);
    int64_t unit = ISA_ONE;
    if (mantissa > root_two) {
        unit *= 2;
        exponent++;
    }
    int64_t ratio = (mantissa - unit) * ISA_ONE / (mantissa + unit);
    int64_t square = isa_times(ratio, ratio);
    int64_t series = 0;
    for (int power = 9; power >= 1; power -= 2)
        series = ISA_ONE / power + isa_times(series, square);
    int64_t logarithm = exponent * ISA_ONE + isa_times(isa_times(series, ratio), two_over_ln2);
    return (int32_t)isa_round_shift(logarithm, 30 - ISA_LOG_FRACTION_BITS);
}

/* The nearest whole power is a shift, and Taylor's series gives the rest. */
static inline int32_t isa_exp2(int32_t b, int shift) {
    const int64_t ln2 = 744261118;
    int64_t whole = isa_round_shift(b, ISA_LOG_FRACTION_BITS);
    int64_t fraction = b - whole * (1 << ISA_LOG_FRACTION_BITS);
    int64_t argument = isa_round_shift(fraction * ln2, ISA_LOG_FRACTION_BITS);
    int64_t series = ISA_ONE;
    for (int power = 8; power >= 1; power--)
        series = ISA_ONE + isa_times(series, argument) / power;
    int64_t exponent = whole + shift - 30;
    if (exponent >= 0)
        return exponent > 1 ? INT32_MAX : isa_saturate(series << exponent);
    return exponent < -62 ? 0 : (int32_t)isa_round_shift(series, (int)-exponent);
}

/* Folds the angle into a quarter turn either side of zero, then sums Taylor's series. */
static inline int32_t isa_sine(int32_t b) {
    const int64_t half_pi = 1686629713;
    int64_t quarters = b;
    if (quarters > ISA_ONE || quarters < -ISA_ONE)
        quarters = (b > 0 ? 2 : -2) * ISA_ONE - quarters;
    int64_t radians = isa_times(quarters < 0 ? -quarters : quarters, half_pi);
    int64_t square = isa_times(radians, radians);
    int64_t series = ISA_ONE;
    for (int64_t power = 15; power >= 3; power -= 2)
        series = ISA_ONE - isa_times(series, square) / (power * (power - 1));
    int32_t magnitude = isa_clamp(isa_times(series, radians), 0, ISA_ONE);
    return quarters < 0 ? -magnitude : magnitude;
}

static inline int32_t isa_cosine(int32_t b) {
    return isa_sine(isa_add(b, ISA_ONE));
}

/* How a vrq ends. For vrq.wide the bounds are INT32_MIN and INT32_MAX. Where they cross, `high`
 * wins. */
typedef struct {
    int32_t low, high;
    int32_t to_even; /* a bool would stall the host wherever this is passed by value */
} IsaRounding;

static inline int64_t isa_requantise_unclamped(int32_t a, const IsaRequantiser *by, bool to_even) {
    int64_t product = (int64_t)isa_add(a, by->bias) * by->multiplier;
    int shift = by->shift & 63;
    return (to_even ? isa_round_shift_to_even(product, shift) : isa_round_shift(product, shift)) +
           by->offset;
}

static inline int32_t isa_requantise(int32_t a, const IsaRequantiser *by, IsaRounding rounding) {
    return isa_clamp(isa_requantise_unclamped(a, by, rounding.to_even), rounding.low,
                     rounding.high);
}

/* Any operation from vadd to vcos. For vplt and vpeq the result is the new predicate. */
static inline int32_t isa_operate(IsaOpcode opcode, int32_t a, int32_t b, int shift,
                                  bool predicate) {
    switch (opcode) {
    case ISA_VADD: return isa_add(a, b);
    case ISA_VSUB: return isa_subtract(a, b);
    case ISA_VAND: return a & b;
    case ISA_VOR: return a | b;
    case ISA_VXOR: return a ^ b;
    case ISA_VMIN: return a < b ? a : b;
    case ISA_VMAX: return a > b ? a : b;
    case ISA_VSLL: return isa_shift_left(a, b);
    case ISA_VSRL: return isa_shift_right_logical(a, b);
    case ISA_VSRA: return isa_shift_right_arithmetic(a, b);
    case ISA_VSLT:
    case ISA_VPLT: return a < b;
    case ISA_VSEQ:
    case ISA_VPEQ: return a == b;
    case ISA_VSEL: return predicate ? a : b;
    case ISA_VMUL: return isa_multiply(a, b);
    case ISA_VFMUL: return isa_fixed_multiply(a, b, shift);
    case ISA_VDIV: return isa_divide(a, b, shift);
    case ISA_VCLZ: return isa_count_leading_zeros(b);
    case ISA_VSQRT: return isa_square_root(b, shift);
    case ISA_VLOG: return isa_log2(b);
    case ISA_VEXP: return isa_exp2(b, shift);
    case ISA_VSIN: return isa_sine(b);
    case ISA_VCOS: return isa_cosine(b);
    default: return b; /* vmov */
    }
}

#endif
