/* The walk through a model's nodes, into its functions and the branches that it takes. */
#ifndef COMPILER_IMPORT_WALK_H
#define COMPILER_IMPORT_WALK_H

#include "compiler/import/call.h"

typedef struct {
    Importer importer;
    const ModelFile *model;
    const ImportOptions *options;
    /* For each of the graph's inputs, the binding that may freeze it, or NULL. Inputs past these
     * stand in for the results of refused nodes. */
    GPtrArray *bindings;
    bool froze_input;    /* so that the import has to start again */
    GPtrArray *refusals; /* a line for each node that cannot be compiled */
    GHashTable *weights; /* the Value of each StoredTensor that has been read, or NULL once freed */
    int nesting;
    int64_t nodes_seen, names_seen;
} Walk;

/* Rewrites what the `results` need of the model's graph, given the Value of each name in `inputs`.
 * Returns their values, with NULL for those behind a refusal. */
Value **walk_model(Walk *walk, GHashTable *inputs, const GPtrArray *results);

/* Freezes the inputs that `node` depends on, if they are few and small enough to be settings. */
bool walk_freeze_inputs_of(Walk *walk, Node *node);
/* Whether `node` depends on the result of a refused node. */
bool walk_follows_refusal(Walk *walk, Node *node);

/* Lets the options' hook make the call's outputs or, without `inputs_known`, only check the node.
 */
void walk_bind_custom(const ImportOptions *options, const FileNode *node, Call *call,
                      bool inputs_known);

#endif
