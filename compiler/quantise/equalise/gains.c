/* The algebra of gains: see gains.h. */
#include "compiler/quantise/equalise/gains.h"

#include "compiler/graph/functions.h"
#include "compiler/passes/layer.h"
#include "compiler/quantise/nodes.h"

Gains *gains_new(int axis, int64_t count) {
    Gains *gains = g_malloc(sizeof(Gains) + (size_t)count * sizeof(float));
    gains->axis = axis;
    gains->count = count;
    for (int64_t c = 0; c < count; c++)
        gains->values[c] = 1;
    return gains;
}

Gains *gains_copy(const Gains *gains) {
    return gains ? g_memdup2(gains, sizeof(Gains) + (size_t)gains->count * sizeof(float)) : NULL;
}

float gains_at(const Gains *gains, int64_t channel) {
    return gains ? gains->values[gains->axis == NO_AXIS ? 0 : channel] : 1;
}

static Gains *unless_all_ones(Gains *gains) {
    for (int64_t c = 0; c < gains->count; c++)
        if (gains->values[c] != 1)
            return gains;
    g_free(gains);
    return NULL;
}

static Gains *combined(MapFunction function, const Gains *first, const Gains *second) {
    const Gains *longer = first && (!second || second->axis == NO_AXIS) ? first : second;
    if (!longer)
        return NULL;
    Gains *result = gains_new(longer->axis, longer->count);
    for (int64_t c = 0; c < result->count; c++)
        result->values[c] =
            (float)map_evaluate(function, gains_at(first, c), gains_at(second, c), 0);
    return unless_all_ones(result);
}

Gains *gains_ratio(const Gains *first, const Gains *second) {
    return combined(MAP_DIV, first, second);
}

/* By channel already. One number is left as it is, so that a function of one tensor stays one. */
static bool scales_by_constant(const Node *node) {
    return node_is_map(node, MAP_MUL) && node_is_constant(node->inputs[1]) &&
           !node_is_uniform(node->inputs[1], NULL);
}

bool gains_must_agree(const Node *node) {
    return node_is_map(node, MAP_ADD) || node_is_map(node, MAP_SUB) || node_is_map(node, MAP_MIN) ||
           node_is_map(node, MAP_MAX) || node_is_map(node, MAP_SELECT);
}

static bool has_free_weights(const Node *node) {
    return node_is_product(node) && has_constant_weights(node) && !node->weights.values &&
           !node->inputs[1]->pinned && !node->inputs[1]->block && !node->integral;
}

static bool pad_passes(const Node *node, int axis) {
    bool scales = node->padding.value == 0 || !counts_as_finite(node->padding.value);
    return scales &&
           (axis == NO_AXIS || node->shape.extents[axis] == node->inputs[0]->shape.extents[axis]);
}

static bool map_passes(const Node *node, int slot) {
    switch (node->function) {
    case MAP_COPY:
    case MAP_NEG:
    case MAP_ABS:
    case MAP_SQRT:
    case MAP_MUL:
    case MAP_DIV: return true;
    case MAP_SELECT: return slot > 0;
    default: return gains_must_agree(node);
    }
}

static bool passes(const Node *node, int slot, int axis, int own_axis) {
    bool same_axis = axis == NO_AXIS || axis == own_axis;
    switch (node->operation) {
    case OP_VIEW:
        return axis == NO_AXIS ||
               (own_axis != NO_AXIS && channels_axis_in_view(node, axis) == own_axis);
    case OP_CONCAT: return same_axis && own_axis == node->axis;
    case OP_PAD: return same_axis && pad_passes(node, axis);
    case OP_MAP: return same_axis && map_passes(node, slot);
    case OP_REDUCE:
        return same_axis && node->reduction != REDUCE_PRODUCT && node->reduction != REDUCE_ARGMAX;
    default: return false;
    }
}

static bool reads_only_signs(const Node *node, int slot) {
    if (node_is_map(node, MAP_LESS) || node_is_map(node, MAP_EQUAL))
        return is_zero(node->inputs[1 - slot]);
    return node_is_map(node, MAP_SELECT) && slot == 0;
}

Handling gains_handling(const Node *node, int slot, int axis, int own_axis) {
    bool along_columns = axis == NO_AXIS || axis == node->inputs[slot]->shape.rank - 1;
    if ((slot == 0 && has_free_weights(node) && along_columns) || reads_only_signs(node, slot))
        return GAINS_ABSORBED;
    if (node->pinned || node->integral || node->mantissas || node->range[0] < node->range[1])
        return GAINS_UNDONE;
    if (node_is_map(node, MAP_LOG) ||
        (scales_by_constant(node) && (axis == NO_AXIS || axis == own_axis)))
        return GAINS_ABSORBED;
    return passes(node, slot, axis, own_axis) ? GAINS_PASSED : GAINS_UNDONE;
}

bool gains_come_free(const Node *node, int axis) {
    if (node->operation == OP_INPUT || node->operation == OP_CONSTANT || scales_by_constant(node))
        return true;
    const Product *product = &node->product;
    return has_free_weights(node) && !is_sum_of_squares(node) &&
           node_weight_rows(node) == product_channels(node) &&
           (axis == NO_AXIS ||
            ((product->low == 0 || isinf(product->low)) && isinf(product->high)));
}

static Gains *gains_of_view(const Node *view, const Gains *input) {
    if (!input || input->axis == NO_AXIS)
        return gains_copy(input);
    int axis = channels_axis_in_view(view, input->axis);
    Gains *gains = gains_new(axis, view->shape.extents[axis]);
    for (int64_t c = 0; c < gains->count; c++)
        gains->values[c] = input->values[channels_source_in_view(view, input->axis, axis, c)];
    return unless_all_ones(gains);
}

static Gains *gains_of_concat(const Node *node, const Gains *const *inputs) {
    Gains *gains = gains_new(node->axis, node->shape.extents[node->axis]);
    float *next = gains->values;
    for (int i = 0; i < node->input_count; i++)
        for (int64_t c = 0; c < node->inputs[i]->shape.extents[node->axis]; c++)
            *next++ = gains_at(inputs[i], c);
    return unless_all_ones(gains);
}

/* Constants take on any gains, and of the other terms the greatest count. */
static Gains *agreed_gains(const Node *node, const Gains *const *inputs) {
    int first = node->input_count - 2, second = first + 1;
    if (node_is_constant(node->inputs[first]) || node_is_constant(node->inputs[second]))
        return gains_copy(inputs[node_is_constant(node->inputs[first]) ? second : first]);
    return combined(MAP_MAX, inputs[first], inputs[second]);
}

Gains *gains_of_result(const Node *node, const Gains *const *inputs) {
    if (node->input_count == 0)
        return NULL;
    if (node->operation == OP_VIEW)
        return gains_of_view(node, inputs[0]);
    if (node->operation == OP_CONCAT)
        return gains_of_concat(node, inputs);
    if (gains_must_agree(node))
        return agreed_gains(node, inputs);
    if (node_is_map(node, MAP_MUL) || node_is_map(node, MAP_DIV))
        return combined(node->function, inputs[0], inputs[1]);
    return node_is_map(node, MAP_SQRT) ? combined(MAP_SQRT, inputs[0], NULL)
                                       : gains_copy(inputs[0]);
}
