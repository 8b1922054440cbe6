/* What Python calls instead of filling in the library's option structs, whose layout it would
 * otherwise have to repeat. Nothing here calls back into Python: the work runs without the GIL,
 * and Python reaches it only through a Watch. */
#include <gpnpu/jobs.h>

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

/* An array of the `count` tensors at `tensors`, which stay Python's. */
static GPtrArray *borrow(GpnpuTensor *tensors, unsigned count) {
    GPtrArray *array = g_ptr_array_new();
    for (unsigned index = 0; index < count; index++)
        g_ptr_array_add(array, &tensors[index]);
    return array;
}

static void copy_values(float *target, const GpnpuTensor *tensor, int64_t row) {
    int64_t elements = gpnpu_shape_elements(&tensor->shape);
    memcpy(target + row * elements, tensor->data, (size_t)elements * sizeof(float));
}

bool bridge_run_float(const GpnpuModel *model, GpnpuTensor *inputs, float *const *outputs,
                      GError **error) {
    g_autoptr(GPtrArray) given = borrow(inputs, gpnpu_model_inputs(model)->len);
    g_autoptr(GPtrArray) results = gpnpu_model_run(model, (GpnpuTensor **)given->pdata, error);
    for (guint index = 0; results && index < results->len; index++)
        copy_values(outputs[index], results->pdata[index], 0);
    return results != NULL;
}

/* `tensors` has the inputs of one run after another. */
GpnpuProgram *bridge_compile(const GpnpuModel *model, GpnpuTensor *tensors, unsigned run_count,
                             const char *machine_name, const char *const *settings,
                             const char *precision, const char *cores, bool optimise,
                             const char *const *pins, const GpnpuObserver *observer,
                             GError **error) {
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    guint input_count = gpnpu_model_inputs(model)->len;
    for (size_t run = 0; run < run_count; run++)
        g_ptr_array_add(runs, borrow(tensors + run * input_count, input_count));
    GpnpuCompileOptions options = {.calibration = run_count ? runs : NULL,
                                   .pins = pins,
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
    g_autoptr(GpnpuQuantised) quantised = gpnpu_quantise(model, &options, error);
    return quantised ? gpnpu_generate(quantised, &machine, &options, error) : NULL;
}

/* Returns false past the last port. The name stays the program's. */
bool bridge_port(const GpnpuProgram *program, bool is_output, unsigned index,
                 GpnpuNamedShape *port) {
    const GArray *ports = is_output ? program->outputs : program->inputs;
    if (index < ports->len)
        *port = (GpnpuNamedShape){.name = g_array_index(ports, GpnpuPort, index).name,
                                  .shape = g_array_index(ports, GpnpuPort, index).shape};
    return index < ports->len;
}

typedef struct {
    float *const *outputs;
    int64_t *cycles;
} Harvest;

static bool keep_result(void *user, const GpnpuResult *result, GError **error) {
    const Harvest *harvest = user;
    if (result->error)
        return gpnpu_fail(error, result->error->code, "%s", result->error->message);
    if (result->run->exit_status != 0)
        return gpnpu_fail(error, GPNPU_ERROR_FAULT, "%s: the program exited with status %d",
                          result->input, result->run->exit_status);
    harvest->cycles[result->position] = result->run->total_cycles;
    for (int index = 0; index < result->run->output_count; index++)
        copy_values(harvest->outputs[index], result->run->outputs[index], result->position);
    return true;
}

/* There is a run for each of `names`, and a row for it in `cycles` and in each of `outputs`. */
bool bridge_run(const GpnpuProgram *program, const char *const *names, GpnpuTensor *tensors,
                int threads, bool detail, const char *database, float *const *outputs,
                int64_t *cycles, /* NOLINT(readability-non-const-parameter): Harvest writes it */
                const GpnpuObserver *observer, GError **error) {
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list(NULL);
    for (size_t run = 0; names[run]; run++) {
        g_autoptr(GPtrArray) own =
            borrow(tensors + run * program->inputs->len, program->inputs->len);
        g_ptr_array_add(inputs, gpnpu_input_new(names[run], own));
    }
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(database, GPNPU_PROFILE_APPEND, error);
    GpnpuJob job = {.program = program,
                    .program_name = program->source,
                    .options = {.record_instructions = detail, .record_transfers = detail},
                    .threads = threads,
                    .profile = profile,
                    .on_result = keep_result,
                    .user = &(Harvest){outputs, cycles},
                    .observer = observer};
    return profile && gpnpu_job_run(&job, inputs, error);
}
