/* Operators that work element by element, as maps. */
#include "compiler/import/onnx/rewrite.h"

#include <math.h>

static Value *rewrite_mean(Call *call) {
    Value *sum = rewrite_variadic(call);
    return value_with(MAP_MUL, sum, 1.0 / call->input_count);
}

static Value *rewrite_is_nan(Call *call) {
    Value *x = call_input(call, 0);
    return value_not(value_binary(MAP_EQUAL, x, x));
}

static Value *rewrite_reciprocal(Call *call) {
    return value_reciprocal(call_input(call, 0));
}

static Value *rewrite_mod(Call *call) {
    return value_modulo(call_input(call, 0), call_input(call, 1), !call_integer(call, "fmod", 0));
}

static Value *rewrite_clip(Call *call) {
    Value *x = value_clamp(call_input(call, 0), call_real(call, "min", -INFINITY),
                           call_real(call, "max", INFINITY));
    if (call_optional(call, 1))
        x = value_limit(MAP_MAX, x, call_input(call, 1));
    return call_optional(call, 2) ? value_limit(MAP_MIN, x, call_input(call, 2)) : x;
}

static Value *rewrite_cast(Call *call) {
    return value_convert(call_input(call, 0), call_type(call, "to", ELEMENT_UNDEFINED));
}

static Value *rewrite_cast_like(Call *call) {
    return value_convert(call_input(call, 0), call_input(call, 1)->type);
}

static Value *rewrite_dropout(Call *call) {
    Value *x = call_input(call, 0);
    if (call_optional(call, 2) && call_input_integer(call, 2) &&
        (!call_optional(call, 1) || call_input_real(call, 1) != 0))
        CALL_UNSUPPORTED(call, "in training mode it is random");
    call_set_output(call, 1, value_fill(call->importer, &x->shape, ELEMENT_BOOL, 1));
    return x;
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
        [ACTIVATION_CLIP] = "Clip",
    };
    for (int kind = 0; kind < ACTIVATION_COUNT; kind++)
        if (g_ascii_strcasecmp(names[kind], name) == 0)
            return (ActivationKind)kind;
    CALL_UNSUPPORTED(call, "the activation '%s' is not supported", name);
}

static Value *rewrite_prelu(Call *call) {
    Value *x = call_input(call, 0);
    Value *slope = call_input(call, 1);
    /* Before opset 7, a list of slopes had one for each channel. */
    return value_leak(x, call->opset < 7 && slope->shape.rank == 1
                             ? value_align(slope, 1, x->shape.rank)
                             : slope);
}

static Value *rewrite_selu(Call *call) {
    return value_with(MAP_MUL,
                      value_elu(call_input(call, 0), call_real(call, "alpha", 1.67326319F)),
                      call_real(call, "gamma", 1.05070102F));
}

static Value *rewrite_mish(Call *call) {
    Value *x = call_input(call, 0);
    return value_multiply(x, value_unary(MAP_TANH, value_unary(MAP_SOFTPLUS, x)));
}

static Value *rewrite_gelu(Call *call) {
    return value_gelu(call_input(call, 0),
                      call_choice(call, "approximate", CHOICES("none", "tanh")));
}

static Value *rewrite_celu(Call *call) {
    float alpha = call_real(call, "alpha", 1);
    Value *x = call_input(call, 0);
    Value *decay = value_unary(MAP_EXP, value_with(MAP_DIV, value_with(MAP_MIN, x, 0), alpha));
    Value *below = value_affine(decay, alpha, -alpha);
    return value_add(value_with(MAP_MAX, x, 0), below);
}

static Value *rewrite_swish(Call *call) {
    return value_swish(call_input(call, 0), call_real(call, "alpha", 1));
}

static Value *rewrite_shrink(Call *call) {
    Value *x = call_input(call, 0);
    float width = call_real(call, "lambd", 0.5F), bias = call_real(call, "bias", 0);
    Value *above = value_binary(MAP_LESS, value_scalar(call->importer, ELEMENT_FLOAT, width), x);
    Value *upper = value_with(MAP_SUB, x, bias), *lower = value_with(MAP_ADD, x, bias);
    Value *y = value_select(above, upper, value_scalar(call->importer, x->type, 0));
    return value_cast(value_select(value_with(MAP_LESS, x, -width), lower, y), x->type);
}

const Operator onnx_elementwise_operators[] = {
    {"Abs", rewrite_unary, MAP_ABS, "", ""},
    {"Add", rewrite_arithmetic, MAP_ADD, "", ""},
    {"And", rewrite_binary, MAP_MIN, "", ""},
    {"Cast", rewrite_cast, 0, "round_mode saturate to",
     "Not to strings, bfloat16 or 8-bit floats."},
    {"CastLike", rewrite_cast_like, 0, "round_mode saturate", ""},
    {"Ceil", rewrite_unary, MAP_CEIL, "", ""},
    {"Celu", rewrite_celu, 0, "alpha", ""},
    {"Clip", rewrite_clip, 0, "max min", ""},
    {"Cos", rewrite_unary, MAP_COS, "", ""},
    {"Div", rewrite_arithmetic, MAP_DIV, "", ""},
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
    {"Shrink", rewrite_shrink, 0, "bias lambd", ""},
    {"Sigmoid", rewrite_activation, ACTIVATION_SIGMOID, "", ""},
    {"Sign", rewrite_sign, 0, "", ""},
    {"Sin", rewrite_unary, MAP_SIN, "", ""},
    {"Softplus", rewrite_activation, ACTIVATION_SOFTPLUS, "", ""},
    {"Softsign", rewrite_activation, ACTIVATION_SOFTSIGN, "", ""},
    {"Sqrt", rewrite_unary, MAP_SQRT, "", ""},
    {"Sub", rewrite_arithmetic, MAP_SUB, "", ""},
    {"Sum", rewrite_variadic, MAP_ADD, "", ""},
    {"Swish", rewrite_swish, 0, "alpha", ""},
    {"Tanh", rewrite_activation, ACTIVATION_TANH, "", ""},
    {"ThresholdedRelu", rewrite_activation, ACTIVATION_THRESHOLDED_RELU, "alpha", ""},
    {"Where", rewrite_where, 0, "", ""},
    {"Xor", rewrite_negated, MAP_EQUAL, "", ""},
    {0},
};
