/* Gathers, scatters and sorting. */
#ifndef COMPILER_IMPORT_INDEX_H
#define COMPILER_IMPORT_INDEX_H

#include "compiler/import/call.h"

Value *value_count_from_end(const Value *indices, int64_t extent);
/* Counts negative indices from the end, and refuses known ones that are out of range. */
Value *call_indices(const Call *call, const Value *indices, int64_t extent);
/* Merges the first `count` axes into one. */
Value *value_merge_leading(const Value *x, int count);

/* value_gather or value_take, as suits the indices. */
Value *value_index(const Value *x, int axis, const Value *indices);
/* Each index stands for itself along `axis`, and for its own place along the others. `indices` may
 * lack trailing axes of `x`. The first gives the row-major positions that the second takes. */
Value *value_element_positions(const Value *x, int axis, const Value *indices);
Value *value_index_elements(const Value *x, int axis, const Value *indices);

/* Puts `box` in at `corner`. They have the same extents before `axis`. */
Value *value_replace_box(const Value *x, int axis, const int64_t *corner, Value *box);
/* `positions` count row-major through the first `depth` axes. An update is combined with what it
 * finds by `reduction`, unless that is SCATTER_REPLACES. */
#define SCATTER_REPLACES REDUCE_COUNT
Value *value_scatter(Value *x, int depth, const Value *positions, Value *updates,
                     Reduction reduction);
/* The same where the last axis of `indices` holds coordinates. */
Value *call_scatter(const Call *call, Value *x, const Value *indices, Value *updates,
                    Reduction reduction);

/* 1 at each index, along a new "axis" whose extent is the second input. */
Value *call_one_hot(const Call *call, const Value *indices);

/* The indices of the `count` greatest along the last axis, greatest first. */
Value *value_top_indices(const Value *x, int64_t count);

Rewrite rewrite_gather_nd, rewrite_top_k;

#endif
