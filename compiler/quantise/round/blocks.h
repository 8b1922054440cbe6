/* Rounds weights that came with 4 bits or fewer and a scale for each block. Their small integers
 * are kept, and only each block's scale is rounded, to a whole multiple of the row's. So the
 * result still needs no more than 4 bits for each weight, and one multiplier for each block. */
#ifndef COMPILER_QUANTISE_ROUND_BLOCKS_H
#define COMPILER_QUANTISE_ROUND_BLOCKS_H

#include <glib.h>
#include <stdint.h>

typedef struct BlockRow BlockRow;

/* `values` must outlive it. */
BlockRow *block_row_new(const float *values, int64_t length, int64_t block);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BlockRow, g_free)

/* In these, no weight becomes more than `levels` steps of the row's `scale`. */
double block_row_best_scale(const BlockRow *row, int levels);
double block_row_squared_error(const BlockRow *row, double scale, int levels);
void block_row_round(const BlockRow *row, double scale, int levels, int16_t *rounded);

#endif
