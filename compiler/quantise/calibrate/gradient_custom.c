/* The gradient of a user's kernel, by nudging each input element and running its reference again.
 *
 * That takes a run for each element, so only small kernels that boil many values down to a few get
 * it. Those are also where it matters: their inputs' errors mostly average out, and judging them as
 * outputs would widen every layer before them. */
#include "compiler/quantise/calibrate/gradient.h"

#include <math.h>

enum { LEAST_REDUCTION = 16, MOST_ELEMENTS_READ = 1 << 25 };

/* Of the input's peak: about one step of 8 bits, which is the error that is being priced. */
static const float NUDGE = 1.0F / 256;

bool custom_has_gradient(const Node *node) {
    double varying = 0, all = 0;
    for (int i = 0; i < node->input_count; i++) {
        all += (double)node_elements(node->inputs[i]);
        varying += node_is_constant(node->inputs[i]) ? 0 : (double)node_elements(node->inputs[i]);
    }
    return varying >= LEAST_REDUCTION * (double)node_elements(node) &&
           varying * all <= MOST_ELEMENTS_READ;
}

/* `inputs` is put back as it was. */
static void differentiate(Probe *probe, const Node *node, const float **inputs, int by) {
    int64_t count = node_elements(node->inputs[by]);
    const float *original = inputs[by];
    const float *result = probe_values(probe, node), *gradient = probe_gradient(probe, node);
    float *target = probe_gradient(probe, node->inputs[by]);
    g_autofree float *nudged = g_memdup2(original, (size_t)count * sizeof(float));
    g_autofree float *moved = g_new(float, node_elements(node));
    float nudge = 0;
    for (int64_t i = 0; i < count; i++)
        nudge = fmaxf(nudge, NUDGE * fabsf(original[i]));

    inputs[by] = nudged;
    for (int64_t i = 0; i < count && nudge > 0; i++) {
        nudged[i] += nudge;
        double change = 0;
        if (node->custom->evaluate(node, inputs, moved, NULL))
            for (int64_t k = 0; k < node_elements(node); k++)
                change += (double)gradient[k] * (moved[k] - result[k]);
        target[i] += isfinite(change) ? (float)(change / nudge) : 0;
        nudged[i] = original[i];
    }
    inputs[by] = original;
}

void gradient_of_custom(Probe *probe, const Node *node) {
    if (!custom_has_gradient(node))
        return;
    g_autofree const float **inputs = g_new(const float *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = probe_values(probe, node->inputs[i]);
    for (int by = 0; by < node->input_count; by++)
        if (!node_is_constant(node->inputs[by]))
            differentiate(probe, node, inputs, by);
}
