/* Calibration runs the float graph twice. The first sweep, over every input, finds each tensor's
 * range. The second, over as many as time allows, also runs backwards from the outputs, and so
 * learns how much an error in each element matters: that is what widths go by. */
#include "compiler/quantise/calibrate/calibrate.h"

#include "compiler/graph/reference.h"
#include "compiler/quantise/calibrate/gradient.h"
#include "compiler/quantise/calibrate/judges.h"
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/calibrate/tally.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

enum {
    MOST_PROBES = 32,
    /* The backward sweep holds every tensor of a run at once. */
    MOST_PROBED_ELEMENTS = 300 << 20,
};

/* The backward sweep's budget, in the units of graph_effort. */
static const double PROBE_EFFORT = 9e9;

typedef struct {
    const Graph *graph;
    const CalibrationInputs *inputs;
    Calibration *calibration;
    int probes;
    Tally *tallies; /* by index */
    Parts **parts;  /* by output */
    Judges *judges;
} Calibrator;

static const GraphOutput *output_of(const Calibrator *calibrator, guint index) {
    return &g_array_index(calibrator->graph->outputs, GraphOutput, index);
}

static int count_probes(const Graph *graph) {
    double elements = 0;
    GRAPH_EACH_NODE (node, graph)
        elements += node->operation == OP_VIEW ? 0 : (double)node_elements(node);
    if (elements > MOST_PROBED_ELEMENTS)
        return 0;
    return (int)CLAMP(PROBE_EFFORT / graph_effort(graph), 1, MOST_PROBES);
}

/* `step` counts the runs of the first sweep, and then the probes of the second. */
static bool report_step(const Calibrator *calibrator, int step, GError **error) {
    const CalibrationInputs *inputs = calibrator->inputs;
    return gpnpu_observer_progress(inputs->observer, "calibrating", step,
                                   (int64_t)inputs->runs->len + calibrator->probes, error);
}

/* The device has no NaN or infinity. Returns whether there was any to warn of. */
static bool warn_of_no_number(const Calibrator *calibrator, int run, const GPtrArray *outputs) {
    for (guint i = 0; i < outputs->len; i++) {
        if (output_of(calibrator, i)->mask != 0 || isfinite(runs_tensor_peak(outputs->pdata[i])))
            continue;
        gpnpu_observer_warn(calibrator->inputs->observer,
                            "calibration input %d makes the output '%s' NaN or infinite in floats, "
                            "where the program will give some finite number",
                            run + 1, output_of(calibrator, i)->name);
        return true;
    }
    return false;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type lets it change the values */
static void see_values(void *tallies, const Node *node, float *values) {
    tally_values((Tally *)tallies + node->index, values);
}

static bool sweep_ranges(const Calibrator *calibrator, GError **error) {
    const CalibrationInputs *inputs = calibrator->inputs;
    ReferenceHooks hooks = {.visit = see_values, .user = calibrator->tallies};
    int count = (int)inputs->runs->len;
    bool may_warn = !inputs->invented;
    for (int r = 0; r < count; r++) {
        if (!report_step(calibrator, r, error))
            return false;
        g_autoptr(GPtrArray) outputs =
            reference_run(calibrator->graph, runs_sample(inputs->runs, r, count), &hooks, error);
        if (!outputs)
            return false;
        for (guint i = 0; i < outputs->len && r < inputs->typical_runs; i++)
            parts_add_run(calibrator->parts[i], ((GpnpuTensor *)outputs->pdata[i])->data);
        may_warn &= r < inputs->typical_runs;
        may_warn = may_warn && !warn_of_no_number(calibrator, r, outputs);
    }
    return true;
}

/* Random inputs may leave a tensor far smaller than a range file says that it gets. */
static double power_of_known_range(const Calibrator *calibrator, const Node *node) {
    return pow(interval_peak(calibration_of(calibrator->calibration, node)->range) / 3, 2);
}

static Judges *appoint_judges(const Calibrator *calibrator) {
    const Graph *graph = calibrator->graph;
    g_autofree double *mean_squares = g_new(double, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph)
        mean_squares[node->index] =
            MAX(tally_mean_square(&calibrator->tallies[node_base(node)->index]),
                power_of_known_range(calibrator, node));
    for (guint i = 0; i < graph->outputs->len; i++)
        parts_settle(calibrator->parts[i],
                     power_of_known_range(calibrator, output_of(calibrator, i)->node));
    return judges_new(graph, mean_squares, calibrator->parts);
}

static void start_gradient(void *user, Probe *probe, const Node *node) {
    const Calibrator *calibrator = user;
    if (judges_watch(calibrator->judges, node))
        judges_push(calibrator->judges, node, probe_values(probe, node),
                    probe_gradient(probe, node));
}

static void see_gradient(void *user, Probe *probe, const Node *node) {
    const Calibrator *calibrator = user;
    tally_gradient(&calibrator->tallies[node->index], probe_values(probe, node),
                   probe_gradient(probe, node));
}

static bool sweep_gradients(Calibrator *calibrator, GError **error) {
    const GPtrArray *runs = calibrator->inputs->runs;
    g_autoptr(Judges) judges = calibrator->judges = appoint_judges(calibrator);
    g_autoptr(Probe) probe =
        probe_new(calibrator->graph, &(ProbeHooks){start_gradient, see_gradient, calibrator});
    for (int p = 0; p < calibrator->probes; p++)
        if (!report_step(calibrator, (int)runs->len + p, error) ||
            !probe_run(probe, runs_sample(runs, p, calibrator->probes), error))
            return false;
    GRAPH_EACH_NODE (node, calibrator->graph) {
        const WeightFindings *findings = &probe->findings[node->index];
        Tally *tally = &calibrator->tallies[node->index];
        tally->weight_sensitivity = findings->sensitivity;
        if (findings->moments && !calibrator->inputs->invented) /* those of noise are no guide */
            tally->weight_sensitivity *= moments_record(
                findings->moments, calibration_entry(calibrator->calibration, node->name));
    }
    return report_step(calibrator, (int)runs->len + calibrator->probes, error);
}

static void record(const Calibrator *calibrator) {
    GRAPH_EACH_NODE (node, calibrator->graph) {
        const Tally *tally = &calibrator->tallies[node->index];
        if (node->operation != OP_VIEW && (node->operation != OP_CONSTANT || tally->probed))
            tally_record(tally, calibration_entry(calibrator->calibration, node->name),
                         calibrator->inputs->typical_runs, calibrator->probes);
    }
    for (guint i = 0; i < calibrator->graph->outputs->len && !calibrator->inputs->invented; i++)
        parts_record(calibrator->parts[i], calibration_entry(calibrator->calibration,
                                                             output_of(calibrator, i)->node->name));
}

bool calibrate(Calibration *calibration, const Graph *graph, const CalibrationInputs *inputs,
               GError **error) {
    g_autofree Channels *channels = channels_of_graph(graph, calibration);
    g_autofree Bounds *bounds = bounds_of_graph(graph);
    g_autoptr(GArray) tallies = g_array_new(false, true, sizeof(Tally));
    g_array_set_size(tallies, graph->nodes->len);
    g_array_set_clear_func(tallies, (GDestroyNotify)tally_clear);
    GRAPH_EACH_NODE (node, graph)
        tally_init(&g_array_index(tallies, Tally, node->index), node,
                   inputs->needs_gradients ? channels[node->index]
                                           : channels_along(&node->shape, NO_AXIS));
    g_autoptr(GPtrArray) parts = g_ptr_array_new_with_free_func((GDestroyNotify)parts_free);
    for (guint i = 0; i < graph->outputs->len; i++)
        g_ptr_array_add(
            parts, parts_new(g_array_index(graph->outputs, GraphOutput, i).node, channels, bounds));
    Calibrator calibrator = {graph,
                             inputs,
                             calibration,
                             .probes = inputs->needs_gradients ? count_probes(graph) : 0,
                             .tallies = &g_array_index(tallies, Tally, 0),
                             .parts = (Parts **)parts->pdata};
    if (!sweep_ranges(&calibrator, error) || !sweep_gradients(&calibrator, error))
        return false;
    record(&calibrator);
    return true;
}
