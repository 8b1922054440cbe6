/* The bodies of a recurrent layer, each for one hidden unit in every PE.
 *
 * A step multiplies the unit's weights by the hidden state, which arrives over the bus, works out
 * the gates, and leaves the new state twice: for the next step, and in the output's format. */
#ifndef COMPILER_KERNELS_RECURRENT_H
#define COMPILER_KERNELS_RECURRENT_H

#include "compiler/arithmetic/recurrent_layer.h"
#include "compiler/codegen/values.h"

/* A unit's constants are a header, of a word of scale for each gate and a word of bias in a GRU,
 * and then its rows of weights. */
typedef struct {
    RecurrentLayer layer;
    int64_t header_bytes, row_bytes, unit_bytes;
    uint8_t *units;
} Cells;

Cells *cells_new(const Arithmetic *arithmetic, const Node *node);
void cells_free(void *details);

/* Whether the first hidden state (input 2) or cell state (input 3) is a tensor to be loaded. */
bool cells_load_state(const Cells *cells, int input);

/* The parameters of each follow, with one element in a word for each gate or state. */

/* The first states that are loaded; then the unit's own state, and the hidden one. */
void cells_write_start(Builder *builder, const Cells *cells);
/* The hidden states in OCM, `bytes` of a row of weights, and the sum that they start or add to. */
void cells_write_chunk(Builder *builder, const Cells *cells, int64_t bytes, bool resumes);
/* The hidden states in OCM or, unless it `multiplies`, the sums. Then the constants, the input's
 * share of the gates, the unit's own state, the hidden one, the result, and the tables. */
void cells_write_step(Builder *builder, const Cells *cells, bool multiplies,
                      const TablePlace *tables);
/* The unit's own state, and the result. */
void cells_write_last_state(Builder *builder, const Cells *cells);

#endif
