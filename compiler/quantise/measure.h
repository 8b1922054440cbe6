/* The error of a quantised graph, by running its integer reference beside the float one. */
#ifndef COMPILER_QUANTISE_MEASURE_H
#define COMPILER_QUANTISE_MEASURE_H

#include "compiler/graph/graph.h"

/* A few calibration runs, with the model's outputs for them. */
typedef struct Trials Trials;

/* As many of `runs` as time allows. Returns NULL where that is none.
 * The runs must outlive the result. */
Trials *trials_new(const Graph *model, const GPtrArray *runs);
void trials_free(Trials *trials);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trials, trials_free)

/* Gives the noise of each output: that of its worst part, over all the trials. Returns false where
 * it could not be run. */
bool trials_measure(const Trials *trials, const Graph *quantised, double *noises);

#endif
