/* Sets the simulator's results beside the float reference's.
 *
 * Each run captures every tensor that the program lists, and the reference then meets them by name
 * as it computes its own. The sums for one input are made on its worker, which then drops the
 * captures, and are pooled in input order, so the figures do not depend on the threads. */
#include "programs/jobs/float_model.h"

#include <inttypes.h>
#include <math.h>

/* Float values below this share of a part's reach are all but zero. */
static const double faintest_share = 1e-3;

static void add_elements(GpnpuDeviation *deviation, const GpnpuTensor *reference,
                         const GpnpuTensor *simulated, int64_t first, int64_t count) {
    for (int64_t index = first; index < first + count; index++) {
        double expected = gpnpu_tensor_get(reference, index);
        double difference = fabs(gpnpu_tensor_get(simulated, index) - expected);
        deviation->reference_energy += expected * expected;
        deviation->error_energy += difference * difference;
        deviation->absolute_error_sum += difference;
        deviation->worst_error = fmax(deviation->worst_error, difference);
    }
    deviation->elements += count;
}

void gpnpu_deviation_add(GpnpuDeviation *deviation, const GpnpuTensor *reference,
                         const GpnpuTensor *simulated) {
    int64_t elements = gpnpu_shape_elements(&reference->shape);
    if (elements == gpnpu_shape_elements(&simulated->shape)) {
        add_elements(deviation, reference, simulated, 0, elements);
        return;
    }
    const GpnpuShape *longer =
        elements > gpnpu_shape_elements(&simulated->shape) ? &reference->shape : &simulated->shape;
    g_autoptr(GpnpuTensor) expected = gpnpu_tensor_resized(reference, longer);
    g_autoptr(GpnpuTensor) given = gpnpu_tensor_resized(simulated, longer);
    add_elements(deviation, expected, given, 0, gpnpu_shape_elements(longer));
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
    g_array_unref(validation->parts);
    g_free(validation);
}

static GArray *list_parts(const GpnpuProgram *program) {
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(GpnpuPartDeviation));
    for (int output = 0; output < (int)program->outputs->len; output++) {
        const GpnpuPort *port = gpnpu_program_output(program, output);
        GpnpuPartDeviation part = {.output = output};
        for (int index = 0; port->part_count > 1 && index < port->part_count; index++) {
            part.first += part.count;
            part.count = port->parts[index].count;
            g_array_append_val(parts, part);
        }
    }
    return parts;
}

static void add_to_part(GpnpuPartDeviation *part, const GpnpuPort *port,
                        const GpnpuTensor *reference, const GpnpuTensor *simulated) {
    int64_t stride = 1, elements = gpnpu_shape_elements(&port->shape);
    g_autoptr(GpnpuTensor) expected = NULL, given = NULL;
    if (MIN(gpnpu_shape_elements(&reference->shape), gpnpu_shape_elements(&simulated->shape)) <
        elements) {
        reference = expected = gpnpu_tensor_resized(reference, &port->shape);
        simulated = given = gpnpu_tensor_resized(simulated, &port->shape);
    }
    for (int axis = port->part_axis + 1; axis < port->shape.rank; axis++)
        stride *= port->shape.extents[axis];
    for (int64_t first = part->first * stride; first < elements;
         first += port->shape.extents[port->part_axis] * stride)
        add_elements(&part->deviation, reference, simulated, first, part->count * stride);
}

/* A score that is 1e-7 on every input has no ratio to its error that would mean anything. The floor
 * follows the part's own format, so that small features are still judged by their own size. It
 * stops at a reach of 1, so that a format which is far too coarse cannot excuse itself. */
static void judge_parts(GArray *parts, const GpnpuProgram *program) {
    int within_output = 0;
    for (guint index = 0; index < parts->len; index++) {
        GpnpuPartDeviation *part = &g_array_index(parts, GpnpuPartDeviation, index);
        const GpnpuPort *port = gpnpu_program_output(program, part->output);
        within_output = part->first == 0 ? 0 : within_output + 1;
        double reach = fabs(port->parts[within_output].gain) * reader_format_reach(&port->format);
        double faintest = faintest_share * MIN(reach, 1);
        GpnpuDeviation judged = part->deviation;
        judged.reference_energy =
            MAX(faintest * faintest * (double)judged.elements, judged.reference_energy);
        part->decibels = gpnpu_deviation_decibels(&judged);
    }
}

bool gpnpu_validation_check(const GpnpuValidation *validation, const GpnpuProgram *program,
                            double least_decibels, GError **error) {
    GpnpuPartDeviation worst = {.decibels = INFINITY};
    for (int output = 0; output < (int)validation->outputs->len; output++) {
        double decibels =
            gpnpu_deviation_decibels(&g_array_index(validation->outputs, GpnpuDeviation, output));
        if (isnan(decibels) || decibels < worst.decibels)
            worst = (GpnpuPartDeviation){.output = output, .decibels = decibels};
    }
    for (guint index = 0; index < validation->parts->len; index++)
        if (g_array_index(validation->parts, GpnpuPartDeviation, index).decibels < worst.decibels)
            worst = g_array_index(validation->parts, GpnpuPartDeviation, index);
    if (worst.decibels >= least_decibels)
        return true;
    const GpnpuPort *port = gpnpu_program_output(program, worst.output);
    g_autofree char *part =
        g_strdup_printf("part %" PRId64 ":%" PRId64 " along axis %d of ", worst.first,
                        worst.first + worst.count, port->part_axis);
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "%soutput '%s' is %.1f dB above its error, which is less than %g",
                      worst.count ? part : "", port->name, worst.decibels, least_decibels);
}

typedef struct {
    RunnerList list;
    const GpnpuModel *model;
    GHashTable *tensor_by_name; /* the program's GpnpuProgramTensors */
    GPtrArray *previous;        /* the reference's last outputs, for a chain of feeds */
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
    if (attempt->follows)
        runner_feed_back(reader, (GpnpuTensor *const *)validator->previous->pdata,
                         attempt->reading.tensors);

    attempt->findings = g_new0(GpnpuDeviation, program->tensors->len);
    Comparison comparison = {validator, captures, attempt->findings};
    float_model_run(validator->model, program, attempt, compare_tensor, &comparison);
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
    for (guint index = 0; index < validator->pooled->parts->len; index++) {
        GpnpuPartDeviation *part =
            &g_array_index(validator->pooled->parts, GpnpuPartDeviation, index);
        add_to_part(part, gpnpu_program_output(record->program, part->output),
                    attempt->reference->pdata[part->output], attempt->run.outputs[part->output]);
    }
    validator->pooled->run_count++;
    for (guint index = 0; index < tensors->len; index++)
        pool(&g_array_index(tensors, GpnpuDeviation, index),
             (const GpnpuDeviation *)attempt->findings + index);
    g_clear_pointer(&validator->previous, g_ptr_array_unref);
    validator->previous = g_ptr_array_ref(attempt->reference);
    return runner_list_deliver(user, attempt, record, error);
}

static GArray *zeroed_deviations(guint count) {
    return g_array_set_size(g_array_new(FALSE, TRUE, sizeof(GpnpuDeviation)), count);
}

GpnpuValidation *gpnpu_job_validate(const GpnpuJob *job, const GpnpuModel *model,
                                    const GPtrArray *inputs, GError **error) {
    const GpnpuProgram *program = job->program;
    if (!float_model_check(job, model, error))
        return NULL;
    g_autoptr(GpnpuValidation) pooled = g_new0(GpnpuValidation, 1);
    pooled->parts = list_parts(program);
    pooled->outputs = zeroed_deviations(program->outputs->len);
    pooled->tensors = zeroed_deviations(program->tensors->len);
    g_autoptr(GHashTable) tensor_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint index = 0; index < program->tensors->len; index++)
        g_hash_table_insert(tensor_by_name, gpnpu_program_tensor(program, index)->name,
                            gpnpu_program_tensor(program, index));

    GpnpuJob capturing = *job;
    capturing.options.capture_all = true;
    capturing.options.leave_states = false;
    Validator validator = {.list = {.job = &capturing, .inputs = inputs},
                           .model = model,
                           .tensor_by_name = tensor_by_name,
                           .pooled = pooled};
    Steps steps = {.stage = "validate",
                   .total = inputs->len,
                   .rows = true,
                   .windows = !job->first_window_only,
                   .next = runner_list_next,
                   .examine = examine,
                   .deliver = deliver,
                   .user = &validator};
    bool finished = runner_run(&capturing, &steps, error);
    g_clear_pointer(&validator.previous, g_ptr_array_unref);
    judge_parts(pooled->parts, program);
    return finished ? g_steal_pointer(&pooled) : NULL;
}
