/* Loads a model together with its calibration inputs.
 *
 * Each needs the other: free axes are settled by an input, and a clip or picture is fitted to the
 * model's shape. So the inputs are read against the declared shapes, the model is loaded with the
 * first as its example, and the others must agree with that one. */
#include "programs/jobs/cursor.h"
#include "programs/jobs/picture.h"

#include <math.h>

enum { MOST_FRAMES = 256 }; /* that a stream is calibrated on, of one clip */

bool gpnpu_core_mode_parse(const char *text, GpnpuCoreMode *mode, GError **error) {
    bool throughput = g_ascii_strcasecmp(text, "throughput") == 0;
    *mode = throughput ? GPNPU_CORES_BATCH : GPNPU_CORES_SPLIT;
    return throughput || g_ascii_strcasecmp(text, "latency") == 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "the cores work for latency or throughput, not '%s'", text);
}

static void apply_shapes(GArray *inputs, const GpnpuLoadOptions *options) {
    for (int index = 0; index < options->shape_count; index++) {
        const GpnpuNamedShape *given = &options->shapes[index];
        for (guint port = 0; port < inputs->len; port++) {
            GpnpuNamedShape *input = &g_array_index(inputs, GpnpuNamedShape, port);
            if (given->name ? g_str_equal(given->name, input->name) : port == 0)
                input->shape = given->shape;
        }
    }
}

bool source_check_is_model(const char *path, GError **error) {
    return !gpnpu_is_quantised_file(path) ||
           gpnpu_fail(
               error, GPNPU_ERROR_INPUT,
               "%s: a quantised graph can only be compiled; this needs the model that it came from",
               path);
}

GArray *gpnpu_source_inputs(const GpnpuModelSource *source, GError **error) {
    if (!source_check_is_model(source->path, error))
        return NULL;
    GArray *declared = gpnpu_model_declared_inputs(source->path, error);
    if (declared)
        apply_shapes(declared, &source->load);
    return declared;
}

static void tell_settled_axes(const Reader *reader, const GpnpuModel *model, const char *example,
                              const GpnpuObserver *observer) {
    for (int port = 0; port < reader->port_count; port++) {
        const GpnpuShape *declared = &reader->ports[port].shape;
        const GpnpuShape *settled =
            &g_array_index(gpnpu_model_inputs(model), GpnpuNamedShape, port).shape;
        bool surprising = false;
        for (int axis = 0; axis < MIN(declared->rank, settled->rank); axis++)
            surprising |= declared->extents[axis] < 0 && settled->extents[axis] > 1;
        g_autofree char *text = gpnpu_shape_text(settled);
        if (surprising)
            gpnpu_observer_warn(observer,
                                "input '%s' has a free axis, and takes its shape %s from %s; the "
                                "program will take only that shape, and --shape sets another",
                                reader->ports[port].name, text, example);
    }
}

typedef struct {
    const GpnpuModelSource *source;
    Reader *reader;
    bool loads;        /* the first run settles the shapes of the model, which is then loaded */
    GpnpuModel *model; /* NULL until then */
    char *example;     /* that run's name */
    GPtrArray *runs;
} Gathering;

static void gathering_clear(Gathering *gathering) {
    g_clear_pointer(&gathering->reader, reader_free);
    gpnpu_model_free(gathering->model);
    g_free(gathering->example);
    g_clear_pointer(&gathering->runs, g_ptr_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Gathering, gathering_clear)

static bool load_with_example(Gathering *gathering, const char *name, const GPtrArray *tensors,
                              GError **error) {
    GpnpuLoadOptions options = gathering->source->load;
    options.example = (GpnpuTensor *const *)tensors->pdata;
    options.example_count = (int)tensors->len;
    gathering->example = g_strdup(name);
    gathering->model = gpnpu_model_load(gathering->source->path, &options, error);
    return gathering->model != NULL;
}

/* Any one choice among shapes that differ would cut or stretch the other inputs. */
static bool take_settled_shapes(const Gathering *gathering, const char *name, GPtrArray *tensors,
                                GError **error) {
    for (guint port = 0; port < tensors->len; port++) {
        GpnpuTensor *tensor = tensors->pdata[port];
        const GpnpuNamedShape *input =
            &g_array_index(gpnpu_model_inputs(gathering->model), GpnpuNamedShape, port);
        if (!reader_shape_fits(&tensor->shape, &input->shape)) {
            g_autofree char *first = gpnpu_shape_text(&input->shape);
            g_autofree char *other = gpnpu_shape_text(&tensor->shape);
            return gpnpu_fail(
                error, GPNPU_ERROR_INPUT,
                "input '%s' has a free axis, on which the calibration inputs "
                "disagree: %s is %s, but %s is %s; give the shape that the program is to "
                "take, with --shape %s=SHAPE",
                input->name, gathering->example, first, name, other, input->name);
        }
        tensor->shape = input->shape;
    }
    return true;
}

/* Calibration carries a decoder's states itself, and empty caches for every token would dwarf the
 * model. */
static void drop_states(const Reader *reader, GPtrArray *tensors) {
    for (int port = 0; port < reader->port_count; port++)
        if (reader->ports[port].fed_by >= 0)
            gpnpu_tensor_free(g_steal_pointer(&tensors->pdata[port]));
}

static bool gather_input(Gathering *gathering, const GpnpuInput *input, GError **error) {
    g_auto(Cursor) cursor = {.reader = gathering->reader,
                             .input = input,
                             .rows = true,
                             .windows = gathering->reader->chained};
    while (!cursor.finished && cursor.window.index + 1 < MOST_FRAMES) {
        g_auto(Reading) reading = {0};
        if (!cursor_next(&cursor, &reading, error))
            return false;
        if (gathering->loads && !gathering->model &&
            !load_with_example(gathering, cursor.name, reading.tensors, error))
            return false;
        if (gathering->model &&
            !take_settled_shapes(gathering, cursor.name, reading.tensors, error))
            return false;
        reader_tell(gathering->reader, cursor.name, &reading, gathering->source->load.observer);
        if (gathering->source->load.context)
            drop_states(gathering->reader, reading.tensors);
        g_ptr_array_add(gathering->runs, g_steal_pointer(&reading.tensors));
    }
    return true;
}

/* A model that feeds only itself needs no data: it starts from zeros. */
static bool gather_from_nothing(Gathering *gathering, GError **error) {
    const ReaderPort *needy = reader_needy_port(gathering->reader);
    if (needy && gathering->source->fixed && gathering->source->fixed[0])
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: some inputs have values to calibrate on, but '%s' has none",
                          gathering->source->path, needy->name);
    g_autoptr(GPtrArray) no_tensors = g_ptr_array_new();
    GpnpuInput nothing = {.name = (char *)gathering->source->path, .tensors = no_tensors};
    return needy || gather_input(gathering, &nothing, error);
}

static bool has_calibration(const GpnpuModelSource *source) {
    return source->calibration && source->calibration->len > 0;
}

static bool gather(Gathering *gathering, const GArray *shapes, GError **error) {
    const GPtrArray *inputs = gathering->source->calibration;
    gathering->runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    gathering->reader = reader_for_model(shapes, gathering->source, error);
    if (!gathering->reader)
        return false;
    if (gathering->loads && !has_calibration(gathering->source))
        return gather_from_nothing(gathering, error);
    for (guint index = 0; index < inputs->len; index++) {
        if (cursor_passes_over(gathering->reader, inputs->pdata[index]))
            continue;
        if (!gpnpu_observer_progress(gathering->source->load.observer, "read", index, inputs->len,
                                     error) ||
            !gather_input(gathering, inputs->pdata[index], error))
            return false;
    }
    return true;
}

GPtrArray *gpnpu_source_read(const GpnpuModelSource *source, const GArray *shapes, GError **error) {
    g_auto(Gathering) gathering = {.source = source};
    return gather(&gathering, shapes, error) ? g_steal_pointer(&gathering.runs) : NULL;
}

/* A decoder's inputs are not those that it declares, and need no example. */
static GpnpuModel *load_decoder(const GpnpuModelSource *source, GPtrArray **calibration,
                                GError **error) {
    g_autoptr(GpnpuModel) model = source_check_is_model(source->path, error)
                                      ? gpnpu_model_load(source->path, &source->load, error)
                                      : NULL;
    if (model && has_calibration(source) &&
        !(*calibration = gpnpu_source_read(source, gpnpu_model_inputs(model), error)))
        return NULL;
    return g_steal_pointer(&model);
}

GpnpuModel *gpnpu_source_load(const GpnpuModelSource *source, GPtrArray **calibration,
                              GError **error) {
    *calibration = NULL;
    if (!has_calibration(source) && !source->load.feeds && !source->fixed)
        return source_check_is_model(source->path, error)
                   ? gpnpu_model_load(source->path, &source->load, error)
                   : NULL;
    if (source->load.context)
        return load_decoder(source, calibration, error);
    g_autoptr(GArray) declared = gpnpu_source_inputs(source, error);
    if (!declared)
        return NULL;
    g_auto(Gathering) gathering = {.source = source, .loads = true};
    if (!gather(&gathering, declared, error))
        return NULL;
    if (!gathering.model)
        return gpnpu_model_load(source->path, &source->load, error);
    tell_settled_axes(gathering.reader, gathering.model, gathering.example, source->load.observer);
    *calibration = g_steal_pointer(&gathering.runs);
    return g_steal_pointer(&gathering.model);
}

/* Clips may also come as tensors, from `gpnpu decode` or Python: signals within full scale. */
static bool is_audio(const GpnpuModelSource *source, const GPtrArray *runs, guint port,
                     const GpnpuShape *shape) {
    if (!runs || !clip_fits(shape) || source->load.context)
        return false;
    for (guint index = 0; port == 0 && source->calibration && index < source->calibration->len;
         index++) {
        const GpnpuInput *input = source->calibration->pdata[index];
        if (!input->tensors && cursor_kind_of_file(input->name, shape) == LISTING_AUDIO &&
            !listing_is_data_set(input->name))
            return true;
    }
    int64_t elements = gpnpu_shape_elements(shape);
    bool is_signal = elements >= READER_LEAST_SIGNAL_SAMPLES;
    for (guint run = 0; is_signal && run < runs->len; run++) {
        const GpnpuTensor *tensor = ((const GPtrArray *)runs->pdata[run])->pdata[port];
        for (int64_t index = 0; is_signal && index < gpnpu_shape_elements(&tensor->shape); index++)
            is_signal = fabsf(tensor->data[index]) <= 1;
    }
    return is_signal;
}

GpnpuQuantised *gpnpu_source_quantise(const GpnpuModelSource *source, const GpnpuModel *model,
                                      const GpnpuCompileOptions *options, GError **error) {
    const GArray *inputs = gpnpu_model_inputs(model);
    GpnpuPixels pixels = source->pixels;
    if (!picture_settle_pixels(inputs, &pixels, error))
        return NULL;
    GpnpuCompileOptions told = options ? *options : (GpnpuCompileOptions){0};
    g_autofree GpnpuInputKind *kinds = g_new0(GpnpuInputKind, inputs->len + 1);
    bool has_pixels = source->pixels.std[0] != 0;
    for (guint port = 0; port < inputs->len; port++) {
        const GpnpuNamedShape *input = &g_array_index(inputs, GpnpuNamedShape, port);
        kinds[port].audio = input->element == GPNPU_ELEMENT_REAL &&
                            is_audio(source, told.calibration, port, &input->shape);
        if (has_pixels && picture_fits(&input->shape)) {
            picture_span(&pixels, &kinds[port].low, &kinds[port].high);
            has_pixels = false; /* they are the first such input's */
        }
    }
    told.input_kinds = kinds;
    return gpnpu_quantise(model, &told, error);
}

/* Calibration saw no other value of a fixed input, so the program takes no other. */
static bool freeze_fixed(const GpnpuModelSource *source, const GpnpuModel *model,
                         GpnpuProgram *program, GError **error) {
    g_autoptr(Reader) reader = reader_for_model(gpnpu_model_inputs(model), source, error);
    for (int index = 0; reader && index < reader->port_count; index++) {
        GpnpuPort *port = gpnpu_program_input(program, index);
        if (reader->ports[index].fixed && !port->frozen && reader->ports[index].fed_by < 0)
            port->frozen = gpnpu_frozen_text(reader->ports[index].fixed);
    }
    return reader != NULL;
}

GpnpuProgram *gpnpu_source_generate(const GpnpuModelSource *source, const GpnpuQuantised *quantised,
                                    const GpnpuMachine *machine, const GpnpuCompileOptions *options,
                                    GError **error) {
    const GpnpuModel *model = gpnpu_quantised_model(quantised);
    if (!model) /* a saved graph knows how its inputs are read */
        return gpnpu_generate(quantised, machine, options, error);
    GpnpuPixels pixels = source->pixels;
    if (!picture_settle_pixels(gpnpu_model_inputs(model), &pixels, error))
        return NULL;
    g_autoptr(GpnpuProgram) program = gpnpu_generate(quantised, machine, options, error);
    if (!program || !freeze_fixed(source, model, program, error))
        return NULL;
    if (source->sample_rate_hz)
        program->sample_rate_hz = source->sample_rate_hz;
    program->hop_samples = source->hop_samples;
    program->fit = source->fit;
    program->pixels = pixels;
    return g_steal_pointer(&program);
}
