/* Lists the judged tensors with their weights, and starts each backward run from them. */
#include "compiler/quantise/calibrate/judges.h"

#include "compiler/quantise/calibrate/gradient.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

/* Most comparisons only pick between two branches that meet where they switch. */
static const double COMPARISON_WEIGHT = 0.15;
/* A kernel may hide a step that no nudge happened to cross. */
static const double STEP_WEIGHT = 0.003;
/* Even at its steepest, a sigmoid or softmax shrinks an error. */
static const double LOGIT_WEIGHT = 0.5;
enum { DEEPEST_SEARCH = 8 };

typedef struct {
    double weight, mean_square; /* of the tensor as a whole */
    const Parts *parts;         /* of an output */
} Judge;

struct Judges {
    Judge *by_node;
    GRand *random;
};

static void judge(Judges *judges, const Node *node, double weight) {
    Judge *own = &judges->by_node[node->index];
    if (!node_is_constant(node) && own->mean_square >= DEAD_ENERGY)
        own->weight = MAX(own->weight, weight);
}

/* A sigmoid or softmax hides errors on confident inputs, which may be all that calibration has, and
 * shows them on the doubtful ones that count. */
static void judge_logits(Judges *judges, const Node *node, int depth) {
    node = node_base(node);
    if (node_is_map(node, MAP_SIGMOID))
        judge(judges, node->inputs[0], LOGIT_WEIGHT);
    else if (logits_of_softmax(node))
        judge(judges, logits_of_softmax(node), LOGIT_WEIGHT);
    else if (node->operation == OP_CONCAT || node->operation == OP_QUANTISE ||
             node_is_map(node, MAP_COPY))
        for (int i = 0; i < node->input_count && depth > 0; i++)
            judge_logits(judges, node->inputs[i], depth - 1);
}

static double weight_of_inputs(const Node *node) {
    if (node->operation == OP_CUSTOM)
        return custom_has_gradient(node) ? STEP_WEIGHT : 1;
    if (is_reduce(node, REDUCE_ARGMAX) || node->operation == OP_SUPPRESS)
        return 1;
    return node_is_map(node, MAP_LESS) || node_is_map(node, MAP_EQUAL) ? COMPARISON_WEIGHT : 0;
}

Judges *judges_new(const Graph *graph, const double *mean_squares, Parts *const *parts) {
    Judges *judges = g_new(Judges, 1);
    *judges = (Judges){g_new0(Judge, graph->nodes->len), g_rand_new_with_seed(1)};
    GRAPH_EACH_NODE (node, graph) {
        judges->by_node[node->index].mean_square = mean_squares[node->index];
        for (int i = 0; i < node->input_count; i++)
            judge(judges, node->inputs[i], weight_of_inputs(node));
    }
    for (guint i = 0; i < graph->outputs->len; i++) {
        const Node *output = g_array_index(graph->outputs, GraphOutput, i).node;
        if (!node_is_constant(output) && node_elements(output) > 0)
            judges->by_node[output->index].parts = parts[i];
        judge_logits(judges, output, DEEPEST_SEARCH);
    }
    return judges;
}

void judges_free(Judges *judges) {
    g_free(judges->by_node);
    g_rand_free(judges->random);
    g_free(judges);
}

bool judges_watch(const Judges *judges, const Node *node) {
    return judges->by_node[node->index].weight > 0 || judges->by_node[node->index].parts;
}

/* An argmax goes by the greatest values, however far below them the least are. */
static double power_near_top(const Node *node, const float *values, double mean_square) {
    double top = 0;
    for (int64_t i = 0; i < node_elements(node); i++)
        top = counts_as_finite(values[i]) ? MAX(top, values[i]) : top;
    return top > 0 ? MIN(mean_square, top * top) : mean_square;
}

void judges_push(Judges *judges, const Node *node, const float *values, float *gradient) {
    const Judge *own = &judges->by_node[node->index];
    int64_t count = node_elements(node);
    double power =
        own->weight == 1 ? power_near_top(node, values, own->mean_square) : own->mean_square;
    double whole = own->weight > 0 ? own->weight / (power * (double)count) : 0;
    g_autofree double *by_part = own->parts ? parts_weights(own->parts, values) : NULL;
    for (int64_t i = 0; i < count; i++) {
        double push = sqrt(by_part ? MAX(whole, by_part[parts_locate(own->parts, i)]) : whole);
        if (counts_as_finite(values[i]))
            gradient[i] += (float)(g_rand_boolean(judges->random) ? push : -push);
    }
}
