/* Layers that carry a state of fixed size from token to token, in the place of a cache. */
#include "compiler/import/onnx/attention.h"

#include <math.h>

enum { QUERIES, KEYS, VALUES, PAST_STATE, DECAY, RATE };

/* An input as [batch, heads, tokens, features]. One number for each token serves all heads. */
static Value *read_heads(const Call *call, int index, int64_t heads) {
    Value *x = call_input_of_rank(call, index, 3, 3);
    return heads_split(x, x->shape.extents[2] == 1 ? 1 : heads);
}

static Value *token_of(const Call *call, const Value *x, int64_t token) {
    return call_slice(call, x, 2, token, token + 1, 1);
}

static Value *as_column(const Value *row) {
    return value_move_axis(row, 3, 2);
}

/* The state is a matrix for each head, from keys to values. */
static Value *rewrite_linear_attention(Call *call) {
    int rule = call_choice(call, "update_rule", CHOICES("gated_delta", "gated", "delta", "linear"));
    int64_t heads = heads_count(call, "kv_num_heads");
    Value *queries = read_heads(call, QUERIES, heads_count(call, "q_num_heads"));
    Value *keys = read_heads(call, KEYS, heads), *values = read_heads(call, VALUES, heads);
    Value *decays = rule < 2 ? value_unary(MAP_EXP, read_heads(call, DECAY, heads)) : NULL;
    Value *rates = rule % 2 == 0 ? read_heads(call, RATE, heads) : NULL;
    const int64_t *extents = keys->shape.extents;
    Value *state = call_optional(call, PAST_STATE);
    state = value_broadcast(state ? state : value_scalar(call->importer, keys->type, 0),
                            SHAPE(extents[0], heads, extents[3], values->shape.extents[3]));
    int64_t count = call_bounded(call, "the number of tokens", heads_tokens(queries), 1);
    Value **answers = importer_scratch(call->importer, count, sizeof(Value *));
    for (int64_t token = 0; token < count; token++) {
        Value *key = token_of(call, keys, token), *news = token_of(call, values, token);
        if (decays)
            state = value_multiply(state, as_column(token_of(call, decays, token)));
        if (rates) {
            news = value_binary(MAP_SUB, news, value_matmul(key, state));
            news = value_multiply(news, token_of(call, rates, token));
        }
        state = value_add(state, value_multiply(as_column(key), news));
        answers[token] = heads_multiply(call, token_of(call, queries, token), state);
    }
    call_set_output(call, 1, state);
    float scale = call_real(call, "scale", 0);
    return value_with(MAP_MUL, heads_join(value_concat(2, count, answers)),
                      scale != 0 ? scale : 1 / sqrt((double)extents[3]));
}

static Value *rewrite_causal_conv(Call *call) {
    Value *x = call_input_of_rank(call, 0, 3, 3), *weights = call_input_of_rank(call, 1, 3, 3);
    const int64_t *extents = x->shape.extents;
    int64_t taps = call_bounded(call, "the kernel's size", weights->shape.extents[2], 1);
    Value *past = call_optional(call, 3);
    past = value_broadcast(past ? past : value_scalar(call->importer, x->type, 0),
                           SHAPE(extents[0], extents[1], taps - 1));
    Value *all = value_concat(2, 2, (Value *[]){past, x});
    call_set_output(call, 1, value_slice(all, 2, extents[2], taps - 1, 1));
    Window window = {
        .rank = 1, .kernel = {taps}, .stride = {1}, .dilation = {1}, .output = {extents[2]}};
    weights = value_reshape(weights, SHAPE(extents[1], taps, 1));
    Value *y = window_convolve(&window, value_move_axis(all, 1, 2), weights, call_optional(call, 2),
                               call_bounded(call, "the number of channels", extents[1], 1));
    y = value_move_axis(y, 2, 1);
    return call_choice(call, "activation", CHOICES("none", "silu", "swish")) ? value_swish(y, 1)
                                                                             : y;
}

const Operator onnx_linear_attention_operators[] = {
    {"CausalConvWithState", rewrite_causal_conv, 0, "activation", ""},
    {"LinearAttention", rewrite_linear_attention, 0,
     "chunk_size kv_num_heads q_num_heads scale update_rule", "Unrolled."},
    {0},
};
