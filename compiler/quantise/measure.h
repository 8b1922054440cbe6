/* The error of a quantised graph, by running its integer reference beside the float one. */
#ifndef COMPILER_QUANTISE_MEASURE_H
#define COMPILER_QUANTISE_MEASURE_H

#include "compiler/graph/graph.h"

/* A few calibration runs, with the model's outputs for them. */
typedef struct Trials Trials;

/* As many of `runs` as time allows, and at least one. Returns NULL where the model cannot be run.
 * The runs must outlive the result. */
Trials *trials_new(const Graph *model, const GPtrArray *runs);
void trials_free(Trials *trials);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trials, trials_free)

/* Of an output's worst part. */
typedef struct {
    double pooled; /* over all the trials */
    double judged; /* that, or more where one trial stands out */
} Noise;

/* Gives the noise of each output. Returns false where it could not be run. */
bool trials_measure(const Trials *trials, const Graph *quantised, Noise *noises);

#endif
