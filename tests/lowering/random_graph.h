/* Seeded random graphs, rich in the patterns that the passes look for and in near misses. */
#ifndef TESTS_LOWERING_RANDOM_GRAPH_H
#define TESTS_LOWERING_RANDOM_GRAPH_H

#include "compiler/graph/graph.h"

/* A chain of `stages` layers on one input in [-1, 1], with side branches. The same seed with fewer
 * stages gives the start of the same chain, which is how a failure is cut down. */
Graph *random_graph(guint32 seed, int stages);

#endif
