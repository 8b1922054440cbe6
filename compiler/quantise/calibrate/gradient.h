/* Back-propagation through the float graph, to learn how far an error in a tensor moves the
 * outputs.
 *
 * A probe starts from a random push on each judged element (judges.h). The square of the gradient
 * that then reaches an element is, on average, the noise that an error of 1 there would cause. So
 * one backward run weighs every tensor at once. */
#ifndef COMPILER_QUANTISE_CALIBRATE_GRADIENT_H
#define COMPILER_QUANTISE_CALIBRATE_GRADIENT_H

#include "compiler/quantise/calibrate/moments.h"

/* Of a node with constant weights, over all runs so far. See Statistics. */
typedef struct {
    double sensitivity; /* a sum over the runs */
    Moments *moments;   /* only where can_feed_errors */
} WeightFindings;

typedef struct Probe Probe;

typedef struct {
    /* May add to a node's gradient, once all its users have. */
    void (*start)(void *user, Probe *probe, const Node *node);
    /* Sees each tensor that has a gradient, views aside. */
    void (*visit)(void *user, Probe *probe, const Node *node);
    void *user;
} ProbeHooks;

struct Probe {
    const Graph *graph;
    ProbeHooks hooks;
    int block_length; /* for the moments */
    /* These go by the nodes' indices. */
    float **values, **gradients;
    WeightFindings *findings;
};

Probe *probe_new(const Graph *graph, const ProbeHooks *hooks);
bool probe_run(Probe *probe, const GpnpuTensor *const *inputs, GError **error);
void probe_free(Probe *probe);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Probe, probe_free)

/* For the operators' own rules: a node's row-major values in this run, and the gradient that its
 * users add to. */
const float *probe_values(Probe *probe, const Node *node);
float *probe_gradient(Probe *probe, const Node *node);
/* Adds a run's gradient of the node's constant weights to its findings. */
void probe_weigh(Probe *probe, const Node *node, const float *weight_gradient);

void gradient_of_product(Probe *probe, const Node *node);
/* Also adds to the node's own gradient what each state does to the later ones. */
void gradient_of_recurrent(Probe *probe, const Node *node);
/* Does nothing for a kernel that has none. */
void gradient_of_custom(Probe *probe, const Node *node);
bool custom_has_gradient(const Node *node);

#endif
