/* From a path, or tensors in memory, to a checked tensor for each input of each of its runs.
 *
 * A data set gives all the inputs of one run. A single file gives the first input that is neither
 * fixed nor fed back: once, or for each row of a stack, or for each window of a long clip. */
#include "programs/jobs/cursor.h"

#include "programs/jobs/picture.h"
#include "programs/jobs/tensors.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

static char *data_set_member(const char *folder, int index) {
    static const char *const suffixes[] = {"pb", "npy"};
    for (size_t kind = 0; kind < G_N_ELEMENTS(suffixes); kind++) {
        g_autofree char *name = g_strdup_printf("input_%d.%s", index, suffixes[kind]);
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_file_test(path, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* A member goes to the input that it names, or else to the one at its position. */
static bool read_data_set(const Reader *reader, const char *folder, GPtrArray *tensors,
                          GError **error) {
    for (int index = 0; index <= reader->port_count; index++) {
        g_autofree char *path = data_set_member(folder, index);
        if (!path)
            continue;
        g_autofree char *name = NULL;
        g_autoptr(GpnpuTensor) tensor = reader_load_tensor(path, &name, error);
        if (!tensor)
            return false;
        int port = index;
        for (int other = 0; other < reader->port_count; other++)
            if (g_strcmp0(name, reader->ports[other].name) == 0)
                port = other;
        if (port == reader->port_count || tensors->pdata[port])
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: the model has no input left for it",
                              path);
        tensors->pdata[port] = g_steal_pointer(&tensor);
    }
    return true;
}

static bool copy_tensors(const GpnpuInput *input, GPtrArray *tensors, GError **error) {
    if (input->tensors->len > tensors->len)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %u tensors for %u inputs", input->name,
                          input->tensors->len, tensors->len);
    for (guint port = 0; port < input->tensors->len; port++) {
        const GpnpuTensor *given = input->tensors->pdata[port];
        if (given && !(tensors->pdata[port] = tensor_try_copy(given, error))) {
            g_prefix_error(error, "%s: ", input->name);
            return false;
        }
    }
    return true;
}

static bool matches_declaration(const GpnpuShape *given, const GpnpuShape *declared) {
    bool matches = given->rank == declared->rank;
    for (int axis = 0; matches && axis < given->rank; axis++)
        matches = declared->extents[axis] < 0 || declared->extents[axis] == given->extents[axis];
    return matches;
}

/* Whether `given` does not fit the input, but each index of its first axis does. */
static bool is_stack(const GpnpuShape *given, const GpnpuShape *wanted, GpnpuShape *row) {
    bool (*fits)(const GpnpuShape *, const GpnpuShape *) =
        reader_shape_is_free(wanted) ? matches_declaration : reader_shape_fits;
    if (given->rank == 0 || given->extents[0] == 0 || fits(given, wanted))
        return false;
    *row = *given;
    row->extents[0] = 1;
    if (fits(row, wanted))
        return true;
    memmove(row->extents, row->extents + 1, (size_t)--row->rank * sizeof(int64_t));
    return fits(row, wanted);
}

static GpnpuTensor *next_row(Cursor *cursor, GError **error) {
    cursor->row++;
    cursor->finished = cursor->row + 1 == cursor->stack->shape.extents[0];
    g_free(cursor->name);
    cursor->name = g_strdup_printf("%s[%" PRId64 "]", cursor->input->name, cursor->row);
    return tensor_try_slice(cursor->stack, cursor->row * gpnpu_shape_elements(&cursor->row_shape),
                            &cursor->row_shape, error);
}

static GpnpuTensor *next_window(Cursor *cursor, const ReaderPort *port, Reading *reading,
                                GError **error) {
    cursor->clip.path = cursor->input->name;
    cursor->clip.windows = cursor->windows;
    GpnpuTensor *tensor =
        clip_next(&cursor->clip, cursor->reader, &port->shape, reading, &cursor->window, error);
    cursor->finished = cursor->window.is_last;
    return tensor;
}

ListingKind cursor_kind_of_file(const char *path, const GpnpuShape *shape) {
    ListingKind kind = listing_kind(path);
    if (kind != LISTING_OTHER)
        return kind;
    return !clip_fits(shape) && picture_fits(shape) ? LISTING_PICTURE : LISTING_AUDIO;
}

static bool check_file(const char *path, GError **error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(errno));
    if (S_ISDIR(status.st_mode))
        return gpnpu_fail(
            error, GPNPU_ERROR_INPUT,
            "%s: found no audio, pictures, .npy, .pb or test_data_set_N in this folder", path);
    return !S_ISREG(status.st_mode) || status.st_size > 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: the file is empty", path);
}

static GpnpuTensor *read_file(Cursor *cursor, const ReaderPort *port, Reading *reading,
                              GError **error) {
    const char *path = cursor->input->name;
    ListingKind kind = cursor_kind_of_file(path, &port->shape);
    GpnpuTensor *tensor = NULL;
    if (kind == LISTING_TENSOR && !cursor->stack) {
        tensor = reader_load_tensor(path, NULL, error);
        if (!tensor || !cursor->rows || !is_stack(&tensor->shape, &port->shape, &cursor->row_shape))
            return tensor;
        cursor->stack = tensor;
    }
    if (cursor->stack)
        tensor = next_row(cursor, error);
    else if (kind == LISTING_PICTURE)
        tensor = picture_read(cursor->reader, path, port, reading, error);
    else
        tensor = next_window(cursor, port, reading, error);
    if (!tensor)
        g_prefix_error(error, "%s: ", cursor->name);
    return tensor;
}

static bool gather(Cursor *cursor, bool is_first, Reading *reading, GError **error) {
    const GpnpuInput *input = cursor->input;
    if (input->tensors)
        return copy_tensors(input, reading->tensors, error);
    if (is_first && listing_is_data_set(input->name))
        return read_data_set(cursor->reader, input->name, reading->tensors, error);
    if (is_first && !check_file(input->name, error))
        return false;
    int port = reader_file_port(cursor->reader);
    if (port < 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: the program has no input to take it",
                          input->name);
    reading->tensors->pdata[port] = read_file(cursor, &cursor->reader->ports[port], reading, error);
    return reading->tensors->pdata[port] != NULL;
}

bool cursor_next(Cursor *cursor, Reading *reading, GError **error) {
    bool is_first = !cursor->name;
    if (is_first) {
        cursor->name = g_strdup(cursor->input->name);
        cursor->row = -1;
    }
    cursor->window = (GpnpuWindow){.is_last = true};
    cursor->finished = true;
    reading->tensors = tensor_array_new();
    g_ptr_array_set_size(reading->tensors, cursor->reader->port_count);
    if (!gather(cursor, is_first, reading, error))
        return false;
    if (reader_complete(cursor->reader, reading, error))
        return true;
    g_prefix_error(error, "%s: ", cursor->name);
    return false;
}

static ListingKind kind_of_input(const Cursor *cursor) {
    int port = reader_file_port(cursor->reader);
    if (cursor->input->tensors || port < 0 || listing_is_data_set(cursor->input->name))
        return LISTING_OTHER;
    return cursor_kind_of_file(cursor->input->name, &cursor->reader->ports[port].shape);
}

bool cursor_is_clip(const Cursor *cursor) {
    return kind_of_input(cursor) == LISTING_AUDIO;
}

bool cursor_may_divide(const Cursor *cursor) {
    ListingKind kind = kind_of_input(cursor);
    return kind == LISTING_TENSOR ? cursor->rows : kind == LISTING_AUDIO && cursor->windows;
}

bool cursor_passes_over(const Reader *reader, const GpnpuInput *input) {
    if (!input->incidental)
        return false;
    int port = reader_file_port(reader);
    bool takes_pictures =
        port >= 0 && picture_fits(&reader->ports[port].shape) && reader->pixels.std[0] != 0;
    return (listing_kind(input->name) == LISTING_PICTURE) != takes_pictures;
}

void cursor_clear(Cursor *cursor) {
    g_free(cursor->name);
    gpnpu_tensor_free(cursor->stack);
    clip_clear(&cursor->clip);
    *cursor = (Cursor){0};
}
