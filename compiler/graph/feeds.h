/* The states of a stream. A feed makes an output of one step an input of the next. The two have the
 * same elements in the same order and, once quantised, one format. A graph still means one step. */
#ifndef COMPILER_GRAPH_FEEDS_H
#define COMPILER_GRAPH_FEEDS_H

#include "compiler/graph/graph.h"

/* Visits the GraphOutputs that feed an input. */
#define GRAPH_EACH_FEED(output, graph)                                                             \
    for (GraphOutput *output = graph_next_feed(graph, NULL); output;                               \
         output = graph_next_feed(graph, output))

/* The first such after `previous`, which may be NULL; or NULL. */
GraphOutput *graph_next_feed(const Graph *graph, const GraphOutput *previous);

static inline bool graph_has_feeds(const Graph *graph) {
    return graph_next_feed(graph, NULL) != NULL;
}

static inline Node *feed_input(const Graph *graph, const GraphOutput *output) {
    return graph->inputs->pdata[output->feeds];
}

/* The index of the output that feeds an input, or NO_FEED. */
int graph_feeder(const Graph *graph, guint input);
/* Whether it is either end of a feed. */
bool graph_is_state(const Graph *graph, const Node *node);

/* A cache is a state that gains one row a step: its output is its input with the row at `position`
 * replaced. The rows beyond are zeros, so they need not be read. It is spelt as a gather from the
 * cache with the new row behind it, which only moves bytes and which every stage knows.
 *
 * `rows` is a constant of their numbers. Returns the output, in the shape of `cache`. */
Node *graph_write_row(Graph *graph, Node *cache, Node *row, Node *rows, Node *position);

/* What a back end needs to write only that row. */
typedef struct {
    const Node *gather;
    const Node *rows, *row; /* the operands of its concat: [count, columns] and [1, columns] */
    const Node *position;   /* the input, an i32 that is not yet held within the rows */
} Cache;

/* All NULL where the node has not that form. */
Cache cache_of(const Node *gather);
/* False where the output is no cache, or no longer has that form and must be computed as it is. */
bool feed_is_cache(const Graph *graph, const GraphOutput *output, Cache *cache);

/* The most steps that its caches hold, or 0 where it has none. */
int64_t graph_context(const Graph *graph);

/* Fails where a name is unknown, or the two do not suit each other. */
bool graph_add_feed(Graph *graph, const char *output, const char *input, GError **error);

#endif
