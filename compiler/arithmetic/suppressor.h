/* OP_SUPPRESS on stored integers. A ratio of areas needs neither their scale nor their zero. */
#ifndef COMPILER_ARITHMETIC_SUPPRESSOR_H
#define COMPILER_ARITHMETIC_SUPPRESSOR_H

#include "compiler/graph/suppression.h"

typedef struct {
    int32_t least_score; /* the first that is above the floor, as it is stored */
    /* Two boxes overlap too much where they share more than this many 2^-32 of the sum of their
     * areas, rounded down. The sum has 64 bits. */
    uint32_t share;
} Suppressor;

Suppressor suppressor_of(const Node *node);

#endif
