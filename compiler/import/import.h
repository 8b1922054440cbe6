/* Import: a model file becomes a graph of the primitives in graph.h.
 *
 * Loading reads and checks the file. Importing fixes the inputs' shapes, folds everything that is
 * then known, and rewrites the rest. A loaded model never changes, so it may be imported many
 * times, from many threads. docs/onnx.md states the limits. */
#ifndef COMPILER_IMPORT_IMPORT_H
#define COMPILER_IMPORT_IMPORT_H

#include "compiler/import/custom.h"

typedef struct ModelFile ModelFile;

ModelFile *model_file_load(const char *path, GError **error);
/* `name` stands for the file in messages. External weights are looked for beside `path`, and
 * refused where that is NULL. */
ModelFile *model_file_parse(GBytes *bytes, const char *name, const char *path, GError **error);
void model_file_free(ModelFile *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ModelFile, model_file_free)

/* An input or output, as the model declares it. */
typedef struct {
    const char *name;
    bool has_shape;   /* false where even the rank is left open */
    GpnpuShape shape; /* a free axis has the extent -1 */
} DeclaredPort;

/* Weights that the model also lists as inputs are not counted. */
int model_file_input_count(const ModelFile *model);
const DeclaredPort *model_file_input(const ModelFile *model, int index);

/* Copies of the names of all inputs, weights and results, those inside branches too. */
GPtrArray *model_file_tensor_names(const ModelFile *model);
/* Copies of the real paths of the files that hold its external weights, in strcmp's order. */
GPtrArray *model_file_external_files(const ModelFile *model);

/* The SHA-256, in hexadecimal, of the nodes and weights. The caller frees it. */
char *model_file_digest(const ModelFile *model);

/* What the caller knows of one input. */
typedef struct {
    const char *name;        /* NULL: the input that has this binding's position */
    const GpnpuShape *shape; /* NULL: that of `example`, or else the declared one */
    /* A typical value, such as the first calibration input, or NULL. Some inputs decide shapes or
     * branches, or are an operator's parameters, and so must be known when compiling. Such an input
     * is frozen at its example, with a warning. It stays an input of the graph, unread. */
    const GpnpuTensor *example;
    bool frozen; /* set by the caller to freeze it in any case, and by the import where it did */
    bool is_constant; /* the caller knows that it never changes, so freezing needs no warning */
} InputBinding;

typedef struct {
    InputBinding *bindings;
    int binding_count;
    /* A slice of the model: NULL-terminated names of the tensors that become the graph's inputs
     * and outputs. NULL keeps the model's own. An inner tensor in `from` needs a binding. */
    const char *const *from, *const *to;
    CustomBinder *bind_custom; /* NULL refuses every custom node */
    void *custom_user;
    const GpnpuObserver *observer;
    GArray *output_types; /* unless NULL, receives the ElementType of each output */
    /* An operator that would write its keys and values into their past appends them instead. The
     * caller makes a cache of that, in which each token has its own row again. */
    bool appends_to_caches;
} ImportOptions;

/* `options` may be NULL. A free first axis that nothing fixes is taken as a batch of 1. One error
 * lists every node that cannot be compiled, a line each, as GPNPU_ERROR_UNSUPPORTED. */
Graph *import_graph(const ModelFile *model, const ImportOptions *options, GError **error);

#endif
