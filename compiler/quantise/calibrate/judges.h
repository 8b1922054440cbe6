/* Which tensors' errors count as noise, and against what.
 *
 * The outputs are judged, each part against its own power, so that large values cannot hide small
 * ones. So is whatever has no gradient behind it, such as the input of an argmax, a comparison or a
 * large custom kernel, and so are the logits before a final sigmoid or softmax. */
#ifndef COMPILER_QUANTISE_CALIBRATE_JUDGES_H
#define COMPILER_QUANTISE_CALIBRATE_JUDGES_H

#include "compiler/quantise/calibrate/parts.h"

typedef struct Judges Judges;

/* `mean_squares` has a value for each node, and `parts` a Parts for each output, which must outlive
 * the result. */
Judges *judges_new(const Graph *graph, const double *mean_squares, Parts *const *parts);
void judges_free(Judges *judges);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Judges, judges_free)

bool judges_watch(const Judges *judges, const Node *node);
/* Pushes each element of such a node up or down at random, by the inverse of its part's norm. */
void judges_push(Judges *judges, const Node *node, const float *values, float *gradient);

#endif
