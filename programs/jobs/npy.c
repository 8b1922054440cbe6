/* NumPy's .npy files.
 *
 * A file is a magic string, a version, a header that is a Python dictionary, and the elements.
 * Reading takes booleans, integers and floats of either byte order, in C or Fortran layout, and
 * gives a row-major tensor whose integers are exact. The shape is checked against the file's length
 * before anything is allocated. Writing gives float32 or int32. */
#include "programs/jobs/npy.h"

#include "programs/jobs/tensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum {
    MAGIC_BYTES = 6,
    PREAMBLE_BYTES = 12,
    MOST_FILE_BYTES = 1 << 29,
    MOST_HEADER_BYTES = 65536,
    HEADER_ALIGNMENT = 64
};

static const char magic[] = "\x93NUMPY";

typedef struct {
    char kind; /* b, i, u or f */
    int element_bytes;
    bool big_endian, column_major;
    GpnpuShape shape;
} Layout;

static uint64_t read_bits(const uint8_t *bytes, int count, bool big_endian) {
    uint64_t bits = 0;
    for (int index = 0; index < count; index++)
        bits = bits << 8 | bytes[big_endian ? index : count - 1 - index];
    return bits;
}

static float half_to_float(unsigned bits) {
    int exponent = (int)(bits >> 10 & 31);
    float fraction = (float)(bits & 1023);
    float magnitude = ldexpf(exponent ? fraction + 1024 : fraction, MAX(exponent, 1) - 25);
    if (exponent == 31)
        magnitude = fraction > 0 ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static double read_element(const Layout *layout, const uint8_t *bytes) {
    uint64_t bits = read_bits(bytes, layout->element_bytes, layout->big_endian);
    if (layout->kind == 'i') {
        int unused_bits = 64 - 8 * layout->element_bytes;
        return (double)((int64_t)(bits << unused_bits) >> unused_bits);
    }
    if (layout->kind != 'f')
        return (double)bits;
    if (layout->element_bytes == 2)
        return half_to_float((unsigned)bits);
    union {
        uint32_t bits;
        float value;
    } narrow = {(uint32_t)bits};
    union {
        uint64_t bits;
        double value;
    } wide = {bits};
    return layout->element_bytes == 4 ? narrow.value : wide.value;
}

/* What the one group of `value_pattern` matches in the header's entry `key`, or NULL. */
static char *header_entry(const char *header, const char *key, const char *value_pattern) {
    g_autofree char *pattern = g_strdup_printf("['\"]%s['\"]\\s*:\\s*%s", key, value_pattern);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return g_regex_match(regex, header, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static bool parse_type(const char *type, Layout *layout, GError **error) {
    if (!g_regex_match_simple("^[<>|=](b1|[iu][1248]|f[248])\\z", type, G_REGEX_RAW, 0))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "its elements are of type %.20s, not booleans, integers or floats", type);
    layout->big_endian = type[0] == '>';
    layout->kind = type[1];
    layout->element_bytes = type[2] - '0';
    return true;
}

static bool parse_shape(const char *text, GpnpuShape *shape, GError **error) {
    int64_t elements = 1;
    while (*(text += strcspn(text, "0123456789"))) {
        char *end = NULL;
        int64_t extent = g_ascii_strtoll(text, &end, 10);
        text = end;
        if (shape->rank == GPNPU_MAX_RANK || extent > GPNPU_MAX_INPUT_ELEMENTS / elements)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "its shape is past the limit of %d axes and %d elements",
                              GPNPU_MAX_RANK, GPNPU_MAX_INPUT_ELEMENTS);
        elements *= MAX(extent, 1);
        shape->extents[shape->rank++] = extent;
    }
    return true;
}

static bool parse_header(const char *header, Layout *layout, GError **error) {
    g_autofree char *type = header_entry(header, "descr", "['\"]?([^'\"]+)");
    g_autofree char *order = header_entry(header, "fortran_order", "(True|False)");
    g_autofree char *shape = header_entry(header, "shape", "\\(([0-9L,\\s]*)\\)");
    if (!type || !order || !shape)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "its .npy header is malformed");
    layout->column_major = g_str_equal(order, "True");
    return parse_type(type, layout, error) && parse_shape(shape, &layout->shape, error);
}

/* Where a column-major file keeps the element with this row-major index. */
static int64_t column_major_index(const GpnpuShape *shape, int64_t index) {
    int64_t position = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        position = position * shape->extents[axis] + index % shape->extents[axis];
        index /= shape->extents[axis];
    }
    return position;
}

/* Returns where the elements start, or 0. */
static size_t read_layout(const uint8_t *bytes, size_t length, Layout *layout, GError **error) {
    if (length < PREAMBLE_BYTES || memcmp(bytes, magic, MAGIC_BYTES) != 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "not a .npy file");
    int version = bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, ".npy version %d is unknown", version);
    int count_bytes = version == 1 ? 2 : 4;
    size_t header_start = MAGIC_BYTES + 2 + (size_t)count_bytes;
    size_t header_bytes = read_bits(bytes + MAGIC_BYTES + 2, count_bytes, false);
    if (header_bytes > MIN(length - header_start, MOST_HEADER_BYTES))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "its .npy header is cut short or too long");
    g_autofree char *header = g_strndup((const char *)bytes + header_start, header_bytes);
    return parse_header(header, layout, error) ? header_start + header_bytes : 0;
}

/* NumPy readily turns integers into float64, which keeps them exact where float32 would not. */
static bool holds_integers(const Layout *layout, const uint8_t *data) {
    if (layout->kind != 'f' || layout->element_bytes != 8)
        return layout->kind != 'f';
    bool any_large = false;
    for (int64_t index = gpnpu_shape_elements(&layout->shape) - 1; index >= 0; index--) {
        double value = read_element(layout, data + index * layout->element_bytes);
        if (!tensor_value_is_int32(value))
            return false;
        any_large |= value != (float)value;
    }
    return any_large;
}

static bool read_elements(const Layout *layout, const uint8_t *data, GpnpuTensor *tensor,
                          GError **error) {
    if (holds_integers(layout, data) && !tensor_try_add_integers(tensor, error))
        return false;
    int64_t elements = gpnpu_shape_elements(&layout->shape);
    for (int64_t index = 0; index < elements; index++) {
        int64_t position = layout->column_major ? column_major_index(&layout->shape, index) : index;
        double value = read_element(layout, data + position * layout->element_bytes);
        if (tensor->integers && !tensor_value_is_int32(value))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "element %" PRId64 " is %.15g, which is beyond int32", index, value);
        gpnpu_tensor_set(tensor, index, value);
    }
    return true;
}

GpnpuTensor *npy_parse(const uint8_t *bytes, size_t length, GError **error) {
    Layout layout = {0};
    size_t start = read_layout(bytes, length, &layout, error);
    if (!start)
        return NULL;
    int64_t elements = gpnpu_shape_elements(&layout.shape);
    if ((int64_t)(length - start) != elements * layout.element_bytes) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT,
                   "it has %zu bytes of data, but its shape and type need %" PRId64, length - start,
                   elements * layout.element_bytes);
        return NULL;
    }
    g_autoptr(GpnpuTensor) tensor = tensor_try_new(&layout.shape, error);
    return tensor && read_elements(&layout, bytes + start, tensor, error) ? g_steal_pointer(&tensor)
                                                                          : NULL;
}

/* Refuses a shape past the limit without reading the data. A pipe can be read only once. */
static bool check_header(const char *path, GError **error) {
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
    if (!file)
        return true;
    g_autofree uint8_t *start = g_malloc(PREAMBLE_BYTES + MOST_HEADER_BYTES);
    size_t length = fread(start, 1, PREAMBLE_BYTES + MOST_HEADER_BYTES, file);
    (void)fclose(file);
    return read_layout(start, length, &(Layout){0}, error) != 0;
}

GpnpuTensor *npy_load(const char *path, GError **error) {
    GpnpuTensor *tensor = NULL;
    if (check_header(path, error)) {
        g_autoptr(GBytes) bytes = gpnpu_file_load(path, MOST_FILE_BYTES, error);
        if (!bytes)
            return NULL;
        tensor = npy_parse(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
    }
    if (!tensor)
        g_prefix_error(error, "%s: ", path);
    return tensor;
}

bool gpnpu_npy_save(const GpnpuTensor *tensor, const char *path, GError **error) {
    g_autoptr(GString) file = g_string_new(magic);
    g_string_append_len(file, "\x01\0\0\0", 4); /* version 1.0, and room for the header's length */
    size_t header_start = file->len;
    g_string_append_printf(file, "{'descr': '%c%c4', 'fortran_order': False, 'shape': (",
                           G_BYTE_ORDER == G_BIG_ENDIAN ? '>' : '<', tensor->integers ? 'i' : 'f');
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        g_string_append_printf(file, "%" PRId64 ",", tensor->shape.extents[axis]);
    g_string_append(file, ")}");
    while ((file->len + 1) % HEADER_ALIGNMENT)
        g_string_append_c(file, ' ');
    g_string_append_c(file, '\n');
    uint16_t header_bytes = GUINT16_TO_LE((uint16_t)(file->len - header_start));
    memcpy(file->str + header_start - sizeof header_bytes, &header_bytes, sizeof header_bytes);
    g_string_append_len(file, tensor->integers ? (char *)tensor->integers : (char *)tensor->data,
                        gpnpu_shape_elements(&tensor->shape) * (gssize)sizeof(float));
    return gpnpu_file_save(path, file->str, file->len, error);
}
