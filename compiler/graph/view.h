/* Arithmetic on strided views. A View is also how any strided layout is described. */
#ifndef COMPILER_GRAPH_VIEW_H
#define COMPILER_GRAPH_VIEW_H

#include "compiler/graph/graph.h"

/* Row-major, from offset 0. */
View view_dense(const GpnpuShape *shape);
/* These two turn `shape`, that of a row-major tensor, into that of the view which they return.
 * Axis a of a transpose is axis order[a] of the tensor. */
View view_transpose(GpnpuShape *shape, const int *order);
/* `count` indices of one axis, from `start` on. `step` may be negative. */
View view_slice(GpnpuShape *shape, int axis, int64_t start, int64_t count, int64_t step);
/* Repeats a row-major tensor of `source_shape` to `rank` axes, by NumPy's rule. */
View view_broadcast(const GpnpuShape *source_shape, int rank);

/* Whether it reads consecutive elements in row-major order, from whatever offset. */
bool view_is_dense(const GpnpuShape *shape, const View *view);
bool view_same_strides(const GpnpuShape *shape, const View *first, const View *second);
/* Whether a node is a view that graph_transpose would make, and from which order. */
bool view_is_transpose(const Node *node, int *order);
/* The least and the greatest element that it reads. */
void view_bounds(const GpnpuShape *shape, const View *view, int64_t *first, int64_t *last);

/* `view`, of `shape`, reads a tensor of `source_shape` as if that were row-major, but it really
 * lies at `layout`, in any unit. Gives the view's own offset and strides in that unit, or false
 * where no strides can express it. Axes of extent 1 get stride 0. `result` may be `view` or
 * `layout`. */
bool view_compose(const GpnpuShape *shape, const View *view, const GpnpuShape *source_shape,
                  const View *layout, View *result);

/* Turns `layout`, at which a view is to lie, into that at which its source must. False unless the
 * view only reshapes and transposes. */
bool view_undo(const GpnpuShape *shape, const View *view, const GpnpuShape *source, View *layout);
/* Takes a view apart: indices[a] gives the index that it reads along axis a of its source. Returns
 * false where one of its axes runs on from one row of the source into the next. */
bool view_split(const GpnpuShape *shape, const View *view, const GpnpuShape *source_shape,
                View *indices);
/* Puts such parts, of `rank` axes each, together again over a source that lies at `layout`. */
View view_join(int rank, const View *indices, int source_rank, const View *layout);

/* Drops axes of extent 1 and joins neighbours that all `count` views step through evenly. */
void view_coalesce(GpnpuShape *shape, View *views, int count);

/* Copies every index of `shape` from one layout to another. */
void view_copy(const GpnpuShape *shape, float *target, const View *target_view, const float *source,
               const View *source_view);

/* `spread` shows a reduction, and `terms` the tensor that was reduced, both in one shape. Returns
 * whether each element of `spread` is the result that its element of `terms` went into. */
bool node_spreads_reduction(const Node *spread, const Node *terms);

/* Steps `index` through the first `rank` axes of `shape`, and returns false after the last. */
bool index_next(const GpnpuShape *shape, int rank, int64_t *index);
int64_t view_locate(const View *view, int rank, const int64_t *index);

#endif
