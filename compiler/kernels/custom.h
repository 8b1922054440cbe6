/* Users' kernels, as the rest of the compiler sees them. <gpnpu/kernel.h> is the users' side.
 *
 * An OP_CUSTOM node owns a reference to a CustomCall: a kernel with the attributes that the model
 * gave it. An input that is an OP_CONSTANT reaches the kernel as floats when it is compiled, so it
 * needs no format and is no operand of the task. */
#ifndef COMPILER_KERNELS_CUSTOM_H
#define COMPILER_KERNELS_CUSTOM_H

#include "compiler/import/custom.h"

typedef struct GpnpuKernel GpnpuKernel;
typedef struct CustomKernels CustomKernels;

/* Loads the kernels of the shared objects in `paths`, which ends with NULL or is NULL. Their code
 * stays loaded, so a graph may outlive the set. */
CustomKernels *custom_kernels_load(const char *const *paths, GError **error);
/* Adds a kernel that is linked into the caller, and that outlives every graph that uses it. */
bool custom_kernels_add(CustomKernels *kernels, const GpnpuKernel *kernel, GError **error);
void custom_kernels_free(CustomKernels *kernels);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CustomKernels, custom_kernels_free)

/* The CustomBinder whose user data is a CustomKernels. */
bool custom_bind(void *kernels, Graph *graph, const CustomNode *node, Node **outputs,
                 GError **error);

/* The type in which the kernel reads an input. It takes any scale, but no zero point. */
GpnpuType custom_input_type(const Node *node, int input);
/* The format that the kernel writes, given the node's `range`. */
GpnpuFormat custom_output_format(const Node *node);

#endif
