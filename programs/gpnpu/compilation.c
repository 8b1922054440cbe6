/* The options of the subcommands that compile, as a model's source and compiler options. */
#include "compilation.h"

#include "decoders.h"

static struct {
    char **calibration, *ranges, **shapes, *precision, *target_snr, *level, **disabled, **enabled,
        **pins;
    char *cores, *sample_rate, *fit, *colour, *mean, *std;
    gboolean stream;
    char **feeds, **fixed, *hop;
} given;

static const char fits[] = "repeat|pad|crop|stretch|letterbox", colours[] = "rgb|bgr|grey",
                  levels[] = "0|1|2|3";

const GOptionEntry compiler_options[] = {
    OPTION_LIST("calibrate", given.calibration, "INPUT...", "Measure ranges on these inputs"),
    OPTION_TEXT("ranges", 0, given.ranges, "FILE", "Take ranges from a JSON file"),
    OPTION_LIST("shape", given.shapes, "NAME=1x63840", "Fix the shape of an input with free axes"),
    OPTION_TEXT("precision", 0, given.precision, "int8|auto|high",
                "Trade cycles for accuracy (default auto)"),
    OPTION_TEXT("target-snr", 0, given.target_snr, "DB", "The accuracy that auto aims for"),
    OPTION_LIST("pin", given.pins, "NAME=TYPE[:SCALE]", "Fix formats; NAME may have * and ?"),
    OPTION_TEXT("optimise", 'O', given.level, "LEVEL", "-O0 turns every optimising pass off"),
    OPTION_LIST("disable-pass", given.disabled, "PASS", "Turn one pass off"),
    OPTION_LIST("enable-pass", given.enabled, "PASS", "Turn one pass on, after -O0"),
    OPTION_TEXT("cores", 0, given.cores, "latency|throughput",
                "Share one input (default), or take one each"),
    {0},
};

const GOptionEntry state_options[] = {
    OPTION_FLAG("stream", given.stream, "Let each step after the first start warm"),
    OPTION_LIST("feed", given.feeds, "OUTPUT=INPUT", "Keep an output as the next step's input"),
    OPTION_LIST("input", given.fixed, "NAME=VALUE", "Compile for one value of an input"),
    OPTION_TEXT("hop", 0, given.hop, "SAMPLES", "From one frame of a clip to the next"),
    {0},
};

const GOptionEntry audio_options[] = {
    OPTION_TEXT("sample-rate", 0, given.sample_rate, "HZ", "The audio's rate (default 16000)"),
    OPTION_TEXT("fit", 0, given.fit, fits,
                "For a short clip (default repeat), or a picture (crop)"),
    OPTION_TEXT("colour", 0, given.colour, colours,
                "The order of a picture's channels (default rgb)"),
    OPTION_TEXT("mean", 0, given.mean, "A[,B,C]", "A picture's values are (0..255 - mean) / std"),
    OPTION_TEXT("std", 0, given.std, "A[,B,C]", "One for all channels, or one for each"),
    {0},
};

static void clear_named_shape(void *element) {
    g_free(((GpnpuNamedShape *)element)->name);
}

bool options_shape(const char *text, GpnpuShape *result, GError **error) {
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
    *result = shape;
    return true;
}

/* "NAME=1x63840". Without a name, it is the first input's. */
static bool add_shape(GArray *shapes, const char *text, GError **error) {
    const char *equals = strrchr(text, '=');
    GpnpuNamedShape named = {.name = equals ? g_strndup(text, (size_t)(equals - text)) : NULL};
    bool valid = options_shape(text, &named.shape, error);
    g_array_append_val(shapes, named);
    return valid;
}

/* "A" or "A,B,C", with any spaces or brackets that come along from a training script. */
static bool parse_triple(const char *option, const char *text, double *values, GError **error) {
    g_autofree char *bare = g_strstrip(g_strdelimit(g_strdup(text), "[]()", ' '));
    g_auto(GStrv) words = g_strsplit(bare, ",", -1);
    guint count = g_strv_length(words);
    bool valid = count == 1 || count == 3;
    for (guint channel = 0; valid && channel < 3; channel++)
        valid = options_real(option, g_strstrip(words[channel % count]), &values[channel], NULL);
    return valid || command_misuse(error, "%s takes one number or three, not '%s'", option, text);
}

static bool parse_pixels(GpnpuPixels *pixels, GError **error) {
    int colour = GPNPU_COLOUR_RGB;
    if (!options_choice("--colour", given.colour, colours, &colour, error))
        return false;
    pixels->colour = (GpnpuColour)colour;
    if (!given.mean && !given.std)
        return true;
    if (!parse_triple("--mean", given.mean ? given.mean : "0", pixels->mean, error) ||
        !parse_triple("--std", given.std ? given.std : "1", pixels->std, error))
        return false;
    for (int channel = 0; channel < 3; channel++) {
        double mean = pixels->mean[channel], std = pixels->std[channel];
        if (std <= 0)
            return command_misuse(error, "--std must be above 0, not '%s'", given.std);
        /* No model takes pixels of up to 1,000: these are a training script's, for 0 to 1. */
        if (mean > 0 && mean < 1 && std < 1)
            return command_misuse(error,
                                  "--mean and --std are for pixels of 0 to 255; for %g and %g on a "
                                  "scale of 0 to 1, give %g and %g",
                                  mean, std, mean * UINT8_MAX, std * UINT8_MAX);
    }
    return true;
}

bool options_media(GpnpuModelSource *source, GError **error) {
    int64_t sample_rate_hz = 0;
    int fit = GPNPU_FIT_REPEAT;
    if (!options_integer("--sample-rate", given.sample_rate, AUDIO_LOWEST_RATE_HZ,
                         AUDIO_HIGHEST_RATE_HZ, &sample_rate_hz, error) ||
        !options_choice("--fit", given.fit, fits, &fit, error) ||
        !parse_pixels(&source->pixels, error))
        return false;
    source->decoder = audio_decode;
    source->picture_decoder = image_decode;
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
    return options_media(&compilation->source, error);
}

static bool parse_target(GpnpuCompileOptions *options, GError **error) {
    if (!given.target_snr)
        return true;
    if (options->precision != GPNPU_PRECISION_AUTO)
        return command_misuse(error, "--target-snr goes with --precision auto");
    return options_real("--target-snr", given.target_snr, &options->target_snr_db, error) &&
           (options->target_snr_db > 0 ||
            command_misuse(error, "--target-snr must be above 0, not '%s'", given.target_snr));
}

static bool parse_stream(Compilation *compilation, GError **error) {
    if (given.feeds && !given.stream)
        return command_misuse(error, "--feed goes with --stream; without that, give it to run");
    int64_t hop_samples = 0;
    if (!options_integer("--hop", given.hop, 1, GPNPU_MAX_INPUT_ELEMENTS, &hop_samples, error))
        return false;
    compilation->options.stream = given.stream;
    compilation->source.load.feeds = (const char *const *)given.feeds;
    compilation->source.fixed = (const char *const *)given.fixed;
    compilation->source.hop_samples = (int)hop_samples;
    return true;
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
    return parse_target(options, error) && parse_source(model_path, compilation, error) &&
           parse_stream(compilation, error);
}

const char *options_first_for_quantiser(void) {
    const struct {
        const char *name;
        const void *value;
    } options[] = {
        {"calibrate", given.calibration},
        {"ranges", given.ranges},
        {"shape", given.shapes},
        {"precision", given.precision},
        {"target-snr", given.target_snr},
        {"pin", given.pins},
        {"sample-rate", given.sample_rate},
        {"fit", given.fit},
        {"colour", given.colour},
        {"mean", given.mean},
        {"std", given.std},
        {"feed", given.feeds},
        {"input", given.fixed},
        {"hop", given.hop},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(options); index++)
        if (options[index].value)
            return options[index].name;
    return NULL;
}

void compilation_clear(Compilation *compilation) {
    g_clear_pointer(&compilation->inputs, g_ptr_array_unref);
    g_clear_pointer(&compilation->shapes, g_array_unref);
}
