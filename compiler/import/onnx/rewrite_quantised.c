/* Operators of models that are quantised already. */
#include "compiler/import/onnx/rewrite.h"

static Value *line_up(const Call *call, Value *parameter, const Value *x, int64_t axis) {
    return scaling_line_up(call, parameter, x, axis, call_integer(call, "block_size", 0));
}

/* From the inputs at two positions. A scale at NO_INPUT is 1, and a missing zero point 0. */
static Scaling scaling_at(const Call *call, int scale, int zero_point, const Value *x,
                          int64_t axis) {
    Scaling scaling = {value_scalar(call->importer, ELEMENT_FLOAT, 1),
                       value_scalar(call->importer, ELEMENT_FLOAT, 0)};
    if (scale != NO_INPUT)
        scaling.scale = line_up(call, value_cast(call_input(call, scale), ELEMENT_FLOAT), x, axis);
    if (call_optional(call, zero_point))
        scaling.zero_point =
            line_up(call, value_cast(call_input(call, zero_point), ELEMENT_FLOAT), x, axis);
    return scaling;
}

/* The input at `index`, with its scale and zero point right behind it. */
static Value *real_input(const Call *call, int index, int64_t axis) {
    Value *x = call_input(call, index);
    return value_dequantise(x, scaling_at(call, index + 1, index + 2, x, axis));
}

/* Quantises by the scale at `index` and the zero point behind it, whose type wins over `type`. */
static Value *quantised_output(const Call *call, const Value *y, int index, int64_t axis,
                               ElementType type) {
    const Value *zero_point = call_optional(call, index + 1);
    return value_quantise(y, scaling_at(call, index, index + 1, y, axis),
                          zero_point ? zero_point->type : type);
}

static Value *rewrite_quantise(Call *call) {
    return quantised_output(call, call_input(call, 0), 1, call_integer(call, "axis", 1),
                            call_type(call, "output_dtype", ELEMENT_UINT8));
}

static Value *rewrite_dequantise(Call *call) {
    return real_input(call, 0, call_integer(call, "axis", 1));
}

static Value *rewrite_dynamic_quantise(Call *call) {
    Value *x = call_input(call, 0);
    unsigned axes = axis_range(0, x->shape.rank);
    Value *low =
        value_with(MAP_MIN, value_reshape(value_reduce(REDUCE_MIN, x, axes), SHAPE_SCALAR), 0);
    Value *high =
        value_with(MAP_MAX, value_reshape(value_reduce(REDUCE_MAX, x, axes), SHAPE_SCALAR), 0);
    Value *spread = value_binary(MAP_SUB, high, low);
    Value *scale =
        value_add(value_with(MAP_DIV, spread, UINT8_MAX), value_with(MAP_EQUAL, spread, 0));
    Value *zero_point =
        value_unary(MAP_ROUND, value_binary(MAP_DIV, value_unary(MAP_NEG, low), scale));
    call_set_output(call, 1, scale);
    call_set_output(call, 2, value_cast(zero_point, ELEMENT_UINT8));
    return value_quantise(x, (Scaling){scale, zero_point}, ELEMENT_UINT8);
}

/* An integer bias counts in the product of the scales, which are the second and fifth inputs. */
static Value *real_bias(const Call *call, int index) {
    if (!call_optional(call, index))
        return NULL;
    return value_multiply(value_cast(call_input(call, index), ELEMENT_FLOAT),
                          value_multiply(call_input(call, 1), call_input(call, 4)));
}

static Value *rewrite_linear_conv(Call *call) {
    Value *y =
        rewrite_conv_of(call, real_input(call, 0, 1), real_input(call, 3, 0), real_bias(call, 8));
    return quantised_output(call, y, 6, 1, ELEMENT_UINT8);
}

static Value *rewrite_linear_matmul(Call *call) {
    Value *y = value_matmul(real_input(call, 0, -2), real_input(call, 3, -1));
    return quantised_output(call, y, 6, -2, ELEMENT_UINT8);
}

/* An operand of an integer product, less its zero point, which comes two inputs later. */
static Value *centred_input(const Call *call, int index, int64_t axis) {
    Value *x = call_input(call, index);
    return value_dequantise(x, scaling_at(call, NO_INPUT, index + 2, x, axis));
}

static Value *rewrite_integer_conv(Call *call) {
    return value_cast(
        rewrite_conv_of(call, centred_input(call, 0, 1), centred_input(call, 1, 0), NULL),
        ELEMENT_INT32);
}

static Value *rewrite_integer_matmul(Call *call) {
    return value_cast(value_matmul(centred_input(call, 0, -2), centred_input(call, 1, -1)),
                      ELEMENT_INT32);
}

const Operator onnx_quantised_operators[] = {
    {"ConvInteger", rewrite_integer_conv, 0, WINDOW_ATTRIBUTES " group", ""},
    {"DequantizeLinear", rewrite_dequantise, 0, "axis block_size output_dtype",
     "From integers only."},
    {"DynamicQuantizeLinear", rewrite_dynamic_quantise, 0, "",
     "Needs calibration, as a float model does."},
    {"MatMulInteger", rewrite_integer_matmul, 0, "", ""},
    {"QLinearConv", rewrite_linear_conv, 0, WINDOW_ATTRIBUTES " group", ""},
    {"QLinearMatMul", rewrite_linear_matmul, 0, "", ""},
    {"QuantizeLinear", rewrite_quantise, 0, "axis block_size output_dtype precision saturate",
     "To integers of 4, 8 or 16 bits."},
    {0},
};

/* ONNX Runtime's quantiser writes the rest. Most are named "QLinear" and a standard operator, whose
 * rewrite this runs on real inputs. */
static Value *rewrite_standard(const Call *call, int count, Value **inputs) {
    Call standard = *call;
    standard.row = onnx_find_operator("", call->row->type + strlen("QLinear"));
    standard.opset = call_integer(call, "opset", call->opset);
    standard.input_count = count;
    standard.inputs = inputs;
    return standard.row->rewrite(&standard);
}

static Value *rewrite_linear_unary(Call *call) {
    Value *x = real_input(call, 0, 1);
    int last = x->shape.rank - 1;
    bool turned = call_integer(call, "channels_last", 0) && last > 1;
    if (turned)
        x = value_move_axis(x, last, 1);
    Value *y = rewrite_standard(call, 1, &x);
    return quantised_output(call, turned ? value_move_axis(y, 1, last) : y, 3, 1,
                            call_input(call, 0)->type);
}

static Value *rewrite_linear_binary(Call *call) {
    Value *inputs[] = {real_input(call, 0, 1), real_input(call, 3, 1)};
    return quantised_output(call, rewrite_standard(call, 2, inputs), 6, 1,
                            call_input(call, 0)->type);
}

static Value *rewrite_linear_concat(Call *call) {
    ElementType type = call_input(call, 2)->type;
    int count = call->input_count / 3;
    Value **inputs = importer_scratch(call->importer, count, sizeof(Value *));
    for (int index = 0; index < count; index++)
        inputs[index] = real_input(call, 2 + 3 * index, 1);
    return quantised_output(call, rewrite_standard(call, count, inputs), 0, 1, type);
}

static Value *rewrite_linear_gemm(Call *call) {
    Value *bias = real_bias(call, 6);
    Value *y = rewrite_gemm_of(
        call, real_input(call, 0, 0), real_input(call, 3, !call_integer(call, "transB", 0)),
        bias ? value_with(MAP_MUL, bias, call_real(call, "alpha", 1)) : NULL);
    return call_optional(call, 7) ? quantised_output(call, y, 7, 1, call_input(call, 0)->type) : y;
}

/* An LSTM whose weights are transposed integers, with scales for each direction or each column.
 * ONNX Runtime also rounds what it multiplies them by to 8 bits, which is not the model's intent.
 */
static Value *rewrite_dynamic_lstm(Call *call) {
    enum { FIRST_SCALE = 8 };
    for (int index = 1; index <= 2; index++) {
        Value *weights = value_move_axis(call_input_of_rank(call, index, 3, 3), 2, 1);
        Value *parameters[2];
        for (int which = 0; which < 2; which++)
            parameters[which] = value_align(
                value_cast(call_input(call, FIRST_SCALE + 2 * (index - 1) + which), ELEMENT_FLOAT),
                0, 3);
        call->inputs[index] = value_dequantise(weights, (Scaling){parameters[0], parameters[1]});
    }
    return rewrite_recurrent(call);
}

const Operator onnx_microsoft_operators[] = {
    {"DequantizeLinear", rewrite_dequantise, 0, "axis", ""},
    {"DynamicQuantizeLSTM", rewrite_dynamic_lstm, CELL_LSTM,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget",
     "Needs calibration, as a float model does."},
    {"QGemm", rewrite_linear_gemm, 0, "alpha transA transB", ""},
    {"QLinearAdd", rewrite_linear_binary, 0, "", ""},
    {"QLinearAveragePool", rewrite_linear_unary, 0,
     WINDOW_ATTRIBUTES " ceil_mode channels_last count_include_pad", ""},
    {"QLinearConcat", rewrite_linear_concat, 0, "axis", ""},
    {"QLinearGlobalAveragePool", rewrite_linear_unary, 0, "channels_last", ""},
    {"QLinearLeakyRelu", rewrite_linear_unary, 0, "alpha", ""},
    {"QLinearMul", rewrite_linear_binary, 0, "", ""},
    {"QLinearSigmoid", rewrite_linear_unary, 0, "", ""},
    {"QLinearSoftmax", rewrite_linear_unary, 0, "axis opset", ""},
    {"QuantizeLinear", rewrite_quantise, 0, "axis", ""},
    {0},
};
