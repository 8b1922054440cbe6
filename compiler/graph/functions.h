/* The names of the IR's primitives, and what its maps and reductions mean in floats. */
#ifndef COMPILER_GRAPH_FUNCTIONS_H
#define COMPILER_GRAPH_FUNCTIONS_H

#include "compiler/graph/graph.h"

#include <math.h>

enum { MAP_MAX_ARITY = 3 };

const char *operation_name(Operation operation);
const char *map_name(MapFunction function);
const char *reduction_name(Reduction reduction);
const char *cell_name(Cell cell);
/* The function of a map, the reduction of a reduce ("reduce_sum"), the cell of a recurrent node or
 * else the operation: what the text form calls the node. */
const char *node_kind(const Node *node);

/* The result of reducing nothing. */
float reduction_identity(Reduction reduction);
/* The map that takes one more element into a reduction, other than an argmax. */
MapFunction reduction_step(Reduction reduction);

int map_arity(MapFunction function);
/* Whether the result is always whole, given whether the inputs are. */
bool map_is_integral(MapFunction function, bool integral_inputs);
/* Arguments past the arity are ignored. Here MAP_EXPONENT of 0 is MAP_EXPONENT_OF_ZERO. */
double map_evaluate(MapFunction function, double x, double y, double z);
enum { MAP_EXPONENT_OF_ZERO = -100 };
/* The same on `count` consecutive floats of each input. */
void map_evaluate_run(MapFunction function, const float *const *inputs, float *output,
                      int64_t count);

/* MAP_SIGMOID of one float, for the gates of recurrent layers. */
static inline float map_sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

#endif
