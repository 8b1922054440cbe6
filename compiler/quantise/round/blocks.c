/* The graph keeps only the products of integers and scales, so each block's step is found again. */
#include "compiler/quantise/round/blocks.h"

#include "compiler/graph/graph.h"

#include <math.h>
#include <stdbool.h>

enum { MOST_STEPS = 15, SCALES_TRIED = 48 };
/* The scales that are tried lie this far apart, so that the last is a fifth above the first. */
static const double SCALE_SPACING = 0.004;

typedef struct {
    double step, energy; /* the sum of the squares of its integers */
    int peak;            /* in steps; 0 for a block of zeros */
} Block;

struct BlockRow {
    const float *values;
    int64_t length, block_length, count;
    Block blocks[];
};

static bool are_multiples(const float *values, int64_t count, float inverse_step) {
    for (int64_t k = 0; k < count; k++)
        if (fabsf(values[k] * inverse_step - rintf(values[k] * inverse_step)) > 1e-3F)
            return false;
    return true;
}

static Block measure_block(const float *values, int64_t count) {
    float greatest = 0, squares = 0;
    for (int64_t k = 0; k < count; k++) {
        greatest = MAX(greatest, fabsf(values[k]));
        squares += values[k] * values[k];
    }
    if (!isnormal(greatest))
        return (Block){0};
    int peak = 1;
    while (peak < MOST_STEPS && !are_multiples(values, count, (float)peak / greatest))
        peak++;
    double step = (double)greatest / peak;
    return (Block){step, squares / (step * step), peak};
}

BlockRow *block_row_new(const float *values, int64_t length, int64_t block) {
    int64_t count = (length + block - 1) / block;
    BlockRow *row = g_malloc(sizeof(BlockRow) + (size_t)count * sizeof(Block));
    *row = (BlockRow){values, length, block, count};
    for (int64_t index = 0; index < count; index++)
        row->blocks[index] =
            measure_block(values + index * block, MIN(block, length - index * block));
    return row;
}

static int most_multiplier(const Block *block, int levels) {
    return block->peak ? MIN(levels / block->peak, BLOCK_MOST_STEP) : 0;
}

static int multiplier(const Block *block, double scale, int levels) {
    return (int)MIN(block->step / scale + 0.5, most_multiplier(block, levels));
}

double block_row_squared_error(const BlockRow *row, double scale, int levels) {
    double sum = 0;
    for (const Block *block = row->blocks; block < row->blocks + row->count; block++) {
        double error = multiplier(block, scale, levels) * scale - block->step;
        sum += error * error * block->energy;
    }
    return sum;
}

double block_row_best_scale(const BlockRow *row, int levels) {
    double finest = 0;
    for (const Block *block = row->blocks; block < row->blocks + row->count; block++)
        finest = MAX(finest, block->step / MAX(most_multiplier(block, levels), 1));
    double best = finest, least_error = INFINITY;
    for (int tried = 0; tried < SCALES_TRIED; tried++) {
        double scale = finest * (1 + tried * SCALE_SPACING);
        double error = block_row_squared_error(row, scale, levels);
        if (error < least_error) {
            least_error = error;
            best = scale;
        }
    }
    return best;
}

void block_row_round(const BlockRow *row, double scale, int levels, int16_t *rounded) {
    for (int64_t index = 0, k = 0; index < row->count; index++) {
        const Block *block = &row->blocks[index];
        int times = multiplier(block, scale, levels);
        float inverse_step = block->peak ? (float)(1 / block->step) : 0;
        for (int64_t end = MIN(k + row->block_length, row->length); k < end; k++)
            rounded[k] = (int16_t)((int)rintf(row->values[k] * inverse_step) * times);
    }
}
