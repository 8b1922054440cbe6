/* The Alu that computes on the host: each operation at once, for a run of elements. */
#ifndef COMPILER_ARITHMETIC_EVALUATOR_H
#define COMPILER_ARITHMETIC_EVALUATOR_H

#include "compiler/arithmetic/alu.h"

enum { EVALUATOR_RUN = 1024 }; /* the most elements at once */

/* Hears of an operation that saturated some elements, with each one's excess in steps, or 0. */
typedef void SaturationHook(void *user, const Watch *watch, const double *excesses, int count);

typedef struct {
    Alu alu;
    SaturationHook *saturated; /* may be NULL */
    void *user;
    int count; /* of elements */
    /* Since it began: how many operations there were, and how many of them divide or the like. */
    int operations, slow_operations;
    GPtrArray *rows; /* the words of each value, by id */
    guint used_rows;
} Evaluator;

/* It starts on a run of no elements, which is enough to learn a recipe's scales and its cost. */
Evaluator evaluator_new(SaturationHook *saturated, void *user);
void evaluator_clear(Evaluator *evaluator);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Evaluator, evaluator_clear)

/* Starts on another run, and forgets all values. */
void evaluator_begin(Evaluator *evaluator, int count);
/* A value whose elements lie `stride` words apart. */
Value evaluator_read(Evaluator *evaluator, const int32_t *words, int64_t stride);
/* Its words, until the next run begins. */
const int32_t *evaluator_words(Evaluator *evaluator, Value value);
void evaluator_write(Evaluator *evaluator, int32_t *words, Value value);

#endif
