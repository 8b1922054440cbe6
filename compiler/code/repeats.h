/* Finding what repeats in a list of steps, so that it can be written once, as a loop. */
#ifndef COMPILER_CODE_REPEATS_H
#define COMPILER_CODE_REPEATS_H

#include "compiler/code/builder.h"

/* Numbers values of one size from 0, giving equal bytes the same number. */
typedef struct Interned Interned;

Interned *interned_new(size_t value_bytes);
void interned_free(Interned *interned);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Interned, interned_free)
int64_t interned_add(Interned *interned, const void *value);
const void *interned_get(const Interned *interned, int64_t number);
int64_t interned_count(const Interned *interned);

/* Has the effect of calling `emit` for each number of `sequence`, but puts loops, nested as need
 * be, around what repeats. */
void builder_roll_up(Builder *builder, const int64_t *sequence, int64_t length,
                     void (*emit)(void *user, int64_t number), void *user);

#endif
