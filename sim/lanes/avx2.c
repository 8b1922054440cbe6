/* The AVX2 back end: the few operations from which vector_alu.h and vector_dot.h make the rest. */
#include "sim/lanes/lanes.h"

#ifdef LANES_X86
#include <immintrin.h>

#define TARGET __attribute__((target("avx2")))
#define VECTOR_BYTES 32
#define INTRINSIC(name, a, b) ((Vector)_mm256_##name((__m256i)(a), (__m256i)(b)))

#include "sim/lanes/vector.h"

/* Even lanes from the first, and odd lanes from the second. */
INLINE Vector interleave(Vector even, Vector odd) {
    return (Vector)_mm256_blend_epi32((__m256i)even, (__m256i)odd, 0xaa);
}

INLINE Vector widen_bytes(const uint8_t *signed_bytes) {
    return (Vector)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)signed_bytes));
}

INLINE Vector add_half_products(Vector sum, Vector a, Vector b) {
    return add(sum, INTRINSIC(madd_epi16, a, b));
}

/* vpmaddubsw saturates the sum of two products to 16 bits: see saturating_pairs. */
INLINE Vector add_byte_products(Vector sum, Vector unsigned_bytes, Vector signed_bytes) {
    Vector pairs = INTRINSIC(maddubs_epi16, unsigned_bytes, signed_bytes);
    return add_half_products(sum, pairs, broadcast(0x00010001));
}

enum { BYTE_PRODUCTS_ARE_EXACT = false };

/* A pair of weights is safe with any bytes if its sum is within 128 of zero. */
INLINE Vector saturating_pairs(Vector signed_bytes) {
    Vector sums = INTRINSIC(maddubs_epi16, broadcast(0x01010101), signed_bytes);
    return INTRINSIC(cmpgt_epi16, _mm256_abs_epi16((__m256i)sums), broadcast(0x00800080));
}

INLINE Vector gather_words(const int32_t *base, Vector indices) {
    return (Vector)_mm256_i32gather_epi32(base, (__m256i)indices, 4);
}

INLINE uint64_t nonzero_words(Vector words) {
    return (uint64_t)_mm256_movemask_ps((__m256)(words != 0));
}

#define BACKEND lanes_avx2
#include "sim/lanes/vector_backend.h"
#endif
