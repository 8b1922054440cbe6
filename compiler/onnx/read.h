/* What the reader of models shares with the reader of tensors. */
#ifndef COMPILER_ONNX_READ_H
#define COMPILER_ONNX_READ_H

#include "compiler/onnx/model.h"
#include "compiler/onnx/wire.h"

typedef struct {
    Arena *arena;
    const char *folder;         /* of external weights, or NULL */
    GHashTable *external_files; /* GBytes, by real path */
    int nesting, node_count, entry_count;
    int64_t loaded_bytes; /* of all files read and tensors unpacked */
} OnnxReader;

/* The whole of a regular file of at most ONNX_MAX_FILE_BYTES. */
GBytes *onnx_read_file(const char *path, GError **error);
const char *onnx_read_text(const WireField *field);
OnnxTensor *onnx_read_tensor(OnnxReader *reader, Wire message);

#endif
