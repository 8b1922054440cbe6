/* A long sum of wide words is exact in two: the sum that wraps, and the sum of the terms' upper
 * bits, which says how often it did. A product of fractions is a sum of logarithms and a product of
 * signs.
 */
#include "compiler/kernels/reducer.h"

#include "compiler/kernels/expression.h"
#include "isa/arithmetic.h"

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
    if (reducer->count > SHORT_SUM || reducer->node->integral)
        reducer->split_bits = MIN(excess_bits, SAFE_BITS - bits_to_hold(count));
    reducer->dropped_bits = excess_bits - reducer->split_bits;
    set_word(reducer, ISA_VADD, 0);
    if (reducer->split_bits)
        set_word(reducer, ISA_VADD, 0);
}

static void plan_product(Reducer *reducer) {
    if (reducer->node->integral) {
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

static Fixed prepared(Draft *draft, const Node *node, Fixed element) {
    if (node->reduction == REDUCE_PRODUCT)
        return node->integral ? fixed_at_scale(draft, element, 1) : fixed_plain(draft, element);
    return node->reduction == REDUCE_SUM ? element : fixed_upright(draft, element);
}

Reducer reducer_new(Draft *draft, const Node *node, Fixed element) {
    Reducer reducer = {.node = node,
                       .count = node_elements(node->inputs[0]) / node_elements(node),
                       .element = prepared(draft, node, element)};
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

static Value rounded_shift(Draft *draft, Value word, int bits) {
    return bits ? draft_shifted(draft, ISA_VFMUL, word, value_constant(1), bits) : word;
}

static double logarithm_scale(const Reducer *reducer) {
    return ldexp(G_LN2, reducer->dropped_bits - ISA_LOG_FRACTION_BITS);
}

void reducer_words(Draft *draft, const Reducer *reducer, Fixed element, Value *words) {
    element = prepared(draft, reducer->node, element);
    words[0] = element.value;
    if (reducer->node->reduction == REDUCE_SUM) {
        words[0] = rounded_shift(draft, element.value, reducer->dropped_bits);
        if (reducer->split_bits)
            words[1] = draft_with(draft, ISA_VSRA, words[0], reducer->split_bits);
    } else if (reducer->node->reduction == REDUCE_PRODUCT && reducer->word_count > 1) {
        Fixed logarithm = fixed_log(draft, fixed_abs(draft, element));
        words[0] = fixed_at_scale(draft, logarithm, logarithm_scale(reducer)).value;
        words[1] = fixed_clamp_word(draft, element, -1, 1).value;
    }
}

void reducer_combine(Draft *draft, const Reducer *reducer, const Value *totals,
                     const Value *words) {
    for (int word = reducer->word_count - 1; word >= 0; word--) {
        if (reducer->combine[word] == ISA_VSEL)
            draft_assign(
                draft, totals[word],
                draft_select(draft, ISA_VPLT, totals[0], words[0], words[word], totals[word]));
        else
            draft_update(draft, totals[word], reducer->combine[word], words[word]);
    }
}

static Fixed sum_result(Draft *draft, const Reducer *reducer, const Value *totals) {
    double count = (double)reducer->count;
    const Fixed *term = &reducer->element;
    int shift = reducer->dropped_bits + reducer->split_bits;
    double slack = shift ? 1 : 0;
    Fixed sum = {totals[reducer->word_count - 1], ldexp(term->scale, shift), count * term->offset,
                 (int32_t)(count * (ldexp(term->low, -shift) - slack)),
                 (int32_t)(count * (ldexp(term->high, -shift) + slack))};
    if (!reducer->split_bits)
        return sum;

    /* Takes back as many of the lower bits as the node's range leaves room for. */
    Value lower = draft_binary(draft, ISA_VSUB, totals[0],
                               draft_with(draft, ISA_VSLL, totals[1], reducer->split_bits));
    double reach = (node_limit(reducer->node) + fabs(sum.offset)) / fabs(sum.scale);
    int regained = CLAMP(SAFE_BITS + 1 - bits_to_hold(reach), 0, reducer->split_bits);
    if (reducer->node->integral && reducer->node->format.scale == fabs(term->scale))
        regained = reducer->split_bits;
    int32_t room = (int32_t)((INT32_MAX >> regained) - reducer->count - 1);
    sum = fixed_clamp_word(draft, sum, -room - (int32_t)reducer->count, room);
    lower = rounded_shift(draft, lower, reducer->split_bits - regained);
    sum.value =
        draft_binary(draft, ISA_VADD, draft_with(draft, ISA_VSLL, sum.value, regained), lower);
    return (Fixed){sum.value, ldexp(sum.scale, -regained), sum.offset, -INT32_MAX, INT32_MAX};
}

static Fixed product_result(Draft *draft, const Reducer *reducer, const Value *totals) {
    /* Once a product has saturated, its last bit depends on the order of its signs. */
    if (reducer->word_count == 1)
        return fixed_clamp_word(draft, fixed_integer(totals[0], INT32_MIN, INT32_MAX),
                                1 - INT32_MAX, INT32_MAX - 1);
    Fixed logarithm = {totals[0], logarithm_scale(reducer), 0, INT32_MIN, INT32_MAX};
    Fixed magnitude = fixed_exp(draft, logarithm, node_limit(reducer->node));
    return fixed_multiply(draft, magnitude, fixed_integer(totals[1], -1, 1), INFINITY);
}

Value reducer_result(Draft *draft, const Reducer *reducer, const Value *totals) {
    Fixed result = reducer->element;
    result.value = totals[0];
    if (reducer->node->reduction == REDUCE_SUM)
        result = sum_result(draft, reducer, totals);
    else if (reducer->node->reduction == REDUCE_PRODUCT)
        result = product_result(draft, reducer, totals);
    else if (reducer->node->reduction == REDUCE_ARGMAX)
        result = fixed_integer(totals[1], 0, (int32_t)reducer->count - 1);
    return fixed_in_format(draft, result, &reducer->node->format).value;
}
