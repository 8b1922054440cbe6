/* Calibration runs the float graph twice. The first sweep, over every input, finds each tensor's
 * range. The second, over as many as time allows, also runs backwards from the outputs, and so
 * learns how much an error in each element matters: that is what widths go by. */
#include "compiler/quantise/calibration.h"

#include "compiler/graph/reference.h"
#include "compiler/quantise/gradient.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/runs.h"

#include <math.h>

enum {
    MOST_PROBES = 16,
    LARGE_ELEMENTS = 4096, /* from which a tensor gets no margin */
    /* The backward sweep holds every tensor of a run at once. */
    MOST_PROBED_ELEMENTS = 300 << 20,
};

/* The backward sweep's budget in MACs of the graph; an element of a map costs about ELEMENT_MACS.
 */
static const double PROBE_MACS = 9e9, ELEMENT_MACS = 50;
/* The most that an 8-bit format adds at each end, as a share of the range. */
static const double MOST_NARROW_MARGIN = 0.125;
/* Values MASK_RATIO times above all that matter are masks, such as the -1e9 before a softmax. They
 * may saturate, from MASK_KEPT times on. */
static const double MASK_RATIO = 4096, MASK_KEPT = 256;

typedef struct {
    Interval range;
    Interval runner_up; /* the range without the run that set each end */
    double squares;
    int64_t count;
    bool off_pcm_grid, off_byte_grid, fractional;

    double sensitivity, weight_sensitivity;
    double mattering_peak; /* of the elements that had a gradient */
    bool probed;
} Tally;

typedef struct {
    const Graph *graph;
    const GPtrArray *runs;
    bool invented;
    int probes;
    Tally *tallies; /* by index */
    const GpnpuObserver *observer;
} Calibrator;

void statistics_set_means(Statistics *statistics, GArray *means) {
    g_clear_pointer(&statistics->means, g_array_unref);
    statistics->means = g_array_ref(means);
}

static void free_statistics(void *pointer) {
    Statistics *statistics = pointer;
    g_clear_pointer(&statistics->means, g_array_unref);
    g_free(statistics);
}

Calibration *calibration_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_statistics);
}

Statistics *calibration_entry(Calibration *calibration, const char *name) {
    Statistics *statistics = g_hash_table_lookup(calibration, name);
    if (!statistics) {
        statistics = g_new0(Statistics, 1);
        g_hash_table_insert(calibration, g_strdup(name), statistics);
    }
    return statistics;
}

bool calibration_covers(Calibration *calibration, const Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        const Statistics *statistics = g_hash_table_lookup(calibration, node->name);
        if (node->operation != OP_VIEW && node->operation != OP_CONSTANT &&
            !(statistics && statistics->has_range && statistics->has_sensitivity))
            return false;
    }
    return true;
}

static void tally_grids(Tally *tally, const float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        float samples = values[i] / (float)PCM_STEP;
        tally->off_pcm_grid |= samples != rintf(samples) || fabsf(values[i]) > 1;
        tally->off_byte_grid |= values[i] * 256 != rintf(values[i] * 256);
        tally->fractional |= values[i] != rintf(values[i]);
    }
}

/* Four lanes, so that the compiler can use vectors without reordering any sum. */
static Interval scan(const float *values, int64_t count, double *squares) {
    enum { LANES = 4, BLOCK = 1024 };
    float low[LANES] = {INFINITY, INFINITY, INFINITY, INFINITY};
    float high[LANES] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    int64_t done = 0;
    for (; done + BLOCK <= count; done += BLOCK) {
        float sums[LANES] = {0};
        for (const float *four = values + done; four < values + done + BLOCK; four += LANES) {
            for (int lane = 0; lane < LANES; lane++) {
                low[lane] = MIN(four[lane], low[lane]);
                high[lane] = MAX(four[lane], high[lane]);
                sums[lane] += four[lane] * four[lane];
            }
        }
        *squares += (double)sums[0] + sums[1] + sums[2] + sums[3];
    }
    Interval range = {INFINITY, -INFINITY};
    for (int lane = 0; lane < LANES; lane++)
        range = interval_union(range, (Interval){low[lane], high[lane]});
    if (!isfinite(*squares)) { /* start again, with care */
        *squares = 0;
        done = 0;
        range = (Interval){INFINITY, -INFINITY};
    }
    for (; done < count; done++) {
        if (counts_as_finite(values[done])) {
            range = interval_union(range, (Interval){values[done], values[done]});
            *squares += (double)values[done] * values[done];
        }
    }
    return range;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type lets it change the values */
static void tally_range(void *tallies, const Node *node, float *values) {
    Tally *tally = (Tally *)tallies + node->index;
    int64_t count = node_elements(node);
    double squares = 0;
    Interval range = scan(values, count, &squares);
    tally->runner_up.low = MIN(tally->runner_up.low, MAX(tally->range.low, range.low));
    tally->runner_up.high = MAX(tally->runner_up.high, MIN(tally->range.high, range.high));
    tally->range = interval_union(tally->range, range);
    tally->squares += squares;
    tally->count += count;
    if (node->operation == OP_INPUT)
        tally_grids(tally, values, count);
}

static void tally_gradient(void *tallies, const Node *node, const float *values,
                           const float *gradient) {
    Tally *tally = (Tally *)tallies + node->index;
    tally->probed = true;
    for (int64_t i = node_elements(node); i-- > 0;) {
        double power = (double)gradient[i] * gradient[i];
        if (values[i] == 0 || power == 0 || !isfinite(power * values[i]))
            continue;
        tally->sensitivity += power;
        tally->mattering_peak = MAX(tally->mattering_peak, fabsf(values[i]));
    }
}

static double mean_square(const Tally *tally) {
    return tally->count ? tally->squares / (double)tally->count : 0;
}

/* The next input may well pass a small tensor's range, by about as much as the most extreme run
 * passed the others. In a large one that would clip a stray value or two. The tails are never cut:
 * the peaks are what a pool or a maximum passes on. */
static Interval narrow_range(const Tally *tally, const Node *node) {
    Interval narrow = tally->range;
    double most = (narrow.high - narrow.low) * MOST_NARROW_MARGIN;
    if (isfinite(tally->runner_up.low) && node_elements(node) < LARGE_ELEMENTS) {
        narrow.low -= narrow.low < 0 ? MIN(tally->runner_up.low - narrow.low, most) : 0;
        narrow.high += narrow.high > 0 ? MIN(narrow.high - tally->runner_up.high, most) : 0;
    }
    return narrow;
}

/* Multiples of 1/256, as of an image, are on the grid of PCM too, but need fewer bits. Whole
 * numbers count only where they fill half of a byte, or a scale of their own would serve them
 * better. */
static double input_grid(const Tally *tally) {
    if (!tally->off_pcm_grid && tally->off_byte_grid)
        return PCM_STEP;
    return !tally->fractional && interval_peak(tally->range) > INT8_MAX / 2.0 ? 1 : 0;
}

static bool is_masked(const Tally *tally) {
    return tally->mattering_peak > 0 &&
           interval_peak(tally->range) > MASK_RATIO * tally->mattering_peak;
}

/* A mask itself holds only zeros and values that do not matter, so it goes by what it masks. */
static void find_masks(const Graph *graph, Tally *tallies) {
    for (int index = (int)graph->nodes->len; index-- > 0;) {
        const Node *node = graph_node(graph, index);
        if (!is_masked(&tallies[index]) ||
            !(node_is_map(node, MAP_ADD) || node_is_map(node, MAP_SUB) ||
              node_is_map(node, MAP_SELECT)))
            continue;
        for (int i = node_is_map(node, MAP_SELECT); i < node->input_count; i++) {
            Tally *input = &tallies[node_base(node->inputs[i])->index];
            input->mattering_peak = MAX(input->mattering_peak, 2 * tallies[index].mattering_peak);
            input->probed = true;
        }
    }
}

/* A range file holds floats, and must give the same formats as the data. */
static double as_saved(double value) {
    return (float)CLAMP(value, -1e38, 1e38);
}

static void record(Statistics *statistics, const Node *node, const Tally *tally, int probes) {
    statistics->has_range = statistics->has_sensitivity = true;
    if (tally->range.low > tally->range.high)
        return;
    statistics->range = tally->range;
    statistics->narrow = narrow_range(tally, node);
    statistics->grid = node->operation == OP_INPUT ? input_grid(tally) : 0;
    if (is_masked(tally)) {
        Interval mattering = {-MASK_KEPT * tally->mattering_peak,
                              MASK_KEPT * tally->mattering_peak};
        statistics->range = interval_clamp(statistics->range, mattering);
        statistics->narrow = interval_clamp(statistics->narrow, mattering);
    }
    if (probes > 0) {
        /* A mean of few probes may well be too low. */
        double caution = 1 + 3.0 / probes;
        statistics->sensitivity = caution * tally->sensitivity / probes;
        statistics->weight_sensitivity = caution * tally->weight_sensitivity / probes;
    } else if (mean_square(tally) > 0) {
        /* With no gradients, take each tensor's relative error to reach the outputs as it is. */
        statistics->sensitivity = 1 / mean_square(tally);
        statistics->weight_sensitivity = 10;
    }
    statistics->narrow =
        (Interval){as_saved(statistics->narrow.low), as_saved(statistics->narrow.high)};
    statistics->sensitivity = as_saved(statistics->sensitivity);
    statistics->weight_sensitivity = as_saved(statistics->weight_sensitivity);
}

static int count_probes(const Graph *graph) {
    double elements = 0;
    double macs = 0;
    GRAPH_EACH_NODE (node, graph) {
        elements += node->operation == OP_VIEW ? 0 : (double)node_elements(node);
        macs += (double)node_macs(node);
    }
    if (elements > MOST_PROBED_ELEMENTS)
        return 0;
    double affordable = PROBE_MACS / (macs + ELEMENT_MACS * elements + 1);
    return (int)CLAMP(affordable, 1, MOST_PROBES);
}

/* `step` counts the runs of the first sweep, and then the probes of the second. */
static bool report_step(const Calibrator *calibrator, int step, GError **error) {
    return gpnpu_observer_progress(calibrator->observer, "calibrating", step,
                                   (int64_t)calibrator->runs->len + calibrator->probes, error);
}

/* The device has no NaN or infinity, so its outputs would look like any others. Returns whether
 * there was any to warn of. */
static bool warn_of_no_number(const Calibrator *calibrator, int run, const GPtrArray *outputs) {
    for (guint i = 0; i < outputs->len; i++) {
        if (isfinite(runs_tensor_peak(outputs->pdata[i])))
            continue;
        gpnpu_observer_warn(calibrator->observer,
                            "calibration input %d makes the output '%s' NaN or infinite in floats, "
                            "where the program will give some finite number",
                            run + 1,
                            g_array_index(calibrator->graph->outputs, GraphOutput, i).name);
        return true;
    }
    return false;
}

static bool sweep_ranges(const Calibrator *calibrator, GError **error) {
    const Graph *graph = calibrator->graph;
    GRAPH_EACH_NODE (node, graph) {
        Tally *tally = &calibrator->tallies[node->index];
        tally->range = tally->runner_up = (Interval){INFINITY, -INFINITY};
        if (node->operation == OP_CONSTANT)
            tally_range(calibrator->tallies, node, node->data);
    }
    ReferenceHooks hooks = {.visit = tally_range, .user = calibrator->tallies};
    int count = (int)calibrator->runs->len;
    bool may_warn = !calibrator->invented;
    for (int r = 0; r < count; r++) {
        if (!report_step(calibrator, r, error))
            return false;
        g_autoptr(GPtrArray) outputs =
            reference_run(graph, runs_sample(calibrator->runs, r, count), &hooks, error);
        if (!outputs)
            return false;
        may_warn = may_warn && !warn_of_no_number(calibrator, r, outputs);
    }
    return true;
}

/* What an error in a judged tensor is measured against. */
static double signal_power(const Node *node, Tally tally, const Statistics *known) {
    if (node_is_map(node, MAP_SIGMOID)) { /* a few scores near 0 do not set its scale */
        tally.squares += 0.25;
        tally.count++;
    }
    double known_deviation = known && known->has_range ? interval_peak(known->range) / 3 : 0;
    return MAX(mean_square(&tally), known_deviation * known_deviation);
}

static bool sweep_gradients(const Calibrator *calibrator, Calibration *calibration,
                            GError **error) {
    const Graph *graph = calibrator->graph;
    Tally *tallies = calibrator->tallies;
    g_autofree double *mean_squares = g_new(double, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph) {
        const Node *base = node_base(node);
        mean_squares[node->index] =
            signal_power(base, tallies[base->index], g_hash_table_lookup(calibration, base->name));
    }
    g_autoptr(Probe) probe = probe_new(graph, mean_squares, tally_gradient, tallies);
    int first_step = (int)calibrator->runs->len;
    for (int p = 0; p < calibrator->probes; p++)
        if (!report_step(calibrator, first_step + p, error) ||
            !probe_run(probe, runs_sample(calibrator->runs, p, calibrator->probes), error))
            return false;
    GRAPH_EACH_NODE (node, graph) {
        const WeightFindings *findings = &probe->findings[node->index];
        tallies[node->index].weight_sensitivity = findings->sensitivity;
        if (findings->means && !calibrator->invented) /* those of noise are no guide to a bias */
            statistics_set_means(calibration_entry(calibration, node->name), findings->means);
    }
    return report_step(calibrator, first_step + calibrator->probes, error);
}

bool calibration_measure(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                         bool invented, const GpnpuObserver *observer, GError **error) {
    g_autofree Tally *tallies = g_new0(Tally, graph->nodes->len);
    Calibrator calibrator = {graph, runs, invented, count_probes(graph), tallies, observer};
    if (!sweep_ranges(&calibrator, error) || !sweep_gradients(&calibrator, calibration, error))
        return false;
    find_masks(graph, tallies);
    GRAPH_EACH_NODE (node, graph) {
        const Tally *tally = &tallies[node->index];
        bool unseen_constant = node->operation == OP_CONSTANT && !tally->probed;
        if (node->operation != OP_VIEW && !unseen_constant)
            record(calibration_entry(calibration, node->name), node, tally, calibrator.probes);
    }
    return true;
}
