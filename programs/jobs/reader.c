/* Describes a program's inputs, and holds each run's tensors to that.
 *
 * Shapes may differ only in axes of extent 1, or by being flat, since an image with its channels
 * in the wrong place has the right number of elements and would give a confident wrong answer. */
#include "programs/jobs/reader.h"

#include "programs/jobs/listing.h"
#include "programs/jobs/npy.h"
#include "programs/jobs/picture.h"
#include "programs/jobs/tensors.h"

#include <inttypes.h>
#include <math.h>

enum {
    DEFAULT_SAMPLE_RATE_HZ = 16000,
    /* A signal is silent if it stays within one such part of its range, which for audio is two
     * steps of 16 bits. */
    SILENT_RATIO = 16384,
};

void reading_clear(Reading *reading) {
    g_clear_pointer(&reading->tensors, g_ptr_array_unref);
    for (int note = 0; note < NOTE_COUNT; note++)
        g_clear_pointer(&reading->notes[note], g_free);
}

GpnpuTensor *reader_load_tensor(const char *path, char **name, GError **error) {
    if (listing_has_suffix(path, ".pb"))
        return gpnpu_tensor_load_pb(path, name, error);
    return npy_load(path, error);
}

int reader_file_port(const Reader *reader) {
    const ReaderPort *needy = reader_needy_port(reader);
    if (needy)
        return (int)(needy - reader->ports);
    for (int port = 0; port < reader->port_count; port++)
        if (!reader->ports[port].fixed)
            return port;
    return -1;
}

/* The text of a long tensor ends in a digest instead. */
static bool has_frozen_values(const ReaderPort *port) {
    return port->frozen && !strchr(port->frozen, '(');
}

const ReaderPort *reader_needy_port(const Reader *reader) {
    for (const ReaderPort *port = reader->ports; port < reader->ports + reader->port_count; port++)
        if (!port->fixed && port->fed_by < 0 && !has_frozen_values(port))
            return port;
    return NULL;
}

static GpnpuShape squeezed(const GpnpuShape *shape) {
    GpnpuShape result = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] != 1)
            result.extents[result.rank++] = shape->extents[axis];
    return result;
}

bool reader_shape_fits(const GpnpuShape *given, const GpnpuShape *wanted) {
    GpnpuShape given_core = squeezed(given), wanted_core = squeezed(wanted);
    return gpnpu_shape_equal(&given_core, &wanted_core) ||
           (given_core.rank == 1 && given_core.extents[0] == gpnpu_shape_elements(wanted));
}

bool reader_shape_is_free(const GpnpuShape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] < 0)
            return true;
    return false;
}

static bool fit_shape(const ReaderPort *port, GpnpuTensor *tensor, GError **error) {
    if (reader_shape_is_free(&port->shape))
        return true; /* loading the model will settle its free axes by this tensor */
    if (reader_shape_fits(&tensor->shape, &port->shape)) {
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
    double least = INFINITY, most = -INFINITY;
    int64_t elements = gpnpu_shape_elements(&tensor->shape);
    for (int64_t index = 0; index < elements; index++) {
        double value = gpnpu_tensor_get(tensor, index);
        if (isnan(value) || value == INFINITY) /* minus infinity is how a mask is written */
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "element %" PRId64 " of input '%s' is %s",
                              index, port->name, isnan(value) ? "NaN" : "infinite");
        if (port->whole && !tensor_value_is_int32(value))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "element %" PRId64
                              " is %.10g, but input '%s' takes whole numbers within int32",
                              index, value, port->name);
        least = MIN(least, value);
        most = MAX(most, value);
    }
    bool is_signal = elements >= READER_LEAST_SIGNAL_SAMPLES &&
                     squeezed(&tensor->shape).rank == 1 && !port->fixed && port->fed_by < 0;
    if (is_signal && most - least < port->reach / SILENT_RATIO && !reading->notes[NOTE_SILENT])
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

/* For a tensor that no file gives a shape, a free axis is a batch of 1. */
static GpnpuShape least_shape(const ReaderPort *port) {
    GpnpuShape shape = port->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.extents[axis] = shape.extents[axis] < 0 ? 1 : shape.extents[axis];
    return shape;
}

static GpnpuTensor *frozen_values(const ReaderPort *port, GError **error) {
    GpnpuTensor *tensor = tensor_try_new(&port->shape, error);
    int64_t count = gpnpu_shape_elements(&port->shape);
    if (tensor && port->whole)
        tensor->integers = g_new0(int32_t, count + 1);
    char *text = (char *)port->frozen;
    for (int64_t index = 0; tensor && index < count; index++) {
        double value = g_ascii_strtod(text, &text);
        gpnpu_tensor_set(tensor, index, port->whole && !tensor_value_is_int32(value) ? 0 : value);
    }
    return tensor;
}

static bool complete_port(const ReaderPort *port, void **tensor, Reading *reading, GError **error) {
    if (port->fixed) {
        gpnpu_tensor_free(*tensor);
        *tensor = tensor_try_copy(port->fixed, error);
    } else if (!*tensor && port->fed_by >= 0) {
        GpnpuShape shape = least_shape(port);
        *tensor = tensor_try_new(&shape, error);
    } else if (!*tensor && has_frozen_values(port)) {
        *tensor = frozen_values(port, error);
    } else if (!*tensor) {
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "nothing for input '%s'; a test_data_set_N folder holds all the inputs "
                          "of a run",
                          port->name);
    }
    return *tensor && fit_shape(port, *tensor, error) && check_frozen(port, *tensor, error) &&
           check_values(port, *tensor, reading, error);
}

bool reader_complete(const Reader *reader, Reading *reading, GError **error) {
    for (int port = 0; port < reader->port_count; port++)
        if (!complete_port(&reader->ports[port], &reading->tensors->pdata[port], reading, error))
            return false;
    return true;
}

void reader_tell(Reader *reader, const char *input_name, const Reading *reading,
                 const GpnpuObserver *observer) {
    for (int note = 0; note < NOTE_COUNT; note++) {
        if (!reading->notes[note])
            continue;
        if (note >= NOTE_SILENT)
            gpnpu_observer_warn(observer, "%s: %s, so there is little in it to judge", input_name,
                                reading->notes[note]);
        else if (!(reader->notes_told & 1U << note))
            gpnpu_observer_warn(observer, "%s: %s (said once, for all such files)", input_name,
                                reading->notes[note]);
        reader->notes_told |= 1U << note;
    }
}

static Reader *reader_new(Reader settings) {
    settings.ports = g_new0(ReaderPort, settings.port_count + 1);
    if (!settings.sample_rate_hz)
        settings.sample_rate_hz = DEFAULT_SAMPLE_RATE_HZ;
    return g_memdup2(&settings, sizeof settings);
}

void reader_free(Reader *reader) {
    for (int port = 0; port < reader->port_count; port++)
        gpnpu_tensor_free(reader->ports[port].fixed);
    g_free(reader->ports);
    g_free(reader);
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

static ReaderPort *find_input(const Reader *reader, const char *name, GError **error) {
    g_autoptr(GArray) names = g_array_new(FALSE, FALSE, sizeof(GpnpuPort));
    for (int port = 0; port < reader->port_count; port++)
        g_array_append_vals(names, &(GpnpuPort){.name = (char *)reader->ports[port].name}, 1);
    int port = reader_find_port(names, name, "input", error);
    return port < 0 ? NULL : &reader->ports[port];
}

static bool fail_as_state(const char *name, GError **error) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "input '%s' is a state that the stream feeds by itself", name);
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
    const GpnpuFeed *kept = gpnpu_program_feed_to(program, input);
    if (kept)
        return kept->output == output || fail_as_state(names[1], error);
    reader->ports[input].fed_by = output;
    reader->chained = true;
    return (!gpnpu_program_length(program, output) &&
            reader_shape_fits(&gpnpu_program_output(program, output)->shape,
                              &reader->ports[input].shape)) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "output '%s' has not the shape of input '%s'",
                      names[0], names[1]);
}

/* A number stands for a tensor that is full of it. */
static GpnpuTensor *fixed_value(const char *text, const ReaderPort *port, GError **error) {
    char *end = NULL;
    double number = g_ascii_strtod(text, &end);
    if (end == text || *end)
        return reader_load_tensor(text, NULL, error);
    if (port->whole && !tensor_value_is_int32(number)) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "input '%s' takes whole numbers within int32, not %s",
                   port->name, text);
        return NULL;
    }
    GpnpuShape shape = least_shape(port);
    GpnpuTensor *tensor = tensor_value_is_int32(number) ? gpnpu_tensor_new_integers(&shape)
                                                        : gpnpu_tensor_new(&shape);
    for (int64_t index = gpnpu_shape_elements(&shape) - 1; index >= 0; index--)
        gpnpu_tensor_set(tensor, index, number);
    return tensor;
}

static bool add_fixed(Reader *reader, const char *setting, GError **error) {
    g_auto(GStrv) parts = g_strsplit(setting, "=", 2);
    if (g_strv_length(parts) != 2)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' is not INPUT=VALUE", setting);
    ReaderPort *port = find_input(reader, parts[0], error);
    if (!port)
        return false;
    gpnpu_tensor_free(port->fixed);
    port->fixed = fixed_value(parts[1], port, error);
    if (!port->fixed || fit_shape(port, port->fixed, error))
        return port->fixed != NULL;
    g_prefix_error(error, "%s: ", parts[1]);
    return false;
}

/* Which output it is, and whether that suits, is for the model to say once it is loaded. */
static bool mark_state(Reader *reader, const char *feed, GError **error) {
    const char *equals = strchr(feed, '=');
    if (!equals)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' is not OUTPUT=INPUT", feed);
    ReaderPort *port = find_input(reader, equals + 1, error);
    if (port)
        port->fed_by = 0;
    reader->chained = reader->is_stream = true;
    return port != NULL;
}

Reader *reader_for_model(const GArray *shapes, const GpnpuModelSource *source, GError **error) {
    g_autoptr(Reader) reader = reader_new((Reader){.port_count = (int)shapes->len,
                                                   .hop_samples = source->hop_samples,
                                                   .decoder = source->decoder,
                                                   .picture_decoder = source->picture_decoder,
                                                   .sample_rate_hz = source->sample_rate_hz,
                                                   .fit = source->fit,
                                                   .pixels = source->pixels});
    for (guint index = 0; index < shapes->len; index++) {
        const GpnpuNamedShape *input = &g_array_index(shapes, GpnpuNamedShape, index);
        reader->ports[index] = (ReaderPort){.name = input->name,
                                            .shape = input->shape,
                                            .whole = input->element != GPNPU_ELEMENT_REAL,
                                            .fed_by = input->is_state ? 0 : -1};
        reader->is_stream = reader->chained |= input->is_state;
    }
    for (const char *const *feed = source->load.feeds; feed && *feed; feed++)
        if (!mark_state(reader, *feed, error))
            return NULL;
    for (const char *const *setting = source->fixed; setting && *setting; setting++)
        if (!add_fixed(reader, *setting, error))
            return NULL;
    return picture_settle_pixels(shapes, &reader->pixels, error) ? g_steal_pointer(&reader) : NULL;
}

double reader_format_reach(const GpnpuFormat *format) {
    return MAX(fabs(gpnpu_format_decode(format, format->low)),
               fabs(gpnpu_format_decode(format, format->high)));
}

static ReaderPort describe_port(const GpnpuPort *input) {
    double reach = MAX(fabs(input->range_low), fabs(input->range_high));
    return (ReaderPort){.name = input->name,
                        .shape = input->shape,
                        .whole = input->whole,
                        .reach = reach > 0 ? reach : reader_format_reach(&input->format),
                        .frozen = input->frozen,
                        .fed_by = -1};
}

Reader *reader_for_job(const GpnpuJob *job, GError **error) {
    const GpnpuProgram *program = job->program;
    g_autoptr(Reader) reader = reader_new(
        (Reader){.port_count = (int)program->inputs->len,
                 .chained = program->feeds->len > 0,
                 .is_stream = program->warm_entry != 0,
                 .hop_samples = job->hop_samples ? job->hop_samples : program->hop_samples,
                 .decoder = job->decoder,
                 .picture_decoder = job->picture_decoder,
                 .sample_rate_hz = program->sample_rate_hz,
                 .fit = program->fit,
                 .pixels = program->pixels});
    for (int index = 0; index < reader->port_count; index++)
        reader->ports[index] = describe_port(gpnpu_program_input(program, index));
    for (guint index = 0; index < program->feeds->len; index++) {
        const GpnpuFeed *feed = gpnpu_program_feed(program, index);
        reader->ports[feed->input].fed_by = feed->output;
    }
    for (const char *const *feed = job->feeds; feed && *feed; feed++)
        if (!add_feed(reader, program, *feed, error))
            return NULL;
    for (const char *const *setting = job->fixed; setting && *setting; setting++)
        if (!add_fixed(reader, *setting, error))
            return NULL;
    return g_steal_pointer(&reader);
}
