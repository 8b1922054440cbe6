/* Finds where a clamp does no harm: what of each node's values its readers can tell apart.
 *
 * Two things make an end harmless. Going back from the outputs, a reader may clamp or level off
 * before it. Going forwards, a mask's infinity is meant to lie there. */
#include "compiler/arithmetic/arithmetic.h"

static const Interval EVERYTHING = {-INFINITY, INFINITY};
static const float MASK = 1e30F; /* or more, in magnitude */

static Interval affine(Interval x, double gain, double offset) {
    double one = x.low * gain + offset, other = x.high * gain + offset;
    return gain > 0 ? (Interval){one, other} : gain < 0 ? (Interval){other, one} : EVERYTHING;
}

static Interval within(Interval x, double low, double high) {
    return (Interval){CLAMP(x.low, low, high), CLAMP(x.high, low, high)};
}

/* The logarithm of an error that every element may have, with the noise still 40 dB down. */
static double log_of_tolerance(const Node *node) {
    const double noise = 1e-4, unknown = 1e-3, most = 1e-2;
    double count = (double)node_elements(node);
    double sensitivity = node->sensitivity * count * (1 + count * node->coherence);
    return log(sensitivity > 0 ? fmin(sqrt(noise / sensitivity), most) : unknown);
}

static Interval told_beside_constant(const Node *map, int side, double constant, Interval told) {
    double step = map->inputs[side]->format.scale;
    switch (map->function) {
    case MAP_ADD: return affine(told, 1, -constant);
    case MAP_SUB: return affine(told, side ? -1 : 1, constant);
    case MAP_MUL: return constant != 0 ? affine(told, 1 / constant, 0) : EVERYTHING;
    case MAP_DIV: return side ? EVERYTHING : affine(told, constant, 0);
    case MAP_MAX: return within(told, constant, INFINITY);
    case MAP_MIN: return within(told, -INFINITY, constant);
    case MAP_LESS:
    case MAP_EQUAL: return (Interval){constant - step, constant + step};
    default: return EVERYTHING;
    }
}

static Interval told_by_map(const Node *map, int side, Interval told) {
    float constant = 0;
    if (map->input_count == 2 && node_is_uniform(map->inputs[1 - side], &constant) &&
        isfinite(constant))
        return told_beside_constant(map, side, constant, told);
    double flat = log_of_tolerance(map);
    switch (map->function) {
    case MAP_COPY:
    case MAP_MIN:
    case MAP_MAX: return told;
    case MAP_SELECT: return side ? told : EVERYTHING;
    case MAP_NEG: return affine(told, -1, 0);
    case MAP_EXP:
    case MAP_SOFTPLUS: return (Interval){flat, INFINITY};
    case MAP_SIGMOID: return (Interval){flat, -flat};
    case MAP_TANH: return (Interval){(flat - G_LN2) / 2, (G_LN2 - flat) / 2};
    case MAP_ERF: return (Interval){-sqrt(-flat), sqrt(-flat)};
    default: return EVERYTHING;
    }
}

/* What `reader` can tell of one input, where its own readers can tell `told` of it. */
static Interval told_by(const Node *reader, int input, Interval told) {
    const GpnpuFormat *format = &reader->format;
    switch (reader->operation) {
    case OP_MAP: return told_by_map(reader, input, told);
    case OP_QUANTISE:
        return within(told, gpnpu_format_decode(format, format->low),
                      gpnpu_format_decode(format, format->high));
    case OP_REDUCE:
        return reader->reduction == REDUCE_MAX || reader->reduction == REDUCE_MIN ? told
                                                                                  : EVERYTHING;
    case OP_GATHER: return input ? EVERYTHING : told;
    default: return node_only_moves(reader) ? told : EVERYTHING;
    }
}

enum { BELOW = 1, ABOVE = 2 };

static int masked_end(float value) {
    return (value <= -MASK) * BELOW | (value >= MASK) * ABOVE;
}

static int mirrored(int ends) {
    return (ends & BELOW ? ABOVE : 0) | (ends & ABOVE ? BELOW : 0);
}

static int masked_ends_of_map(const Node *node, const int *masked) {
    int x = masked[node->inputs[0]->index];
    int y = node->input_count > 1 ? masked[node->inputs[1]->index] : 0;
    float factor = 0;
    switch (node->function) {
    case MAP_COPY:
    case MAP_ADD: return x | y;
    case MAP_NEG: return mirrored(x);
    case MAP_SUB: return x | mirrored(y);
    case MAP_MAX: return (x & y & BELOW) | ((x | y) & ABOVE);
    case MAP_MIN: return (x & y & ABOVE) | ((x | y) & BELOW);
    case MAP_SELECT: return y | masked[node->inputs[2]->index];
    case MAP_MUL:
    case MAP_DIV:
        if (!node_is_uniform(node->inputs[1], &factor))
            return 0;
        return factor < 0 ? mirrored(x) : x;
    default: return 0;
    }
}

/* The ends at which the node may hold an infinity. */
static int masked_ends(const Node *node, const int *masked) {
    int ends = node->operation == OP_PAD ? masked_end(node->padding.value) : 0;
    for (int64_t i = node->operation == OP_CONSTANT ? node_elements(node) : 0; i-- > 0;)
        ends |= masked_end(node->data[i]);
    for (int input = 0; node_only_moves(node) && input < node->input_count; input++)
        ends |= masked[node->inputs[input]->index];
    return node->operation == OP_MAP ? masked_ends_of_map(node, masked) : ends;
}

Interval *told_apart(const Graph *graph) {
    int count = (int)graph->nodes->len;
    Interval *told = g_new0(Interval, count + 1);
    for (int index = 0; index < count; index++)
        told[index] = (Interval){INFINITY, -INFINITY};
    for (guint index = 0; index < graph->outputs->len; index++)
        told[g_array_index(graph->outputs, GraphOutput, index).node->index] = EVERYTHING;
    for (int index = count - 1; index >= 0; index--) {
        const Node *node = graph_node(graph, index);
        for (int input = 0; input < node->input_count; input++) {
            Interval own = told_by(node, input, told[index]);
            Interval *all = &told[node->inputs[input]->index];
            *all = (Interval){fmin(all->low, own.low), fmax(all->high, own.high)};
        }
    }
    g_autofree int *masked = g_new0(int, count + 1);
    GRAPH_EACH_NODE (node, graph) {
        int ends = masked[node->index] = masked_ends(node, masked);
        Interval *own = &told[node->index];
        *own = (Interval){ends & BELOW ? INFINITY : own->low, ends & ABOVE ? -INFINITY : own->high};
    }
    return told;
}
