/* Moves a spectrum's window out of its weights. */
#ifndef COMPILER_QUANTISE_PREPARE_TAPER_H
#define COMPILER_QUANTISE_PREPARE_TAPER_H

#include "compiler/graph/graph.h"

/* `products` are those of a family, whose rows have their exponents and lie within `bound`. */
void taper_rows(Graph *graph, const GPtrArray *products, double bound);

#endif
