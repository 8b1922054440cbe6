/* The quantised graph's side is its integer reference, and the other is the model as imported, so
 * that no rewrite has a hand in the standard. */
#include "compiler/quantise/measure.h"

#include "compiler/arithmetic/reference.h"
#include "compiler/graph/interval.h"
#include "compiler/graph/reference.h"
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/channels.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/statistics.h"

#include <math.h>

enum { MOST_TRIALS = 32, LEAST_VALUES_JUDGED_ALONE = 8 };
/* The budget of one measurement, in the units of graph_effort. */
static const double TRIAL_EFFORT = 2e9;
/* One trial counts for the whole with this share of its noise, against its own power or, if that is
 * more, against that share of the mean. */
static const double WORST_TRIAL_SHARE = 0.33, QUIETEST_TRIAL = 1.0 / 16;

struct Trials {
    const GPtrArray *runs;
    GPtrArray *expected; /* for each trial, the array of outputs */
};

Trials *trials_new(const Graph *model, const GPtrArray *runs) {
    int count = (int)CLAMP(TRIAL_EFFORT / graph_effort(model), 1, MIN(runs->len, MOST_TRIALS));
    g_autoptr(Trials) trials = g_new(Trials, 1);
    *trials = (Trials){runs, g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref)};
    for (int trial = 0; trial < count; trial++) {
        GPtrArray *outputs = reference_run(model, runs_sample(runs, trial, count), NULL, NULL);
        if (!outputs)
            return NULL;
        g_ptr_array_add(trials->expected, outputs);
    }
    return g_steal_pointer(&trials);
}

void trials_free(Trials *trials) {
    g_ptr_array_unref(trials->expected);
    g_free(trials);
}

typedef struct {
    double signal, error, values;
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
                i + channels.inner *
                        (node->parts && channels.axis != NO_AXIS ? node->parts[part].count : 1);
            for (; i < end; i++) {
                double value = gpnpu_tensor_get(expected, i);
                if (!counts_as_finite((float)value) ||
                    (output->mask != 0 && value / output->mask > 0.5))
                    continue;
                energies[part].values++;
                energies[part].signal += value * value;
                energies[part].error += pow(gpnpu_tensor_get(given, i) - value, 2);
            }
        }
    }
}

/* A few values may be small in each of a few trials, which does not set their scale. */
static double least_power(const Node *output) {
    if (output->part_count > 1 || node_elements(output) >= LEAST_VALUES_JUDGED_ALONE)
        return 0;
    double peak =
        node_is_map(node_base(output), MAP_SIGMOID) ? 1 : MAX(-output->range[0], output->range[1]);
    return pow(peak / 3 * (output->parts ? output->parts[0].gain : 1), 2);
}

/* `energies` has one part's, for each trial, `stride` apart. */
static Noise noise_of_part(const Energy *energies, guint trials, int stride, double least) {
    Energy all = {0};
    for (const Energy *own = energies; own < energies + (size_t)trials * stride; own += stride)
        all = (Energy){all.signal + own->signal, all.error + own->error, all.values + own->values};
    all.signal = MAX(all.signal, least * all.values);
    if (all.signal <= DEAD_ENERGY)
        return (Noise){0};
    Noise noise = {all.error / all.signal, all.error / all.signal};
    for (const Energy *own = energies; own < energies + (size_t)trials * stride; own += stride)
        if (own->values >= LEAST_VALUES_JUDGED_ALONE)
            noise.judged =
                MAX(noise.judged, WORST_TRIAL_SHARE * own->error /
                                      MAX(own->signal, QUIETEST_TRIAL * all.signal / trials));
    return noise;
}

static int parts_of(const GraphOutput *output) {
    return MAX(output->node->part_count, 1);
}

bool trials_measure(const Trials *trials, const Graph *quantised, Noise *noises) {
    const GraphOutput *outputs = &g_array_index(quantised->outputs, GraphOutput, 0);
    guint count = trials->expected->len;
    g_autoptr(GPtrArray) energies = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < quantised->outputs->len; i++)
        g_ptr_array_add(energies, g_new0(Energy, (size_t)count * parts_of(&outputs[i])));
    for (guint trial = 0; trial < count; trial++) {
        const GPtrArray *expected = trials->expected->pdata[trial];
        g_autoptr(GPtrArray) given =
            integer_run(quantised, ARITHMETIC_DEFAULTS,
                        runs_sample(trials->runs, (int)trial, (int)count), NULL, NULL);
        if (!given)
            return false;
        for (guint i = 0; i < energies->len; i++)
            add_energies((Energy *)energies->pdata[i] + (size_t)trial * parts_of(&outputs[i]),
                         &outputs[i], expected->pdata[i], given->pdata[i]);
    }
    for (guint i = 0; i < energies->len; i++) {
        noises[i] = (Noise){0};
        for (int part = 0; part < parts_of(&outputs[i]); part++) {
            Noise own = noise_of_part((Energy *)energies->pdata[i] + part, count,
                                      parts_of(&outputs[i]), least_power(outputs[i].node));
            noises[i] =
                (Noise){MAX(noises[i].pooled, own.pooled), MAX(noises[i].judged, own.judged)};
        }
        if (logits_of_softmax(outputs[i].node)) /* a doubtful input is bound to stand out */
            noises[i].judged = noises[i].pooled;
    }
    return true;
}
