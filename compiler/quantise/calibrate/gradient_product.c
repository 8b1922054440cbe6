/* The gradient of a conv or matmul. Both are taken as images, a matmul's being one pixel wide, and
 * worked in bands of rows: gather the band's patches, redo its dot products to see which of them
 * the fused pool and maximum kept, and multiply back into the patches and the weights. */
#include "compiler/graph/matrix.h"
#include "compiler/quantise/calibrate/gradient.h"
#include "compiler/quantise/nodes.h"

#include <blis.h>
#include <math.h>
#include <string.h>

enum { LEAST_BAND_PIXELS = 256 };

typedef struct {
    const Node *node;
    int64_t images, height, width, depth; /* of the input */
    int64_t kernel[2];
    int64_t rows, columns, channels; /* of the dot products that the pool does not drop */
    int64_t groups, patch_length;    /* a pixel has a patch for each group */
    bool weights_by_image;

    /* The current band. */
    int64_t image, first_row, band_rows;
    float *patches, *dots;
} Bands;

static Bands bands_of(const Node *node) {
    const int64_t *input = node->inputs[0]->shape.extents;
    const int64_t *weights = node->inputs[1]->shape.extents;
    bool conv = node->operation == OP_CONV;
    return (Bands){
        .node = node,
        .images = input[0],
        .height = input[1],
        .width = conv ? input[2] : 1,
        .depth = input[conv ? 3 : 2],
        .kernel = {conv ? weights[1] : 1, conv ? weights[2] : 1},
        .rows = node->shape.extents[1] * node->product.pool[0],
        .columns = conv ? node->shape.extents[2] * node->product.pool[1] : 1,
        .channels = product_channels(node),
        .groups = node->product.groups,
        .patch_length = node_weight_columns(node),
        .weights_by_image = !conv,
    };
}

static void add_floats(float *restrict sums, const float *restrict terms, int64_t count) {
    enum { LANES = 4 };
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int64_t lane = i; lane < i + LANES; lane++)
            sums[lane] += terms[lane];
    for (; i < count; i++)
        sums[i] += terms[i];
}

/* Fills the patches from `source` or, where that is NULL, adds them to `target`. */
static void move_patches(const Bands *bands, const float *source, float *target) {
    g_assert(source || target);
    const Product *product = &bands->node->product;
    int64_t run = bands->depth / bands->groups;
    int64_t taps = bands->kernel[0] * bands->kernel[1];
    for (int64_t pixel = 0; pixel < bands->band_rows * bands->columns; pixel++) {
        int64_t top = (bands->first_row + pixel / bands->columns) * product->stride[0];
        int64_t left = pixel % bands->columns * product->stride[1];
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t y = top + tap / bands->kernel[1] * product->dilation[0];
            int64_t x = left + tap % bands->kernel[1] * product->dilation[1];
            int64_t at = ((bands->image * bands->height + y) * bands->width + x) * bands->depth;
            float *patch = bands->patches + pixel * bands->groups * bands->patch_length + tap * run;
            for (int64_t g = 0; g < bands->groups; g++, at += run, patch += bands->patch_length) {
                if (source)
                    memcpy(patch, source + at, (size_t)run * sizeof(float));
                else
                    add_floats(target + at, patch, run);
            }
        }
    }
}

typedef enum { INTO_DOTS, INTO_WEIGHTS, INTO_PATCHES } Direction;

/* Of dots = patches x weights', computes one from the other two. Only the weights accumulate. */
static void multiply(const Bands *bands, Direction direction, float *all_weights) {
    int pixels = (int)(bands->band_rows * bands->columns);
    int length = (int)bands->patch_length;
    int outputs = (int)(bands->channels / bands->groups);
    int patch_stride = (int)bands->groups * length;
    int dot_stride = (int)bands->channels;
    for (int64_t g = 0; g < bands->groups; g++) {
        float *patches = bands->patches + g * length;
        float *dots = bands->dots + g * outputs;
        float *weights =
            all_weights + (bands->weights_by_image ? bands->image : g) * outputs * length;
        if (direction == INTO_DOTS)
            matrix_multiply((Sides){pixels, outputs, length}, matrix_of(patches, patch_stride),
                            matrix_transposed(weights, length), matrix_of(dots, dot_stride));
        else if (direction == INTO_WEIGHTS)
            matrix_accumulate((Sides){outputs, length, pixels}, matrix_transposed(dots, dot_stride),
                              matrix_of(patches, patch_stride), matrix_of(weights, length));
        else
            matrix_multiply((Sides){pixels, length, outputs}, matrix_of(dots, dot_stride),
                            matrix_of(weights, length), matrix_of(patches, patch_stride));
    }
}

/* Zeroes one channel of a pool's block of dots, and returns where its greatest was. */
static float *take_greatest(const Bands *bands, float *corner, float *greatest) {
    const int64_t *pool = bands->node->product.pool;
    float *winner = corner;
    *greatest = *corner;
    for (int64_t y = 0; y < pool[0]; y++) {
        for (int64_t x = 0; x < pool[1]; x++) {
            float *dot = corner + (y * bands->columns + x) * bands->channels;
            if (*dot > *greatest) {
                *greatest = *dot;
                winner = dot;
            }
            *dot = 0;
        }
    }
    return winner;
}

/* Turns the dots behind one element of the result into their gradients. */
static void route_element(const Bands *bands, float *block, int64_t channel, float gradient) {
    const Product *product = &bands->node->product;
    float *best = NULL;
    float best_value = 0;
    for (int64_t c = channel; c < bands->channels; c += bands->channels / product->members) {
        float value = 0;
        float *winner = take_greatest(bands, block + c, &value);
        value += product->bias ? product->bias[c] : 0;
        if (is_sum_of_squares(bands->node)) {
            *winner = 2 * value * gradient;
        } else if (!best || value > best_value) {
            best = winner;
            best_value = value;
        }
    }
    if (best)
        *best = gradient;
}

static void route_band(const Bands *bands, const float *results, const float *gradients) {
    const Product *product = &bands->node->product;
    const int64_t *pool = product->pool;
    int64_t width = bands->columns / pool[1];
    int64_t depth = bands->channels / product->members;
    int64_t at = (bands->image * bands->rows + bands->first_row) / pool[0] * width * depth;
    for (int64_t pixel = 0; pixel < bands->band_rows / pool[0] * width; pixel++) {
        int64_t corner = pixel / width * pool[0] * bands->columns + pixel % width * pool[1];
        for (int64_t c = 0; c < depth; c++, at++) {
            bool clamped = results[at] <= product->low || results[at] >= product->high;
            float gradient = clamped ? 0 : gradients[at] * (product->gain ? product->gain[c] : 1);
            route_element(bands, bands->dots + corner * bands->channels, c, gradient);
        }
    }
}

/* Bias correction will cancel what the weights' errors make of the patches' means. */
static void remove_means(const Bands *bands, const float *means, const float *dot_sums,
                         float *weight_gradient) {
    for (int64_t c = 0; c < bands->channels; c++) {
        const float *own = means + c / (bands->channels / bands->groups) * bands->patch_length;
        for (int64_t k = 0; k < bands->patch_length; k++)
            *weight_gradient++ -= dot_sums[c] * own[k];
    }
}

/* Without a bias, as in a spectrum, some pixels matter far more than others, and so weigh more. The
 * root keeps a few of them from being all that counts. */
static void add_moments(const Bands *bands, Moments *moments) {
    int64_t pixels = bands->band_rows * bands->columns;
    g_autofree float *weights = can_correct_bias(bands->node) ? NULL : g_new(float, pixels);
    for (int64_t pixel = 0; weights && pixel < pixels; pixel++)
        weights[pixel] =
            sqrtf(cblas_snrm2((int)bands->channels, bands->dots + pixel * bands->channels, 1));
    moments_add(moments, bands->patches, weights, pixels);
}

void gradient_of_product(Probe *probe, const Node *node) {
    Bands bands = bands_of(node);
    const Product *product = &node->product;
    int64_t pool_rows = LEAST_BAND_PIXELS / (bands.columns * product->pool[0]) + 1;
    int64_t most_rows = MIN(pool_rows * product->pool[0], bands.rows);
    int64_t most_pixels = most_rows * bands.columns;
    int64_t pixel_length = bands.groups * bands.patch_length;
    g_autofree float *patches = bands.patches = g_new(float, (most_pixels * pixel_length));
    g_autofree float *dots = bands.dots = g_new0(float, (most_pixels * bands.channels));
    g_autofree float *dot_sums = g_new0(float, bands.channels);

    bool constant = has_constant_weights(node);
    Moments **moments = &probe->findings[node->index].moments;
    if (can_feed_errors(node) && !*moments)
        *moments = moments_new(node, probe->block_length);
    float *weights = (float *)probe_values(probe, node->inputs[1]);
    g_autofree float *own_gradient =
        constant ? g_new0(float, node_elements(node->inputs[1])) : NULL;
    float *weight_gradient = constant ? own_gradient : probe_gradient(probe, node->inputs[1]);
    bool selects =
        product->members * product->pool[0] * product->pool[1] > 1 || is_sum_of_squares(node);

    for (bands.image = 0; bands.image < bands.images; bands.image++) {
        for (bands.first_row = 0; bands.first_row < bands.rows; bands.first_row += most_rows) {
            bands.band_rows = MIN(most_rows, bands.rows - bands.first_row);
            move_patches(&bands, probe_values(probe, node->inputs[0]), NULL);
            if (selects)
                multiply(&bands, INTO_DOTS, weights);
            route_band(&bands, probe_values(probe, node), probe_gradient(probe, node));
            if (*moments)
                add_moments(&bands, *moments);
            for (int64_t pixel = 0; pixel < bands.band_rows * bands.columns; pixel++)
                add_floats(dot_sums, dots + pixel * bands.channels, bands.channels);
            multiply(&bands, INTO_WEIGHTS, weight_gradient);
            multiply(&bands, INTO_PATCHES, weights);
            move_patches(&bands, NULL, probe_gradient(probe, node->inputs[0]));
        }
    }
    if (!constant)
        return;
    if (*moments && can_correct_bias(node))
        remove_means(&bands, moments_means(*moments), dot_sums, weight_gradient);
    probe_weigh(probe, node, weight_gradient);
}
