/* The arithmetic of a reduction, which gives the same bits in whatever groups its elements are
 * taken. An element becomes one or two words, and words combine by operations that never round. */
#ifndef COMPILER_KERNELS_REDUCER_H
#define COMPILER_KERNELS_REDUCER_H

#include "compiler/graph/graph.h"
#include "compiler/kernels/fixed.h"

enum { REDUCER_MAX_WORDS = 2 };

typedef struct {
    const Node *node;
    int64_t count; /* of the elements of one result */
    Fixed element; /* what the first word of an element means */
    int word_count;
    IsaOpcode combine[REDUCER_MAX_WORDS];
    int32_t identity[REDUCER_MAX_WORDS];
    int dropped_bits, split_bits; /* of a sum's terms, and of the logarithms of a product's */
} Reducer;

/* `element` is any value of the reduction's input, in any draft. */
Reducer reducer_new(Draft *draft, const Node *node, Fixed element);
/* An argmax's second word, the element's index, is left to the caller. */
void reducer_words(Draft *draft, const Reducer *reducer, Fixed element, Value *words);
/* Takes `words` into the variables `totals`. */
void reducer_combine(Draft *draft, const Reducer *reducer, const Value *totals, const Value *words);
/* The word to store. */
Value reducer_result(Draft *draft, const Reducer *reducer, const Value *totals);

#endif
