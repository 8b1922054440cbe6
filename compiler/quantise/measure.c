/* The quantised graph's side is its integer reference, and the other is the model as imported, so
 * that no rewrite has a hand in the standard. */
#include "compiler/quantise/measure.h"

#include "compiler/arithmetic/reference.h"
#include "compiler/graph/interval.h"
#include "compiler/graph/reference.h"
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/channels.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

enum { MOST_TRIALS = 8 };
/* The budget of one measurement, in the units of graph_effort. */
static const double TRIAL_EFFORT = 4e9;

struct Trials {
    const GPtrArray *runs;
    GPtrArray *expected; /* for each trial, the array of outputs */
};

Trials *trials_new(const Graph *model, const GPtrArray *runs) {
    int count = (int)MIN(TRIAL_EFFORT / graph_effort(model), MIN(runs->len, MOST_TRIALS));
    g_autoptr(Trials) trials = g_new(Trials, 1);
    *trials = (Trials){runs, g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref)};
    for (int trial = 0; trial < count; trial++) {
        GPtrArray *outputs = reference_run(model, runs_sample(runs, trial, count), NULL, NULL);
        if (!outputs)
            return NULL;
        g_ptr_array_add(trials->expected, outputs);
    }
    return count > 0 ? g_steal_pointer(&trials) : NULL;
}

void trials_free(Trials *trials) {
    g_ptr_array_unref(trials->expected);
    g_free(trials);
}

typedef struct {
    double signal, error;
} Energy;

/* Masked values say nothing of the others' precision. */
static void add_energies(Energy *energies, const GraphOutput *output, const GpnpuTensor *expected,
                         const GpnpuTensor *given) {
    const Node *node = output->node;
    Channels channels = channels_along(&node->shape, node->parts ? node->part_axis : NO_AXIS);
    int64_t rows = node_elements(node) / (channels.count * channels.inner), i = 0;
    for (int64_t row = 0; row < rows; row++) {
        for (int part = 0; part < (channels.axis == NO_AXIS ? 1 : node->part_count); part++) {
            int64_t end =
                i + channels.inner * (channels.axis == NO_AXIS ? 1 : node->parts[part].count);
            for (; i < end; i++) {
                double value = gpnpu_tensor_get(expected, i);
                if (!counts_as_finite((float)value) ||
                    (output->mask != 0 && value / output->mask > 0.5))
                    continue;
                energies[part].signal += value * value;
                energies[part].error += pow(gpnpu_tensor_get(given, i) - value, 2);
            }
        }
    }
}

static double worst_noise(const Energy *energies, int parts) {
    double worst = 0;
    for (int part = 0; part < parts; part++)
        if (energies[part].signal > 0)
            worst = MAX(worst, energies[part].error / energies[part].signal);
    return worst;
}

bool trials_measure(const Trials *trials, const Graph *quantised, double *noises) {
    const GraphOutput *outputs = &g_array_index(quantised->outputs, GraphOutput, 0);
    guint count = quantised->outputs->len;
    g_autoptr(GPtrArray) energies = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < count; i++)
        g_ptr_array_add(energies, g_new0(Energy, outputs[i].node->part_count + 1));
    for (guint trial = 0; trial < trials->expected->len; trial++) {
        const GPtrArray *expected = trials->expected->pdata[trial];
        g_autoptr(GPtrArray) given = integer_run(
            quantised, ARITHMETIC_DEFAULTS,
            runs_sample(trials->runs, (int)trial, (int)trials->expected->len), NULL, NULL);
        if (!given)
            return false;
        for (guint i = 0; i < count; i++)
            add_energies(energies->pdata[i], &outputs[i], expected->pdata[i], given->pdata[i]);
    }
    for (guint i = 0; i < count; i++)
        noises[i] = worst_noise(energies->pdata[i], MAX(outputs[i].node->part_count, 1));
    return true;
}
