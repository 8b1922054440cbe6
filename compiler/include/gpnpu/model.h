/* A model as it was loaded, and its float reference. Nothing changes a model once it is made, so
 * threads may share it. */
#ifndef GPNPU_MODEL_H
#define GPNPU_MODEL_H

#include <gpnpu/program.h>

typedef struct GpnpuModel GpnpuModel;

enum { GPNPU_MAX_CONTEXT = 1 << 20 };

typedef enum {
    GPNPU_ELEMENT_REAL,
    GPNPU_ELEMENT_INT8,
    GPNPU_ELEMENT_UINT8,
    GPNPU_ELEMENT_INTEGER, /* any other, or boolean */
} GpnpuElement;

/* An input or output of a model. */
typedef struct {
    char *name;
    GpnpuShape shape;
    GpnpuElement element;
    bool is_state; /* an input that the model feeds by itself */
} GpnpuNamedShape;

typedef struct {
    /* Shapes for inputs with free axes. A NULL name means the model's first input. */
    const GpnpuNamedShape *shapes;
    int shape_count;
    /* One run's inputs, in the model's order, or NULL. They settle the axes that are still free. */
    GpnpuTensor *const *example;
    int example_count;
    const char *const *kernel_files; /* custom kernels to load; ends with NULL */
    const GpnpuProgram *program;     /* to compare traces with, or NULL */
    const GpnpuObserver *observer;
    /* "OUTPUT=INPUT" for each state, ending with NULL. A model with any compiles as a stream. */
    const char *const *feeds;
    /* Unless 0, the model is a decoder, and becomes a stream of at most so many tokens. Its caches
     * become states, it loses its mask and positions, and `example` is not used. */
    int64_t context;
} GpnpuLoadOptions;

/* The inputs that a model file declares, before any shape is settled: an array of GpnpuNamedShape
 * that owns the names. A free axis has the extent -1. */
GArray *gpnpu_model_declared_inputs(const char *path, GError **error);

/* Reads an ONNX or TFLite file or, where the name ends in .ir or .case, the compiler's IR text. */
GpnpuModel *gpnpu_model_load(const char *path, const GpnpuLoadOptions *options, GError **error);
void gpnpu_model_free(GpnpuModel *model);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuModel, gpnpu_model_free)

/* As one of GpnpuLoadOptions' `feeds`, for a model that nothing uses yet. */
bool gpnpu_model_add_feed(GpnpuModel *model, const char *feed, GError **error);

/* Reads an ONNX TensorProto. `name`, unless NULL, receives its name, for the caller to free. */
GpnpuTensor *gpnpu_tensor_load_pb(const char *path, char **name, GError **error);

/* The paths that it was read from: its own, those of its external weights, and those of its custom
 * kernels. A composed model has none. The list ends with NULL, and belongs to the model. */
const char *const *gpnpu_model_files(const GpnpuModel *model);

/* A hash, in 64 hexadecimal digits, of what the model computes: its structure and all its weights.
 * A file has the same one at any path and any input shape. It belongs to the model. */
const char *gpnpu_model_digest(const GpnpuModel *model);

/* Arrays of GpnpuNamedShape, in the model's order, that belong to the model. */
const GArray *gpnpu_model_inputs(const GpnpuModel *model);
const GArray *gpnpu_model_outputs(const GpnpuModel *model);

/* Runs the float reference on one tensor for each input. Returns an array that owns a GpnpuTensor
 * for each output. One whose length depends on the data may be shorter than its listed shape. */
GPtrArray *gpnpu_model_run(const GpnpuModel *model, GpnpuTensor *const *inputs, GError **error);

/* `tensor` lasts only for the call. */
typedef void (*GpnpuTensorVisitor)(void *user, const char *name, const GpnpuTensor *tensor);

/* Like gpnpu_model_run, and shows `visit` every tensor on the way. Where the model was loaded with
 * a `program`, each holds what that program's tensor of the same name should, in the same order.
 * Those that the quantiser made up or rescaled have names that do not appear. */
GPtrArray *gpnpu_model_trace(const GpnpuModel *model, GpnpuTensor *const *inputs,
                             GpnpuTensorVisitor visit, void *user, GError **error);

#endif
