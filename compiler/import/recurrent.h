/* One direction of a recurrent layer. An LSTM's gates come as input, output, forget and candidate,
 * and a GRU's as update, reset and candidate. */
#ifndef COMPILER_IMPORT_RECURRENT_H
#define COMPILER_IMPORT_RECURRENT_H

#include "compiler/import/elementwise.h"
#include "compiler/import/scaling.h"

enum { MAX_ACTIVATIONS = 3 };

typedef struct {
    Value *hidden, *cell; /* [B, P] and [B, H], where P is H unless there is a projection */
} RecurrentState;

/* A layer that lacks a feature has NULL, 0 or false for it. */
typedef struct {
    Cell cell;
    int64_t size; /* H */
    bool reverse;
    Activation activations[MAX_ACTIVATIONS];
    Value *gates;   /* the input's share, with the bias: [T, B, gates * H] */
    Value *weights; /* [gates * H, P] */
    Value *lengths; /* [B, 1], where not every sequence is whole */
    RecurrentState first;
    float gate_clip;

    bool linear_before_reset; /* of a GRU */
    Value *candidate_bias;    /* [H], which such a GRU keeps apart */

    /* The rest is an LSTM's. */
    bool forgets_by_input;               /* the forget gate is 1 less the input gate */
    bool wants_cell;                     /* the last cell state is read */
    Value *peepholes;                    /* [3 * H] */
    Value *norm_gains, *norm_offsets;    /* [4 * H], for gates that are normalised */
    Value *projection, *projection_bias; /* [P, H] and [P] */
    float cell_clip, projection_clip;
    Rounding hidden_rounding, cell_rounding; /* only where the steps are unrolled */
} RecurrentLayer;

int recurrent_activation_count(Cell cell);
ActivationKind recurrent_usual_activation(Cell cell, int index);
/* `count` gates along an axis of `all`, from the one at `first` on. */
Value *recurrent_gates(const RecurrentLayer *layer, const Value *all, int axis, int first,
                       int count);
/* Returns the hidden states, [T, B, P]. The layer's shapes must agree. */
Value *recurrent_run(const RecurrentLayer *layer, RecurrentState *last);

#endif
