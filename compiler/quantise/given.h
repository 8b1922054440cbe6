/* Statistics that the user gives, under whatever names the user has for the tensors. */
#ifndef COMPILER_QUANTISE_GIVEN_H
#define COMPILER_QUANTISE_GIVEN_H

#include "compiler/quantise/statistics.h"

/* The same under the names of `graph`, which passes made from `model`. `model_names` has every
 * tensor of the model's file; a name that is none of those is refused as a misspelling. */
Calibration *given_match(Calibration *given, const Graph *graph, const Graph *model,
                         const GPtrArray *model_names, GError **error);
/* Replaces whatever `matched` knows. */
void given_override(Calibration *calibration, Calibration *matched);
/* The same for what decides which tensors `graph` will come to have, and so is needed before
 * given_match can be called. Spans must come no sooner than data would have given them, or they
 * would bring about other rewrites. */
void given_override_early(Calibration *calibration, Calibration *given, const Graph *graph,
                          bool with_spans);

#endif
