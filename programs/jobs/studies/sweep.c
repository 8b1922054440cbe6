/* Compiles and runs a model at every point of a grid.
 *
 * Formats do not depend on the machine, so the model is calibrated and quantised once, on the
 * caller's thread, and again only for compiler options that change the formats. Workers then
 * generate and simulate one point each. */
#include "programs/jobs/queue.h"
#include "programs/jobs/runner.h"
#include "programs/jobs/studies/grid.h"
#include "programs/jobs/studies/study.h"
#include "programs/jobs/tensors.h"

/* One of the two is set. */
typedef struct {
    GpnpuQuantised *model;
    GError *error;
} Quantisation;

typedef struct {
    int64_t position;
    GridPoint settings;
    const GpnpuQuantised *quantised;
    GError *error;
    bool ends_sweep; /* the error is in what all points share, such as a range file */
    GpnpuProgram *program;
    GpnpuRun *run;
    double host_seconds;
} Point;

typedef struct {
    const GpnpuJob *job;
    const GpnpuSweep *sweep;
    const Grid *grid;
    const GpnpuModel *model;
    const GPtrArray *calibration; /* or NULL */
    GHashTable *quantisations;    /* by GridPoint's number for them */
    Study study;
    Queue queue;
    int64_t next_position;
} Sweeper;

static void free_quantisation(void *data) {
    Quantisation *quantisation = data;
    g_clear_pointer(&quantisation->model, gpnpu_quantised_free);
    g_clear_error(&quantisation->error);
    g_free(quantisation);
}

static void free_point(void *item) {
    Point *point = item;
    grid_point_clear(&point->settings);
    g_clear_error(&point->error);
    g_clear_pointer(&point->run, gpnpu_run_free);
    g_clear_pointer(&point->program, gpnpu_program_free);
    g_free(point);
}

static const Quantisation *quantise(const Sweeper *sweeper, const GridPoint *settings) {
    void *key = GINT_TO_POINTER((int)settings->quantisation);
    Quantisation *quantisation = g_hash_table_lookup(sweeper->quantisations, key);
    if (!quantisation) {
        GpnpuCompileOptions options = settings->options;
        options.calibration = sweeper->calibration;
        options.observer = sweeper->job->observer;
        quantisation = g_new0(Quantisation, 1);
        quantisation->model = gpnpu_source_quantise(&sweeper->sweep->source, sweeper->model,
                                                    &options, &quantisation->error);
        g_hash_table_insert(sweeper->quantisations, key, quantisation);
    }
    return quantisation;
}

static void *next_point(void *user) {
    Sweeper *sweeper = user;
    while (sweeper->next_position < grid_size(sweeper->grid)) {
        int64_t position = sweeper->next_position++;
        if (!study_is_pending(&sweeper->study, position))
            continue;
        Point *point = g_new0(Point, 1);
        point->position = position;
        if (grid_point(sweeper->grid, position, &point->settings, &point->error)) {
            const Quantisation *quantisation = quantise(sweeper, &point->settings);
            point->quantised = quantisation->model;
            point->error = quantisation->error ? g_error_copy(quantisation->error) : NULL;
            point->ends_sweep = g_error_matches(point->error, GPNPU_ERROR, GPNPU_ERROR_INPUT);
        }
        return point;
    }
    return NULL;
}

/* The first calibration input, or else zeros. The caller unrefs it. */
static GPtrArray *sweep_input(const Sweeper *sweeper, const GpnpuProgram *program) {
    if (sweeper->calibration)
        return g_ptr_array_ref(sweeper->calibration->pdata[0]);
    GPtrArray *inputs = tensor_array_new();
    for (guint port = 0; port < program->inputs->len; port++)
        g_ptr_array_add(inputs, gpnpu_tensor_new(&gpnpu_program_input(program, port)->shape));
    return inputs;
}

static void run_point(void *user, const QueueWorker *worker, void *item) {
    const Sweeper *sweeper = user;
    Point *point = item;
    if (point->error)
        return;
    point->settings.options.observer = worker->observer;
    point->program =
        gpnpu_source_generate(&sweeper->sweep->source, point->quantised, &point->settings.machine,
                              &point->settings.options, &point->error);
    g_autoptr(GpnpuSimulator) simulator =
        point->program ? gpnpu_simulator_new(point->program, NULL, &point->error) : NULL;
    if (!simulator)
        return;
    g_autoptr(GPtrArray) tensors = sweep_input(sweeper, point->program);
    point->run = study_simulate(sweeper->job, worker, point->program, simulator, tensors,
                                &point->host_seconds, &point->error);
}

static bool record_point(const Sweeper *sweeper, const Point *point, const GpnpuRun *run,
                         GError **error) {
    const GpnpuModelSource *source = &sweeper->sweep->source;
    const GpnpuInput *input = sweeper->calibration ? source->calibration->pdata[0] : NULL;
    GpnpuRunRecord record = runner_record(sweeper->job);
    record.program = point->program;
    record.program_name = source->path;
    record.machine = &point->settings.machine;
    record.input = input ? input->name : "zeros";
    record.run = run;
    record.host_seconds = point->host_seconds;
    GpnpuPoint row = {.position = point->position,
                      .parameter_count = (int)point->settings.keys->len,
                      .keys = (const char *const *)point->settings.keys->pdata,
                      .values = (const char *const *)point->settings.values->pdata,
                      .failure = run ? NULL : point->error->message};
    return gpnpu_profile_add_point(sweeper->study.profile, sweeper->study.id, &row,
                                   run ? &record : NULL, error);
}

static bool deliver_point(void *user, void *item, GError **error) {
    Sweeper *sweeper = user;
    Point *point = item;
    if (point->ends_sweep || g_error_matches(point->error, GPNPU_ERROR, GPNPU_ERROR_CANCELLED)) {
        g_propagate_error(error, g_steal_pointer(&point->error));
        return false;
    }
    GpnpuRun view = point->run ? runner_view(point->program, point->run, 0) : (GpnpuRun){0};
    const GpnpuRun *run = point->run ? &view : NULL;
    if (!record_point(sweeper, point, run, error))
        return false;
    sweeper->queue.done++;

    g_autoptr(GString) name = g_string_new("");
    for (guint axis = 0; axis < point->settings.keys->len; axis++)
        g_string_append_printf(name, "%s%s=%s", axis ? " " : "",
                               (char *)point->settings.keys->pdata[axis],
                               (char *)point->settings.values->pdata[axis]);
    g_prefix_error(&point->error, "%s: ", name->str);
    GpnpuResult result = {.position = point->position,
                          .input = name->str,
                          .error = point->error,
                          .run = run,
                          .host_seconds = point->host_seconds};
    return !sweeper->job->on_result || sweeper->job->on_result(sweeper->job->user, &result, error);
}

static void fingerprint_data(GChecksum *fingerprint, const Sweeper *sweeper) {
    const GArray *inputs = gpnpu_model_inputs(sweeper->model);
    for (guint port = 0; port < inputs->len; port++) {
        const GpnpuShape *shape = &g_array_index(inputs, GpnpuNamedShape, port).shape;
        g_autofree char *text = gpnpu_shape_text(shape);
        fingerprint_add(fingerprint, text);
        for (guint run = 0; sweeper->calibration && run < sweeper->calibration->len; run++) {
            const GpnpuTensor *tensor =
                ((GPtrArray *)sweeper->calibration->pdata[run])->pdata[port];
            gssize bytes = gpnpu_shape_elements(shape) * (gssize)sizeof(float);
            g_checksum_update(fingerprint, (const guchar *)tensor->data, bytes);
            if (tensor->integers)
                g_checksum_update(fingerprint, (const guchar *)tensor->integers, bytes);
        }
    }
}

/* These are in the data already, but also decide the formats of the inputs. */
static void fingerprint_source(GChecksum *fingerprint, const GpnpuModelSource *source) {
    fingerprint_add_number(fingerprint, source->sample_rate_hz);
    fingerprint_add_number(fingerprint, source->fit);
    fingerprint_add_number(fingerprint, source->pixels.colour);
    for (size_t channel = 0; channel < G_N_ELEMENTS(source->pixels.mean); channel++) {
        fingerprint_add_number(fingerprint, source->pixels.mean[channel]);
        fingerprint_add_number(fingerprint, source->pixels.std[channel]);
    }
}

static bool fingerprint_sweep(GChecksum *fingerprint, const Sweeper *sweeper, GError **error) {
    const GpnpuCompileOptions *options = &sweeper->sweep->options;
    grid_fingerprint(sweeper->grid, fingerprint);
    fingerprint_data(fingerprint, sweeper);
    fingerprint_add_number(fingerprint, options->precision);
    fingerprint_source(fingerprint, &sweeper->sweep->source);
    fingerprint_add_job(fingerprint, sweeper->job);
    fingerprint_add_number(fingerprint, options->target_snr_db);
    fingerprint_add_number(fingerprint, options->unoptimised);
    fingerprint_add_number(fingerprint, options->core_mode);
    fingerprint_add_list(fingerprint, options->pins);
    if (options->plans)
        fingerprint_add_list(fingerprint, options->plans);
    fingerprint_add_list(fingerprint, options->disabled_passes);
    fingerprint_add_list(fingerprint, options->enabled_passes);
    return fingerprint_add_model(fingerprint, sweeper->model, error) &&
           fingerprint_add_file(fingerprint, options->ranges_path, error);
}

static int64_t sweep_points(Sweeper *sweeper, GError **error) {
    const GpnpuJob *job = sweeper->job;
    g_autoptr(GChecksum) fingerprint = fingerprint_new();
    if (!fingerprint_sweep(fingerprint, sweeper, error))
        return 0;
    if (!job->profile)
        return -1;
    GpnpuStudy description = {.kind = GPNPU_STUDY_SWEEP,
                              .name = sweeper->sweep->source.path,
                              .fingerprint = g_checksum_get_string(fingerprint),
                              .item_count = grid_size(sweeper->grid)};
    if (!study_begin(&sweeper->study, job, description, sweeper->sweep->shard, error))
        return 0;
    int64_t pending_count = study_count_pending(&sweeper->study, job->observer);
    sweeper->queue = (Queue){.threads = queue_threads(job->threads, pending_count),
                             .next = next_point,
                             .work = run_point,
                             .deliver = deliver_point,
                             .free_item = free_point,
                             .user = sweeper,
                             .observer = job->observer,
                             .stage = "sweep",
                             .total = pending_count};
    return queue_run(&sweeper->queue, error) ? sweeper->study.id : 0;
}

int64_t gpnpu_job_sweep(const GpnpuJob *job, const GpnpuSweep *sweep, GError **error) {
    g_autoptr(Grid) grid = grid_new(sweep, error);
    g_autoptr(GPtrArray) calibration = NULL;
    g_autoptr(GpnpuModel) model =
        grid ? gpnpu_source_load(&sweep->source, &calibration, error) : NULL;
    if (!model)
        return 0;
    g_autoptr(GHashTable) quantisations =
        g_hash_table_new_full(NULL, NULL, NULL, free_quantisation);
    Sweeper sweeper = {.job = job,
                       .sweep = sweep,
                       .grid = grid,
                       .model = model,
                       .calibration = calibration,
                       .quantisations = quantisations};
    return sweep_points(&sweeper, error);
}
