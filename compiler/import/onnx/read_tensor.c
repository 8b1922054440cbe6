/* Reads a TensorProto. Its numbers may lie in raw bytes, in a list for their type, or in another
 * file; all three end as packed little-endian bytes of exactly the size that the shape asks for. */
#include "compiler/import/onnx/read.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };

typedef struct {
    const char *location, *offset, *length;
} External;

const char *onnx_read_text(const WireField *field) {
    Wire span = wire_span(field);
    return file_text(span.arena, span.next, span.end - span.next);
}

G_NORETURN static void reject(const OnnxReader *reader, const StoredTensor *tensor,
                              const char *cause) {
    arena_give_up(reader->arena, GPNPU_ERROR_INPUT, "tensor '%s' %s", tensor->name, cause);
}

static void count_loaded(OnnxReader *reader, size_t bytes) {
    reader->loaded_bytes += (int64_t)bytes;
    if (reader->loaded_bytes > IMPORT_MAX_FILE_BYTES)
        arena_give_up(reader->arena, GPNPU_ERROR_INPUT, "its weights pass the limit of %d MB",
                      (int)(IMPORT_MAX_FILE_BYTES >> 20));
}

bool onnx_find_message(OnnxReader *reader, Wire outer, uint64_t number, Wire *inner) {
    int64_t parts = 0;
    size_t bytes = 0;
    Wire rest = outer;
    for (WireField field; wire_next_field(&rest, &field);) {
        if (field.number == number) {
            *inner = wire_span(&field);
            bytes += (size_t)(inner->end - inner->next);
            parts++;
        }
    }
    if (parts < 2)
        return parts;
    count_loaded(reader, bytes);
    uint8_t *joined = arena_allocate(reader->arena, bytes);
    *inner = (Wire){reader->arena, joined, joined + bytes};
    for (WireField field; wire_next_field(&outer, &field);)
        if (field.number == number)
            joined = mempcpy(joined, field.content.next,
                             (size_t)(field.content.end - field.content.next));
    return true;
}

static void read_external_entry(Wire message, External *external) {
    const char *key = "";
    const char *value = "";
    for (WireField field; wire_next_field(&message, &field);) {
        if (field.number == ENTRY_KEY)
            key = onnx_read_text(&field);
        else if (field.number == ENTRY_VALUE)
            value = onnx_read_text(&field);
    }
    if (g_str_equal(key, "location"))
        external->location = value;
    else if (g_str_equal(key, "offset"))
        external->offset = value;
    else if (g_str_equal(key, "length"))
        external->length = value;
}

/* These two give "" for a path that leads nowhere. */
static char *real_path(Arena *arena, const char *path) {
    char *real = arena_keep(arena, realpath(path, NULL), free);
    return real ? real : "";
}

static char *real_folder(Arena *arena, const char *path) {
    return *path ? real_path(arena, arena_keep(arena, g_path_get_dirname(path), g_free)) : "";
}

static bool is_within(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return *folder && g_str_has_prefix(path, folder) &&
           (!folder[1] || !path[length] || path[length] == '/');
}

/* Real paths are compared, so that neither ".." nor a symbolic link leads out of the folder. In a
 * cache such as Hugging Face's, though, the model is itself a link. A link beside it may then lead
 * into the very folder of the model's real file, which the model could read from there anyway. */
static char *external_path(OnnxReader *reader, const StoredTensor *tensor, const char *location) {
    Arena *arena = reader->arena;
    if (!reader->path)
        reject(reader, tensor, "lies in another file, which only a model on disk may use");
    const char *folder = real_folder(arena, reader->path);
    const char *named = arena_printf(arena, "%s/%s", folder, location);
    char *path = real_path(arena, named);
    bool is_beside =
        is_within(real_folder(arena, named), folder) &&
        g_str_equal(real_folder(arena, path), real_folder(arena, real_path(arena, reader->path)));
    if (!*path || g_path_is_absolute(location) || !(is_within(path, folder) || is_beside))
        reject(reader, tensor,
               arena_printf(arena, "lies in '%s', which is not a file inside the model's folder",
                            location));
    return path;
}

static GBytes *external_file(OnnxReader *reader, const StoredTensor *tensor, const char *location) {
    char *path = external_path(reader, tensor, location);
    GBytes *file = g_hash_table_lookup(reader->external_files, path);
    if (file)
        return file;
    GError *cause = NULL;
    file = file_read_bytes(path, &cause);
    if (cause) {
        arena_keep(reader->arena, cause, (GDestroyNotify)g_error_free);
        reject(reader, tensor, arena_printf(reader->arena, "lies in %s", cause->message));
    }
    arena_keep(reader->arena, file, (GDestroyNotify)g_bytes_unref);
    g_hash_table_insert(reader->external_files, path, file);
    count_loaded(reader, g_bytes_get_size(file));
    return file;
}

static const uint8_t *read_external(OnnxReader *reader, const StoredTensor *tensor,
                                    const External *external, size_t bytes) {
    size_t size;
    const uint8_t *data =
        g_bytes_get_data(external_file(reader, tensor, external->location), &size);
    guint64 offset;
    if (bytes > size ||
        !g_ascii_string_to_unsigned(external->offset, 10, 0, size - bytes, &offset, NULL) ||
        (external->length &&
         !g_ascii_string_to_unsigned(external->length, 10, bytes, bytes, NULL, NULL)))
        reject(reader, tensor,
               arena_printf(reader->arena,
                            "needs %zu bytes, which '%s' does not hold where it says", bytes,
                            external->location));
    return data + offset;
}

static uint64_t list_field(ElementType type, WireKind *kind) {
    *kind = WIRE_VARINT;
    switch (type) {
    case ELEMENT_FLOAT: *kind = WIRE_FIXED32; return TENSOR_FLOAT_DATA;
    case ELEMENT_DOUBLE: *kind = WIRE_FIXED64; return TENSOR_DOUBLE_DATA;
    case ELEMENT_INT64: return TENSOR_INT64_DATA;
    case ELEMENT_UINT32:
    case ELEMENT_UINT64: return TENSOR_UINT64_DATA;
    default: return TENSOR_INT32_DATA;
    }
}

/* NULL where the list has another length than `bytes` asks for. */
static const uint8_t *read_list(OnnxReader *reader, ElementType type, Wire message, size_t bytes) {
    size_t entry_bytes = (size_t)MAX(element_info(type)->bits / 8, 1);
    if (bytes / entry_bytes > (size_t)(message.end - message.next))
        return NULL;
    count_loaded(reader, bytes);
    uint8_t *packed = arena_allocate(reader->arena, bytes);
    size_t filled = 0;
    WireKind kind;
    uint64_t wanted = list_field(type, &kind);
    for (WireField field; wire_next_field(&message, &field);) {
        for (uint64_t entry; field.number == wanted && wire_next_number(&field, kind, &entry);) {
            if (filled == bytes)
                return NULL;
            entry = GUINT64_TO_LE(entry);
            memcpy(packed + filled, &entry, entry_bytes);
            filled += entry_bytes;
        }
    }
    return filled == bytes ? packed : NULL;
}

static void read_extents(WireField *field, GpnpuShape *shape) {
    for (uint64_t extent; wire_next_number(field, WIRE_VARINT, &extent);) {
        if (shape->rank == GPNPU_MAX_RANK)
            arena_give_up(field->content.arena, GPNPU_ERROR_INPUT,
                          "a tensor has more than the limit of %d axes", GPNPU_MAX_RANK);
        shape->extents[shape->rank++] = (int64_t)extent;
    }
}

StoredTensor *onnx_read_tensor(OnnxReader *reader, Wire message) {
    StoredTensor *tensor = ARENA_NEW(reader->arena, StoredTensor, 1);
    tensor->name = "";
    External external = {.location = "", .offset = "0"};
    bool is_external = false;
    Wire raw = {0};
    Wire rest = message;
    for (WireField field; wire_next_field(&rest, &field);) {
        switch (field.number) {
        case TENSOR_DIMS: read_extents(&field, &tensor->shape); break;
        case TENSOR_DATA_TYPE: tensor->type = (ElementType)wire_integer(&field); break;
        case TENSOR_NAME: tensor->name = onnx_read_text(&field); break;
        case TENSOR_RAW_DATA: raw = wire_span(&field); break;
        case TENSOR_EXTERNAL_DATA: read_external_entry(wire_span(&field), &external); break;
        case TENSOR_DATA_LOCATION: is_external = wire_integer(&field) == 1; break;
        default: break;
        }
    }
    if (!shape_within_limit(&tensor->shape))
        reject(reader, tensor,
               arena_printf(reader->arena,
                            "has a negative extent, or passes the limit of %d elements",
                            IMPORT_MAX_ELEMENTS));
    if (element_info(tensor->type)->bits == 0)
        return tensor;
    size_t bytes = stored_size(tensor);
    if (is_external && bytes > 0)
        tensor->bytes = read_external(reader, tensor, &external, bytes);
    else if (raw.next == raw.end)
        tensor->bytes = read_list(reader, tensor->type, message, bytes);
    else if ((size_t)(raw.end - raw.next) == bytes)
        tensor->bytes = raw.next;
    if (!tensor->bytes)
        reject(reader, tensor, "does not hold as many numbers as its shape says");
    return tensor;
}

typedef struct {
    OnnxReader reader;
    GBytes *bytes;
    const StoredTensor *tensor;
} LoneTensor;

static void read_lone_tensor(void *argument) {
    LoneTensor *lone = argument;
    Arena *arena = lone->reader.arena;
    lone->tensor = onnx_read_tensor(&lone->reader, wire_open(arena, lone->bytes));
    if (!lone->tensor->bytes)
        arena_give_up(arena, GPNPU_ERROR_INPUT, "not an ONNX tensor of numbers: its type is %s",
                      element_info(lone->tensor->type)->name);
    const ElementInfo *info = element_info(lone->tensor->type);
    int64_t elements = gpnpu_shape_elements(&lone->tensor->shape);
    for (int64_t index = 0; info->high > INT32_MAX && index < elements; index++) {
        int64_t integer = stored_integer(lone->tensor, index);
        if (integer < INT32_MIN || integer > INT32_MAX)
            arena_give_up(arena, GPNPU_ERROR_INPUT,
                          "element %" PRId64 " is beyond int32, in which the device computes",
                          index);
    }
}

GpnpuTensor *onnx_tensor_parse(GBytes *bytes, const char *origin, char **name, GError **error) {
    g_autoptr(Arena) arena = arena_new();
    LoneTensor lone = {.reader.arena = arena, .bytes = bytes};
    if (!arena_attempt(arena, read_lone_tensor, &lone, error)) {
        g_prefix_error(error, "%s: ", origin);
        return NULL;
    }
    bool integral = element_info(lone.tensor->type)->integral;
    GpnpuTensor *tensor =
        (integral ? gpnpu_tensor_new_integers : gpnpu_tensor_new)(&lone.tensor->shape);
    int64_t elements = gpnpu_shape_elements(&tensor->shape);
    for (int64_t index = 0; index < elements; index++)
        gpnpu_tensor_set(tensor, index,
                         integral ? (double)stored_integer(lone.tensor, index)
                                  : stored_real(lone.tensor, index));
    if (name)
        *name = g_strdup(lone.tensor->name);
    return tensor;
}

GpnpuTensor *onnx_tensor_load(const char *path, char **name, GError **error) {
    g_autoptr(GBytes) bytes = file_read_bytes(path, error);
    return bytes ? onnx_tensor_parse(bytes, path, name, error) : NULL;
}
