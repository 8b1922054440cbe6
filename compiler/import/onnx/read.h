/* What the reader of models shares with the reader of tensors. */
#ifndef COMPILER_IMPORT_ONNX_READ_H
#define COMPILER_IMPORT_ONNX_READ_H

#include "compiler/import/onnx/onnx.h"
#include "compiler/import/onnx/wire.h"

typedef struct {
    Arena *arena;
    const char *folder;         /* of external weights, or NULL */
    GHashTable *external_files; /* GBytes, by real path */
    int nesting, node_count, entry_count;
    int64_t loaded_bytes; /* of all files read and tensors unpacked */
} OnnxReader;

const char *onnx_read_text(const WireField *field);
StoredTensor *onnx_read_tensor(OnnxReader *reader, Wire message);

#endif
