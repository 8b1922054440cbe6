/* Interval arithmetic over the graph. A tight bound takes the place of a measured range, and a
 * loose one shows where headroom would be wasted. Anything awkward is simply unbounded. */
#include "compiler/graph/bounds.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/view.h"

static const Interval UNBOUNDED = {-INFINITY, INFINITY};
enum { LEAST_EXPONENT = -127, GREATEST_EXPONENT = 127 };

static Bounds loose(Interval interval) {
    return (Bounds){interval, BOUND_LOOSE, BOUND_LOOSE};
}

static Bounds reached(Interval interval) {
    return (Bounds){interval, BOUND_REACHED, BOUND_REACHED};
}

static Bounds either(Bounds first, Bounds second) {
    return (Bounds){interval_union(first.interval, second.interval),
                    first.interval.low < second.interval.low ? first.low : second.low,
                    first.interval.high > second.interval.high ? first.high : second.high};
}

/* Of all the weights of a model, so it goes a few at a time, which the compiler vectorises. */
static Interval bounds_of_floats(const float *values, int64_t count) {
    enum { LANES = 8 };
    float lows[LANES], highs[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lows[lane] = highs[lane] = values[0];
    for (int64_t done = 0; done < count; done += LANES) {
        const float *next = values + MIN(done, count - LANES);
        for (int lane = 0; lane < LANES; lane++) {
            lows[lane] = MIN(next[lane], lows[lane]);
            highs[lane] = MAX(next[lane], highs[lane]);
        }
    }
    Interval bounds = {lows[0], highs[0]};
    for (int lane = 1; lane < LANES; lane++)
        bounds = interval_union(bounds, (Interval){lows[lane], highs[lane]});
    return bounds;
}

Interval bounds_of_constant(const Node *constant) {
    const int64_t many = 64;
    Interval bounds = {INFINITY, -INFINITY};
    if (!constant->rest && node_elements(constant) >= many) {
        Interval all = bounds_of_floats(constant->data, node_elements(constant));
        if (counts_as_finite((float)all.low) && counts_as_finite((float)all.high))
            return all;
    }
    for (int64_t i = node_elements(constant); i-- > 0;)
        if (counts_as_finite(constant->data[i]))
            bounds = interval_union(bounds,
                                    (Interval){node_value(constant, i), node_value(constant, i)});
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

bool node_takes_own_reduction(const Node *node, Reduction reduction) {
    const Node *spread = node->inputs[1], *reduce = node_base(spread);
    return reduce->operation == OP_REDUCE && reduce->reduction == reduction &&
           node_base(reduce->inputs[0]) == node_base(node->inputs[0]) &&
           node_spreads_reduction(spread, node->inputs[0]);
}

static Interval quotient_interval(const Node *node, Interval x, Interval y) {
    double peak = interval_peak(x);
    if (node->function == MAP_REMAINDER)
        peak = MIN(peak, MAX(interval_peak(y) - 1, 0));
    bool flips = node->function == MAP_QUOTIENT && y.low < 0;
    return (Interval){x.low < 0 || flips ? -peak : 0, x.high > 0 || flips ? peak : 0};
}

static Interval interval_of_map(const Node *node, Interval x, Interval y) {
    switch (node->function) {
    case MAP_ABS: return (Interval){MAX(0, MAX(x.low, -x.high)), interval_peak(x)};
    case MAP_SIN:
    case MAP_COS: return (Interval){-1, 1};
    case MAP_LESS:
    case MAP_EQUAL: return (Interval){0, 1};
    case MAP_EXPONENT: return (Interval){LEAST_EXPONENT, GREATEST_EXPONENT};
    case MAP_QUOTIENT:
    case MAP_REMAINDER: return quotient_interval(node, x, y);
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

static Bounds bounds_of_extreme(const Node *node, Bounds x, Bounds y) {
    Bounds result = {at_corners(node->function, x.interval, y.interval), BOUND_LOOSE, BOUND_LOOSE};
    if (node_is_constant(node->inputs[1]))
        y.low = y.high = BOUND_CLAMPED;
    result.low = result.interval.low == x.interval.low ? x.low : y.low;
    result.high = result.interval.high == x.interval.high ? x.high : y.high;
    return result;
}

static Bounds bounds_of_map(const Node *node, const Bounds *bounds) {
    const Node *second = node->inputs[MIN(1, node->input_count - 1)];
    Bounds x = bounds[node->inputs[0]->index], y = bounds[second->index];
    Interval interval = interval_of_map(node, x.interval, y.interval);
    float factor = 0;
    switch (node->function) {
    case MAP_TANH:
    case MAP_SIGMOID:
    case MAP_ERF:
    case MAP_SIN:
    case MAP_COS:
    case MAP_LESS:
    case MAP_EQUAL: return reached(interval);
    case MAP_COPY: return x;
    case MAP_NEG: return (Bounds){interval, x.high, x.low};
    case MAP_EXP: return (Bounds){interval, x.low, x.interval.high <= 0 ? x.high : BOUND_LOOSE};
    case MAP_ADD: return (Bounds){interval, MIN(x.low, y.low), MIN(x.high, y.high)};
    case MAP_SUB:
        if (node_takes_own_reduction(node, REDUCE_MAX))
            return (Bounds){{interval.low, 0}, BOUND_LOOSE, BOUND_REACHED};
        return (Bounds){interval, MIN(x.low, y.high), MIN(x.high, y.low)};
    case MAP_MUL:
        if (!node_is_uniform(second, &factor))
            return loose(interval);
        return (Bounds){interval, factor < 0 ? x.high : x.low, factor < 0 ? x.low : x.high};
    case MAP_DIV:
        return x.interval.low >= 0 && node_takes_own_reduction(node, REDUCE_SUM)
                   ? reached((Interval){0, 1})
                   : loose(interval);
    case MAP_MIN:
    case MAP_MAX: return bounds_of_extreme(node, x, y);
    case MAP_SELECT: return either(y, bounds[node->inputs[2]->index]);
    default: return loose(interval);
    }
}

/* Of a softmax: one of the terms is e^0. */
static bool sums_shifted_powers(const Node *sum) {
    const Node *powers = node_base(sum->inputs[0]);
    if (!node_is_map(powers, MAP_EXP) || !node_is_map(powers->inputs[0], MAP_SUB))
        return false;
    const Node *shifted = powers->inputs[0];
    return node_takes_own_reduction(shifted, REDUCE_MAX) &&
           node_elements(node_base(shifted->inputs[1])) == node_elements(sum);
}

static Bounds bounds_of_reduce(const Node *node, Bounds x) {
    double length = (double)node_elements(node->inputs[0]) / (double)node_elements(node);
    switch (node->reduction) {
    case REDUCE_SUM:
        return sums_shifted_powers(node) ? reached((Interval){1, length})
                                         : loose(interval_scale(x.interval, length));
    case REDUCE_ARGMAX: return reached((Interval){0, length - 1});
    case REDUCE_PRODUCT: return loose(UNBOUNDED);
    default: return x;
    }
}

static double greatest_dot(const Node *node, const Bounds *bounds) {
    double input = interval_peak(bounds[node->inputs[0]->index].interval);
    int64_t columns = node_weight_columns(node);
    if (node->inputs[1]->operation != OP_CONSTANT)
        return input * interval_peak(bounds[node->inputs[1]->index].interval) * (double)columns +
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

static Bounds bounds_of_product(const Node *node, const Bounds *bounds) {
    const Product *product = &node->product;
    double dot = greatest_dot(node, bounds);
    Interval combined = {-dot, dot};
    if (product->combination == COMBINE_SQUARES)
        combined = (Interval){0, (double)product->members * dot * dot};
    Interval result = {INFINITY, -INFINITY};
    for (int64_t c = node->shape.extents[node->shape.rank - 1]; c-- > 0;) {
        double gain = product->gain ? product->gain[c] : 1;
        double offset = product->offset ? product->offset[c] : 0;
        Interval scaled = at_corners(MAP_MUL, combined, (Interval){gain, gain});
        result = interval_union(result, (Interval){scaled.low + offset, scaled.high + offset});
    }
    return (Bounds){interval_clamp(result, (Interval){product->low, product->high}),
                    product->low > result.low ? BOUND_CLAMPED : BOUND_LOOSE,
                    product->high < result.high ? BOUND_CLAMPED : BOUND_LOOSE};
}

static Bounds bounds_of_mover(const Node *node, const Bounds *bounds) {
    Bounds result = bounds[node->inputs[0]->index];
    for (int i = 1; i < node->input_count && node->operation == OP_CONCAT; i++)
        result = either(result, bounds[node->inputs[i]->index]);
    if (node->operation == OP_PAD && counts_as_finite(node->padding.value))
        result = either(result, reached((Interval){node->padding.value, node->padding.value}));
    return result;
}

static Bounds bounds_of_node(const Node *node, const Bounds *bounds) {
    if (node->pinned && node->format.scale > 0)
        return node->format.type == GPNPU_I32 ? loose(format_interval(&node->format))
                                              : reached(format_interval(&node->format));
    if (node_only_moves(node))
        return bounds_of_mover(node, bounds);
    if (node_is_product(node))
        return bounds_of_product(node, bounds);
    switch (node->operation) {
    case OP_CONSTANT: return reached(bounds_of_constant(node));
    case OP_MAP:
        if (node->range[0] < node->range[1])
            return reached((Interval){node->range[0], node->range[1]});
        return bounds_of_map(node, bounds);
    case OP_REDUCE: return bounds_of_reduce(node, bounds[node->inputs[0]->index]);
    case OP_SUPPRESS: return reached((Interval){0, (double)node_elements(node->inputs[1])});
    case OP_RECURRENT:
        return node->recurrence.keeps_cell
                   ? loose(UNBOUNDED)
                   : either(reached((Interval){-1, 1}), bounds[node->inputs[2]->index]);
    default: return loose(UNBOUNDED);
    }
}

Bounds *bounds_of_graph(const Graph *graph) {
    Bounds *bounds = g_new0(Bounds, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph) {
        Bounds own = bounds_of_node(node, bounds);
        own = own.interval.low <= own.interval.high ? own : loose(UNBOUNDED);
        own.low = isfinite(own.interval.low) ? own.low : BOUND_LOOSE;
        own.high = isfinite(own.interval.high) ? own.high : BOUND_LOOSE;
        bounds[node->index] = own;
    }
    return bounds;
}
