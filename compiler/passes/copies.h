/* The part of `layout` that concerns a view of a view. No strides express the two at once, so the
 * inner one is a copy: that is how an upsampling, a shuffle or a space-to-depth arrives. */
#ifndef COMPILER_PASSES_COPIES_H
#define COMPILER_PASSES_COPIES_H

#include "compiler/passes/rewrite.h"

/* Makes each such chain one copy, in the order in which its result is read. */
bool copies_collapse(Graph *graph);
/* Builds a view over a copy that keeps its source's innermost axis, which leaves a transpose to
 * sink; or returns NULL. */
Node *copy_along_memory(Graph *graph, const Node *view);

#endif
