/* The float reference: runs a graph on the host, in floats, but exactly for whole numbers. Formats
 * are ignored, but for those of OP_QUANTISE, and the one step that MAP_EXPONENT gives for 0.
 *
 * The graph is only read, so any number of threads may run it at once. On one host the same inputs
 * give the same bytes. */
#ifndef COMPILER_GRAPH_REFERENCE_H
#define COMPILER_GRAPH_REFERENCE_H

#include "compiler/graph/graph.h"

/* Where a function takes these, they may be NULL. */
typedef struct {
    /* Sees the row-major values of each input and computed tensor, before their users do, and may
     * change them. Views and constants are not computed. */
    void (*visit)(void *user, const Node *node, float *values);
    void *user;
} ReferenceHooks;

/* Takes a tensor for each of the graph's inputs, with that input's number of elements. Returns a
 * GpnpuTensor for each output, in an array that owns them. Outputs of whole
 * numbers within int32 have `integers`. Only a custom kernel, an input of the
 * wrong size or a tensor too large for the host's memory can make it fail. */
GPtrArray *reference_run(const Graph *graph, const GpnpuTensor *const *inputs,
                         const ReferenceHooks *hooks, GError **error);

/* A run that may stop short of the outputs. It holds only the tensors that later nodes need. The
 * graph and the inputs must outlive it. */
typedef struct Reference Reference;

Reference *reference_start(const Graph *graph, const GpnpuTensor *const *inputs);
void reference_free(Reference *reference);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reference, reference_free)
/* Runs the remaining nodes before `stop`, or all of them where that is NULL. */
bool reference_advance(Reference *reference, const Node *stop, const ReferenceHooks *hooks,
                       GError **error);

/* Zeros in the node's shape. A small model can ask for any size, so unlike gpnpu_tensor_new this
 * fails where the host lacks the memory. */
GpnpuTensor *reference_tensor_new(const Node *node, GError **error);

/* The values of a node, not a view, whose inputs are all constant, and their rest or NULL. The
 * caller frees both. */
float *reference_fold(const Node *node, float **rest);

#endif
