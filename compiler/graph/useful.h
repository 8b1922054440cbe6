/* How much of a layer's work its result needs. */
#ifndef COMPILER_GRAPH_USEFUL_H
#define COMPILER_GRAPH_USEFUL_H

#include "compiler/graph/graph.h"

/* The products of a conv, matmul or recurrent node, each counted once whatever its width, less
 * those with a constant weight of 0 at either end of its row and those with padding. */
int64_t node_useful_macs(const Node *node);

#endif
