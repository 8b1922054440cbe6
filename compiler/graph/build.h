/* Builders: each appends what it needs to a graph and returns the node that holds the result.
 *
 * They work out shapes and `integral`, compute whatever has only constant inputs, merge a view of a
 * view where strides allow, and return their input where there is nothing to do. So the result may
 * be an older node, or another primitive than the one asked for. A view that repeats a constant
 * stays a view: see node_is_constant. A result with no elements is an empty constant.
 *
 * Nodes run in the order that they are made, and C leaves the order of a call's arguments open. So
 * where two arguments would each make a node, make one of them beforehand.
 *
 * Arguments must be valid, with axes counted from 0: check a model's before building from them. */
#ifndef COMPILER_GRAPH_BUILD_H
#define COMPILER_GRAPH_BUILD_H

#include "compiler/graph/graph.h"

/* SHAPE(1, rows, 3) is a pointer to a shape that lives until the end of the block. */
#define SHAPE(...)                                                                                 \
    (&(GpnpuShape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define SHAPE_SCALAR (&(GpnpuShape){0})

Node *graph_input(Graph *graph, const char *name, const GpnpuShape *shape);
/* graph_constant copies `data`; graph_constant_take frees it with the node. */
Node *graph_constant(Graph *graph, const GpnpuShape *shape, const float *data);
Node *graph_constant_take(Graph *graph, const GpnpuShape *shape, float *data);
/* A constant that holds them exactly. */
Node *graph_integers(Graph *graph, const GpnpuShape *shape, const int32_t *integers);
/* One value, broadcast. */
Node *graph_fill(Graph *graph, const GpnpuShape *shape, float value);
/* A new OP_CONSTANT with the values of a node that node_is_constant. */
Node *graph_dense_copy(Graph *graph, const Node *node);
/* Expands a view of a constant into an OP_CONSTANT, and returns any other node as it is. */
Node *graph_dense(Graph *graph, Node *node);

Node *graph_view(Graph *graph, Node *input, const GpnpuShape *shape, const View *view);
Node *graph_reshape(Graph *graph, Node *input, const GpnpuShape *shape);
/* Axis a of the result is axis order[a] of the input. */
Node *graph_transpose(Graph *graph, Node *input, const int *order);
/* `count` indices of one axis, from `start` on. `step` may be negative. */
Node *graph_slice(Graph *graph, Node *input, int axis, int64_t start, int64_t count, int64_t step);
/* By NumPy's rule: the last axes line up, and those of extent 1 are repeated. */
Node *graph_broadcast(Graph *graph, Node *input, const GpnpuShape *shape);

Node *graph_concat(Graph *graph, int axis, int count, Node *const *inputs);
/* A negative amount crops. */
Node *graph_pad(Graph *graph, Node *input, const int64_t *before, const int64_t *after,
                float value);

/* Inputs past the function's arity are NULL. The others are broadcast against each other. */
Node *graph_map(Graph *graph, MapFunction function, Node *x, Node *y, Node *z);
Node *graph_unary(Graph *graph, MapFunction function, Node *x);
Node *graph_binary(Graph *graph, MapFunction function, Node *x, Node *y);
Node *graph_with_scalar(Graph *graph, MapFunction function, Node *x, float y);

/* Reduces the last `axis_count` axes, which the result lacks. */
Node *graph_reduce(Graph *graph, Reduction reduction, Node *input, int axis_count);
/* The same for any axes: bit a of `axes` stands for axis a. */
Node *graph_reduce_axes(Graph *graph, Reduction reduction, Node *input, unsigned axes);

/* `product` is product_plain() with changes, or NULL for just that. Its arrays are copied. Constant
 * weights become an OP_CONSTANT. */
Node *graph_conv(Graph *graph, Node *image, Node *weights, const Product *product);
Node *graph_matmul(Graph *graph, Node *left, Node *weights, const Product *product);

Node *graph_gather(Graph *graph, Node *table, Node *indices);
/* `extra` is the fourth input of OP_RECURRENT, and NULL for CELL_RNN. */
Node *graph_recurrent(Graph *graph, const Recurrence *recurrence, Node *gates, Node *weights,
                      Node *hidden, Node *extra);
Node *graph_suppress(Graph *graph, const Suppression *suppression, Node *const *inputs);
/* Is never folded, so that even a constant keeps its format. */
Node *graph_quantise(Graph *graph, Node *input, const GpnpuFormat *format);
/* Takes over the caller's reference to `call`. */
Node *graph_custom(Graph *graph, CustomCall *call, const GpnpuShape *shape, int input_count,
                   Node *const *inputs);

/* The shape that two broadcast to, or false where they do not. `result` may be either of them. */
bool shape_broadcast(const GpnpuShape *first, const GpnpuShape *second, GpnpuShape *result);

#endif
