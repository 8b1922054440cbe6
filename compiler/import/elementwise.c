/* What works element by element, as maps. */
#include "compiler/import/elementwise.h"

#include <math.h>

enum { MAX_MULTIPLIED_POWER = 8 };

Value *value_affine(const Value *x, double gain, double offset) {
    return value_with(MAP_ADD, value_with(MAP_MUL, x, gain), offset);
}

/* `x` repeated to the shape that it would have in a map with `other`. */
static Value *spread_like(const Value *x, const Value *other) {
    GpnpuShape shape;
    return value_broadcast(x, shape_broadcast(&x->shape, &other->shape, &shape) ? &shape
                                                                                : &other->shape);
}

/* Exporters write "no bound" as infinity or as the greatest float. Neither has a place in a
 * fixed-point format, and no tensor comes near them. */
Value *value_limit(MapFunction function, const Value *x, const Value *bound) {
    float number;
    if (value_is_uniform(bound, &number) && (function == MAP_MIN ? number : -number) >= 1e30F)
        return spread_like(x, bound);
    return value_binary(function, x, bound);
}

Value *value_clamp(const Value *x, double low, double high) {
    Value *y = value_copy(x);
    if (!(low <= -1e30))
        y = value_binary(MAP_MAX, y, value_scalar(x->importer, x->type, low));
    return high >= 1e30 ? y : value_binary(MAP_MIN, y, value_scalar(x->importer, x->type, high));
}

/* 1 where a division that is cut towards 0, and leaves `rest`, is one above the floor. */
static Value *was_cut_upwards(const Value *rest, const Value *divisor) {
    Value *negative = value_with(MAP_LESS, rest, 0);
    float number;
    if (value_is_uniform(divisor, &number) && number > 0)
        return negative;
    Value *positive = value_binary(MAP_LESS, value_scalar(rest->importer, rest->type, 0), rest);
    return value_select(value_with(MAP_LESS, divisor, 0), positive, negative);
}

Value *value_floor_divide(const Value *x, const Value *y) {
    Value *quotient = value_binary(MAP_DIV, x, y);
    if (!value_is_integral(quotient))
        return value_unary(MAP_FLOOR, quotient);
    return value_binary(MAP_SUB, quotient, was_cut_upwards(value_binary(MAP_REMAINDER, x, y), y));
}

Value *value_modulo(const Value *x, const Value *y, bool floors) {
    if (!value_is_integral(x) || !value_is_integral(y)) {
        Value *times = value_unary(floors ? MAP_FLOOR : MAP_TRUNCATE, value_binary(MAP_DIV, x, y));
        return value_binary(MAP_SUB, x, value_multiply(times, y));
    }
    Value *rest = value_binary(MAP_REMAINDER, x, y);
    if (!floors || element_info(x->type)->low == 0)
        return rest;
    return value_add(rest, value_multiply(y, was_cut_upwards(rest, y)));
}

/* At run time a negative number that wraps into 32 unsigned bits or more is beyond int32. It is
 * still made, from parts that are not, so that the run reports it as it does any such value. */
static Value *wrap_negative(const Value *x) {
    Value *negative = value_cast(value_with(MAP_LESS, x, 0), x->type);
    Value *half = value_with(MAP_MUL, negative, INT32_MAX);
    Value *nearly = value_add(value_add(x, half), half);
    return value_add(nearly, value_with(MAP_MUL, negative, 2));
}

/* Integers wrap around, as they do in C. */
static Value *wrap(Value *x, bool may_be_negative) {
    const ElementInfo *info = element_info(x->type);
    if (!info->integral || x->type == ELEMENT_BOOL)
        return x;
    if (info->bits > (value_is_constant(x) ? 32 : 16))
        return info->low == 0 && may_be_negative && !value_is_constant(x) ? wrap_negative(x) : x;
    double period = ldexp(1, info->bits);
    Value *within = value_with(MAP_REMAINDER, value_cast(x, ELEMENT_INT64), period);
    within =
        value_with(MAP_REMAINDER, value_with(MAP_ADD, within, period - (double)info->low), period);
    return value_cast(value_with(MAP_ADD, within, (double)info->low), x->type);
}

static Value *round_to_half(const Value *x) {
    enum { PRECISION_BITS = 11, LEAST_EXPONENT = -13 };
    Value *exponent = value_with(MAP_MAX, value_unary(MAP_EXPONENT, x), LEAST_EXPONENT);
    Value *step = value_with(MAP_SUB, exponent, PRECISION_BITS);
    Value *steps = value_unary(MAP_ROUND, value_binary(MAP_LDEXP, x, value_unary(MAP_NEG, step)));
    return value_binary(MAP_LDEXP, steps, step);
}

Value *value_settle(const Value *x) {
    return x->awaits_rounding ? round_to_half(x) : value_copy(x);
}

Value *value_convert(const Value *x, ElementType type) {
    const ElementInfo *from = element_info(x->type);
    const ElementInfo *to = element_info(type);
    if (type == x->type)
        return value_copy(x);
    x = value_settle(x);
    /* ONNX leaves it open, and ONNX Runtime rounds these alone, with halves away from 0. */
    if (!from->integral && to->bits == 4)
        x = value_add(x, value_affine(value_cast(value_with(MAP_LESS, x, 0), x->type), -1, 0.5));
    Value *result = value_cast(x, type);
    result->awaits_rounding = type == ELEMENT_FLOAT16 && from->bits > 8;
    bool fits = from->integral && from->low >= to->low && from->high <= to->high;
    return fits ? result : wrap(result, from->low < 0);
}

Value *rewrite_unary(Call *call) {
    MapFunction function = (MapFunction)call->row->variant;
    Value *y = value_unary(function, call_input(call, 0));
    return function == MAP_NEG || function == MAP_ABS ? wrap(y, function == MAP_NEG) : y;
}

Value *rewrite_arithmetic(Call *call) {
    MapFunction function = (MapFunction)call->row->variant;
    Value *x = call_input(call, 0);
    Value *y = call_input(call, 1);
    /* The product of two uint16 may pass int32. That of their signed twins wraps to the same. */
    if (function == MAP_MUL && x->type == ELEMENT_UINT16) {
        Value *twin = value_convert(x, ELEMENT_INT16);
        return wrap(value_cast(value_multiply(twin, value_convert(y, ELEMENT_INT16)), x->type),
                    true);
    }
    return wrap(value_binary(function, x, y), function == MAP_SUB);
}

Value *rewrite_binary(Call *call) {
    return value_binary((MapFunction)call->row->variant, call_input(call, 0), call_input(call, 1));
}

Value *rewrite_variadic(Call *call) {
    MapFunction function = (MapFunction)call->row->variant;
    Value *result = call_input(call, 0);
    for (int index = 1; index < call->input_count; index++) {
        Value *next = call_input(call, index);
        if (function == MAP_ADD)
            result = value_add(result, next);
        else
            result = value_is_constant(result) ? value_limit(function, next, result)
                                               : value_limit(function, result, next);
    }
    return result;
}

Value *rewrite_order(Call *call) {
    int first = call->row->variant & SWAPPED;
    Value *less = value_binary(MAP_LESS, call_input(call, first), call_input(call, 1 - first));
    return call->row->variant & NEGATED ? value_not(less) : less;
}

Value *rewrite_not(Call *call) {
    return value_not(call_input(call, 0));
}

Value *rewrite_negated(Call *call) {
    return value_not(rewrite_binary(call));
}

Value *rewrite_where(Call *call) {
    return value_select(call_input(call, 0), call_input(call, 1), call_input(call, 2));
}

Value *rewrite_sign(Call *call) {
    Value *x = call_input(call, 0);
    Value *positive = value_with(MAP_LESS, value_unary(MAP_NEG, x), 0);
    return value_binary(MAP_SUB, value_cast(positive, x->type), value_with(MAP_LESS, x, 0));
}

static Value *whole_power(const Value *base, int exponent) {
    if (exponent == 1)
        return value_copy(base);
    Value *root = whole_power(base, exponent / 2);
    Value *square = value_multiply(root, root);
    return exponent % 2 ? value_multiply(square, base) : square;
}

Value *value_power(const Value *base, const Value *exponent) {
    float number = 0;
    float size = value_is_uniform(exponent, &number) ? fabsf(number) : 0;
    bool whole = size >= 1 && size <= MAX_MULTIPLIED_POWER && size == floorf(size);
    if (!whole && size != 0.5F)
        return value_cast(value_binary(MAP_POW, base, exponent), base->type);
    Value *power = whole ? whole_power(base, (int)size) : value_unary(MAP_SQRT, base);
    return spread_like(value_cast(number < 0 ? value_reciprocal(power) : power, base->type),
                       exponent);
}

Value *rewrite_pow(Call *call) {
    return value_power(call_input(call, 0), call_input(call, 1));
}

Value *rewrite_identity(Call *call) {
    return call_input(call, 0);
}

/* With a slope of at most 1 the leak is simply the greater of two lines. */
Value *value_leak(const Value *x, const Value *slope) {
    bool gentle = value_is_constant(slope);
    const float *slopes = gentle ? value_reals(slope) : NULL;
    for (int64_t index = 0; gentle && index < value_elements(slope); index++)
        gentle = slopes[index] >= 0 && slopes[index] <= 1;
    if (gentle)
        return value_binary(MAP_MAX, x, value_multiply(x, slope));
    Value *leaked = value_multiply(value_with(MAP_MIN, x, 0), slope);
    return value_add(value_with(MAP_MAX, x, 0), leaked);
}

Value *value_elu(const Value *x, double alpha) {
    Value *decay = value_unary(MAP_EXP, value_with(MAP_MIN, x, 0));
    Value *below = value_with(MAP_MUL, value_with(MAP_SUB, decay, 1), alpha);
    return value_add(value_with(MAP_MAX, x, 0), below);
}

Activation activation_default(ActivationKind kind) {
    switch (kind) {
    case ACTIVATION_LEAKY_RELU: return (Activation){kind, 0.01F, 0};
    case ACTIVATION_HARD_SIGMOID: return (Activation){kind, 0.2F, 0.5F};
    case ACTIVATION_SCALED_TANH: return (Activation){kind, 1, 1};
    case ACTIVATION_CLIP: return (Activation){kind, -INFINITY, INFINITY};
    default: return (Activation){kind, 1, 0};
    }
}

Value *value_activate(const Value *x, Activation activation) {
    float alpha = activation.alpha;
    float beta = activation.beta;
    switch (activation.kind) {
    case ACTIVATION_RELU: return value_with(MAP_MAX, x, 0);
    case ACTIVATION_TANH: return value_unary(MAP_TANH, x);
    case ACTIVATION_SIGMOID: return value_unary(MAP_SIGMOID, x);
    case ACTIVATION_SOFTPLUS: return value_unary(MAP_SOFTPLUS, x);
    case ACTIVATION_SOFTSIGN:
        return value_binary(MAP_DIV, x, value_with(MAP_ADD, value_unary(MAP_ABS, x), 1));
    case ACTIVATION_LEAKY_RELU:
        return value_leak(x, value_scalar(x->importer, ELEMENT_FLOAT, alpha));
    case ACTIVATION_THRESHOLDED_RELU:
        return value_multiply(x, value_with(MAP_LESS, value_unary(MAP_NEG, x), -alpha));
    case ACTIVATION_ELU: return value_elu(x, alpha);
    case ACTIVATION_SCALED_TANH:
        return value_with(MAP_MUL, value_unary(MAP_TANH, value_with(MAP_MUL, x, beta)), alpha);
    case ACTIVATION_HARD_SIGMOID: return value_clamp(value_affine(x, alpha, beta), 0, 1);
    case ACTIVATION_CLIP: return value_clamp(x, alpha, beta);
    default: return value_affine(x, alpha, beta);
    }
}

Value *rewrite_activation(Call *call) {
    Activation activation = activation_default((ActivationKind)call->row->variant);
    activation.alpha = call_real(call, "alpha", activation.alpha);
    activation.beta = call_real(call, "beta", activation.beta);
    return value_activate(call_input(call, 0), activation);
}

Value *rewrite_hard_swish(Call *call) {
    Value *x = call_input(call, 0);
    return value_multiply(x, value_clamp(value_affine(x, 1.0 / 6, 0.5), 0, 1));
}

Value *value_gelu(const Value *x, bool by_tanh) {
    double gain = sqrt(2 / G_PI);
    Value *step =
        by_tanh ? value_unary(MAP_TANH, value_multiply(x, value_affine(value_multiply(x, x),
                                                                       gain * 0.044715, gain)))
                : value_unary(MAP_ERF, value_with(MAP_MUL, x, 1 / G_SQRT2));
    return value_multiply(x, value_affine(step, 0.5, 0.5));
}

Value *value_swish(const Value *x, double gain) {
    return value_multiply(x, value_unary(MAP_SIGMOID, value_with(MAP_MUL, x, gain)));
}
