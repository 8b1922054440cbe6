/* The inputs that calibration runs on: the user's, checked, or noise. */
#include "compiler/quantise/calibrate/runs.h"

#include "compiler/graph/reference.h"
#include "compiler/quantise/nodes.h"

#include <math.h>
#include <string.h>

enum { INVENTED_RUNS = 4, PASSAGES = 24, QUIETEST_OCTAVES = 12 };

const GpnpuTensor *const *runs_sample(const GPtrArray *runs, int index, int count) {
    const GPtrArray *run = runs->pdata[(int64_t)index * runs->len / count];
    return (const GpnpuTensor *const *)run->pdata;
}

static bool check_input(const Node *input, const GpnpuTensor *tensor, guint run, bool *varies,
                        GError **error) {
    int64_t count = node_elements(input);
    if (gpnpu_shape_elements(&tensor->shape) != count) {
        g_autofree char *given = gpnpu_shape_text(&tensor->shape);
        g_autofree char *wanted = gpnpu_shape_text(&input->shape);
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "calibration input %u: '%s' is %s, but the model takes %s", run + 1,
                          input->name, given, wanted);
    }
    for (int64_t i = 0; i < count; i++) {
        if (!(tensor->data[i] < INFINITY)) /* minus infinity is a mask */
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "calibration input %u: '%s' holds NaN or infinite values", run + 1,
                              input->name);
        *varies |= tensor->data[i] != 0;
    }
    return true;
}

/* A state may well be all zeros, but not every real input: there would be no range to go by. */
static bool check_variety(const Graph *graph, const bool *varies, const GpnpuObserver *observer,
                          GError **error) {
    const Node *silent = NULL;
    bool any_varies = graph->inputs->len == 0;
    for (guint i = graph->inputs->len; i-- > 0;) {
        const Node *input = graph->inputs->pdata[i];
        any_varies |= varies[i];
        if (input->integral || input->user_count == 0)
            continue;
        if (varies[i])
            return true;
        silent = input;
    }
    if (silent)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "'%s' is all zero in every calibration input; calibrate on typical data",
                          silent->name);
    if (!any_varies)
        gpnpu_observer_warn(observer, "the calibration inputs are all zero, so the formats will "
                                      "not suit any other input");
    return true;
}

bool runs_check(const Graph *graph, const GPtrArray *runs, const GpnpuObserver *observer,
                GError **error) {
    g_autofree bool *varies = g_new0(bool, graph->inputs->len + 1);
    for (guint r = 0; runs && r < runs->len; r++) {
        const GPtrArray *run = runs->pdata[r];
        if (run->len != graph->inputs->len)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "calibration input %u has %u tensors, but the model takes %u", r + 1,
                              run->len, graph->inputs->len);
        for (guint i = 0; i < run->len; i++)
            if (!check_input(graph->inputs->pdata[i], run->pdata[i], r, &varies[i], error))
                return false;
    }
    return !runs || check_variety(graph, varies, observer, error);
}

/* Real signals are smoother than noise, and have loud and quiet passages. Both make them harder to
 * quantise. Each passage here gets a smoothness and a level of its own. */
static void shape_like_signal(float *values, int64_t count, Interval range, GRand *random) {
    double centre = CLAMP(0, range.low, range.high);
    double memory = 0;
    double level = 1;
    double state = 0;
    for (int64_t i = 0; i < count; i++) {
        if (i % (count / PASSAGES + 1) == 0) {
            memory = 1 - exp2(-g_rand_double_range(random, 0, 6));
            level = exp2(-g_rand_double_range(random, 0, QUIETEST_OCTAVES));
        }
        state = memory * state + (1 - memory) * (values[i] - centre);
        values[i] = (float)(centre + level * state);
    }
}

static Interval range_to_invent(const Node *input, Calibration *known) {
    const Statistics *statistics = g_hash_table_lookup(known, input->name);
    const GpnpuFormat *format = &input->format;
    if (statistics && statistics->has_range)
        return statistics->range;
    if (input->range[0] < input->range[1])
        return (Interval){input->range[0], input->range[1]};
    if (has_pinned_scale(input) && format->type != GPNPU_I32)
        return format_interval(format);
    return (Interval){input->integral ? 0 : -1, 1};
}

static void invent_values(float *values, const Node *input, Interval range, bool white,
                          GRand *random) {
    for (int64_t i = node_elements(input); i-- > 0;) {
        double value = g_rand_double_range(random, range.low, range.high);
        values[i] = (float)(input->integral ? rint(value) : value);
    }
    if (!white && !input->integral)
        shape_like_signal(values, node_elements(input), range, random);
}

GPtrArray *runs_invent(const Graph *graph, Calibration *known, GError **error) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (int r = 0; r < INVENTED_RUNS; r++) {
        GPtrArray *run = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
        g_ptr_array_add(runs, run);
        for (guint i = 0; i < graph->inputs->len; i++) {
            const Node *input = graph->inputs->pdata[i];
            GpnpuTensor *tensor = reference_tensor_new(input, error);
            if (!tensor)
                return NULL;
            invent_values(tensor->data, input, range_to_invent(input, known), r == 0, random);
            g_ptr_array_add(run, tensor);
        }
    }
    return g_steal_pointer(&runs);
}

double runs_tensor_peak(const GpnpuTensor *tensor) {
    double peak = 0;
    for (int64_t i = gpnpu_shape_elements(&tensor->shape); i-- > 0;)
        peak = isnan(tensor->data[i]) ? INFINITY : MAX(peak, fabsf(tensor->data[i]));
    return peak;
}

GpnpuTensor *runs_copy_tensor(const GpnpuTensor *tensor) {
    size_t count = (size_t)gpnpu_shape_elements(&tensor->shape);
    GpnpuTensor *copy = gpnpu_tensor_new(&tensor->shape);
    memcpy(copy->data, tensor->data, count * sizeof(float));
    copy->integers = g_memdup2(tensor->integers, count * sizeof(int32_t));
    return copy;
}
