/* The numbers of a recurrent layer, which are the same on every machine. */
#ifndef COMPILER_KERNELS_RECURRENT_LAYER_H
#define COMPILER_KERNELS_RECURRENT_LAYER_H

#include "compiler/graph/graph.h"
#include "compiler/kernels/curve.h"

/* A unit's record is a word of scale for each gate, a word of
 * bias in a GRU, and then its rows of weights. */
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

#endif
