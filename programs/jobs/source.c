/* Loads a model together with its calibration inputs.
 *
 * Each needs the other: free axes are settled by an input, and audio is fitted to the model's
 * shape. So the first input is read against the declared shapes, the model is loaded with it as the
 * example, and then all are read against the settled ones. */
#include "programs/jobs/reader.h"

bool gpnpu_core_mode_parse(const char *text, GpnpuCoreMode *mode, GError **error) {
    bool throughput = g_ascii_strcasecmp(text, "throughput") == 0;
    *mode = throughput ? GPNPU_CORES_BATCH : GPNPU_CORES_SPLIT;
    return throughput || g_ascii_strcasecmp(text, "latency") == 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "the cores work for latency or throughput, not '%s'", text);
}

static void apply_shapes(Reader *reader, const GpnpuLoadOptions *options) {
    for (int index = 0; index < options->shape_count; index++) {
        const GpnpuNamedShape *given = &options->shapes[index];
        for (int port = 0; port < reader->port_count; port++)
            if (given->name ? g_str_equal(given->name, reader->ports[port].name) : port == 0)
                reader->ports[port].shape = given->shape;
    }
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

static GpnpuModel *load_with_example(const GpnpuModelSource *source, const GpnpuInput *example,
                                     GError **error) {
    g_autoptr(GArray) declared = gpnpu_model_declared_inputs(source->path, error);
    if (!declared)
        return NULL;
    g_autoptr(Reader) reader = reader_for_model(declared, source);
    apply_shapes(reader, &source->load);
    g_auto(Reading) reading = {0};
    if (!reader_read(reader, example, &reading, error))
        return NULL;
    GpnpuLoadOptions options = source->load;
    options.example = (GpnpuTensor *const *)reading.tensors->pdata;
    options.example_count = reader->port_count;
    GpnpuModel *model = gpnpu_model_load(source->path, &options, error);
    if (model)
        tell_settled_axes(reader, model, example->name, options.observer);
    return model;
}

GPtrArray *gpnpu_source_read(const GpnpuModelSource *source, const GArray *shapes, GError **error) {
    const GpnpuObserver *observer = source->load.observer;
    g_autoptr(Reader) reader = reader_for_model(shapes, source);
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (guint index = 0; index < source->calibration->len; index++) {
        const GpnpuInput *input = source->calibration->pdata[index];
        g_auto(Reading) reading = {0};
        if (!gpnpu_observer_progress(observer, "read", index, source->calibration->len, error) ||
            !reader_read(reader, input, &reading, error))
            return NULL;
        reader_tell(reader, input->name, &reading, observer);
        g_ptr_array_add(runs, g_steal_pointer(&reading.tensors));
    }
    return g_steal_pointer(&runs);
}

GpnpuModel *gpnpu_source_load(const GpnpuModelSource *source, GPtrArray **calibration,
                              GError **error) {
    *calibration = NULL;
    if (!source->calibration || source->calibration->len == 0)
        return gpnpu_model_load(source->path, &source->load, error);
    g_autoptr(GpnpuModel) model = load_with_example(source, source->calibration->pdata[0], error);
    if (model)
        *calibration = gpnpu_source_read(source, gpnpu_model_inputs(model), error);
    return *calibration ? g_steal_pointer(&model) : NULL;
}

GpnpuProgram *gpnpu_source_generate(const GpnpuModelSource *source, const GpnpuQuantised *quantised,
                                    const GpnpuMachine *machine, const GpnpuCompileOptions *options,
                                    GError **error) {
    GpnpuProgram *program = gpnpu_generate(quantised, machine, options, error);
    if (program && source->sample_rate_hz)
        program->sample_rate_hz = source->sample_rate_hz;
    if (program)
        program->fit = source->fit;
    return program;
}
