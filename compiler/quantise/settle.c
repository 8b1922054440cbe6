/* Chooses formats, rounds the weights and measures the result, until that is good enough. */
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/formats/formats.h"
#include "compiler/quantise/measure.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/quantise.h"
#include "compiler/quantise/round/weights.h"

#include <math.h>

/* A stricter choice is kept only where it meets the aim, or takes at least this share of the noise
 * away. */
static const double LEAST_IMPROVEMENT = 0.5;
/* An output this near to its noise is of little use. */
static const double RUINED_DECIBELS = 20;
enum { MOST_ATTEMPTS = 4 };

static GraphOutput *output_of(const Graph *graph, guint index) {
    return &g_array_index(graph->outputs, GraphOutput, index);
}

/* A near tie changes an index, or the order of the boxes that are kept, and is no sign of much. */
static bool *find_hanging_on_ties(const Graph *graph) {
    bool *hangs = g_new0(bool, graph->nodes->len + 1);
    GRAPH_EACH_NODE (node, graph) {
        hangs[node->index] = node->operation == OP_SUPPRESS;
        for (int i = 0; i < node->input_count; i++)
            hangs[node->index] |= hangs[node->inputs[i]->index];
    }
    GRAPH_EACH_NODE (node, graph)
        hangs[node->index] |= node->integral;
    return hangs;
}

/* A copy of the graph with formats and rounded weights, and how it did. */
typedef struct {
    Graph *graph;
    FormatForecast forecast;
    double strictness;
    Noise *noises;      /* by output */
    double worst_noise; /* as judged, of those that do not hang on ties */
    bool measured;
} Attempt;

static void attempt_clear(Attempt *attempt) {
    graph_free(attempt->graph);
    g_free(attempt->noises);
}

static Attempt attempt_new(const Graph *equalised, Calibration *statistics, FormatGoal goal) {
    Graph *graph = graph_copy(equalised);
    return (Attempt){graph, formats_choose(graph, statistics, &goal), goal.strictness,
                     .noises = g_new(Noise, graph->outputs->len)};
}

static void attempt_finish(Attempt *attempt, Calibration *statistics, const Trials *trials) {
    Graph *graph = attempt->graph;
    GRAPH_EACH_NODE (node, graph)
        if (has_constant_weights(node))
            weights_round(node, calibration_of(statistics, node));
    attempt->measured = trials && trials_measure(trials, graph, attempt->noises);
    g_autofree bool *hangs_on_ties = find_hanging_on_ties(graph);
    for (guint i = 0; i < graph->outputs->len; i++) {
        if (!attempt->measured)
            attempt->noises[i].pooled = attempt->forecast.noise;
        else if (!hangs_on_ties[output_of(graph, i)->node->index])
            attempt->worst_noise = MAX(attempt->worst_noise, attempt->noises[i].judged);
    }
}

/* Whether the forecast explains the noise that was measured, and the wider formats leave it. Such
 * an attempt is not worth a second copy of the weights. */
static bool is_futile(const Attempt *stricter, const Attempt *best) {
    double kept = 1 - LEAST_IMPROVEMENT, noise = stricter->forecast.noise;
    return noise > best->forecast.tolerable_noise && noise > kept * best->forecast.noise &&
           noise > kept * kept * best->worst_noise;
}

static bool is_better(const Attempt *stricter, const Attempt *best) {
    return stricter->worst_noise <=
           MAX((1 - LEAST_IMPROVEMENT) * best->worst_noise, best->forecast.tolerable_noise);
}

/* The forecast is of first order, and blind to errors that pile up or that cross a step. */
static Attempt best_attempt(const Graph *graph, Calibration *statistics, FormatGoal goal,
                            const Trials *trials) {
    Attempt best = attempt_new(graph, statistics, goal);
    attempt_finish(&best, statistics, trials);
    bool may_widen = goal.precision != GPNPU_PRECISION_INT8 && goal.strictness == 0;
    for (int tried = 1; may_widen && tried < MOST_ATTEMPTS; tried++) {
        double excess = best.worst_noise / best.forecast.tolerable_noise;
        if (excess <= 1 || goal.strictness >= FORMATS_BLIND_STRICTNESS)
            break;
        double slack = MAX(best.forecast.tolerable_noise / MAX(best.forecast.noise, DBL_MIN), 1);
        goal.strictness = statistics_as_saved(
            tried + 1 < MOST_ATTEMPTS
                ? MIN(MAX(goal.strictness, slack) * 2 * excess, FORMATS_BLIND_STRICTNESS / 2)
                : FORMATS_BLIND_STRICTNESS);
        Attempt stricter = attempt_new(graph, statistics, goal);
        bool futile = is_futile(&stricter, &best);
        if (!futile)
            attempt_finish(&stricter, statistics, trials);
        bool better = !futile && is_better(&stricter, &best);
        attempt_clear(better ? &best : &stricter);
        best = better ? stricter : best;
    }
    return best;
}

static void warn_of_ruin(const Attempt *attempt, const GpnpuEstimate *estimate,
                         const GpnpuCompileOptions *options) {
    bool pinned = options->pins && *options->pins;
    const char *remedy = options->precision == GPNPU_PRECISION_INT8
                             ? "--precision int8 is too coarse for it"
                         : pinned ? "the pins may be too coarse for it"
                         : options->target_snr_db > 0 && options->target_snr_db <= RUINED_DECIBELS
                             ? "the target is too low for it"
                             : "no format is fine enough for it";
    const Node *noisiest = attempt->forecast.noisiest;
    gpnpu_observer_warn(
        options->observer,
        "quantising ruins the output '%s', which is only %.0f dB above its error: %s%s%s%s",
        estimate->output, estimate->snr_db, remedy, noisiest ? ", above all at '" : "",
        noisiest ? noisiest->name : "", noisiest ? "'" : "");
}

void quantise_settle(GpnpuQuantised *quantised, Calibration *equalised, FormatGoal goal,
                     const GpnpuCompileOptions *options) {
    const GpnpuModel *model = quantised->model;
    Statistics *first =
        calibration_entry(quantised->calibration, output_of(quantised->graph, 0)->node->name);
    goal.strictness = first->strictness;
    g_autoptr(Trials) trials =
        runs_given(options) ? trials_new(model->graph, runs_given(options)) : NULL;
    Attempt attempt = best_attempt(quantised->graph, equalised, goal, trials);
    first->strictness = attempt.strictness;
    g_autofree bool *hangs_on_ties = find_hanging_on_ties(attempt.graph);
    bool has_estimates =
        !quantised->uncalibrated && (attempt.measured || !formats_come_with_model(attempt.graph));
    for (guint i = 0; has_estimates && i < model->outputs->len; i++) {
        GpnpuEstimate estimate = {g_array_index(model->outputs, GpnpuNamedShape, i).name,
                                  -10 * log10(attempt.noises[i].pooled), attempt.measured};
        g_array_append_val(quantised->estimates, estimate);
        if (estimate.snr_db < RUINED_DECIBELS &&
            !hangs_on_ties[output_of(attempt.graph, i)->node->index])
            warn_of_ruin(&attempt, &estimate, options);
    }
    graph_free(quantised->graph);
    quantised->graph = attempt.graph;
    g_free(attempt.noises);
}
