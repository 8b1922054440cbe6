/* Interval arithmetic over the graph. Calibration shows what a tensor usually holds, and formats
 * leave room above that; a bound shows where such room would be wasted. It need not be tight, so
 * anything awkward is simply unbounded. */
#include "compiler/quantise/bounds.h"

#include "compiler/graph/functions.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

static const Interval UNBOUNDED = {-INFINITY, INFINITY};
enum { LEAST_EXPONENT = -127, GREATEST_EXPONENT = 127 };

Interval bounds_of_constant(const Node *constant) {
    Interval bounds = {INFINITY, -INFINITY};
    for (int64_t i = node_elements(constant); i-- > 0;)
        if (counts_as_finite(constant->data[i]))
            bounds = interval_union(bounds, (Interval){constant->data[i], constant->data[i]});
    return bounds.low > bounds.high ? (Interval){0, 0} : bounds;
}

/* For a function that is monotonic in each argument. */
static Interval at_corners(MapFunction function, Interval x, Interval y) {
    Interval result = {INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double value =
            map_evaluate(function, corner & 1 ? x.high : x.low, corner & 2 ? y.high : y.low, 0);
        if (isnan(value))
            return UNBOUNDED;
        result = interval_union(result, (Interval){value, value});
    }
    return result;
}

static Interval magnitudes(Interval x) {
    return (Interval){MAX(0, MAX(x.low, -x.high)), interval_peak(x)};
}

static Interval bounds_of_map(const Node *node, const Interval *bounds) {
    Interval x = bounds[node->inputs[0]->index];
    Interval y = bounds[node->inputs[MIN(1, node->input_count - 1)]->index];
    switch (node->function) {
    case MAP_ABS: return magnitudes(x);
    case MAP_SIN:
    case MAP_COS: return (Interval){-1, 1};
    case MAP_LESS:
    case MAP_EQUAL: return (Interval){0, 1};
    case MAP_EXPONENT: return (Interval){LEAST_EXPONENT, GREATEST_EXPONENT};
    case MAP_SELECT: return interval_union(y, bounds[node->inputs[2]->index]);
    case MAP_QUOTIENT:
    case MAP_REMAINDER: {
        double peak = interval_peak(x);
        if (node->function == MAP_REMAINDER)
            peak = MIN(peak, MAX(interval_peak(y) - 1, 0));
        bool flips = node->function == MAP_QUOTIENT && y.low < 0;
        return (Interval){x.low < 0 || flips ? -peak : 0, x.high > 0 || flips ? peak : 0};
    }
    case MAP_SQRT:
    case MAP_LOG: x = interval_clamp(x, (Interval){0, INFINITY}); break;
    case MAP_MUL:
        if (node->inputs[0] == node->inputs[1])
            return (Interval){0, pow(interval_peak(x), 2)};
        break;
    case MAP_DIV:
        if (y.low <= 0 && y.high >= 0)
            return UNBOUNDED;
        break;
    case MAP_POW:
        if (x.low < 0)
            return UNBOUNDED;
        break;
    default: break;
    }
    return at_corners(node->function, x, y);
}

static Interval bounds_of_reduce(const Node *node, Interval x) {
    double length = (double)node_elements(node->inputs[0]) / (double)node_elements(node);
    switch (node->reduction) {
    case REDUCE_SUM: return (Interval){x.low * length, x.high * length};
    case REDUCE_ARGMAX: return (Interval){0, length - 1};
    case REDUCE_PRODUCT: return UNBOUNDED;
    default: return x;
    }
}

static double greatest_dot(const Node *node, const Interval *bounds) {
    double input = interval_peak(bounds[node->inputs[0]->index]);
    int64_t columns = node_weight_columns(node);
    if (!has_constant_weights(node))
        return input * interval_peak(bounds[node->inputs[1]->index]) * (double)columns +
               (node->product.bias ? INFINITY : 0);
    if (!isfinite(input))
        return INFINITY;
    double greatest = 0;
    for (int64_t row = node_weight_rows(node); row-- > 0;) {
        double sum = 0;
        for (int64_t k = 0; k < columns; k++)
            sum += fabsf(node->inputs[1]->data[row * columns + k]);
        double bias = node->product.bias ? node->product.bias[row % product_channels(node)] : 0;
        greatest = MAX(greatest, sum * input + fabs(bias));
    }
    return greatest;
}

static Interval bounds_of_product(const Node *node, const Interval *bounds) {
    const Product *product = &node->product;
    double dot = greatest_dot(node, bounds);
    Interval combined = {-dot, dot};
    if (is_sum_of_squares(node))
        combined = (Interval){0, (double)product->members * dot * dot};
    Interval result = {INFINITY, -INFINITY};
    for (int64_t c = node->shape.extents[node->shape.rank - 1]; c-- > 0;) {
        double gain = product->gain ? product->gain[c] : 1;
        double offset = product->offset ? product->offset[c] : 0;
        Interval scaled = at_corners(MAP_MUL, combined, (Interval){gain, gain});
        result = interval_union(result, (Interval){scaled.low + offset, scaled.high + offset});
    }
    return interval_clamp(result, (Interval){product->low, product->high});
}

static Interval bounds_of_mover(const Node *node, const Interval *bounds) {
    Interval result = bounds[node->inputs[0]->index];
    for (int i = 1; i < node->input_count && node->operation == OP_CONCAT; i++)
        result = interval_union(result, bounds[node->inputs[i]->index]);
    if (node->operation == OP_PAD && counts_as_finite(node->padding.value))
        result = interval_union(result, (Interval){node->padding.value, node->padding.value});
    return result;
}

static Interval bounds_of_node(const Node *node, const Interval *bounds, Calibration *calibration) {
    if (has_pinned_scale(node))
        return format_interval(&node->format);
    if (node_only_moves(node))
        return bounds_of_mover(node, bounds);
    if (node_is_product(node))
        return bounds_of_product(node, bounds);
    Interval unit = {-1, 1};
    switch (node->operation) {
    case OP_INPUT:
        return calibration_entry(calibration, node->name)->grid == PCM_STEP ? unit : UNBOUNDED;
    case OP_CONSTANT: return bounds_of_constant(node);
    case OP_MAP:
        if (node->range[0] < node->range[1])
            return (Interval){node->range[0], node->range[1]};
        return bounds_of_map(node, bounds);
    case OP_REDUCE: return bounds_of_reduce(node, bounds[node->inputs[0]->index]);
    case OP_RECURRENT:
        return node->recurrence.keeps_cell ? UNBOUNDED
                                           : interval_union(unit, bounds[node->inputs[2]->index]);
    default: return UNBOUNDED;
    }
}

Interval *bounds_of_graph(const Graph *graph, Calibration *calibration) {
    Interval *bounds = g_new0(Interval, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph) {
        Interval own = bounds_of_node(node, bounds, calibration);
        bounds[node->index] = own.low <= own.high ? own : UNBOUNDED;
    }
    return bounds;
}
