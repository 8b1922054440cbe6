/* One list of passes joins the graph's, the quantiser's and the back end's. A program file keeps
 * the switches that it was compiled with, so that validation can make the same tensors in floats.
 */
#include "compiler/switches.h"

#include "compiler/passes/passes.h"
#include "compiler/schedule/schedule.h"
#include "isa/support/words.h"

#include <string.h>

static const char *const LIST_OPTIONS[] = {"--enable-pass", "--disable-pass", "--pin"};

static const char *const PRECISION_NAMES[] = {[GPNPU_PRECISION_AUTO] = "auto",
                                              [GPNPU_PRECISION_INT8] = "int8",
                                              [GPNPU_PRECISION_HIGH] = "high"};

bool gpnpu_precision_parse(const char *text, GpnpuPrecision *precision, GError **error) {
    for (size_t i = 0; i < G_N_ELEMENTS(PRECISION_NAMES); i++) {
        if (g_ascii_strcasecmp(text, PRECISION_NAMES[i]) == 0) {
            *precision = (GpnpuPrecision)i;
            return true;
        }
    }
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "the precision must be int8, auto or high, not '%s'", text);
}

static void add_pass(GArray *passes, GpnpuPass pass) {
    g_array_append_val(passes, pass);
}

GArray *gpnpu_compiler_passes(void) {
    GArray *passes = g_array_new(false, false, sizeof(GpnpuPass));
    add_pass(passes, (GpnpuPass){PASS_IMPORT, "read the model as primitives", false, false});
    for (const GraphPass *pass = graph_passes; pass < graph_passes + graph_pass_count; pass++)
        add_pass(passes,
                 (GpnpuPass){pass->name, pass->summary, pass->role != PASS_REQUIRED, false});
    add_pass(passes, (GpnpuPass){PASS_ROW_EXPONENTS,
                                 "give exponents to values that span more than a format holds",
                                 false, false});
    add_pass(passes,
             (GpnpuPass){PASS_EQUALISE, "calibrate, and raise the quiet channels", false, false});
    add_pass(passes,
             (GpnpuPass){PASS_QUANTISE, "pick every format, and round the weights", false, false});
    for (const SchedulePass *pass = schedule_passes; pass->name; pass++)
        add_pass(passes, (GpnpuPass){pass->name, pass->summary, !pass->run, true});
    add_pass(passes, (GpnpuPass){PASS_GENERATE, "write the code", false, true});
    return passes;
}

static bool lists(const char *const *names, const char *name) {
    return names && g_strv_contains(names, name);
}

bool switches_enable(const GpnpuCompileOptions *options, const char *pass) {
    return !lists(options->disabled_passes, pass) &&
           (!options->unoptimised || lists(options->enabled_passes, pass));
}

unsigned switches_tuning(const GpnpuCompileOptions *options) {
    unsigned tuning = 0;
    for (const SchedulePass *pass = schedule_passes; pass->name; pass++)
        tuning |= switches_enable(options, pass->name) ? pass->tuning : 0;
    return tuning;
}

bool switches_dump(const GpnpuCompileOptions *options, const char *pass) {
    return lists(options->dump_after, pass) || lists(options->dump_after, "all");
}

static bool check_names(const char *const *names, bool to_dump, GError **error) {
    g_autoptr(GArray) passes = gpnpu_compiler_passes();
    g_autoptr(GPtrArray) choices = g_ptr_array_new_null_terminated(passes->len, NULL, true);
    for (guint i = 0; i < passes->len; i++) {
        const GpnpuPass *pass = &g_array_index(passes, GpnpuPass, i);
        if (to_dump || pass->optimises)
            g_ptr_array_add(choices, (char *)pass->name);
    }
    if (to_dump)
        g_ptr_array_add(choices, "all");
    const char *const *known = (const char *const *)choices->pdata;
    for (; names && *names; names++)
        if (!lists(known, *names))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "there is no pass '%s' to %s; the nearest is '%s'", *names,
                              to_dump ? "dump" : "switch", words_nearest(*names, known));
    return true;
}

bool switches_check(const GpnpuCompileOptions *options, GError **error) {
    return check_names(options->disabled_passes, false, error) &&
           check_names(options->enabled_passes, false, error) &&
           check_names(options->dump_after, true, error);
}

char *switches_print(const GpnpuCompileOptions *options) {
    GString *text = g_string_new(NULL);
    g_string_printf(text, "--precision %s%s", PRECISION_NAMES[options->precision],
                    options->unoptimised ? " -O0" : "");
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    if (options->target_snr_db > 0)
        g_string_append_printf(
            text, " --target-snr %s",
            g_ascii_formatd(digits, sizeof digits, "%g", options->target_snr_db));
    const char *const *values[] = {options->enabled_passes, options->disabled_passes,
                                   options->pins};
    for (size_t list = 0; list < G_N_ELEMENTS(values); list++) {
        for (const char *const *value = values[list]; value && *value; value++) {
            g_autofree char *quoted = g_shell_quote(*value);
            g_string_append_printf(text, " %s %s", LIST_OPTIONS[list], quoted);
        }
    }
    return g_string_free(text, false);
}

char *switches_reprint(const char *text, const GpnpuCompileOptions *options) {
    g_auto(ParsedSwitches) earlier;
    switches_parse(text, &earlier);
    GpnpuCompileOptions both = earlier.options;
    g_autoptr(GArray) passes = gpnpu_compiler_passes();
    g_autoptr(GPtrArray) exceptions = g_ptr_array_new_null_terminated(1, NULL, true);
    for (guint i = 0; i < passes->len; i++) {
        const GpnpuPass *pass = &g_array_index(passes, GpnpuPass, i);
        if (pass->optimises && switches_enable(pass->back_end ? options : &earlier.options,
                                               pass->name) == both.unoptimised)
            g_ptr_array_add(exceptions, (char *)pass->name);
    }
    both.enabled_passes = both.unoptimised ? (const char *const *)exceptions->pdata : NULL;
    both.disabled_passes = both.unoptimised ? NULL : (const char *const *)exceptions->pdata;
    return switches_print(&both);
}

void switches_parse(const char *text, ParsedSwitches *parsed) {
    *parsed = (ParsedSwitches){0};
    if (!text || !g_shell_parse_argv(text, NULL, &parsed->words, NULL))
        parsed->words = g_new0(char *, 1);
    for (size_t list = 0; list < G_N_ELEMENTS(LIST_OPTIONS); list++) {
        parsed->lists[list] = g_ptr_array_new_null_terminated(1, NULL, true);
        for (char **word = parsed->words; word[0] && word[1]; word++)
            if (strcmp(*word, LIST_OPTIONS[list]) == 0)
                g_ptr_array_add(parsed->lists[list], word[1]);
    }
    parsed->options = (GpnpuCompileOptions){
        .unoptimised = lists((const char *const *)parsed->words, "-O0"),
        .enabled_passes = (const char *const *)parsed->lists[0]->pdata,
        .disabled_passes = (const char *const *)parsed->lists[1]->pdata,
        .pins = (const char *const *)parsed->lists[2]->pdata,
    };
    for (char **word = parsed->words; word[0] && word[1]; word++) {
        if (strcmp(*word, "--precision") == 0)
            gpnpu_precision_parse(word[1], &parsed->options.precision, NULL);
        else if (strcmp(*word, "--target-snr") == 0)
            parsed->options.target_snr_db = g_ascii_strtod(word[1], NULL);
    }
}

void switches_clear(ParsedSwitches *parsed) {
    for (size_t list = 0; list < G_N_ELEMENTS(parsed->lists); list++)
        g_ptr_array_unref(parsed->lists[list]);
    g_strfreev(parsed->words);
}
