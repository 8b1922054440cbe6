/* The driver that the passes share: it applies a rule to every node, and keeps the books. */
#ifndef COMPILER_PASSES_REWRITE_H
#define COMPILER_PASSES_REWRITE_H

#include "compiler/graph/build.h"
#include "compiler/passes/reading.h"

/* Builds and returns what should stand for `node`, or returns NULL. It may rely on `user_count`,
 * must change no existing node, and need not clean up after itself. */
typedef Node *Rule(Graph *graph, Node *node, void *context);

/* One sweep in graph order, which leaves the graph tidy. Returns whether anything changed. A new
 * tensor takes over the name and the pin of the one that it replaces, and the sources of all that
 * go with it. */
bool rewrite_once(Graph *graph, Rule *rule, void *context);
/* Sweeps until nothing changes. */
bool rewrite(Graph *graph, Rule *rule);

/* Hands the name and the pin of `old` on, as a sweep does. */
void take_over(Graph *graph, Node *heir, Node *old);

/* Makes `node` again through its builder, on other inputs of the same ranks. A view, a pad and a
 * custom node need inputs of the same shapes. */
Node *rebuild(Graph *graph, const Node *node, Node *const *inputs);

/* Whether `inner`, a few steps above `node`, is computed for nothing else, and neither it nor
 * anything on the way is pinned: whether a rule may absorb it. */
bool only_feeds(Node *inner, Node *node);

#endif
