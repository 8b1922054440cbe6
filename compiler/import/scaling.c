/* The graph means real numbers, so an operator of a quantised model is its float operator between a
 * dequantisation and a quantisation. What is left of those is the model's formats: pinned on
 * OP_QUANTISE for activations, and as steps beside the weights. */
#include "compiler/import/scaling.h"

#include "compiler/import/elementwise.h"

#include <math.h>

Value *scaling_line_up(const Call *call, Value *parameter, const Value *x, int64_t axis,
                       int64_t block) {
    if (value_elements(parameter) == 1)
        return value_reshape(parameter, SHAPE_SCALAR);
    if (call_bounded(call, "block_size", block, 0) == 0 && parameter->shape.rank > 1)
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

Value *value_dequantise(const Value *x, Scaling scaling) {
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

Value *value_quantise(const Value *x, Scaling scaling, ElementType type) {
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
    whole = value_is_constant(whole) ? value_clamp(whole, format.low, format.high)
                                     : pin(whole, &format);
    return value_cast(whole, type);
}

Value *value_round(Value *x, Rounding rounding) {
    if (!rounding.scaling.scale)
        return x;
    return value_dequantise(value_quantise(x, rounding.scaling, rounding.type), rounding.scaling);
}
