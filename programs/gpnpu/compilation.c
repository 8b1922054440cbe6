/* The options of the subcommands that compile, as a model's source and compiler options. */
#include "compilation.h"

#include "decoders.h"

static struct {
    char **calibration, *ranges, **shapes, *precision, *target_snr, *level, **disabled, **enabled,
        **pins, **plans;
    char *cores;
    GpnpuMediaText media;
    gboolean stream;
    char **feeds, **fixed, *hop, *context;
} given;

static const char levels[] = "0|1|2|3";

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
    OPTION_LIST("plan", given.plans, "NAME=DATAFLOW[:TILE]", "Force a layer's dataflow or tile"),
    OPTION_TEXT("cores", 0, given.cores, "latency|throughput",
                "Share one input (default), or take one each"),
    {0},
};

const GOptionEntry state_options[] = {
    OPTION_FLAG("stream", given.stream, "Let each step after the first start warm"),
    OPTION_LIST("feed", given.feeds, "OUTPUT=INPUT", "Keep an output as the next step's input"),
    OPTION_LIST("input", given.fixed, "NAME=VALUE", "Compile for one value of an input"),
    OPTION_TEXT("context", 0, given.context, "TOKENS", "Keep a decoder's caches, for so many"),
    OPTION_TEXT("hop", 0, given.hop, "SAMPLES", "From one frame of a clip to the next"),
    {0},
};

const GOptionEntry audio_options[] = {
    OPTION_TEXT("sample-rate", 0, given.media.sample_rate, "HZ",
                "The audio's rate (default 16000)"),
    OPTION_TEXT("fit", 0, given.media.fit, GPNPU_FIT_CHOICES,
                "For a short clip (default repeat), or a picture (crop)"),
    OPTION_TEXT("colour", 0, given.media.colour, GPNPU_COLOUR_CHOICES,
                "The order of a picture's channels (default rgb)"),
    OPTION_TEXT("mean", 0, given.media.mean, "A[,B,C]",
                "A picture's values are (0..255 - mean) / std"),
    OPTION_TEXT("std", 0, given.media.std, "A[,B,C]", "One for all channels, or one for each"),
    {0},
};

bool options_media(GpnpuModelSource *source, GError **error) {
    if (!gpnpu_media_parse(&given.media, source, error))
        return options_misused(error);
    source->decoder = audio_decode;
    source->picture_decoder = image_decode;
    source->load.observer = console_observer();
    return true;
}

static bool parse_source(const char *model_path, Compilation *compilation, GError **error) {
    GArray *shapes = compilation->shapes =
        gpnpu_shapes_parse((const char *const *)given.shapes, error);
    if (!shapes)
        return options_misused(error);
    compilation->inputs = gpnpu_inputs_list((const char *const *)given.calibration);
    compilation->source = (GpnpuModelSource){.path = model_path,
                                             .load = {.shapes = (GpnpuNamedShape *)shapes->data,
                                                      .shape_count = (int)shapes->len,
                                                      .kernel_files = options_kernel_files()},
                                             .calibration = compilation->inputs};
    return options_media(&compilation->source, error);
}

static bool parse_stream(Compilation *compilation, GError **error) {
    if (given.feeds && !given.stream)
        return command_misuse(error, "--feed goes with --stream; without that, give it to run");
    if (given.context && !given.stream)
        return command_misuse(error, "--context goes with --stream");
    int64_t hop_samples = 0;
    if (!options_integer("--context", given.context, 2, GPNPU_MAX_CONTEXT,
                         &compilation->source.load.context, error) ||
        !options_integer("--hop", given.hop, 1, GPNPU_MAX_INPUT_ELEMENTS, &hop_samples, error))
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
                                     .plans = (const char *const *)given.plans,
                                     .unoptimised = level == 0,
                                     .disabled_passes = (const char *const *)given.disabled,
                                     .enabled_passes = (const char *const *)given.enabled,
                                     .observer = console_observer()};
    if ((given.precision && !gpnpu_precision_parse(given.precision, &options->precision, error)) ||
        (given.cores && !gpnpu_core_mode_parse(given.cores, &options->core_mode, error)) ||
        !gpnpu_target_snr_parse(given.target_snr, options, error))
        return options_misused(error);
    return parse_source(model_path, compilation, error) && parse_stream(compilation, error);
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
        {"sample-rate", given.media.sample_rate},
        {"fit", given.media.fit},
        {"colour", given.media.colour},
        {"mean", given.media.mean},
        {"std", given.media.std},
        {"feed", given.feeds},
        {"input", given.fixed},
        {"hop", given.hop},
        {"context", given.context},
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
