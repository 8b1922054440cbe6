/* A custom operator's options, which are a FlexBuffer: a map from names to numbers.
 *
 * Its last three fields are the distance back to the root, the root's type, and that distance's
 * width. Before a map's values lie the distance to its keys, their width and their count, and
 * behind them a byte for the type of each. */
#include "compiler/import/tflite/read.h"

#include "compiler/import/call.h"

enum { FLEX_INTEGER = 1, FLEX_UNSIGNED, FLEX_REAL, FLEX_MAP = 9, FLEX_BOOLEAN = 26 };

G_NORETURN static void refuse(const FlatFile *buffer) {
    arena_give_up(buffer->arena, GPNPU_ERROR_INPUT, "a custom operator's options are no map");
}

static StoredTensor number_at(const FlatFile *buffer, int64_t position, int64_t width, int kind) {
    static const ElementType types[][3] = {[1] = {ELEMENT_INT8, ELEMENT_UINT8},
                                           [2] = {ELEMENT_INT16, ELEMENT_UINT16},
                                           [4] = {ELEMENT_INT32, ELEMENT_UINT32, ELEMENT_FLOAT},
                                           [8] = {ELEMENT_INT64, ELEMENT_UINT64, ELEMENT_DOUBLE}};
    if (width >= (int64_t)G_N_ELEMENTS(types) || !types[width][kind - FLEX_INTEGER])
        refuse(buffer);
    return (StoredTensor){.type = types[width][kind - FLEX_INTEGER],
                          .bytes = flat_span(buffer, position, width)};
}

/* A size or a distance, neither of which can exceed the buffer's size. */
static int64_t size_at(const FlatFile *buffer, int64_t position, int64_t width) {
    StoredTensor number = number_at(buffer, position, width, FLEX_UNSIGNED);
    return MIN(stored_integer(&number, 0), buffer->size + 1);
}

static int64_t follow(const FlatFile *buffer, int64_t position, int64_t width) {
    return position - size_at(buffer, position, width);
}

static const char *key_at(TfliteReader *reader, const FlatFile *buffer, int64_t position) {
    const char *text = (const char *)flat_span(buffer, position, 1);
    int64_t length = (int64_t)strnlen(text, (size_t)(buffer->size - position));
    tflite_count(reader, 1, length);
    return file_text(reader->arena, (const uint8_t *)text, length);
}

void tflite_read_custom_options(TfliteReader *reader, const StoredTensor *bytes,
                                const Operator *row, FileNode *node) {
    FlatFile buffer = {reader->arena, bytes->bytes, bytes->shape.extents[0]};
    int64_t root_width = size_at(&buffer, buffer.size - 1, 1);
    int root_type = *flat_span(&buffer, buffer.size - 2, 1);
    if (root_type >> 2 != FLEX_MAP)
        refuse(&buffer);
    int64_t width = 1 << (root_type & 3);
    int64_t values = follow(&buffer, buffer.size - 2 - root_width, root_width);
    int64_t keys = follow(&buffer, values - 3 * width, width);
    int64_t key_width = size_at(&buffer, values - 2 * width, width);
    int64_t count = size_at(&buffer, values - width, width);
    for (int64_t index = 0; index < count; index++) {
        const char *name =
            key_at(reader, &buffer, follow(&buffer, keys + index * key_width, key_width));
        int kind = *flat_span(&buffer, values + count * width + index, 1) >> 2;
        kind = kind == FLEX_BOOLEAN ? FLEX_UNSIGNED : kind;
        /* Converters leave notes of their own here, which TFLite does not read either. */
        if (kind == 0 || !operator_has_attribute(row, name))
            continue;
        if (kind > FLEX_REAL)
            arena_give_up(reader->arena, GPNPU_ERROR_INPUT, "the option '%s' is no number", name);
        StoredTensor number = number_at(&buffer, values + index * width, width, kind);
        Attribute *attribute = ARENA_NEW(reader->arena, Attribute, 1);
        *attribute = (Attribute){.name = name, .real = stored_real(&number, 0)};
        attribute->integer = value_saturate(attribute->real);
        g_ptr_array_add(node->attributes, attribute);
    }
}
