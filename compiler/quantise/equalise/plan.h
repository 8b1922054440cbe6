/* Which tensors get which gains. */
#ifndef COMPILER_QUANTISE_EQUALISE_PLAN_H
#define COMPILER_QUANTISE_EQUALISE_PLAN_H

#include "compiler/quantise/equalise/gains.h"

typedef struct {
    const Graph *graph;
    Calibration *calibration;
    int count; /* of the nodes that the graph had then, which the arrays go by */
    Channels *channels;
    bool *absorbed; /* all that its gains would reach absorbs them, at no cost */
    Gains **gains;
    /* See pairs.h. */
    bool *paired;      /* of a layer: its gains cancel against another's */
    float *pair_gains; /* of their matmul: the one gain that is left on its sums; otherwise 0 */
} Plan;

/* What calibration saw of each channel of a tensor. */
typedef struct {
    int64_t count;
    const float *lows, *highs, *sensitivities;
} Measures;

static inline double measures_peak(const Measures *measures, int64_t channel) {
    return MAX(-measures->lows[channel], measures->highs[channel]);
}

/* `restrained`, unless NULL, has the nodes that take no gains of their own. */
Plan *plan_gains(const Graph *graph, Calibration *calibration, const bool *restrained);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* Returns false where there are none. */
bool plan_measures(const Plan *plan, const Node *node, Measures *measures);
bool plan_may_have_gains(const Plan *plan, const Node *node);
/* What the node does with the gains that this input has. */
Handling plan_handling(const Plan *plan, const Node *node, int slot);
/* The gains of the node's result, if nothing is done to give it others. */
Gains *plan_natural_gains(const Plan *plan, const Node *node);

#endif
