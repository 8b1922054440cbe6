/* Compiles a case, and gets its inputs. A case that names data of its own is compiled just as the
 * command would compile it. Any other is calibrated on seeded inputs, and runs on one more. */
#include "programs/jobs/lowering/subject.h"

#include "programs/jobs/cursor.h"
#include "programs/jobs/tensors.h"

#include <math.h>

enum { CALIBRATION_RUNS = 16 };

void subject_clear(Subject *subject) {
    g_clear_pointer(&subject->inputs, g_ptr_array_unref);
    gpnpu_program_free(subject->program);
    gpnpu_quantised_free(subject->quantised);
    gpnpu_model_free(subject->model);
    g_clear_pointer(&subject->listings, g_hash_table_unref);
}

static void keep_listing(void *listings, const char *pass, const char *text) {
    g_autofree char *renumbered = case_renumber(text);
    g_auto(GStrv) lines = g_strsplit(renumbered, "\n", -1);
    g_autoptr(GStrvBuilder) kept = g_strv_builder_new();
    for (char **line = lines; *line; line++)
        if (*g_strstrip(*line))
            g_strv_builder_add(kept, *line);
    g_hash_table_insert(listings, g_strdup(pass), g_strv_builder_end(kept));
}

static GPtrArray *random_inputs(const Case *lowering, const GpnpuModel *model, GRand *generator) {
    const GArray *ports = gpnpu_model_inputs(model);
    GPtrArray *inputs = tensor_array_new();
    for (guint port = 0; port < ports->len; port++) {
        const GpnpuNamedShape *input = &g_array_index(ports, GpnpuNamedShape, port);
        InputRange range = case_input_range(lowering, input->name);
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

static GpnpuQuantised *quantise_on_seeds(Subject *subject, const Case *lowering,
                                         GpnpuCompileOptions options, GError **error) {
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (int run = 0; run < CALIBRATION_RUNS; run++)
        g_ptr_array_add(runs, random_inputs(lowering, subject->model, generator));
    g_autoptr(GPtrArray) unseen = random_inputs(lowering, subject->model, generator);
    g_ptr_array_add(subject->inputs, gpnpu_input_new("", unseen));
    options.calibration = runs;
    return gpnpu_quantise(subject->model, &options, error);
}

static GpnpuQuantised *quantise(Subject *subject, const Case *lowering, GpnpuModelSource source,
                                GpnpuCompileOptions options, GError **error) {
    g_autoptr(GArray) shapes = gpnpu_shapes_parse((const char *const *)lowering->shapes, error);
    if (!shapes)
        return NULL;
    g_autoptr(GPtrArray) listed = gpnpu_inputs_list((const char *const *)lowering->calibration);
    source.calibration = listed;
    source.load.shapes = (GpnpuNamedShape *)shapes->data;
    source.load.shape_count = (int)shapes->len;
    g_autoptr(GPtrArray) calibration = NULL;
    subject->model = gpnpu_source_load(&source, &calibration, error);
    if (!subject->model)
        return NULL;
    if (!lowering->inputs && !lowering->calibration && !lowering->ranges)
        return quantise_on_seeds(subject, lowering, options, error);
    options.calibration = calibration;
    return gpnpu_source_quantise(&source, subject->model, &options, error);
}

static bool check_sources(const Case *lowering, bool is_saved, GError **error) {
    if (is_saved && lowering->quantiser_option)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: its MODEL is quantised already, so takes no %s", lowering->path,
                          lowering->quantiser_option);
    if (!is_saved && lowering->float_model)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: FLOAT is for a MODEL that is a saved quantised graph",
                          lowering->path);
    if (is_saved && !lowering->float_model && lowering->states_decibels)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: the SNR of a saved quantised graph needs '# FLOAT: MODEL'",
                          lowering->path);
    return lowering->inputs || lowering->tile_pass ||
           !(is_saved || lowering->calibration || lowering->ranges) ||
           gpnpu_fail(
               error, GPNPU_ERROR_INPUT,
               "%s: random inputs would not suit its formats, so it needs '# INPUTS: PATH...'",
               lowering->path);
}

static bool compile(Subject *subject, const Case *lowering, const GpnpuCaseOptions *given,
                    GError **error) {
    g_autofree char *path =
        lowering->model ? case_path_beside(lowering, lowering->model) : g_strdup(lowering->path);
    bool is_saved = gpnpu_is_quantised_file(path);
    if (!check_sources(lowering, is_saved, error))
        return false;
    GpnpuModelSource source = lowering->source;
    source.path = path;
    source.load.kernel_files = given->kernel_files;
    source.decoder = given->decoder;
    source.picture_decoder = given->picture_decoder;
    GpnpuCompileOptions options = lowering->options;
    options.dump = keep_listing;
    options.dump_user = subject->listings;
    subject->quantised = is_saved ? gpnpu_quantised_load(path, error)
                                  : quantise(subject, lowering, source, options, error);
    if (!subject->quantised || lowering->tile_pass)
        return subject->quantised != NULL;
    subject->program =
        gpnpu_source_generate(&source, subject->quantised, &lowering->machine, &options, error);
    return subject->program != NULL;
}

static bool read_runs(Subject *subject, const Reader *reader, const GpnpuInput *input,
                      GError **error) {
    g_auto(Cursor) cursor = {.reader = reader, .input = input, .rows = true};
    while (!cursor.finished) {
        g_auto(Reading) reading = {0};
        if (!cursor_next(&cursor, &reading, error))
            return false;
        g_ptr_array_add(subject->inputs, gpnpu_input_new(cursor.name, reading.tensors));
    }
    return true;
}

static bool read_inputs(Subject *subject, const Case *lowering, const GpnpuJob *job,
                        GError **error) {
    if (subject->program->uncalibrated)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: real inputs need --calibrate, or --ranges for every tensor",
                          lowering->path);
    g_autoptr(Reader) reader = reader_for_job(job, error);
    if (!reader)
        return false;
    g_autoptr(GPtrArray) listed = gpnpu_inputs_list((const char *const *)lowering->inputs);
    for (guint i = 0; i < listed->len; i++)
        if (!cursor_passes_over(reader, listed->pdata[i]) &&
            !read_runs(subject, reader, listed->pdata[i], error))
            return false;
    return subject->inputs->len > 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: its INPUTS give no run", lowering->path);
}

static bool run_tile_pass(Subject *subject, const Case *lowering, GError **error) {
    g_autofree char *text = g_strjoinv("\n", lowering->texts);
    g_autofree char *after = gpnpu_run_tile_pass(subject->quantised, text, lowering->tile_pass,
                                                 &lowering->machine, &lowering->options, error);
    if (after)
        keep_listing(subject->listings, lowering->tile_pass, after);
    else
        g_prefix_error(error, "%s: ", lowering->path);
    return after != NULL;
}

bool subject_prepare(Subject *subject, const Case *lowering, const GpnpuCaseOptions *options,
                     GError **error) {
    subject->listings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_strfreev);
    subject->inputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_input_free);
    if (lowering->tile_pass)
        return (!lowering->model || compile(subject, lowering, options, error)) &&
               run_tile_pass(subject, lowering, error);
    if (!compile(subject, lowering, options, error))
        return false;
    GpnpuJob job = {.program = subject->program,
                    .program_name = lowering->model,
                    .decoder = options->decoder,
                    .picture_decoder = options->picture_decoder};
    if (lowering->inputs && !read_inputs(subject, lowering, &job, error))
        return false;
    if (!lowering->float_model)
        return true;
    g_autofree char *path = case_path_beside(lowering, lowering->float_model);
    subject->model =
        gpnpu_job_load_model(&job, path, subject->inputs, options->kernel_files, error);
    return subject->model != NULL;
}
