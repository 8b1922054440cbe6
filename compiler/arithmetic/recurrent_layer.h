/* The numbers and arithmetic of a recurrent layer, which are the same on every machine. */
#ifndef COMPILER_ARITHMETIC_RECURRENT_LAYER_H
#define COMPILER_ARITHMETIC_RECURRENT_LAYER_H

#include "compiler/arithmetic/curve.h"

enum { CELL_MAX_GATES = 4 };

typedef struct {
    const Node *node;
    int gates;
    int64_t units, steps;
    GpnpuFormat hidden, state; /* as the MACs read it; and as a unit keeps its own, or its cell */
    GpnpuFormat sum, row_scale, bias;
    int32_t *row_scales; /* by row of the weights */
    int32_t *biases;     /* of a GRU's candidate, by unit; otherwise NULL */
    bool uses_curve;
    Curve tanh;
    double tanh_step; /* of its argument */
    Subject subject;  /* of its output */
} RecurrentLayer;

RecurrentLayer recurrent_layer_new(const Arithmetic *arithmetic, const Node *node);
void recurrent_layer_clear(RecurrentLayer *layer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RecurrentLayer, recurrent_layer_clear)

/* The words that one step of one unit starts from. Each gate has a share that is `fed` by the
 * input, and the sum of its row's products with the hidden state. */
typedef struct {
    Value fed[CELL_MAX_GATES], sums[CELL_MAX_GATES], row_scales[CELL_MAX_GATES];
    Value bias, state;
} CellInputs;

typedef struct {
    Fixed hidden, state;
} CellState;

CellState cell_advance(Alu *alu, const RecurrentLayer *layer, const CellInputs *inputs);

/* What is kept of a step: the hidden state for the MACs, the unit's own state, and the output. The
 * first two also take the states that the layer starts from, where that is `first`. */
Value cell_hidden_word(Alu *alu, const RecurrentLayer *layer, Fixed hidden, bool first);
Value cell_state_word(Alu *alu, const RecurrentLayer *layer, Fixed state, bool first);
Value cell_output_word(Alu *alu, const RecurrentLayer *layer, Fixed value);

#endif
