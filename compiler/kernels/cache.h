/* The body that keeps a decoder's cache: it writes this step's row, and reads those that exist.
 * Both depend on the position, so it starts its own copies. */
#ifndef COMPILER_KERNELS_CACHE_H
#define COMPILER_KERNELS_CACHE_H

#include "compiler/codegen/builder.h"
#include "compiler/tile/call.h"

enum { CACHE_ROWS, CACHE_NEW_ROW, CACHE_POSITION }; /* the inputs of its call */

/* Its parameters are the call's inputs and its output, whose later rows it leaves as they are. */
void cache_write_copies(Builder *builder, const KernelCall *call);

#endif
