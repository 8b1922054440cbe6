/* FlatBuffers, read one field at a time.
 *
 * A table starts with the distance to a list of its fields' positions, and a field is a number or
 * the distance to another table, a vector or a string. Nothing here recurses, and nothing is read
 * before it is known to lie inside the file. Whatever does not gives up through the arena. */
#ifndef COMPILER_IMPORT_TFLITE_FLATBUFFER_H
#define COMPILER_IMPORT_TFLITE_FLATBUFFER_H

#include "compiler/import/arena.h"
#include "compiler/import/element.h"

typedef struct {
    Arena *arena;
    const uint8_t *bytes;
    int64_t size;
} FlatFile;

/* One that was left out has position 0, and reads as if all its fields were left out. */
typedef struct {
    const FlatFile *file;
    int64_t position;
} FlatTable;

typedef struct {
    const FlatFile *file;
    int64_t position, count;
} FlatTables;

const uint8_t *flat_span(const FlatFile *file, int64_t position, int64_t size);
FlatTable flat_root(const FlatFile *file);

/* Fields go by their number in the schema. One that was left out is `fallback`, 0 or empty. */
int64_t flat_integer(FlatTable table, int field, ElementType type, int64_t fallback);
float flat_real(FlatTable table, int field);
/* A vector of numbers or a string, as a tensor of one axis. */
StoredTensor flat_numbers(FlatTable table, int field, ElementType type);
FlatTable flat_table(FlatTable table, int field);
FlatTables flat_tables(FlatTable table, int field);

/* Gives up where there is no such `what`. */
FlatTable flat_at(FlatTables tables, int64_t index, const char *what);

#endif
