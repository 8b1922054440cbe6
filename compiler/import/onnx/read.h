/* What the reader of models shares with the reader of tensors. */
#ifndef COMPILER_IMPORT_ONNX_READ_H
#define COMPILER_IMPORT_ONNX_READ_H

#include "compiler/import/onnx/onnx.h"
#include "compiler/import/onnx/wire.h"

typedef struct {
    Arena *arena;
    const char *path;           /* of the model, or NULL where it may have no external weights */
    GHashTable *external_files; /* GBytes, by real path */
    int nesting, node_count, entry_count;
    int64_t loaded_bytes; /* of all files read and tensors unpacked */
} OnnxReader;

const char *onnx_read_text(const WireField *field);
/* A field that holds one message may come in several parts, which mean what they do when joined.
 * False where there is none. */
bool onnx_find_message(OnnxReader *reader, Wire outer, uint64_t number, Wire *inner);
StoredTensor *onnx_read_tensor(OnnxReader *reader, Wire message);

#endif
