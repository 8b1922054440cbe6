/* Whole numbers, which are exact throughout int32. A result beyond that counts as saturation. */
#ifndef COMPILER_ARITHMETIC_WHOLE_H
#define COMPILER_ARITHMETIC_WHOLE_H

#include "compiler/arithmetic/fixed.h"

/* Whether its values are whole, and its format holds no more than int32 does. */
bool node_is_whole(const Node *node);
bool fixed_fits_word(Fixed x);
/* The same number, rounded and saturated, so that its word is its value. */
Fixed whole_of(Alu *alu, Fixed x);

bool whole_has_function(MapFunction function);
/* Any of those, or MAP_POW with its result rounded. */
Fixed whole_apply(Alu *alu, MapFunction function, Fixed x, Fixed y, Fixed z);

/* The row of a gather's table that a stored index chooses. One out of range is saturation. */
Value gather_row(Alu *alu, const Node *node, Value index, bool watched);

#endif
