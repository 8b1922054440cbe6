/* The options for the machine and custom kernels, and the checks of what people type as a value. */
#include "options.h"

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
    return gpnpu_real_parse(option, text, value, error) || options_misused(error);
}

bool options_integer(const char *option, const char *text, int64_t least, int64_t most,
                     int64_t *value, GError **error) {
    return gpnpu_integer_parse(option, text, least, most, value, error) || options_misused(error);
}

bool options_choice(const char *option, const char *text, const char *choices, int *value,
                    GError **error) {
    return gpnpu_choice_parse(option, text, choices, value, error) || options_misused(error);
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
