/* What stands around every rewrite: dequantising its inputs, its fused activation, and giving its
 * results the types and scales that the file declares. */
#include "compiler/import/tflite/rewrite.h"

#include <inttypes.h>
#include <math.h>

Activation tflite_activation(const Call *call, int64_t code) {
    switch (code) {
    case FUSED_NONE: return activation_default(ACTIVATION_AFFINE);
    case FUSED_RELU: return activation_default(ACTIVATION_RELU);
    case FUSED_RELU_N1_TO_1: return (Activation){ACTIVATION_CLIP, -1, 1};
    case FUSED_RELU6: return (Activation){ACTIVATION_CLIP, 0, 6};
    case FUSED_TANH: return activation_default(ACTIVATION_TANH);
    default: CALL_UNSUPPORTED(call, "the fused activation %" PRId64 " is not supported", code);
    }
}

static Value *parameter_of(const Call *call, const Quantisation *quantisation,
                           const StoredTensor *stored, const Value *x) {
    if (!stored)
        return value_scalar(call->importer, ELEMENT_FLOAT, 0);
    Value *parameter = value_cast(value_from_tensor(call->importer, stored), ELEMENT_FLOAT);
    float number;
    if (value_is_uniform(parameter, &number))
        return value_scalar(call->importer, ELEMENT_FLOAT, number);
    /* Converters have given a depthwise convolution's bias the axis of its weights. */
    int64_t axis = x->shape.rank == 1 ? 0 : quantisation->axis;
    if (quantisation->block && x->shape.rank > 0) {
        GpnpuShape shape = x->shape;
        shape.extents[shape.rank - 1] = -1;
        parameter = value_reshape_inferring(parameter, shape);
    }
    return scaling_line_up(call, parameter, x, axis, quantisation->block);
}

Scaling tflite_scaling(const Call *call, const Declaration *declared, const Value *x) {
    if (!declared || !declared->quantisation.scales)
        return (Scaling){0};
    const Quantisation *quantisation = &declared->quantisation;
    Value *scale = parameter_of(call, quantisation, quantisation->scales, x);
    const float *scales = value_reals(scale);
    for (int64_t index = 0; index < value_elements(scale); index++)
        if (!isfinite(scales[index]) || scales[index] < 0)
            CALL_INVALID(call, "tensor '%s' has a scale of %g", declared->port.name, scales[index]);
    return (Scaling){scale, parameter_of(call, quantisation, quantisation->zero_points, x)};
}

Value *tflite_real_input(const Call *call, int index) {
    Value *x = call_input(call, index);
    Scaling scaling = tflite_scaling(call, call->declared_inputs[index], x);
    if (!scaling.scale || !value_is_integral(x))
        return x;
    /* Beside floats, early converters stored symmetric weights under the type uint8. */
    const Declaration *result = call->declared_outputs[0];
    if (x->type == ELEMENT_UINT8 && value_is_constant(x) && result &&
        result->type == ELEMENT_FLOAT && !g_str_equal(call->row->type, "DEQUANTIZE") &&
        !g_str_has_prefix(call->row->type, "custom ")) {
        x = value_convert(x, ELEMENT_INT8);
        scaling.zero_point = value_scalar(call->importer, ELEMENT_FLOAT, 0);
    }
    return value_dequantise(x, scaling);
}

Value *tflite_zero(const Call *call) {
    const Declaration *result = call->declared_outputs[0];
    const StoredTensor *zero_points = result->quantisation.zero_points;
    bool has_one = result->quantisation.scales && zero_points && stored_size(zero_points) > 0;
    return value_scalar(call->importer, result->type, has_one ? stored_real(zero_points, 0) : 0);
}

static Value *scales_of(const Call *call, int index) {
    const Declaration *declared = call_optional(call, index) ? call->declared_inputs[index] : NULL;
    return declared && declared->quantisation.scales
               ? value_from_tensor(call->importer, declared->quantisation.scales)
               : NULL;
}

Value *tflite_bias(const Call *call, int index, int data, int weights) {
    Value *bias = call_optional(call, index);
    if (!bias || !value_is_integral(bias))
        return bias;
    Value *data_scale = scales_of(call, data);
    Value *weight_scales = scales_of(call, weights);
    if (!data_scale || !weight_scales)
        return tflite_real_input(call, index);
    return value_multiply(value_cast(bias, ELEMENT_FLOAT),
                          value_multiply(data_scale, weight_scales));
}

unsigned tflite_axes(const Call *call, int index, int rank) {
    const Value *list = call_input(call, index);
    const int64_t *axes = value_integers(list);
    unsigned set = 0;
    for (int64_t place = 0; rank > 0 && place < value_elements(list); place++)
        set |= 1U << call_axis(call, axes[place], rank);
    return set;
}

static Value *as_declared(const Call *call, const Value *y, const Declaration *declared) {
    const ElementInfo *info = element_info(declared->type);
    Scaling scaling = value_is_integral(y) ? (Scaling){0} : tflite_scaling(call, declared, y);
    if (!scaling.scale)
        return value_cast(y, declared->type);
    if (info->bits <= 16)
        return value_quantise(y, scaling, declared->type);
    Value *steps = value_unary(MAP_ROUND, value_binary(MAP_DIV, y, scaling.scale));
    return value_cast(value_add(steps, scaling.zero_point), declared->type);
}

static void check_results(const Call *call) {
    if (!call->declared_outputs[0])
        CALL_INVALID(call, "its first output is missing");
    for (int index = 0; index < call->output_count; index++) {
        const Declaration *declared = call->declared_outputs[index];
        if (declared && element_info(declared->type)->bits == 0)
            CALL_UNSUPPORTED(call, "results of type %s are not supported",
                             element_info(declared->type)->name);
    }
}

static bool same_numbers(const StoredTensor *first, const StoredTensor *second) {
    return first && second && stored_size(first) == stored_size(second) &&
           memcmp(first->bytes, second->bytes, stored_size(first)) == 0;
}

/* Integers of one scale compare exactly, which their real numbers need not on the device. */
static bool compares_alike(const Call *call) {
    if (call->declared_outputs[0]->type != ELEMENT_BOOL || !call_optional(call, 0) ||
        !call_optional(call, 1))
        return false;
    const Quantisation *left = &call->declared_inputs[0]->quantisation;
    const Quantisation *right = &call->declared_inputs[1]->quantisation;
    return same_numbers(left->scales, right->scales) &&
           same_numbers(left->zero_points, right->zero_points);
}

/* TFLite's kernels ignore the scale of a wider integer, unless it is a bias. */
Value *tflite_apply(Call *call) {
    check_results(call);
    bool takes_reals = tflite_computes_reals(call->row) && !compares_alike(call);
    for (int index = 0; takes_reals && index < call->input_count; index++)
        if (call->inputs[index] && element_info(call->inputs[index]->type)->bits <= 16)
            call->inputs[index] = tflite_real_input(call, index);
    Value *y = call->row->rewrite(call);
    call->outputs[0] =
        value_activate(y, tflite_activation(call, call_integer(call, "fused", FUSED_NONE)));
    for (int index = 0; index < call->output_count; index++)
        if (call->outputs[index] && call->wanted[index])
            call->outputs[index] =
                as_declared(call, call->outputs[index], call->declared_outputs[index]);
    return call->outputs[0];
}
