/* Runs inputs through the simulator, on threads, and reports them in order.
 *
 * The unit of work is a batch: the inputs of one simulation. That is one input, except where a
 * program gives each core its own. A worker reads and simulates the batch on a simulator that it
 * keeps; the caller's thread then passes on warnings and results. Whatever goes wrong with one
 * input stays in its Attempt, and the others go on. */
#include "programs/jobs/runner.h"

#include "programs/jobs/queue.h"

enum { MOST_HELD_TEXT_BYTES = 16 << 20 };

typedef struct {
    GpnpuRun *run;
    GString *printed; /* held back until its turn, or NULL */
    int count;
    Attempt attempts[];
} Batch;

typedef struct {
    const GpnpuJob *job;
    const Steps *steps;
    Queue queue;
    Reader *reader;
    GPtrArray *simulators; /* one for each worker */
    char *program_hash;    /* where there is a profile */
    bool chained;
    GpnpuRun *previous; /* in a chain of feeds, the run before */
} Runner;

const char *runner_program_name(const GpnpuJob *job) {
    return job->program_name ? job->program_name : "the program";
}

int runner_batch_size(const GpnpuProgram *program) {
    return program->core_mode == GPNPU_CORES_BATCH ? gpnpu_machine_cores(&program->machine) : 1;
}

GpnpuRun runner_view(const GpnpuProgram *program, const GpnpuRun *run, int index) {
    GpnpuRun view = *run;
    view.output_count = (int)program->outputs->len;
    if (index > 0 && view.output_count > 0)
        view.outputs += (ptrdiff_t)index * view.output_count;
    if (index > 0)
        view.capture_count = 0; /* the captures are the first core's */
    return view;
}

double runner_seconds_since(int64_t monotonic_microseconds) {
    return (double)(g_get_monotonic_time() - monotonic_microseconds) / G_USEC_PER_SEC;
}

static void free_batch(void *item) {
    Batch *batch = item;
    for (Attempt *attempt = batch->attempts; attempt < batch->attempts + batch->count; attempt++) {
        gpnpu_input_free(attempt->input);
        g_clear_error(&attempt->error);
        reading_clear(&attempt->reading);
        g_clear_pointer(&attempt->reference, g_ptr_array_unref);
        g_free(attempt->extra);
    }
    g_clear_pointer(&batch->run, gpnpu_run_free);
    if (batch->printed)
        g_string_free(batch->printed, TRUE);
    g_free(batch);
}

static void *next_batch(void *user) {
    Runner *runner = user;
    const Steps *steps = runner->steps;
    int size = runner->chained ? 1 : runner_batch_size(runner->job->program);
    g_autofree Batch *batch = g_malloc0(sizeof(Batch) + (size_t)size * sizeof(Attempt));
    while (batch->count < size && steps->next(steps->user, &batch->attempts[batch->count]))
        batch->count++;
    return batch->count ? g_steal_pointer(&batch) : NULL;
}

void runner_feed_back(const Reader *reader, GpnpuTensor *const *outputs, GPtrArray *inputs) {
    for (int port = 0; port < reader->port_count; port++) {
        GpnpuTensor *input = inputs->pdata[port];
        if (reader->ports[port].fed_by >= 0)
            memcpy(input->data, outputs[reader->ports[port].fed_by]->data,
                   (size_t)gpnpu_shape_elements(&input->shape) * sizeof(float));
    }
}

/* Reads the batch, and returns an attempt that is still good, if there is one. */
static const Attempt *read_batch(const Runner *runner, Batch *batch) {
    const Attempt *good = NULL;
    for (Attempt *attempt = batch->attempts; attempt < batch->attempts + batch->count; attempt++) {
        if (attempt->error ||
            !reader_read(runner->reader, attempt->input, &attempt->reading, &attempt->error))
            continue;
        if (runner->previous)
            runner_feed_back(runner->reader, runner->previous->outputs, attempt->reading.tensors);
        good = attempt;
    }
    return good;
}

static void hold_text(void *user, const char *bytes, size_t length) {
    Batch *batch = user;
    if (!batch->printed)
        batch->printed = g_string_new("");
    g_string_append_len(batch->printed, bytes,
                        (gssize)MIN(length, MOST_HELD_TEXT_BYTES - batch->printed->len));
}

/* A core that has no good input of its own repeats `spare`, so the cycles stay the same. */
static GpnpuRun *simulate(const Runner *runner, const QueueWorker *worker, Batch *batch,
                          const Attempt *spare, GError **error) {
    const GpnpuJob *job = runner->job;
    g_autoptr(GPtrArray) tensors = g_ptr_array_new();
    for (int core = 0; core < runner_batch_size(job->program); core++) {
        bool has_own = core < batch->count && !batch->attempts[core].error;
        g_ptr_array_extend(tensors, (has_own ? &batch->attempts[core] : spare)->reading.tensors,
                           NULL, NULL);
    }
    GpnpuSimulator *simulator = runner->simulators->pdata[worker->index];
    const GpnpuTensor *const *inputs = (const GpnpuTensor *const *)tensors->pdata;
    GpnpuRunOptions options = job->options;
    options.observer = worker->observer;
    if (options.print && runner->queue.threads > 1) {
        options.print = hold_text;
        options.user = batch;
    }
    if (job->simulate)
        return job->simulate(job->user, simulator, inputs, (int)tensors->len, &options, error);
    return gpnpu_simulator_run(simulator, inputs, (int)tensors->len, &options, error);
}

static void run_batch(void *user, const QueueWorker *worker, void *item) {
    const Runner *runner = user;
    Batch *batch = item;
    const Attempt *spare = read_batch(runner, batch);
    if (!spare)
        return;
    g_autoptr(GError) fault = NULL;
    int64_t began_microseconds = g_get_monotonic_time();
    batch->run = simulate(runner, worker, batch, spare, &fault);
    double seconds = runner_seconds_since(began_microseconds);

    for (int core = 0; core < batch->count; core++) {
        Attempt *attempt = &batch->attempts[core];
        if (!attempt->error && fault)
            g_propagate_prefixed_error(&attempt->error, g_error_copy(fault),
                                       "%s: ", attempt->input->name);
        if (attempt->error)
            continue;
        attempt->host_seconds = seconds / batch->count;
        attempt->run = runner_view(runner->job->program, batch->run, core);
        if (runner->steps->examine)
            runner->steps->examine(runner->steps->user, runner->reader, attempt);
    }
}

static bool deliver_attempt(Runner *runner, const Attempt *attempt, GError **error) {
    const GpnpuJob *job = runner->job;
    const char *name = attempt->input->name;
    if (attempt->error && runner->chained)
        return gpnpu_fail(error, attempt->error->code, "%s; the runs after it need its outputs",
                          attempt->error->message);
    if (!attempt->error)
        reader_tell(runner->reader, name, &attempt->reading, job->observer);
    GpnpuRunRecord record = {.program = job->program,
                             .program_name = job->program_name,
                             .program_hash = runner->program_hash,
                             .machine = job->machine ? job->machine : &job->program->machine,
                             .input = name,
                             .run = attempt->error ? NULL : &attempt->run,
                             .host_seconds = attempt->host_seconds};
    if (!runner->steps->deliver(runner->steps->user, attempt, record.run ? &record : NULL, error))
        return false;
    GpnpuResult result = {.position = attempt->position,
                          .input = name,
                          .error = attempt->error,
                          .run = record.run,
                          .host_seconds = attempt->host_seconds,
                          .reference = attempt->reference};
    return !job->on_result || job->on_result(job->user, &result, error);
}

static bool deliver_batch(void *user, void *item, GError **error) {
    Runner *runner = user;
    Batch *batch = item;
    const GpnpuJob *job = runner->job;
    if (batch->printed)
        job->options.print(job->options.user, batch->printed->str, batch->printed->len);
    if (batch->printed && batch->printed->len == MOST_HELD_TEXT_BYTES)
        gpnpu_observer_warn(job->observer, "%s: the rest of its text is lost; run it on one thread",
                            batch->attempts[0].input->name);
    for (int index = 0; index < batch->count; index++, runner->queue.done++)
        if (!deliver_attempt(runner, &batch->attempts[index], error))
            return false;
    if (runner->chained) {
        g_clear_pointer(&runner->previous, gpnpu_run_free);
        runner->previous = g_steal_pointer(&batch->run);
    }
    return true;
}

static GPtrArray *new_simulators(const GpnpuJob *job, int count, GError **error) {
    g_autoptr(GPtrArray) simulators =
        g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_simulator_free);
    for (int worker = 0; worker < count; worker++) {
        GpnpuSimulator *simulator = gpnpu_simulator_new(job->program, job->machine, error);
        if (!simulator) {
            g_prefix_error(error, "%s: ", runner_program_name(job));
            return NULL;
        }
        g_ptr_array_add(simulators, simulator);
    }
    return g_steal_pointer(&simulators);
}

bool runner_run(const GpnpuJob *job, const Steps *steps, GError **error) {
    g_autoptr(Reader) reader = reader_for_job(job, error);
    if (!reader)
        return false;
    bool chained = job->feeds && job->feeds[0];
    bool alone = chained || job->simulate || job->options.trace;
    int threads = alone ? 1 : queue_threads(job->threads, steps->total);
    g_autoptr(GPtrArray) simulators = new_simulators(job, threads, error);
    if (!simulators)
        return false;
    if (job->program->uncalibrated)
        gpnpu_observer_warn(job->observer, "the program was compiled without calibration data: its "
                                           "cycles are real, but its outputs mean nothing");

    g_autofree char *program_hash = job->profile ? gpnpu_program_hash(job->program) : NULL;
    Runner runner = {.job = job,
                     .program_hash = program_hash,
                     .steps = steps,
                     .reader = reader,
                     .simulators = simulators,
                     .chained = chained};
    runner.queue = (Queue){.threads = threads,
                           .next = next_batch,
                           .work = run_batch,
                           .deliver = deliver_batch,
                           .free_item = free_batch,
                           .user = &runner,
                           .observer = job->observer,
                           .stage = steps->stage,
                           .total = steps->total};
    bool finished = queue_run(&runner.queue, error);
    g_clear_pointer(&runner.previous, gpnpu_run_free);
    return finished;
}

bool runner_list_next(void *user, Attempt *attempt) {
    RunnerList *list = user;
    if (list->taken == list->inputs->len)
        return false;
    const GpnpuInput *input = list->inputs->pdata[list->taken];
    attempt->position = list->taken++;
    attempt->input = gpnpu_input_new(input->name, input->tensors);
    return true;
}

bool runner_list_deliver(void *user, const Attempt *attempt G_GNUC_UNUSED,
                         const GpnpuRunRecord *record, GError **error) {
    GpnpuProfile *profile = ((RunnerList *)user)->job->profile;
    return !record || !profile || gpnpu_profile_add_run(profile, record, error) != 0;
}

bool gpnpu_job_run(const GpnpuJob *job, const GPtrArray *inputs, GError **error) {
    RunnerList list = {.job = job, .inputs = inputs};
    Steps steps = {.stage = "run",
                   .total = inputs->len,
                   .next = runner_list_next,
                   .deliver = runner_list_deliver,
                   .user = &list};
    return runner_run(job, &steps, error);
}
