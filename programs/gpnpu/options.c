/* The options for the machine and custom kernels, and the checks of what people type as a value. */
#include "options.h"

#include <inttypes.h>
#include <math.h>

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

bool options_spare_files(GError **error) {
    return outputs_spare(given.machine, error) && outputs_spare_all(options_kernel_files(), error);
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
