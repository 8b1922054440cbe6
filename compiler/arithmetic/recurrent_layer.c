/* Picks the formats that a recurrent layer works in. The hidden
 * state has a scale of its own, since the output's may also have to hold the cell state. */
#include "compiler/arithmetic/recurrent_layer.h"

#include "isa/arithmetic.h"

static const double TANH_REACH = 6; /* beyond it, tanh is within 1.3e-5 of its limit */

static double tanh_of(double x, const void *user) {
    (void)user;
    return tanh(x);
}

/* Lines do for a hidden state of 8 bits, and one of 16 needs cubics. */
static void fit_tanh(RecurrentLayer *layer) {
    const Interval domain = {-TANH_REACH, TANH_REACH};
    layer->tanh_step = ldexp(TANH_REACH, -31);
    CurveGoal goal = {.function = tanh_of,
                      .argument = {.scale = layer->tanh_step, .low = INT32_MIN, .high = INT32_MAX},
                      .type = GPNPU_I32,
                      .domain = domain,
                      .usual = domain,
                      .tolerance = layer->hidden.type == GPNPU_I8 ? 2e-3 : 5e-5,
                      .most_operations = INT_MAX,
                      .most_bytes = CURVE_LEAST_BYTES};
    bool fits = curve_fit(&layer->tanh, &goal);
    g_assert(fits);
}

static GpnpuFormat symmetric_format(GpnpuType type, double magnitude, int32_t high) {
    return (GpnpuFormat){type, fmax(magnitude, G_MINFLOAT) / high, 0, -high, high};
}

/* How great a first state may be: what its format holds, up to four times its range. */
static double first_magnitude(const Node *first) {
    float value = 0;
    if (node_is_uniform(first, &value))
        return fabsf(value);
    return fmin(format_magnitude(&first->format), 4 * fmaxf(-first->range[0], first->range[1]));
}

static void choose_formats(RecurrentLayer *layer) {
    const double longest_growth = 1024; /* a cell grows by at most 1 a step */
    const int32_t roomy = 1 << 29;
    const Node *node = layer->node;
    double greatest_sum = 1, greatest_scale = 0, greatest_bias = 0;
    for (int64_t row = 0; row < layer->gates * layer->units; row++) {
        double sum = 0;
        for (int64_t column = 0; column < layer->units; column++)
            sum += abs(node->weights.values[row * layer->units + column]);
        greatest_sum = fmax(greatest_sum, sum);
        greatest_scale = fmax(greatest_scale, sum > 0 ? node->weights.scales[row] : 0);
    }
    bool narrow = gpnpu_type_bytes(node->format.type) == 1;
    double hidden =
        fmax(first_magnitude(node->inputs[2]), fmin(format_magnitude(&node->format), 1));
    int32_t high = (int32_t)fmin(narrow ? INT8_MAX : INT16_MAX, INT32_MAX / greatest_sum);
    layer->hidden = symmetric_format(narrow ? GPNPU_I8 : GPNPU_I16, hidden, high);
    layer->sum = symmetric_format(GPNPU_I32, greatest_sum * hidden, (int32_t)(greatest_sum * high));
    layer->row_scale = symmetric_format(GPNPU_I32, greatest_scale, INT32_MAX);

    double state = fmax(hidden, 1);
    if (node->recurrence.cell == CELL_LSTM)
        state = first_magnitude(node->inputs[3]) + fmin((double)layer->steps, longest_growth);
    layer->state = gpnpu_format_plain(GPNPU_I32, state / INT32_MAX);
    if (node->recurrence.cell == CELL_GRU) {
        g_autofree float *bias = node_values(node->inputs[3]);
        for (int64_t unit = 0; unit < layer->units; unit++)
            greatest_bias = fmax(greatest_bias, fabsf(bias[unit]));
    }
    layer->bias = symmetric_format(GPNPU_I32, greatest_bias, roomy);
}

static void encode_constants(RecurrentLayer *layer) {
    const Node *node = layer->node;
    layer->row_scales = g_new(int32_t, layer->gates * layer->units);
    for (int64_t row = 0; row < layer->gates * layer->units; row++)
        layer->row_scales[row] = gpnpu_format_encode(&layer->row_scale, node->weights.scales[row]);
    if (node->recurrence.cell != CELL_GRU)
        return;
    g_autofree float *bias = node_values(node->inputs[3]);
    layer->biases = g_new(int32_t, layer->units);
    for (int64_t unit = 0; unit < layer->units; unit++)
        layer->biases[unit] = gpnpu_format_encode(&layer->bias, bias[unit]);
}

RecurrentLayer recurrent_layer_new(const Arithmetic *arithmetic, const Node *node) {
    RecurrentLayer layer = {.node = node,
                            .gates = cell_gates(node->recurrence.cell),
                            .steps = node->inputs[0]->shape.extents[0],
                            .units = node->shape.extents[2],
                            .uses_curve = arithmetic->options.uses_curves,
                            .subject = arithmetic_subject(arithmetic, node)};
    choose_formats(&layer);
    encode_constants(&layer);
    fit_tanh(&layer);
    return layer;
}

void recurrent_layer_clear(RecurrentLayer *layer) {
    g_free(layer->row_scales);
    g_free(layer->biases);
}
