/* The float arithmetic of convolutions, matrix products and recurrent layers.
 *
 * The patches that a block of results reads are gathered into the rows of a matrix small enough to
 * stay in the cache, BLAS multiplies that by the weights, and whatever is fused behind the product
 * is done while the sums are still there. */
#include "compiler/graph/evaluate.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/matrix.h"
#include "compiler/graph/view.h"

#include <math.h>

enum { BLOCK_FLOATS = 1 << 16, BLOCK_MIN_PIXELS = 64 };

/* A product, and the room for one block of its results. */
typedef struct {
    const Node *node;
    const Product *product;
    int64_t channels, depth; /* the weights' rows and columns */
    int64_t pooled;          /* dot products of one channel that make one result */
    int64_t pixels;          /* results in a full block */
    float *patches, *sums;
} Block;

/* result = left x right transposed. */
static void multiply(int64_t rows, int64_t columns, int64_t depth, const float *left,
                     int64_t left_stride, const float *right, float *result,
                     int64_t result_stride) {
    matrix_multiply((Sides){rows, columns, depth}, matrix_of(left, left_stride),
                    matrix_transposed(right, depth), matrix_of(result, result_stride));
}

static void combine(MapFunction function, float *output, const float *x, const float *y,
                    int64_t count) {
    map_evaluate_run(function, (const float *[]){x, y}, output, count);
}

/* Steps 1 to 4 of a Product, for one pixel. The bias may follow the pool since it keeps order. */
static void finish_pixel(const Block *block, float *sums, float *output) {
    const Product *product = block->product;
    int64_t channels = block->channels, results = channels / product->members;
    for (int64_t i = 1; i < block->pooled; i++)
        combine(MAP_MAX, sums, sums, sums + i * channels, channels);
    if (product->bias)
        combine(MAP_ADD, sums, sums, product->bias, channels);
    bool squares = product->members > 1 && product->combination == COMBINE_SQUARES;
    if (squares)
        combine(MAP_MUL, sums, sums, sums, channels);
    for (int64_t member = 1; member < product->members; member++)
        combine(squares ? MAP_ADD : MAP_MAX, sums, sums, sums + member * results, results);
    if (product->gain)
        combine(MAP_MUL, sums, sums, product->gain, results);
    if (product->offset)
        combine(MAP_ADD, sums, sums, product->offset, results);
    memcpy(output, sums, (size_t)results * sizeof(float));
}

static float *finish_block(const Block *block, int64_t pixels, float *output) {
    int64_t results = block->channels / block->product->members;
    for (int64_t pixel = 0; pixel < pixels; pixel++)
        finish_pixel(block, block->sums + pixel * block->pooled * block->channels,
                     output + pixel * results);
    float low = block->product->low, high = block->product->high;
    if (isfinite(low) || isfinite(high))
        for (int64_t i = 0; i < pixels * results; i++) {
            float raised = low > output[i] ? low : output[i];
            output[i] = high < raised ? high : raised;
        }
    return output + pixels * results;
}

static void evaluate_matmul(const Block *block, const Strided *left, const float *weights,
                            float *output) {
    const int64_t *extents = block->node->shape.extents, *strides = left->layout.strides;
    int64_t depth = block->depth;
    for (int64_t batch = 0; batch < extents[0]; batch++, weights += block->channels * depth) {
        for (int64_t row = 0; row < extents[1]; row += block->pixels) {
            GpnpuShape shape = {2, {MIN(block->pixels, extents[1] - row), depth}};
            View rows = {view_locate(&left->layout, 2, (int64_t[]){batch, row}),
                         {strides[1], strides[2]}};
            View dense = view_dense(&shape);
            view_copy(&shape, block->patches, &dense, left->data, &rows);
            multiply(shape.extents[0], block->channels, depth, block->patches, depth, weights,
                     block->sums, block->channels);
            output = finish_block(block, shape.extents[0], output);
        }
    }
}

/* Where the patch of each dot product of a block starts in the image. */
static void locate_patches(const Block *block, int64_t first_pixel, int64_t pixels,
                           int64_t *starts) {
    const int64_t *result = block->node->shape.extents, *stride = block->product->stride;
    const int64_t *pool = block->product->pool;
    View image = view_dense(&block->node->inputs[0]->shape);
    int64_t index[3] = {first_pixel / (result[1] * result[2]), first_pixel / result[2] % result[1],
                        first_pixel % result[2]};
    for (int64_t pixel = 0; pixel < pixels; pixel++, index_next(&block->node->shape, 3, index))
        for (int64_t y = index[1] * pool[0]; y < (index[1] + 1) * pool[0]; y++)
            for (int64_t x = index[2] * pool[1]; x < (index[2] + 1) * pool[1]; x++)
                *starts++ = index[0] * image.strides[0] + y * stride[0] * image.strides[1] +
                            x * stride[1] * image.strides[2];
}

static int64_t tap_offset(const Block *block, int64_t row, int64_t column) {
    const int64_t *image = block->node->inputs[0]->shape.extents;
    const int64_t *dilation = block->product->dilation;
    return (row * dilation[0] * image[2] + column * dilation[1]) * image[3];
}

static void convolve_groups(const Block *block, const float *image, const int64_t *starts,
                            int64_t count, const float *weights) {
    const int64_t *kernel = block->node->inputs[1]->shape.extents;
    int64_t groups = block->product->groups, filters = block->channels / groups;
    /* Without groups or gaps, a whole row of the kernel is one run of the image. */
    int64_t run_columns = groups == 1 && block->product->dilation[1] == 1 ? kernel[2] : 1;
    int64_t run = run_columns * kernel[3];
    for (int64_t group = 0; group < groups; group++) {
        float *patches = block->patches;
        for (int64_t row = 0; row < kernel[1]; row++)
            for (int64_t column = 0; column < kernel[2]; column += run_columns, patches += run) {
                const float *taps = image + group * kernel[3] + tap_offset(block, row, column);
                for (int64_t i = 0; i < count; i++)
                    memcpy(patches + i * block->depth, taps + starts[i],
                           (size_t)run * sizeof(float));
            }
        multiply(count, filters, block->depth, block->patches, block->depth,
                 weights + group * filters * block->depth, block->sums + group * filters,
                 block->channels);
    }
}

/* One filter for each channel makes matrices too thin for BLAS. */
static void convolve_depthwise(const Block *block, const float *image, const int64_t *starts,
                               int64_t count, const float *weights) {
    int64_t channels = block->channels, columns = block->node->inputs[1]->shape.extents[2];
    g_autofree float *factors = g_new(float, 2 * channels);
    float *terms = factors + channels;
    memset(block->sums, 0, (size_t)(count * channels) * sizeof(float));
    for (int64_t tap = 0; tap < block->depth; tap++) {
        const float *taps = image + tap_offset(block, tap / columns, tap % columns);
        for (int64_t channel = 0; channel < channels; channel++)
            factors[channel] = weights[channel * block->depth + tap];
        for (int64_t i = 0; i < count; i++) {
            float *sums = block->sums + i * channels;
            combine(MAP_MUL, terms, taps + starts[i], factors, channels);
            combine(MAP_ADD, sums, sums, terms, channels);
        }
    }
}

static void evaluate_conv(const Block *block, const float *image, const float *weights,
                          float *output) {
    const Node *node = block->node;
    int64_t groups = block->product->groups, total = node_elements(node) / node->shape.extents[3];
    bool depthwise =
        groups > 1 && groups == block->channels && groups == node->inputs[0]->shape.extents[3];
    g_autofree int64_t *starts = g_new0(int64_t, block->pixels * block->pooled);
    for (int64_t first = 0; first < total; first += block->pixels) {
        int64_t pixels = MIN(block->pixels, total - first);
        locate_patches(block, first, pixels, starts);
        if (depthwise)
            convolve_depthwise(block, image, starts, pixels * block->pooled, weights);
        else
            convolve_groups(block, image, starts, pixels * block->pooled, weights);
        output = finish_block(block, pixels, output);
    }
}

static const float *dense_values(const Strided *input) {
    return input->data + input->layout.offset;
}

void evaluate_product(const Node *node, const Strided *inputs, float *output) {
    Block block = {.node = node,
                   .product = &node->product,
                   .channels = product_channels(node),
                   .depth = node_weight_columns(node),
                   .pooled = node->product.pool[0] * node->product.pool[1]};
    int64_t rows = MAX(BLOCK_FLOATS / (block.depth + block.channels), BLOCK_MIN_PIXELS);
    int64_t total = node_elements(node) / node->shape.extents[node->shape.rank - 1];
    block.pixels = CLAMP(rows / block.pooled, 1, total);
    g_autofree float *patches =
        g_new(float, (size_t)(block.pixels * block.pooled * block.depth + 1));
    g_autofree float *sums = g_new(float, (size_t)(block.pixels * block.pooled * block.channels));
    block.patches = patches;
    block.sums = sums;
    if (node->operation == OP_MATMUL)
        evaluate_matmul(&block, &inputs[0], dense_values(&inputs[1]), output);
    else
        evaluate_conv(&block, dense_values(&inputs[0]), dense_values(&inputs[1]), output);
}

/* One unit's next hidden state. Its gates lie `units` apart in `fed`, the input's share, and in
 * `recurred`. `extra` is the cell state of an LSTM, or the recurrent bias of a GRU. */
static float step_unit(Cell cell, const float *fed, const float *recurred, int64_t units,
                       float hidden, float *extra) {
    float gates[4] = {0};
    for (int gate = 0; gate < cell_gates(cell); gate++)
        gates[gate] = fed[gate * units] + recurred[gate * units];
    if (cell == CELL_RNN)
        return tanhf(gates[0]);
    if (cell == CELL_GRU) {
        float update = map_sigmoid(gates[0]), reset = map_sigmoid(gates[1]);
        float candidate = tanhf(fed[2 * units] + reset * (recurred[2 * units] + *extra));
        return (1 - update) * candidate + update * hidden;
    }
    *extra = map_sigmoid(gates[2]) * *extra + map_sigmoid(gates[0]) * tanhf(gates[3]);
    return map_sigmoid(gates[1]) * tanhf(*extra);
}

void evaluate_recurrent(const Node *node, const Strided *inputs, float *output) {
    const Recurrence *recurrence = &node->recurrence;
    const int64_t *extents = node->inputs[0]->shape.extents;
    int64_t steps = extents[0], batch = extents[1], width = extents[2];
    int64_t units = node->shape.extents[2], states = batch * units;
    g_autofree float *recurred = g_new(float, (size_t)(batch * width));
    g_autofree float *extra = g_new0(float, (size_t)states);
    for (int64_t i = 0; i < states && recurrence->cell != CELL_RNN; i++)
        extra[i] = dense_values(&inputs[3])[recurrence->cell == CELL_GRU ? i % units : i];

    const float *hidden = dense_values(&inputs[2]);
    for (int64_t done = 0; done < steps; done++) {
        int64_t step = recurrence->reverse ? steps - 1 - done : done;
        const float *fed = dense_values(&inputs[0]) + step * batch * width;
        multiply(batch, width, units, hidden, units, dense_values(&inputs[1]), recurred, width);
        for (int64_t i = 0; i < states; i++) {
            int64_t gate = i / units * width + i % units;
            output[step * states + i] = step_unit(recurrence->cell, fed + gate, recurred + gate,
                                                  units, hidden[i], &extra[i]);
        }
        hidden = output + step * states;
    }
    if (recurrence->keeps_cell)
        memcpy(output + steps * states, extra, (size_t)states * sizeof(float));
}
