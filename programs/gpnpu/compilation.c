/* The options of the subcommands that compile, as a model's source and compiler options. */
#include "compilation.h"

#include "audio.h"

static struct {
    char **calibration, *ranges, **shapes, *precision, *level, **disabled, **enabled, **pins;
    char *cores, *sample_rate, *fit;
} given;

static const char fits[] = "repeat|pad", levels[] = "0|1|2|3";

const GOptionEntry compiler_options[] = {
    OPTION_LIST("calibrate", given.calibration, "INPUT...", "Measure ranges on these inputs"),
    OPTION_TEXT("ranges", 0, given.ranges, "FILE", "Take ranges from a JSON file"),
    OPTION_LIST("shape", given.shapes, "NAME=1x63840", "Fix the shape of an input with free axes"),
    OPTION_TEXT("precision", 0, given.precision, "int8|auto|high",
                "Trade cycles for accuracy (default auto)"),
    OPTION_LIST("pin", given.pins, "NAME=TYPE[:SCALE]", "Fix one tensor's or node's format"),
    OPTION_TEXT("optimise", 'O', given.level, "LEVEL", "-O0 turns every optimising pass off"),
    OPTION_LIST("disable-pass", given.disabled, "PASS", "Turn one pass off"),
    OPTION_LIST("enable-pass", given.enabled, "PASS", "Turn one pass on, after -O0"),
    OPTION_TEXT("cores", 0, given.cores, "latency|throughput",
                "Share one input (default), or take one each"),
    {0},
};

const GOptionEntry audio_options[] = {
    OPTION_TEXT("sample-rate", 0, given.sample_rate, "HZ", "The audio's rate (default 16000)"),
    OPTION_TEXT("fit", 0, given.fit, fits, "How to lengthen a short clip (default repeat)"),
    {0},
};

static void clear_named_shape(void *element) {
    g_free(((GpnpuNamedShape *)element)->name);
}

/* "NAME=1x63840". Without a name, it is the first input's. */
static bool add_shape(GArray *shapes, const char *text, GError **error) {
    const char *equals = strrchr(text, '=');
    g_auto(GStrv) extents = g_strsplit_set(equals ? equals + 1 : text, "xX,", -1);
    GpnpuShape shape = {.rank = (int)g_strv_length(extents)};
    bool valid = shape.rank > 0 && shape.rank <= GPNPU_MAX_RANK;
    for (int64_t axis = 0, room = GPNPU_MAX_INPUT_ELEMENTS; valid && axis < shape.rank; axis++) {
        valid = options_integer("", extents[axis], 1, room, &shape.extents[axis], NULL);
        room /= MAX(shape.extents[axis], 1);
    }
    if (!valid)
        return command_misuse(error, "--shape takes NAME=1x63840, of at most %d elements, not '%s'",
                              GPNPU_MAX_INPUT_ELEMENTS, text);
    GpnpuNamedShape named = {.name = equals ? g_strndup(text, (size_t)(equals - text)) : NULL,
                             .shape = shape};
    g_array_append_val(shapes, named);
    return true;
}

bool options_audio(GpnpuModelSource *source, GError **error) {
    int64_t sample_rate_hz = 0;
    int fit = GPNPU_FIT_REPEAT;
    if (!options_integer("--sample-rate", given.sample_rate, AUDIO_LOWEST_RATE_HZ,
                         AUDIO_HIGHEST_RATE_HZ, &sample_rate_hz, error) ||
        !options_choice("--fit", given.fit, fits, &fit, error))
        return false;
    source->decoder = audio_decode;
    source->sample_rate_hz = (int)sample_rate_hz;
    source->fit = (GpnpuFit)fit;
    source->load.observer = console_observer();
    return true;
}

static bool parse_source(const char *model_path, Compilation *compilation, GError **error) {
    GArray *shapes = compilation->shapes = g_array_new(FALSE, FALSE, sizeof(GpnpuNamedShape));
    g_array_set_clear_func(shapes, clear_named_shape);
    for (char **text = given.shapes; text && *text; text++)
        if (!add_shape(shapes, *text, error))
            return false;
    compilation->inputs = gpnpu_inputs_list((const char *const *)given.calibration);
    compilation->source = (GpnpuModelSource){.path = model_path,
                                             .load = {.shapes = (GpnpuNamedShape *)shapes->data,
                                                      .shape_count = (int)shapes->len,
                                                      .kernel_files = options_kernel_files()},
                                             .calibration = compilation->inputs};
    return options_audio(&compilation->source, error);
}

bool options_compilation(const char *model_path, Compilation *compilation, GError **error) {
    int level = 1;
    if (!options_choice("-O", given.level, levels, &level, error))
        return false;
    GpnpuCompileOptions *options = &compilation->options;
    *options = (GpnpuCompileOptions){.ranges_path = given.ranges,
                                     .pins = (const char *const *)given.pins,
                                     .unoptimised = level == 0,
                                     .disabled_passes = (const char *const *)given.disabled,
                                     .enabled_passes = (const char *const *)given.enabled,
                                     .observer = console_observer()};
    if ((given.precision && !gpnpu_precision_parse(given.precision, &options->precision, error)) ||
        (given.cores && !gpnpu_core_mode_parse(given.cores, &options->core_mode, error)))
        return options_misused(error);
    return parse_source(model_path, compilation, error);
}

void compilation_clear(Compilation *compilation) {
    g_clear_pointer(&compilation->inputs, g_ptr_array_unref);
    g_clear_pointer(&compilation->shapes, g_array_unref);
}
