/* The last stage: the constant weights of a conv, matmul or recurrent node, as integers. */
#ifndef COMPILER_QUANTISE_ROUND_WEIGHTS_H
#define COMPILER_QUANTISE_ROUND_WEIGHTS_H

#include "compiler/quantise/statistics.h"

/* What the choice of widths needs to know of them. */
typedef struct {
    double crest;        /* a row's sum of magnitudes over its peak, as a root mean square */
    double typical_peak; /* the geometric mean of the rows' peaks */
    double inexactness;  /* their squared error at 8 bits, over that of values spread evenly */
} WeightProfile;

WeightProfile weights_profile(const Node *node);
bool weights_check(const Node *node, GError **error);

/* The greatest factor that a weight meets in a 32-bit sum, for inputs in `format`. */
double weights_input_peak(const GpnpuFormat *format);

/* Fills in the node's `weights`, once their type and the format of what they multiply are settled.
 * Weights that came with the model stay, unless they could overflow. Where the statistics allow,
 * the errors are made to cancel, and the bias takes out what they add on average. */
void weights_round(Node *node, const Statistics *statistics);

#endif
