/* Sets the simulator's results beside the float reference's.
 *
 * Each run captures every tensor that the program lists, and the reference then meets them by name
 * as it computes its own. The sums for one input are made on its worker, which then drops the
 * captures, and are pooled in input order, so the figures do not depend on the threads. */
#include "programs/jobs/runner.h"

#include <math.h>

void gpnpu_deviation_add(GpnpuDeviation *deviation, const GpnpuTensor *reference,
                         const GpnpuTensor *simulated) {
    int64_t elements = gpnpu_shape_elements(&reference->shape);
    for (int64_t index = 0; index < elements; index++) {
        double expected = reference->data[index];
        double difference = fabs(simulated->data[index] - expected);
        deviation->reference_energy += expected * expected;
        deviation->error_energy += difference * difference;
        deviation->absolute_error_sum += difference;
        deviation->worst_error = fmax(deviation->worst_error, difference);
    }
    deviation->elements += elements;
}

double gpnpu_deviation_mse(const GpnpuDeviation *deviation) {
    return deviation->error_energy / (double)MAX(deviation->elements, 1);
}

double gpnpu_deviation_decibels(const GpnpuDeviation *deviation) {
    if (deviation->error_energy == 0)
        return INFINITY;
    return 10 * log10(deviation->reference_energy / deviation->error_energy);
}

void gpnpu_validation_free(GpnpuValidation *validation) {
    if (!validation)
        return;
    g_array_unref(validation->outputs);
    g_array_unref(validation->tensors);
    g_free(validation);
}

/* The index of the model's output that has the port's name and size, or -1. */
static int find_output(const GpnpuModel *model, const GpnpuPort *port) {
    const GArray *outputs = gpnpu_model_outputs(model);
    for (guint index = 0; index < outputs->len; index++) {
        const GpnpuNamedShape *output = &g_array_index(outputs, GpnpuNamedShape, index);
        if (g_str_equal(output->name, port->name) &&
            gpnpu_shape_elements(&output->shape) == gpnpu_shape_elements(&port->shape))
            return (int)index;
    }
    return -1;
}

static bool check_match(const GpnpuModel *model, const GpnpuProgram *program, GError **error) {
    const GArray *inputs = gpnpu_model_inputs(model);
    bool same_inputs = inputs->len == program->inputs->len;
    for (guint index = 0; same_inputs && index < inputs->len; index++)
        same_inputs = gpnpu_shape_equal(&g_array_index(inputs, GpnpuNamedShape, index).shape,
                                        &gpnpu_program_input(program, index)->shape);
    if (!same_inputs)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "the model's inputs are not the program's");
    for (guint index = 0; index < program->outputs->len; index++)
        if (find_output(model, gpnpu_program_output(program, index)) < 0)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "the model has no output like the program's '%s'",
                              gpnpu_program_output(program, index)->name);
    return true;
}

GpnpuModel *gpnpu_job_load_model(const GpnpuJob *job, const char *path, const GPtrArray *inputs,
                                 const char *const *kernel_files, GError **error) {
    g_autoptr(Reader) reader = reader_for_job(job, error);
    if (!reader)
        return NULL;
    g_autofree GpnpuNamedShape *shapes = g_new(GpnpuNamedShape, reader->port_count + 1);
    for (int index = 0; index < reader->port_count; index++) {
        const GpnpuPort *port = gpnpu_program_input(job->program, index);
        shapes[index] = (GpnpuNamedShape){port->name, port->shape};
    }
    GpnpuLoadOptions options = {.shapes = shapes,
                                .shape_count = reader->port_count,
                                .kernel_files = kernel_files,
                                .program = job->program};
    g_auto(Reading) example = {0};
    for (guint index = 0; inputs && index < inputs->len && !options.example; index++) {
        reading_clear(&example);
        if (reader_read(reader, inputs->pdata[index], &example, NULL)) {
            options.example = (GpnpuTensor *const *)example.tensors->pdata;
            options.example_count = reader->port_count;
        }
    }
    g_autoptr(GpnpuModel) model = gpnpu_model_load(path, &options, error);
    if (!model || check_match(model, job->program, error))
        return g_steal_pointer(&model);
    g_prefix_error(error, "%s: ", path);
    return NULL;
}

void attempt_run_reference(const GpnpuModel *model, const GpnpuProgram *program, Attempt *attempt,
                           GpnpuTensorVisitor visit, void *user) {
    GpnpuTensor *const *inputs = (GpnpuTensor *const *)attempt->reading.tensors->pdata;
    g_autoptr(GPtrArray) outputs =
        visit ? gpnpu_model_trace(model, inputs, visit, user, &attempt->error)
              : gpnpu_model_run(model, inputs, &attempt->error);
    if (!outputs) {
        g_prefix_error(&attempt->error, "%s: ", attempt->input->name);
        return;
    }
    attempt->reference = reader_new_tensors();
    for (guint index = 0; index < program->outputs->len; index++) {
        int match = find_output(model, gpnpu_program_output(program, index));
        g_ptr_array_add(attempt->reference, reader_copy_tensor(outputs->pdata[match]));
    }
}

typedef struct {
    RunnerList list;
    const GpnpuModel *model;
    GHashTable *tensor_by_name; /* the program's GpnpuProgramTensors */
    GPtrArray *previous;        /* in a chain of feeds, the reference's last outputs */
    GpnpuValidation *pooled;
} Validator;

typedef struct {
    const Validator *validator;
    GHashTable *capture_by_name;
    GpnpuDeviation *deviations; /* one for each of the program's tensors */
} Comparison;

static void compare_tensor(void *user, const char *name, const GpnpuTensor *reference) {
    const Comparison *comparison = user;
    const Validator *validator = comparison->validator;
    const GpnpuTensor *simulated = g_hash_table_lookup(comparison->capture_by_name, name);
    const GpnpuProgramTensor *listed = g_hash_table_lookup(validator->tensor_by_name, name);
    if (!simulated || !listed ||
        gpnpu_shape_elements(&simulated->shape) != gpnpu_shape_elements(&reference->shape))
        return;
    ptrdiff_t index = listed - gpnpu_program_tensor(validator->list.job->program, 0);
    gpnpu_deviation_add(&comparison->deviations[index], reference, simulated);
}

static void examine(void *user, const Reader *reader, Attempt *attempt) {
    const Validator *validator = user;
    const GpnpuProgram *program = validator->list.job->program;
    GpnpuRun *run = &attempt->run;
    g_autoptr(GHashTable) captures = g_hash_table_new(g_str_hash, g_str_equal);
    for (int index = 0; index < run->capture_count; index++)
        g_hash_table_insert(captures, run->captures[index].name, run->captures[index].tensor);
    if (validator->previous)
        runner_feed_back(reader, (GpnpuTensor *const *)validator->previous->pdata,
                         attempt->reading.tensors);

    attempt->extra = g_new0(GpnpuDeviation, program->tensors->len);
    Comparison comparison = {validator, captures, attempt->extra};
    attempt_run_reference(validator->model, program, attempt, compare_tensor, &comparison);
    for (; run->capture_count > 0; run->capture_count--)
        g_clear_pointer(&run->captures[run->capture_count - 1].tensor, gpnpu_tensor_free);
}

static void pool(GpnpuDeviation *pooled, const GpnpuDeviation *part) {
    pooled->elements += part->elements;
    pooled->reference_energy += part->reference_energy;
    pooled->error_energy += part->error_energy;
    pooled->absolute_error_sum += part->absolute_error_sum;
    pooled->worst_error = fmax(pooled->worst_error, part->worst_error);
}

static bool deliver(void *user, const Attempt *attempt, const GpnpuRunRecord *record,
                    GError **error) {
    Validator *validator = user;
    if (!record)
        return true;
    GArray *outputs = validator->pooled->outputs, *tensors = validator->pooled->tensors;
    for (guint index = 0; index < outputs->len; index++)
        gpnpu_deviation_add(&g_array_index(outputs, GpnpuDeviation, index),
                            attempt->reference->pdata[index], attempt->run.outputs[index]);
    for (guint index = 0; index < tensors->len; index++)
        pool(&g_array_index(tensors, GpnpuDeviation, index),
             (const GpnpuDeviation *)attempt->extra + index);
    const char *const *feeds = validator->list.job->feeds;
    if (feeds && feeds[0]) {
        g_clear_pointer(&validator->previous, g_ptr_array_unref);
        validator->previous = g_ptr_array_ref(attempt->reference);
    }
    return runner_list_deliver(user, attempt, record, error);
}

static GArray *zeroed_deviations(guint count) {
    return g_array_set_size(g_array_new(FALSE, TRUE, sizeof(GpnpuDeviation)), count);
}

GpnpuValidation *gpnpu_job_validate(const GpnpuJob *job, const GpnpuModel *model,
                                    const GPtrArray *inputs, GError **error) {
    const GpnpuProgram *program = job->program;
    if (!check_match(model, program, error))
        return NULL;
    g_autoptr(GpnpuValidation) pooled = g_new(GpnpuValidation, 1);
    pooled->outputs = zeroed_deviations(program->outputs->len);
    pooled->tensors = zeroed_deviations(program->tensors->len);
    g_autoptr(GHashTable) tensor_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint index = 0; index < program->tensors->len; index++)
        g_hash_table_insert(tensor_by_name, gpnpu_program_tensor(program, index)->name,
                            gpnpu_program_tensor(program, index));

    GpnpuJob capturing = *job;
    capturing.options.capture_all = true;
    Validator validator = {.list = {.job = &capturing, .inputs = inputs},
                           .model = model,
                           .tensor_by_name = tensor_by_name,
                           .pooled = pooled};
    Steps steps = {.stage = "validate",
                   .total = inputs->len,
                   .next = runner_list_next,
                   .examine = examine,
                   .deliver = deliver,
                   .user = &validator};
    bool finished = runner_run(&capturing, &steps, error);
    g_clear_pointer(&validator.previous, g_ptr_array_unref);
    return finished ? g_steal_pointer(&pooled) : NULL;
}
