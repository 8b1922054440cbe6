/* gpnpu test: runs lowering cases, and prints a line for each. */
#include "options.h"

#include <gpnpu/lowering.h>

#include <inttypes.h>

static struct {
    gboolean refresh, quiet, rtl;
    char *machines, *seed;
} given;

static void print_failure(const char *path, const char *failure) {
    g_autofree char *name = gpnpu_text_escape(path);
    g_auto(GStrv) lines = g_strsplit(failure, "\n", -1);
    console_print("FAIL       %s\n", name);
    for (char **line = lines; *line; line++) {
        g_autofree char *escaped = gpnpu_text_escape(*line);
        if (*escaped)
            console_print("    %s\n", escaped);
    }
}

static bool run_case(const char *path, const GpnpuCaseOptions *options) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuCaseResult) result = gpnpu_case_run(path, options, &error);
    if (!result || result->failure) {
        print_failure(path, result ? result->failure : error->message);
        return false;
    }
    g_autofree char *name = gpnpu_text_escape(path);
    g_autofree char *cycles = gpnpu_text_count(result->cycles);
    g_autofree char *figures = g_strdup_printf(": %s cycles, %.1f dB", cycles, result->decibels);
    const char *rtl = !given.rtl || !result->ran ? ""
                      : result->rtl_cycles       ? ", the same bits on the RTL"
                                                 : ", no RTL for its machine";
    if (!given.quiet || result->refreshed)
        console_print("%-10s %s%s%s\n", result->refreshed ? "refreshed" : "ok", name,
                      result->ran ? figures : "", rtl);
    return true;
}

static bool run(char **arguments, GError **error) {
    int64_t machines = 0, seed = 0;
    if (!options_integer("--random-machines", given.machines, 0, 10000, &machines, error) ||
        !options_integer("--seed", given.seed, 0, UINT32_MAX, &seed, error))
        return false;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (; *arguments; arguments++) {
        GPtrArray *found = gpnpu_case_find(*arguments, error);
        if (!found)
            return false;
        g_ptr_array_extend_and_steal(paths, found);
    }
    GpnpuCaseOptions options = {.refresh = given.refresh,
                                .random_machines = (int)machines,
                                .seed = (uint32_t)seed,
                                .kernel_files = options_kernel_files(),
                                .on_rtl = given.rtl};
    guint passed = 0;
    for (guint i = 0; i < paths->len; i++) {
        if (!gpnpu_observer_progress(console_observer(), "testing", i, paths->len, error))
            return false;
        passed += run_case(paths->pdata[i], &options);
    }
    console_print("%u of %u passed\n", passed, paths->len);
    return passed == paths->len;
}

static const GOptionEntry options[] = {
    OPTION_FLAG("refresh", given.refresh, "Rewrite the listings and cycles that the cases record"),
    OPTION_FLAG("rtl", given.rtl, "Also run each case on the RTL, in lock-step"),
    OPTION_TEXT("random-machines", 0, given.machines, "COUNT",
                "Expect the same outputs on this many other machines"),
    OPTION_TEXT("seed", 0, given.seed, "NUMBER", "Choose those machines (default 0)"),
    {"quiet", 'q', 0, G_OPTION_ARG_NONE, &given.quiet, "Leave out the cases that pass", NULL},
    {0},
};

const Command command_test = {
    .name = "test",
    .synopsis = "CASE|FOLDER...",
    .summary = "Run lowering tests",
    .description = "Compiles each .case file, checks its IR and assembly, simulates it, and holds\n"
                   "its outputs to the float reference and its cycles to its budget.",
    .example = "gpnpu test tests/lowering\ngpnpu test --refresh my-conv.case",
    .options = options,
    .shared_options = {kernel_options},
    .least_arguments = 1,
    .most_arguments = COMMAND_ANY_COUNT,
    .run = run,
};
