/* The numbers and arithmetic of a recurrent layer, which are the same on every machine. */
#ifndef COMPILER_KERNELS_RECURRENT_LAYER_H
#define COMPILER_KERNELS_RECURRENT_LAYER_H

#include "compiler/graph/graph.h"
#include "compiler/kernels/curve.h"

/* A unit's record is a word of scale for each gate, a word of bias in a GRU, and then its rows of
 * weights. */
typedef struct {
    const Node *node;
    int gates;
    int64_t units, steps;
    int64_t header_bytes, row_bytes, record_bytes;
    GpnpuFormat hidden, state; /* as the MACs read it; and as a PE keeps its own, or its cell */
    GpnpuFormat sum, row_scale, bias;
    uint8_t *records;
    Curve tanh;
} RecurrentLayer;

RecurrentLayer *recurrent_layer_new(const Node *node);
void recurrent_layer_free(void *layer);

enum { CELL_NO_TABLE = -1 };

/* What the code of a cell is written with. */
typedef struct {
    Draft *draft;
    const RecurrentLayer *layer;
    int32_t table;   /* where the curve of tanh lies in LRM, or CELL_NO_TABLE */
    IsaOperand bias; /* a GRU's, in the unit's record */
} CellCode;

/* Works out a unit's next hidden state, and updates `state`. Each gate has a share that is `fed` by
 * the input, and one that is `recurred` from the hidden state. */
Fixed cell_advance(const CellCode *code, const Fixed *fed, const Fixed *recurred, Fixed *state);

#endif
