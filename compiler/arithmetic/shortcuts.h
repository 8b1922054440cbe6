/* Which parts of an expression follow a curve. */
#ifndef COMPILER_ARITHMETIC_SHORTCUTS_H
#define COMPILER_ARITHMETIC_SHORTCUTS_H

#include "compiler/arithmetic/expression.h"

/* Gives an expression whose root is stored its shortcuts, of at most CURVE_MOST_BYTES in all. */
void shortcuts_find(Expression *expression);
void shortcuts_free(Expression *expression);

#endif
