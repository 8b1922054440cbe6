/* Every read goes through flat_span. A position is a sum of a few 32-bit numbers, so that it cannot
 * overflow. */
#include "compiler/import/tflite/flatbuffer.h"

#include <inttypes.h>

enum { OFFSET_BYTES = 4 };

const uint8_t *flat_span(const FlatFile *file, int64_t position, int64_t size) {
    if (position < 0 || size < 0 || size > file->size - position)
        arena_give_up(file->arena, GPNPU_ERROR_INPUT,
                      "it is damaged or cut short: it refers to bytes outside the file");
    return file->bytes + position;
}

static StoredTensor numbers_at(const FlatFile *file, int64_t position, ElementType type,
                               int64_t count) {
    const uint8_t *bytes = flat_span(file, position, count * (element_info(type)->bits / 8));
    return (StoredTensor){"", type, {1, {count}}, bytes};
}

static int64_t integer_at(const FlatFile *file, int64_t position, ElementType type) {
    StoredTensor number = numbers_at(file, position, type, 1);
    return stored_integer(&number, 0);
}

static int64_t follow(const FlatFile *file, int64_t position) {
    return position + integer_at(file, position, ELEMENT_UINT32);
}

FlatTable flat_root(const FlatFile *file) {
    return (FlatTable){file, follow(file, 0)};
}

/* 0 where the field was left out. The list starts with its own size and that of the table. */
static int64_t field_position(FlatTable table, int field) {
    if (table.position == 0)
        return 0;
    int64_t list = table.position - integer_at(table.file, table.position, ELEMENT_INT32);
    int64_t entry = 2 * (2 + (int64_t)field);
    if (entry + 2 > integer_at(table.file, list, ELEMENT_UINT16))
        return 0;
    int64_t offset = integer_at(table.file, list + entry, ELEMENT_UINT16);
    return offset ? table.position + offset : 0;
}

int64_t flat_integer(FlatTable table, int field, ElementType type, int64_t fallback) {
    int64_t position = field_position(table, field);
    return position ? integer_at(table.file, position, type) : fallback;
}

float flat_real(FlatTable table, int field) {
    int64_t position = field_position(table, field);
    StoredTensor number = numbers_at(table.file, position, ELEMENT_FLOAT, 1);
    return position ? stored_real(&number, 0) : 0;
}

FlatTable flat_table(FlatTable table, int field) {
    int64_t position = field_position(table, field);
    return (FlatTable){table.file, position ? follow(table.file, position) : 0};
}

StoredTensor flat_numbers(FlatTable table, int field, ElementType type) {
    int64_t start = flat_table(table, field).position;
    int64_t count = start ? integer_at(table.file, start, ELEMENT_UINT32) : 0;
    return numbers_at(table.file, start + OFFSET_BYTES, type, count);
}

FlatTables flat_tables(FlatTable table, int field) {
    StoredTensor offsets = flat_numbers(table, field, ELEMENT_UINT32);
    return (FlatTables){table.file, offsets.bytes - table.file->bytes, offsets.shape.extents[0]};
}

FlatTable flat_at(FlatTables tables, int64_t index, const char *what) {
    if (index < 0 || index >= tables.count)
        arena_give_up(tables.file->arena, GPNPU_ERROR_INPUT,
                      "it refers to %s %" PRId64 ", but has only %" PRId64, what, index,
                      tables.count);
    return (FlatTable){tables.file, follow(tables.file, tables.position + OFFSET_BYTES * index)};
}
