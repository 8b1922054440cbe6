/* The integer reference: runs a quantised graph on the host, and gives exactly the bits that the
 * device must, on any machine. The graph is only read, so several threads may run it at once. */
#ifndef COMPILER_ARITHMETIC_REFERENCE_H
#define COMPILER_ARITHMETIC_REFERENCE_H

#include "compiler/arithmetic/options.h"
#include "compiler/graph/graph.h"

/* Takes a tensor of real values for each input, and returns a GpnpuTensor for each output, in an
 * array that owns them. Both are converted as the host does. Unless `saturations` is NULL, the
 * values of each node that saturate are added to it, by node index. */
GPtrArray *integer_run(const Graph *graph, ArithmeticOptions options,
                       const GpnpuTensor *const *inputs, int64_t *saturations, GError **error);

/* False for a graph with a custom kernel. That is the user's own code, which only the simulator can
 * run, so the reference rounds its float meaning instead, and is then only near the device. */
bool integer_run_is_exact(const Graph *graph);

#endif
