/* Reductions that take more than one primitive, and what is built around one. */
#include "compiler/import/reduce.h"

#include "compiler/graph/functions.h"
#include "compiler/import/window.h"

Value *value_square(const Value *x) {
    return value_multiply(x, x);
}

static Value *sum(const Value *x, unsigned axes) {
    return value_reduce(REDUCE_SUM, x, axes);
}

Value *value_summarise(int kind, const Value *x, unsigned axes) {
    switch (kind) {
    case MEAN: return value_mean(x, axes);
    case L1: return sum(value_unary(MAP_ABS, x), axes);
    case L2: return value_unary(MAP_SQRT, sum(value_square(x), axes));
    case SUM_SQUARE: return sum(value_square(x), axes);
    case LOG_SUM: return value_unary(MAP_LOG, sum(x, axes));
    case LOG_SUM_EXP: {
        Value *greatest = value_reduce(REDUCE_MAX, x, axes);
        Value *powers = value_unary(MAP_EXP, value_binary(MAP_SUB, x, greatest));
        return value_add(value_unary(MAP_LOG, sum(powers, axes)), greatest);
    }
    default: return value_reduce((Reduction)kind, x, axes);
    }
}

Value *value_drop_axes(const Value *x, unsigned axes) {
    GpnpuShape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(axes >> axis & 1))
            importer_append_axis(x->importer, &shape, x->shape.extents[axis]);
    return value_reshape(x, &shape);
}

Value *value_reverse_order(const Value *x) {
    /* The least int32 has no negative. */
    return value_is_integral(x)
               ? value_binary(MAP_SUB, value_scalar(x->importer, ELEMENT_INT64, -1), x)
               : value_unary(MAP_NEG, x);
}

Value *value_find(Reduction extreme, const Value *x, int axis, bool from_end) {
    int64_t extent = x->shape.extents[axis];
    if (extreme == REDUCE_MIN)
        x = value_reverse_order(x);
    if (from_end)
        x = value_slice(x, axis, extent - 1, extent, -1);
    Value *found = value_reduce(REDUCE_ARGMAX, x, 1U << axis);
    return from_end ? value_with(MAP_ADD, value_unary(MAP_NEG, found), (double)extent - 1) : found;
}

/* Moves the elements `distance` places up an axis, or down it, with zeros behind them. */
static Value *shift(const Value *x, int axis, int64_t distance, Reduction reduction) {
    int64_t before[GPNPU_MAX_RANK] = {0};
    int64_t after[GPNPU_MAX_RANK] = {0};
    before[axis] = distance;
    after[axis] = -distance;
    return value_pad(x, before, after, reduction_identity(reduction));
}

/* Each round doubles how many elements a total holds. */
Value *rewrite_running_total(Call *call) {
    Reduction reduction = (Reduction)call->row->variant;
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_input_integer(call, 1), x->shape.rank);
    int64_t direction = call_integer(call, "reverse", 0) ? -1 : 1;
    if (call_integer(call, "exclusive", 0))
        x = shift(x, axis, direction, reduction);
    for (int64_t held = 1; held < x->shape.extents[axis]; held *= 2)
        x = value_binary(reduction_step(reduction), x, shift(x, axis, direction * held, reduction));
    return x;
}

Value *value_softmax(const Value *x, unsigned axes, bool logarithmic) {
    Value *shifted = value_binary(MAP_SUB, x, value_reduce(REDUCE_MAX, x, axes));
    Value *powers = value_unary(MAP_EXP, shifted);
    Value *total = sum(powers, axes);
    return logarithmic ? value_binary(MAP_SUB, shifted, value_unary(MAP_LOG, total))
                       : value_binary(MAP_DIV, powers, total);
}

Value *value_unit_length(int norm, const Value *x, int axis, double least_length) {
    Value *length = value_summarise(norm, x, 1U << axis);
    return value_binary(MAP_DIV, x, value_with(MAP_MAX, length, least_length));
}

Value *value_root_mean_square(const Value *x, unsigned axes, double epsilon) {
    return value_unary(MAP_SQRT, value_with(MAP_ADD, value_mean(value_square(x), axes), epsilon));
}

Statistics value_standardise(const Value *x, unsigned axes, double epsilon) {
    Statistics statistics = {.mean = value_mean(x, axes)};
    Value *centred = value_binary(MAP_SUB, x, statistics.mean);
    statistics.variance = value_mean(value_square(centred), axes);
    statistics.deviation = value_unary(MAP_SQRT, value_with(MAP_ADD, statistics.variance, epsilon));
    statistics.normalised = value_binary(MAP_DIV, centred, statistics.deviation);
    return statistics;
}

Value *value_normalise_response(const Value *x, int axis, Response response) {
    Window window = {.rank = 1,
                     .kernel = {response.before + 1 + response.after},
                     .stride = {1},
                     .dilation = {1},
                     .before = {response.before},
                     .after = {response.after},
                     .output = {x->shape.extents[axis]}};
    Value *squares = value_reshape(value_square(x), SHAPE(value_span(x, 0, axis), window.output[0],
                                                          value_span(x, axis + 1, x->shape.rank)));
    Value *sums = value_reshape(window_pool(&window, REDUCE_SUM, squares), &x->shape);
    Value *base = value_with(MAP_ADD, value_with(MAP_MUL, sums, response.gain), response.offset);
    return value_multiply(x, value_with(MAP_POW, base, -response.power));
}
