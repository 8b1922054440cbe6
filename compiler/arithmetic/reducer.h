/* The arithmetic of a reduction, which gives the same bits in whatever groups its elements are
 * taken. An element becomes one or two words, and words combine by operations that never round. */
#ifndef COMPILER_ARITHMETIC_REDUCER_H
#define COMPILER_ARITHMETIC_REDUCER_H

#include "compiler/arithmetic/expression.h"

enum { REDUCER_MAX_WORDS = 2 };

typedef struct {
    const Node *node;
    const Expression *expression; /* of its input */
    int64_t count;                /* of the elements of one result */
    Fixed element;                /* what the first word of an element means */
    int word_count;
    IsaOpcode combine[REDUCER_MAX_WORDS];
    int32_t identity[REDUCER_MAX_WORDS];
    int dropped_bits, split_bits; /* of a sum's terms, and of the logarithms of a product's */
} Reducer;

Reducer reducer_new(const Node *node, const Expression *expression);
/* The words of one element, given those of the expression's leaves. An argmax's second word, the
 * element's index, is left to the caller. It combines by ISA_VSEL: the total takes it where the
 * first word is greater than its own. */
void reducer_words(Alu *alu, const Reducer *reducer, const Value *leaves, Value *words);
/* The word to store. */
Value reducer_result(Alu *alu, const Reducer *reducer, const Value *totals);

#endif
