/* Gains by channel, and how each primitive deals with an input that has them.
 *
 * A tensor with gains holds the model's values divided by them, which raises its quiet channels to
 * where one format serves them all. */
#ifndef COMPILER_QUANTISE_EQUALISE_GAINS_H
#define COMPILER_QUANTISE_EQUALISE_GAINS_H

#include "compiler/quantise/channels.h"

/* NULL stands for gains of 1 throughout. Free it with g_free. */
typedef struct {
    int axis; /* NO_AXIS for one gain for all */
    int64_t count;
    float values[];
} Gains;

/* All 1. */
Gains *gains_new(int axis, int64_t count);
Gains *gains_copy(const Gains *gains);
float gains_at(const Gains *gains, int64_t channel);
/* first / second, which lie along one axis, or NULL where that is 1 throughout. */
Gains *gains_ratio(const Gains *first, const Gains *second);

typedef enum {
    GAINS_UNDONE,    /* the node needs the model's values, which takes a multiplication */
    GAINS_ABSORBED,  /* its constants take them on, or they make no difference to it */
    GAINS_PASSED,    /* its result has them in turn */
    GAINS_CANCELLED, /* those of the tensor that it is multiplied by make up for them */
} Handling;

/* For gains along `axis` of input number `slot`, where the node's own channels lie along
 * `own_axis`.
 */
Handling gains_handling(const Node *node, int slot, int axis, int own_axis);
/* Whether the inputs that it passes on must all have the same gains, as the terms of a sum must. */
bool gains_must_agree(const Node *node);
/* Whether its constants can give its result any gains along this axis. */
bool gains_come_free(const Node *node, int axis);
/* The gains of its result, from those that it passes on of each input. */
Gains *gains_of_result(const Node *node, const Gains *const *inputs);

#endif
