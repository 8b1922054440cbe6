/* Array DMA on AVX2. A run is contiguous in OCM and lies across rows in LRM, so moving it is a
 * transposition. Eight lanes are done together, four words at a time. */
#include "sim/lanes/lanes.h"

#ifdef LANES_X86
#include <immintrin.h>

#define TARGET __attribute__((target("avx2")))
#define INLINE static inline __attribute__((always_inline)) TARGET
#define UNROLLED(i, count) _Pragma("GCC unroll 8") for (int i = 0; (i) < (count); (i)++)

enum { GROUP_LANES = 8, BLOCK_WORDS = 4, BLOCK_BYTES = 16 };

/* Transposes 4 x 4 words within each half of the vectors. It is its own inverse: block[i] holds
 * either word i of eight lanes, or the four words of lanes i and i + 4. */
INLINE void transpose(__m256i block[BLOCK_WORDS]) {
    __m256i low01 = _mm256_unpacklo_epi32(block[0], block[1]);
    __m256i high01 = _mm256_unpackhi_epi32(block[0], block[1]);
    __m256i low23 = _mm256_unpacklo_epi32(block[2], block[3]);
    __m256i high23 = _mm256_unpackhi_epi32(block[2], block[3]);
    block[0] = _mm256_unpacklo_epi64(low01, low23);
    block[1] = _mm256_unpackhi_epi64(low01, low23);
    block[2] = _mm256_unpacklo_epi64(high01, high23);
    block[3] = _mm256_unpackhi_epi64(high01, high23);
}

INLINE __m256i *group_of(const Row *row, int first_lane) {
    return (__m256i *)&row->lane[first_lane];
}

INLINE void read_block(__m256i block[BLOCK_WORDS], const uint8_t *ocm, const int32_t *offsets) {
    UNROLLED (i, BLOCK_WORDS)
        block[i] = _mm256_loadu2_m128i((const __m128i *)(ocm + offsets[i + 4]),
                                       (const __m128i *)(ocm + offsets[i]));
    transpose(block);
}

/* Writes just bytes [first, end) of a block, for just the active lanes. */
static TARGET void scatter_part(Row *rows, const uint8_t *ocm, const LaneMap *map, int first,
                                int end) {
    const __m256i lane_bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    const __m128i position = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    int32_t wanted[BLOCK_WORDS];
    _mm_storeu_si128((__m128i *)wanted,
                     _mm_andnot_si128(_mm_cmplt_epi8(position, _mm_set1_epi8((char)first)),
                                      _mm_cmplt_epi8(position, _mm_set1_epi8((char)end))));
    for (int lane = 0; lane < LANES && map->active >> lane; lane += GROUP_LANES) {
        __m256i active = _mm256_and_si256(_mm256_set1_epi32((int)(map->active >> lane)), lane_bits);
        active = _mm256_cmpeq_epi32(active, lane_bits);
        __m256i block[BLOCK_WORDS];
        read_block(block, ocm, &map->ocm_offsets[lane]);
        UNROLLED (i, BLOCK_WORDS) {
            __m256i *group = group_of(&rows[i], lane);
            __m256i mask = _mm256_and_si256(active, _mm256_set1_epi32(wanted[i]));
            *group = _mm256_blendv_epi8(*group, block[i], mask);
        }
    }
}

TARGET void lanes_avx2_scatter(Row *memory, int offset, const uint8_t *ocm, const LaneMap *map,
                               int bytes) {
    Row *rows = &memory[offset / 4];
    int first = offset % 4;
    ocm -= first;
    for (int left = first + bytes; left > 0; left -= BLOCK_BYTES) {
        if (first || left < BLOCK_BYTES || map->active != UINT64_MAX) {
            scatter_part(rows, ocm, map, first, MIN(left, BLOCK_BYTES));
        } else {
            for (int lane = 0; lane < LANES; lane += GROUP_LANES) {
                __m256i block[BLOCK_WORDS];
                read_block(block, ocm, &map->ocm_offsets[lane]);
                UNROLLED (i, BLOCK_WORDS)
                    *group_of(&rows[i], lane) = block[i];
            }
        }
        first = 0;
        rows += BLOCK_WORDS;
        ocm += BLOCK_BYTES;
    }
}

/* Copies `piece` bytes, a constant, from `offset` of each active lane. */
INLINE void gather_piece(const Row *memory, int offset, uint8_t *ocm, const LaneMap *map,
                         size_t piece) {
    const Row *rows = &memory[offset / 4];
    const __m256i down = _mm256_set1_epi32(offset % 4 * 8);
    const __m256i up = _mm256_set1_epi32(32 - offset % 4 * 8);
    for (int lane = 0; lane < LANES && map->active >> lane; lane += GROUP_LANES) {
        __m256i block[BLOCK_WORDS];
        UNROLLED (i, BLOCK_WORDS)
            block[i] = _mm256_or_si256(_mm256_srlv_epi32(*group_of(&rows[i], lane), down),
                                       _mm256_sllv_epi32(*group_of(&rows[i + 1], lane), up));
        if (piece > 4)
            transpose(block);
        uint8_t active = (uint8_t)(map->active >> lane);
        UNROLLED (i, GROUP_LANES) {
            int place = piece > 4 ? i % 4 * (int)sizeof(__m256i) + i / 4 * BLOCK_BYTES : i * 4;
            if (active >> i & 1)
                memcpy(ocm + map->ocm_offsets[lane + i], (const uint8_t *)block + place, piece);
        }
    }
}

/* Covers the run with equal pieces. The last may overlap the one before it. */
INLINE void gather_pieces(const Row *memory, int offset, uint8_t *ocm, const LaneMap *map,
                          int bytes, int piece) {
    for (int done = 0; done < bytes; done += piece) {
        int at = MIN(done, bytes - piece);
        gather_piece(memory, offset + at, ocm + at, map, (size_t)piece);
    }
}

TARGET void lanes_avx2_gather(const Row *memory, int offset, uint8_t *ocm, const LaneMap *map,
                              int bytes) {
    if (bytes >= 16)
        gather_pieces(memory, offset, ocm, map, bytes, 16);
    else if (bytes >= 8)
        gather_pieces(memory, offset, ocm, map, bytes, 8);
    else if (bytes >= 4)
        gather_pieces(memory, offset, ocm, map, bytes, 4);
    else if (bytes >= 2)
        gather_pieces(memory, offset, ocm, map, bytes, 2);
    else
        gather_pieces(memory, offset, ocm, map, bytes, 1);
}
#endif
