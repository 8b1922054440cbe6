/* gpnpu test: runs lowering cases, and prints a line for each. */
#include "decoders.h"
#include "junit.h"
#include "options.h"

#include <math.h>

static struct {
    gboolean refresh, quiet, rtl;
    char *machines, *seed, *threads, *junit;
} given;

typedef struct {
    guint passed;
    GString *junit;
} Tally;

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

static void print_pass(const char *path, const GpnpuCaseResult *result) {
    g_autofree char *name = gpnpu_text_escape(path);
    g_autofree char *cycles = gpnpu_text_count(result->cycles);
    console_print("%-10s %s", result->refreshed ? "refreshed" : "ok", name);
    if (result->ran)
        console_print(": %s cycles", cycles);
    if (result->ran && !isnan(result->decibels))
        console_print(", %.1f dB", result->decibels);
    if (result->ran && given.rtl)
        console_print(result->rtl_cycles ? ", the same bits on the RTL"
                                         : ", no RTL for its machine");
    console_print("\n");
}

static void take_result(void *user, const char *path, const GpnpuCaseResult *result) {
    Tally *tally = user;
    tally->passed += !result->failure;
    junit_add(tally->junit, path, result);
    if (result->failure)
        print_failure(path, result->failure);
    else if (!given.quiet || result->refreshed)
        print_pass(path, result);
}

static bool parse_suite(GpnpuCaseSuite *suite, GError **error) {
    int64_t machines = 0, seed = 0, threads = 0;
    if (!options_integer("--random-machines", given.machines, 0, 10000, &machines, error) ||
        !options_integer("--seed", given.seed, 0, UINT32_MAX, &seed, error) ||
        !options_integer("-j", given.threads, 1, GPNPU_MAX_THREADS, &threads, error))
        return false;
    suite->threads = (int)threads;
    suite->options = (GpnpuCaseOptions){.refresh = given.refresh,
                                        .random_machines = (int)machines,
                                        .seed = (uint32_t)seed,
                                        .kernel_files = options_kernel_files(),
                                        .on_rtl = given.rtl,
                                        .decoder = audio_decode,
                                        .picture_decoder = image_decode};
    return true;
}

static bool run(char **arguments, GError **error) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) junit = g_string_new(NULL);
    Tally tally = {.junit = junit};
    GpnpuCaseSuite suite = {
        .paths = paths, .on_result = take_result, .user = &tally, .observer = console_observer()};
    if (!parse_suite(&suite, error) || !outputs_claim_kind(given.junit, &output_junit, error))
        return false;
    for (; *arguments; arguments++) {
        GPtrArray *found = gpnpu_case_find(*arguments, error);
        if (!found)
            return false;
        g_ptr_array_extend_and_steal(paths, found);
    }
    if (!gpnpu_case_suite_run(&suite, error))
        return false;
    console_print("%u of %u passed\n", tally.passed, paths->len);
    guint failures = paths->len - tally.passed;
    return (!given.junit || junit_save(junit, paths->len, failures, given.junit, error)) &&
           failures == 0;
}

static const GOptionEntry options[] = {
    OPTION_FLAG("refresh", given.refresh, "Rewrite the listings and cycles that the cases record"),
    OPTION_FLAG("rtl", given.rtl, "Also run each case on the RTL, in lock-step"),
    OPTION_TEXT("random-machines", 0, given.machines, "COUNT",
                "Expect the same outputs on this many other machines"),
    OPTION_TEXT("seed", 0, given.seed, "NUMBER", "Choose those machines (default 0)"),
    OPTION_TEXT("threads", 'j', given.threads, "THREADS", "The default is one for each processor"),
    OPTION_TEXT("junit", 0, given.junit, "FILE", "Write the results as JUnit XML"),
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
