/* Raising a channel makes its own rounding matter less, and that of the weights which read it more.
 * The two balance where its gain is the root of its peak over the root of its sensitivity, as in
 * SmoothQuant (Xiao and others). */
#include "compiler/quantise/equalise/plan.h"

#include "compiler/graph/feeds.h"
#include "compiler/quantise/calibrate/stream.h"
#include "compiler/quantise/equalise/pairs.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

/* By how much gains must divide a tensor's noise: where they cost nothing; where they cost a
 * multiplication but may spare wider MACs; and anywhere else, where 32 bits are the rival. */
static const double FREE_BENEFIT = 1.15, MAC_BENEFIT = 32, ANY_BENEFIT = 0x1p16;
/* An input's gains also decide what the host clips. */
static const double INPUT_BENEFIT = 8;
/* A channel may only have happened to be quiet, so none counts as having less than this share of
 * the median channel's effect on the outputs. */
static const double LEAST_EFFECT = 0.5;
/* A raised channel has this much room, and more the fewer of its values were seen. */
static const double CHANNEL_HEADROOM = 1.05, FEW_SAMPLES = 6, LEAST_SAMPLES = 4;
/* Where the tensor's tail is heavier than this, so are those of its channels, and one of them is
 * likely to pass what was seen of it by far. */
static const double LIGHT_TAIL = 0.25;
/* Feedback makes the weights' errors the smaller, so a channel is raised this much past the
 * balance. */
static const double ACTIVATIONS_FIRST = 2;
/* A stream's steps are a few frames over and over, which say little of the channels' balance. */
static const double STREAM_HEADROOM = 8;
static const double LEAST_GAIN = 0x1p-60, GAINS_AN_OCTAVE = 8;

bool plan_measures(const Plan *plan, const Node *node, Measures *measures) {
    const Statistics *statistics = calibration_of(plan->calibration, node);
    int64_t count = plan->channels[node->index].count;
    *measures = (Measures){count, statistics_list(statistics, LIST_LOWS, count),
                           statistics_list(statistics, LIST_HIGHS, count),
                           statistics_list(statistics, LIST_SENSITIVITIES, count)};
    return node->operation != OP_VIEW && measures->lows && measures->highs &&
           measures->sensitivities;
}

static Handling handling_along(const Plan *plan, const Node *node, int slot, int axis) {
    Handling handling = gains_handling(node, slot, axis, plan->channels[node->index].axis);
    bool has_ranges =
        axis == NO_AXIS || node_only_moves(node) || plan_measures(plan, node, &(Measures){0});
    return handling == GAINS_PASSED && !has_ranges ? GAINS_UNDONE : handling;
}

Handling plan_handling(const Plan *plan, const Node *node, int slot) {
    if (plan->paired[node->inputs[slot]->index])
        return GAINS_CANCELLED;
    const Gains *gains = plan->gains[node->inputs[slot]->index];
    return handling_along(plan, node, slot, gains ? gains->axis : NO_AXIS);
}

Gains *plan_natural_gains(const Plan *plan, const Node *node) {
    g_autofree const Gains **passed = g_new0(const Gains *, node->input_count + 1);
    for (int i = 0; i < node->input_count; i++)
        if (plan_handling(plan, node, i) == GAINS_PASSED)
            passed[i] = plan->gains[node->inputs[i]->index];
    return gains_of_result(node, passed);
}

/* Gains that reach a second tensor in a sum, or an output, are not free. */
static void find_absorbed(Plan *plan) {
    for (int index = 0; index < plan->count; index++)
        plan->absorbed[index] = plan->channels[index].axis != NO_AXIS;
    for (guint i = 0; i < plan->graph->outputs->len; i++)
        plan->absorbed[g_array_index(plan->graph->outputs, GraphOutput, i).node->index] = false;
    for (int index = plan->count; index-- > 0;) {
        const Node *node = graph_node(plan->graph, index);
        int last = node->input_count - 1;
        bool sums_tensors = gains_must_agree(node) && !node_is_constant(node->inputs[last]) &&
                            !node_is_constant(node->inputs[last - 1]);
        for (int i = 0; i <= last; i++) {
            int input = node->inputs[i]->index;
            Handling handling = handling_along(plan, node, i, plan->channels[input].axis);
            plan->absorbed[input] &=
                (handling == GAINS_ABSORBED && !node_is_map(node, MAP_LOG)) ||
                (handling == GAINS_PASSED && plan->absorbed[index] && !sums_tensors);
        }
    }
}

static int compare_doubles(const void *first, const void *second) {
    return (*(const double *)first > *(const double *)second) -
           (*(const double *)first < *(const double *)second);
}

/* Of the channels' peaks that are not 0; with `as_effects`, of what those do to the outputs. */
static double median_peak(const Measures *measures, bool as_effects) {
    g_autofree double *peaks = g_new0(double, measures->count);
    size_t live = 0;
    for (int64_t c = 0; c < measures->count; c++) {
        peaks[live] =
            measures_peak(measures, c) * (as_effects ? sqrtf(measures->sensitivities[c]) : 1);
        live += peaks[live] > 0;
    }
    qsort(peaks, live, sizeof *peaks, compare_doubles);
    return live ? peaks[(live - 1) / 2] : 0;
}

static bool is_rectified(const Node *node) {
    return node_is_product(node) ? node->product.low == 0
                                 : node_is_map(node, MAP_MAX) && is_zero(node->inputs[1]);
}

static double samples_a_channel(const Plan *plan, const Node *node) {
    return calibration_of(plan->calibration, node)->runs * (double)node_elements(node) /
           (double)plan->channels[node->index].count;
}

/* The share of the tensor's range that a channel needs. A side that is all but unused can grow. */
static double share_of_range(const Measures *measures, int64_t channel, Interval range) {
    double least_side = interval_peak(range) / 4;
    return MAX(measures->highs[channel] / MAX(range.high, least_side),
               measures->lows[channel] / MIN(range.low, -least_side));
}

/* The loudest channel keeps a gain of 1, and no other comes to pass it. */
static Gains *best_gains(const Plan *plan, const Node *node, const Measures *measures) {
    const Statistics *statistics = calibration_of(plan->calibration, node);
    int64_t count = measures->count, loudest = 0;
    for (int64_t c = 0; c < count; c++)
        loudest = measures_peak(measures, c) > measures_peak(measures, loudest) ? c : loudest;
    double peak = measures_peak(measures, loudest),
           least_effect = LEAST_EFFECT * median_peak(measures, true);
    double samples = samples_a_channel(plan, node);
    double headroom = CHANNEL_HEADROOM * (1 + FEW_SAMPLES / sqrt(MAX(samples, 1))) *
                      pow((double)count, MAX(statistics->tail - LIGHT_TAIL, 0) / 2);
    headroom *= stream_has_states(plan->graph) && !graph_context(plan->graph) ? STREAM_HEADROOM : 1;
    /* Behind a ReLU a channel may lie all but dead until the right input comes, so each has room
     * for the median channel's peak. */
    double least_share = is_rectified(node) ? median_peak(measures, false) / peak : 0;
    Gains *gains = gains_new(plan->channels[node->index].axis, count);
    for (int64_t c = 0; c < count && least_effect > 0; c++) {
        if (!(measures->sensitivities[c] > 0))
            continue;
        double root = sqrt((double)measures->sensitivities[c]), least = least_effect / root / peak;
        double balanced = sqrt(MAX(measures_peak(measures, c) / peak, least) *
                               sqrt((double)measures->sensitivities[loudest]) / root);
        double fitting =
            MAX(headroom * MAX(share_of_range(measures, c, statistics->range), least_share), least);
        double gain = CLAMP(MAX(balanced / ACTIVATIONS_FIRST, fitting), LEAST_GAIN, 1);
        gains->values[c] = (float)exp2(ceil(GAINS_AN_OCTAVE * log2(gain)) / GAINS_AN_OCTAVE);
    }
    return gains;
}

/* `had` are the gains that it would have anyway. */
static bool is_worthwhile(const Plan *plan, const Node *node, const Measures *measures,
                          const Gains *had, const Gains *gains, bool come_free) {
    double before = 0, after = 0;
    for (int64_t c = 0; c < measures->count; c++) {
        before += measures->sensitivities[c] * pow(gains_at(had, c), 2);
        after += measures->sensitivities[c] * pow(gains->values[c], 2);
    }
    double free_benefit = node->operation == OP_INPUT ? INPUT_BENEFIT : FREE_BENEFIT;
    double needed = !plan->absorbed[node->index] ? ANY_BENEFIT
                    : come_free                  ? free_benefit
                                                 : MAC_BENEFIT;
    return before > needed * after;
}

bool plan_may_have_gains(const Plan *plan, const Node *node) {
    return node->shape.rank > 0 && !node->integral && !has_fixed_type(node) && !node->mantissas &&
           !is_power(node) && node->operation != OP_RECURRENT && node->operation != OP_GATHER &&
           !graph_is_state(plan->graph, node) &&
           (node->operation != OP_INPUT || calibration_of(plan->calibration, node)->grid == 0);
}

/* Whether an operand of a concat can be scaled as a whole, without any other reader seeing it. */
static bool can_scale(const Plan *plan, const Node *node) {
    if (node->user_count > 1 || plan->paired[node->index] || !plan_may_have_gains(plan, node))
        return false;
    for (int i = 0; node_only_moves(node) && i < node->input_count; i++)
        if (plan_handling(plan, node, i) != GAINS_PASSED || !can_scale(plan, node->inputs[i]))
            return false;
    return true;
}

static void scale(Plan *plan, const Node *node, float factor) {
    Gains **gains = &plan->gains[node->index];
    *gains = *gains ? *gains : gains_new(NO_AXIS, 1);
    for (int64_t c = 0; c < (*gains)->count; c++)
        (*gains)->values[c] *= factor;
    for (int i = 0; node_only_moves(node) && i < node->input_count; i++)
        scale(plan, node->inputs[i], factor);
}

/* Each operand of a concat can take one more gain, for all of its channels. */
static void plan_concat(Plan *plan, const Node *node, const Measures *measures) {
    const Gains *had = plan->gains[node->index];
    g_autofree Gains *gains = best_gains(plan, node, measures);
    g_autofree float *factors = g_new0(float, node->input_count);
    for (int64_t i = 0, first = 0; i < node->input_count; i++) {
        int64_t end = first + node->inputs[i]->shape.extents[node->axis];
        bool scales =
            plan_handling(plan, node, (int)i) == GAINS_PASSED && can_scale(plan, node->inputs[i]);
        for (int64_t c = first; c < end; c++)
            factors[i] = MIN(MAX(factors[i], scales ? gains->values[c] / gains_at(had, c) : 1), 1);
        for (; first < end; first++)
            gains->values[first] = gains_at(had, first) * factors[i];
    }
    if (!is_worthwhile(plan, node, measures, had, gains, true))
        return;
    for (int i = 0; i < node->input_count; i++)
        if (factors[i] != 1)
            scale(plan, node->inputs[i], factors[i]);
    g_free(plan->gains[node->index]);
    plan->gains[node->index] = g_steal_pointer(&gains);
}

/* The next input may hide other places, or give a softmax another winner, so what was seen of each
 * place is no guide to it. */
static bool *find_maskable(const Graph *graph) {
    bool *maskable = g_new0(bool, graph->nodes->len + 1);
    GRAPH_EACH_NODE (node, graph) {
        if (logits_of_softmax(node) && node->operation == OP_MAP)
            maskable[node->index] = maskable[node_base(node->inputs[0])->index] = true;
        for (int i = 0; node->operation == OP_MAP && i < node->input_count; i++) {
            const Node *base = node_base(node->inputs[i]);
            if (base->operation == OP_INPUT && base->mask < 0)
                maskable[base->index] = maskable[node->index] = true;
        }
    }
    return maskable;
}

static void plan_node(Plan *plan, const Node *node, bool maskable, bool restrained) {
    plan->gains[node->index] = plan_natural_gains(plan, node);
    int axis = plan->channels[node->index].axis;
    Measures measures;
    if (maskable || !plan_measures(plan, node, &measures) || !plan_may_have_gains(plan, node))
        return;
    if (node->operation == OP_CONCAT && axis == node->axis)
        plan_concat(plan, node, &measures);
    if (restrained || node_only_moves(node) || plan->gains[node->index] ||
        samples_a_channel(plan, node) < LEAST_SAMPLES)
        return;
    g_autofree Gains *gains = best_gains(plan, node, &measures);
    if (is_worthwhile(plan, node, &measures, NULL, gains, gains_come_free(node, axis)))
        plan->gains[node->index] = g_steal_pointer(&gains);
}

Plan *plan_gains(const Graph *graph, Calibration *calibration, const bool *restrained) {
    int count = (int)graph->nodes->len;
    Plan *plan = g_new(Plan, 1);
    *plan = (Plan){graph,
                   calibration,
                   count,
                   channels_of_graph(graph, calibration),
                   g_new0(bool, count + 1),
                   g_new0(Gains *, count + 1),
                   g_new0(bool, count + 1),
                   g_new0(float, count + 1)};
    find_absorbed(plan);
    g_autofree bool *maskable = find_maskable(graph);
    GRAPH_EACH_NODE (node, graph)
        plan_pair(plan, node);
    GRAPH_EACH_NODE (node, graph)
        if (!plan->paired[node->index])
            plan_node(plan, node, maskable[node->index], restrained && restrained[node->index]);
    return plan;
}

void plan_free(Plan *plan) {
    for (int index = 0; index < plan->count; index++)
        g_free(plan->gains[index]);
    g_free((void *)plan->gains);
    g_free(plan->absorbed);
    g_free(plan->paired);
    g_free(plan->pair_gains);
    g_free(plan->channels);
    g_free(plan);
}
