/* The integer reference's convolutions and matrix products.
 *
 * A group at a time, the patches of a block of results become the rows of a matrix. Doubles hold
 * every sum of products exactly, so BLAS may multiply that by the weights in any order. */
#include "compiler/arithmetic/operations.h"
#include "compiler/arithmetic/requantisers.h"
#include "compiler/graph/matrix.h"
#include "isa/excess.h"

enum { BLOCK_VALUES = 1 << 16, BLOCK_LEAST_RESULTS = 32, BLAS_LEAST_SIDE = 4 };

/* A matmul is a 1 x 1 convolution of a one-row image, whose batches are its groups. */
typedef struct {
    const IntegerRun *run;
    const Node *node;
    Epilogue epilogue;
    int64_t groups, channels, rows; /* of a group: its results' channels, and its weights' rows */
    int64_t taps[2], depth, columns;
    int64_t height, width, pixels; /* of the result; the last over all its images */
    int64_t positions;             /* of a pool */
    int64_t input_height, input_width, pixel_pitch, group_pitch;

    /* Of the present group and block. */
    int64_t block_pixels;
    double *weights, *patches, *products;
    int32_t *sums; /* by pixel, position and row */
    IsaRequantiser (*requantisers)[PRODUCT_MAX_REQUANTISERS];
} Block;

static Block block_of(const IntegerRun *run, const Node *node) {
    const int64_t *input = node->inputs[0]->shape.extents, *result = node->shape.extents;
    const GpnpuShape *weights = &node->inputs[1]->shape;
    bool conv = node->operation == OP_CONV;
    Block block = {run,
                   node,
                   epilogue_of(run->arithmetic, node),
                   .groups = conv ? node->product.groups : result[0],
                   .channels = result[node->shape.rank - 1] / node->product.groups,
                   .taps = {conv ? weights->extents[1] : 1, conv ? weights->extents[2] : 1},
                   .depth = weights->extents[weights->rank - 1],
                   .columns = node_weight_columns(node),
                   .height = conv ? result[1] : 1,
                   .width = result[conv ? 2 : 1],
                   .positions = node->product.pool[0] * node->product.pool[1],
                   .input_height = conv ? input[1] : 1,
                   .input_width = input[conv ? 2 : 1],
                   .pixel_pitch = input[conv ? 3 : 2]};
    block.rows = block.channels * block.epilogue.members;
    block.pixels = (conv ? result[0] : 1) * block.height * block.width;
    block.group_pitch = conv ? block.depth : block.width * block.depth;
    block.block_pixels = MIN(
        MAX(BLOCK_VALUES / (block.positions * MAX(block.columns, block.rows)), BLOCK_LEAST_RESULTS),
        block.pixels);
    return block;
}

static void begin_group(const Block *block, int64_t group) {
    const Node *node = block->node;
    int64_t count = block->rows * block->columns;
    for (int64_t i = 0; i < count; i++)
        block->weights[i] = node->weights.values
                                ? node->weights.values[group * count + i]
                                : words_of(block->run, node->inputs[1])[group * count + i];
    for (int64_t channel = 0; channel < block->channels; channel++)
        epilogue_requantisers(&block->epilogue, group * block->channels + channel,
                              block->requantisers[channel]);
}

/* `corner` is the patch's first word. Returns the place of the next patch. */
static double *take_patch(const Block *block, const int32_t *corner, int digit, double *patch) {
    const int64_t *dilation = block->node->product.dilation;
    int bits = 32 / block->epilogue.digits, shift = digit * bits;
    /* All digits but the highest are unsigned. */
    int32_t mask = digit + 1 < block->epilogue.digits ? (1 << bits) - 1 : -1;
    for (int64_t row = 0; row < block->taps[0]; row++) {
        for (int64_t column = 0; column < block->taps[1]; column++) {
            const int32_t *words =
                corner + (row * dilation[0] * block->input_width + column * dilation[1]) *
                             block->pixel_pitch;
            for (int64_t i = 0; i < block->depth; i++)
                *patch++ = words[i] >> shift & mask;
        }
    }
    return patch;
}

static void take_patches(const Block *block, int64_t group, int64_t first, int64_t count,
                         int digit) {
    const Product *product = &block->node->product;
    const int32_t *input =
        words_of(block->run, block->node->inputs[0]) + group * block->group_pitch;
    double *patch = block->patches;
    for (int64_t pixel = first; pixel < first + count; pixel++) {
        int64_t line = pixel / block->width, image = line / block->height;
        int64_t top = line % block->height * product->pool[0];
        int64_t left = pixel % block->width * product->pool[1];
        for (int64_t y = top; y < top + product->pool[0]; y++) {
            for (int64_t x = left; x < left + product->pool[1]; x++) {
                int64_t corner =
                    (image * block->input_height + y * product->stride[0]) * block->input_width +
                    x * product->stride[1];
                patch = take_patch(block, input + corner * block->pixel_pitch, digit, patch);
            }
        }
    }
}

static void multiply(const Block *block, int64_t patches) {
    int64_t rows = block->rows, columns = block->columns;
    if (MIN(patches, rows) >= BLAS_LEAST_SIDE) {
        matrix_multiply_doubles((Sides){patches, rows, columns}, matrix_of(block->patches, columns),
                                matrix_transposed(block->weights, columns),
                                matrix_of(block->products, rows));
        return;
    }
    for (int64_t patch = 0; patch < patches; patch++) {
        for (int64_t row = 0; row < rows; row++) {
            double sum = 0;
            for (int64_t i = 0; i < columns; i++)
                sum += block->patches[patch * columns + i] * block->weights[row * columns + i];
            block->products[patch * rows + row] = sum;
        }
    }
}

static void sum_up(const Block *block, int64_t group, int64_t first, int64_t count) {
    for (int digit = 0; digit < block->epilogue.digits; digit++) {
        take_patches(block, group, first, count, digit);
        multiply(block, count * block->positions);
        int shift = epilogue_digit_shift(&block->epilogue, digit);
        for (int64_t i = 0; i < count * block->positions * block->rows; i++) {
            int32_t own = (int32_t)(uint32_t)(int64_t)block->products[i];
            block->sums[i] = !digit      ? own
                             : shift > 0 ? isa_add(block->sums[i], isa_shift_left(own, shift))
                                         : isa_add(block->sums[i] >> -shift, own);
        }
    }
}

static int32_t requantised(const Block *block, int32_t sum, const IsaRequantiser *by,
                           IsaRounding rounding, const Watch *watch) {
    int64_t word = isa_requantise_unclamped(sum, by, rounding.to_even);
    if (watch->node && isa_excess(&watch->limits, (double)word) > 0)
        block->run->saturations[watch->node->index]++;
    return isa_clamp(word, rounding.low, rounding.high);
}

/* `sums` are those of one pixel, and `row` is the result's own within its group. */
static int32_t result_of(const Block *block, const int32_t *sums, int64_t row) {
    static const IsaRounding wide = {INT32_MIN, INT32_MAX, false};
    const Epilogue *epilogue = &block->epilogue;
    const IsaRequantiser *by = block->requantisers[row];
    int32_t combined = epilogue->squares ? 0 : INT32_MIN;
    for (int member = 0; member < epilogue->members; member++) {
        int64_t own_row = epilogue->members > 1 ? epilogue_member_row(epilogue, row, member) : row;
        int32_t own = INT32_MIN;
        for (int64_t position = 0; position < block->positions; position++)
            own = MAX(own, sums[position * block->rows + own_row]);
        if (member >= epilogue->first_prepared)
            own = requantised(block, own, by++, wide, &epilogue->member_watch);
        combined = epilogue->squares
                       ? isa_add(combined, isa_fixed_multiply(own, own, epilogue->square_shift))
                       : MAX(combined, own);
    }
    if (epilogue->settles_ties)
        combined = isa_requantise(combined, by++, wide);
    return requantised(block, combined, by, epilogue->rounding, &epilogue->watch);
}

static void run_group(const Block *block, int64_t group, int32_t *output) {
    bool conv = block->node->operation == OP_CONV;
    int64_t pitch = block->channels * (conv ? block->groups : 1);
    output += group * block->channels * (conv ? 1 : block->pixels);
    begin_group(block, group);
    for (int64_t first = 0; first < block->pixels; first += block->block_pixels) {
        int64_t count = MIN(block->pixels - first, block->block_pixels);
        sum_up(block, group, first, count);
        for (int64_t pixel = 0; pixel < count; pixel++)
            for (int64_t channel = 0; channel < block->channels; channel++)
                output[(first + pixel) * pitch + channel] =
                    result_of(block, block->sums + pixel * block->positions * block->rows, channel);
    }
}

void integer_product(const IntegerRun *run, const Node *node, int32_t *output) {
    Block block = block_of(run, node);
    int64_t patches = block.block_pixels * block.positions;
    g_autofree void *weights = block.weights = g_new0(double, block.rows *block.columns);
    g_autofree void *patch_values = block.patches = g_new0(double, patches *block.columns);
    g_autofree void *products = block.products = g_new0(double, patches *block.rows);
    g_autofree void *sums = block.sums = g_new0(int32_t, patches * block.rows);
    g_autofree void *requantisers = block.requantisers =
        g_malloc0_n((size_t)block.channels, sizeof *block.requantisers);
    for (int64_t group = 0; group < block.groups; group++)
        run_group(&block, group, output);
}
