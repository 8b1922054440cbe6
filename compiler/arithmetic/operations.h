/* The integer reference's operations. Every tensor is row-major, with a word for each element. */
#ifndef COMPILER_ARITHMETIC_OPERATIONS_H
#define COMPILER_ARITHMETIC_OPERATIONS_H

#include "compiler/arithmetic/arithmetic.h"
#include "compiler/arithmetic/evaluator.h"

typedef struct {
    const Arithmetic *arithmetic;
    Evaluator *evaluator;
    int32_t **tensors;    /* by node index; those that the operation reads are there */
    int64_t *saturations; /* the same */
} IntegerRun;

static inline const int32_t *words_of(const IntegerRun *run, const Node *node) {
    return run->tensors[node->index];
}

/* reference_maps.c */
void integer_tree(const IntegerRun *run, const GPtrArray *tree, int32_t *output);
void integer_gather(const IntegerRun *run, const Node *node, int32_t *output);
/* reference_product.c */
void integer_product(const IntegerRun *run, const Node *node, int32_t *output);
/* reference_recurrent.c */
void integer_recurrent(const IntegerRun *run, const Node *node, int32_t *output);
/* suppressor.c */
void integer_suppress(const IntegerRun *run, const Node *node, int32_t *output);

#endif
