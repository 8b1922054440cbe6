/* Loads, stores and ALU operations of the vector back ends. The 16-cycle operations are rare, and
 * are left to the plain back end. */
#ifndef SIM_LANES_VECTOR_ALU_H
#define SIM_LANES_VECTOR_ALU_H

#include "sim/lanes/vector.h"

static TARGET void splat(Row *d, int32_t value) {
    EACH_VECTOR (i)
        AT(d, i) = broadcast(value);
}

static TARGET void load(Row *d, const Row *memory, int offset, GpnpuType type) {
    EACH_VECTOR (i)
        AT(d, i) = load_elements(memory, offset, type, i);
}

static TARGET void look_up(Row *d, const Row *memory, const Row *offsets, GpnpuType type) {
    Vector unused_bits = broadcast(32 - 8 * gpnpu_type_bytes(type));
    EACH_VECTOR (i) {
        Vector first_bit = (AT(offsets, i) & 3) * 8;
        Vector words = (AT(offsets, i) >> 2) * LANES + word_numbers() + i * VECTOR_WORDS;
        Vector bits = shift_right_logical(gather_words(memory[0].lane, words), first_bit);
        if (nonzero_words(first_bit > unused_bits))
            bits |= shift_left(gather_words(memory[1].lane, words), 32 - first_bit);
        bits = shift_left(bits, unused_bits);
        AT(d, i) =
            element_is_signed(type) ? bits >> unused_bits : shift_right_logical(bits, unused_bits);
    }
}

static TARGET void extremes(const Row *a, int32_t *least, int32_t *greatest) {
    Vector low = AT(a, 0), high = low;
    EACH_VECTOR (i) {
        low = minimum(low, AT(a, i));
        high = maximum(high, AT(a, i));
    }
    int32_t lowest = *least, highest = *greatest;
    for (int i = 0; i < VECTOR_WORDS; i++) {
        lowest = MIN(lowest, low[i]);
        highest = MAX(highest, high[i]);
    }
    *least = lowest;
    *greatest = highest;
}

static TARGET void store(Row *memory, int offset, GpnpuType type, const Row *value) {
    Row *row = &memory[offset >> 2];
    int first_bit = (offset & 3) * 8;
    uint64_t bits = ((UINT64_C(1) << 8 * gpnpu_type_bytes(type)) - 1) << first_bit;
    EACH_VECTOR (i)
        AT(row, i) = blend(broadcast((int32_t)bits), shift_left(AT(value, i), broadcast(first_bit)),
                           AT(row, i));
    if (bits >> 32) {
        EACH_VECTOR (i)
            AT(row + 1, i) =
                blend(broadcast((int32_t)(bits >> 32)),
                      shift_right_logical(AT(value, i), broadcast(32 - first_bit)), AT(row + 1, i));
    }
}

static TARGET void select_rows(Row *d, const Row *predicate, const Row *a, const Row *b) {
    EACH_VECTOR (i)
        AT(d, i) = blend(AT(predicate, i) == 0, AT(b, i), AT(a, i));
}

/* Hosts multiply to 64 bits in the even lanes only, so the odd lanes take a second turn. */
INLINE Long even_products(Vector a, Vector b) {
    return (Long)INTRINSIC(mul_epi32, a, b);
}

INLINE Vector odd_lanes(Vector a) {
    return (Vector)((UnsignedLong)a >> 32);
}

/* The even lanes of round(a * b / 2^shift) + offset, saturated to 32 bits. */
INLINE Long scale_even_lanes(Vector a, Vector b, Vector shift, Vector offset) {
    UnsignedLong bits = (UnsignedLong)shift & 63;
    UnsignedLong product = (UnsignedLong)even_products(a, b);
    /* AVX2 has no arithmetic shift of 64 bits: shift with the sign bit flipped instead. */
    UnsignedLong sign = (UnsignedLong){0} + (UINT64_C(1) << 63);
    UnsignedLong quotient = ((product ^ sign) >> bits) - (sign >> bits);
    UnsignedLong half = (product << 1 >> bits) & 1;
    Long value = (Long)(quotient + half) + even_products(offset, broadcast(1));
    Long above = value > INT32_MAX;
    Long below = value < INT32_MIN;
    return (value & ~(above | below)) | (above & INT32_MAX) | (below & INT32_MIN);
}

INLINE Vector scale(Vector a, Vector b, Vector shift, Vector offset) {
    Long odd = scale_even_lanes(odd_lanes(a), odd_lanes(b), odd_lanes(shift), odd_lanes(offset));
    return interleave((Vector)scale_even_lanes(a, b, shift, offset),
                      (Vector)((UnsignedLong)odd << 32));
}

/* That serves any shift and offset, and is slow. These two share out the usual ones, where the
 * offset is within SMALL_OFFSET of zero and so cannot make a sum overflow. */
enum { SMALL_OFFSET = (1 << 30) - 1 };

/* For a shift of 33 to 63, only the product's high word matters, and nothing saturates. */
INLINE Vector scale_far_down(Vector a, Vector b, Vector shift, Vector offset) {
    Vector high = interleave(odd_lanes((Vector)even_products(a, b)),
                             (Vector)even_products(odd_lanes(a), odd_lanes(b)));
    return add(add(high >> (shift - 33), broadcast(1)) >> 1, offset);
}

/* For a shift of 1 to 32, the offset goes in with the rounding, and the high word tells whether
 * the result fits. */
INLINE Vector scale_down(Vector a, Vector b, int shift, int32_t offset) {
    int64_t addend = (2 * (int64_t)offset + 1) * (INT64_C(1) << (shift - 1));
    UnsignedLong even = (UnsignedLong)(even_products(a, b) + addend);
    UnsignedLong odd = (UnsignedLong)(even_products(odd_lanes(a), odd_lanes(b)) + addend);
    Vector value = interleave((Vector)(even >> shift), (Vector)(odd << (32 - shift)));
    Vector high = interleave((Vector)(even >> 32), (Vector)odd);
    return blend(high >> (shift - 1) == high >> 31, value, (high >> 31) ^ INT32_MAX);
}

INLINE Vector clamp(Vector value, IsaRounding rounding) {
    return minimum(maximum(value, broadcast(rounding.low)), broadcast(rounding.high));
}

/* The lanes where a * b / 2^shift lies halfway between two whole numbers. */
INLINE Vector halves(Vector a, Vector b, Vector shift) {
    UnsignedLong half = (UnsignedLong){0} + (UINT64_C(1) << 63);
    UnsignedLong even = (UnsignedLong)even_products(a, b) << 1 << (~(UnsignedLong)shift & 63);
    UnsignedLong odd = (UnsignedLong)even_products(odd_lanes(a), odd_lanes(b))
                       << 1 << (~(UnsignedLong)odd_lanes(shift) & 63);
    return interleave((Vector)(even == half), (Vector)(odd == half));
}

INLINE void requantise_up(Row *d, const Row *a, const IsaRequantiser *by, IsaRounding rounding) {
    Vector bias = broadcast(by->bias);
    Vector multiplier = broadcast(by->multiplier);
    int shift = by->shift & 63;
    int32_t offset = by->offset;
    if (!shift || offset < -SMALL_OFFSET || offset > SMALL_OFFSET) {
        for (int i = 0; i < ROW_VECTORS; i++)
            AT(d, i) =
                clamp(scale(add(AT(a, i), bias), multiplier, broadcast(shift), broadcast(offset)),
                      rounding);
    } else if (shift > 32) {
        EACH_VECTOR (i)
            AT(d, i) = clamp(scale_far_down(add(AT(a, i), bias), multiplier, broadcast(shift),
                                            broadcast(offset)),
                             rounding);
    } else {
        EACH_VECTOR (i)
            AT(d, i) = clamp(scale_down(add(AT(a, i), bias), multiplier, shift, offset), rounding);
    }
}

INLINE void requantise_each_up(Row *d, const Row *a, const Row *by, IsaRounding rounding) {
    for (int i = 0; i < ROW_VECTORS; i++) {
        Vector biased = add(AT(a, i), AT(by, i));
        Vector shift = AT(by + 2, i) & 63;
        Vector offset = AT(by + 3, i);
        if (nonzero_words((shift < 33) | (offset < -SMALL_OFFSET) | (offset > SMALL_OFFSET)))
            AT(d, i) = clamp(scale(biased, AT(by + 1, i), shift, offset), rounding);
        else
            AT(d, i) = clamp(scale_far_down(biased, AT(by + 1, i), shift, offset), rounding);
    }
}

/* Rounding halves up is right but where a half went to an odd number. False, with nothing written,
 * if a word that has saturated hides which it was. `by` is four rows, or else `common`. */
static TARGET bool mend_halves(Row *d, const Row *a, const Row *by, const IsaRequantiser *common,
                               Row *up, IsaRounding rounding) {
    Vector hidden = broadcast(0);
    EACH_VECTOR (i) {
        Vector is_half = halves(add(AT(a, i), by ? AT(by, i) : broadcast(common->bias)),
                                by ? AT(by + 1, i) : broadcast(common->multiplier),
                                by ? AT(by + 2, i) : broadcast(common->shift));
        Vector odd = (AT(up, i) ^ (by ? AT(by + 3, i) : broadcast(common->offset))) & 1;
        hidden |= is_half & ((AT(up, i) == INT32_MAX) | (AT(up, i) == INT32_MIN));
        AT(up, i) = subtract(AT(up, i), is_half & odd);
    }
    if (nonzero_words(hidden))
        return false;
    EACH_VECTOR (i)
        AT(d, i) = clamp(AT(up, i), rounding);
    return true;
}

#define WIDE ((IsaRounding){INT32_MIN, INT32_MAX, false})

static TARGET void requantise(Row *d, const Row *a, const IsaRequantiser *by,
                              IsaRounding rounding) {
    Row up;
    requantise_up(rounding.to_even ? &up : d, a, by, rounding.to_even ? WIDE : rounding);
    if (rounding.to_even && !mend_halves(d, a, NULL, by, &up, rounding))
        lanes_plain.requantise(d, a, by, rounding);
}

static TARGET void requantise_each(Row *d, const Row *a, const Row *by, IsaRounding rounding) {
    Row up;
    requantise_each_up(rounding.to_even ? &up : d, a, by, rounding.to_even ? WIDE : rounding);
    if (rounding.to_even && !mend_halves(d, a, by, NULL, &up, rounding))
        lanes_plain.requantise_each(d, a, by, rounding);
}

/* Mostly there is none, which the least and the greatest show. */
static TARGET uint64_t outside(const Row *a, int32_t low, int32_t high) {
    Vector least = AT(a, 0), greatest = least;
    EACH_VECTOR (i) {
        least = minimum(least, AT(a, i));
        greatest = maximum(greatest, AT(a, i));
    }
    uint64_t lanes = 0;
    if (nonzero_words((least < low) | (greatest > high))) {
        EACH_VECTOR (i)
            lanes |= nonzero_words((AT(a, i) < low) | (AT(a, i) > high)) << i * VECTOR_WORDS;
    }
    return lanes;
}

/* Kept out of `operate`, whose other cases would pay for its stack frame. */
static TARGET __attribute__((noinline)) void fixed_multiply(Row *d, const Row *a, const Row *b,
                                                            int shift) {
    if (!shift) {
        for (int i = 0; i < ROW_VECTORS; i++)
            AT(d, i) = scale(AT(a, i), AT(b, i), broadcast(0), broadcast(0));
    } else if (shift > 32) {
        EACH_VECTOR (i)
            AT(d, i) = scale_far_down(AT(a, i), AT(b, i), broadcast(shift), broadcast(0));
    } else {
        EACH_VECTOR (i)
            AT(d, i) = scale_down(AT(a, i), AT(b, i), shift, 0);
    }
}

/* Halves the range in which the first set bit lies, five times over. */
INLINE Vector count_leading_zeros(Vector b) {
    Vector count = broadcast(0);
    for (int bits = 16; bits; bits /= 2) {
        Vector step = (shift_right_logical(b, broadcast(32 - bits)) == 0) & bits;
        b = shift_left(b, step);
        count += step;
    }
    return count - (b == 0);
}

#define FOR_ROW(expression)                                                                        \
    EACH_VECTOR (i) {                                                                              \
        G_GNUC_UNUSED Vector a = AT(a_row, i);                                                     \
        Vector b = AT(b_row, i);                                                                   \
        AT(d, i) = (expression);                                                                   \
    }                                                                                              \
    return

/* NOLINTNEXTLINE(readability-function-cognitive-complexity,readability-function-size) */
static TARGET void operate(IsaOpcode opcode, Row *d, const Row *a_row, const Row *b_row,
                           int shift) {
    switch (opcode) {
    case ISA_VADD: FOR_ROW(add(a, b));
    case ISA_VSUB: FOR_ROW(subtract(a, b));
    case ISA_VAND: FOR_ROW(a & b);
    case ISA_VOR: FOR_ROW(a | b);
    case ISA_VXOR: FOR_ROW(a ^ b);
    case ISA_VMIN: FOR_ROW(minimum(a, b));
    case ISA_VMAX: FOR_ROW(maximum(a, b));
    case ISA_VSLL: FOR_ROW(shift_left(a, b));
    case ISA_VSRL: FOR_ROW(shift_right_logical(a, b));
    case ISA_VSRA: FOR_ROW(shift_right_arithmetic(a, b));
    case ISA_VSLT:
    case ISA_VPLT: FOR_ROW((a < b) & 1);
    case ISA_VSEQ:
    case ISA_VPEQ: FOR_ROW((a == b) & 1);
    case ISA_VMUL: FOR_ROW(multiply(a, b));
    case ISA_VFMUL: fixed_multiply(d, a_row, b_row, shift); return;
    case ISA_VMOV: FOR_ROW(b);
    case ISA_VCLZ: FOR_ROW(count_leading_zeros(b));
    default: lanes_plain.operate(opcode, d, a_row, b_row, shift);
    }
}

#endif
