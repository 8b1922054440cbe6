/* ONNX Runtime's forms of attention. */
#include "compiler/import/onnx/attention.h"

/* [batch, count]: from each of `starts` on. */
static Value *positions_from(const Value *starts, int64_t count) {
    starts = value_reshape(value_cast(starts, ELEMENT_INT64), SHAPE(value_elements(starts), 1));
    return value_add(starts, value_count_up(starts->importer, count));
}

/* Here a lone position is that of the first token, and a head may be as large as the tables say. */
static Value *rewrite_runtime_rotation(Call *call) {
    Value *x = call_input_of_rank(call, 0, 3, 4);
    int64_t heads = call_bounded(call, "num_heads", call_integer(call, "num_heads", 0), 0);
    int64_t pairs = call_bounded(call, "the tables' width",
                                 call_input_of_rank(call, 2, 2, 2)->shape.extents[1], 1);
    if (x->shape.rank == 3)
        x = heads_split(x, heads ? heads : MAX(x->shape.extents[2] / (2 * pairs), 1));
    Value *given = call_input(call, 1);
    Value *angles[2];
    heads_read_angles(call, 2,
                      value_elements(given) == 1 ? positions_from(given, heads_tokens(x))
                                                 : call_input_of_rank(call, 1, 2, 2),
                      angles);
    Value *y = heads_rotate(call, x, angles, call_integer(call, "interleaved", 0));
    return call_input(call, 0)->shape.rank == 3 ? heads_join(y) : y;
}

static void refuse_inputs_from(const Call *call, int first) {
    for (int index = first; index < call->input_count; index++)
        if (call_optional(call, index))
            CALL_UNSUPPORTED(call, "input %d is not supported", index + 1);
}

/* Queries, keys and values, each with its part of the bias. They may come packed, with an axis
 * behind the heads for which they are, and keys and values may come with their heads apart. */
static void read_multi_head_operands(const Call *call, Value **operands) {
    const Value *bias = call_optional(call, 3);
    int64_t start = 0;
    for (int index = 0, source = 0; index < 3; index++) {
        source = call_optional(call, index) ? index : source;
        Value *x = call_input_of_rank(call, source, 3, 5);
        bool is_apart = x->shape.rank == 4;
        if (x->shape.rank == 5)
            x = value_move_axis(
                value_pick(x, 3, call_axis(call, index - source, (int)x->shape.extents[3])), 2, 1);
        else
            x = heads_input(call, index, "num_heads");
        int64_t end = start + x->shape.extents[1] * x->shape.extents[3];
        if (bias && !is_apart) {
            Value *part = call_slice(call, call_input_of_rank(call, 3, 1, 1), 0, start, end, 1);
            x = value_add(x,
                          value_reshape(part, SHAPE(x->shape.extents[1], 1, x->shape.extents[3])));
        }
        operands[index] = x;
        start = end;
    }
}

static Value *rewrite_multi_head(Call *call) {
    enum { PADDING = 4, BIAS, PAST_KEYS, PAST_VALUES, FIRST_UNSUPPORTED };
    refuse_inputs_from(call, FIRST_UNSUPPORTED);
    Value *operands[3];
    read_multi_head_operands(call, operands);
    Attention attention = {.queries = operands[0],
                           .keys = heads_after_past(call, PAST_KEYS, operands[1]),
                           .bias = call_optional(call, BIAS)};
    attention.values = heads_after_past(call, PAST_VALUES, operands[2]);
    if (call_optional(call, PADDING)) {
        Value *padding = call_input_of_rank(call, PADDING, 1, 3);
        Value *shown = padding->shape.rank == 1
                           ? attention_keys_before(&attention, attention_by_batch(padding))
                           : value_cast(padding, ELEMENT_BOOL);
        while (shown->shape.rank < 4)
            shown = value_unsqueeze(shown, 1);
        Value *lowered = value_with(MAP_MUL, value_cast(value_not(shown), ELEMENT_FLOAT),
                                    call_real(call, "mask_filter_value", -10000));
        attention.bias = attention.bias ? value_add(attention.bias, lowered) : lowered;
    }
    if (call_integer(call, "unidirectional", 0) && heads_tokens(attention.queries) > 1)
        attention_hide_future(&attention, heads_tokens(attention.keys) - heads_tokens(operands[1]));
    Value *stages[STAGE_COUNT];
    Value *y = attention_run(call, &attention, stages);
    call_set_output(call, 1, attention.keys);
    call_set_output(call, 2, attention.values);
    return heads_join(y);
}

enum {
    GROUP_PAST_KEYS = 3,
    GROUP_PAST_VALUES,
    GROUP_LAST_TOKENS,
    GROUP_TOTAL,
    GROUP_COSINES,
    GROUP_POSITIONS = 9,
    GROUP_BIAS,
    GROUP_SINKS,
    GROUP_FIRST_UNSUPPORTED
};

static Attention read_group_operands(const Call *call) {
    int64_t heads = heads_count(call, "num_heads");
    int64_t groups = heads_count(call, "kv_num_heads");
    Attention attention = {0};
    if (call_optional(call, 1)) {
        attention.queries = heads_input(call, 0, "num_heads");
        attention.keys = heads_input(call, 1, "kv_num_heads");
        attention.values = heads_input(call, 2, "kv_num_heads");
        return attention;
    }
    Value *packed = heads_split(call_input_of_rank(call, 0, 3, 3), heads + 2 * groups);
    attention.queries = value_slice(packed, 1, 0, heads, 1);
    attention.keys = value_slice(packed, 1, heads, groups, 1);
    attention.values = value_slice(packed, 1, heads + groups, groups, 1);
    return attention;
}

/* The past before each batch's start, then the fresh tokens, then zeros: `total` at least. */
static Value *extend_cache(const Call *call, int index, const Value *fresh, const Value *starts,
                           int64_t total) {
    if (call->importer->appends_to_caches)
        return heads_after_past(call, index, (Value *)fresh);
    GpnpuShape shape = value_shape_replacing(fresh, 2, SHAPE(0));
    Value *past = call_optional(call, index) ? call_input_of_rank(call, index, 4, 4)
                                             : value_fill(call->importer, &shape, fresh->type, 0);
    shape.extents[2] = MAX(total, heads_tokens(past));
    past = value_pad(past, (int64_t[4]){0},
                     (int64_t[4]){[2] = shape.extents[2] - heads_tokens(past)}, 0);
    Value *kept = value_binary(MAP_LESS, value_ramp(call->importer, 2, 4, shape.extents[2], 1),
                               attention_by_batch(starts));
    past = value_select(kept, value_reshape(past, &shape),
                        value_scalar(call->importer, fresh->type, 0));
    return heads_write_tokens(past, fresh, 2, starts, false);
}

static void read_group_masks(const Call *call, Attention *attention, const Value *positions) {
    Value *ends = value_with(MAP_ADD, value_unsqueeze(value_unsqueeze(positions, 1), 3), 1);
    attention_show_only(attention, attention_keys_before(attention, ends));
    int64_t window = call_integer(call, "local_window_size", -1);
    if (window >= 0)
        attention_show_only(
            attention,
            value_not(attention_keys_before(
                attention, value_with(MAP_SUB, ends, (double)MIN(window, IMPORT_MAX_ELEMENTS)))));
    if (call_optional(call, GROUP_BIAS))
        attention_read_mask(attention, call_input_of_rank(call, GROUP_BIAS, 4, 4));
    if (call_optional(call, GROUP_SINKS))
        attention->sink = value_align(call_input_of_rank(call, GROUP_SINKS, 1, 1), 1, 4);
    else if (call_integer(call, "smooth_softmax", 0) == 1)
        attention->sink = value_scalar(call->importer, ELEMENT_FLOAT, 0);
}

/* A first prompt, which has all the tokens, starts at 0 in every batch, however short that is. */
static Value *rewrite_group_query(Call *call) {
    refuse_inputs_from(call, GROUP_FIRST_UNSUPPORTED);
    Attention attention = read_group_operands(call);
    int64_t count = call_bounded(call, "the number of tokens", heads_tokens(attention.queries), 1);
    int64_t total =
        call_bounded(call, "the total length", call_input_integer(call, GROUP_TOTAL), count);
    Value *starts = total == count ? value_scalar(call->importer, ELEMENT_INT64, 0)
                                   : value_with(MAP_ADD, call_input(call, GROUP_LAST_TOKENS),
                                                1 - (double)count);
    Value *positions = positions_from(starts, count);
    if (call_integer(call, "do_rotary", 0)) {
        Value *angles[2];
        heads_read_angles(call, GROUP_COSINES,
                          call_optional(call, GROUP_POSITIONS)
                              ? call_input_of_rank(call, GROUP_POSITIONS, 2, 2)
                              : positions,
                          angles);
        bool interleaved = call_integer(call, "rotary_interleaved", 0);
        attention.queries = heads_rotate(call, attention.queries, angles, interleaved);
        attention.keys = heads_rotate(call, attention.keys, angles, interleaved);
    }
    attention.keys = extend_cache(call, GROUP_PAST_KEYS, attention.keys, starts, total);
    attention.values = extend_cache(call, GROUP_PAST_VALUES, attention.values, starts, total);
    read_group_masks(call, &attention, positions);
    call_set_output(call, 1, attention.keys);
    call_set_output(call, 2, attention.values);
    Value *stages[STAGE_COUNT];
    return heads_join(attention_run(call, &attention, stages));
}

const Operator onnx_runtime_attention_operators[] = {
    {"GroupQueryAttention", rewrite_group_query, 0,
     "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
     "smooth_softmax softcap",
     "Known total length. No quantised cache, and no output of scores."},
    {"MultiHeadAttention", rewrite_multi_head, 0,
     "mask_filter_value num_heads scale unidirectional",
     "No shared buffer or beams, and no output of scores."},
    {"RotaryEmbedding", rewrite_runtime_rotation, 0, "interleaved num_heads rotary_embedding_dim",
     ""},
    {0},
};
