/* Back-propagation through the float graph, to learn how far an error in a tensor moves the
 * outputs.
 *
 * A probe pushes each output element up or down at random, by the inverse of the output's norm. The
 * square of the gradient that then reaches an element is, on average, the noise that an error of 1
 * there would cause. So one backward run weighs every tensor at once. */
#ifndef COMPILER_QUANTISE_GRADIENT_H
#define COMPILER_QUANTISE_GRADIENT_H

#include "compiler/graph/graph.h"

/* Of a node with constant weights, over all runs so far. See Statistics. */
typedef struct {
    double sensitivity; /* a sum over the runs */
    GArray *means;      /* float; only where the node's bias can be corrected */
    int runs;
} WeightFindings;

/* Sees each tensor that the outputs depend on, views aside. */
typedef void GradientVisitor(void *user, const Node *node, const float *values,
                             const float *gradient);

typedef struct {
    const Graph *graph;
    GradientVisitor *visit;
    void *user;
    GRand *random;
    /* These four go by the nodes' indices. */
    double *pushes;
    float **values, **gradients;
    WeightFindings *findings;
} Probe;

/* `mean_squares` has one value for each node. */
Probe *probe_new(const Graph *graph, const double *mean_squares, GradientVisitor *visit,
                 void *user);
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
