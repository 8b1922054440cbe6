/* Loads a program's float model, and runs it on an attempt's inputs.
 *
 * A program keeps no copy of its model, so the user names one. It is the right one if its inputs,
 * outputs and digest are the program's. The inputs are compared before the import, which would
 * otherwise complain of shapes that the user never gave. */
#include "programs/jobs/float_model.h"

#include "programs/jobs/tensors.h"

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

/* A free axis fits any extent, and an input that declares no axes may have left them all open. */
static bool input_fits(const GpnpuNamedShape *input, const GpnpuPort *port) {
    const GpnpuShape *shape = &input->shape;
    bool fits = shape->rank == 0 || shape->rank == port->shape.rank;
    for (int axis = 0; fits && axis < shape->rank; axis++)
        fits = shape->extents[axis] < 0 || shape->extents[axis] == port->shape.extents[axis];
    return fits && g_str_equal(input->name, port->name);
}

/* Appends "'x' (1x?)" to a list. */
static void append_port(GString *list, const char *name, const GpnpuShape *shape) {
    g_autoptr(GString) extents = g_string_new("");
    g_autofree char *text = gpnpu_shape_text(shape);
    g_string_replace(g_string_assign(extents, text), "-1", "?", 0);
    g_string_append_printf(list, "%s'%s' (%s)", list->len ? ", " : "", name, extents->str);
}

/* `named` are the model's GpnpuNamedShapes, and `ports` the program's GpnpuPorts. */
static bool refuse(const GpnpuJob *job, const char *verb, const GArray *named, const GArray *ports,
                   GError **error) {
    g_autoptr(GString) theirs = g_string_new(named->len ? "" : "nothing");
    g_autoptr(GString) ours = g_string_new(ports->len ? "" : "nothing");
    for (guint index = 0; index < named->len; index++) {
        const GpnpuNamedShape *port = &g_array_index(named, GpnpuNamedShape, index);
        append_port(theirs, port->name, &port->shape);
    }
    for (guint index = 0; index < ports->len; index++) {
        const GpnpuPort *port = &g_array_index(ports, GpnpuPort, index);
        append_port(ours, port->name, &port->shape);
    }
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "not the model that %s was compiled from: it %s %s, but the program %s %s",
                      runner_program_name(job), verb, theirs->str, verb, ours->str);
}

static bool check_inputs(const GpnpuJob *job, const GArray *inputs, GError **error) {
    bool fit = inputs->len == job->program->inputs->len;
    for (guint index = 0; fit && index < inputs->len; index++)
        fit = input_fits(&g_array_index(inputs, GpnpuNamedShape, index),
                         gpnpu_program_input(job->program, index));
    return fit || refuse(job, "takes", inputs, job->program->inputs, error);
}

bool float_model_check(const GpnpuJob *job, const GpnpuModel *model, GError **error) {
    const GpnpuProgram *program = job->program;
    if (!runner_check_calibrated(job, error))
        return false;
    const GArray *inputs = gpnpu_model_inputs(model);
    bool same = inputs->len == program->inputs->len;
    for (guint index = 0; same && index < inputs->len; index++)
        same = gpnpu_shape_equal(&g_array_index(inputs, GpnpuNamedShape, index).shape,
                                 &gpnpu_program_input(program, index)->shape);
    if (!same)
        return refuse(job, "takes", inputs, program->inputs, error);
    for (guint index = 0; index < program->outputs->len; index++)
        if (find_output(model, gpnpu_program_output(program, index)) < 0)
            return refuse(job, "gives", gpnpu_model_outputs(model), program->outputs, error);
    const char *digest = gpnpu_model_digest(model);
    return !digest || !program->model_digest || g_str_equal(digest, program->model_digest) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "not the model that %s was compiled from: it has other weights or operators",
                      runner_program_name(job));
}

static GpnpuModel *load_at_program_shapes(const GpnpuJob *job, const char *path,
                                          const GPtrArray *inputs, const char *const *kernel_files,
                                          GError **error) {
    g_autoptr(Reader) reader = reader_for_job(job, error);
    if (!reader)
        return NULL;
    g_autofree GpnpuNamedShape *shapes = g_new(GpnpuNamedShape, reader->port_count + 1);
    int shape_count = 0;
    for (int index = 0; index < reader->port_count; index++) {
        const GpnpuPort *port = gpnpu_program_input(job->program, index);
        if (!job->program->context || !gpnpu_program_feed_to(job->program, index))
            shapes[shape_count++] = (GpnpuNamedShape){.name = port->name, .shape = port->shape};
    }
    GpnpuLoadOptions options = {.shapes = shapes,
                                .shape_count = shape_count,
                                .context = job->program->context,
                                .kernel_files = kernel_files,
                                .program = job->program};
    g_auto(Reading) example = {0};
    for (guint index = 0; inputs && index < inputs->len && !options.example; index++) {
        reading_clear(&example);
        g_auto(Cursor) cursor = {.reader = reader, .input = inputs->pdata[index], .rows = true};
        if (cursor_next(&cursor, &example, NULL)) {
            options.example = (GpnpuTensor *const *)example.tensors->pdata;
            options.example_count = reader->port_count;
        }
    }
    return gpnpu_model_load(path, &options, error);
}

GpnpuModel *gpnpu_job_load_model(const GpnpuJob *job, const char *path, const GPtrArray *inputs,
                                 const char *const *kernel_files, GError **error) {
    if (!runner_check_calibrated(job, error) || !source_check_is_model(path, error))
        return NULL;
    g_autoptr(GArray) declared = gpnpu_model_declared_inputs(path, error);
    if (!declared)
        return NULL;
    if (job->program->context || check_inputs(job, declared, error)) {
        g_autoptr(GpnpuModel) model =
            load_at_program_shapes(job, path, inputs, kernel_files, error);
        if (!model || float_model_check(job, model, error))
            return g_steal_pointer(&model);
    }
    g_prefix_error(error, "%s: ", path);
    return NULL;
}

void float_model_run(const GpnpuModel *model, const GpnpuProgram *program, Attempt *attempt,
                     GpnpuTensorVisitor visit, void *user) {
    GpnpuTensor *const *inputs = (GpnpuTensor *const *)attempt->reading.tensors->pdata;
    g_autoptr(GPtrArray) outputs =
        visit ? gpnpu_model_trace(model, inputs, visit, user, &attempt->error)
              : gpnpu_model_run(model, inputs, &attempt->error);
    g_autoptr(GPtrArray) reference = tensor_array_new();
    for (guint index = 0; !attempt->error && index < program->outputs->len; index++) {
        int match = find_output(model, gpnpu_program_output(program, index));
        g_ptr_array_add(reference, tensor_try_copy(outputs->pdata[match], &attempt->error));
    }
    if (attempt->error)
        g_prefix_error(&attempt->error, "%s: ", attempt->input->name);
    else
        attempt->reference = g_steal_pointer(&reference);
}
