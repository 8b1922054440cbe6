/* Exponents element by element, for the modulus of a complex number or of a short vector. */
#ifndef COMPILER_QUANTISE_PREPARE_MODULUS_H
#define COMPILER_QUANTISE_PREPARE_MODULUS_H

#include "compiler/graph/graph.h"

/* Rewrites each sqrt(x^2 + y^2 + ... + c) so that small results keep their precision. */
void moduli_scale(Graph *graph);

#endif
