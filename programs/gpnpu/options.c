/* The option tables that subcommands share, and their translation into the library's structs. */
#include "options.h"

#include "audio.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    char *machine, **settings, **kernels;
    char **calibration, *ranges, **shapes, *precision, *level, **disabled, **enabled, **pins;
    char *cores, *sample_rate, *fit;
    char *threads, *backend, *engine, *cycle_limit;
    gboolean check_unwritten;
    char **feeds, **fixed;
} given;

static const char fits[] = "repeat|pad", engines[] = "fast|stepping", levels[] = "0|1|2|3";

const GOptionEntry machine_options[] = {
    OPTION_TEXT("machine", 0, given.machine, "PRESET|FILE.ini",
                "The machine: qc-n, qc-n-slow, qc-p, qc-u or a file"),
    OPTION_LIST("set", given.settings, "KEY=VALUE", "Change one of its keys, as in ocm_size=2MB"),
    {0},
};

const GOptionEntry kernel_options[] = {
    OPTION_LIST("kernels", given.kernels, "FILE", "Load custom kernels from a shared library"),
    {0},
};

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

const GOptionEntry simulator_options[] = {
    OPTION_TEXT("threads", 'j', given.threads, "THREADS", "The default is one for each processor"),
    OPTION_TEXT("cycle-limit", 0, given.cycle_limit, "CYCLES",
                "Fault after this many cycles (default 2e9)"),
    OPTION_FLAG("check-unwritten", given.check_unwritten,
                "Fault on reading LRM or OCM that nothing wrote"),
    OPTION_TEXT("backend", 0, given.backend, "best|plain|avx2|avx512-vnni",
                "The host instructions that simulate the array"),
    OPTION_TEXT("engine", 0, given.engine, engines, "Stepping is the slow oracle for the fast one"),
    {0},
};

const GOptionEntry stream_options[] = {
    OPTION_LIST("feed", given.feeds, "OUTPUT=INPUT", "Carry an output into the next run's input"),
    OPTION_LIST("input", given.fixed, "NAME=VALUE",
                "Give an input one tensor file or number throughout"),
    {0},
};

bool options_misused(GError **error) {
    if (error && *error)
        (*error)->domain = G_OPTION_ERROR;
    return false;
}

bool options_real(const char *option, const char *text, double *value, GError **error) {
    if (!text)
        return true;
    char *end = NULL;
    *value = g_ascii_strtod(text, &end);
    return (end != text && !*end && isfinite(*value)) ||
           command_misuse(error, "%s takes a number, not '%s'", option, text);
}

bool options_integer(const char *option, const char *text, int64_t least, int64_t most,
                     int64_t *value, GError **error) {
    if (!text)
        return true;
    g_autoptr(GString) digits = g_string_new(text);
    if (g_regex_match_simple("^\\d{1,3}(,\\d{3})+$", text, G_REGEX_RAW, 0))
        g_string_replace(digits, ",", "", 0);
    double number = 0;
    if (!options_real(option, digits->str, &number, NULL) || number != floor(number) ||
        number < (double)least || number > (double)most)
        return command_misuse(error,
                              "%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                              option, least, most, text);
    *value = (int64_t)number;
    return true;
}

/* The index of `text` in `choices`, which is written "a|b|c". */
static bool parse_choice(const char *option, const char *text, const char *choices, int *value,
                         GError **error) {
    if (!text)
        return true;
    g_auto(GStrv) words = g_strsplit(choices, "|", -1);
    for (*value = 0; words[*value]; ++*value)
        if (g_ascii_strcasecmp(words[*value], text) == 0)
            return true;
    return command_misuse(error, "%s takes %s, not '%s'", option, choices, text);
}

static bool is_same_file(const char *first, const char *second) {
    struct stat one, other;
    if (stat(first, &one) != 0 || stat(second, &other) != 0)
        return g_str_equal(first, second);
    return S_ISREG(one.st_mode) && one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool options_check_output(const char *path, const char *const *precious, size_t count,
                          GError **error) {
    if (!path)
        return true;
    for (size_t index = 0; index < count; index++)
        if (precious[index] && is_same_file(path, precious[index]))
            return command_misuse(error, "writing %s would destroy %s", path, precious[index]);
    if (g_file_test(path, G_FILE_TEST_IS_DIR))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(EISDIR));
    g_autofree char *folder = g_path_get_dirname(path);
    return access(path, W_OK) == 0 || access(folder, W_OK) == 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(errno));
}

bool options_machine(GpnpuMachine *machine, GError **error) {
    if (given.machine && !gpnpu_machine_load(machine, given.machine, error))
        return false;
    for (char **setting = given.settings; setting && *setting; setting++)
        if (!gpnpu_machine_assign(machine, *setting, error))
            return false;
    return gpnpu_machine_check(machine, error);
}

const char *const *options_machine_settings(void) {
    return (const char *const *)given.settings;
}

const char *const *options_kernel_files(void) {
    return (const char *const *)given.kernels;
}

const char *options_threads(void) {
    return given.threads;
}

static void clear_named_shape(void *element) {
    g_free(((GpnpuNamedShape *)element)->name);
}

/* "NAME=1x63840". Without a name, it is the first input's. */
static bool add_shape(GArray *shapes, const char *text, GError **error) {
    const char *equals = strrchr(text, '=');
    g_auto(GStrv) extents = g_strsplit_set(equals ? equals + 1 : text, "xX,", -1);
    GpnpuShape shape = {.rank = (int)g_strv_length(extents)};
    bool valid = shape.rank > 0 && shape.rank <= GPNPU_MAX_RANK;
    for (int64_t axis = 0, room = GPNPU_MOST_INPUT_ELEMENTS; valid && axis < shape.rank; axis++) {
        valid = options_integer("", extents[axis], 1, room, &shape.extents[axis], NULL);
        room /= MAX(shape.extents[axis], 1);
    }
    if (!valid)
        return command_misuse(error, "--shape takes NAME=1x63840, of at most %d elements, not '%s'",
                              GPNPU_MOST_INPUT_ELEMENTS, text);
    GpnpuNamedShape named = {equals ? g_strndup(text, (size_t)(equals - text)) : NULL, shape};
    g_array_append_val(shapes, named);
    return true;
}

bool options_audio(GpnpuModelSource *source, GError **error) {
    int64_t sample_rate_hz = 0;
    int fit = GPNPU_FIT_REPEAT;
    if (!options_integer("--sample-rate", given.sample_rate, 1000, 768000, &sample_rate_hz,
                         error) ||
        !parse_choice("--fit", given.fit, fits, &fit, error))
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
    if (!parse_choice("-O", given.level, levels, &level, error))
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

bool session_note(Session *session, const GpnpuResult *result) {
    if (result->error) {
        console_message("%s", result->error->message);
        session->failures++;
    }
    return result->run != NULL;
}

static bool note_result(void *user, const GpnpuResult *result, GError **error G_GNUC_UNUSED) {
    session_note(user, result);
    return true;
}

static bool parse_simulator(GpnpuJob *job, GError **error) {
    int64_t threads = 0;
    int engine = GPNPU_ENGINE_FAST;
    if (!options_integer("-j", given.threads, 1, GPNPU_MOST_THREADS, &threads, error) ||
        !options_integer("--cycle-limit", given.cycle_limit, 1, OPTIONS_MOST_CYCLES,
                         &job->options.cycle_limit, error) ||
        !parse_choice("--engine", given.engine, engines, &engine, error))
        return false;
    job->threads = (int)threads;
    job->options.engine = (GpnpuEngine)engine;
    job->options.check_unwritten = given.check_unwritten;
    if (given.backend && !gpnpu_backend_parse(given.backend, &job->options.backend, error))
        return options_misused(error);
    return gpnpu_backend_available(job->options.backend) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "this host cannot run the %s back end",
                      given.backend);
}

bool options_session(const char *program_path, Session *session, GError **error) {
    session->job = (GpnpuJob){.program_name = program_path,
                              .machine = &session->machine,
                              .decoder = audio_decode,
                              .feeds = (const char *const *)given.feeds,
                              .fixed = (const char *const *)given.fixed,
                              .on_result = note_result,
                              .user = session,
                              .observer = console_observer()};
    if (!parse_simulator(&session->job, error))
        return false;
    if (!program_path) {
        session->machine = gpnpu_machine_default();
        return options_machine(&session->machine, error);
    }
    session->job.program = session->program = gpnpu_program_load(program_path, error);
    if (!session->program)
        return false;
    session->machine = session->program->machine;
    if (!options_machine(&session->machine, error))
        return false;
    if (gpnpu_machine_compatible(&session->program->machine, &session->machine, error))
        return true;
    g_prefix_error(error, "%s: ", program_path);
    return false;
}

void session_clear(Session *session) {
    g_clear_pointer(&session->job.profile, gpnpu_profile_close);
    g_clear_pointer(&session->program, gpnpu_program_free);
}
