/* The names that users give for tensors and nodes, and the nodes that those became. */
#ifndef COMPILER_QUANTISE_NAMES_H
#define COMPILER_QUANTISE_NAMES_H

#include "compiler/graph/graph.h"

typedef struct Names Names;

/* Passes made `graph` from `model`. `more` has any names of the model's file that are in neither,
 * or is NULL. All three must outlive the result, unchanged. */
Names *names_new(const Graph *graph, const Graph *model, const GPtrArray *more);
void names_free(Names *names);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Names, names_free)

/* The name that `typed` is, in any letter case; or NULL, with an error that offers the nearest. */
const char *names_spell(const Names *names, const char *typed, GError **error);
/* The names, in order, that fit a pattern of * and ?, in any letter case. Those that the compiler
 * made up are left out. */
GPtrArray *names_match(const Names *names, const char *pattern);
/* The node that holds the values of this tensor, or of this node of the model; or NULL. With
 * `or_fused`, the node into which it was fused will do. */
Node *names_find(const Names *names, const char *name, bool or_fused);

#endif
