/* The AVX-512 VNNI back end's own source, over SIMDe's portable versions of its intrinsics. */
#include "sim/lanes/lanes.h"

#ifdef LANES_X86
#pragma GCC diagnostic ignored "-Wpsabi" /* no 64-byte vector leaves this file */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* SIMDe's own version overflows a signed sum, where the instruction wraps. So does its sum of two
 * products, which is why each is taken alone. */
#define HALF_PRODUCTS(a, b, mask)                                                                  \
    simde_mm512_madd_epi16(_mm512_and_si512(a, _mm512_set1_epi32(mask)), b)
#undef _mm512_dpwssd_epi32
#define _mm512_dpwssd_epi32(sum, a, b)                                                             \
    _mm512_add_epi32(_mm512_add_epi32(sum, HALF_PRODUCTS(a, b, 0xFFFF)),                           \
                     HALF_PRODUCTS(a, b, ~0xFFFF))

#define TARGET
#define BACKEND lanes_emulated_vnni
#include "sim/lanes/avx512_vnni.c" /* NOLINT(bugprone-suspicious-include) */
#endif
