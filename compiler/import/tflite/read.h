/* What the reader of models shares with the reader of tensors. */
#ifndef COMPILER_IMPORT_TFLITE_READ_H
#define COMPILER_IMPORT_TFLITE_READ_H

#include "compiler/import/tflite/flatbuffer.h"
#include "compiler/import/tflite/tflite.h"

typedef struct {
    Arena *arena;
    FlatTables codes, subgraphs, buffers;
    int nesting, node_count;
    int64_t entry_count, loaded_bytes;
    const char *carried_variable; /* one that an invocation leaves for the next, or NULL */
} TfliteReader;

/* Any number of tables may refer to one vector, so the file's size bounds neither memory nor time.
 * These count what is read against the limits. */
void tflite_count(TfliteReader *reader, int64_t entries, int64_t bytes);
const char *tflite_read_text(TfliteReader *reader, FlatTable table, int field);

/* Gives the node those of a custom operator's options that its row names. */
void tflite_read_custom_options(TfliteReader *reader, const StoredTensor *bytes,
                                const Operator *row, FileNode *node);

const char *tflite_tensor_name(TfliteReader *reader, FlatTable tensor);
/* Whether operators keep their state in it. */
bool tflite_is_variable(FlatTable tensor);
/* `tensors` are those of its subgraph. */
Declaration *tflite_read_declaration(TfliteReader *reader, FlatTables tensors, FlatTable tensor,
                                     const char *name);
/* NULL where the file holds no numbers for it. */
StoredTensor *tflite_read_constant(TfliteReader *reader, FlatTable tensor, const char *name);

/* The numbers of a sparse tensor, with zeros put back. `values` has those that are stored. */
const uint8_t *tflite_densify(TfliteReader *reader, FlatTable sparsity, const StoredTensor *tensor,
                              const StoredTensor *values);

#endif
