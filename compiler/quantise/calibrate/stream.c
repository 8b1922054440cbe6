/* A state's format must hold what many steps bring, but data seldom comes with its states: a clip
 * has none, and test vectors may all be first steps, or none. So the float model starts from zeros,
 * carries its own states through the data, and goes round it until they have had time to grow. */
#include "compiler/quantise/calibrate/stream.h"

#include "compiler/graph/feeds.h"
#include "compiler/graph/reference.h"
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

enum { LONG_STREAM_STEPS = 256, GUESSED_STREAM_STEPS = 48, KEPT_EVERY = 16 };
/* The budget for the steps beyond the data, in the units of graph_effort. */
static const double FURTHER_EFFORT = 4e9;
/* That for the states of all the steps that are kept. */
static const double KEPT_ELEMENTS = 1 << 26;
/* A state that outgrows its first value by this much diverges, and no format would hold it. One
 * that was only guessed, and outgrows what the data shows by the second, was probably no state. */
static const double MOST_GROWTH = 4096, MOST_GUESSED_GROWTH = 8;
static const float QUIET_GAIN = 1.0F / 32;

typedef struct {
    const Graph *graph;
    int *feeders; /* for each input, an output's index or NO_FEED */
    bool is_guess;
} Stream;

static const GpnpuShape *output_shape(const Graph *graph, int index) {
    return &g_array_index(graph->outputs, GraphOutput, index).node->shape;
}

/* The first input is the data, and the first output the result. States come last on both sides and
 * in the same order, so both count from the end. */
static int guess_feeder(const Graph *graph, guint input_index) {
    const Node *input = graph->inputs->pdata[input_index];
    if (input_index == 0 || input->integral || input->user_count == 0)
        return NO_FEED;
    int later = 0;
    for (guint i = input_index + 1; i < graph->inputs->len; i++)
        later += gpnpu_shape_equal(&((Node *)graph->inputs->pdata[i])->shape, &input->shape);
    for (int i = graph_result_count(graph); i-- > 1;)
        if (gpnpu_shape_equal(output_shape(graph, i), &input->shape) && later-- == 0)
            return i;
    return NO_FEED;
}

bool stream_may_feed(const Graph *graph, guint input) {
    return (graph_has_feeds(graph) ? graph_feeder(graph, input) : guess_feeder(graph, input)) !=
           NO_FEED;
}

bool stream_has_states(const Graph *graph) {
    bool found = graph_has_feeds(graph);
    for (guint i = 0; !found && i < graph->inputs->len; i++)
        found = guess_feeder(graph, i) != NO_FEED;
    return found;
}

static bool fits(const Graph *graph, const GPtrArray *run) {
    bool all_fit = run->len == graph->inputs->len;
    for (guint i = 0; all_fit && i < run->len; i++)
        all_fit = !run->pdata[i]
                      ? graph_feeder(graph, i) != NO_FEED
                      : gpnpu_shape_elements(&((const GpnpuTensor *)run->pdata[i])->shape) ==
                            node_elements(graph->inputs->pdata[i]);
    return all_fit;
}

/* Of the inputs that are states, or of the others. */
static double count_elements(const Stream *stream, bool states) {
    double elements = 0;
    for (guint i = 0; i < stream->graph->inputs->len; i++)
        if ((stream->feeders[i] != NO_FEED) == states)
            elements += (double)node_elements(stream->graph->inputs->pdata[i]);
    return elements;
}

static double state_peak(const Stream *stream, const GPtrArray *run) {
    double peak = 0;
    for (guint i = 0; i < stream->graph->inputs->len; i++)
        if (stream->feeders[i] != NO_FEED && run->pdata[i])
            peak = fmax(peak, runs_tensor_peak(run->pdata[i]));
    return peak;
}

/* `data`, with the states that `previous` leaves or, where that is NULL, with zeros; or NULL. */
static GPtrArray *step_after(const Stream *stream, const GPtrArray *previous,
                             const GPtrArray *data) {
    const Graph *graph = stream->graph;
    g_autoptr(GPtrArray) outputs =
        previous ? reference_run(graph, (const GpnpuTensor *const *)previous->pdata, NULL, NULL)
                 : NULL;
    if (previous && !outputs)
        return NULL;
    GPtrArray *step = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint i = 0; i < graph->inputs->len; i++) {
        const GpnpuShape *shape = &((const Node *)graph->inputs->pdata[i])->shape;
        int feeder = stream->feeders[i];
        GpnpuTensor *tensor = feeder == NO_FEED ? runs_copy_tensor(data->pdata[i])
                              : outputs         ? runs_copy_tensor(outputs->pdata[feeder])
                                                : gpnpu_tensor_new(shape);
        tensor->shape = *shape;
        g_ptr_array_add(step, tensor);
    }
    return step;
}

/* Steps through the runs once, and round them again up to `count` steps. Without other data, the
 * first run's states are the start. Returns false where the states outgrow `limit` or, if that is
 * 0, the first of them that are not zero. */
static bool add_steps(const Stream *stream, const GPtrArray *runs, guint count, double limit,
                      GPtrArray *steps) {
    double growth = stream->is_guess ? MOST_GUESSED_GROWTH : MOST_GROWTH;
    int64_t context = graph_context(stream->graph);
    guint spacing = (guint)ceil(count * count_elements(stream, true) / KEPT_ELEMENTS);
    g_autoptr(GPtrArray) last = NULL;
    for (guint index = 0; index < count; index++) {
        GPtrArray *data = runs->pdata[index % runs->len];
        bool starts = context ? index % context == 0 : index == 0;
        GPtrArray *step = starts && count_elements(stream, false) == 0
                              ? g_ptr_array_ref(data)
                              : step_after(stream, starts ? NULL : last, data);
        g_clear_pointer(&last, g_ptr_array_unref);
        last = step;
        double peak = step ? state_peak(stream, step) : INFINITY;
        limit = limit > 0 || starts ? limit : peak;
        if (!isfinite(peak) || (!starts && peak > growth * limit))
            return false;
        guint every = MAX(spacing, index < MAX(runs->len, KEPT_EVERY) ? 1 : KEPT_EVERY);
        if (starts || (count - 1 - index) % every == 0)
            g_ptr_array_add(steps, g_ptr_array_ref(step));
    }
    return true;
}

/* A recording mostly starts quietly, and a model whose states are still empty can then overshoot
 * all that it does later. */
static GPtrArray *quiet_start(const Stream *stream, const GPtrArray *data) {
    GPtrArray *step = step_after(stream, NULL, data);
    for (guint i = 0; i < step->len; i++) {
        const Node *input = stream->graph->inputs->pdata[i];
        GpnpuTensor *tensor = step->pdata[i];
        for (int64_t k = input->integral ? 0 : node_elements(input); k-- > 0;)
            tensor->data[k] *= QUIET_GAIN;
    }
    return step;
}

static GPtrArray *find_steps(const Stream *stream, const GPtrArray *runs) {
    g_autoptr(GPtrArray) steps = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    double shown = 0;
    for (guint index = 0; index < runs->len; index++) {
        if (!fits(stream->graph, runs->pdata[index]))
            return NULL;
        double peak = state_peak(stream, runs->pdata[index]);
        if (peak > 0 || stream->is_guess)
            g_ptr_array_add(steps, g_ptr_array_ref(runs->pdata[index]));
        shown = fmax(shown, peak);
    }
    if (count_elements(stream, false) > 0 && !graph_context(stream->graph))
        g_ptr_array_add(steps, quiet_start(stream, runs->pdata[0]));
    double affordable = MAX(FURTHER_EFFORT / graph_effort(stream->graph), 2);
    if (stream->is_guess) /* An input that is always zero is a state, however it then grows. */
        return add_steps(stream, runs, (guint)MIN(affordable, GUESSED_STREAM_STEPS), shown,
                         steps) ||
                       shown == 0
                   ? g_steal_pointer(&steps)
                   : NULL;
    add_steps(stream, runs, MAX(runs->len, (guint)MIN(affordable, LONG_STREAM_STEPS)), shown,
              steps);
    return g_steal_pointer(&steps);
}

GPtrArray *stream_steps(const Graph *graph, const GPtrArray *runs) {
    /* A guess widens the formats, so it takes more than one run to make one. */
    if (!runs || runs->len < (graph_has_feeds(graph) ? 1 : 2) || !stream_has_states(graph))
        return NULL;
    g_autofree int *feeders = g_new0(int, graph->inputs->len);
    Stream stream = {graph, feeders, !graph_has_feeds(graph)};
    for (guint i = 0; i < graph->inputs->len; i++)
        feeders[i] = stream.is_guess ? guess_feeder(graph, i) : graph_feeder(graph, i);
    return find_steps(&stream, runs);
}
