/* Attention's weights: a softmax that a matmul multiplies by another tensor. */
#ifndef COMPILER_QUANTISE_PREPARE_ATTENTION_H
#define COMPILER_QUANTISE_PREPARE_ATTENTION_H

#include "compiler/graph/graph.h"

/* Gives each such matmul its `row_sum`, and scales long rows of weights up. */
void attention_prepare(Graph *graph);

#endif
