/* Carries out a Plan. A gain goes into weights or a constant where there are any, and is otherwise
 * a multiplication, which fuses with the maps beside it. A tensor keeps its name whatever its
 * gains. */
#include "compiler/quantise/equalise/equalise.h"

#include "compiler/graph/build.h"
#include "compiler/passes/reading.h"
#include "compiler/quantise/equalise/plan.h"
#include "compiler/quantise/equalise/restraint.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

typedef struct {
    Graph *graph;
    const Plan *plan;
    Calibration *equalised;
    Node **holders; /* by index: the node that has the tensor now */
} Equaliser;

static Node *gains_as_constant(Graph *graph, const Gains *gains, const GpnpuShape *shape) {
    Node *values = graph_constant(graph, SHAPE(gains->count), gains->values);
    View view = {0};
    if (gains->axis != NO_AXIS)
        view.strides[gains->axis] = 1;
    return graph_view(graph, values, shape, &view);
}

static Node *times(Graph *graph, Node *node, const Gains *factors) {
    if (!factors || is_zero(node))
        return node;
    return graph_binary(graph, MAP_MUL, node, gains_as_constant(graph, factors, &node->shape));
}

static void restate_range(Statistics *statistics, const Gains *gains) {
    int64_t count = gains->count;
    const float *lows = statistics_list(statistics, LIST_LOWS, count);
    const float *highs = statistics_list(statistics, LIST_HIGHS, count);
    const float *sensitivities = statistics_list(statistics, LIST_SENSITIVITIES, count);
    Interval old = statistics->range, range = {0, 0};
    double before = DBL_MIN, after = 0;
    for (int64_t c = 0; c < count; c++) {
        bool known = gains->axis != NO_AXIS && lows && highs && sensitivities;
        Interval own = known ? (Interval){lows[c], highs[c]} : old;
        range = interval_union(range, interval_scale(own, 1.0 / gains->values[c]));
        before += known ? sensitivities[c] : 1;
        after += (known ? sensitivities[c] : 1) * pow(gains->values[c], 2);
    }
    statistics->range = range;
    statistics->narrow =
        (Interval){old.low < 0 ? range.low * statistics->narrow.low / old.low : 0,
                   old.high > 0 ? range.high * statistics->narrow.high / old.high : 0};
    statistics->sensitivity *= after / before;
    statistics->peak_sensitivity *= after / before;
}

/* `holder` has the values of `original` over these gains. */
static void describe(const Equaliser *equaliser, Node *holder, const Statistics *original,
                     const Gains *gains) {
    if (holder->operation == OP_VIEW)
        return;
    Statistics *statistics = calibration_entry(equaliser->equalised, holder->name);
    statistics_assign(statistics, original);
    if (gains)
        restate_range(statistics, gains);
}

/* An input with other gains than it has. */
static Node *converted(const Equaliser *equaliser, Node *input, const Gains *wanted) {
    g_autofree Gains *ratio = gains_ratio(equaliser->plan->gains[input->index], wanted);
    Node *holder = equaliser->holders[input->index],
         *result = times(equaliser->graph, holder, ratio);
    if (result == holder || node_is_constant(result))
        return result;
    describe(equaliser, result, calibration_of(equaliser->equalised, holder), NULL);
    Statistics *statistics = calibration_entry(equaliser->equalised, result->name);
    double greatest = 0;
    for (int64_t c = 0; c < ratio->count; c++)
        greatest = MAX(greatest, ratio->values[c]);
    statistics->range = interval_scale(statistics->range, greatest);
    statistics->narrow = interval_scale(statistics->narrow, greatest);
    if (!wanted) {
        const Statistics *plain = calibration_of(equaliser->plan->calibration, input);
        statistics->sensitivity = plain->sensitivity;
        statistics->peak_sensitivity = plain->peak_sensitivity;
    }
    return result;
}

/* By how much the weights' rounding matters more, or less, with these gains on their columns. */
static double change_of_weight_noise(const Node *layer, const Gains *gains,
                                     const float *variances) {
    int64_t rows = node_weight_rows(layer), columns = node_weight_columns(layer);
    int64_t depth = last_extent(layer->inputs[1]), live = 0;
    double sum = 0;
    for (int64_t row = 0; row < rows; row++) {
        int64_t first = row / (rows / layer->product.groups) * depth;
        double peaks[2] = {0}, powers[2] = {0};
        for (int64_t k = 0; k < columns; k++) {
            double weight = fabsf(layer->inputs[1]->data[row * columns + k]);
            double gain = gains_at(gains, first + k % depth);
            double variance = variances ? variances[first + k % depth] : gain * gain;
            peaks[0] = MAX(peaks[0], weight);
            peaks[1] = MAX(peaks[1], weight * gain);
            powers[0] += variance;
            powers[1] += variance / (gain * gain);
        }
        if (peaks[0] * powers[0] > 0) {
            sum += pow(peaks[1] / peaks[0], 2) * powers[1] / powers[0];
            live++;
        }
    }
    return live ? sum / (double)live : 1;
}

static void restate_moments(const Node *layer, const Gains *gains, Statistics *statistics) {
    int64_t depth = last_extent(layer->inputs[1]), groups = layer->product.groups;
    int64_t columns = node_weight_columns(layer);
    float *means = statistics_list(statistics, LIST_MEANS, groups * columns);
    float *variances = statistics_list(statistics, LIST_VARIANCES, groups * depth);
    statistics->weight_sensitivity *= change_of_weight_noise(layer, gains, variances);
    for (int64_t k = 0; means && k < groups * columns; k++)
        means[k] /= gains_at(gains, k / columns * depth + k % depth);
    for (int64_t c = 0; variances && c < groups * depth; c++)
        variances[c] /= gains_at(gains, c) * gains_at(gains, c);
}

/* `of_input` goes into the columns of the weights, and `of_result` into their rows. */
static void absorb_in_weights(const Equaliser *equaliser, Node *layer, const Gains *of_input,
                              const Gains *of_result) {
    if (of_input)
        restate_moments(layer, of_input, calibration_entry(equaliser->equalised, layer->name));
    Node *weights = layer->inputs[1] = graph_dense_copy(equaliser->graph, layer->inputs[1]);
    float *scaled = node_values(weights);
    node_set_data(weights, scaled);
    Product *product = &layer->product;
    int64_t rows = node_weight_rows(layer), columns = node_weight_columns(layer);
    int64_t depth = last_extent(weights), channels = last_extent(layer);
    for (int64_t row = 0; row < rows; row++) {
        int64_t first = row / (rows / product->groups) * depth;
        float gain = gains_at(of_result, row % channels);
        for (int64_t k = 0; k < columns; k++)
            scaled[row * columns + k] *= gains_at(of_input, first + k % depth) / gain;
        if (product->bias && of_result)
            product->bias[row] /= gain;
        if (product->offset && of_result && row < channels)
            product->offset[row] /= gain;
    }
    weights->integral = node_is_integral(weights);
    product->low /= gains_at(of_result, 0);
    product->high /= gains_at(of_result, 0);
}

/* Gives the node its inputs with the gains that it can take. Returns those that it must absorb. */
static const Gains *connect_inputs(const Equaliser *equaliser, Node *node, const Gains *natural) {
    const Plan *plan = equaliser->plan;
    const Gains *absorbed = NULL;
    for (int i = 0; i < node->input_count; i++) {
        Node *input = node->inputs[i];
        const Gains *wanted = plan->gains[input->index];
        Handling handling = plan_handling(plan, node, i);
        if (handling == GAINS_UNDONE)
            wanted = NULL;
        else if (handling == GAINS_ABSORBED && wanted)
            absorbed = wanted;
        if (gains_must_agree(node) && i >= node->input_count - 2)
            wanted = natural;
        node->inputs[i] = converted(equaliser, input, wanted);
    }
    return absorbed;
}

/* Puts a map behind the node, which takes its place and its name. */
static void append_map(const Equaliser *equaliser, Node *node, MapFunction function, Node *constant,
                       const Gains *gains) {
    Node *holder = equaliser->holders[node->index];
    Statistics original = *calibration_of(equaliser->plan->calibration, holder);
    Node *heir = graph_binary(equaliser->graph, function, holder, constant);
    g_autofree char *name = g_strdup(holder->name);
    hand_over_name(equaliser->graph, holder, heir, ".unequalised");
    describe(equaliser, holder, calibration_entry(equaliser->equalised, name), NULL);
    describe(equaliser, heir, &original, gains);
    equaliser->holders[node->index] = heir;
}

/* The logarithm of x is that of x / g, plus that of g. */
static void absorb_in_logarithm(const Equaliser *equaliser, Node *node, const Gains *gains) {
    Graph *graph = equaliser->graph;
    Interval *range = &calibration_entry(equaliser->equalised, node->name)->range;
    Interval seen = *range;
    for (int64_t c = 0; c < gains->count; c++) {
        double shift = logf(gains->values[c]);
        *range = interval_union(*range, (Interval){seen.low - shift, seen.high - shift});
    }
    append_map(equaliser, node, MAP_ADD,
               graph_unary(graph, MAP_LOG, gains_as_constant(graph, gains, &node->shape)), NULL);
}

/* A part ends where the gain changes and, in an output, wherever one that is judged alone ends. */
static void set_parts(Node *node, const Gains *gains, int own_axis, const GArray *judged) {
    int axis = gains && gains->axis != NO_AXIS ? gains->axis : own_axis;
    judged = axis != NO_AXIS && axis == own_axis ? judged : NULL;
    if (!gains && !judged)
        return;
    axis = MAX(axis, 0);
    g_autoptr(GArray) parts = g_array_new(false, true, sizeof(GpnpuPart));
    double next_cut = 0;
    for (int64_t c = 0, cuts = 0; c < node->shape.extents[axis]; c++) {
        bool cut = judged && (double)c >= next_cut && cuts < judged->len;
        next_cut += cut ? g_array_index(judged, float, cuts++) : 0;
        if (c == 0 || cut || gains_at(gains, c) != gains_at(gains, c - 1))
            g_array_append_vals(parts, &(GpnpuPart){.gain = gains_at(gains, c)}, 1);
        g_array_index(parts, GpnpuPart, parts->len - 1).count++;
    }
    node->part_axis = axis;
    node->part_count = (int)parts->len;
    node->parts = g_array_steal(parts, NULL);
}

static void undo_pair_gain(Node *matmul, float gain) {
    float *had = matmul->product.gain;
    matmul->product.gain = had ? had : g_new(float, last_extent(matmul));
    for (int64_t c = 0; c < last_extent(matmul); c++)
        matmul->product.gain[c] = had ? had[c] * gain : gain;
}

static void equalise_node(const Equaliser *equaliser, Node *node) {
    Graph *graph = equaliser->graph;
    const Gains *gains = equaliser->plan->gains[node->index];
    g_autofree Gains *natural = plan_natural_gains(equaliser->plan, node);
    g_autofree Gains *further = gains_ratio(gains, natural);
    bool come_free = further && gains_come_free(node, further->axis);
    const Statistics *original = calibration_of(equaliser->plan->calibration, node);
    describe(equaliser, node, original, further && !come_free ? natural : gains);
    work_beside(graph, node, "gains");
    const Gains *absorbed = connect_inputs(equaliser, node, natural);
    g_autofree Gains *inverse = gains_ratio(NULL, further);
    if (equaliser->plan->pair_gains[node->index] > 0)
        undo_pair_gain(node, equaliser->plan->pair_gains[node->index]);
    if (node_is_product(node) && (absorbed || come_free))
        absorb_in_weights(equaliser, node, absorbed, come_free ? further : NULL);
    else if (node_is_map(node, MAP_LOG) && absorbed)
        absorb_in_logarithm(equaliser, node, absorbed);
    else if (node_is_map(node, MAP_MUL))
        node->inputs[1] =
            times(graph, times(graph, node->inputs[1], absorbed), come_free ? inverse : NULL);
    if (node->operation == OP_CONSTANT && further) {
        float *values = node_values(node);
        for (int64_t i = 0; i < node_elements(node); i++)
            values[i] /= further->values[0];
        node_set_data(node, values);
    }
    if (further && !come_free)
        append_map(equaliser, node, MAP_MUL, gains_as_constant(graph, inverse, &node->shape),
                   gains);
    Node *holder = equaliser->holders[node->index];
    const Statistics *own = g_hash_table_lookup(equaliser->plan->calibration, holder->name);
    set_parts(holder, gains, equaliser->plan->channels[node->index].axis,
              own ? own->lists[LIST_PARTS] : NULL);
}

static Calibration *carry_out(const Plan *plan, Graph *graph) {
    g_autofree Node **holders =
        g_memdup2(graph->nodes->pdata, (size_t)plan->count * sizeof(Node *));
    Equaliser equaliser = {graph, plan, calibration_new(), holders};
    for (int index = 0; index < plan->count; index++)
        equalise_node(&equaliser, graph_node(graph, index));
    for (guint i = 0; i < graph->outputs->len; i++) {
        GraphOutput *output = &g_array_index(graph->outputs, GraphOutput, i);
        output->node = output->feeds == NO_FEED ? holders[output->node->index]
                                                : converted(&equaliser, output->node, NULL);
    }
    graph_tidy(graph);
    return equaliser.equalised;
}

/* Returns whether any tensor has gains. */
static bool drop_unused_channels(const Plan *plan) {
    bool any = false;
    GRAPH_EACH_NODE (node, plan->graph) {
        Statistics *statistics = g_hash_table_lookup(plan->calibration, node->name);
        if (statistics && !plan->gains[node->index])
            statistics_drop_channels(statistics);
        any |= plan->gains[node->index] != NULL;
    }
    return any;
}

Calibration *equalise(Graph *graph, Calibration *measured, const FormatGoal *goal) {
    g_autoptr(Plan) bold = plan_gains(graph, measured, NULL);
    if (!drop_unused_channels(bold))
        return carry_out(bold, graph);
    g_autoptr(Graph) draft = graph_copy(graph);
    g_autoptr(GHashTable) drafted = carry_out(bold, draft);
    g_autofree bool *restrained = restraint_find(graph, measured, draft, drafted, goal);
    g_clear_pointer(&draft, graph_free);
    g_autoptr(Plan) plan = plan_gains(graph, measured, restrained);
    return carry_out(plan, graph);
}
