/* The tasks that the scheduler can ask for. Each takes nodes of a quantised graph. The scheduler
 * finds out where every operand's node lies, through any views, and fills in its strides. */
#ifndef COMPILER_KERNELS_KERNELS_H
#define COMPILER_KERNELS_KERNELS_H

#include "compiler/kernels/task.h"

#include <gpnpu/machine.h>

/* `nodes` are maps and quantisations in the order that they run, the last of which may be a
 * reduction. Only the last is used elsewhere. An input that is uniform becomes no operand. */
Task *map_task(const Arithmetic *arithmetic, Node *const *nodes, int count);
/* Copies the elements of `node`, the task's one input, to its output, which has the same shape and
 * format. */
Task *copy_task(const Node *node);
Task *gather_task(const Arithmetic *arithmetic, const Node *node);
Task *recurrent_task(const Arithmetic *arithmetic, const Node *node);
Task *suppress_task(const Arithmetic *arithmetic, const Node *node);
Task *custom_task(const Arithmetic *arithmetic, const Node *node);

/* A conv or matmul, and after it any pointwise ones that product_chains allows. */
enum { PRODUCT_MAX_LAYERS = 4 };
Task *product_task(const Arithmetic *arithmetic, Node *const *nodes, int count);
/* Whether the last of `nodes`, the only user of the one before, had best read its input in LRM. */
bool product_chains(const Arithmetic *arithmetic, const GpnpuMachine *machine, unsigned tuning,
                    Node *const *nodes, int count);

#endif
