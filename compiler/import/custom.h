/* How the import hands over a node that only a user's kernel can compute. */
#ifndef COMPILER_IMPORT_CUSTOM_H
#define COMPILER_IMPORT_CUSTOM_H

#include "compiler/graph/graph.h"

typedef struct {
    const char *name;
    const char *text;   /* of a string, or else NULL */
    GpnpuTensor tensor; /* of a number, a list of numbers or a tensor */
} CustomAttribute;

typedef struct {
    const char *domain, *type, *name;
    int input_count, output_count, attribute_count;
    /* NULL for one left out. The list is itself NULL behind a node that was refused, where all that
     * is asked is whether there is a kernel. */
    Node *const *inputs;
    const CustomAttribute *attributes;
} CustomNode;

/* Adds nodes to `graph` and fills `outputs`. The import puts the node's name before an error. */
typedef bool CustomBinder(void *user, Graph *graph, const CustomNode *node, Node **outputs,
                          GError **error);

#endif
