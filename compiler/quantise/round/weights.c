/* Each row of weights has its own scale: the finest that fits the type, and that lets no input
 * overflow the 32-bit sum. Of a few scales just above that, the one that rounds best is taken,
 * which also finds the exact one for weights such as 1, 2, 1. */
#include "compiler/quantise/round/weights.h"

#include "compiler/quantise/nodes.h"
#include "compiler/quantise/round/blocks.h"
#include "compiler/quantise/round/feedback.h"

#include <math.h>

enum {
    SCALES_TRIED = 8,
    MEMBER_SCALE_RATIO = 64,   /* the epilogue aligns combined members with a shift this small */
    ROW_SCALE_RATIO = 1 << 20, /* beyond this a row is as good as dead */
};
/* Leaves room for the epilogue's rounding term. */
static const double GREATEST_SUM = 0.99 * INT32_MAX;

typedef struct {
    const float *values;
    int64_t length;
    double peak, sum; /* of the magnitudes */
    double bias;
    int64_t block; /* as its constant has it */
} Row;

static Row row_of(const Node *node, int64_t index) {
    Row row = {.length = node_weight_columns(node), .block = node->inputs[1]->block};
    row.values = node->inputs[1]->data + index * row.length;
    for (int64_t k = 0; k < row.length; k++) {
        row.peak = MAX(row.peak, fabsf(row.values[k]));
        row.sum += fabsf(row.values[k]);
    }
    if (node_is_product(node) && node->product.bias)
        row.bias = node->product.bias[index % product_channels(node)];
    return row;
}

static double squared_error(const Row *row, double scale) {
    double inverse = 1 / scale;
    double sum = 0;
    for (int64_t k = 0; k < row->length; k++) {
        double steps = row->values[k] * inverse;
        double error = steps - (double)(int32_t)(steps + copysign(0.5, steps));
        sum += error * error;
    }
    return sum * scale * scale;
}

/* The row's peak becomes a whole number of steps, at most `levels`. */
static double best_scale(const Row *row, int levels) {
    if (row->block) {
        g_autoptr(BlockRow) blocks = block_row_new(row->values, row->length, row->block);
        return block_row_best_scale(blocks, levels);
    }
    double best = row->peak / levels;
    double least_error = squared_error(row, best);
    for (int fewer = 1; fewer < SCALES_TRIED && fewer < levels / 8; fewer++) {
        double scale = row->peak / (levels - fewer);
        double error = squared_error(row, scale);
        if (error < least_error) {
            least_error = error;
            best = scale;
        }
    }
    return best;
}

static double least_squared_error(const Row *row, int levels) {
    if (!row->block)
        return squared_error(row, best_scale(row, levels));
    g_autoptr(BlockRow) blocks = block_row_new(row->values, row->length, row->block);
    return block_row_squared_error(blocks, block_row_best_scale(blocks, levels), levels);
}

WeightProfile weights_profile(const Node *node) {
    double crests = 0;
    double log_peaks = 0;
    double errors = 0;
    double even_errors = 0;
    int64_t live = 0;
    for (int64_t index = node_weight_rows(node); index-- > 0;) {
        Row row = row_of(node, index);
        if (row.peak == 0)
            continue;
        live++;
        crests += pow(row.sum / row.peak, 2);
        log_peaks += log(row.peak);
        if (node->weights.values || (node->inputs[1]->integral && row.peak <= INT8_MAX))
            continue;
        /* Whole sums need weights of scale 1. */
        errors += node->integral ? row.peak * row.peak : least_squared_error(&row, INT8_MAX);
        for (int64_t k = 0; k < row.length; k++)
            even_errors += row.values[k] == 0 ? 0 : pow(row.peak / INT8_MAX, 2) / 12;
    }
    double inexactness = even_errors > 0 ? errors / even_errors : 0;
    if (node->weights.values && node->weights.type != GPNPU_I8)
        inexactness = 1;
    return (WeightProfile){live ? sqrt(crests / (double)live) : 1,
                           live ? exp(log_peaks / (double)live) : 1,
                           inexactness < 1e-6 ? 0 : inexactness};
}

bool weights_check(const Node *node, GError **error) {
    for (int64_t index = node_weight_rows(node); index-- > 0;) {
        Row row = row_of(node, index);
        if (!isfinite(row.sum + row.bias))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "the weights of '%s' hold NaN or infinite values", node->name);
    }
    return true;
}

double weights_input_peak(const GpnpuFormat *format) {
    if (format->type == GPNPU_I32)
        return UINT16_MAX;
    return MAX(-(double)format->low, format->high) + fabs((double)format->zero_point);
}

static const GpnpuFormat *input_format(const Node *node) {
    return node->operation == OP_RECURRENT ? &node->format : &node->inputs[0]->format;
}

static int levels_of(const Node *node) {
    return node->weights.type == GPNPU_I8 ? INT8_MAX : INT16_MAX;
}

/* The bias in steps of the sum, for weights of scale 1. An i32 input keeps sum / 2^16. */
static double bias_steps(const Row *row, const GpnpuFormat *input) {
    return fabs(row->bias) / input->scale / (input->type == GPNPU_I32 ? 0x1p16 : 1);
}

static bool can_overflow(const Row *row, const int16_t *values, double scale,
                         const GpnpuFormat *input) {
    double sum = 0;
    for (int64_t k = 0; k < row->length; k++)
        sum += abs(values[k]);
    double products = sum * weights_input_peak(input);
    double bias = bias_steps(row, input) / scale;
    /* The halves of an i32 are summed apart, and the upper one is half as large. */
    return input->type == GPNPU_I32 ? MAX(products, products / 2 + bias) > GREATEST_SUM
                                    : products + bias > GREATEST_SUM;
}

/* Returns 0 for a row that any scale suits. */
static double finest_scale(const Node *node, const Row *row, int levels) {
    const GpnpuFormat *input = input_format(node);
    double least = (row->sum * weights_input_peak(input) + bias_steps(row, input)) / GREATEST_SUM;
    if (node->inputs[1]->integral && row->peak <= levels && least <= 1 && node->integral)
        return 1;
    if (node->inputs[1]->integral && row->peak > 0 && row->peak <= levels && least <= 1)
        return 1 / floor(MIN(levels / row->peak, 1 / least));
    if (row->peak == 0 || row->peak < least)
        return least;
    return best_scale(row, (int)MIN(levels, row->peak / least));
}

static void even_out_scales(const Node *node, double *scales, int64_t rows) {
    double greatest = 0;
    for (int64_t r = 0; r < rows; r++)
        greatest = MAX(greatest, scales[r]);
    int64_t members = node_is_product(node) ? node->product.members : 1;
    int64_t channels = rows / members;
    for (int64_t c = 0; c < channels; c++) {
        double coarsest = 0;
        for (int64_t r = c; r < rows; r += channels)
            coarsest = MAX(coarsest, scales[r]);
        if (coarsest == 0)
            coarsest = greatest > 0 ? greatest : 1;
        for (int64_t r = c; r < rows; r += channels) {
            double least = MAX(coarsest / (MEMBER_SCALE_RATIO / 2.0), greatest / ROW_SCALE_RATIO);
            scales[r] = MAX(scales[r] > 0 ? scales[r] : coarsest, least);
        }
    }
}

/* The bias that cancels the mean of what its errors add. */
static double corrected_bias(const Row *row, double scale, const float *means,
                             const int16_t *values) {
    double bias = row->bias;
    for (int64_t k = 0; means && k < row->length; k++)
        bias -= (values[k] * scale - row->values[k]) * means[k];
    return bias;
}

static bool keeps_own_weights(const Node *node) {
    if (!node->weights.values || (node_is_product(node) && node->product.members > 1))
        return false;
    for (int64_t index = node_weight_rows(node); index-- > 0;) {
        Row row = row_of(node, index);
        if (can_overflow(&row, node->weights.values + index * row.length,
                         node->weights.scales[index], input_format(node)))
            return false;
    }
    return true;
}

/* What the columns of a row multiply on average, or NULL where its bias cannot be corrected. */
static const float *means_for_row(const Node *node, const Statistics *statistics, int64_t index) {
    if (!can_correct_bias(node))
        return NULL;
    int64_t length = node_weight_columns(node), groups = node->product.groups;
    const float *means = statistics_list(statistics, LIST_MEANS, groups * length);
    return means ? means + index / (node_weight_rows(node) / groups) * length : NULL;
}

static void round_row(Node *node, const Statistics *statistics, Feedback *feedback, int64_t index) {
    const Row exact = row_of(node, index);
    const float *means = means_for_row(node, statistics, index);
    int16_t *values = node->weights.values + index * exact.length;
    double *scale = &node->weights.scales[index];
    Row rounded = exact;
    g_autoptr(BlockRow) blocks =
        exact.block ? block_row_new(exact.values, exact.length, exact.block) : NULL;
    while (true) {
        if (blocks)
            block_row_round(blocks, *scale, levels_of(node), values);
        else
            feedback_round(feedback, index, *scale, levels_of(node), values);
        rounded.bias = corrected_bias(&exact, *scale, means, values);
        if (!can_overflow(&rounded, values, *scale, input_format(node)))
            break;
        *scale *= 1.01; /* rounding may have added a little to the sum */
    }
    if (means)
        node->product.bias[index] = (float)rounded.bias;
}

void weights_round(Node *node, const Statistics *statistics) {
    if (keeps_own_weights(node))
        return;
    int64_t rows = node_weight_rows(node);
    QuantisedWeights *weights = &node->weights;
    g_free(weights->values);
    g_free(weights->scales);
    *weights = (QuantisedWeights){weights->type, g_new(int16_t, node_elements(node->inputs[1])),
                                  g_new0(double, rows)};
    for (int64_t index = 0; index < rows; index++) {
        Row row = row_of(node, index);
        weights->scales[index] = finest_scale(node, &row, levels_of(node));
    }
    even_out_scales(node, weights->scales, rows);
    g_autoptr(Feedback) feedback = feedback_new(node, statistics);
    for (int64_t index = 0; index < rows; index++)
        round_row(node, statistics, feedback, index);
}
