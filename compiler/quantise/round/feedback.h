/* Rounds a row of weights so that their errors cancel in the dot product, as far as the inputs'
 * correlations allow: each weight takes on a share of the errors of those before it. This is GPTQ
 * (Frantar and others), on the statistics of calibrate/moments.h. */
#ifndef COMPILER_QUANTISE_ROUND_FEEDBACK_H
#define COMPILER_QUANTISE_ROUND_FEEDBACK_H

#include "compiler/quantise/statistics.h"

typedef struct Feedback Feedback;

/* Without statistics that fit the layer, each weight is simply rounded to the nearest. */
Feedback *feedback_new(const Node *layer, const Statistics *statistics);
void feedback_free(Feedback *feedback);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Feedback, feedback_free)

/* Gives whole numbers of steps, none beyond `levels`. Zeros stay zero. */
void feedback_round(Feedback *feedback, int64_t row, double scale, int levels, int16_t *rounded);

#endif
