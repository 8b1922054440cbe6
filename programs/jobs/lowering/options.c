/* The options of `gpnpu compile` that a case may give. */
#include "programs/jobs/lowering/case.h"

static void append_word(char ***list, char *word) {
    guint count = *list ? g_strv_length(*list) : 0;
    *list = g_renew(char *, *list, count + 2);
    (*list)[count] = word;
    (*list)[count + 1] = NULL;
}

char *case_path_beside(const Case *lowering, const char *name) {
    g_autofree char *folder = g_path_get_dirname(lowering->path);
    return g_path_is_absolute(name) ? g_strdup(name) : g_build_filename(folder, name, NULL);
}

static char **split_words(const char *text, GError **error) {
    char **words = NULL;
    g_autoptr(GError) unbalanced = NULL;
    if (!g_shell_parse_argv(text, NULL, &words, &unbalanced))
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s", unbalanced->message);
    return words;
}

static bool load_machine(Case *lowering, const char *name, GError **error) {
    g_autofree char *beside = case_path_beside(lowering, name);
    bool is_file = g_file_test(beside, G_FILE_TEST_IS_REGULAR);
    return gpnpu_machine_load(&lowering->machine, is_file ? beside : name, error);
}

/* Keeps the value of an option that is read once all are known. */
static bool keep_option(Case *lowering, const char *option, const char *value) {
    const struct {
        const char *name;
        char ***list, **text;
        bool is_path, is_for_quantiser;
    } kept[] = {
        {"--disable-pass", .list = &lowering->disabled},
        {"--enable-pass", .list = &lowering->enabled},
        {"--plan", .list = &lowering->plans},
        {"--pin", &lowering->pins, .is_for_quantiser = true},
        {"--shape", &lowering->shapes, .is_for_quantiser = true},
        {"--calibrate", &lowering->calibration, .is_path = true, .is_for_quantiser = true},
        {"--ranges", .text = &lowering->ranges, .is_path = true, .is_for_quantiser = true},
        {"--precision", .text = &lowering->precision, .is_for_quantiser = true},
        {"--target-snr", .text = &lowering->target_snr, .is_for_quantiser = true},
        {"--sample-rate", .text = &lowering->media.sample_rate, .is_for_quantiser = true},
        {"--fit", .text = &lowering->media.fit, .is_for_quantiser = true},
        {"--colour", .text = &lowering->media.colour, .is_for_quantiser = true},
        {"--mean", .text = &lowering->media.mean, .is_for_quantiser = true},
        {"--std", .text = &lowering->media.std, .is_for_quantiser = true},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
        if (!g_str_equal(option, kept[i].name))
            continue;
        char *copy = kept[i].is_path ? case_path_beside(lowering, value) : g_strdup(value);
        g_ptr_array_add(lowering->strings, copy);
        if (kept[i].list)
            append_word(kept[i].list, copy);
        else
            *kept[i].text = copy;
        if (kept[i].is_for_quantiser)
            lowering->quantiser_option = kept[i].name;
        return true;
    }
    return false;
}

static bool apply_option(Case *lowering, const char *option, const char *value, GError **error) {
    if (!value)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' is not -O0, or an option with a value",
                          option);
    if (g_str_equal(option, "--set"))
        return gpnpu_machine_assign(&lowering->machine, value, error);
    if (g_str_equal(option, "--machine"))
        return load_machine(lowering, value, error);
    return keep_option(lowering, option, value) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "a case takes no option '%s'", option);
}

/* Reads again what has been kept so far, so that a bad value is blamed on its own line. */
static bool settle_options(Case *lowering, GError **error) {
    GpnpuCompileOptions *options = &lowering->options;
    options->disabled_passes = (const char *const *)lowering->disabled;
    options->enabled_passes = (const char *const *)lowering->enabled;
    options->plans = (const char *const *)lowering->plans;
    options->pins = (const char *const *)lowering->pins;
    options->ranges_path = lowering->ranges;
    return gpnpu_machine_check(&lowering->machine, error) &&
           (!lowering->precision ||
            gpnpu_precision_parse(lowering->precision, &options->precision, error)) &&
           gpnpu_target_snr_parse(lowering->target_snr, options, error) &&
           gpnpu_media_parse(&lowering->media, &lowering->source, error);
}

bool case_read_options(Case *lowering, const char *text, GError **error) {
    g_auto(GStrv) words = split_words(text, error);
    if (!words)
        return false;
    for (char **word = words; *word; word++) {
        const char *option = *word;
        char *equals = strchr(*word, '=');
        if (equals)
            *equals = '\0';
        if (g_str_equal(option, "-O0"))
            lowering->options.unoptimised = true;
        else if (!apply_option(lowering, option, equals ? equals + 1 : *++word, error))
            return false;
        while (g_str_equal(option, "--calibrate") && word[1] && *word[1] != '-')
            keep_option(lowering, option, *++word);
    }
    return settle_options(lowering, error);
}

bool case_read_inputs(Case *lowering, const char *text, GError **error) {
    g_auto(GStrv) words = split_words(text, error);
    for (char **word = words; word && *word; word++) {
        char *path = case_path_beside(lowering, *word);
        g_ptr_array_add(lowering->strings, path);
        append_word(&lowering->inputs, path);
    }
    return words != NULL;
}
