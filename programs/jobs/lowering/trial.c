/* Runs a lowering case: simulates its program on each input, compares the outputs with both
 * references', and holds the listings and cycles to what the case says. */
#include "programs/jobs/lowering/subject.h"

#include <gpnpu/reference.h>
#include <gpnpu/text.h>

#include <inttypes.h>
#include <math.h>

enum { CYCLE_LIMIT = 200000000 };

typedef struct {
    Case *lowering;
    const GpnpuCaseOptions *options;
    Subject subject;
    GArray *errors;   /* an OutputError for each output */
    GArray *regions;  /* RegionCycles, of the slowest run */
    char *saturation; /* a line about the first that any run had, or NULL */
    GString *failure;

    /* Of the input that was run last. */
    const GpnpuInput *input;
    GpnpuRun *run;
    GPtrArray
        *exact_outputs; /* the integer reference's: NULL where the model has a custom kernel */
    GHashTable *exact_saturations;
} Trial;

/* Against the float reference, over all runs. */
typedef struct {
    GpnpuDeviation deviation;
    const char *worst_input;
    int64_t worst_element;
    float got, wanted; /* there */
} OutputError;

static void forget_run(Trial *trial) {
    g_clear_pointer(&trial->run, gpnpu_run_free);
    g_clear_pointer(&trial->exact_outputs, g_ptr_array_unref);
    g_clear_pointer(&trial->exact_saturations, g_hash_table_unref);
}

static void trial_clear(Trial *trial) {
    forget_run(trial);
    g_clear_pointer(&trial->regions, g_array_unref);
    g_array_unref(trial->errors);
    subject_clear(&trial->subject);
    g_free(trial->saturation);
    g_string_free(trial->failure, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, trial_clear)

static GpnpuRun *simulate(const Trial *trial, const GpnpuProgram *program, GpnpuEngine engine,
                          GError **error) {
    const GPtrArray *inputs = trial->input->tensors;
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, error);
    if (!simulator)
        return NULL;
    GpnpuRunOptions options = {
        .engine = engine, .lockstep = engine == GPNPU_ENGINE_RTL, .cycle_limit = CYCLE_LIMIT};
    return gpnpu_simulator_run(simulator, (const GpnpuTensor *const *)inputs->pdata,
                               (int)inputs->len, &options, error);
}

static void clear_region(void *region) {
    g_free(((RegionCycles *)region)->name);
}

/* Of core 0. */
static GArray *region_cycles(const GpnpuProgram *program, const GpnpuRun *run) {
    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; i < run->region_count && run->regions[i].core == 0; i++) {
        g_autofree char *name =
            gpnpu_text_escape(gpnpu_program_region(program, (size_t)run->regions[i].region)->name);
        g_string_append_printf(names, "%s\n", name);
    }
    g_autofree char *renumbered = case_renumber(names->str);
    g_auto(GStrv) lines = g_strsplit(renumbered, "\n", -1);
    GArray *regions = g_array_new(FALSE, FALSE, sizeof(RegionCycles));
    g_array_set_clear_func(regions, clear_region);
    for (int i = 0; i < run->region_count && run->regions[i].core == 0; i++) {
        RegionCycles region = {g_strdup(lines[i]),
                               gpnpu_counters_total_cycles(&run->regions[i].counters)};
        g_array_append_val(regions, region);
    }
    return regions;
}

static void add_error(Trial *trial, int index, const GpnpuTensor *expected) {
    OutputError *sum = &g_array_index(trial->errors, OutputError, index);
    g_autoptr(GpnpuTensor) lined_up =
        gpnpu_tensor_resized(trial->run->outputs[index], &expected->shape);
    const float *wanted = expected->data, *got = lined_up->data;
    gpnpu_deviation_add(&sum->deviation, expected, trial->run->outputs[index]);
    for (int64_t i = 0; i < gpnpu_shape_elements(&expected->shape); i++)
        if (!sum->worst_input || fabsf(got[i] - wanted[i]) > fabsf(sum->got - sum->wanted))
            *sum = (OutputError){sum->deviation, trial->input->name, i, got[i], wanted[i]};
}

static bool run_float_reference(Trial *trial, GError **error) {
    if (!trial->subject.model)
        return true;
    g_autoptr(GPtrArray) expected = gpnpu_model_run(
        trial->subject.model, (GpnpuTensor *const *)trial->input->tensors->pdata, error);
    g_array_set_size(trial->errors, (guint)trial->run->output_count);
    for (int i = 0; expected && i < trial->run->output_count; i++)
        add_error(trial, i, expected->pdata[i]);
    return expected != NULL;
}

/* Returns the worst output's decibels, or NaN without a float reference. */
static double judge_accuracy(Trial *trial) {
    double least = NAN;
    for (guint i = 0; i < trial->errors->len; i++) {
        const OutputError *sum = &g_array_index(trial->errors, OutputError, i);
        double decibels = gpnpu_deviation_decibels(&sum->deviation);
        least = fmin(least, decibels);
        if (!(decibels >= trial->lowering->least_decibels))
            g_string_append_printf(
                trial->failure,
                "%s: output %s is %.1f dB above its error, and should be %.1f; element %" PRId64
                " is %g, and %g in floats%s%s\n",
                trial->lowering->path, gpnpu_program_output(trial->subject.program, i)->name,
                decibels, trial->lowering->least_decibels, sum->worst_element, sum->got,
                sum->wanted, *sum->worst_input ? ", for " : "", sum->worst_input);
    }
    return least;
}

static char *first_inexact_output(const Trial *trial, const GpnpuRun *run,
                                  GpnpuTensor *const *wanted, const char *whose) {
    for (int index = 0; index < trial->run->output_count; index++) {
        const GpnpuTensor *got = run->outputs[index];
        if (!gpnpu_shape_equal(&got->shape, &wanted[index]->shape))
            return g_strdup_printf(
                "output %s has another length %s",
                gpnpu_program_output(trial->subject.program, (size_t)index)->name, whose);
        for (int64_t i = 0; i < gpnpu_shape_elements(&got->shape); i++)
            if (gpnpu_tensor_get(got, i) != gpnpu_tensor_get(wanted[index], i))
                return g_strdup_printf(
                    "element %" PRId64 " of output %s is %.10g, and %.10g %s", i,
                    gpnpu_program_output(trial->subject.program, (size_t)index)->name,
                    gpnpu_tensor_get(got, i), gpnpu_tensor_get(wanted[index], i), whose);
    }
    return NULL;
}

static int64_t saturated_in(const GpnpuRun *run, const char *tensor) {
    int64_t count = 0;
    for (int index = 0; index < run->saturation_count; index++)
        if (g_str_equal(run->saturations[index].tensor, tensor))
            count += run->saturations[index].count;
    return count;
}

static char *miscount(const GpnpuRun *run, GHashTable *counts, const char *tensor) {
    const int64_t *wanted = g_hash_table_lookup(counts, tensor);
    if (saturated_in(run, tensor) == (wanted ? *wanted : 0))
        return NULL;
    return g_strdup_printf("%" PRId64 " values of %s saturated, and %" PRId64
                           " in the integer reference",
                           saturated_in(run, tensor), tensor, wanted ? *wanted : 0);
}

/* How a run differs from the integer reference, or NULL. A custom kernel has no bits but its own,
 * so with one the case's own machine stands in for the reference. */
static char *first_difference(const Trial *trial, const GpnpuRun *run) {
    if (!trial->exact_outputs)
        return first_inexact_output(trial, run, trial->run->outputs, "on the case's own machine");
    char *difference = first_inexact_output(trial, run, (GpnpuTensor **)trial->exact_outputs->pdata,
                                            "in the integer reference");
    for (int index = 0; !difference && index < run->saturation_count; index++)
        difference = miscount(run, trial->exact_saturations, run->saturations[index].tensor);
    g_autofree void **tensors = g_hash_table_get_keys_as_array(trial->exact_saturations, NULL);
    for (void **tensor = tensors; !difference && *tensor; tensor++)
        difference = miscount(run, trial->exact_saturations, *tensor);
    return difference;
}

static bool run_integer_reference(Trial *trial, GError **error) {
    if (!gpnpu_quantised_run_is_exact(trial->subject.quantised))
        return true;
    trial->exact_outputs = gpnpu_quantised_run(
        trial->subject.quantised, &trial->lowering->options,
        (const GpnpuTensor *const *)trial->input->tensors->pdata, &trial->exact_saturations, error);
    return trial->exact_outputs != NULL;
}

static bool run_input(Trial *trial, const GpnpuInput *input, GError **error) {
    forget_run(trial);
    trial->input = input;
    trial->run = simulate(trial, trial->subject.program, GPNPU_ENGINE_FAST, error);
    if (!trial->run || !run_float_reference(trial, error) || !run_integer_reference(trial, error))
        return false;
    g_autofree char *difference = first_difference(trial, trial->run);
    if (difference)
        g_string_append_printf(trial->failure, "%s: %s%s%s\n", trial->lowering->path, difference,
                               *input->name ? ", for " : "", input->name);
    if (!trial->saturation && trial->run->saturation_count > 0)
        trial->saturation =
            g_strdup_printf("%s: %" PRId64 " values of %s saturated\n", trial->lowering->path,
                            trial->run->saturations[0].count, trial->run->saturations[0].tensor);
    return true;
}

static bool execute(Trial *trial, GpnpuCaseResult *result, GError **error) {
    for (guint i = 0; i < trial->subject.inputs->len; i++) {
        if (!run_input(trial, trial->subject.inputs->pdata[i], error))
            return false;
        if (trial->run->total_cycles <= result->cycles)
            continue;
        result->cycles = trial->run->total_cycles;
        g_clear_pointer(&trial->regions, g_array_unref);
        trial->regions = region_cycles(trial->subject.program, trial->run);
    }
    result->ran = true;
    result->decibels = judge_accuracy(trial);
    if (trial->failure->len > 0 && trial->saturation)
        g_string_append(trial->failure, trial->saturation);
    return true;
}

/* A case for a machine of its own may have no RTL to run on. */
static void try_rtl(Trial *trial, GpnpuCaseResult *result) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuRun) run = simulate(trial, trial->subject.program, GPNPU_ENGINE_RTL, &error);
    GpnpuMachine usual = gpnpu_machine_default();
    if (g_error_matches(error, GPNPU_ERROR, GPNPU_ERROR_UNSUPPORTED) &&
        !gpnpu_machine_compatible(&usual, &trial->lowering->machine, NULL))
        return;
    g_autofree char *difference = run ? first_difference(trial, run) : g_strdup(error->message);
    if (difference)
        g_string_append_printf(trial->failure, "%s: on the RTL: %s\n", trial->lowering->path,
                               difference);
    result->rtl_cycles = run ? run->total_cycles : 0;
}

/* Changes `machine`, and returns the options that would do the same. */
static char *randomise_machine(GpnpuMachine *machine, GRand *generator) {
    static const char *const choices[][7] = {
        {"pe_rows", "4", "4", "6", "8", "16", "32"},
        {"pe_cols", "4", "5", "8", "8", "16", "32"},
        {"macs_per_pe", "8", "8", "16", "16", "32", "32"},
        {"lrm_size", "512", "1kB", "2kB", "4kB", "8kB", "16kB"},
        {"ocm_size", "256kB", "256kB", "512kB", "1MB", "4MB", "32MB"},
        {"num_cores", "1", "1", "1", "2", "3", "4"},
        {"num_clusters", "1", "1", "1", "1", "1", "2"},
        {"ext_rd_bw", "1GBps", "4GBps", "8GBps", "8GBps", "32GBps", "64GBps"},
        {"array_dma_start_cycles", "1", "8", "16", "16", "32", "64"},
    };
    GString *settings = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(choices); i++) {
        const char *value = choices[i][g_rand_int_range(generator, 1, G_N_ELEMENTS(choices[i]))];
        gpnpu_machine_set(machine, choices[i][0], value, NULL);
        g_string_append_printf(settings, " --set %s=%s", choices[i][0], value);
    }
    return g_string_free(settings, FALSE);
}

static void try_other_machines(Trial *trial) {
    g_autofree char *name = g_path_get_basename(trial->lowering->path);
    g_autoptr(GRand) generator = g_rand_new_with_seed(trial->options->seed + g_str_hash(name));
    for (int i = 0; i < trial->options->random_machines; i++) {
        GpnpuMachine machine = trial->lowering->machine;
        g_autofree char *settings = randomise_machine(&machine, generator);
        g_autoptr(GError) error = NULL;
        g_autoptr(GpnpuProgram) program =
            gpnpu_generate(trial->subject.quantised, &machine, &trial->lowering->options, &error);
        g_autoptr(GpnpuRun) run =
            program ? simulate(trial, program, GPNPU_ENGINE_FAST, &error) : NULL;
        g_autofree char *difference = run ? first_difference(trial, run) : NULL;
        if (!run || difference)
            g_string_append_printf(trial->failure, "%s: with%s:\n  %s\n", trial->lowering->path,
                                   settings, run ? difference : error->message);
    }
}

static void judge_error(Trial *trial, const GError *error) {
    const Case *lowering = trial->lowering;
    if (!lowering->error_text && error)
        g_string_append_printf(trial->failure, "%s\n", error->message);
    else if (lowering->error_text && !(error && strstr(error->message, lowering->error_text)))
        g_string_append_printf(trial->failure, "%s: should fail with '%s', but %s%s\n",
                               lowering->path, lowering->error_text, error ? "says: " : "compiles",
                               error ? error->message : "");
}

/* A wrong result is never recorded. */
static bool refresh(const Trial *trial, const char *old, GpnpuCaseResult *result, GError **error) {
    if (trial->failure->len > 0)
        return true;
    g_autofree char *text =
        case_refreshed(trial->lowering, trial->subject.listings, result->cycles, trial->regions);
    result->refreshed = !g_str_equal(old, text);
    return !result->refreshed || gpnpu_file_save(trial->lowering->path, text, strlen(text), error);
}

GpnpuCaseResult *gpnpu_case_run(const char *path, const GpnpuCaseOptions *options, GError **error) {
    static const GpnpuCaseOptions defaults = {0};
    options = options ? options : &defaults;
    g_autofree char *text = gpnpu_text_load(path, CASE_MOST_BYTES, error);
    g_autoptr(Case) lowering = text ? case_parse(text, path, error) : NULL;
    if (!lowering)
        return NULL;
    int64_t began_microseconds = g_get_monotonic_time();
    g_auto(Trial) trial = {.lowering = lowering,
                           .options = options,
                           .errors = g_array_new(FALSE, TRUE, sizeof(OutputError)),
                           .failure = g_string_new(NULL)};
    g_autoptr(GpnpuCaseResult) result = g_new0(GpnpuCaseResult, 1);
    g_autoptr(GError) problem = NULL;
    if (subject_prepare(&trial.subject, lowering, options, &problem) && trial.subject.program &&
        execute(&trial, result, &problem))
        try_other_machines(&trial);
    if (result->ran && options->on_rtl)
        try_rtl(&trial, result);
    judge_error(&trial, problem);
    case_match_patterns(lowering, trial.subject.listings, trial.failure);
    if (result->ran)
        case_match_budgets(lowering, trial.regions, options->refresh, trial.failure);
    if (options->refresh && !refresh(&trial, text, result, error))
        return NULL;
    if (!options->refresh)
        case_match_listings(lowering, trial.subject.listings, trial.failure);
    if (!options->refresh && result->ran)
        case_match_cycles(lowering, result->cycles, trial.regions, trial.failure);
    result->failure = trial.failure->len ? g_strdup(trial.failure->str) : NULL;
    result->seconds = (double)(g_get_monotonic_time() - began_microseconds) / G_USEC_PER_SEC;
    return g_steal_pointer(&result);
}

void gpnpu_case_result_free(GpnpuCaseResult *result) {
    if (result)
        g_free(result->failure);
    g_free(result);
}
