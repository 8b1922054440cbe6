/* What the rest of the import needs of ONNX. */
#ifndef COMPILER_IMPORT_ONNX_ONNX_H
#define COMPILER_IMPORT_ONNX_ONNX_H

#include "compiler/import/file.h"

enum { ONNX_NEWEST_OPSET = 27 };

/* Fills in `model`, or gives up through its arena. `path` is as in model_file_parse. */
void onnx_read_model(ModelFile *model, GBytes *bytes, const char *path);

/* Runs the call's rewrite, and hands on any length that depends on the data. */
Value *onnx_apply(Call *call);
/* NULL where there is none. */
const Operator *onnx_find_operator(const char *domain, const char *type);

/* A TensorProto, as in a `.pb` file. `name`, unless NULL, receives its name, for the caller to
 * free. `origin` stands for the file in messages. */
GpnpuTensor *onnx_tensor_load(const char *path, char **name, GError **error);
GpnpuTensor *onnx_tensor_parse(GBytes *bytes, const char *origin, char **name, GError **error);

/* The Markdown of docs/operators.md. The caller frees it. */
char *onnx_operator_manual(void);

#endif
