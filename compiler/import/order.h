/* Which nodes of a graph or function are needed, and in what order. */
#ifndef COMPILER_IMPORT_ORDER_H
#define COMPILER_IMPORT_ORDER_H

#include "compiler/import/file.h"

typedef struct {
    GPtrArray *nodes;   /* each after those that it reads, and otherwise as the file has them */
    GHashTable *wanted; /* the names that they read, and the results: see order_still_needs */
    int64_t names_seen; /* a measure of the work that this took */
} NodeOrder;

/* The nodes that `results` need, when the names that are keys of `given` are there already. */
NodeOrder order_nodes(Arena *arena, const GPtrArray *nodes, const GPtrArray *results,
                      GHashTable *given);
/* Whether a name is a result, or is read by a node from position `next` on. */
bool order_still_needs(const NodeOrder *order, const char *name, guint next);

#endif
