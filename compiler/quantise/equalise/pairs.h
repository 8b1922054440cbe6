/* Gains for two layers whose results are multiplied together, as attention's queries and keys are.
 */
#ifndef COMPILER_QUANTISE_EQUALISE_PAIRS_H
#define COMPILER_QUANTISE_EQUALISE_PAIRS_H

#include "compiler/quantise/equalise/plan.h"

/* Where that helps, gives gains that cancel to the layers that `matmul` reads. */
void plan_pair(Plan *plan, const Node *matmul);

#endif
