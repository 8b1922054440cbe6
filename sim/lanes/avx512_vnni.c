/* The AVX-512 VNNI back end: the few operations from which vector_alu.h and vector_dot.h make the
 * rest. The tests also compile this file over SIMDe's emulation of the intrinsics, with their own
 * TARGET and BACKEND, so that it is checked on hosts that cannot run it. */
#include "sim/lanes/lanes.h"

#ifdef LANES_X86
#ifndef BACKEND
#include <immintrin.h>
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vnni")))
#define BACKEND lanes_avx512_vnni
#endif

#define VECTOR_BYTES 64
#define INTRINSIC(name, a, b) ((Vector)_mm512_##name((__m512i)(a), (__m512i)(b)))

#include "sim/lanes/vector.h"

/* Even lanes from the first, and odd lanes from the second. */
INLINE Vector interleave(Vector even, Vector odd) {
    return (Vector)_mm512_mask_blend_epi32(0xaaaa, (__m512i)even, (__m512i)odd);
}

INLINE Vector widen_bytes(const uint8_t *signed_bytes) {
    return (Vector)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)signed_bytes));
}

INLINE Vector add_half_products(Vector sum, Vector a, Vector b) {
    return (Vector)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b);
}

INLINE Vector add_byte_products(Vector sum, Vector unsigned_bytes, Vector signed_bytes) {
    return (Vector)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)unsigned_bytes,
                                       (__m512i)signed_bytes);
}

enum { BYTE_PRODUCTS_ARE_EXACT = true };

INLINE Vector saturating_pairs(G_GNUC_UNUSED Vector signed_bytes) {
    return broadcast(0);
}

/* In halves, which is as fast, and which SIMDe has. */
INLINE Vector gather_words(const int32_t *base, Vector indices) {
    __m256i low = _mm256_i32gather_epi32(base, _mm512_castsi512_si256((__m512i)indices), 4);
    __m256i high = _mm256_i32gather_epi32(base, _mm512_extracti64x4_epi64((__m512i)indices, 1), 4);
    return (Vector)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

INLINE uint64_t nonzero_words(Vector words) {
    return _mm512_test_epi32_mask((__m512i)words, (__m512i)words);
}

#include "sim/lanes/vector_backend.h"
#endif
