/* What OP_SUPPRESS selects. The float and the integer reference differ only in their numbers. */
#ifndef COMPILER_GRAPH_SUPPRESSION_H
#define COMPILER_GRAPH_SUPPRESSION_H

#include "compiler/graph/graph.h"

enum { SUPPRESS_BOXES, SUPPRESS_SCORES, SUPPRESS_LIVE, SUPPRESS_INPUTS };
/* So that a float holds every position. */
enum { SUPPRESS_MAX_SCORES = 1 << 24 };

typedef struct {
    double height, width;
} BoxSize;

/* Whether two boxes overlap too much, given the size of what they share, which is not empty. */
typedef bool Overlaps(const Node *node, BoxSize shared, BoxSize first, BoxSize second);

/* `inputs` are row-major, and `floor` stands for the node's. Returns the node's elements, which
 * the caller frees. */
int32_t *suppression_select(const Node *node, const double *const *inputs, double floor,
                            Overlaps *overlaps);
void suppression_evaluate(const Node *node, const float *const *inputs, float *output);

/* What is wrong with the node, or NULL. */
const char *suppression_check(const Node *node);

#endif
