/* Evaluates a group of maps in fixed point. A node's format says how great its value may become,
 * but only a quantisation, a pinned node or a whole number is really rounded to one. */
#include "compiler/kernels/expression.h"

#include "compiler/graph/functions.h"

#include <math.h>

/* How far a value that is never stored may stray beyond a narrow format, or beyond its range. */
static const double HEADROOM = 16;
/* Stands for an infinite constant. */
static const double GREATEST_CONSTANT = 1e30;

static int index_of(const Node *const *nodes, int count, const Node *node) {
    while (--count >= 0 && nodes[count] != node)
        continue;
    return count;
}

static double uniform_value(const Node *node) {
    float value = 0;
    node_is_uniform(node, &value);
    return fmin(fmax(value, -GREATEST_CONSTANT), GREATEST_CONSTANT);
}

static void note_input(Expression *expression, const Node *input) {
    if (index_of(expression->nodes, expression->node_count, input) < 0 &&
        !node_is_uniform(input, NULL) &&
        index_of(expression->leaves, expression->leaf_count, input) < 0) {
        g_assert(expression->leaf_count < MAP_TASK_MAX_LEAVES);
        expression->leaves[expression->leaf_count++] = input;
    }
}

Expression expression_of(Node *const *nodes, int count, const Node *root) {
    g_assert(count <= MAP_TASK_MAX_NODES);
    Expression expression = {.root = root};
    for (int index = 0; index < count; index++) {
        for (int input = 0; input < nodes[index]->input_count; input++)
            note_input(&expression, nodes[index]->inputs[input]);
        expression.nodes[expression.node_count++] = nodes[index];
    }
    note_input(&expression, root);
    return expression;
}

double node_limit(const Node *node) {
    return format_magnitude(&node->format) * (node->format.type == GPNPU_I32 ? 1 : HEADROOM);
}

typedef struct {
    Draft *draft;
    const Expression *expression;
    const Value *leaves;
    Fixed values[MAP_TASK_MAX_NODES];
    bool known[MAP_TASK_MAX_NODES];
} Evaluation;

static Fixed apply(Draft *draft, const Node *node, Fixed x, Fixed y, Fixed z) {
    double limit = node_limit(node);
    switch (node->function) {
    case MAP_NEG: return fixed_affine(x, -1, 0);
    case MAP_ABS: return fixed_abs(draft, x);
    case MAP_SQRT: return fixed_sqrt(draft, x);
    case MAP_EXP: return fixed_exp(draft, x, limit);
    case MAP_LOG: return fixed_log(draft, x);
    case MAP_SIN: return fixed_sin(draft, x);
    case MAP_COS: return fixed_cos(draft, x);
    case MAP_TANH: return fixed_tanh(draft, x);
    case MAP_SIGMOID: return fixed_sigmoid(draft, x);
    case MAP_ERF: return fixed_erf(draft, x);
    case MAP_SOFTPLUS: return fixed_softplus(draft, x);
    case MAP_FLOOR: return fixed_floor(draft, x);
    case MAP_CEIL: return fixed_ceil(draft, x);
    case MAP_ROUND: return fixed_round(draft, x);
    case MAP_TRUNCATE: return fixed_truncate(draft, x);
    case MAP_EXPONENT: return fixed_exponent(draft, x, node->inputs[0]->format.scale);
    case MAP_ADD: return fixed_add(draft, x, y);
    case MAP_SUB: return fixed_subtract(draft, x, y);
    case MAP_MUL: return fixed_multiply(draft, x, y, limit);
    case MAP_DIV: return fixed_divide(draft, x, y, limit);
    case MAP_MIN: return fixed_min(draft, x, y);
    case MAP_MAX: return fixed_max(draft, x, y);
    case MAP_POW: return fixed_pow(draft, x, y, limit);
    case MAP_LDEXP: return fixed_ldexp(draft, x, y, limit);
    case MAP_LESS: return fixed_less(draft, x, y);
    case MAP_EQUAL: return fixed_equal(draft, x, y);
    case MAP_SELECT:
        return fixed_select(draft, x,
                            fixed_is_constant(y) ? fixed_clamp(draft, y, -limit, limit) : y,
                            fixed_is_constant(z) ? fixed_clamp(draft, z, -limit, limit) : z);
    default: return x;
    }
}

static bool has_only_integral_inputs(const Node *node) {
    for (int index = 0; index < node->input_count; index++)
        if (!node->inputs[index]->integral)
            return false;
    return true;
}

/* The format of a whole number says nothing of its size. Among whole numbers that matters only to a
 * sum, which needs a spare bit; beside a fraction, the range must say where the point can go. */
static Fixed bounded_integer(Draft *draft, const Node *user, const Node *input, Fixed x) {
    const double exact_sum_bound = (1 << 30) - 8;
    bool sums = user->function == MAP_ADD || user->function == MAP_SUB;
    double bound = HEADROOM * fmax(fmaxf(-input->range[0], input->range[1]), HEADROOM);
    if (user->integral && has_only_integral_inputs(user))
        bound = sums ? exact_sum_bound : INFINITY;
    return fixed_word_magnitude(x) > UINT16_MAX ? fixed_clamp(draft, x, -bound, bound) : x;
}

static Fixed value_of(Evaluation *evaluation, const Node *node);

static Fixed computed(Evaluation *evaluation, const Node *node) {
    Draft *draft = evaluation->draft;
    Fixed inputs[MAP_MAX_ARITY] = {0};
    for (int index = 0; index < node->input_count; index++) {
        const Node *input = node->inputs[index];
        inputs[index] = value_of(evaluation, input);
        if (input->integral && node->operation == OP_MAP && node->function != MAP_COPY &&
            node->function != MAP_LDEXP)
            inputs[index] = bounded_integer(draft, node, input, inputs[index]);
    }
    Fixed result = node->operation == OP_QUANTISE
                       ? inputs[0]
                       : apply(draft, node, inputs[0], inputs[1], inputs[2]);
    if (node->operation == OP_QUANTISE || node->pinned)
        return fixed_in_format(draft, result, &node->format);
    if (node->integral && !fixed_is_constant(result) && node_limit(node) <= 2.0 * INT32_MAX)
        return fixed_at_scale(draft, result, 1);
    return result;
}

static Fixed value_of(Evaluation *evaluation, const Node *node) {
    const Expression *expression = evaluation->expression;
    int leaf = index_of(expression->leaves, expression->leaf_count, node);
    int index = index_of(expression->nodes, expression->node_count, node);
    if (leaf >= 0)
        return fixed_stored(evaluation->leaves[leaf], &node->format);
    if (index < 0)
        return fixed_constant(uniform_value(node));
    if (!evaluation->known[index])
        evaluation->values[index] = computed(evaluation, node);
    evaluation->known[index] = true;
    return evaluation->values[index];
}

Fixed expression_evaluate(Draft *draft, const Expression *expression, const Value *leaves) {
    Evaluation evaluation = {.draft = draft, .expression = expression, .leaves = leaves};
    return value_of(&evaluation, expression->root);
}

/* Where `node` only rounds or clamps, makes that part of storing in `format` and returns its input.
 */
static const Node *absorbed_into(const Node *node, GpnpuFormat *format) {
    if (node->operation == OP_QUANTISE || node->function == MAP_COPY)
        return node->inputs[0];
    if (node->function != MAP_MIN && node->function != MAP_MAX)
        return NULL;
    for (int side = 0; side < 2; side++) {
        if (node_is_uniform(node->inputs[side], NULL)) {
            int32_t bound = gpnpu_format_encode(format, uniform_value(node->inputs[side]));
            *(node->function == MAP_MAX ? &format->low : &format->high) = bound;
            return node->inputs[1 - side];
        }
    }
    return NULL;
}

Value expression_word(Draft *draft, const Expression *expression, const Value *leaves) {
    GpnpuFormat format = expression->root->format;
    const Node *node = expression->root;
    while (index_of(expression->nodes, expression->node_count, node) >= 0 &&
           (node == expression->root || (node->operation == OP_MAP && !node->pinned))) {
        const Node *input = absorbed_into(node, &format);
        if (!input)
            break;
        node = input;
    }
    Evaluation evaluation = {.draft = draft, .expression = expression, .leaves = leaves};
    return fixed_in_format(draft, value_of(&evaluation, node), &format).value;
}

bool expression_is_continuous(const Expression *expression) {
    for (int index = 0; index < expression->node_count; index++) {
        const Node *node = expression->nodes[index];
        bool rounds = node->operation == OP_QUANTISE || node->pinned;
        if (node->integral || (rounds && node != expression->root))
            return false;
    }
    return true;
}

double expression_real(double leaf, const void *expression) {
    const Expression *group = expression;
    double values[MAP_TASK_MAX_NODES];
    double latest = leaf;
    for (int index = 0; index < group->node_count; index++) {
        const Node *node = group->nodes[index];
        double inputs[MAP_MAX_ARITY] = {0};
        for (int input = 0; input < node->input_count; input++) {
            const Node *source = node->inputs[input];
            int earlier = index_of(group->nodes, index, source);
            if (earlier >= 0)
                inputs[input] = values[earlier];
            else
                inputs[input] = source == group->leaves[0] ? leaf : uniform_value(source);
        }
        MapFunction function = node->operation == OP_MAP ? node->function : MAP_COPY;
        values[index] = latest = map_evaluate(function, inputs[0], inputs[1], inputs[2]);
    }
    return latest;
}
