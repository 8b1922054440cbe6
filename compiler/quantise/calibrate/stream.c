/* A state's format must hold what many steps bring, but data seldom comes with its states: a clip
 * has none, and a test vector is often a first step. So the float model steps through the data and
 * carries its own, and then goes round the data again until the states have had time to grow. */
#include "compiler/quantise/calibrate/stream.h"

#include "compiler/graph/feeds.h"
#include "compiler/graph/reference.h"
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

enum { LONG_STREAM_STEPS = 256, KEPT_EVERY = 16 };
/* The budget for the steps beyond the data, in the units of graph_effort. */
static const double FURTHER_EFFORT = 4e9;
/* A state that outgrows its first value by this much diverges, and no format would hold it. */
static const double MOST_GROWTH = 4096;

static bool fits(const Graph *graph, const GPtrArray *run) {
    bool all_fit = run->len == graph->inputs->len;
    for (guint i = 0; all_fit && i < run->len; i++)
        all_fit = gpnpu_shape_elements(&((const GpnpuTensor *)run->pdata[i])->shape) ==
                  node_elements(graph->inputs->pdata[i]);
    return all_fit;
}

static bool has_data(const Graph *graph) {
    for (guint i = 0; i < graph->inputs->len; i++)
        if (graph_feeder(graph, i) == NO_FEED)
            return true;
    return false;
}

static double state_peak(const Graph *graph, const GPtrArray *run) {
    double peak = 0;
    GRAPH_EACH_FEED (output, graph)
        peak = fmax(peak, runs_tensor_peak(run->pdata[output->feeds]));
    return peak;
}

/* `data`, with the states that `previous` leaves; or NULL. */
static GPtrArray *step_after(const Graph *graph, const GPtrArray *previous, const GPtrArray *data) {
    g_autoptr(GPtrArray) outputs =
        reference_run(graph, (const GpnpuTensor *const *)previous->pdata, NULL, NULL);
    if (!outputs)
        return NULL;
    GPtrArray *step = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint i = 0; i < graph->inputs->len; i++) {
        int feeder = graph_feeder(graph, i);
        GpnpuTensor *tensor =
            runs_copy_tensor(feeder == NO_FEED ? data->pdata[i] : outputs->pdata[feeder]);
        tensor->shape = ((const Node *)graph->inputs->pdata[i])->shape;
        g_ptr_array_add(step, tensor);
    }
    return step;
}

static GPtrArray *without_states(const Graph *graph, const GPtrArray *data) {
    GPtrArray *step = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint i = 0; i < data->len; i++) {
        const GpnpuTensor *given = data->pdata[i];
        g_ptr_array_add(step, graph_feeder(graph, i) == NO_FEED ? runs_copy_tensor(given)
                                                                : gpnpu_tensor_new(&given->shape));
    }
    return step;
}

/* Adds some steps of a long stream, which starts from zeros as most do. Data that was itself such a
 * start is not gone through again. */
static void go_on(const Graph *graph, const GPtrArray *runs, GPtrArray *steps) {
    guint count = (guint)MIN(FURTHER_EFFORT / graph_effort(graph), LONG_STREAM_STEPS);
    bool restarts = state_peak(graph, runs->pdata[0]) > 0 && has_data(graph);
    if (restarts)
        g_ptr_array_add(steps, without_states(graph, runs->pdata[0]));
    g_autoptr(GPtrArray) last = g_ptr_array_ref(steps->pdata[steps->len - 1]);
    double limit = 0;
    for (guint index = restarts ? 1 : runs->len; index < count; index++) {
        GPtrArray *step = step_after(graph, last, runs->pdata[index % runs->len]);
        g_ptr_array_unref(last);
        last = step;
        double peak = step ? state_peak(graph, step) : INFINITY;
        limit = limit > 0 ? limit : MOST_GROWTH * peak;
        if (!isfinite(peak) || peak > limit)
            return;
        if (index < KEPT_EVERY || (count - 1 - index) % KEPT_EVERY == 0)
            g_ptr_array_add(steps, g_ptr_array_ref(step));
    }
}

GPtrArray *stream_steps(const Graph *graph, const GPtrArray *runs) {
    if (!graph_has_feeds(graph) || !runs || runs->len == 0)
        return NULL;
    g_autoptr(GPtrArray) steps = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (guint index = 0; index < runs->len; index++) {
        GPtrArray *run = runs->pdata[index];
        if (!fits(graph, run))
            return NULL;
        bool has_own = index == 0 || state_peak(graph, run) > 0;
        GPtrArray *step =
            has_own ? g_ptr_array_ref(run) : step_after(graph, steps->pdata[index - 1], run);
        if (!step)
            return NULL;
        g_ptr_array_add(steps, step);
    }
    go_on(graph, runs, steps);
    return g_steal_pointer(&steps);
}
