/* Runs inputs through the simulator, on threads, and reports them in order.
 *
 * The unit of work is a batch: the inputs of one simulation. That is one input, except where a
 * program gives each core its own. A worker reads and simulates the batch on a simulator that it
 * keeps; the caller's thread then passes on warnings and results. Whatever goes wrong with one
 * input stays in its Attempt, and the others go on.
 *
 * A file that may give many runs is read on the caller's thread instead, a run at a time. So the
 * windows of one long clip keep every worker busy, and only those in flight are in memory. */
#include "programs/jobs/runner.h"

#include "programs/jobs/queue.h"

#include <inttypes.h>

enum { MOST_HELD_TEXT_BYTES = 16 << 20 };

typedef struct {
    GpnpuRun *run;
    GPtrArray *lone_runs; /* of each input by itself, where the batch saturated; or NULL */
    GString *printed;     /* held back until its turn, or NULL */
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
    Attempt current;       /* the input that `cursor` is going through, if it has one */
    Cursor cursor;
    Batch *first;           /* read ahead, to see how many threads are of use */
    GpnpuRun *previous;     /* in a chain of feeds or a stream, the run before */
    int64_t attempts;       /* so far */
    GpnpuInput *last_input; /* of a job that has a number of steps */
    int64_t last_position;
} Runner;

const char *runner_program_name(const GpnpuJob *job) {
    return job->program_name ? job->program_name : "the program";
}

bool runner_check_calibrated(const GpnpuJob *job, GError **error) {
    return !job->program->uncalibrated ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "%s was compiled without calibration, so it gives cycles alone; compile it "
                      "with --calibrate",
                      runner_program_name(job));
}

char *gpnpu_saturation_advice(const GpnpuRun *run) {
    const GpnpuSaturation *worst = run->saturations;
    return g_strdup_printf("%s '%s' saturated in %" PRId64
                           " value%s, so the outputs cannot be trusted; "
                           "if this input is one that the model is meant for, compile again with "
                           "others like it in --calibrate",
                           worst->region < 0 ? "input" : "tensor", worst->tensor, worst->count,
                           worst->count == 1 ? "" : "s");
}

GpnpuRunRecord runner_record(const GpnpuJob *job) {
    static const char *const engines[] = {[GPNPU_ENGINE_FAST] = "fast",
                                          [GPNPU_ENGINE_STEPPING] = "stepping",
                                          [GPNPU_ENGINE_RTL] = "rtl"};
    return (GpnpuRunRecord){.program = job->program,
                            .engine = engines[job->options.engine],
                            .technology = job->technology,
                            .program_name = job->program_name,
                            .machine = job->machine || !job->program ? job->machine
                                                                     : &job->program->machine};
}

int runner_batch_size(const GpnpuProgram *program) {
    return program->core_mode == GPNPU_CORES_BATCH ? gpnpu_machine_cores(&program->machine) : 1;
}

GpnpuRun runner_view(const GpnpuProgram *program, const GpnpuRun *run, int index) {
    GpnpuRun view = *run;
    view.output_count = (int)program->outputs->len;
    if (program->uncalibrated) {
        view.output_count = view.capture_count = view.saturation_count = 0;
        view.saturated = false;
    }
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
        g_free(attempt->findings);
        if (attempt->ends_input)
            g_free(attempt->extra);
    }
    g_clear_pointer(&batch->lone_runs, g_ptr_array_unref);
    g_clear_pointer(&batch->run, gpnpu_run_free);
    if (batch->printed)
        g_string_free(batch->printed, TRUE);
    g_free(batch);
}

/* Whether each run needs the one before to have ended. */
static bool is_sequence(const Reader *reader) {
    return reader->chained || reader->is_stream;
}

static Cursor open_cursor(const Runner *runner, const GpnpuInput *input) {
    return (Cursor){.reader = runner->reader,
                    .input = input,
                    .rows = runner->steps->rows,
                    .windows = runner->steps->windows};
}

static bool next_input(const Runner *runner, Attempt *attempt) {
    for (;;) {
        *attempt = (Attempt){.window.is_last = true, .row = -1, .ends_input = true};
        if (!runner->steps->next(runner->steps->user, attempt))
            return false;
        if (!cursor_passes_over(runner->reader, attempt->input))
            return true;
        gpnpu_input_free(attempt->input);
        g_free(attempt->extra);
    }
}

static void close_cursor(Runner *runner) {
    cursor_clear(&runner->cursor);
    gpnpu_input_free(runner->current.input);
    runner->current = (Attempt){0};
}

static bool read_attempt(Runner *runner, Attempt *attempt) {
    Cursor *cursor = &runner->cursor;
    if (!runner->current.input) {
        if (!next_input(runner, attempt))
            return false;
        *cursor = open_cursor(runner, attempt->input);
        attempt->is_own_stream =
            runner->reader->is_stream && runner->reader->chained && cursor_is_clip(cursor);
        if (attempt->error || !cursor_may_divide(cursor))
            return true;
        runner->current = *attempt;
    }
    *attempt = runner->current;
    cursor_next(cursor, &attempt->reading, &attempt->error);
    attempt->input = gpnpu_input_new(cursor->name, NULL);
    attempt->window = cursor->window;
    attempt->row = cursor->row;
    attempt->ends_input = cursor->finished;
    if (cursor->finished)
        close_cursor(runner);
    return true;
}

/* A step beyond the inputs goes under the name of the last. */
static void make_further_step(const Runner *runner, Attempt *attempt) {
    g_autoptr(GPtrArray) no_tensors = g_ptr_array_new();
    *attempt = (Attempt){.position = runner->last_position,
                         .input = gpnpu_input_new(runner->last_input->name, no_tensors),
                         .window.is_last = true,
                         .row = runner->attempts};
    const ReaderPort *needy = reader_needy_port(runner->reader);
    if (needy)
        gpnpu_fail(&attempt->error, GPNPU_ERROR_INPUT,
                   "step %" PRId64 " has nothing for input '%s', since the inputs have ended",
                   runner->attempts, needy->name);
}

static bool next_attempt(Runner *runner, Attempt *attempt) {
    if (!runner->job->steps)
        return read_attempt(runner, attempt);
    if (runner->attempts == runner->job->steps)
        return false;
    if (read_attempt(runner, attempt)) {
        gpnpu_input_free(runner->last_input);
        runner->last_input = gpnpu_input_new(attempt->input->name, NULL);
        runner->last_position = attempt->position;
    } else if (runner->last_input) {
        make_further_step(runner, attempt);
        if (attempt->error)
            runner->attempts = runner->job->steps - 1;
    } else {
        return false;
    }
    attempt->window.is_last |= ++runner->attempts == runner->job->steps;
    return true;
}

static void *next_batch(void *user) {
    Runner *runner = user;
    if (runner->first)
        return g_steal_pointer(&runner->first);
    int size = runner->reader->chained ? 1 : runner_batch_size(runner->job->program);
    g_autofree Batch *batch = g_malloc0(sizeof(Batch) + (size_t)size * sizeof(Attempt));
    while (batch->count < size && next_attempt(runner, &batch->attempts[batch->count]))
        batch->count++;
    return batch->count ? g_steal_pointer(&batch) : NULL;
}

void runner_feed_back(const Reader *reader, GpnpuTensor *const *outputs, GPtrArray *inputs) {
    for (int port = 0; port < reader->port_count; port++) {
        if (reader->ports[port].fed_by < 0 || !outputs[reader->ports[port].fed_by])
            continue;
        const GpnpuTensor *output = outputs[reader->ports[port].fed_by];
        GpnpuTensor *input = inputs->pdata[port];
        size_t elements = (size_t)gpnpu_shape_elements(&input->shape);
        memcpy(input->data, output->data, elements * sizeof(float));
        g_free(input->integers);
        input->integers = g_memdup2(output->integers, elements * sizeof(int32_t));
    }
}

static bool follows(const Runner *runner, const Attempt *attempt) {
    if (attempt->is_own_stream)
        return attempt->window.index > 0;
    GpnpuSimulator *own = runner->job->simulator;
    return runner->previous || (own && gpnpu_simulator_steps(own) > 0);
}

/* Reads what is still unread, and returns an attempt that is good, if there is one. */
static const Attempt *read_batch(const Runner *runner, Batch *batch) {
    const Attempt *good = NULL;
    for (Attempt *attempt = batch->attempts; attempt < batch->attempts + batch->count; attempt++) {
        g_auto(Cursor) cursor = {.reader = runner->reader, .input = attempt->input};
        if (attempt->error || (!attempt->reading.tensors &&
                               !cursor_next(&cursor, &attempt->reading, &attempt->error)))
            continue;
        attempt->follows = follows(runner, attempt);
        if (attempt->follows && runner->previous)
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
    options.warm =
        runner->reader->is_stream && spare->follows && gpnpu_simulator_steps(simulator) > 0;
    if (options.print && runner->queue.threads > 1) {
        options.print = hold_text;
        options.user = batch;
    }
    if (job->simulate)
        return job->simulate(job->user, simulator, inputs, (int)tensors->len, &options, error);
    return gpnpu_simulator_run(simulator, inputs, (int)tensors->len, &options, error);
}

/* A run counts the saturation of all its cores together. To blame only the inputs that caused it,
 * each runs again by itself. */
static void attribute_saturation(const Runner *runner, const QueueWorker *worker, Batch *batch,
                                 Attempt *attempt) {
    const GPtrArray *tensors = attempt->reading.tensors;
    GpnpuRunOptions options = {.backend = runner->job->options.backend,
                               .cycle_limit = runner->job->options.cycle_limit,
                               .observer = worker->observer};
    GpnpuRun *alone = gpnpu_simulator_run(runner->simulators->pdata[worker->index],
                                          (const GpnpuTensor *const *)tensors->pdata,
                                          (int)tensors->len, &options, NULL);
    if (!alone)
        return;
    if (!batch->lone_runs)
        batch->lone_runs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_run_free);
    g_ptr_array_add(batch->lone_runs, alone);
    attempt->run.clipped_inputs = alone->clipped_inputs;
    attempt->run.saturation_count = alone->saturation_count;
    attempt->run.saturations = alone->saturations;
    attempt->run.saturated = alone->saturated;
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
        if (attempt->run.saturated && runner_batch_size(runner->job->program) > 1)
            attribute_saturation(runner, worker, batch, attempt);
        if (runner->steps->examine)
            runner->steps->examine(runner->steps->user, runner->reader, attempt);
    }
}

bool runner_deliver(const GpnpuJob *job, const Steps *steps, Reader *reader,
                    const char *program_hash, const Attempt *attempt, GError **error) {
    const char *name = attempt->input->name;
    bool is_last = job->simulator && attempt->position + 1 == steps->total;
    if (attempt->error && reader->chained && !is_last &&
        !(attempt->is_own_stream && attempt->ends_input))
        return gpnpu_fail(error, attempt->error->code, "%s; the runs after it need its outputs",
                          attempt->error->message);
    if (!attempt->error)
        reader_tell(reader, name, &attempt->reading, job->observer);
    GpnpuRunRecord record = runner_record(job);
    record.program_hash = program_hash;
    record.input = name;
    record.run = attempt->error ? NULL : &attempt->run;
    record.host_seconds = attempt->host_seconds;
    record.window = attempt->window.index;
    record.start_seconds = attempt->window.start_seconds;
    if (!steps->deliver(steps->user, attempt, record.run ? &record : NULL, error))
        return false;
    GpnpuResult result = {.position = attempt->position,
                          .input = name,
                          .error = attempt->error,
                          .run = record.run,
                          .host_seconds = attempt->host_seconds,
                          .reference = attempt->reference,
                          .window = attempt->window,
                          .row = attempt->row};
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
    for (int index = 0; index < batch->count; index++) {
        if (!runner_deliver(job, runner->steps, runner->reader, runner->program_hash,
                            &batch->attempts[index], error))
            return false;
        runner->queue.done += batch->attempts[index].ends_input;
    }
    if (!is_sequence(runner->reader))
        return true; /* other threads may be looking at `previous` */
    bool ends_stream = batch->attempts[0].is_own_stream && batch->attempts[0].ends_input;
    if (batch->run || ends_stream)
        g_clear_pointer(&runner->previous, gpnpu_run_free);
    if (batch->run && !ends_stream)
        runner->previous = g_steal_pointer(&batch->run);
    return true;
}

static GPtrArray *new_simulators(const GpnpuJob *job, int count, GError **error) {
    g_autoptr(GPtrArray) simulators = g_ptr_array_new_with_free_func(
        job->simulator ? NULL : (GDestroyNotify)gpnpu_simulator_free);
    for (int worker = 0; worker < count; worker++) {
        GpnpuSimulator *simulator = job->simulator
                                        ? job->simulator
                                        : gpnpu_simulator_new(job->program, job->machine, error);
        if (!simulator) {
            g_prefix_error(error, "%s: ", runner_program_name(job));
            return NULL;
        }
        g_ptr_array_add(simulators, simulator);
    }
    return g_steal_pointer(&simulators);
}

static void runner_clear(Runner *runner) {
    g_clear_pointer(&runner->first, free_batch);
    g_free(runner->current.extra);
    close_cursor(runner);
    g_clear_pointer(&runner->previous, gpnpu_run_free);
    g_clear_pointer(&runner->simulators, g_ptr_array_unref);
    g_clear_pointer(&runner->reader, reader_free);
    gpnpu_input_free(runner->last_input);
    g_free(runner->program_hash);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Runner, runner_clear)

bool runner_run(const GpnpuJob *job, const Steps *steps, GError **error) {
    g_auto(Runner) runner = {.job = job, .steps = steps, .reader = reader_for_job(job, error)};
    if (!runner.reader)
        return false;
    runner.first = next_batch(&runner);
    bool alone =
        is_sequence(runner.reader) || job->simulator || job->simulate || job->options.trace;
    int64_t most_runs = runner.current.input ? INT64_MAX : steps->total;
    int threads = alone ? 1 : queue_threads(job->threads, most_runs);
    runner.simulators = new_simulators(job, threads, error);
    if (!runner.simulators)
        return false;
    if (job->program->uncalibrated)
        gpnpu_observer_warn(
            job->observer,
            "the program was compiled without calibration, so it gives cycles alone");

    runner.program_hash = job->profile ? gpnpu_program_hash(job->program) : NULL;
    runner.queue = (Queue){.threads = threads,
                           .next = next_batch,
                           .work = run_batch,
                           .deliver = deliver_batch,
                           .free_item = free_batch,
                           .user = &runner,
                           .observer = job->observer,
                           .stage = steps->stage,
                           .total = steps->total};
    return queue_run(&runner.queue, error);
}

bool runner_list_next(void *user, Attempt *attempt) {
    RunnerList *list = user;
    if (list->taken == list->inputs->len)
        return false;
    const GpnpuInput *input = list->inputs->pdata[list->taken];
    attempt->position = list->taken++;
    attempt->input = gpnpu_input_new(input->name, input->tensors);
    attempt->input->incidental = input->incidental;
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
                   .rows = true,
                   .windows = !job->first_window_only,
                   .next = runner_list_next,
                   .deliver = runner_list_deliver,
                   .user = &list};
    return runner_run(job, &steps, error);
}
