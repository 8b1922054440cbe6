/* Reductions, and the operators built around one: softmax and the normalisations. */
#include "compiler/import/onnx/rewrite.h"

static Value *drop_unless_kept(const Call *call, Value *reduced, unsigned axes) {
    return call_integer(call, "keepdims", 1) ? reduced : value_drop_axes(reduced, axes);
}

static Value *rewrite_reduce(Call *call) {
    Value *x = call_input(call, 0);
    Integers list = call_integers(call, "axes", 1);
    unsigned all = call_integer(call, "noop_with_empty_axes", 0) ? 0 : axis_range(0, x->shape.rank);
    unsigned axes = list.count ? call_axis_set(call, list, x->shape.rank) : all;
    return drop_unless_kept(call, value_summarise(call->row->variant, x, axes), axes);
}

static Value *rewrite_arg(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", 0), x->shape.rank);
    Value *found = value_find((Reduction)call->row->variant, x, axis,
                              call_integer(call, "select_last_index", 0));
    return drop_unless_kept(call, found, 1U << axis);
}

/* Before opset 13, all the axes from `axis` on were taken as one. */
static unsigned softmax_axes(const Call *call) {
    int rank = call_input(call, 0)->shape.rank;
    bool flattens = call->opset < 13;
    int axis = call_axis(call, call_integer(call, "axis", flattens ? 1 : -1), rank);
    return axis_range(axis, flattens ? rank : axis + 1);
}

static Value *rewrite_softmax(Call *call) {
    return value_softmax(call_input(call, 0), softmax_axes(call), call->row->variant);
}

static Value *rewrite_hardmax(Call *call) {
    Value *x = call_input(call, 0);
    unsigned axes = softmax_axes(call);
    GpnpuShape reduced = x->shape;
    for (int axis = 0; axis < reduced.rank; axis++)
        reduced.extents[axis] = axes >> axis & 1 ? reduced.extents[axis] : 1;
    Value *places =
        value_reshape(value_count_up(call->importer, gpnpu_shape_elements(&reduced)), &reduced);
    return value_cast(value_binary(MAP_EQUAL, places, value_reduce(REDUCE_ARGMAX, x, axes)),
                      x->type);
}

static Value *rewrite_response_norm(Call *call) {
    int64_t size = call_bounded(call, "size", call_integer(call, "size", 0), 1);
    Response response = {(size - 1) / 2, size / 2, call_real(call, "bias", 1),
                         call_real(call, "alpha", 1e-4F) / (double)size,
                         call_real(call, "beta", 0.75F)};
    return value_normalise_response(call_input_of_rank(call, 0, 2, GPNPU_MAX_RANK), 1, response);
}

static Value *deviation_of(const Call *call, const Value *variance) {
    return value_unary(MAP_SQRT, value_with(MAP_ADD, variance, call_real(call, "epsilon", 1e-5F)));
}

static Statistics standardise(const Call *call, const Value *x, unsigned axes) {
    return value_standardise(x, axes, call_real(call, "epsilon", 1e-5F));
}

/* An input with a number for each channel, lined up with the first input's channels. */
static Value *by_channel(const Call *call, int index) {
    return value_align(call_input(call, index), 1, call_input(call, 0)->shape.rank);
}

static Value *scale_and_shift(const Value *x, const Value *gain, const Value *offset) {
    Value *scaled = value_multiply(x, gain);
    return value_broadcast(offset ? value_add(scaled, offset) : scaled, &x->shape);
}

/* Outputs 1 and 2 are the next values of inputs 3 and 4, the running mean and variance. */
static void update_running(Call *call, int output, const Value *current) {
    const Value *running = call_input(call, output + 2);
    float momentum = call_real(call, "momentum", 0.9F);
    Value *share = value_with(MAP_MUL, value_reshape(current, &running->shape), 1 - momentum);
    call_set_output(call, output, value_add(value_with(MAP_MUL, running, momentum), share));
}

static Value *rewrite_batch_norm(Call *call) {
    Value *x = call_input(call, 0);
    if (call_integer(call, "training_mode", 0)) {
        unsigned all_but_channels = axis_range(0, x->shape.rank) & ~axis_range(1, 2);
        Statistics statistics = standardise(call, x, all_but_channels);
        update_running(call, 1, statistics.mean);
        update_running(call, 2, statistics.variance);
        return scale_and_shift(statistics.normalised, by_channel(call, 1), by_channel(call, 2));
    }
    Value *deviation = deviation_of(call, by_channel(call, 4));
    Value *gain = value_binary(MAP_DIV, by_channel(call, 1), deviation);
    Value *centre = value_multiply(by_channel(call, 3), gain);
    return scale_and_shift(x, gain, value_binary(MAP_SUB, by_channel(call, 2), centre));
}

static Value *rewrite_instance_norm(Call *call) {
    Value *x = call_input_of_rank(call, 0, 2, GPNPU_MAX_RANK);
    Value *offset = by_channel(call, 2);
    Value *gain = by_channel(call, 1);
    return scale_and_shift(standardise(call, x, axis_range(2, x->shape.rank)).normalised, gain,
                           offset);
}

static Value *rewrite_group_norm(Call *call) {
    Value *x = call_input_of_rank(call, 0, 2, GPNPU_MAX_RANK);
    int64_t groups = call_bounded(call, "num_groups", call_integer(call, "num_groups", 0), 1);
    Value *grouped = value_reshape(
        x, SHAPE(x->shape.extents[0], groups, value_span(x, 1, x->shape.rank) / groups));
    Value *y = standardise(call, grouped, axis_range(2, 3)).normalised;
    /* Before opset 21, the scale and the bias had a number for each group, not each channel. */
    if (call->opset >= 21)
        y = value_reshape(y, &x->shape);
    y = scale_and_shift(y, value_align(call_input(call, 1), 1, y->shape.rank),
                        value_align(call_input(call, 2), 1, y->shape.rank));
    return value_reshape(y, &x->shape);
}

static Value *rewrite_mean_variance(Call *call) {
    Value *x = call_input(call, 0);
    static const int64_t all_but_channels[] = {0, 2, 3};
    Integers list = call_integers(call, "axes", NO_INPUT);
    list = list.values ? list : (Integers){3, all_but_channels};
    return value_standardise(x, call_axis_set(call, list, x->shape.rank), 1e-18).normalised;
}

static Value *rewrite_lp_norm(Call *call) {
    Value *x = call_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", -1), x->shape.rank);
    int64_t order = call_integer(call, "p", 2);
    if (order != 1 && order != 2)
        CALL_INVALID(call, "p must be 1 or 2");
    return value_unit_length(order == 1 ? L1 : L2, x, axis, 1e-12);
}

static unsigned layer_axes(const Call *call) {
    int rank = call_input(call, 0)->shape.rank;
    return axis_range(call_axis(call, call_integer(call, "axis", -1), rank), rank);
}

static Value *rewrite_layer_norm(Call *call) {
    Statistics statistics = standardise(call, call_input(call, 0), layer_axes(call));
    call_set_output(call, 1, statistics.mean);
    call_set_output(call, 2, value_reciprocal(statistics.deviation));
    return scale_and_shift(statistics.normalised, call_input(call, 1), call_optional(call, 2));
}

static Value *rewrite_rms_norm(Call *call) {
    Value *x = call_input(call, 0);
    Value *size = value_root_mean_square(x, layer_axes(call), call_real(call, "epsilon", 1e-5F));
    call_set_output(call, 1, value_reciprocal(size));
    return scale_and_shift(value_binary(MAP_DIV, x, size), call_input(call, 1), NULL);
}

#define REDUCE(type, kind)                                                                         \
    { type, rewrite_reduce, kind, "axes keepdims noop_with_empty_axes", "Known axes." }

const Operator onnx_reduction_operators[] = {
    {"ArgMax", rewrite_arg, REDUCE_MAX, "axis keepdims select_last_index", ""},
    {"ArgMin", rewrite_arg, REDUCE_MIN, "axis keepdims select_last_index", ""},
    {"BatchNormalization", rewrite_batch_norm, 0, "epsilon is_test momentum spatial training_mode",
     ""},
    {"CumProd", rewrite_running_total, REDUCE_PRODUCT, "exclusive reverse", "Known axis."},
    {"CumSum", rewrite_running_total, REDUCE_SUM, "exclusive reverse", "Known axis."},
    {"GroupNormalization", rewrite_group_norm, 0, "epsilon num_groups stash_type", ""},
    {"Hardmax", rewrite_hardmax, 0, "axis", ""},
    {"InstanceNormalization", rewrite_instance_norm, 0, "epsilon", ""},
    {"LayerNormalization", rewrite_layer_norm, 0, "axis epsilon stash_type", ""},
    {"LogSoftmax", rewrite_softmax, true, "axis", ""},
    {"LpNormalization", rewrite_lp_norm, 0, "axis p", ""},
    {"LRN", rewrite_response_norm, 0, "alpha beta bias size", ""},
    {"MeanVarianceNormalization", rewrite_mean_variance, 0, "axes", ""},
    REDUCE("ReduceL1", L1),
    REDUCE("ReduceL2", L2),
    REDUCE("ReduceLogSum", LOG_SUM),
    REDUCE("ReduceLogSumExp", LOG_SUM_EXP),
    REDUCE("ReduceMax", REDUCE_MAX),
    REDUCE("ReduceMean", MEAN),
    REDUCE("ReduceMin", REDUCE_MIN),
    REDUCE("ReduceProd", REDUCE_PRODUCT),
    REDUCE("ReduceSum", REDUCE_SUM),
    REDUCE("ReduceSumSquare", SUM_SQUARE),
    {"RMSNormalization", rewrite_rms_norm, 0, "axis epsilon stash_type", ""},
    {"SimplifiedLayerNormalization", rewrite_rms_norm, 0, "axis epsilon stash_type",
     "ONNX Runtime's name for RMSNormalization."},
    {"Softmax", rewrite_softmax, false, "axis",
     "An attention mask before it may be minus infinity."},
    {0},
};
