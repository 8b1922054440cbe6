/* Reshapes, slices, pads and their like. Those that take the call check the numbers given. */
#ifndef COMPILER_IMPORT_ARRANGE_H
#define COMPILER_IMPORT_ARRANGE_H

#include "compiler/import/call.h"

/* Counts a negative position from the end, and holds it between `low` and `high`. */
int64_t clamp_position(int64_t position, int64_t extent, int64_t low, int64_t high);

/* An extent of -1 takes whatever is left. */
Value *value_reshape_inferring(const Value *x, GpnpuShape shape);
/* Sets all the call's outputs. There is a size for each, or none where they are to be even. */
Value *call_split(Call *call, const Value *x, int axis, Integers sizes);
/* As in Python. */
Value *call_slice(const Call *call, const Value *x, int axis, int64_t start, int64_t end,
                  int64_t step);

/* A symmetric pad is a reflection that repeats the edge. */
typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP, PAD_SYMMETRIC } PadSource;
Value *call_pad(const Call *call, Value *x, PadSource source, const int64_t *before,
                const int64_t *after, const Value *number);

/* Of [N, H, W, C]. A block's pixels vary more slowly than the channels, unless `blocks_last`. */
Value *value_depth_to_space(const Value *x, int64_t block, bool blocks_last);
Value *value_space_to_depth(const Value *x, int64_t block);

Rewrite rewrite_range, rewrite_squeeze, rewrite_transpose, rewrite_tile, rewrite_concat;

#endif
