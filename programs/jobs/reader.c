/* From a path, or tensors in memory, to one checked tensor for each of a program's inputs.
 *
 * A data set gives them all; a single file gives the first that is neither fixed nor fed back.
 * Shapes may differ only in axes of extent 1, or by being flat, since an image with its channels
 * in the wrong place has the right number of elements and would give a confident wrong answer. */
#include "programs/jobs/reader.h"

#include "programs/jobs/listing.h"
#include "programs/jobs/npy.h"
#include "programs/jobs/tensors.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>

enum {
    DEFAULT_SAMPLE_RATE_HZ = 16000,
    /* What makes an input far outside its range: see docs/inputs.md. */
    FAR_RATIO = 4,
    MOST_SATURATED_PERCENT = 5,
    ELEMENTS_PER_SATURATED = 1000,
    /* A vector this long is taken for a signal, and is silent if it stays within one such part of
     * its range, which for audio is two steps of 16 bits. */
    LEAST_SIGNAL_SAMPLES = 4000,
    SILENT_RATIO = 16384,
};

void reading_clear(Reading *reading) {
    g_clear_pointer(&reading->tensors, g_ptr_array_unref);
    for (int note = 0; note < NOTE_COUNT; note++)
        g_clear_pointer(&reading->notes[note], g_free);
}

static bool is_tensor_file(const char *path) {
    return listing_has_suffix(path, ".npy") || listing_has_suffix(path, ".pb");
}

/* `name`, unless NULL, gets the name that the file gives its tensor, if any. */
static GpnpuTensor *load_tensor(const char *path, char **name, GError **error) {
    if (listing_has_suffix(path, ".pb"))
        return gpnpu_tensor_load_pb(path, name, error);
    return npy_load(path, error);
}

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
        g_autoptr(GpnpuTensor) tensor = load_tensor(path, &name, error);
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

static bool read_file(const Reader *reader, const char *path, Reading *reading, GError **error) {
    struct stat status;
    if (stat(path, &status) != 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(errno));
    if (S_ISDIR(status.st_mode))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: found no audio, .npy, .pb or test_data_set_N in this folder", path);
    if (S_ISREG(status.st_mode) && status.st_size == 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: the file is empty", path);
    int port = 0;
    while (port < reader->port_count &&
           (reader->ports[port].fixed || reader->ports[port].fed_by >= 0))
        port++;
    if (port == reader->port_count)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: the program has no input to take it",
                          path);

    void **tensor = &reading->tensors->pdata[port];
    if (is_tensor_file(path))
        *tensor = load_tensor(path, NULL, error);
    else if (!(*tensor = clip_read(reader, path, &reader->ports[port].shape, reading, error)))
        g_prefix_error(error, "%s: ", path);
    return *tensor != NULL;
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

static GpnpuShape squeezed(const GpnpuShape *shape) {
    GpnpuShape result = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] != 1)
            result.extents[result.rank++] = shape->extents[axis];
    return result;
}

static bool shape_fits(const GpnpuShape *given, const GpnpuShape *wanted) {
    GpnpuShape given_core = squeezed(given), wanted_core = squeezed(wanted);
    return gpnpu_shape_equal(&given_core, &wanted_core) ||
           (given_core.rank == 1 && given_core.extents[0] == gpnpu_shape_elements(wanted));
}

static bool fit_shape(const ReaderPort *port, GpnpuTensor *tensor, GError **error) {
    for (int axis = 0; axis < port->shape.rank; axis++)
        if (port->shape.extents[axis] < 0)
            return true; /* loading the model will settle its free axes by this tensor */
    if (shape_fits(&tensor->shape, &port->shape)) {
        tensor->shape = port->shape;
        return true;
    }
    g_autofree char *given = gpnpu_shape_text(&tensor->shape);
    g_autofree char *wanted = gpnpu_shape_text(&port->shape);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "its shape is %s, but input '%s' takes %s", given,
                      port->name, wanted);
}

static bool check_values(const ReaderPort *port, const GpnpuTensor *tensor, Reading *reading,
                         GError **error) {
    double reach = MAX(fabs(port->range_low), fabs(port->range_high));
    float low = (float)MIN(port->held_low, port->range_low - reach / FAR_RATIO);
    float high = (float)MAX(port->held_high, port->range_high + reach / FAR_RATIO);
    float least = INFINITY, most = -INFINITY;
    int64_t elements = gpnpu_shape_elements(&tensor->shape), saturated = 0;
    for (int64_t index = 0; index < elements; index++) {
        float value = tensor->data[index];
        if (!isfinite(value))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "element %" PRId64 " of input '%s' is %s",
                              index, port->name, isnan(value) ? "NaN" : "infinite");
        saturated += value < low || value > high;
        least = MIN(least, value);
        most = MAX(most, value);
    }
    bool is_far = MAX(-least, most) > FAR_RATIO * reach ||
                  saturated * 100 > elements * MOST_SATURATED_PERCENT ||
                  saturated > 1 + elements / ELEMENTS_PER_SATURATED;
    if (reach > 0 && is_far && port->fed_by < 0 && !reading->notes[NOTE_OUT_OF_RANGE])
        reading->notes[NOTE_OUT_OF_RANGE] = g_strdup_printf(
            "input '%s' spans %.4g to %.4g, far outside its calibrated range of %.4g to %.4g",
            port->name, least, most, port->range_low, port->range_high);
    bool is_signal = elements >= LEAST_SIGNAL_SAMPLES && squeezed(&tensor->shape).rank == 1 &&
                     !port->fixed && port->fed_by < 0;
    if (is_signal && most - least < reach / SILENT_RATIO && !reading->notes[NOTE_SILENT])
        reading->notes[NOTE_SILENT] = g_strdup_printf("input '%s' is silent", port->name);
    return true;
}

static bool check_frozen(const ReaderPort *port, const GpnpuTensor *tensor, GError **error) {
    g_autofree char *given = port->frozen ? gpnpu_frozen_text(tensor) : NULL;
    return g_strcmp0(given, port->frozen) == 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "input '%s' is %s, but the program was compiled for %s; compile it again "
                      "for this value",
                      port->name, given, port->frozen);
}

static bool complete_port(const ReaderPort *port, void **tensor, Reading *reading, GError **error) {
    if (port->fixed) {
        gpnpu_tensor_free(*tensor);
        *tensor = tensor_try_copy(port->fixed, error);
    } else if (!*tensor && port->fed_by >= 0) {
        *tensor = tensor_try_new(&port->shape, error);
    } else if (!*tensor) {
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "nothing for input '%s'; a test_data_set_N folder holds all the inputs "
                          "of a run",
                          port->name);
    }
    return *tensor && fit_shape(port, *tensor, error) && check_frozen(port, *tensor, error) &&
           check_values(port, *tensor, reading, error);
}

static bool gather(const Reader *reader, const GpnpuInput *input, Reading *reading,
                   GError **error) {
    if (input->tensors)
        return copy_tensors(input, reading->tensors, error);
    if (listing_is_data_set(input->name))
        return read_data_set(reader, input->name, reading->tensors, error);
    return read_file(reader, input->name, reading, error);
}

bool reader_read(const Reader *reader, const GpnpuInput *input, Reading *reading, GError **error) {
    reading->tensors = tensor_array_new();
    g_ptr_array_set_size(reading->tensors, reader->port_count);
    if (!gather(reader, input, reading, error))
        return false;
    for (int port = 0; port < reader->port_count; port++) {
        if (!complete_port(&reader->ports[port], &reading->tensors->pdata[port], reading, error)) {
            g_prefix_error(error, "%s: ", input->name);
            return false;
        }
    }
    return true;
}

void reader_tell(Reader *reader, const char *input_name, const Reading *reading,
                 const GpnpuObserver *observer) {
    for (int note = 0; note < NOTE_COUNT; note++) {
        if (!reading->notes[note])
            continue;
        if (note >= NOTE_SILENT)
            gpnpu_observer_warn(observer, "%s: %s, so do not trust its result", input_name,
                                reading->notes[note]);
        else if (!(reader->notes_told & 1U << note))
            gpnpu_observer_warn(observer, "%s: %s (said once, for all such clips)", input_name,
                                reading->notes[note]);
        reader->notes_told |= 1U << note;
    }
}

static Reader *reader_new(guint port_count, GpnpuAudioDecoder decoder, int sample_rate_hz,
                          GpnpuFit fit) {
    Reader *reader = g_new(Reader, 1);
    *reader = (Reader){.port_count = (int)port_count,
                       .ports = g_new0(ReaderPort, port_count + 1),
                       .decoder = decoder,
                       .sample_rate_hz = sample_rate_hz ? sample_rate_hz : DEFAULT_SAMPLE_RATE_HZ,
                       .fit = fit};
    return reader;
}

void reader_free(Reader *reader) {
    for (int port = 0; port < reader->port_count; port++)
        gpnpu_tensor_free(reader->ports[port].fixed);
    g_free(reader->ports);
    g_free(reader);
}

Reader *reader_for_model(const GArray *shapes, const GpnpuModelSource *source) {
    Reader *reader = reader_new(shapes->len, source->decoder, source->sample_rate_hz, source->fit);
    for (guint index = 0; index < shapes->len; index++) {
        const GpnpuNamedShape *input = &g_array_index(shapes, GpnpuNamedShape, index);
        reader->ports[index] =
            (ReaderPort){.name = input->name, .shape = input->shape, .fed_by = -1};
    }
    return reader;
}

int reader_find_port(const GArray *ports, const char *name, const char *kind, GError **error) {
    g_autoptr(GString) names = g_string_new(ports->len ? "" : "none");
    for (guint index = 0; index < ports->len; index++) {
        const char *candidate = g_array_index(ports, GpnpuPort, index).name;
        if (g_str_equal(candidate, name))
            return (int)index;
        g_string_append_printf(names, "%s'%s'", index ? ", " : "", candidate);
    }
    gpnpu_fail(error, GPNPU_ERROR_INPUT, "the program has no %s '%s'; it has %s", kind, name,
               names->str);
    return -1;
}

static bool add_feed(Reader *reader, const GpnpuProgram *program, const char *feed,
                     GError **error) {
    g_auto(GStrv) names = g_strsplit(feed, "=", 2);
    if (g_strv_length(names) != 2)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' is not OUTPUT=INPUT", feed);
    int output = reader_find_port(program->outputs, names[0], "output", error);
    int input = output < 0 ? -1 : reader_find_port(program->inputs, names[1], "input", error);
    if (input < 0)
        return false;
    reader->ports[input].fed_by = output;
    return shape_fits(&gpnpu_program_output(program, output)->shape, &reader->ports[input].shape) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "output '%s' has not the shape of input '%s'",
                      names[0], names[1]);
}

/* A number stands for a tensor that is full of it. */
static GpnpuTensor *fixed_value(const char *text, const GpnpuShape *shape, GError **error) {
    char *end = NULL;
    float number = (float)g_ascii_strtod(text, &end);
    if (end == text || *end)
        return load_tensor(text, NULL, error);
    GpnpuTensor *tensor = gpnpu_tensor_new(shape);
    for (int64_t index = gpnpu_shape_elements(shape) - 1; index >= 0; index--)
        tensor->data[index] = number;
    return tensor;
}

static bool add_fixed(Reader *reader, const GpnpuProgram *program, const char *setting,
                      GError **error) {
    g_auto(GStrv) parts = g_strsplit(setting, "=", 2);
    if (g_strv_length(parts) != 2)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' is not INPUT=VALUE", setting);
    int input = reader_find_port(program->inputs, parts[0], "input", error);
    if (input < 0)
        return false;
    ReaderPort *port = &reader->ports[input];
    gpnpu_tensor_free(port->fixed);
    port->fixed = fixed_value(parts[1], &port->shape, error);
    if (!port->fixed || fit_shape(port, port->fixed, error))
        return port->fixed != NULL;
    g_prefix_error(error, "%s: ", parts[1]);
    return false;
}

static ReaderPort describe_port(const GpnpuPort *input) {
    ReaderPort port = {.name = input->name,
                       .shape = input->shape,
                       .held_low = gpnpu_format_decode(&input->format, input->format.low),
                       .held_high = gpnpu_format_decode(&input->format, input->format.high),
                       .frozen = input->frozen,
                       .fed_by = -1};
    bool is_calibrated = input->range_low != 0 || input->range_high != 0;
    port.range_low = is_calibrated ? input->range_low : port.held_low;
    port.range_high = is_calibrated ? input->range_high : port.held_high;
    return port;
}

Reader *reader_for_job(const GpnpuJob *job, GError **error) {
    const GpnpuProgram *program = job->program;
    g_autoptr(Reader) reader =
        reader_new(program->inputs->len, job->decoder, program->sample_rate_hz, program->fit);
    for (int index = 0; index < reader->port_count; index++)
        reader->ports[index] = describe_port(gpnpu_program_input(program, index));
    for (const char *const *feed = job->feeds; feed && *feed; feed++)
        if (!add_feed(reader, program, *feed, error))
            return NULL;
    for (const char *const *setting = job->fixed; setting && *setting; setting++)
        if (!add_fixed(reader, program, *setting, error))
            return NULL;
    return g_steal_pointer(&reader);
}
