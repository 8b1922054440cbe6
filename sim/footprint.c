/* Exact overlap of two strided sets of bytes.
 *
 * Compiled code keeps transfers in flight that interleave without touching, so bounds alone would
 * find races that are not there. Two footprints share a byte if some choice of their indices brings
 * two runs close enough. That is one inequality, low <= sum of stride * index <= high, which we
 * search from the largest stride down. Layouts of tensors leave one or two choices at each level.
 * Strides that leave too many are settled by marking one footprint's bytes in a bitmap. */
#include "sim/footprint.h"

#include "isa/integer.h"

enum { MAX_TERMS = 2 * DIMENSIONS, SEARCH_STEPS = 4096 };

/* A reach past this is out of any memory, and is cut so that a sum of them cannot overflow. */
#define FAR (INT64_C(1) << 40)

Footprint footprint_strided(int64_t start, int64_t bytes, const uint32_t *counts,
                            const int32_t *strides) {
    Footprint footprint = {.start = start, .bytes = bytes, .low = start, .end = start + bytes};
    for (int i = 0; i < DIMENSIONS; i++) {
        footprint.counts[i] = counts[i];
        footprint.strides[i] = counts[i] > 1 ? strides[i] : 0;
        int64_t reach = (footprint.counts[i] - 1) * strides[i];
        footprint.low += CLAMP(reach, -FAR, 0);
        footprint.end += CLAMP(reach, 0, FAR);
    }
    return footprint;
}

Footprint footprint_range(int64_t start, int64_t bytes) {
    return (Footprint){
        .start = start, .bytes = bytes, .counts = {1, 1, 1}, .low = start, .end = start + bytes};
}

/* A sum of strides[i] * (0 to lasts[i]), with positive strides in falling order. */
typedef struct {
    int count;
    int64_t strides[MAX_TERMS], lasts[MAX_TERMS];
    /* Of the terms from i on: their largest sum, and what all their sums are multiples of. */
    int64_t reaches[MAX_TERMS + 1], divisors[MAX_TERMS + 1];
    int steps_left;
} Sum;

static void add_term(Sum *sum, int64_t stride, int64_t last) {
    int place = 0;
    while (place < sum->count && sum->strides[place] > stride)
        place++;
    if (place < sum->count && sum->strides[place] == stride) {
        sum->lasts[place] += last;
        return;
    }
    for (int i = sum->count++; i > place; i--) {
        sum->strides[i] = sum->strides[i - 1];
        sum->lasts[i] = sum->lasts[i - 1];
    }
    sum->strides[place] = stride;
    sum->lasts[place] = last;
}

static void add_dimensions(Sum *sum, const Footprint *footprint) {
    for (int i = 0; i < DIMENSIONS; i++)
        if (footprint->strides[i])
            add_term(sum, ABS(footprint->strides[i]), footprint->counts[i] - 1);
}

/* Whether the terms from `term` on can add up to something in [low, high]. */
static bool can_reach(Sum *sum, int term, int64_t low, int64_t high) {
    if (high < 0 || low > sum->reaches[term])
        return false;
    if (low <= 0)
        return true;
    if (high - high % sum->divisors[term] < low)
        return false;
    int64_t stride = sum->strides[term];
    int64_t shortfall = MAX(low - sum->reaches[term + 1], 0);
    int64_t last = MIN(high / stride, sum->lasts[term]);
    for (int64_t i = divide_up(shortfall, stride); i <= last && sum->steps_left; i++) {
        sum->steps_left--;
        if (can_reach(sum, term + 1, low - i * stride, high - i * stride))
            return true;
    }
    return false;
}

/* Sets the bits of the footprint's bytes in [low, end), or else says whether any is set. */
static bool visit_bits(const Footprint *footprint, uint8_t *bits, int64_t low, int64_t end,
                       bool set) {
    int64_t counts[DIMENSIONS];
    for (int i = 0; i < DIMENSIONS; i++)
        counts[i] = footprint->strides[i] ? footprint->counts[i] : 1;
    EACH_RUN (counts, i, j, k) {
        int64_t run = footprint_run(footprint, i, j, k);
        int64_t stop = MIN(run + footprint->bytes, end) - low;
        for (int64_t bit = MAX(run, low) - low; bit < stop; bit++) {
            if (set)
                bits[bit / 8] |= (uint8_t)(1 << bit % 8);
            else if (bits[bit / 8] >> bit % 8 & 1)
                return true;
        }
    }
    return false;
}

static bool overlaps_by_bitmap(const Footprint *first, const Footprint *second) {
    int64_t low = MAX(first->low, second->low);
    int64_t end = MIN(first->end, second->end);
    g_autofree uint8_t *bits = g_malloc0((size_t)(end - low) / 8 + 1);
    visit_bits(first, bits, low, end, true);
    return visit_bits(second, bits, low, end, false);
}

bool footprint_overlaps(const Footprint *first, const Footprint *second) {
    if (first->end <= second->low || second->end <= first->low)
        return false;
    Sum sum = {.steps_left = SEARCH_STEPS};
    add_dimensions(&sum, first);
    add_dimensions(&sum, second);
    for (int i = sum.count - 1; i >= 0; i--) {
        sum.reaches[i] = sum.reaches[i + 1] + sum.strides[i] * sum.lasts[i];
        sum.divisors[i] = greatest_common_divisor(sum.strides[i], sum.divisors[i + 1]);
    }
    /* Walk the first up from its lowest run and the second down from its highest, until they
     * have closed the distance between them. */
    int64_t distance = second->end - second->bytes - first->low;
    if (can_reach(&sum, 0, distance - first->bytes + 1, distance + second->bytes - 1))
        return true;
    return !sum.steps_left && overlaps_by_bitmap(first, second);
}

bool footprint_is_nested(const Footprint *footprint) {
    for (int i = 0; i < DIMENSIONS; i++) {
        int64_t stride = ABS(footprint->strides[i]);
        int64_t inner_bytes = footprint->bytes;
        for (int j = 0; j < DIMENSIONS; j++)
            if (j != i && ABS(footprint->strides[j]) <= stride)
                inner_bytes += ABS(footprint->strides[j]) * (footprint->counts[j] - 1);
        if (footprint->counts[i] > 1 && stride < inner_bytes)
            return false;
    }
    return true;
}
