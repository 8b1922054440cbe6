/* The steps up to calibration: what each is given, and what the user is told of missing data. */
#include "compiler/quantise/quantise.h"

#include "compiler/graph/bounds.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/reading.h"
#include "compiler/quantise/calibrate/calibrate.h"
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/calibrate/stream.h"
#include "compiler/quantise/calibrate/survey.h"
#include "compiler/quantise/calibrate/variations.h"
#include "compiler/quantise/formats/formats.h"
#include "compiler/quantise/formats/groups.h"
#include "compiler/quantise/given.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/prepare/attention.h"
#include "compiler/quantise/prepare/exponent.h"
#include "compiler/quantise/prepare/floating.h"
#include "compiler/quantise/prepare/modulus.h"
#include "compiler/quantise/prepare/spans.h"

bool quantise_survey(GpnpuQuantised *quantised, Calibration *given,
                     const GpnpuCompileOptions *options, GError **error) {
    Graph *graph = quantised->graph;
    if (!runs_check(graph, runs_given(options), options->observer, error))
        return false;
    survey_inputs(quantised->calibration, graph, runs_given(options), options->input_kinds);
    given_override_early(quantised->calibration, given, graph, false);
    for (guint i = 0; i < graph->inputs->len; i++) {
        Node *input = graph->inputs->pdata[i];
        input->mask = (float)calibration_of(quantised->calibration, input)->mask;
    }
    return true;
}

bool quantise_prepare(GpnpuQuantised *quantised, Calibration *given,
                      const GpnpuCompileOptions *options, GError **error) {
    Graph *graph = quantised->graph;
    Calibration *calibration = quantised->calibration;
    exponents_prepare(graph);
    floating_rewrite(graph, calibration);
    if (runs_given(options) && !spans_measure(calibration, graph, runs_given(options), error))
        return false;
    given_override_early(calibration, given, graph, true);
    floating_unfuse_floors(graph, calibration);
    exponents_share(graph, calibration, options->precision == GPNPU_PRECISION_INT8);
    moduli_scale(graph);
    floating_rewrite(graph, calibration);
    attention_prepare(graph);
    groups_separate(graph);
    return true;
}

static bool has_all_statistics(Calibration *calibration, const Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        const Statistics *statistics = calibration_of(calibration, node);
        if (!node_only_moves(node) && node->operation != OP_CONSTANT &&
            !(statistics->has_range && statistics->has_sensitivity))
            return false;
    }
    return true;
}

/* The tensors that have a range, or that maps and reductions make of such tensors alone. */
static bool *find_near_ranges(Calibration *known, const Graph *graph) {
    bool *near = g_new0(bool, graph->nodes->len + 1);
    GRAPH_EACH_NODE (node, graph) {
        bool follows = node->operation != OP_INPUT && !node_is_product(node);
        for (int i = 0; i < node->input_count; i++)
            follows &= near[node->inputs[i]->index];
        near[node->index] = follows || calibration_of(known, node)->has_range;
    }
    return near;
}

/* Random inputs can stand in for the steps between a layer and a tensor that has a range, such as
 * those that other options fuse away. They cannot for an input, nor where a layer has no range
 * before or behind it. Returns the first such tensor. */
static const Node *find_unknown_range(Calibration *known, const Graph *graph) {
    g_autofree Bounds *bounds = bounds_of_graph(graph);
    g_autofree bool *needed = g_new0(bool, graph->nodes->len);
    g_autofree bool *leads_to_range = g_new0(bool, graph->nodes->len);
    g_autofree bool *near = find_near_ranges(known, graph);
    const Node *first = NULL;
    for (int index = (int)graph->nodes->len; index-- > 0;) {
        const Node *node = graph_node(graph, index);
        leads_to_range[index] |= calibration_of(known, node)->has_range;
        for (int i = 0; i < node->input_count; i++) {
            needed[node->inputs[i]->index] |=
                node_is_product(node) || (needed[index] && node_only_moves(node));
            leads_to_range[node->inputs[i]->index] |=
                !node_is_product(node) && leads_to_range[index];
        }
        bool bounded = bounds[index].low != BOUND_LOOSE && bounds[index].high != BOUND_LOOSE;
        if ((needed[index] || (node_is_product(node) && !leads_to_range[index]) ||
             node->operation == OP_INPUT) &&
            !node_only_moves(node) && !node->integral && !node->mantissas && !bounded &&
            node->user_count > 0 && !near[index])
            first = node;
    }
    return first;
}

/* Real inputs excite a trained model more than noise does. */
static void widen_invented_ranges(Calibration *calibration, const Graph *graph) {
    const double headroom = 4;
    GRAPH_EACH_NODE (node, graph) {
        Statistics *statistics = g_hash_table_lookup(calibration, node->name);
        if (statistics && statistics->has_range && node->input_count > 0 && !node->integral) {
            statistics->range = interval_scale(statistics->range, headroom);
            statistics->narrow = interval_scale(statistics->narrow, headroom);
        }
    }
}

static void warn_of_invention(GpnpuQuantised *quantised, Calibration *known,
                              const GpnpuCompileOptions *options) {
    if (formats_come_with_model(quantised->graph) || quantised->graph->inputs->len == 0)
        return;
    const Node *unknown = find_unknown_range(known, quantised->graph);
    quantised->uncalibrated = unknown || !options->ranges_path;
    if (!options->ranges_path)
        gpnpu_observer_warn(
            options->observer,
            "%s: with no calibration data the cycles are real, but the outputs mean nothing",
            quantised->model->name);
    else if (unknown)
        gpnpu_observer_warn(
            options->observer,
            "%s has no range for '%s', so the cycles are real, but the outputs mean "
            "nothing: add it, or give calibration inputs as well",
            options->ranges_path, unknown->name);
    else
        gpnpu_observer_warn(options->observer,
                            "%s has only ranges, so random inputs stand in for the rest of what "
                            "calibration measures",
                            options->ranges_path);
}

/* What an input's kind of file can bring, and what the clamp on a mask must see. */
static void widen_inputs(Calibration *calibration, const Graph *graph,
                         const GpnpuInputKind *kinds) {
    GRAPH_EACH_NODE (node, graph) {
        float least = 0;
        if (is_map_with_scalar(node, MAP_MAX, &least) && least == -MASK_INPUT_REACH &&
            node->inputs[0]->operation == OP_INPUT) {
            Statistics *statistics = calibration_entry(calibration, node->inputs[0]->name);
            statistics_set_range(statistics, (Interval){least, MAX(statistics->range.high, 1)});
        }
    }
    for (guint i = 0; kinds && i < graph->inputs->len; i++) {
        Statistics *statistics =
            calibration_entry(calibration, ((Node *)graph->inputs->pdata[i])->name);
        if (kinds[i].low < kinds[i].high)
            statistics_set_range(
                statistics,
                (Interval){statistics_as_saved(MIN(kinds[i].low, statistics->range.low)),
                           statistics_as_saved(MAX(kinds[i].high, statistics->range.high))});
    }
}

static bool measure_statistics(GpnpuQuantised *quantised, const GPtrArray *runs, bool invented,
                               const GpnpuCompileOptions *options, GError **error) {
    const Graph *graph = quantised->graph;
    /* Real inputs became steps before the passes, so that every stage sees their states. */
    g_autoptr(GPtrArray) all = invented ? stream_steps(graph, runs) : NULL;
    if (!all) {
        all = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
        for (guint index = 0; index < runs->len; index++)
            g_ptr_array_add(all, g_ptr_array_ref(runs->pdata[index]));
    }
    CalibrationInputs inputs = {all, (int)all->len, invented,
                                !formats_come_with_model(graph) || !invented, options->observer};
    if (!invented)
        g_ptr_array_extend_and_steal(all, variations_of(graph, runs, quantised->calibration));
    if (!calibrate(quantised->calibration, graph, &inputs, error))
        return false;
    widen_inputs(quantised->calibration, graph, options->input_kinds);
    return true;
}

/* Data comes first, ranges override it, and invented inputs make up for what neither has. */
bool quantise_calibrate(GpnpuQuantised *quantised, Calibration *given,
                        const GpnpuCompileOptions *options, GError **error) {
    const Graph *graph = quantised->graph;
    const GpnpuModel *model = quantised->model;
    g_autoptr(GHashTable) known =
        given_match(given, graph, model->graph, model->tensor_names, error);
    if (!known) {
        g_prefix_error(error, "%s: ", options->ranges_path);
        return false;
    }
    g_autoptr(GPtrArray) invented = NULL;
    if (!runs_given(options) && !has_all_statistics(known, graph)) {
        if (options->like)
            return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                              "at this length it has tensors that calibration did not see");
        invented = runs_invent(graph, known, error);
        if (!invented)
            return false;
        warn_of_invention(quantised, known, options);
        given_override(quantised->calibration, known);
    }
    const GPtrArray *runs = invented ? invented : runs_given(options);
    if (runs && !measure_statistics(quantised, runs, invented != NULL, options, error))
        return false;
    if (invented && options->ranges_path && !quantised->uncalibrated)
        widen_invented_ranges(quantised->calibration, graph);
    given_override(quantised->calibration, known);
    return true;
}
