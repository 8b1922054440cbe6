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
} Plan;

Plan *plan_gains(const Graph *graph, Calibration *calibration);
void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* What the node does with the gains that this input has. */
Handling plan_handling(const Plan *plan, const Node *node, int slot);
/* The gains of the node's result, if nothing is done to give it others. */
Gains *plan_natural_gains(const Plan *plan, const Node *node);

#endif
