/* The kernel calls that a graph is lowered to. Each takes nodes of a quantised graph, and leaves it
 * to the caller to say where the operands lie. */
#ifndef COMPILER_SCHEDULE_TILING_KERNELS_H
#define COMPILER_SCHEDULE_TILING_KERNELS_H

#include "compiler/kernels/elementwise.h"
#include "compiler/tile/call.h"

/* `nodes` are maps and quantisations in the order that they run. Only the last is used elsewhere.
 * An input that is uniform becomes no operand. The call's details are an Elementwise. */
KernelCall *map_call(const Arithmetic *arithmetic, Node *const *nodes, int count);
/* The same with a reduction on top. */
KernelCall *reduce_call(const Arithmetic *arithmetic, Node *const *nodes, int count);
/* What those two share. */
KernelCall *elementwise_call(const Arithmetic *arithmetic, const Kernel *kernel, Node *const *nodes,
                             int count);
Work elementwise_work(const KernelCall *call);
/* Copies the elements of `node`, its one input, to its output, which has the same shape and format.
 */
KernelCall *copy_call(const Node *node);
/* A copy of an i32 tensor that sees each element as 2 or 4 digits, along an axis before the last.
 */
KernelCall *digits_call(const Node *node, int digits);

/* `nodes` are the trees of maps and reductions along the same rows, one after the other, and then
 * any concat that puts a value behind each row. NULL where they are not. */
KernelCall *rows_call(const Arithmetic *arithmetic, Node *const *nodes, int count);
bool rows_may_hold(const Node *node);

KernelCall *gather_call(const Arithmetic *arithmetic, const Node *node);
/* For the gather of a feed_is_cache, in place of it and its concat. It updates the cache too. */
KernelCall *cache_call(const Arithmetic *arithmetic, const Node *node);
KernelCall *recurrent_call(const Arithmetic *arithmetic, const Node *node);
KernelCall *suppress_call(const Arithmetic *arithmetic, const Node *node);
KernelCall *custom_call(const Arithmetic *arithmetic, const Node *node);

/* `nodes` are a conv or matmul, and then any tree of maps that is its epilogue. Pointwise layers
 * may follow in the same way. The inputs are the image, any weights that are not constant, and then
 * the sides of each epilogue, all along the axes of their layer. */
enum { PRODUCT_MAX_LAYERS = 6 };
KernelCall *product_call(const Arithmetic *arithmetic, Node *const *nodes, int count);

/* The digits that the input of a product must be dealt into, as Layer's `has_planes`; or 0. */
int product_planes(const Node *node, const GpnpuMachine *machine, unsigned tuning);

/* The call for a group that ends in its last node. */
KernelCall *call_of_nodes(const Arithmetic *arithmetic, Node *const *nodes, int count);
/* The same, or a copy, as the tile IR's text names it. */
KernelCall *call_of_kernel(const Arithmetic *arithmetic, const char *kernel, Node *const *nodes,
                           int count);

#endif
