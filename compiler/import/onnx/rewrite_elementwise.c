/* Operators that work element by element, as maps. */
#include "compiler/import/onnx/rewrite.h"

#include <math.h>

enum { MAX_MULTIPLIED_POWER = 8 };

static Value *affine(const Value *x, double gain, double offset) {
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
static Value *limit(MapFunction function, const Value *x, const Value *bound) {
    float number;
    if (value_is_uniform(bound, &number) && (function == MAP_MIN ? number : -number) >= 1e30F)
        return spread_like(x, bound);
    return value_binary(function, x, bound);
}

Value *rewrite_clamp(const Value *x, double low, double high) {
    x = limit(MAP_MAX, x, value_scalar(x->importer, x->type, low));
    return limit(MAP_MIN, x, value_scalar(x->importer, x->type, high));
}

/* Integers of up to 16 bits wrap around, as they do in C. */
static Value *wrap(Value *x) {
    const ElementInfo *info = element_info(x->type);
    if (!info->integral || info->bits > 16 || x->type == ELEMENT_BOOL)
        return x;
    double period = ldexp(1, info->bits);
    Value *real = value_cast(x, ELEMENT_FLOAT);
    Value *turns =
        value_unary(MAP_FLOOR, affine(real, 1 / period, (0.5 - (double)info->low) / period));
    return value_cast(value_add(real, value_with(MAP_MUL, turns, -period)), x->type);
}

static Value *rewrite_unary(Call *call) {
    return value_unary((MapFunction)call->row->variant, call_input(call, 0));
}

static Value *rewrite_arithmetic(Call *call) {
    return wrap(
        value_binary((MapFunction)call->row->variant, call_input(call, 0), call_input(call, 1)));
}

static Value *rewrite_binary(Call *call) {
    return value_binary((MapFunction)call->row->variant, call_input(call, 0), call_input(call, 1));
}

static Value *rewrite_variadic(Call *call) {
    MapFunction function = (MapFunction)call->row->variant;
    Value *result = call_input(call, 0);
    for (int index = 1; index < call->input_count; index++) {
        Value *next = call_input(call, index);
        if (function == MAP_ADD)
            result = value_add(result, next);
        else
            result = value_is_constant(result) ? limit(function, next, result)
                                               : limit(function, result, next);
    }
    return result;
}

static Value *rewrite_mean(Call *call) {
    Value *sum = rewrite_variadic(call);
    return value_with(MAP_MUL, sum, 1.0 / call->input_count);
}

/* How a comparison is made from "less". */
enum { SWAPPED = 1, NEGATED = 2 };

static Value *rewrite_order(Call *call) {
    int first = call->row->variant & SWAPPED;
    Value *less = value_binary(MAP_LESS, call_input(call, first), call_input(call, 1 - first));
    return call->row->variant & NEGATED ? value_not(less) : less;
}

static Value *rewrite_not(Call *call) {
    return value_not(call_input(call, 0));
}

static Value *rewrite_xor(Call *call) {
    return value_not(rewrite_binary(call));
}

static Value *rewrite_is_nan(Call *call) {
    Value *x = call_input(call, 0);
    return value_not(value_binary(MAP_EQUAL, x, x));
}

static Value *rewrite_where(Call *call) {
    return value_select(call_input(call, 0), call_input(call, 1), call_input(call, 2));
}

static Value *rewrite_reciprocal(Call *call) {
    return value_reciprocal(call_input(call, 0));
}

static Value *rewrite_sign(Call *call) {
    Value *x = call_input(call, 0);
    Value *positive = value_with(MAP_LESS, value_unary(MAP_NEG, x), 0);
    return value_binary(MAP_SUB, value_cast(positive, x->type), value_with(MAP_LESS, x, 0));
}

static Value *rewrite_mod(Call *call) {
    Value *x = call_input(call, 0);
    Value *y = call_input(call, 1);
    Value *quotient = value_binary(MAP_DIV, x, y);
    if (!value_is_integral(quotient))
        quotient = value_unary(MAP_TRUNCATE, quotient);
    Value *rest = value_binary(MAP_SUB, x, value_multiply(quotient, y));
    if (call_integer(call, "fmod", 0))
        return rest;
    return value_add(rest, value_multiply(y, value_with(MAP_LESS, value_multiply(rest, y), 0)));
}

static Value *whole_power(const Value *base, int exponent) {
    if (exponent == 1)
        return value_copy(base);
    Value *root = whole_power(base, exponent / 2);
    Value *square = value_multiply(root, root);
    return exponent % 2 ? value_multiply(square, base) : square;
}

static Value *rewrite_pow(Call *call) {
    Value *base = call_input(call, 0);
    Value *exponent = call_input(call, 1);
    float number = 0;
    float size = value_is_uniform(exponent, &number) ? fabsf(number) : 0;
    bool whole = size >= 1 && size <= MAX_MULTIPLIED_POWER && size == floorf(size);
    if (!whole && size != 0.5F)
        return value_cast(value_binary(MAP_POW, base, exponent), base->type);
    Value *power = whole ? whole_power(base, (int)size) : value_unary(MAP_SQRT, base);
    return spread_like(value_cast(number < 0 ? value_reciprocal(power) : power, base->type),
                       exponent);
}

static Value *rewrite_clip(Call *call) {
    Value *x = rewrite_clamp(call_input(call, 0), call_real(call, "min", -INFINITY),
                             call_real(call, "max", INFINITY));
    if (call_optional(call, 1))
        x = limit(MAP_MAX, x, call_input(call, 1));
    return call_optional(call, 2) ? limit(MAP_MIN, x, call_input(call, 2)) : x;
}

static Value *cast(const Value *x, ElementType type) {
    const ElementInfo *from = element_info(x->type);
    const ElementInfo *to = element_info(type);
    Value *result = value_cast(x, type);
    return from->integral && (from->low < to->low || from->high > to->high) ? wrap(result) : result;
}

static Value *rewrite_cast(Call *call) {
    return cast(call_input(call, 0), call_type(call, "to", ELEMENT_UNDEFINED));
}

static Value *rewrite_cast_like(Call *call) {
    return cast(call_input(call, 0), call_input(call, 1)->type);
}

static Value *rewrite_identity(Call *call) {
    return call_input(call, 0);
}

static Value *rewrite_dropout(Call *call) {
    Value *x = call_input(call, 0);
    if (call_optional(call, 2) && call_input_integer(call, 2) &&
        (!call_optional(call, 1) || call_input_real(call, 1) != 0))
        CALL_UNSUPPORTED(call, "in training mode it is random");
    call_set_output(call, 1, value_fill(call->importer, &x->shape, ELEMENT_BOOL, 1));
    return x;
}

/* With a slope of at most 1 the leak is simply the greater of two lines. */
static Value *leak(const Value *x, const Value *slope) {
    bool gentle = value_is_constant(slope);
    const float *slopes = gentle ? value_reals(slope) : NULL;
    for (int64_t index = 0; gentle && index < value_elements(slope); index++)
        gentle = slopes[index] >= 0 && slopes[index] <= 1;
    if (gentle)
        return value_binary(MAP_MAX, x, value_multiply(x, slope));
    Value *leaked = value_multiply(value_with(MAP_MIN, x, 0), slope);
    return value_add(value_with(MAP_MAX, x, 0), leaked);
}

static Value *elu(const Value *x, double alpha) {
    Value *decay = value_unary(MAP_EXP, value_with(MAP_MIN, x, 0));
    Value *below = value_with(MAP_MUL, value_with(MAP_SUB, decay, 1), alpha);
    return value_add(value_with(MAP_MAX, x, 0), below);
}

ActivationKind rewrite_activation_named(const Call *call, const char *name) {
    static const char *const names[ACTIVATION_COUNT] = {
        [ACTIVATION_RELU] = "Relu",
        [ACTIVATION_TANH] = "Tanh",
        [ACTIVATION_SIGMOID] = "Sigmoid",
        [ACTIVATION_SOFTSIGN] = "Softsign",
        [ACTIVATION_SOFTPLUS] = "Softplus",
        [ACTIVATION_LEAKY_RELU] = "LeakyRelu",
        [ACTIVATION_THRESHOLDED_RELU] = "ThresholdedRelu",
        [ACTIVATION_ELU] = "Elu",
        [ACTIVATION_AFFINE] = "Affine",
        [ACTIVATION_SCALED_TANH] = "ScaledTanh",
        [ACTIVATION_HARD_SIGMOID] = "HardSigmoid",
    };
    for (int kind = 0; kind < ACTIVATION_COUNT; kind++)
        if (g_ascii_strcasecmp(names[kind], name) == 0)
            return (ActivationKind)kind;
    CALL_UNSUPPORTED(call, "the activation '%s' is not supported", name);
}

Activation rewrite_default_activation(ActivationKind kind) {
    switch (kind) {
    case ACTIVATION_LEAKY_RELU: return (Activation){kind, 0.01F, 0};
    case ACTIVATION_HARD_SIGMOID: return (Activation){kind, 0.2F, 0.5F};
    case ACTIVATION_SCALED_TANH: return (Activation){kind, 1, 1};
    default: return (Activation){kind, 1, 0};
    }
}

Value *rewrite_activate(const Value *x, Activation activation) {
    float alpha = activation.alpha;
    float beta = activation.beta;
    switch (activation.kind) {
    case ACTIVATION_RELU: return value_with(MAP_MAX, x, 0);
    case ACTIVATION_TANH: return value_unary(MAP_TANH, x);
    case ACTIVATION_SIGMOID: return value_unary(MAP_SIGMOID, x);
    case ACTIVATION_SOFTPLUS: return value_unary(MAP_SOFTPLUS, x);
    case ACTIVATION_SOFTSIGN:
        return value_binary(MAP_DIV, x, value_with(MAP_ADD, value_unary(MAP_ABS, x), 1));
    case ACTIVATION_LEAKY_RELU: return leak(x, value_scalar(x->importer, ELEMENT_FLOAT, alpha));
    case ACTIVATION_THRESHOLDED_RELU:
        return value_multiply(x, value_with(MAP_LESS, value_unary(MAP_NEG, x), -alpha));
    case ACTIVATION_ELU: return elu(x, alpha);
    case ACTIVATION_SCALED_TANH:
        return value_with(MAP_MUL, value_unary(MAP_TANH, value_with(MAP_MUL, x, beta)), alpha);
    case ACTIVATION_HARD_SIGMOID: return rewrite_clamp(affine(x, alpha, beta), 0, 1);
    default: return affine(x, alpha, beta);
    }
}

static Value *rewrite_activation(Call *call) {
    Activation activation = rewrite_default_activation((ActivationKind)call->row->variant);
    activation.alpha = call_real(call, "alpha", activation.alpha);
    activation.beta = call_real(call, "beta", activation.beta);
    return rewrite_activate(call_input(call, 0), activation);
}

static Value *rewrite_prelu(Call *call) {
    Value *x = call_input(call, 0);
    Value *slope = call_input(call, 1);
    /* Before opset 7, a list of slopes had one for each channel. */
    return leak(x, call->opset < 7 && slope->shape.rank == 1 ? value_align(slope, 1, x->shape.rank)
                                                             : slope);
}

static Value *rewrite_selu(Call *call) {
    return value_with(MAP_MUL, elu(call_input(call, 0), call_real(call, "alpha", 1.67326319F)),
                      call_real(call, "gamma", 1.05070102F));
}

static Value *rewrite_hard_swish(Call *call) {
    Value *x = call_input(call, 0);
    return value_multiply(x, rewrite_clamp(affine(x, 1.0 / 6, 0.5), 0, 1));
}

static Value *rewrite_mish(Call *call) {
    Value *x = call_input(call, 0);
    return value_multiply(x, value_unary(MAP_TANH, value_unary(MAP_SOFTPLUS, x)));
}

static Value *rewrite_gelu(Call *call) {
    Value *x = call_input(call, 0);
    double gain = sqrt(2 / G_PI);
    Value *step =
        call_choice(call, "approximate", CHOICES("none", "tanh"))
            ? value_unary(MAP_TANH,
                          value_multiply(x, affine(value_multiply(x, x), gain * 0.044715, gain)))
            : value_unary(MAP_ERF, value_with(MAP_MUL, x, 1 / G_SQRT2));
    return value_multiply(x, affine(step, 0.5, 0.5));
}

const Operator onnx_elementwise_operators[] = {
    {"Abs", rewrite_unary, MAP_ABS, "", ""},
    {"Add", rewrite_arithmetic, MAP_ADD, "", ""},
    {"And", rewrite_binary, MAP_MIN, "", ""},
    {"Cast", rewrite_cast, 0, "saturate to",
     "Not to strings, bfloat16 or 8-bit floats. A cast to float16 does not round."},
    {"CastLike", rewrite_cast_like, 0, "saturate", ""},
    {"Ceil", rewrite_unary, MAP_CEIL, "", ""},
    {"Clip", rewrite_clip, 0, "max min", ""},
    {"Cos", rewrite_unary, MAP_COS, "", ""},
    {"Div", rewrite_binary, MAP_DIV, "", ""},
    {"Dropout", rewrite_dropout, 0, "is_test ratio seed", "Refused where it would be random."},
    {"Elu", rewrite_activation, ACTIVATION_ELU, "alpha", ""},
    {"Equal", rewrite_binary, MAP_EQUAL, "", ""},
    {"Erf", rewrite_unary, MAP_ERF, "", ""},
    {"Exp", rewrite_unary, MAP_EXP, "", ""},
    {"Floor", rewrite_unary, MAP_FLOOR, "", ""},
    {"Gelu", rewrite_gelu, 0, "approximate", ""},
    {"Greater", rewrite_order, SWAPPED, "", ""},
    {"GreaterOrEqual", rewrite_order, NEGATED, "", ""},
    {"HardSigmoid", rewrite_activation, ACTIVATION_HARD_SIGMOID, "alpha beta", ""},
    {"HardSwish", rewrite_hard_swish, 0, "", ""},
    {"Identity", rewrite_identity, 0, "", ""},
    {"IsNaN", rewrite_is_nan, 0, "", "Never true on the device, which has no NaN."},
    {"LeakyRelu", rewrite_activation, ACTIVATION_LEAKY_RELU, "alpha", ""},
    {"Less", rewrite_order, 0, "", ""},
    {"LessOrEqual", rewrite_order, SWAPPED | NEGATED, "", ""},
    {"Log", rewrite_unary, MAP_LOG, "", ""},
    {"Max", rewrite_variadic, MAP_MAX, "", ""},
    {"Mean", rewrite_mean, MAP_ADD, "", ""},
    {"Min", rewrite_variadic, MAP_MIN, "", ""},
    {"Mish", rewrite_mish, 0, "", ""},
    {"Mod", rewrite_mod, 0, "fmod", ""},
    {"Mul", rewrite_arithmetic, MAP_MUL, "", ""},
    {"Neg", rewrite_unary, MAP_NEG, "", ""},
    {"Not", rewrite_not, 0, "", ""},
    {"Or", rewrite_binary, MAP_MAX, "", ""},
    {"Pow", rewrite_pow, 0, "", ""},
    {"PRelu", rewrite_prelu, 0, "", ""},
    {"Reciprocal", rewrite_reciprocal, 0, "", ""},
    {"Relu", rewrite_activation, ACTIVATION_RELU, "", ""},
    {"Round", rewrite_unary, MAP_ROUND, "", ""},
    {"Selu", rewrite_selu, 0, "alpha gamma", ""},
    {"Sigmoid", rewrite_activation, ACTIVATION_SIGMOID, "", ""},
    {"Sign", rewrite_sign, 0, "", ""},
    {"Sin", rewrite_unary, MAP_SIN, "", ""},
    {"Softplus", rewrite_activation, ACTIVATION_SOFTPLUS, "", ""},
    {"Softsign", rewrite_activation, ACTIVATION_SOFTSIGN, "", ""},
    {"Sqrt", rewrite_unary, MAP_SQRT, "", ""},
    {"Sub", rewrite_arithmetic, MAP_SUB, "", ""},
    {"Sum", rewrite_variadic, MAP_ADD, "", ""},
    {"Tanh", rewrite_activation, ACTIVATION_TANH, "", ""},
    {"ThresholdedRelu", rewrite_activation, ACTIVATION_THRESHOLDED_RELU, "alpha", ""},
    {"Where", rewrite_where, 0, "", ""},
    {"Xor", rewrite_xor, MAP_EQUAL, "", ""},
    {0},
};
