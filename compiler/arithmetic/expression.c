/* Evaluates a group of maps in fixed point. A node's format says how great its value may become,
 * but only a quantisation, a pinned node or a whole number is really rounded to one. */
#include "compiler/arithmetic/expression.h"

#include "compiler/arithmetic/whole.h"
#include "compiler/graph/functions.h"

#include <math.h>

/* How far a value that is never stored may stray beyond a narrow format, and a whole number beyond
 * its range where it meets a fraction. */
static const double HEADROOM = 16;
static const double WHOLE_HEADROOM = 64;
/* Stands for an infinite constant. */
static const double GREATEST_CONSTANT = 1e30;

static int index_of(const Node *const *nodes, int count, const Node *node) {
    while (--count >= 0 && nodes[count] != node)
        continue;
    return count;
}

int expression_index(const Expression *expression, const Node *node) {
    return index_of(expression->nodes, expression->node_count, node);
}

static double uniform_value(const Node *node) {
    float value = 0;
    node_is_uniform(node, &value);
    return fmin(fmax(value, -GREATEST_CONSTANT), GREATEST_CONSTANT);
}

static void note_input(Expression *expression, const Node *input) {
    if (expression_index(expression, input) < 0 && !node_is_uniform(input, NULL) &&
        index_of(expression->leaves, expression->leaf_count, input) < 0) {
        g_assert(expression->leaf_count < TREE_MAX_LEAVES);
        expression->leaves[expression->leaf_count++] = input;
    }
}

Expression expression_of(const Arithmetic *arithmetic, Node *const *nodes, int count,
                         const Node *root) {
    g_assert(count <= TREE_MAX_NODES);
    Expression expression = {arithmetic, .root = root};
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
    Alu *alu;
    const Expression *expression;
    const Value *leaves;
    const Node *stored; /* whose saturation shows when it is stored, and so needs no watch before */
    Fixed values[TREE_MAX_NODES];
    bool known[TREE_MAX_NODES];
} Evaluation;

/* A mask need only pass the end of the format, and leaves the other branch its precision. */
static Fixed branch(Fixed x, double limit) {
    const double beyond = 1.001 * limit;
    return fixed_is_constant(x) ? fixed_constant(CLAMP(fixed_least(x), -beyond, beyond)) : x;
}

/* A positive divisor that is the same along each row, as in a softmax or a normalisation. */
static bool divides_rows(const Node *node) {
    const int64_t least_length = 8;
    const Node *divisor = node->inputs[1];
    int last = divisor->shape.rank - 1;
    return divisor->operation == OP_VIEW && last >= 0 && divisor->view.strides[last] == 0 &&
           divisor->shape.extents[last] >= least_length && divisor->range[0] > 0 &&
           !divisor->integral;
}

static Fixed apply(Alu *alu, const Node *node, Fixed x, Fixed y, Fixed z) {
    double limit = node_limit(node);
    switch (node->function) {
    case MAP_NEG: return fixed_affine(x, -1, 0);
    case MAP_ABS: return fixed_abs(alu, x);
    case MAP_SQRT: return fixed_sqrt(alu, x);
    case MAP_EXP: return fixed_exp(alu, x, limit);
    case MAP_LOG: return fixed_log(alu, x);
    case MAP_SIN: return fixed_sin(alu, x);
    case MAP_COS: return fixed_cos(alu, x);
    case MAP_TANH: return fixed_tanh(alu, x);
    case MAP_SIGMOID: return fixed_sigmoid(alu, x);
    case MAP_ERF: return fixed_erf(alu, x);
    case MAP_SOFTPLUS: return fixed_softplus(alu, x);
    case MAP_FLOOR: return fixed_floor(alu, x);
    case MAP_CEIL: return fixed_ceil(alu, x);
    case MAP_ROUND: return fixed_round(alu, x);
    case MAP_TRUNCATE: return fixed_truncate(alu, x);
    case MAP_EXPONENT: return fixed_exponent(alu, x, node->inputs[0]->format.scale);
    case MAP_ADD: return fixed_add_within(alu, x, y, node->tolerance);
    case MAP_SUB: return fixed_subtract(alu, x, y);
    case MAP_MUL: return fixed_multiply(alu, x, y, limit);
    case MAP_DIV:
        return (divides_rows(node) ? fixed_divide_by_reciprocal : fixed_divide)(alu, x, y, limit);
    case MAP_MIN: return fixed_min(alu, x, y);
    case MAP_MAX: return fixed_max(alu, x, y);
    case MAP_POW: return fixed_pow(alu, x, y, limit);
    case MAP_LDEXP: return fixed_ldexp(alu, x, y, limit);
    case MAP_LESS: return fixed_less(alu, x, y);
    case MAP_EQUAL: return fixed_equal(alu, x, y);
    case MAP_SELECT: return fixed_select(alu, x, branch(y, limit), branch(z, limit));
    default: return x;
    }
}

/* A whole number compares with a fraction as it does with a whole one beside that. */
static void round_compared_constant(const Node *node, Fixed *inputs) {
    for (int side = 0; side < 2; side++) {
        if (!fixed_is_constant(inputs[side]) || !node->inputs[1 - side]->integral)
            continue;
        double value = fixed_least(inputs[side]);
        if (node->function == MAP_LESS)
            inputs[side] = fixed_constant(side ? ceil(value) : floor(value));
        else if (node->function == MAP_EQUAL && value != floor(value))
            inputs[side] = fixed_constant(GREATEST_CONSTANT);
    }
}

static bool is_among_wholes(const Node *node, const Fixed *inputs) {
    if (node->function == MAP_QUOTIENT || node->function == MAP_REMAINDER)
        return true;
    bool whole = node_is_whole(node) && whole_has_function(node->function);
    for (int index = node->function == MAP_SELECT; index < node->input_count; index++) {
        Fixed x = inputs[index];
        whole &=
            fixed_fits_word(x) && (fixed_is_constant(x) ? fixed_least(x) == rint(fixed_least(x))
                                                        : node->inputs[index]->integral);
    }
    return whole;
}

/* Whether the precision of the result, or of what follows it, hangs on how great that input is. */
static bool needs_room(const Evaluation *evaluation, const Node *node, const Fixed *inputs,
                       int index) {
    bool by_constant = index < 2 && fixed_is_constant(inputs[1 - index]);
    switch (node->function) {
    case MAP_MUL:
    case MAP_DIV: return by_constant && node != evaluation->expression->root;
    case MAP_MIN:
    case MAP_MAX:
    case MAP_LESS:
    case MAP_EQUAL: return !by_constant || fixed_fits_word(inputs[1 - index]);
    case MAP_SELECT: return index > 0;
    case MAP_ADD:
    case MAP_SUB:
    case MAP_SIN:
    case MAP_COS:
    case MAP_SOFTPLUS:
    case MAP_POW: return true;
    default: return false;
    }
}

/* The format of a whole number says nothing of its size. Beside a fraction, its range must say
 * where the point can go. */
static Fixed with_room_for_fraction(Evaluation *evaluation, const Node *input, Fixed x) {
    if (!input->integral || fixed_word_magnitude(x) <= UINT16_MAX)
        return x;
    const GpnpuFormat words = gpnpu_format_plain(GPNPU_I32, fabs(x.scale));
    double bound = WHOLE_HEADROOM * fmaxf(fmaxf(-input->range[0], input->range[1]), 4);
    Alu *alu = evaluation->alu;
    x = fixed_plain(alu, x);
    Interval told = evaluation->expression->arithmetic->told[input->index];
    alu->subject = (Subject){input, told.low<-bound, told.high> bound};
    return fixed_saturate_word(alu, x, gpnpu_format_encode(&words, -bound),
                               gpnpu_format_encode(&words, bound));
}

/* A root or logarithm has nothing to give for a negative input, and it is that which saturates. */
static Subject subject_of(const Evaluation *evaluation, const Node *node) {
    if (node_is_map(node, MAP_SQRT) || node_is_map(node, MAP_LOG))
        return (Subject){node->inputs[0], true, false};
    if (node == evaluation->stored && !node->integral)
        return (Subject){0};
    return arithmetic_subject(evaluation->expression->arithmetic, node);
}

static Fixed mapped(Evaluation *evaluation, const Node *node, Fixed *inputs) {
    Alu *alu = evaluation->alu;
    if (node->input_count == 2)
        round_compared_constant(node, inputs);
    bool whole = is_among_wholes(node, inputs);
    for (int index = 0; !whole && index < node->input_count; index++)
        if (needs_room(evaluation, node, inputs, index))
            inputs[index] = with_room_for_fraction(evaluation, node->inputs[index], inputs[index]);
    alu->subject = subject_of(evaluation, node);
    if (whole)
        return whole_apply(alu, node->function, inputs[0], inputs[1], inputs[2]);
    Fixed result = apply(alu, node, inputs[0], inputs[1], inputs[2]);
    bool rounds = node_is_whole(node) && !node->pinned && !fixed_is_constant(result);
    return rounds ? whole_of(alu, result) : result;
}

/* How a power of whole numbers is imported. */
static bool is_whole_power(const Expression *expression, const Node *node) {
    const Node *power = node->inputs[0];
    return node_is_map(node, MAP_ROUND) && node_is_whole(node) && node_is_map(power, MAP_POW) &&
           !power->pinned && power->inputs[0]->integral && power->inputs[1]->integral &&
           expression_index(expression, power) >= 0;
}

static Fixed value_of(Evaluation *evaluation, const Node *node);

static const Shortcut *shortcut_to(const Expression *expression, const Node *node) {
    for (int index = 0; index < expression->shortcut_count; index++)
        if (expression->shortcuts[index].result == node)
            return &expression->shortcuts[index];
    return NULL;
}

static Fixed unrounded(Evaluation *evaluation, const Node *node) {
    const Shortcut *shortcut = shortcut_to(evaluation->expression, node);
    if (shortcut)
        return curve_evaluate(evaluation->alu, shortcut->curve,
                              value_of(evaluation, shortcut->argument));
    const Node *reader = is_whole_power(evaluation->expression, node) ? node->inputs[0] : node;
    Fixed inputs[MAP_MAX_ARITY] = {0};
    for (int index = 0; index < reader->input_count; index++)
        inputs[index] = value_of(evaluation, reader->inputs[index]);
    if (reader == node)
        return node->operation == OP_MAP ? mapped(evaluation, node, inputs) : inputs[0];
    evaluation->alu->subject = (Subject){node, true, true};
    return whole_apply(evaluation->alu, MAP_POW, inputs[0], inputs[1], inputs[2]);
}

static Fixed computed(Evaluation *evaluation, const Node *node) {
    const Arithmetic *arithmetic = evaluation->expression->arithmetic;
    Fixed result = unrounded(evaluation, node);
    if (node->operation != OP_QUANTISE && !node->pinned)
        return result;
    evaluation->alu->subject = arithmetic_subject(arithmetic, node);
    return fixed_as_result(evaluation->alu, result, &node->format,
                           arithmetic_rounding(arithmetic, node));
}

static Fixed value_of(Evaluation *evaluation, const Node *node) {
    const Expression *expression = evaluation->expression;
    int leaf = index_of(expression->leaves, expression->leaf_count, node);
    int index = expression_index(expression, node);
    if (leaf >= 0)
        return fixed_stored(evaluation->leaves[leaf], &node->format);
    if (index < 0)
        return fixed_constant(uniform_value(node));
    if (!evaluation->known[index])
        evaluation->values[index] = computed(evaluation, node);
    evaluation->known[index] = true;
    return evaluation->values[index];
}

Fixed expression_value(Alu *alu, const Expression *expression, const Value *leaves,
                       const Node *node) {
    Evaluation evaluation = {.alu = alu, .expression = expression, .leaves = leaves};
    return value_of(&evaluation, node);
}

/* Returns false, unless the ending's input only rounds or clamps and so becomes part of it. */
static bool absorb(Ending *ending) {
    const Node *node = ending->input;
    if (node->operation == OP_QUANTISE || node->function == MAP_COPY) {
        ending->input = node->inputs[0];
        return true;
    }
    bool raises = node->function == MAP_MAX;
    for (int side = 0; side < 2 && (raises || node->function == MAP_MIN); side++) {
        if (!node_is_uniform(node->inputs[side], NULL))
            continue;
        GpnpuFormat *format = &ending->format;
        double bound = uniform_value(node->inputs[side]);
        ending->subject = subject_within(ending->subject, format, raises ? bound : -INFINITY,
                                         raises ? INFINITY : bound);
        *(raises ? &format->low : &format->high) = gpnpu_format_encode(format, bound);
        ending->input = node->inputs[1 - side];
        return true;
    }
    return false;
}

Ending expression_ending(const Expression *expression) {
    const Node *root = expression->root;
    Ending ending = {root, root->format, arithmetic_subject(expression->arithmetic, root)};
    while (expression_index(expression, ending.input) >= 0 &&
           (ending.input == root || (ending.input->operation == OP_MAP && !ending.input->pinned)) &&
           absorb(&ending))
        continue;
    return ending;
}

Value expression_word(Alu *alu, const Expression *expression, const Value *leaves) {
    Ending ending = expression_ending(expression);
    Evaluation evaluation = {.alu = alu, .expression = expression, .leaves = leaves};
    if (node_limit(ending.input) > 2 * format_magnitude(&ending.format))
        evaluation.stored = ending.input;
    const Shortcut *last = shortcut_to(expression, ending.input);
    bool stores = last && last->curve->stores;
    Fixed value = value_of(&evaluation, stores ? last->argument : ending.input);
    alu->subject = ending.subject;
    if (stores)
        return curve_evaluate(alu, last->curve, value).value;
    return fixed_as_result(alu, value, &ending.format,
                           arithmetic_rounding(expression->arithmetic, expression->root))
        .value;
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

/* The quotient is rounded to a float first, as ONNX's is. */
static int32_t quantised_as_float(const GpnpuFormat *format, double value) {
    double steps = value / format->scale;
    return gpnpu_format_encode(
        format, format->type == GPNPU_I32 ? value : rintf((float)steps) * format->scale);
}

/* The root's value, of an expression with one leaf, in doubles or as a quantised model has it. */
static double value_on_host(const Expression *expression, double leaf, bool in_floats) {
    double values[TREE_MAX_NODES];
    double latest = leaf;
    for (int index = 0; index < expression->node_count; index++) {
        const Node *node = expression->nodes[index];
        double inputs[MAP_MAX_ARITY] = {0};
        for (int input = 0; input < node->input_count; input++) {
            const Node *source = node->inputs[input];
            int earlier = index_of(expression->nodes, index, source);
            if (earlier >= 0)
                inputs[input] = values[earlier];
            else
                inputs[input] = source == expression->leaves[0] ? leaf : uniform_value(source);
        }
        MapFunction function = node->operation == OP_MAP ? node->function : MAP_COPY;
        latest = map_evaluate(function, inputs[0], inputs[1], inputs[2]);
        if (in_floats && (node->operation == OP_QUANTISE || node->pinned))
            latest = gpnpu_format_decode(&node->format, quantised_as_float(&node->format, latest));
        values[index] = latest = in_floats && !node->integral ? (float)latest : latest;
    }
    return latest;
}

double expression_real(double leaf, const void *expression) {
    return value_on_host(expression, leaf, false);
}

int32_t expression_word_in_floats(const Expression *expression, int32_t leaf) {
    float real = (float)gpnpu_format_decode(&expression->leaves[0]->format, leaf);
    return quantised_as_float(&expression->root->format, value_on_host(expression, real, true));
}
