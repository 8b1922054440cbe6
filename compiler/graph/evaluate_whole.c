/* Exact arithmetic on whole numbers that a float cannot hold.
 *
 * Such a tensor is two planes of floats, whose sum is exact: the nearest float, and the rest. The
 * reference computes every node in floats first, and comes here only where that may have rounded.
 */
#include "compiler/graph/evaluate.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/view.h"

enum { FLOAT_BITS = 24 };

static double peak_of(const float *values, int64_t count) {
    float peak = 0;
    for (int64_t i = 0; values && i < count; i++)
        peak = MAX(peak, fabsf(values[i]));
    return peak;
}

static double input_peak(const Node *input, const Strided *values) {
    int64_t first, last;
    view_bounds(&input->shape, &values->layout, &first, &last);
    return peak_of(values->data + first, last - first + 1);
}

/* Sums of products may round on the way to a small result. */
static double partial_sum_bound(const Node *node, const Strided *inputs) {
    const float *weights = inputs[1].data + inputs[1].layout.offset;
    int64_t columns = node_weight_columns(node);
    double heaviest = 0;
    for (int64_t row = 0; row < node_weight_rows(node); row++) {
        double sum = 0;
        for (int64_t column = 0; column < columns; column++)
            sum += fabsf(weights[row * columns + column]);
        heaviest = fmax(heaviest, sum);
    }
    return heaviest * input_peak(node->inputs[0], &inputs[0]) +
           peak_of(node->product.bias, product_channels(node));
}

bool evaluate_may_have_rounded(const Node *node, const Strided *inputs, const float *output) {
    const Product *product = &node->product;
    if (!node->integral || node->operation == OP_CUSTOM || node->operation == OP_RECURRENT ||
        node->operation == OP_SUPPRESS ||
        (node_is_product(node) && product->members * product->pool[0] * product->pool[1] > 1))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i].rest)
            return true;
    if (node_only_moves(node))
        return false;
    double peak = peak_of(output, node_elements(node));
    if (node_is_product(node))
        peak = fmax(peak, partial_sum_bound(node, inputs));
    return peak >= 1 << FLOAT_BITS && isfinite(peak);
}

static double *exact_values(const Node *input, const Strided *values) {
    double *exact = g_new0(double, node_elements(input));
    int64_t index[GPNPU_MAX_RANK] = {0}, count = 0;
    do {
        int64_t at = view_locate(&values->layout, input->shape.rank, index);
        exact[count++] = (double)values->data[at] + (values->rest ? values->rest[at] : 0);
    } while (index_next(&input->shape, input->shape.rank, index));
    return exact;
}

/* The rests move just as the values did, with zeros for those of inputs that have none. */
static void move_rests(const Node *node, const Strided *inputs, float *rest) {
    static const float zero = 0;
    g_autofree Strided *rests = g_memdup2(inputs, (size_t)node->input_count * sizeof *inputs);
    for (int i = 0; i < (node->operation == OP_GATHER ? 1 : node->input_count); i++)
        rests[i] = inputs[i].rest ? (Strided){inputs[i].rest, .layout = inputs[i].layout}
                                  : (Strided){.data = &zero};
    Node move = *node;
    if (node->operation == OP_PAD)
        move.padding.value = 0;
    evaluate_node(&move, rests, rest, NULL);
}

static double reduced(Reduction reduction, const double *values, int64_t count) {
    double total = values[0];
    int64_t greatest = 0;
    for (int64_t i = 1; i < count; i++) {
        if (reduction != REDUCE_ARGMAX)
            total = map_evaluate(reduction_step(reduction), total, values[i], 0);
        else if (values[i] > values[greatest])
            greatest = i;
    }
    return reduction == REDUCE_ARGMAX ? (double)greatest : total;
}

/* Takes the lowest `bits` off each of `values`, or returns NULL once nothing is left of them. */
static float *take_digit(double *values, int64_t count, int bits) {
    g_autofree float *digit = g_new(float, count);
    bool any = false;
    for (int64_t i = 0; i < count; i++) {
        any |= values[i] != 0;
        digit[i] = (float)fmod(values[i], 1 << bits);
        values[i] = trunc(values[i] / (1 << bits));
    }
    return any ? g_steal_pointer(&digit) : NULL;
}

/* Digit by digit, each so short that its dot products are exact in floats. */
static void add_dot_products(const Node *node, double *image, double *weights, double *sums) {
    const Node *left = node->inputs[0], *right = node->inputs[1];
    int bits = MAX((FLOAT_BITS - (int)g_bit_storage((gulong)node_weight_columns(node))) / 2, 1);
    Node bare = *node;
    bare.product.bias = bare.product.gain = bare.product.offset = NULL;
    bare.product.low = -INFINITY;
    bare.product.high = INFINITY;
    g_autoptr(GPtrArray) weight_digits = g_ptr_array_new_with_free_func(g_free);
    for (float *digit; (digit = take_digit(weights, node_elements(right), bits));)
        g_ptr_array_add(weight_digits, digit);
    g_autofree float *dots = g_new(float, node_elements(node));
    float *digit;
    for (int place = 0; (digit = take_digit(image, node_elements(left), bits)); place++) {
        for (guint other = 0; other < weight_digits->len; other++) {
            Strided inputs[] = {{digit, .layout = view_dense(&left->shape)},
                                {weight_digits->pdata[other], .layout = view_dense(&right->shape)}};
            evaluate_product(&bare, inputs, dots);
            for (int64_t i = 0; i < node_elements(node); i++)
                sums[i] += ldexp(dots[i], (place + (int)other) * bits);
        }
        g_free(digit);
    }
}

static double finished_product(const Node *node, double sum, int64_t index) {
    const Product *product = &node->product;
    int64_t channel = index % product_channels(node);
    sum += product->bias ? product->bias[channel] : 0;
    sum *= product->gain ? product->gain[channel] : 1;
    sum += product->offset ? product->offset[channel] : 0;
    return fmin(fmax(sum, product->low), product->high);
}

static double exact_result(const Node *node, double *const *inputs, int64_t index) {
    int last = node->input_count - 1;
    if (node->operation == OP_MAP)
        return map_evaluate(node->function, inputs[0][index], inputs[MIN(1, last)][index],
                            inputs[last][index]);
    if (node->operation == OP_QUANTISE)
        return gpnpu_format_decode(&node->format,
                                   gpnpu_format_encode(&node->format, inputs[0][index]));
    int64_t count = node_elements(node->inputs[0]) / node_elements(node);
    return reduced(node->reduction, inputs[0] + index * count, count);
}

void evaluate_whole(const Node *node, const Strided *inputs, float *output, float *rest) {
    if (node_only_moves(node)) {
        move_rests(node, inputs, rest);
        return;
    }
    double *exact[MAP_MAX_ARITY] = {0};
    for (int i = 0; i < node->input_count; i++)
        exact[i] = exact_values(node->inputs[i], &inputs[i]);
    int64_t count = node_elements(node);
    g_autofree double *sums = node_is_product(node) ? g_new0(double, count) : NULL;
    g_assert(node->input_count > 0 && exact[0] && (exact[1] || !sums));
    if (sums)
        add_dot_products(node, exact[0], exact[1], sums);
    for (int64_t i = 0; i < count; i++) {
        double result = sums ? finished_product(node, sums[i], i) : exact_result(node, exact, i);
        output[i] = (float)result;
        rest[i] = isfinite(output[i]) ? (float)(result - output[i]) : 0;
    }
    for (int i = 0; i < node->input_count; i++)
        g_free(exact[i]);
}
