/* The integer meaning of OP_SUPPRESS: see suppressor.h. */
#include "compiler/arithmetic/suppressor.h"

#include "compiler/arithmetic/operations.h"

#include <float.h>
#include <math.h>

/* A ratio or a score that floats round to the limit does not pass it. */
static double next_distinct(float limit) {
    return limit == FLT_MAX ? limit : ((double)limit + nextafterf(limit, INFINITY)) / 2;
}

Suppressor suppressor_of(const Node *node) {
    const GpnpuFormat *scores = &node->inputs[SUPPRESS_SCORES]->format;
    double word =
        floor(next_distinct(node->suppression.floor) / scores->scale) + scores->zero_point;
    double overlap = next_distinct(node->suppression.overlap);
    return (Suppressor){(int32_t)CLAMP(word + 1, INT32_MIN, INT32_MAX),
                        (uint32_t)ceil(0x1p32 * overlap / (1 + overlap))};
}

static uint64_t area_of(BoxSize size) {
    return (uint64_t)size.height * (uint64_t)size.width;
}

static bool overlap_in_words(const Node *node, BoxSize shared, BoxSize first, BoxSize second) {
    uint64_t sum = area_of(first) + area_of(second), share = suppressor_of(node).share;
    return area_of(shared) > (sum >> 32) * share + ((sum & UINT32_MAX) * share >> 32);
}

void integer_suppress(const IntegerRun *run, const Node *node, int32_t *output) {
    double *numbers[SUPPRESS_INPUTS];
    for (int input = 0; input < SUPPRESS_INPUTS; input++) {
        const Node *source = node->inputs[input];
        numbers[input] = g_new(double, node_elements(source));
        for (int64_t index = node_elements(source); index-- > 0;)
            numbers[input][index] =
                (double)words_of(run, source)[index] - source->format.zero_point;
    }
    double floor = (double)suppressor_of(node).least_score - 1 -
                   node->inputs[SUPPRESS_SCORES]->format.zero_point;
    g_autofree int32_t *selected =
        suppression_select(node, (const double *const *)numbers, floor, overlap_in_words);
    memcpy(output, selected, (size_t)node_elements(node) * sizeof *output);
    for (int input = 0; input < SUPPRESS_INPUTS; input++)
        g_free(numbers[input]);
}
