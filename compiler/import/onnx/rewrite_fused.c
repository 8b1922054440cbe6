/* What ONNX Runtime's optimiser makes of several standard operators. */
#include "compiler/import/onnx/rewrite.h"

#include <math.h>

static Value *activate_fused(const Call *call, Value *x) {
    const Attribute *name = call_attribute(call, "activation");
    if (!name || !name->text)
        return x;
    const Attribute *list = call_attribute(call, "activation_params");
    const GArray *numbers = list ? list->reals : NULL;
    float alpha = numbers && numbers->len > 0 ? g_array_index(numbers, float, 0) : NAN;
    float beta = numbers && numbers->len > 1 ? g_array_index(numbers, float, 1) : NAN;
    Activation activation = activation_default(rewrite_activation_named(call, name->text));
    activation.alpha = call_real(call, "activation_alpha", isnan(alpha) ? activation.alpha : alpha);
    activation.beta = call_real(call, "activation_beta", isnan(beta) ? activation.beta : beta);
    return value_activate(x, activation);
}

static Value *rewrite_fused_conv(Call *call) {
    Value *y = rewrite_conv(call);
    return activate_fused(call, call_optional(call, 3) ? value_add(y, call_input(call, 3)) : y);
}

static Value *rewrite_fused_gemm(Call *call) {
    return activate_fused(call, rewrite_gemm(call));
}

static Value *plus_optional(const Call *call, Value *x, int index) {
    return call_optional(call, index) ? value_add(x, call_input(call, index)) : x;
}

static Value *rewrite_biased_gelu(Call *call) {
    return value_gelu(plus_optional(call, call_input(call, 0), 1), call->row->variant);
}

static Value *rewrite_quick_gelu(Call *call) {
    return value_swish(call_input(call, 0), call_real(call, "alpha", 1.702F));
}

/* Along the last axis, with the gain at input `gain` and, if it is `centred`, an offset behind. */
static Value *normalise(const Call *call, const Value *x, int gain, bool centred) {
    unsigned last = 1U << call_axis(call, -1, x->shape.rank);
    double epsilon = call_real(call, "epsilon", 1e-12F);
    Value *y = centred ? value_standardise(x, last, epsilon).normalised
                       : value_binary(MAP_DIV, x, value_root_mean_square(x, last, epsilon));
    y = value_multiply(y, call_input(call, gain));
    return centred ? plus_optional(call, y, gain + 1) : y;
}

static Value *rewrite_skip_norm(Call *call) {
    bool centred = call->row->variant;
    Value *sum =
        plus_optional(call, value_add(call_input(call, 0), call_input(call, 1)), 3 + centred);
    call_set_output(call, 3, sum);
    return normalise(call, sum, 2, centred);
}

static Value *embedding(const Call *call, int table, const Value *indices) {
    Value *rows = call_input_of_rank(call, table, 2, 2);
    return value_index(rows, 0, call_indices(call, indices, rows->shape.extents[0]));
}

static Value *rewrite_embed_norm(Call *call) {
    enum { WORDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, GAIN, MASK = 7, POSITIONS };
    Value *words = call_input_of_rank(call, WORDS, 2, 2);
    Value *sum = embedding(call, WORD_TABLE, words);
    const Value *positions = call_optional(call, POSITIONS)
                                 ? call_input(call, POSITIONS)
                                 : value_count_up(call->importer, words->shape.extents[1]);
    sum = value_add(sum, embedding(call, POSITION_TABLE, positions));
    if (call_optional(call, SEGMENTS))
        sum = value_add(sum, embedding(call, SEGMENT_TABLE, call_input(call, SEGMENTS)));
    const Value *mask = call_optional(call, MASK)
                            ? call_input_of_rank(call, MASK, 2, 2)
                            : value_fill(call->importer, &words->shape, ELEMENT_INT32, 0);
    call_set_output(call, 1, value_pick(value_reduce(REDUCE_SUM, mask, 1U << 1), 1, 0));
    call_set_output(call, 2, sum);
    return normalise(call, sum, GAIN, true);
}

const Operator onnx_fused_operators[] = {
    {"BiasGelu", rewrite_biased_gelu, false, "", ""},
    {"EmbedLayerNormalization", rewrite_embed_norm, 0, "epsilon mask_index_type", ""},
    {"FastGelu", rewrite_biased_gelu, true, "", ""},
    {"FusedConv", rewrite_fused_conv, 0, WINDOW_ATTRIBUTES " activation activation_params group",
     ""},
    {"FusedGemm", rewrite_fused_gemm, 0,
     "activation activation_alpha activation_beta alpha beta transA transB", ""},
    {"Gelu", rewrite_biased_gelu, false, "", ""},
    {"QuickGelu", rewrite_quick_gelu, 0, "alpha", ""},
    {"SkipLayerNormalization", rewrite_skip_norm, true, "epsilon", ""},
    {"SkipSimplifiedLayerNormalization", rewrite_skip_norm, false, "epsilon", ""},
    {0},
};
