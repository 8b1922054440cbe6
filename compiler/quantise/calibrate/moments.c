/* Gathers sums of products over a sample of the patches, and factors them: see moments.h. */
#include "compiler/quantise/calibrate/moments.h"
#include "compiler/graph/matrix.h"
#include "compiler/quantise/nodes.h"

#include <blis.h>
#include <math.h>

enum {
    LONGEST_BLOCK = 64,
    MOST_FEEDBACK = 1 << 18, /* numbers, in all of a graph's layers */
    MOST_TAPS = 160,
    SAMPLED_PIXELS = 2048, /* of each run */
};

/* Keeps the feedback from leaning on correlations that other inputs may lack. */
static const double DAMPING = 0.02;
/* A correlation counts half once there are this many samples for each input. */
static const double HALF_TRUST_SAMPLES = 4;
/* Taps and channels explain much the same, so their gains do not quite multiply. */
static const double GAIN_OVERLAP = 0.75, LEAST_NOISE_LEFT = 0.15;

struct Moments {
    int64_t groups, taps, depth; /* `depth` channels in each group */
    int64_t block, stride;       /* every `stride`th pixel is sampled */
    int64_t pixels, samples;
    bool centred; /* the bias can take out what the means make of the errors */
    /* These go by tap and then by channel, but `means`. The sums are of differences from `origin`,
     * so that a large mean does not swamp them. */
    float *means, *origin, *sums;
    float *tap_products;     /* taps x taps, over all channels */
    float *channel_products; /* of the middle tap: channels x block */
};

static int64_t channel_count(const Moments *moments) {
    return moments->groups * moments->depth;
}

static int64_t depth_of(const Node *layer) {
    return layer->inputs[1]->shape.extents[layer->inputs[1]->shape.rank - 1];
}

int moments_block_length(const Graph *graph) {
    int64_t channels = 1;
    GRAPH_EACH_NODE (node, graph)
        channels += node_is_product(node) && has_constant_weights(node) ? depth_of(node) : 0;
    return (int)CLAMP(2 * MOST_FEEDBACK / channels, 1, LONGEST_BLOCK);
}

Moments *moments_new(const Node *layer, int block_length) {
    int64_t depth = depth_of(layer), taps = node_weight_columns(layer) / depth;
    int64_t channels = layer->product.groups * depth;
    int64_t pixels = node_macs(layer) / node_elements(layer->inputs[1]);
    Moments *moments = g_new(Moments, 1);
    *moments = (Moments){.groups = layer->product.groups,
                         .centred = can_correct_bias(layer),
                         .taps = taps,
                         .depth = depth,
                         .block = MIN(block_length, depth),
                         /* Odd, so as not to keep to a few columns of the image. */
                         .stride = pixels / SAMPLED_PIXELS | 1,
                         .means = g_new0(float, (taps * channels)),
                         .origin = g_new0(float, (taps * channels)),
                         .sums = g_new0(float, (taps * channels)),
                         .tap_products = taps <= MOST_TAPS ? g_new0(float, (taps * taps)) : NULL,
                         .channel_products = g_new0(float, (channels * block_length))};
    return moments;
}

void moments_free(Moments *moments) {
    g_free(moments->means);
    g_free(moments->origin);
    g_free(moments->sums);
    g_free(moments->tap_products);
    g_free(moments->channel_products);
    g_free(moments);
}

static void update_means(Moments *moments, const float *patches, int64_t pixels) {
    int64_t length = moments->taps * channel_count(moments);
    g_autofree float *ones = g_new(float, pixels);
    g_autofree float *sums = g_new0(float, length);
    for (int64_t i = 0; i < pixels; i++)
        ones[i] = 1;
    cblas_sgemv(CblasRowMajor, CblasTrans, (int)pixels, (int)length, 1, patches, (int)length, ones,
                1, 0, sums, 1);
    for (int64_t k = 0; k < length; k++)
        if (isfinite(sums[k]))
            moments->means[k] += (float)((sums[k] - (double)pixels * moments->means[k]) /
                                         (double)(moments->pixels + pixels));
}

/* Puts one pixel's differences where those of its taps lie `tap_stride` apart. */
static void take_sample(Moments *moments, const float *patch, float weight, float *target,
                        int64_t tap_stride) {
    for (int64_t group = 0; group < moments->groups; group++) {
        for (int64_t tap = 0; tap < moments->taps; tap++) {
            for (int64_t c = group * moments->depth; c < (group + 1) * moments->depth;
                 c++, patch++) {
                int64_t at = tap * channel_count(moments) + c;
                if (moments->centred && moments->samples == 0 && isfinite(*patch))
                    moments->origin[at] = *patch;
                float difference = isfinite(*patch) ? *patch - moments->origin[at] : 0;
                target[tap * tap_stride + c] = difference * weight;
                moments->sums[at] += moments->centred ? difference : 0;
            }
        }
    }
    moments->samples++;
}

/* The length of the block that starts at this channel. No block spans two groups. */
static int64_t block_from(const Moments *moments, int64_t first) {
    return MIN(moments->block, moments->depth - first % moments->depth);
}

static void add_channel_products(Moments *moments, const float *rows, int64_t count) {
    int64_t channels = channel_count(moments);
    for (int64_t row = 0; row < count && moments->block == 1; row++)
        for (int64_t c = 0; c < channels; c++)
            moments->channel_products[c] += rows[row * channels + c] * rows[row * channels + c];
    for (int64_t c = 0; c < channels && moments->block > 1; c += block_from(moments, c)) {
        int length = (int)block_from(moments, c);
        matrix_accumulate(
            (Sides){length, length, count}, matrix_transposed(rows + c, channels),
            matrix_of(rows + c, channels),
            matrix_of(moments->channel_products + c * moments->block, moments->block));
    }
}

void moments_add(Moments *moments, const float *patches, const float *weights, int64_t pixels) {
    update_means(moments, patches, pixels);
    int64_t channels = channel_count(moments), stride = moments->stride, taps = moments->taps;
    int64_t first = (stride - moments->pixels % stride) % stride;
    int64_t count = (pixels - first + stride - 1) / stride;
    moments->pixels += pixels;
    if (count <= 0)
        return;
    g_autofree float *sample = g_new(float, (taps * count * channels));
    for (int64_t i = 0; i < count; i++)
        take_sample(moments, patches + (first + i * stride) * taps * channels,
                    weights ? weights[first + i * stride] : 1, sample + i * channels,
                    count * channels);
    add_channel_products(moments, sample + taps / 2 * count * channels, count);
    if (taps > 1 && moments->tap_products)
        matrix_accumulate(
            (Sides){taps, taps, count * channels}, matrix_of(sample, count * channels),
            matrix_transposed(sample, count * channels), matrix_of(moments->tap_products, taps));
}

const float *moments_means(const Moments *moments) {
    return moments->means;
}

/* Turns covariances into correlations, shrunk by how few samples there were. */
static void normalise(double *matrix, int64_t size, double samples) {
    double trust = samples / (samples + HALF_TRUST_SAMPLES * (double)size) / (1 + DAMPING);
    for (int64_t row = 0; row < size; row++) {
        for (int64_t column = row + 1; column < size; column++) {
            double product = matrix[row * size + row] * matrix[column * size + column];
            double correlation = product > 0 ? matrix[row * size + column] / sqrt(product) : 0;
            matrix[row * size + column] =
                isfinite(correlation) ? trust * CLAMP(correlation, -1, 1) : 0;
        }
    }
    for (int64_t row = 0; row < size; row++)
        matrix[row * size + row] = 1;
}

/* Factors the upper half of a covariance as U D U', with U a unit upper triangle. The columns of U
 * are the feedback, and D is how much of each input the later ones do not explain. Returns the sum
 * of what that leaves of the variances. */
static double append_feedback(GArray *feedback, double *matrix, int64_t size, double samples) {
    g_autofree double *variances = g_new(double, size);
    for (int64_t k = 0; k < size; k++)
        variances[k] = MAX(matrix[k * size + k], 0);
    normalise(matrix, size, samples);
    double left = 0;
    for (int64_t k = size; k-- > 0;) {
        double unexplained = MAX(matrix[k * size + k], DAMPING / 2);
        left += unexplained * variances[k];
        for (int64_t row = 0; row < k; row++)
            for (int64_t column = row; column < k; column++)
                matrix[row * size + column] -=
                    matrix[row * size + k] * matrix[column * size + k] / unexplained;
        for (int64_t row = 0; row < k; row++)
            matrix[row * size + k] /= unexplained;
    }
    for (int64_t k = 0; k < size; k++)
        for (int64_t row = 0; row < k; row++)
            g_array_append_vals(
                feedback,
                &(float){(float)lrint(FEEDBACK_UNIT * CLAMP(matrix[row * size + k], -8, 8))}, 1);
    return left;
}

static double share_of(double part, double whole) {
    return whole > 0 && isfinite(whole) ? MIN(part / whole, 1) : 1;
}

static double record_channels(const Moments *moments, Statistics *statistics) {
    int64_t channels = channel_count(moments), block = moments->block;
    double samples = (double)moments->samples, left = 0, all = 0;
    const float *sums = moments->sums + moments->taps / 2 * channels;
    g_autofree float *variances = g_new0(float, channels);
    g_autofree double *matrix = g_new0(double, (block * block));
    g_autoptr(GArray) feedback = g_array_new(false, false, sizeof(float));
    g_array_append_vals(feedback, &(float){(float)block}, 1);
    for (int64_t first = 0; first < channels; first += block_from(moments, first)) {
        int64_t size = block_from(moments, first);
        for (int64_t row = 0; row < size; row++) {
            for (int64_t column = row; column < size; column++)
                matrix[row * size + column] =
                    moments->channel_products[(first + row) * block + column] / samples -
                    sums[first + row] / samples * sums[first + column] / samples;
            double variance = matrix[row * size + row];
            variances[first + row] = variance > 0 ? (float)statistics_as_saved(variance) : 0;
            all += variances[first + row];
        }
        left += append_feedback(feedback, matrix, size, samples);
    }
    statistics_set_list(statistics, LIST_VARIANCES, variances, channels);
    statistics_set_list(statistics, LIST_CHANNEL_FEEDBACK, (float *)(void *)feedback->data,
                        block > 1 ? feedback->len : 0);
    return share_of(left, all);
}

static double record_taps(const Moments *moments, Statistics *statistics) {
    int64_t taps = moments->taps, channels = channel_count(moments);
    if (taps == 1 || !moments->tap_products)
        return 1;
    double samples = (double)moments->samples, all = 0;
    g_autofree double *matrix = g_new0(double, (taps * taps));
    for (int64_t row = 0; row < taps; row++) {
        for (int64_t column = row; column < taps; column++) {
            double means = cblas_dsdot((int)channels, moments->sums + row * channels, 1,
                                       moments->sums + column * channels, 1) /
                           (samples * samples);
            matrix[row * taps + column] =
                moments->tap_products[row * taps + column] / samples - means;
        }
        all += MAX(matrix[row * taps + row], 0);
    }
    g_autoptr(GArray) feedback = g_array_new(false, false, sizeof(float));
    double left = append_feedback(feedback, matrix, taps, samples);
    statistics_set_list(statistics, LIST_TAP_FEEDBACK, (float *)(void *)feedback->data,
                        feedback->len);
    return share_of(left, all);
}

double moments_record(const Moments *moments, Statistics *statistics) {
    statistics_set_list(statistics, LIST_MEANS, moments->centred ? moments->means : NULL,
                        moments->taps * channel_count(moments));
    double left = record_channels(moments, statistics);
    left *= record_taps(moments, statistics);
    return MAX(pow(left, GAIN_OVERLAP), LEAST_NOISE_LEFT);
}
