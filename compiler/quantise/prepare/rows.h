/* The rows of a tensor: its slices along one axis, each of which can have a scale of its own. */
#ifndef COMPILER_QUANTISE_PREPARE_ROWS_H
#define COMPILER_QUANTISE_PREPARE_ROWS_H

#include "compiler/graph/graph.h"

/* The axis of a view whose rows are those of its input's `axis`, in order; or -1. */
int rows_through_view(const Node *view, int axis);
/* Whether it is a concat, or a pad with zeros, that adds to each row and adds no rows. */
bool rows_only_lengthen(const Node *node, int axis);

/* Row r is made from elements [r * hop + first, r * hop + last] of `signal`, and is at most `gain`
 * times their peak. */
typedef struct {
    Node *signal;
    int64_t rows, hop, first, last;
    double gain;
} Windows;

/* The windows behind the rows that a matmul, or a conv along one axis, multiplies by its weights.
 * Returns false for any other conv, and where the rows lie in several batches of their own. */
bool rows_find_windows(const Node *product, Windows *windows);
/* Whether they step through the same signal in the same rows. */
bool rows_step_alike(const Windows *first, const Windows *second);
/* Makes `windows` cover `other` too, or returns false where they do not step alike. */
bool rows_join_windows(Windows *windows, const Windows *other);

/* Builds a vector of the windows' peaks. */
Node *rows_peaks(Graph *graph, const Windows *windows);
/* Repeats a vector, which has an element for each row, over the other axes of `shape`. */
Node *rows_spread(Graph *graph, Node *vector, const GpnpuShape *shape, int axis);

#endif
