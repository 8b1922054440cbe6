/* Operators of models that are quantised already. The graph means real numbers, so each one is its
 * float operator between a dequantisation and a quantisation, and what is left of those is the
 * model's formats: pinned on OP_QUANTISE for activations, and as steps beside the weights. */
#include "compiler/import/onnx/rewrite.h"

#include <math.h>

/* The integer q means scale * (q - zero_point). Both broadcast against the tensor. */
typedef struct {
    Value *scale, *zero_point;
} Scaling;

/* Lines up a scale or zero point that is one number, a list along `axis`, or a tensor of blocks. */
static Value *line_up(const Call *call, Value *parameter, const Value *x, int64_t axis) {
    if (value_elements(parameter) == 1)
        return value_reshape(parameter, SHAPE_SCALAR);
    int64_t block = call_bounded(call, "block_size", call_integer(call, "block_size", 0), 0);
    if (block == 0 && parameter->shape.rank > 1)
        return parameter;
    int along = call_axis(call, axis, x->shape.rank);
    if (block == 0)
        return value_align(parameter, along, x->shape.rank);
    int64_t extent = x->shape.extents[along];
    if (parameter->shape.rank != x->shape.rank ||
        parameter->shape.extents[along] != (extent + block - 1) / block)
        CALL_INVALID(call, "it needs a scale and zero point for each block");
    int64_t *blocks = importer_scratch(call->importer, extent, sizeof(int64_t));
    for (int64_t index = 0; index < extent; index++)
        blocks[index] = index / block;
    return value_take(parameter, along, blocks, extent);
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

/* Whether the scaling is one of the device's formats, and which. */
static bool as_format(Scaling scaling, ElementType type, GpnpuFormat *format) {
    const ElementInfo *info = element_info(type);
    float scale;
    float zero_point;
    if (!info->integral || info->bits > 16 || !value_is_uniform(scaling.scale, &scale) ||
        !value_is_uniform(scaling.zero_point, &zero_point) || !isnormal(scale) || scale < 0 ||
        !(zero_point >= (float)info->low && zero_point <= (float)info->high))
        return false;
    *format = value_exact_format(type);
    format->scale = scale;
    format->zero_point = (int32_t)zero_point;
    return true;
}

static Value *pin(const Value *x, const GpnpuFormat *format) {
    return value_new(x->importer, graph_quantise(x->importer->graph, value_node(x), format),
                     x->type);
}

static Value *apply(MapFunction function, const Value *x, const Value *parameter) {
    float number;
    return value_is_uniform(parameter, &number)
               ? value_with(function, x, number)
               : value_broadcast(value_binary(function, x, parameter), &x->shape);
}

static Value *dequantise(const Value *x, Scaling scaling) {
    GpnpuFormat format;
    bool pinned = !value_is_constant(x) && as_format(scaling, x->type, &format);
    if (pinned && format.scale == x->encoding.scale && format.zero_point == x->encoding.zero_point)
        return value_new(x->importer, x->planes[PLANE_VALUE], ELEMENT_FLOAT);
    Value *real = apply(MAP_MUL, apply(MAP_SUB, value_cast(x, ELEMENT_FLOAT), scaling.zero_point),
                        scaling.scale);
    if (value_is_constant(real) && value_is_constant(scaling.scale) &&
        element_info(x->type)->bits <= 16)
        real->planes[PLANE_STEP] = value_node(value_broadcast(scaling.scale, &real->shape));
    return pinned ? pin(real, &format) : real;
}

static Value *quantise(const Value *x, Scaling scaling, ElementType type) {
    const ElementInfo *info = element_info(type);
    if (!info->integral || info->bits > 16)
        IMPORT_UNSUPPORTED(x->importer, "quantising to %s is not supported", info->name);
    GpnpuFormat format;
    if (!value_is_constant(x) && as_format(scaling, type, &format)) {
        Value *encoded = pin(x, &format);
        encoded->type = type;
        encoded->encoding = format;
        return encoded;
    }
    Value *steps =
        value_unary(MAP_ROUND, apply(MAP_DIV, value_cast(x, ELEMENT_FLOAT), scaling.scale));
    Value *whole = apply(MAP_ADD, steps, scaling.zero_point);
    format = value_exact_format(type);
    whole = value_is_constant(whole) ? rewrite_clamp(whole, format.low, format.high)
                                     : pin(whole, &format);
    return value_cast(whole, type);
}

/* The input at `index`, with its scale and zero point right behind it. */
static Value *real_input(const Call *call, int index, int64_t axis) {
    Value *x = call_input(call, index);
    return dequantise(x, scaling_at(call, index + 1, index + 2, x, axis));
}

/* Quantises by the scale at `index` and the zero point behind it, whose type wins over `type`. */
static Value *quantised_output(const Call *call, const Value *y, int index, int64_t axis,
                               ElementType type) {
    const Value *zero_point = call_optional(call, index + 1);
    return quantise(y, scaling_at(call, index, index + 1, y, axis),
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
    return quantise(x, (Scaling){scale, zero_point}, ELEMENT_UINT8);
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
    return dequantise(x, scaling_at(call, NO_INPUT, index + 2, x, axis));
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

const Operator onnx_microsoft_operators[] = {
    {"DequantizeLinear", rewrite_dequantise, 0, "axis", ""},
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
