/* A long sum of wide words is exact in two: the sum that wraps, and the sum of the terms' upper
 * bits, which says how often it did. A product of fractions is a sum of logarithms and a product of
 * signs.
 */
#include "compiler/arithmetic/reducer.h"

#include "compiler/arithmetic/evaluator.h"
#include "compiler/arithmetic/whole.h"

enum {
    SHORT_SUM = 16, /* terms, which may lose the four bits that their sum needs */
    SAFE_BITS = 30,
    LOG_WHOLE_BITS = 8,
};

static int bits_to_hold(double magnitude) {
    return (int)fmax(ceil(log2(magnitude)), 0);
}

static void set_word(Reducer *reducer, IsaOpcode combine, int32_t identity) {
    reducer->combine[reducer->word_count] = combine;
    reducer->identity[reducer->word_count++] = identity;
}

static void plan_sum(Reducer *reducer) {
    double count = (double)reducer->count;
    double greatest = count * fixed_word_magnitude(reducer->element);
    int excess_bits = greatest <= INT32_MAX ? 0 : bits_to_hold(greatest) - SAFE_BITS;
    if (reducer->count > SHORT_SUM || node_is_whole(reducer->node))
        reducer->split_bits = MIN(excess_bits, SAFE_BITS - bits_to_hold(count));
    reducer->dropped_bits = excess_bits - reducer->split_bits;
    set_word(reducer, ISA_VADD, 0);
    if (reducer->split_bits)
        set_word(reducer, ISA_VADD, 0);
}

static void plan_product(Reducer *reducer) {
    if (node_is_whole(reducer->node)) {
        set_word(reducer, ISA_VFMUL, 1);
        return;
    }
    double widest_bits = fmax(fabs(log2(reducer->element.scale)),
                              fabs(log2(fmax(fixed_magnitude(reducer->element), G_MINFLOAT))));
    int sum_bits = bits_to_hold((double)reducer->count * (widest_bits + 1));
    reducer->dropped_bits = MAX(sum_bits + 1 - LOG_WHOLE_BITS, 0);
    set_word(reducer, ISA_VADD, 0);
    set_word(reducer, ISA_VMUL, 1);
}

static Fixed element_of(Alu *alu, const Reducer *reducer, const Value *leaves) {
    const Node *node = reducer->node;
    Fixed element = expression_value(alu, reducer->expression, leaves, reducer->expression->root);
    alu->subject = (Subject){node->inputs[0], true, true};
    if (node->reduction == REDUCE_PRODUCT)
        return node_is_whole(node) ? whole_of(alu, element) : fixed_plain(alu, element);
    if (node->reduction != REDUCE_SUM)
        return fixed_upright(alu, element);
    return node_is_whole(node) && fixed_word_magnitude(element) > UINT16_MAX
               ? whole_of(alu, element)
               : element;
}

Reducer reducer_new(const Node *node, const Expression *expression) {
    g_auto(Evaluator) evaluator = evaluator_new(NULL, NULL);
    const Value leaves[TREE_MAX_LEAVES] = {0};
    Reducer reducer = {node, expression,
                       .count = node_elements(node->inputs[0]) / node_elements(node)};
    reducer.element = element_of(&evaluator.alu, &reducer, leaves);
    switch (node->reduction) {
    case REDUCE_SUM: plan_sum(&reducer); break;
    case REDUCE_PRODUCT: plan_product(&reducer); break;
    case REDUCE_MIN: set_word(&reducer, ISA_VMIN, INT32_MAX); break;
    default: set_word(&reducer, ISA_VMAX, INT32_MIN);
    }
    if (node->reduction == REDUCE_ARGMAX)
        set_word(&reducer, ISA_VSEL, 0);
    return reducer;
}

static Value rounded_shift(Alu *alu, Value word, int bits) {
    return bits ? alu_shifted(alu, ISA_VFMUL, word, value_constant(1), bits) : word;
}

static double logarithm_scale(const Reducer *reducer) {
    return ldexp(G_LN2, reducer->dropped_bits - ISA_LOG_FRACTION_BITS);
}

void reducer_words(Alu *alu, const Reducer *reducer, const Value *leaves, Value *words) {
    Fixed element = element_of(alu, reducer, leaves);
    words[0] = element.value;
    if (reducer->node->reduction == REDUCE_SUM) {
        words[0] = rounded_shift(alu, element.value, reducer->dropped_bits);
        if (reducer->split_bits)
            words[1] = alu_with(alu, ISA_VSRA, words[0], reducer->split_bits);
    } else if (reducer->node->reduction == REDUCE_PRODUCT && reducer->word_count > 1) {
        Fixed logarithm = fixed_log(alu, fixed_abs(alu, element));
        words[0] = fixed_at_scale(alu, logarithm, logarithm_scale(reducer)).value;
        words[1] = fixed_clamp_word(alu, element, -1, 1).value;
    }
}

/* The sum that wraps is the true one where that fits a word. Putting it together again from its
 * upper bits, which cannot wrap, makes it saturate where it does not. */
static Fixed whole_sum(Alu *alu, const Reducer *reducer, Value upper, Value lower) {
    int bits = reducer->split_bits;
    upper = alu_binary(alu, ISA_VADD, upper, alu_with(alu, ISA_VSRA, lower, bits));
    upper = alu_watched(alu, ISA_VFMUL, upper, value_constant(1 << bits), 0,
                        fixed_word_watch(alu, 1, -INFINITY, INFINITY));
    return fixed_integer(
        alu_binary(alu, ISA_VOR, upper, alu_with(alu, ISA_VAND, lower, (1 << bits) - 1)), INT32_MIN,
        INT32_MAX);
}

static Fixed sum_result(Alu *alu, const Reducer *reducer, const Value *totals) {
    double count = (double)reducer->count;
    const Fixed *term = &reducer->element;
    int shift = reducer->dropped_bits + reducer->split_bits;
    double slack = shift ? 1 : 0;
    Fixed sum = {totals[reducer->word_count - 1], ldexp(term->scale, shift), count * term->offset,
                 (int32_t)(count * (ldexp(term->low, -shift) - slack)),
                 (int32_t)(count * (ldexp(term->high, -shift) + slack))};
    if (!reducer->split_bits)
        return sum;

    Value lower = alu_binary(alu, ISA_VSUB, totals[0],
                             alu_with(alu, ISA_VSLL, totals[1], reducer->split_bits));
    if (node_is_whole(reducer->node) && term->scale == 1 && term->offset == 0 &&
        !reducer->dropped_bits)
        return whole_sum(alu, reducer, totals[1], lower);

    /* Takes back as many of the lower bits as the node's range leaves room for. */
    double reach = (node_limit(reducer->node) + fabs(sum.offset)) / fabs(sum.scale);
    int regained = CLAMP(SAFE_BITS + 1 - bits_to_hold(reach), 0, reducer->split_bits);
    int32_t room = (int32_t)((INT32_MAX >> regained) - reducer->count - 1);
    sum = fixed_saturate_word(alu, sum, -room - (int32_t)reducer->count, room);
    lower = rounded_shift(alu, lower, reducer->split_bits - regained);
    sum.value = alu_binary(alu, ISA_VADD, alu_with(alu, ISA_VSLL, sum.value, regained), lower);
    return (Fixed){sum.value, ldexp(sum.scale, -regained), sum.offset, -INT32_MAX, INT32_MAX};
}

static Fixed product_result(Alu *alu, const Reducer *reducer, const Value *totals) {
    /* Once a product has saturated, its last bit depends on the order of its signs. */
    if (reducer->word_count == 1)
        return fixed_saturate_word(alu, fixed_integer(totals[0], INT32_MIN, INT32_MAX),
                                   1 - INT32_MAX, INT32_MAX - 1);
    Fixed logarithm = {totals[0], logarithm_scale(reducer), 0, INT32_MIN, INT32_MAX};
    Fixed magnitude = fixed_exp(alu, logarithm, node_limit(reducer->node));
    return fixed_multiply(alu, magnitude, fixed_integer(totals[1], -1, 1), INFINITY);
}

Value reducer_result(Alu *alu, const Reducer *reducer, const Value *totals) {
    const Arithmetic *arithmetic = reducer->expression->arithmetic;
    alu->subject = arithmetic_subject(arithmetic, reducer->node);
    Fixed result = reducer->element;
    result.value = totals[0];
    if (reducer->node->reduction == REDUCE_SUM)
        result = sum_result(alu, reducer, totals);
    else if (reducer->node->reduction == REDUCE_PRODUCT)
        result = product_result(alu, reducer, totals);
    else if (reducer->node->reduction == REDUCE_ARGMAX)
        result = fixed_integer(totals[1], 0, (int32_t)reducer->count - 1);
    return fixed_as_result(alu, result, &reducer->node->format,
                           arithmetic_rounding(arithmetic, reducer->node))
        .value;
}
