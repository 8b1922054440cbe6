/* Operators that work element by element. */
#include "compiler/import/reduce.h"
#include "compiler/import/tflite/rewrite.h"

#include <math.h>

static Value *rewrite_rectifier(Call *call) {
    return value_activate(call_input(call, 0), tflite_activation(call, call->row->variant));
}

static Value *rewrite_unit_rectifier(Call *call) {
    return value_clamp(call_input(call, 0), 0, 1);
}

static Value *rewrite_prelu(Call *call) {
    return value_leak(call_input(call, 0), call_input(call, 1));
}

static Value *rewrite_gelu(Call *call) {
    return value_gelu(call_input(call, 0), call_integer(call, "approximate", 0));
}

static Value *rewrite_square(Call *call) {
    return value_square(call_input(call, 0));
}

static Value *rewrite_squared_difference(Call *call) {
    return value_square(value_binary(MAP_SUB, call_input(call, 0), call_input(call, 1)));
}

static Value *rewrite_reciprocal_root(Call *call) {
    return value_reciprocal(value_unary(MAP_SQRT, call_input(call, 0)));
}

static Value *rewrite_floor_divide(Call *call) {
    return value_floor_divide(call_input(call, 0), call_input(call, 1));
}

static Value *rewrite_floor_modulo(Call *call) {
    return value_modulo(call_input(call, 0), call_input(call, 1), true);
}

/* Here a list of conditions chooses along the first axis. */
static Value *rewrite_select(Call *call) {
    Value *chosen = call_input(call, 1);
    return value_select(value_align(call_input(call, 0), 0, chosen->shape.rank), chosen,
                        call_input(call, 2));
}

/* The result's declaration does the rest. The input may be an int32 with a scale. */
static Value *rewrite_conversion(Call *call) {
    return value_cast(tflite_real_input(call, 0), ELEMENT_FLOAT);
}

/* The range is moved a little, so that 0 is one of its steps. */
static Value *rewrite_fake_quantise(Call *call) {
    int64_t bits = call_integer(call, "bits", 0);
    float least = call_real(call, "min", 0);
    float most = call_real(call, "max", 0);
    if (bits < 2 || bits > 16 || !(least < most) || call_integer(call, "narrow_range", 0))
        CALL_UNSUPPORTED(call, "it needs 2 to 16 bits, all their steps, and a range");
    float steps = (float)((1 << bits) - 1);
    float scale = (most - least) / steps;
    float zero_point = roundf(CLAMP(-least / scale, 0, steps));
    Value *x = value_clamp(call_input(call, 0), -zero_point * scale, (steps - zero_point) * scale);
    return value_with(MAP_MUL, value_unary(MAP_ROUND, value_with(MAP_MUL, x, 1 / scale)), scale);
}

const Operator tflite_elementwise_operators[] = {
    {"ABS", rewrite_unary, MAP_ABS, "", ""},
    {"ADD", rewrite_arithmetic, MAP_ADD, "fused:b", ""},
    {"ADD_N", rewrite_variadic, MAP_ADD, "", ""},
    {"CEIL", rewrite_unary, MAP_CEIL, "", ""},
    {"COS", rewrite_unary, MAP_COS, "", ""},
    {"DEQUANTIZE", rewrite_conversion, 0, "", ""},
    {"DIV", rewrite_arithmetic, MAP_DIV, "fused:b", ""},
    {"ELU", rewrite_activation, ACTIVATION_ELU, "", ""},
    {"EQUAL", rewrite_binary, MAP_EQUAL, "", ""},
    {"EXP", rewrite_unary, MAP_EXP, "", ""},
    {"FAKE_QUANT", rewrite_fake_quantise, 0, "min:f max:f bits narrow_range:b", ""},
    {"FLOOR", rewrite_unary, MAP_FLOOR, "", ""},
    {"FLOOR_DIV", rewrite_floor_divide, 0, "", ""},
    {"FLOOR_MOD", rewrite_floor_modulo, 0, "", ""},
    {"GELU", rewrite_gelu, 0, "approximate:b", ""},
    {"GREATER", rewrite_order, SWAPPED, "", ""},
    {"GREATER_EQUAL", rewrite_order, NEGATED, "", ""},
    {"HARD_SWISH", rewrite_hard_swish, 0, "", ""},
    {"LEAKY_RELU", rewrite_activation, ACTIVATION_LEAKY_RELU, "alpha:f", ""},
    {"LESS", rewrite_order, 0, "", ""},
    {"LESS_EQUAL", rewrite_order, SWAPPED | NEGATED, "", ""},
    {"LOG", rewrite_unary, MAP_LOG, "", ""},
    {"LOGICAL_AND", rewrite_binary, MAP_MIN, "", ""},
    {"LOGICAL_NOT", rewrite_not, 0, "", ""},
    {"LOGICAL_OR", rewrite_binary, MAP_MAX, "", ""},
    {"LOGISTIC", rewrite_activation, ACTIVATION_SIGMOID, "", ""},
    {"MAXIMUM", rewrite_variadic, MAP_MAX, "", ""},
    {"MINIMUM", rewrite_variadic, MAP_MIN, "", ""},
    {"MUL", rewrite_arithmetic, MAP_MUL, "fused:b", ""},
    {"NEG", rewrite_unary, MAP_NEG, "", ""},
    {"NOT_EQUAL", rewrite_negated, MAP_EQUAL, "", ""},
    {"POW", rewrite_pow, 0, "", ""},
    {"PRELU", rewrite_prelu, 0, "", ""},
    {"QUANTIZE", rewrite_conversion, 0, "", ""},
    {"RELU", rewrite_rectifier, FUSED_RELU, "", ""},
    {"RELU6", rewrite_rectifier, FUSED_RELU6, "", ""},
    {"RELU_0_TO_1", rewrite_unit_rectifier, 0, "", ""},
    {"RELU_N1_TO_1", rewrite_rectifier, FUSED_RELU_N1_TO_1, "", ""},
    {"ROUND", rewrite_unary, MAP_ROUND, "", ""},
    {"RSQRT", rewrite_reciprocal_root, 0, "", ""},
    {"SELECT", rewrite_select, 0, "", ""},
    {"SELECT_V2", rewrite_where, 0, "", ""},
    {"SIGN", rewrite_sign, 0, "", ""},
    {"SIN", rewrite_unary, MAP_SIN, "", ""},
    {"SQRT", rewrite_unary, MAP_SQRT, "", ""},
    {"SQUARE", rewrite_square, 0, "", ""},
    {"SQUARED_DIFFERENCE", rewrite_squared_difference, 0, "", ""},
    {"SUB", rewrite_arithmetic, MAP_SUB, "fused:b", ""},
    {"TANH", rewrite_activation, ACTIVATION_TANH, "", ""},
    {0},
};
