/* Squares in 32 bits leave their root only 16, headroom included, which is too few for the quiet
 * bins of a spectrum. So, as hypot does in floats, the terms are divided by a power of two near the
 * greatest of them, and the root is multiplied by it. All of that fuses into one map. */
#include "compiler/quantise/prepare/modulus.h"

#include "compiler/graph/build.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

enum { MOST_TERMS = 3 };

typedef struct {
    Node *roots[MOST_TERMS];
    int count;
    float constant;
} Terms;

static bool collect_terms(Node *node, Terms *terms, int depth) {
    float value = 0;
    if (node_is_uniform(node, &value)) {
        terms->constant += value;
        return value >= 0;
    }
    if (node->pinned || depth == 0)
        return false;
    if (node_is_map(node, MAP_ADD))
        return collect_terms(node->inputs[0], terms, depth - 1) &&
               collect_terms(node->inputs[1], terms, depth - 1);
    if (!node_is_map(node, MAP_MUL) || node->inputs[0] != node->inputs[1] ||
        terms->count == MOST_TERMS)
        return false;
    terms->roots[terms->count++] = node->inputs[0];
    return true;
}

static Node *scaled_square(Graph *graph, Node *root, Node *shifts) {
    Node *scaled = graph_binary(graph, MAP_LDEXP, root, shifts);
    set_bounds(scaled, -1, 1);
    return graph_binary(graph, MAP_MUL, scaled, scaled);
}

static void scale_modulus(Graph *graph, Node *node, const Terms *terms) {
    work_beside(graph, node, "scaled");
    Node *floor = graph_fill(graph, &node->shape, sqrtf(terms->constant));
    Node *peaks = graph_unary(graph, MAP_ABS, terms->roots[0]);
    for (int i = 1; i < terms->count; i++)
        peaks = graph_binary(graph, MAP_MAX, peaks, graph_unary(graph, MAP_ABS, terms->roots[i]));
    if (terms->constant > 0)
        peaks = graph_binary(graph, MAP_MAX, peaks, floor);
    Node *exponents = graph_unary(graph, MAP_EXPONENT, peaks);
    Node *shifts = graph_unary(graph, MAP_NEG, exponents);

    Node *sum = scaled_square(graph, terms->roots[0], shifts);
    for (int i = 1; i < terms->count; i++)
        sum = graph_binary(graph, MAP_ADD, sum, scaled_square(graph, terms->roots[i], shifts));
    if (terms->constant > 0)
        sum = graph_binary(graph, MAP_ADD, sum, scaled_square(graph, floor, shifts));
    become_binary(node, MAP_LDEXP, graph_unary(graph, MAP_SQRT, sum), exponents);
}

void moduli_scale(Graph *graph) {
    for (int index = (int)graph->nodes->len; index-- > 0;) {
        Node *node = graph_node(graph, index);
        Terms terms = {0};
        if (node_is_map(node, MAP_SQRT) && !node->mantissas &&
            collect_terms(node->inputs[0], &terms, MOST_TERMS + 1) && terms.count > 1)
            scale_modulus(graph, node, &terms);
    }
    graph_tidy(graph);
}
