/* How a pass recognises a pattern. A model may put any view between two of its steps, so a pass
 * looks at each input as a Reading: the tensor that is really read, and in what order. */
#ifndef COMPILER_PASSES_READING_H
#define COMPILER_PASSES_READING_H

#include "compiler/graph/view.h"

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

/* Whether a node is this function of a tensor and one number, and which, unless that is NULL. */
bool is_map_with_scalar(const Node *node, MapFunction function, float *scalar);
/* The values along the last axis of a constant that varies along no other, or NULL. The caller
 * frees them. */
float *channel_values(Node *node);
int64_t last_extent(const Node *node);
bool same_format(const GpnpuFormat *first, const GpnpuFormat *second);

#endif
