/* What Python calls instead of filling in the library's option structs, whose layout it would
 * otherwise have to repeat. Nothing here calls back into Python: the work runs without the GIL,
 * and Python reaches it only through a Watch. */
#include <gpnpu/jobs.h>

#include <math.h>
#include <stdatomic.h>

/* An observer that gathers warnings, and cancels when it is told to. */
typedef struct {
    GpnpuObserver observer;
    atomic_bool cancelled;
    GPtrArray *warnings;
} Watch;

static bool carry_on(void *user, const char *stage G_GNUC_UNUSED, int64_t done G_GNUC_UNUSED,
                     int64_t total G_GNUC_UNUSED) {
    return !((Watch *)user)->cancelled;
}

static void keep_warning(void *user, const char *message) {
    g_ptr_array_add(((Watch *)user)->warnings, g_strdup(message));
}

Watch *bridge_watch_new(void) {
    Watch *watch = g_new0(Watch, 1);
    watch->observer = (GpnpuObserver){carry_on, keep_warning, watch};
    watch->warnings = g_ptr_array_new_with_free_func(g_free);
    return watch;
}

void bridge_watch_cancel(Watch *watch) {
    watch->cancelled = true;
}

/* NULL past the last. */
const char *bridge_watch_warning(const Watch *watch, unsigned index) {
    return index < watch->warnings->len ? watch->warnings->pdata[index] : NULL;
}

void bridge_watch_free(Watch *watch) {
    g_ptr_array_unref(watch->warnings);
    g_free(watch);
}

/* An array of the `count` tensors at `tensors`, which stay Python's. One without data is none. */
static GPtrArray *borrow(GpnpuTensor *tensors, unsigned count) {
    GPtrArray *array = g_ptr_array_new();
    for (unsigned index = 0; index < count; index++)
        g_ptr_array_add(array, tensors[index].data ? &tensors[index] : NULL);
    return array;
}

/* `target` holds floats or, for a tensor of integers, as many of those. */
static void copy_values(void *target, const GpnpuTensor *tensor) {
    memcpy(target, tensor->integers ? (void *)tensor->integers : tensor->data,
           (size_t)gpnpu_shape_elements(&tensor->shape) * sizeof(float));
}

/* `whole` is told which of the outputs are integers, and `shapes` their true shapes. */
bool bridge_run_float(const GpnpuModel *model, GpnpuTensor *inputs, void *const *outputs,
                      bool *whole, GpnpuShape *shapes, GError **error) {
    g_autoptr(GPtrArray) given = borrow(inputs, gpnpu_model_inputs(model)->len);
    g_autoptr(GPtrArray) results = gpnpu_model_run(model, (GpnpuTensor **)given->pdata, error);
    for (guint index = 0; results && index < results->len; index++) {
        const GpnpuTensor *result = results->pdata[index];
        copy_values(outputs[index], result);
        whole[index] = result->integers != NULL;
        shapes[index] = result->shape;
    }
    return results != NULL;
}

/* How files become the program's input. _native.py repeats it. */
typedef struct {
    int sample_rate_hz, fit, colour, hop_samples;
    double mean[3], std[3];
} Media;

static GpnpuModelSource describe_source(const Media *media) {
    GpnpuModelSource source = {.sample_rate_hz = media->sample_rate_hz,
                               .fit = (GpnpuFit)media->fit,
                               .hop_samples = media->hop_samples,
                               .pixels.colour = (GpnpuColour)media->colour};
    memcpy(source.pixels.mean, media->mean, sizeof media->mean);
    memcpy(source.pixels.std, media->std, sizeof media->std);
    return source;
}

/* Sets the SNR of each output that has an estimate. */
static void copy_estimates(const GpnpuQuantised *quantised, const GpnpuProgram *program,
                           double *decibels) {
    const GArray *estimates = gpnpu_quantised_estimates(quantised);
    for (guint index = 0; index < estimates->len; index++) {
        const GpnpuEstimate *estimate = &g_array_index(estimates, GpnpuEstimate, index);
        for (guint output = 0; output < program->outputs->len; output++)
            if (g_str_equal(estimate->output, gpnpu_program_output(program, output)->name))
                decibels[output] = estimate->snr_db;
    }
}

/* `tensors` has the inputs of one run after another. `graph_path` may be NULL. */
GpnpuProgram *bridge_compile(const GpnpuModel *model, GpnpuTensor *tensors, unsigned run_count,
                             const char *machine_name, const char *const *settings,
                             const char *precision, const char *cores, bool optimise,
                             const char *const *pins, bool stream, double target_snr_db,
                             const Media *media, const char *graph_path, double *estimates,
                             const GpnpuObserver *observer, GError **error) {
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    guint input_count = gpnpu_model_inputs(model)->len;
    for (size_t run = 0; run < run_count; run++)
        g_ptr_array_add(runs, borrow(tensors + run * input_count, input_count));
    GpnpuCompileOptions options = {.calibration = run_count ? runs : NULL,
                                   .pins = pins,
                                   .stream = stream,
                                   .target_snr_db = target_snr_db,
                                   .unoptimised = !optimise,
                                   .observer = observer};
    GpnpuMachine machine = gpnpu_machine_default();
    bool valid = gpnpu_precision_parse(precision, &options.precision, error) &&
                 gpnpu_core_mode_parse(cores, &options.core_mode, error) &&
                 gpnpu_machine_load(&machine, machine_name, error);
    for (; valid && *settings; settings++)
        valid = gpnpu_machine_assign(&machine, *settings, error);
    if (!valid || !gpnpu_machine_check(&machine, error))
        return NULL;
    GpnpuModelSource source = describe_source(media);
    g_autoptr(GpnpuQuantised) quantised = gpnpu_source_quantise(&source, model, &options, error);
    g_autoptr(GpnpuProgram) program =
        quantised ? gpnpu_source_generate(&source, quantised, &machine, &options, error) : NULL;
    if (!program || (graph_path && !gpnpu_quantised_save(quantised, program, graph_path, error)))
        return NULL;
    copy_estimates(quantised, program, estimates);
    return g_steal_pointer(&program);
}

/* Returns false past the last port. The name stays the program's. */
bool bridge_port(const GpnpuProgram *program, bool is_output, unsigned index,
                 GpnpuNamedShape *port) {
    const GArray *ports = is_output ? program->outputs : program->inputs;
    if (index >= ports->len)
        return false;
    const GpnpuPort *found = &g_array_index(ports, GpnpuPort, index);
    *port = (GpnpuNamedShape){.name = found->name,
                              .shape = found->shape,
                              .element = found->whole ? GPNPU_ELEMENT_INTEGER : GPNPU_ELEMENT_REAL};
    return true;
}

/* The axis of an output whose extent depends on the data, or -1. */
int bridge_length_axis(const GpnpuProgram *program, unsigned output) {
    const GpnpuPort *length = gpnpu_program_length(program, output);
    return length ? length->length_axis : -1;
}

/* Sets the output and the input. Returns false past the last feed. */
bool bridge_feed(const GpnpuProgram *program, unsigned index, int *ports) {
    if (index >= program->feeds->len)
        return false;
    ports[0] = gpnpu_program_feed(program, index)->output;
    ports[1] = gpnpu_program_feed(program, index)->input;
    return true;
}

bool bridge_is_stream(const GpnpuProgram *program) {
    return program->warm_entry != 0;
}

double bridge_clock_hz(const GpnpuProgram *program) {
    return program->machine.clock_freq_ghz * 1e9;
}

bool bridge_is_calibrated(const GpnpuProgram *program) {
    return !program->uncalibrated;
}

/* Where results go. The arrays have a row for each run, or are NULL. */
typedef struct {
    const GpnpuObserver *observer;
    void *const *outputs;
    int64_t *cycles;
    bool *saturated;
    int64_t *sizes; /* the elements that each output truly has */
    const GpnpuProgram *program;
} Harvest;

static bool keep_result(void *user, const GpnpuResult *result, GError **error) {
    const Harvest *harvest = user;
    if (result->error)
        return gpnpu_fail(error, result->error->code, "%s", result->error->message);
    if (result->run->exit_status != 0)
        return gpnpu_fail(error, GPNPU_ERROR_FAULT, "%s: the program exited with status %d",
                          result->input, result->run->exit_status);
    if (result->run->saturated) {
        g_autofree char *advice = gpnpu_saturation_advice(result->run);
        gpnpu_observer_warn(harvest->observer, "%s: %s", result->input, advice);
    }
    if (!harvest->cycles)
        return true;
    harvest->cycles[result->position] = result->run->total_cycles;
    harvest->saturated[result->position] = result->run->saturated;
    for (int index = 0; index < result->run->output_count; index++) {
        const GpnpuTensor *output = result->run->outputs[index];
        if (!output)
            continue;
        int64_t room = gpnpu_shape_elements(&gpnpu_program_output(harvest->program, index)->shape);
        copy_values((float *)harvest->outputs[index] + result->position * room, output);
        harvest->sizes[result->position * result->run->output_count + index] =
            gpnpu_shape_elements(&output->shape);
    }
    return true;
}

static GPtrArray *name_runs(const GpnpuProgram *program, const char *const *names,
                            GpnpuTensor *tensors) {
    GPtrArray *inputs = gpnpu_inputs_list(NULL);
    for (size_t run = 0; names[run]; run++) {
        g_autoptr(GPtrArray) own =
            borrow(tensors + run * program->inputs->len, program->inputs->len);
        g_ptr_array_add(inputs, gpnpu_input_new(names[run], own));
    }
    return inputs;
}

/* There is a run for each of `names`. A `simulator` is that of a stream, whose states stay in it
 * and whose `database` may be NULL. */
bool bridge_run(const GpnpuProgram *program, GpnpuSimulator *simulator, const char *const *names,
                GpnpuTensor *tensors, int threads, bool detail, const char *database,
                void *const *outputs,
                /* NOLINTNEXTLINE(readability-non-const-parameter): Harvest writes them */
                int64_t *cycles, bool *saturated, int64_t *sizes, const GpnpuObserver *observer,
                GError **error) {
    g_autoptr(GPtrArray) inputs = name_runs(program, names, tensors);
    g_autoptr(GpnpuProfile) profile =
        database ? gpnpu_profile_open(database, GPNPU_PROFILE_APPEND, error) : NULL;
    GpnpuJob job = {.program = program,
                    .program_name = program->source,
                    .options = {.record_instructions = detail,
                                .record_transfers = detail,
                                .leave_states = simulator != NULL},
                    .simulator = simulator,
                    .threads = threads,
                    .profile = profile,
                    .on_result = keep_result,
                    .user = &(Harvest){observer, outputs, cycles, saturated, sizes, program},
                    .observer = observer};
    return (profile || !database) && gpnpu_job_run(&job, inputs, error);
}

bool bridge_read_state(const GpnpuSimulator *simulator, int feed, void *target, GError **error) {
    g_autoptr(GpnpuTensor) state = gpnpu_simulator_read_state(simulator, feed, error);
    if (state)
        copy_values(target, state);
    return state != NULL;
}

GpnpuValidation *bridge_validate(const GpnpuProgram *program, const GpnpuModel *model,
                                 const char *const *names, GpnpuTensor *tensors,
                                 const GpnpuObserver *observer, GError **error) {
    g_autoptr(GPtrArray) inputs = name_runs(program, names, tensors);
    GpnpuJob job = {.program = program,
                    .on_result = keep_result,
                    .user = &(Harvest){.observer = observer},
                    .observer = observer};
    return gpnpu_job_validate(&job, model, inputs, error);
}

/* Sets the output, the part's axis, start and end (or NaN), the worst error and the SNR, for each
 * output and then each part. Returns false past the last. */
bool bridge_validation_row(const GpnpuValidation *validation, const GpnpuProgram *program,
                           unsigned index, double *figures) {
    if (index < validation->outputs->len) {
        const GpnpuDeviation *whole = &g_array_index(validation->outputs, GpnpuDeviation, index);
        double row[] = {index, NAN, NAN, NAN, whole->worst_error, gpnpu_deviation_decibels(whole)};
        memcpy(figures, row, sizeof row);
        return true;
    }
    index -= validation->outputs->len;
    if (index >= validation->parts->len)
        return false;
    const GpnpuPartDeviation *part = &g_array_index(validation->parts, GpnpuPartDeviation, index);
    double row[] = {part->output,
                    gpnpu_program_output(program, part->output)->part_axis,
                    (double)part->first,
                    (double)(part->first + part->count),
                    part->deviation.worst_error,
                    part->decibels};
    memcpy(figures, row, sizeof row);
    return true;
}
