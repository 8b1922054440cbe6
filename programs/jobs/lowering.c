/* Runs a lowering case: compiles it on seeded inputs, looks at the listings that it asks for, runs
 * it on the simulator, on inputs that calibration did not see, and compares the outputs with both
 * references'. */
#include <gpnpu/lowering.h>

#include "programs/jobs/lowering_case.h"
#include "programs/jobs/tensors.h"

#include <gpnpu/jobs.h>
#include <gpnpu/reference.h>
#include <gpnpu/text.h>

#include <inttypes.h>
#include <math.h>

enum { CALIBRATION_RUNS = 16, CYCLE_LIMIT = 200000000 };

typedef struct {
    Case *lowering;
    const GpnpuCaseOptions *options;
    GHashTable *listings; /* by pass: its lines */
    GPtrArray *calibration;
    GPtrArray *inputs; /* that are simulated */
    /* The integer reference's, for those: NULL where the model has a custom kernel. */
    GPtrArray *exact_outputs;
    GHashTable *exact_saturations;
    GpnpuModel *model;
    GpnpuQuantised *quantised;
    GpnpuProgram *program;
    GpnpuRun *run;
    GArray *regions; /* RegionCycles */
    GString *failure;
} Trial;

static void trial_clear(Trial *trial) {
    g_clear_pointer(&trial->regions, g_array_unref);
    gpnpu_run_free(trial->run);
    gpnpu_program_free(trial->program);
    gpnpu_quantised_free(trial->quantised);
    gpnpu_model_free(trial->model);
    g_ptr_array_unref(trial->calibration);
    g_clear_pointer(&trial->inputs, g_ptr_array_unref);
    g_clear_pointer(&trial->exact_outputs, g_ptr_array_unref);
    g_clear_pointer(&trial->exact_saturations, g_hash_table_unref);
    g_hash_table_unref(trial->listings);
    g_string_free(trial->failure, TRUE);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Trial, trial_clear)

static void keep_listing(void *listings, const char *pass, const char *text) {
    g_autofree char *renumbered = case_renumber(text);
    g_auto(GStrv) lines = g_strsplit(renumbered, "\n", -1);
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
    for (char **line = lines; *line; line++)
        if (*g_strstrip(*line))
            g_strv_builder_add(kept, *line);
    g_hash_table_insert(listings, g_strdup(pass), g_strv_builder_end(kept));
}

static GPtrArray *random_inputs(const Trial *trial, GRand *generator) {
    const GArray *ports = gpnpu_model_inputs(trial->model);
    GPtrArray *inputs = tensor_array_new();
    for (guint port = 0; port < ports->len; port++) {
        const GpnpuNamedShape *input = &g_array_index(ports, GpnpuNamedShape, port);
        InputRange range = case_input_range(trial->lowering, input->name);
        GpnpuTensor *tensor = range.whole ? gpnpu_tensor_new_integers(&input->shape)
                                          : gpnpu_tensor_new(&input->shape);
        for (int64_t i = gpnpu_shape_elements(&input->shape) - 1; i >= 0; i--) {
            double value = range.low + g_rand_double(generator) * (range.high - range.low);
            gpnpu_tensor_set(tensor, i,
                             range.whole ? rint(CLAMP(value, INT32_MIN, INT32_MAX)) : value);
        }
        g_ptr_array_add(inputs, tensor);
    }
    return inputs;
}

static void invent_inputs(Trial *trial) {
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);
    for (int run = 0; run < CALIBRATION_RUNS; run++)
        g_ptr_array_add(trial->calibration, random_inputs(trial, generator));
    trial->inputs = random_inputs(trial, generator);
}

static bool compile(Trial *trial, GError **error) {
    const Case *lowering = trial->lowering;
    g_autofree char *folder = g_path_get_dirname(lowering->path);
    g_autofree char *path = lowering->model && !g_path_is_absolute(lowering->model)
                                ? g_build_filename(folder, lowering->model, NULL)
                                : g_strdup(lowering->model ? lowering->model : lowering->path);
    trial->model = gpnpu_model_load(
        path, &(GpnpuLoadOptions){.kernel_files = trial->options->kernel_files}, error);
    if (!trial->model)
        return false;
    invent_inputs(trial);
    GpnpuCompileOptions options = lowering->options;
    options.calibration = trial->calibration;
    options.dump = keep_listing;
    options.dump_user = trial->listings;
    trial->quantised = gpnpu_quantise(trial->model, &options, error);
    if (trial->quantised)
        trial->program = gpnpu_generate(trial->quantised, &lowering->machine, &options, error);
    return trial->program != NULL;
}

static GpnpuRun *simulate(const Trial *trial, const GpnpuProgram *program, GpnpuEngine engine,
                          GError **error) {
    const GPtrArray *inputs = trial->inputs;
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

/* Returns the output's decibels. */
static double compare_output(Trial *trial, int index, const GpnpuTensor *expected) {
    g_autoptr(GpnpuTensor) lined_up =
        gpnpu_tensor_resized(trial->run->outputs[index], &expected->shape);
    const float *wanted = expected->data, *got = lined_up->data;
    int64_t worst = 0;
    for (int64_t i = 0; i < gpnpu_shape_elements(&expected->shape); i++)
        if (fabsf(got[i] - wanted[i]) > fabsf(got[worst] - wanted[worst]))
            worst = i;
    GpnpuDeviation deviation = {0};
    gpnpu_deviation_add(&deviation, expected, trial->run->outputs[index]);
    double decibels = gpnpu_deviation_decibels(&deviation);
    if (!(decibels >= trial->lowering->least_decibels))
        g_string_append_printf(
            trial->failure,
            "%s: output %s is %.1f dB above its error, and should be %.1f; element %" PRId64
            " is %g, and %g in floats\n",
            trial->lowering->path, gpnpu_program_output(trial->program, (size_t)index)->name,
            decibels, trial->lowering->least_decibels, worst, got[worst], wanted[worst]);
    return decibels;
}

static char *first_inexact_output(const Trial *trial, const GpnpuRun *run,
                                  GpnpuTensor *const *wanted, const char *whose) {
    for (int index = 0; index < trial->run->output_count; index++) {
        const GpnpuTensor *got = run->outputs[index];
        if (!gpnpu_shape_equal(&got->shape, &wanted[index]->shape))
            return g_strdup_printf("output %s has another length %s",
                                   gpnpu_program_output(trial->program, (size_t)index)->name,
                                   whose);
        for (int64_t i = 0; i < gpnpu_shape_elements(&got->shape); i++)
            if (gpnpu_tensor_get(got, i) != gpnpu_tensor_get(wanted[index], i))
                return g_strdup_printf("element %" PRId64 " of output %s is %.10g, and %.10g %s", i,
                                       gpnpu_program_output(trial->program, (size_t)index)->name,
                                       gpnpu_tensor_get(got, i), gpnpu_tensor_get(wanted[index], i),
                                       whose);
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
    if (!gpnpu_quantised_run_is_exact(trial->quantised))
        return true;
    trial->exact_outputs = gpnpu_quantised_run(trial->quantised, &trial->lowering->options,
                                               (const GpnpuTensor *const *)trial->inputs->pdata,
                                               &trial->exact_saturations, error);
    return trial->exact_outputs != NULL;
}

static bool execute(Trial *trial, GpnpuCaseResult *result, GError **error) {
    const GPtrArray *inputs = trial->inputs;
    g_autoptr(GPtrArray) expected =
        gpnpu_model_run(trial->model, (GpnpuTensor *const *)inputs->pdata, error);
    trial->run = expected ? simulate(trial, trial->program, GPNPU_ENGINE_FAST, error) : NULL;
    if (!trial->run || !run_integer_reference(trial, error))
        return false;
    g_autofree char *difference = first_difference(trial, trial->run);
    if (difference)
        g_string_append_printf(trial->failure, "%s: %s\n", trial->lowering->path, difference);
    trial->regions = region_cycles(trial->program, trial->run);
    result->ran = true;
    result->cycles = trial->run->total_cycles;
    result->decibels = INFINITY;
    for (int i = 0; i < trial->run->output_count; i++)
        result->decibels = fmin(result->decibels, compare_output(trial, i, expected->pdata[i]));
    if (trial->failure->len > 0 && trial->run->saturation_count > 0)
        g_string_append_printf(trial->failure, "%s: %" PRId64 " values of %s saturated\n",
                               trial->lowering->path, trial->run->saturations[0].count,
                               trial->run->saturations[0].tensor);
    return true;
}

/* A case for a machine of its own may have no RTL to run on. */
static void try_rtl(Trial *trial, GpnpuCaseResult *result) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuRun) run = simulate(trial, trial->program, GPNPU_ENGINE_RTL, &error);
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
            gpnpu_generate(trial->quantised, &machine, &trial->lowering->options, &error);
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
        case_refreshed(trial->lowering, trial->listings, result->cycles, trial->regions);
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
    g_auto(Trial)
        trial = {.lowering = lowering,
                 .options = options,
                 .listings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                                   (GDestroyNotify)g_strfreev),
                 .calibration = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
                 .failure = g_string_new(NULL)};
    g_autoptr(GpnpuCaseResult) result = g_new0(GpnpuCaseResult, 1);
    g_autoptr(GError) problem = NULL;
    if (compile(&trial, &problem) && execute(&trial, result, &problem))
        try_other_machines(&trial);
    if (result->ran && options->on_rtl)
        try_rtl(&trial, result);
    judge_error(&trial, problem);
    case_match_patterns(lowering, trial.listings, trial.failure);
    if (options->refresh && !refresh(&trial, text, result, error))
        return NULL;
    if (!options->refresh)
        case_match_listings(lowering, trial.listings, trial.failure);
    if (!options->refresh && result->ran)
        case_match_cycles(lowering, result->cycles, trial.regions, trial.failure);
    result->failure = trial.failure->len ? g_strdup(trial.failure->str) : NULL;
    return g_steal_pointer(&result);
}

void gpnpu_case_result_free(GpnpuCaseResult *result) {
    if (result)
        g_free(result->failure);
    g_free(result);
}

static bool collect_cases(const char *folder, GPtrArray *paths, GError **error) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    if (!entries)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", folder, g_strerror(errno));
    for (const char *name = g_dir_read_name(entries); name; name = g_dir_read_name(entries)) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        bool descends =
            g_file_test(path, G_FILE_TEST_IS_DIR) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK);
        if (descends && !collect_cases(path, paths, error))
            return false;
        if (!descends && *name != '.' && g_str_has_suffix(name, ".case"))
            g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    return true;
}

static gint by_path(gconstpointer first, gconstpointer second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

GPtrArray *gpnpu_case_find(const char *path, GError **error) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
        g_ptr_array_add(paths, g_strdup(path));
    else if (!collect_cases(path, paths, error))
        return NULL;
    if (paths->len == 0) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: holds no .case files", path);
        return NULL;
    }
    g_ptr_array_sort(paths, by_path);
    return g_steal_pointer(&paths);
}
