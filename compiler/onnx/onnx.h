/* ONNX import: a model file becomes a graph of the primitives in graph.h.
 *
 * Loading reads and checks the file. Importing fixes the inputs' shapes, folds everything that is
 * then known, and rewrites the rest. A loaded model never changes, so it may be imported many
 * times, from many threads. docs/onnx.md states the limits. */
#ifndef COMPILER_ONNX_ONNX_H
#define COMPILER_ONNX_ONNX_H

#include "compiler/graph/graph.h"

typedef struct OnnxModel OnnxModel;

OnnxModel *onnx_model_load(const char *path, GError **error);
/* `name` stands for the file in messages. External weights are looked for inside `folder`, and
 * refused where that is NULL. */
OnnxModel *onnx_model_parse(GBytes *bytes, const char *name, const char *folder, GError **error);
void onnx_model_free(OnnxModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(OnnxModel, onnx_model_free)

/* An input or output, as the model declares it. */
typedef struct {
    const char *name;
    bool has_shape;   /* false where even the rank is left open */
    GpnpuShape shape; /* a free axis has the extent -1 */
} OnnxPort;

/* Weights that the model also lists as inputs are not counted. */
int onnx_input_count(const OnnxModel *model);
const OnnxPort *onnx_input(const OnnxModel *model, int index);

/* Copies of the names of all inputs, weights and results, those inside branches too. */
GPtrArray *onnx_tensor_names(const OnnxModel *model);
/* Copies of the real paths of the files that hold its external weights, in strcmp's order. */
GPtrArray *onnx_external_files(const OnnxModel *model);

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
} OnnxBinding;

/* A node of a custom domain, for the hook that binds it to a kernel. */
typedef struct {
    const char *name;
    const char *text;   /* of a string, or else NULL */
    GpnpuTensor tensor; /* of a number, a list of numbers or a tensor */
} OnnxCustomAttribute;

typedef struct {
    const char *domain, *type, *name;
    int input_count, output_count, attribute_count;
    Node *const *inputs;
    const OnnxCustomAttribute *attributes;
} OnnxCustomNode;

/* Adds nodes to `graph` and fills `outputs`. The import puts the node's name before an error. */
typedef bool OnnxCustomBinder(void *user, Graph *graph, const OnnxCustomNode *node, Node **outputs,
                              GError **error);

typedef struct {
    OnnxBinding *bindings;
    int binding_count;
    /* A slice of the model: NULL-terminated names of the tensors that become the graph's inputs
     * and outputs. NULL keeps the model's own. An inner tensor in `from` needs a binding. */
    const char *const *from, *const *to;
    OnnxCustomBinder *bind_custom; /* NULL refuses every custom node */
    void *custom_user;
    const GpnpuObserver *observer;
} OnnxOptions;

/* `options` may be NULL. A free first axis that nothing fixes is taken as a batch of 1. One error
 * lists every node that cannot be compiled, a line each, as GPNPU_ERROR_UNSUPPORTED. */
Graph *onnx_import(const OnnxModel *model, const OnnxOptions *options, GError **error);

/* A TensorProto, as in a `.pb` file. `name`, unless NULL, receives its name, for the caller to
 * free. `origin` stands for the file in messages. */
GpnpuTensor *onnx_tensor_load(const char *path, char **name, GError **error);
GpnpuTensor *onnx_tensor_parse(GBytes *bytes, const char *origin, char **name, GError **error);

/* The Markdown of docs/operators.md. The caller frees it. */
char *onnx_operator_manual(void);

#endif
