/* The MAC of the vector back ends, where a simulation spends most of its time.
 *
 * The usual MAC multiplies a run of LRM by weights from the bus. Each row of the run holds four
 * bytes or two halves for every lane, and meets one broadcast word of weights in the host's own
 * dot-product instruction. The sums of all 64 lanes stay in registers throughout. Three things are
 * settled on the weights, once for all lanes, to keep the loop over rows that simple:
 *
 *   - A run that starts or ends within a row gets zero weights for the rest of that row.
 *   - Hosts want unsigned bytes and signed halves. Other elements have their top bit flipped, and
 *     what that adds to the sum is taken off again.
 *   - Where the host's instruction could saturate on a pair of weights, the second of the pair is
 *     held back for another pass over just those rows. Trained weights seldom need it. */
#ifndef SIM_LANES_VECTOR_DOT_H
#define SIM_LANES_VECTOR_DOT_H

#include "sim/lanes/vector.h"

enum {
    BATCH_WORDS = 64, /* of weights that are prepared together: one bit each in `held_words` */
    SUMS = 8,         /* independent chains of additions hide the multiplier's latency */
    ROWS_AT_ONCE = SUMS / ROW_VECTORS,
};

typedef enum { BYTES_BY_BYTES, BYTES_BY_HALVES, HALVES_BY_HALVES } Pairing;

typedef struct {
    _Alignas(64) int32_t words[BATCH_WORDS];
    int32_t held[BATCH_WORDS];
    uint64_t held_words;
} Weights;

typedef int8_t Bytes __attribute__((vector_size(VECTOR_BYTES)));

/* Clears the bytes whose position is outside [first, end). */
INLINE Vector keep_bytes(Vector bytes, int first, int end) {
    Bytes position = (Bytes)(word_numbers() * 0x04040404 + 0x03020100);
    return bytes & (Vector)((position >= (int8_t)first) & (position < (int8_t)end));
}

/* The weights from `stream` on, as the elements that `pairing` multiplies by. */
INLINE Vector load_weights(const uint8_t *stream, GpnpuType type, Pairing pairing) {
    if (pairing == BYTES_BY_BYTES || type == GPNPU_I16)
        return load_unaligned(stream);
    Vector halves = widen_bytes(stream);
    return halves & (type == GPNPU_I8 ? -1 : 0x00ff00ff);
}

/* Prepares one batch, of which weights [first, end) count. Returns `total` plus, where
 * there is a `flip`, the weights' sum, spread over its lanes. */
INLINE Vector prepare_weights(Weights *weights, const uint8_t *stream, GpnpuType type, int first,
                              int end, Pairing pairing, int32_t flip, Vector total) {
    int bytes = pairing == BYTES_BY_BYTES ? 1 : 2;
    int vector_weights = VECTOR_BYTES / bytes;
    uint64_t held_words = 0;
    for (int i = 0, word = 0; i < end; i += vector_weights, word += VECTOR_WORDS) {
        Vector vector = load_weights(stream + (ptrdiff_t)i * gpnpu_type_bytes(type), type, pairing);
        vector = keep_bytes(vector, i ? 0 : first * bytes, MIN(end - i, vector_weights) * bytes);
        if (flip && pairing == BYTES_BY_BYTES)
            total = add_byte_products(total, broadcast(0x01010101), vector);
        else if (flip)
            total = add_half_products(total, broadcast(0x00010001), vector);
        if (pairing == BYTES_BY_BYTES) {
            Vector held = vector & saturating_pairs(vector) & (int32_t)0xff00ff00;
            *(Vector *)&weights->held[word] = held;
            held_words |= nonzero_words(held) << word;
            vector ^= held;
        }
        *(Vector *)&weights->words[word] = vector;
    }
    weights->held_words = held_words;
    return total;
}

/* Bytes `first` and `first + 1` of each word, as two unsigned halves. */
INLINE Vector byte_pair(Vector words, int first) {
    Vector byte_in_block = (word_numbers() & 3) * 4 + first;
    return INTRINSIC(shuffle_epi8, words, byte_in_block * 0x00010001 + (int32_t)0x80018000);
}

/* A word of weights, at any alignment. */
typedef int32_t Word __attribute__((may_alias, aligned(1)));

INLINE void add_row(Vector *sums, const Row *row, const Word *weights, Pairing pairing,
                    int32_t flip) {
    EACH_VECTOR (i) {
        Vector elements = AT(row, i) ^ flip;
        if (pairing == BYTES_BY_BYTES) {
            sums[i] = add_byte_products(sums[i], elements, broadcast(weights[0]));
        } else if (pairing == HALVES_BY_HALVES) {
            sums[i] = add_half_products(sums[i], elements, broadcast(weights[0]));
        } else {
            sums[i] = add_half_products(sums[i], byte_pair(elements, 0), broadcast(weights[0]));
            sums[i] = add_half_products(sums[i], byte_pair(elements, 2), broadcast(weights[1]));
        }
    }
}

INLINE void add_rows(Vector *sums, const Row *row, ptrdiff_t row_count, const Word *weights,
                     Pairing pairing, int32_t flip) {
    ptrdiff_t row_words = pairing == BYTES_BY_HALVES ? 2 : 1;
    if (row_count % ROWS_AT_ONCE) {
        add_row(sums, row++, weights, pairing, flip);
        weights += row_words;
    }
    for (ptrdiff_t left = row_count / ROWS_AT_ONCE; left > 0; left--) {
        add_row(sums, row, weights, pairing, flip);
        if (ROWS_AT_ONCE == 2)
            add_row(sums + SUMS / 2, row + 1, weights + row_words, pairing, flip);
        row += ROWS_AT_ONCE;
        weights += ROWS_AT_ONCE * row_words;
    }
}

INLINE void add_batch(Vector *sums, const Row *rows, int row_count, const Weights *weights,
                      Pairing pairing, int32_t flip) {
    add_rows(sums, rows, row_count, weights->words, pairing, flip);
    for (uint64_t held = weights->held_words; held; held &= held - 1) {
        int row = __builtin_ctzll(held);
        add_row(sums, &rows[row], &weights->held[row], pairing, flip);
    }
}

INLINE void write_sums(Row *d, const Row *start, const Vector *sums, int32_t correction) {
    EACH_VECTOR (i) {
        Vector sum = ROWS_AT_ONCE == 2 ? add(sums[i], sums[(i + SUMS / 2) % SUMS]) : sums[i];
        sum = add(sum, broadcast(correction));
        AT(d, i) = start ? add(sum, AT(start, i)) : sum;
    }
}

INLINE int32_t sum_of_lanes(Vector vector) {
    uint32_t sum = 0;
    for (int i = 0; i < VECTOR_WORDS; i++)
        sum += (uint32_t)vector[i];
    return (int32_t)sum;
}

/* `pairing` and `flip` are constants, so each use of this becomes a loop of its own. */
INLINE void dot_stream(Row *d, const Row *start, const Dot *dot, Pairing pairing, int32_t flip) {
    int row_elements = pairing == HALVES_BY_HALVES ? 2 : 4;
    int batch_elements = BATCH_WORDS * (pairing == BYTES_BY_BYTES ? 4 : 2);
    GpnpuType type = pairing == BYTES_BY_BYTES ? GPNPU_I8 : dot->b_type;
    int first = (dot->a_offset & 3) * row_elements / 4;
    const Row *rows = &dot->a[dot->a_offset >> 2];
    const uint8_t *stream = dot->stream - (ptrdiff_t)first * gpnpu_type_bytes(type);

    Vector sums[SUMS] = {{0}};
    Vector total = broadcast(0);
    for (int left = first + dot->count; left > 0; left -= batch_elements, first = 0) {
        int end = MIN(left, batch_elements);
        int row_count = (end + row_elements - 1) / row_elements;
        Weights weights;
        total = prepare_weights(&weights, stream, type, first, end, pairing, flip, total);
        add_batch(sums, rows, row_count, &weights, pairing, flip);
        rows += row_count;
        stream += (ptrdiff_t)end * gpnpu_type_bytes(type);
    }

    /* Flipping made each signed byte 128 too large, or each unsigned half 32768 too small. */
    int32_t correction =
        flip ? isa_multiply(sum_of_lanes(total), pairing == HALVES_BY_HALVES ? 32768 : -128) : 0;
    write_sums(d, start, sums, correction);
}

/* Where a run is whole rows and its weights need none of that, they are read as they lie. */
INLINE void dot_whole_rows(Row *d, const Row *start, const Dot *dot, Pairing pairing) {
    Vector sums[SUMS] = {{0}};
    add_rows(sums, &dot->a[dot->a_offset >> 2], dot->count >> (pairing == BYTES_BY_BYTES ? 2 : 1),
             (const Word *)dot->stream, pairing, 0);
    write_sums(d, start, sums, 0);
}

/* The same for a few halves by signed bytes, which one vector holds once they are widened. */
INLINE void dot_few_halves(Row *d, const Row *start, const Dot *dot) {
    int first = (dot->a_offset & 2) / 2, end = first + dot->count;
    Vector sums[SUMS] = {{0}};
    Vector words = keep_bytes(widen_bytes(dot->stream - first), 2 * first, 2 * end);
    add_rows(sums, &dot->a[dot->a_offset >> 2], (end + 1) >> 1, (const Word *)&words,
             HALVES_BY_HALVES, 0);
    write_sums(d, start, sums, 0);
}

/* Any MAC, an element at a time. */
static TARGET __attribute__((noinline)) void dot_elements(Row *d, const Row *start,
                                                          const Dot *dot) {
    Vector sums[ROW_VECTORS];
    EACH_VECTOR (i)
        sums[i] = start ? AT(start, i) : broadcast(0);
    for (int element = 0; element < dot->count; element++) {
        int a_offset = dot->a_offset + element * gpnpu_type_bytes(dot->a_type);
        int b_offset = element * gpnpu_type_bytes(dot->b_type);
        if (dot->stream) {
            Vector b = broadcast(isa_load_element(dot->stream + b_offset, dot->b_type));
            EACH_VECTOR (i)
                sums[i] =
                    add(sums[i], multiply(load_elements(dot->a, a_offset, dot->a_type, i), b));
        } else {
            EACH_VECTOR (i)
                sums[i] = add(sums[i], multiply(load_elements(dot->a, a_offset, dot->a_type, i),
                                                load_elements(dot->b, b_offset, dot->b_type, i)));
        }
    }
    EACH_VECTOR (i)
        AT(d, i) = sums[i];
}

/* Each is a function of its own, so that the commonest does not pay for the others' registers. */
#define DEFINE_DOT(name, pairing, flip)                                                            \
    static TARGET __attribute__((noinline)) void name(Row *d, const Row *start, const Dot *dot) {  \
        dot_stream(d, start, dot, pairing, (int32_t)(flip));                                       \
    }

DEFINE_DOT(u8_by_bytes, BYTES_BY_BYTES, 0)
DEFINE_DOT(i8_by_bytes, BYTES_BY_BYTES, 0x80808080)
DEFINE_DOT(u8_by_halves, BYTES_BY_HALVES, 0)
DEFINE_DOT(i8_by_halves, BYTES_BY_HALVES, 0x80808080)
DEFINE_DOT(i16_by_halves, HALVES_BY_HALVES, 0)
DEFINE_DOT(u16_by_halves, HALVES_BY_HALVES, 0x80008000)

static void dot_any(Row *d, const Row *start, const Dot *dot) {
    /* By the types of a and b. Weights of u8 are widened; no host multiplies by u16. */
    static void (*const by_types[4][4])(Row *, const Row *, const Dot *) = {
        [GPNPU_I8] = {i8_by_bytes, i8_by_halves, i8_by_halves, dot_elements},
        [GPNPU_U8] = {u8_by_bytes, u8_by_halves, u8_by_halves, dot_elements},
        [GPNPU_I16] = {i16_by_halves, i16_by_halves, i16_by_halves, dot_elements},
        [GPNPU_U16] = {u16_by_halves, u16_by_halves, u16_by_halves, dot_elements},
    };
    bool straddles_rows = dot->a_offset & (gpnpu_type_bytes(dot->a_type) - 1);
    if (!dot->stream || dot->count == 1 || straddles_rows)
        dot_elements(d, start, dot);
    else
        by_types[dot->a_type][dot->b_type](d, start, dot);
}

static TARGET void dot_product(Row *d, const Row *start, const Dot *dot) {
    bool halves = dot->stream && dot->a_type == GPNPU_I16;
    if (BYTE_PRODUCTS_ARE_EXACT && dot->stream && dot->a_type == GPNPU_U8 &&
        dot->b_type == GPNPU_I8 && !((dot->a_offset | dot->count) & 3))
        dot_whole_rows(d, start, dot, BYTES_BY_BYTES);
    else if (halves && dot->b_type == GPNPU_I16 && !((dot->a_offset | 2 * dot->count) & 3))
        dot_whole_rows(d, start, dot, HALVES_BY_HALVES);
    else if (halves && dot->b_type == GPNPU_I8 && !(dot->a_offset & 1) &&
             (dot->a_offset & 2) + 2 * dot->count <= VECTOR_BYTES)
        dot_few_halves(d, start, dot);
    else
        dot_any(d, start, dot);
}

#endif
