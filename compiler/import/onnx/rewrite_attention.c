/* Attention, with its rotations and its caches, and ONNX's own operators for them. */
#include "compiler/import/onnx/attention.h"

#include <math.h>

/* What exporters themselves put in the place of a hidden score. */
static const double HIDDEN_SCORE = -1e9;

Value *heads_split(const Value *x, int64_t heads) {
    const int64_t *extents = x->shape.extents;
    return value_move_axis(
        value_reshape(x, SHAPE(extents[0], extents[1], heads, extents[2] / heads)), 2, 1);
}

Value *heads_join(const Value *x) {
    const int64_t *extents = x->shape.extents;
    return value_reshape(value_move_axis(x, 1, 2),
                         SHAPE(extents[0], extents[2], extents[1] * extents[3]));
}

int64_t heads_count(const Call *call, const char *name) {
    return call_bounded(call, name, call_integer(call, name, 0), 1);
}

Value *heads_input(const Call *call, int index, const char *name) {
    Value *x = call_input_of_rank(call, index, 3, 4);
    return x->shape.rank == 4 ? x : heads_split(x, heads_count(call, name));
}

int64_t heads_tokens(const Value *x) {
    return x->shape.extents[2];
}

Value *heads_after_past(const Call *call, int index, Value *x) {
    return call_optional(call, index)
               ? value_concat(2, 2, (Value *[]){call_input_of_rank(call, index, 4, 4), x})
               : x;
}

void attention_show_only(Attention *attention, Value *visible) {
    attention->visible =
        attention->visible ? value_binary(MAP_MIN, attention->visible, visible) : visible;
}

Value *attention_keys_before(const Attention *attention, const Value *ends) {
    return value_binary(MAP_LESS, value_count_up(ends->importer, heads_tokens(attention->keys)),
                        ends);
}

Value *attention_by_batch(const Value *list) {
    return value_reshape(list, SHAPE(value_elements(list), 1, 1, 1));
}

void attention_hide_future(Attention *attention, int64_t past) {
    Value *rows = value_ramp(attention->keys->importer, 2, 4, heads_tokens(attention->queries), 1);
    attention_show_only(
        attention, attention_keys_before(attention, value_with(MAP_ADD, rows, (double)past + 1)));
}

Value *heads_multiply(const Call *call, const Value *x, const Value *shared) {
    const int64_t *extents = x->shape.extents;
    int64_t groups = call_bounded(call, "the number of heads", shared->shape.extents[1], 1);
    if (extents[1] % groups != 0)
        CALL_INVALID(call, "its heads of keys and values do not divide those of its queries");
    Value *stacked =
        value_reshape(x, SHAPE(extents[0], groups, extents[1] / groups * extents[2], extents[3]));
    return value_reshape(value_matmul(stacked, shared),
                         SHAPE(extents[0], extents[1], extents[2], shared->shape.extents[3]));
}

/* Lines up a mask with the scores, of `shape`, and gives it a `number` for any sink behind them. */
static Value *line_up(const Attention *attention, const Value *mask, const GpnpuShape *shape,
                      float number) {
    return value_pad(value_broadcast(mask, shape), (int64_t[4]){0},
                     (int64_t[4]){[3] = attention->sink != NULL}, number);
}

Value *attention_run(const Call *call, const Attention *attention, Value **stages) {
    float scale = call_real(call, "scale", 0);
    float cap = call_real(call, "softcap", 0);
    Value *scores =
        heads_multiply(call, attention->queries, value_move_axis(attention->keys, 3, 2));
    GpnpuShape shape = scores->shape;
    scores = value_with(MAP_MUL, scores,
                        scale != 0 ? scale : 1 / sqrt((double)attention->keys->shape.extents[3]));
    stages[STAGE_PRODUCT] = scores;
    if (cap > 0)
        scores = value_activate(scores, (Activation){ACTIVATION_SCALED_TANH, cap, 1 / cap});
    stages[STAGE_CAPPED] = scores;
    if (attention->sink) {
        GpnpuShape column = value_shape_replacing(scores, 3, SHAPE(1));
        scores = value_concat(3, 2, (Value *[]){scores, value_broadcast(attention->sink, &column)});
    }
    if (attention->bias)
        scores = value_add(scores, line_up(attention, attention->bias, &shape, 0));
    stages[STAGE_MASKED] = scores;
    if (attention->visible) {
        Value *visible = line_up(attention, attention->visible, &shape, 1);
        scores = value_select(visible, scores,
                              value_scalar(call->importer, ELEMENT_FLOAT, HIDDEN_SCORE));
    }
    stages[STAGE_SHARES] =
        value_slice(value_softmax(scores, 1U << 3, false), 3, 0, shape.extents[3], 1);
    return heads_multiply(call, stages[STAGE_SHARES], attention->values);
}

void attention_read_mask(Attention *attention, const Value *mask) {
    int last = mask->shape.rank - 1;
    int64_t length = mask->shape.extents[last];
    int64_t after[GPNPU_MAX_RANK] = {0};
    after[last] = MAX(heads_tokens(attention->keys) - length, 0);
    Value *whole = value_pad(mask, (int64_t[GPNPU_MAX_RANK]){0}, after, 0);
    if (mask->type == ELEMENT_BOOL)
        attention_show_only(attention, whole);
    else
        attention->bias = whole;
    if (after[last] > 0)
        attention_show_only(
            attention, attention_keys_before(
                           attention, value_scalar(mask->importer, ELEMENT_INT64, (double)length)));
}

static Value *rewrite_attention(Call *call) {
    enum { MASK = 3, PAST_KEYS, PAST_VALUES, LENGTHS };
    Attention attention = {.queries = heads_input(call, 0, "q_num_heads")};
    Value *fresh = heads_input(call, 1, "kv_num_heads");
    attention.keys = heads_after_past(call, PAST_KEYS, fresh);
    attention.values = heads_after_past(call, PAST_VALUES, heads_input(call, 2, "kv_num_heads"));
    if (call_optional(call, MASK))
        attention_read_mask(&attention, call_input_of_rank(call, MASK, 1, 4));
    if (call_optional(call, LENGTHS))
        attention_show_only(
            &attention,
            attention_keys_before(&attention, attention_by_batch(call_input(call, LENGTHS))));
    if (call_integer(call, "is_causal", 0))
        attention_hide_future(&attention, heads_tokens(attention.keys) - heads_tokens(fresh));
    Value *stages[STAGE_COUNT];
    Value *y = attention_run(call, &attention, stages);
    int stage = call_axis(call, call_integer(call, "qk_matmul_output_mode", 0), STAGE_COUNT);
    if (stage == STAGE_MASKED && attention.visible)
        stages[stage] = value_select(attention.visible, stages[stage],
                                     value_scalar(call->importer, ELEMENT_FLOAT, -INFINITY));
    call_set_output(call, 1, attention.keys);
    call_set_output(call, 2, attention.values);
    call_set_output(call, 3, stages[stage]);
    return call_input(call, 0)->shape.rank == 3 ? heads_join(y) : y;
}

Value *heads_rotate(const Call *call, const Value *x, Value *const *cosines_and_sines,
                    bool interleaved) {
    Value *cosines = value_unsqueeze(cosines_and_sines[0], 1);
    Value *sines = value_unsqueeze(cosines_and_sines[1], 1);
    int64_t pairs = cosines->shape.extents[3];
    GpnpuShape shape = x->shape;
    shape.extents[3] = 2 * pairs;
    int64_t rest =
        call_bounded(call, "the number of features left", x->shape.extents[3] - 2 * pairs, 0);
    Value *real = value_slice(x, 3, 0, pairs, 1 + interleaved);
    Value *imaginary = value_slice(x, 3, interleaved ? 1 : pairs, pairs, 1 + interleaved);
    Value *turned[] = {value_multiply(real, cosines), value_multiply(real, sines)};
    turned[0] = value_binary(MAP_SUB, turned[0], value_multiply(imaginary, sines));
    turned[1] = value_add(turned[1], value_multiply(imaginary, cosines));
    for (int half = 0; half < 2; half++)
        turned[half] = value_unsqueeze(turned[half], 3 + interleaved);
    Value *parts[] = {value_reshape(value_concat(3 + interleaved, 2, turned), &shape), NULL};
    parts[1] = value_slice(x, 3, 2 * pairs, rest, 1);
    return value_concat(3, 2, parts);
}

void heads_read_angles(const Call *call, int first, const Value *positions,
                       Value **cosines_and_sines) {
    int64_t features = call_bounded(call, "rotary_embedding_dim",
                                    call_integer(call, "rotary_embedding_dim", 0), 0);
    for (int index = 0; index < 2; index++) {
        int rank = positions ? 2 : 3;
        Value *table = call_input_of_rank(call, first + index, rank, rank);
        if (positions)
            table = value_index(table, 0, call_indices(call, positions, table->shape.extents[0]));
        cosines_and_sines[index] =
            features ? call_slice(call, table, 2, 0, features / 2, 1) : table;
    }
}

static Value *rewrite_rotation(Call *call) {
    Value *angles[2];
    heads_read_angles(call, 1, call_optional(call, 3) ? call_input_of_rank(call, 3, 2, 2) : NULL,
                      angles);
    Value *y = heads_rotate(call, heads_input(call, 0, "num_heads"), angles,
                            call_integer(call, "interleaved", 0));
    return call_input(call, 0)->shape.rank == 3 ? heads_join(y) : y;
}

Value *heads_write_tokens(const Value *cache, const Value *update, int axis, const Value *starts,
                          bool wraps) {
    Importer *importer = cache->importer;
    GpnpuShape lines = cache->shape;
    lines.rank = axis + 1;
    starts = value_align(value_reshape(starts, SHAPE(value_elements(starts))), 0, lines.rank);
    Value *places = value_binary(MAP_SUB, value_count_up(importer, lines.extents[axis]), starts);
    if (wraps)
        places = value_modulo(
            places, value_from_integers(importer, SHAPE_SCALAR, &lines.extents[axis]), true);
    Value *nearest = value_clamp(places, 0, (double)update->shape.extents[axis] - 1);
    Value *written = value_align(value_binary(MAP_EQUAL, places, nearest), 0, cache->shape.rank);
    Value *spread = value_index_elements(update, axis, value_broadcast(nearest, &lines));
    return value_select(written, value_reshape(spread, &cache->shape), cache);
}

static Value *rewrite_tensor_scatter(Call *call) {
    Value *cache = call_input(call, 0);
    int axis = call_axis(call, call_integer(call, "axis", -2), cache->shape.rank);
    Value *update = call_input_of_rank(call, 1, cache->shape.rank, cache->shape.rank);
    GpnpuShape expected = value_shape_replacing(cache, axis, SHAPE(update->shape.extents[axis]));
    update = value_reshape(update, &expected);
    Value *starts = call_optional(call, 2);
    if (value_elements(update) == 0 || value_elements(cache) == 0)
        return cache;
    return heads_write_tokens(cache, update, axis,
                              starts ? starts : value_scalar(call->importer, ELEMENT_INT64, 0),
                              call_choice(call, "mode", CHOICES("linear", "circular")));
}

const Operator onnx_attention_operators[] = {
    {"Attention", rewrite_attention, 0,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
     ""},
    {"RotaryEmbedding", rewrite_rotation, 0, "interleaved num_heads rotary_embedding_dim", ""},
    {"TensorScatter", rewrite_tensor_scatter, 0, "axis mode", ""},
    {0},
};
