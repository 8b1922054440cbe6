/* The options for the machine and custom kernels, and the checks of what people type as a value. */
#include "options.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

static struct { char *machine, **settings, **kernels; } given;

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

bool options_choice(const char *option, const char *text, const char *choices, int *value,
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

static bool spares(const char *path, const char *precious, GError **error) {
    return !precious || !is_same_file(path, precious) ||
           command_misuse(error, "writing %s would destroy %s", path, precious);
}

static bool is_database(const char *path) {
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic];
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    size_t size = fread(start, 1, sizeof start, file);
    (void)fclose(file);
    return size == sizeof magic && memcmp(start, magic, size) == 0;
}

static bool may_replace(const char *path, GError **error) {
    for (char **kernels = given.kernels; kernels && *kernels; kernels++)
        if (!spares(path, *kernels, error))
            return false;
    return spares(path, given.machine, error) &&
           (!is_database(path) ||
            command_misuse(error, "writing %s would destroy the database in it", path));
}

bool options_spare_inputs(const char *path, const GPtrArray *inputs, GError **error) {
    if (!path || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return true;
    g_autofree char *name = g_path_get_basename(path);
    bool may_be_in_data_set = g_str_has_prefix(name, "input_") || g_str_has_prefix(name, "output_");
    for (guint index = 0; index < inputs->len; index++) {
        const GpnpuInput *input = inputs->pdata[index];
        g_autofree char *member =
            may_be_in_data_set ? g_build_filename(input->name, name, NULL) : NULL;
        if (!spares(path, input->name, error) || !spares(path, member, error))
            return false;
    }
    return true;
}

bool options_check_output(const char *path, const char *const *precious, size_t count,
                          GError **error) {
    if (!path)
        return true;
    for (size_t index = 0; index < count; index++)
        if (!spares(path, precious[index], error))
            return false;
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR) && !may_replace(path, error))
        return false;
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
