/* Finds the nodes that round for a quantised model, and which of those can meet a tie.
 *
 * A node's *grain* is a number of which all its true values are multiples, or 0 where none is
 * known. Ties occur where the grain is a fraction of the format's step with an even denominator.
 * Scales are floats, so 0.1 over 0.2 counts as such a fraction although it is only near one. */
#include "compiler/arithmetic/arithmetic.h"

#include "compiler/arithmetic/requantisers.h"

/* The errors of a few floats. Nearly any ratio is that close to some fraction, so only those with
 * a small product of numerator and denominator count. */
static const double FLOAT_TOLERANCE = 0x1p-22;
static const double SIMPLE_FRACTION = 0x1p14;

/* By continued fractions. Returns 0 where `ratio` is near no simple fraction. */
static int64_t simple_denominator(double ratio) {
    double numerator = 1, denominator = 0, last_numerator = 0, last_denominator = 1;
    double rest = ratio;
    while (ratio > 0) {
        double next_numerator = floor(rest) * numerator + last_numerator;
        double next_denominator = floor(rest) * denominator + last_denominator;
        last_numerator = numerator;
        last_denominator = denominator;
        numerator = next_numerator;
        denominator = next_denominator;
        if (!(fmax(numerator, 1) * denominator <= SIMPLE_FRACTION))
            break;
        if (fabs(ratio * denominator - numerator) <= FLOAT_TOLERANCE * numerator)
            return (int64_t)denominator;
        rest = 1 / (rest - floor(rest));
    }
    return 0;
}

int tie_bits_for(double ratio, const GpnpuFormat *format) {
    int64_t denominator = simple_denominator(fabs(ratio));
    if (denominator == 0 || denominator % 2 || format->type == GPNPU_I32)
        return 0;
    return MIN((int)g_bit_storage((gulong)denominator - 1) + 1, requantiser_spare_bits(format));
}

/* The grain of 0 is infinite, as it is a multiple of anything. */
static double common_grain(double first, double second) {
    if (isinf(first) || isinf(second))
        return fmin(first, second);
    int64_t denominator = second > 0 ? simple_denominator(first / second) : 0;
    return denominator ? second / (double)denominator : 0;
}

static double grain_of_inputs(const Node *node, int first, const double *grains) {
    double grain = INFINITY;
    for (int input = first; input < node->input_count; input++)
        grain = common_grain(grain, grains[node->inputs[input]->index]);
    return grain;
}

static double grain_of_map(const Node *node, const double *grains) {
    double first = grains[node->inputs[0]->index];
    float divisor = 0;
    switch (node->function) {
    case MAP_COPY:
    case MAP_NEG:
    case MAP_ABS:
    case MAP_ADD:
    case MAP_SUB:
    case MAP_MIN:
    case MAP_MAX: return grain_of_inputs(node, 0, grains);
    case MAP_SELECT: return grain_of_inputs(node, 1, grains);
    case MAP_MUL: return fmax(first * grains[node->inputs[1]->index], 0);
    case MAP_DIV:
        return node_is_uniform(node->inputs[1], &divisor) ? fmax(first / fabsf(divisor), 0) : 0;
    default: return 0;
    }
}

/* Before it is rounded to its own format. */
static double grain_of(const Node *node, const double *grains) {
    float value = 0;
    switch (node->operation) {
    case OP_CONSTANT:
        if (!node_is_uniform(node, &value))
            return 0;
        return value != 0 ? fabsf(value) : INFINITY;
    case OP_MAP: return grain_of_map(node, grains);
    case OP_CONCAT: return grain_of_inputs(node, 0, grains);
    case OP_REDUCE:
        if (node->reduction == REDUCE_PRODUCT || node->reduction == REDUCE_ARGMAX)
            return 0;
        return grains[node->inputs[0]->index];
    case OP_VIEW:
    case OP_PAD:
    case OP_GATHER:
    case OP_QUANTISE: return grains[node->inputs[0]->index];
    default: return 0;
    }
}

/* Whether each word of its result is a word of its input, or a constant. */
static bool passes_words(const Node *node) {
    return node->operation == OP_QUANTISE || node_only_moves(node) || node_is_map(node, MAP_COPY) ||
           node_is_map(node, MAP_MIN) || node_is_map(node, MAP_MAX) ||
           (node->operation == OP_REDUCE &&
            (node->reduction == REDUCE_MAX || node->reduction == REDUCE_MIN));
}

static bool same_encoding(const GpnpuFormat *first, const GpnpuFormat *second) {
    return first->type == second->type && first->scale == second->scale &&
           first->zero_point == second->zero_point;
}

static void find_model_roundings(const Graph *graph, Rounding *roundings) {
    for (int index = (int)graph->nodes->len - 1; index >= 0; index--) {
        const Node *node = graph_node(graph, index);
        roundings[index].by_model |= node->operation == OP_QUANTISE;
        if (!roundings[index].by_model || !passes_words(node))
            continue;
        for (int input = 0; input < (node->operation == OP_GATHER ? 1 : node->input_count); input++)
            roundings[node->inputs[input]->index].by_model |=
                same_encoding(&node->inputs[input]->format, &node->format);
    }
}

Rounding *roundings_find(const Graph *graph) {
    Rounding *roundings = g_new0(Rounding, graph->nodes->len + 1);
    g_autofree double *grains = g_new0(double, graph->nodes->len + 1);
    find_model_roundings(graph, roundings);
    GRAPH_EACH_NODE (node, graph) {
        Rounding *rounding = &roundings[node->index];
        double grain = grain_of(node, grains);
        grain = grain == 0 && node->integral ? 1 : grain;
        if (rounding->by_model)
            rounding->tie_bits = node_is_product(node)
                                     ? product_tie_bits(node)
                                     : tie_bits_for(grain / node->format.scale, &node->format);
        /* One that only shares a quantisation's format may be in its tree, and so not be rounded.
         */
        bool is_rounded = node->operation == OP_QUANTISE || node->operation == OP_INPUT;
        grains[node->index] = is_rounded ? node->format.scale : grain;
    }
    return roundings;
}
