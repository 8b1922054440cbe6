/* The vocabulary of the vector back ends, which are one source compiled for two vector widths.
 *
 * The including file defines VECTOR_BYTES, the TARGET attribute and INTRINSIC. What C's operators
 * can say is written with them, on the compiler's vector types. */
#ifndef SIM_LANES_VECTOR_H
#define SIM_LANES_VECTOR_H

#include "sim/lanes/lanes.h"

#define INLINE static inline __attribute__((always_inline)) TARGET

typedef int32_t Vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef uint32_t Unsigned __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t Long __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t UnsignedLong __attribute__((vector_size(VECTOR_BYTES)));

enum { VECTOR_WORDS = VECTOR_BYTES / 4, ROW_VECTORS = LANES / VECTOR_WORDS };

/* Vector `i` of a row. */
#define AT(row, i) (((Vector *)(row)->lane)[i])
/* Unrolled, so that an array of a row's vectors stays in registers. */
#define EACH_VECTOR(i) _Pragma("GCC unroll 8") for (int i = 0; (i) < ROW_VECTORS; (i)++)

INLINE Vector broadcast(int32_t value) {
    return (Vector){0} + value;
}

INLINE Vector load_unaligned(const void *bytes) {
    Vector vector;
    memcpy(&vector, bytes, sizeof vector);
    return vector;
}

INLINE Vector word_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_unaligned(numbers);
}

/* Sums wrap. */
INLINE Vector add(Vector a, Vector b) {
    return (Vector)((Unsigned)a + (Unsigned)b);
}

INLINE Vector subtract(Vector a, Vector b) {
    return (Vector)((Unsigned)a - (Unsigned)b);
}

INLINE Vector multiply(Vector a, Vector b) {
    return (Vector)((Unsigned)a * (Unsigned)b);
}

/* These shift everything out from 32 bits on, as the device does. */
INLINE Vector shift_left(Vector a, Vector bits) {
    return INTRINSIC(sllv_epi32, a, bits);
}

INLINE Vector shift_right_logical(Vector a, Vector bits) {
    return INTRINSIC(srlv_epi32, a, bits);
}

INLINE Vector minimum(Vector a, Vector b) {
    return INTRINSIC(min_epi32, a, b);
}

INLINE Vector maximum(Vector a, Vector b) {
    return INTRINSIC(max_epi32, a, b);
}

INLINE Vector shift_right_arithmetic(Vector a, Vector bits) {
    return a >> INTRINSIC(min_epu32, bits, broadcast(31));
}

INLINE Vector blend(Vector mask, Vector where_set, Vector elsewhere) {
    return elsewhere ^ (mask & (where_set ^ elsewhere));
}

/* Vector `i` of the elements at byte `offset` of each lane's memory, widened. */
INLINE Vector load_elements(const Row *memory, int offset, GpnpuType type, int i) {
    const Row *row = &memory[offset >> 2];
    int first_bit = (offset & 3) * 8;
    int unused_bits = 32 - 8 * gpnpu_type_bytes(type);
    Vector raised = shift_left(AT(row, i), broadcast(unused_bits - first_bit));
    if (first_bit > unused_bits)
        raised = shift_right_logical(AT(row, i), broadcast(first_bit - unused_bits)) |
                 shift_left(AT(row + 1, i), broadcast(32 - first_bit + unused_bits));
    return element_is_signed(type) ? raised >> broadcast(unused_bits)
                                   : shift_right_logical(raised, broadcast(unused_bits));
}

#endif
