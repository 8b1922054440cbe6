/* What the passes share: a driver that applies a rule to every node, and ways to look at a node's
 * surroundings. */
#ifndef COMPILER_PASSES_REWRITE_H
#define COMPILER_PASSES_REWRITE_H

#include "compiler/graph/build.h"
#include "compiler/graph/view.h"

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

/* A tensor as a view of the nearest one that is not a view, or is pinned. */
typedef struct {
    Node *base;
    GpnpuShape shape;
    View view;
} Reading;

Reading reading_of(Node *node);
/* Makes `reading` read `input`, which has the shape of its base, as an input of a map does. Returns
 * false where strides cannot express that. */
bool reading_descend(Reading *reading, Node *input);
/* Whether it reads each element of its base once, in order. */
bool reading_is_reshape(const Reading *reading);
/* Whether two read the same elements in the same order. */
bool reading_equal(const Reading *first, const Reading *second);

/* Adds to the inputs of a concat that is being put together, joining views where it can. */
void concat_append(Graph *graph, GPtrArray *parts, Node *part, int axis);

/* The Rule that does a map of a reshape on the tensor underneath. */
Node *sink_reshape(Graph *graph, Node *node, void *context);

/* Whether a node is this function of a tensor and one number, and which. */
bool is_map_with_scalar(const Node *node, MapFunction function, float *scalar);
/* The values along the last axis of a constant that varies along no other, or NULL. The caller
 * frees them. */
float *channel_values(Node *node);
int64_t last_extent(const Node *node);
bool same_format(const GpnpuFormat *first, const GpnpuFormat *second);

#endif
