/* The control core's routine for OP_SUPPRESS. */
#ifndef COMPILER_KERNELS_SUPPRESS_H
#define COMPILER_KERNELS_SUPPRESS_H

#include "compiler/graph/graph.h"

enum { SUPPRESS_FIRST_ADDRESS_REGISTER = 6 };

/* An array of IsaInstruction, whose branches are already counted: it may lie anywhere, but must be
 * kept whole and in order. It takes the OCM addresses of the three inputs, the output and the
 * scratch, all dense, from x6 on. It changes every scalar register but x1 and x2, uses one hardware
 * loop, and falls out at its end. */
GArray *suppress_routine(const Node *node);
int64_t suppress_scratch_bytes(const Node *node);
/* For a scene with a few dozen live boxes. */
int64_t suppress_cycles(const Node *node);

#endif
