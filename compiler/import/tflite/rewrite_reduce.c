/* Reductions, and the operators built around one. */
#include "compiler/import/reduce.h"
#include "compiler/import/tflite/rewrite.h"

static Value *rewrite_reduce(Call *call) {
    Value *x = call_input(call, 0);
    unsigned axes = tflite_axes(call, 1, x->shape.rank);
    Value *y = value_summarise(call->row->variant, x, axes);
    return call_integer(call, "keeps_axes", 0) ? y : value_drop_axes(y, axes);
}

static Value *rewrite_arg(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_input_integer(call, 1), x->shape.rank);
    return value_drop_axes(value_find((Reduction)call->row->variant, x, axis, false), 1U << axis);
}

static int last_axis(const Call *call) {
    return call_axis(call, -1, call_input(call, 0)->shape.rank);
}

static Value *rewrite_softmax(Call *call) {
    Value *x = value_with(MAP_MUL, call_input(call, 0), call_real(call, "beta", 1));
    return value_softmax(x, 1U << last_axis(call), call->row->variant);
}

static Value *rewrite_unit_length(Call *call) {
    return value_unit_length(L2, call_input(call, 0), last_axis(call), 1e-6);
}

static Value *rewrite_response_norm(Call *call) {
    int64_t radius = call_bounded(call, "the radius", call_integer(call, "radius", 0), 0);
    Response response = {radius, radius, call_real(call, "bias", 0), call_real(call, "alpha", 0),
                         call_real(call, "beta", 0)};
    return value_normalise_response(call_input(call, 0), last_axis(call), response);
}

const Operator tflite_reduction_operators[] = {
    {"ARG_MAX", rewrite_arg, REDUCE_MAX, "", ""},
    {"ARG_MIN", rewrite_arg, REDUCE_MIN, "", ""},
    {"CUMSUM", rewrite_running_total, REDUCE_SUM, "exclusive:b reverse:b", ""},
    {"L2_NORMALIZATION", rewrite_unit_length, 0, "fused:b", ""},
    {"LOCAL_RESPONSE_NORMALIZATION", rewrite_response_norm, 0, "radius bias:f alpha:f beta:f", ""},
    {"LOG_SOFTMAX", rewrite_softmax, true, "", ""},
    {"MEAN", rewrite_reduce, MEAN, "keeps_axes:b", ""},
    {"REDUCE_ALL", rewrite_reduce, REDUCE_MIN, "keeps_axes:b", ""},
    {"REDUCE_ANY", rewrite_reduce, REDUCE_MAX, "keeps_axes:b", ""},
    {"REDUCE_MAX", rewrite_reduce, REDUCE_MAX, "keeps_axes:b", ""},
    {"REDUCE_MIN", rewrite_reduce, REDUCE_MIN, "keeps_axes:b", ""},
    {"REDUCE_PROD", rewrite_reduce, REDUCE_PRODUCT, "keeps_axes:b", ""},
    {"SOFTMAX", rewrite_softmax, false, "beta:f", ""},
    {"SUM", rewrite_reduce, REDUCE_SUM, "keeps_axes:b", ""},
    {0},
};
