/* A program has a fixed shape, so a model with a free axis needs one for each length.
 *
 * Calibration happens once, at the median length of its inputs, and every other length is quantised
 * like that one. Only where that fails, as when a sum grows with the length and saturates, is a
 * length calibrated for itself. Generating a program takes as long as several runs of it. So the
 * inputs are read twice: first for their lengths, and then in groups of one length, a group to a
 * worker. */
#include "programs/jobs/studies/lengths.h"

#include "programs/jobs/float_model.h"
#include "programs/jobs/queue.h"
#include "programs/jobs/studies/study.h"

/* A group's runs wait in memory for their turn, and a longer one would keep other workers idle. */
enum { MOST_IN_GROUP = 64 };

/* An input whose length is known, and whose run is still to come. */
typedef struct {
    int64_t position;
    GpnpuInput *input;
    void *extra;
    GError *error;
    char *shapes; /* as text; NULL with an error */
} Pending;

typedef struct {
    GpnpuModel *model;
    GpnpuProgram *program;
    GError *error;   /* of making those */
    GPtrArray *runs; /* that the attempts have views of */
    guint count;
    Attempt attempts[];
} Group;

typedef struct {
    const Lengths *lengths;
    const GpnpuJob *job;
    const Steps *steps;
    Reader *reader;
    GPtrArray *pending;
    guint taken;
    Queue queue;
} Grouper;

void lengths_clear(Lengths *lengths) {
    g_clear_pointer(&lengths->program, gpnpu_program_free);
    g_clear_pointer(&lengths->quantised, gpnpu_quantised_free);
    g_clear_pointer(&lengths->model, gpnpu_model_free);
    g_clear_pointer(&lengths->inputs, g_array_unref);
}

static bool read_whole(const Reader *reader, const GpnpuInput *input, bool rows, Reading *reading,
                       GError **error) {
    g_auto(Cursor) cursor = {.reader = reader, .input = input, .rows = rows};
    return cursor_next(&cursor, reading, error);
}

static int compare_sizes(const void *first, const void *second) {
    int64_t difference = gpnpu_shape_elements(first) - gpnpu_shape_elements(second);
    return (difference > 0) - (difference < 0);
}

/* Of the first input. A calibration input that is no good fails later, when all are read again. */
static bool find_median_shape(const Reader *reader, const GPtrArray *inputs, GpnpuShape *median) {
    g_autoptr(GArray) shapes = g_array_new(FALSE, FALSE, sizeof(GpnpuShape));
    for (guint i = 0; inputs && reader->port_count && i < inputs->len; i++) {
        g_auto(Reading) reading = {0};
        if (!cursor_passes_over(reader, inputs->pdata[i]) &&
            read_whole(reader, inputs->pdata[i], true, &reading, NULL))
            g_array_append_val(shapes, ((GpnpuTensor *)reading.tensors->pdata[0])->shape);
    }
    g_array_sort(shapes, compare_sizes);
    if (shapes->len)
        *median = g_array_index(shapes, GpnpuShape, shapes->len / 2);
    return shapes->len > 0;
}

static GpnpuModel *load_for_calibration(const Lengths *lengths, GPtrArray **calibration,
                                        GError **error) {
    GpnpuModelSource source = lengths->given->source;
    g_autoptr(GArray) shapes = g_array_new(FALSE, FALSE, sizeof(GpnpuNamedShape));
    g_array_append_vals(shapes, source.load.shapes, (guint)source.load.shape_count);
    g_autoptr(Reader) reader = reader_for_model(lengths->inputs, &source, error);
    if (!reader)
        return NULL;
    GpnpuNamedShape median = {0};
    if (reader->port_count && reader_shape_is_free(&reader->ports[0].shape) &&
        find_median_shape(reader, source.calibration, &median.shape))
        g_array_append_val(shapes, median);
    source.load.shapes = (GpnpuNamedShape *)(void *)shapes->data;
    source.load.shape_count = (int)shapes->len;
    return gpnpu_source_load(&source, calibration, error);
}

static GpnpuProgram *generate(const Lengths *lengths, const GpnpuJob *job,
                              const GpnpuQuantised *quantised, const GpnpuCompileOptions *options,
                              GError **error) {
    GpnpuMachine machine = job->machine ? *job->machine : gpnpu_machine_default();
    return gpnpu_source_generate(&lengths->given->source, quantised, &machine, options, error);
}

bool lengths_prepare(Lengths *lengths, const GpnpuJob *job, const GpnpuModelEvaluation *given,
                     GError **error) {
    lengths->given = given;
    lengths->inputs = gpnpu_source_inputs(&given->source, error);
    if (!lengths->inputs)
        return false;
    for (guint i = 0; i < lengths->inputs->len; i++)
        lengths->has_free_axis |=
            reader_shape_is_free(&g_array_index(lengths->inputs, GpnpuNamedShape, i).shape);

    const GPtrArray *inputs = given->source.calibration;
    lengths->has_clips = inputs && inputs->len > 0;
    for (guint i = 0; inputs && i < inputs->len; i++)
        lengths->has_clips &= listing_kind(((GpnpuInput *)inputs->pdata[i])->name) == LISTING_AUDIO;

    g_autoptr(GPtrArray) calibration = NULL;
    lengths->model = load_for_calibration(lengths, &calibration, error);
    GpnpuCompileOptions options = given->options;
    options.calibration = calibration;
    if (lengths->model)
        lengths->quantised = gpnpu_source_quantise(&given->source, lengths->model, &options, error);
    if (lengths->quantised)
        lengths->program = generate(lengths, job, lengths->quantised, &options, error);
    return lengths->program != NULL;
}

static void free_pending(void *item) {
    Pending *pending = item;
    gpnpu_input_free(pending->input);
    g_free(pending->extra);
    g_clear_error(&pending->error);
    g_free(pending->shapes);
    g_free(pending);
}

static void *next_to_measure(void *user) {
    Grouper *grouper = user;
    Attempt attempt = {0};
    if (!grouper->steps->next(grouper->steps->user, &attempt))
        return NULL;
    Pending *pending = g_new(Pending, 1);
    *pending = (Pending){attempt.position, attempt.input, attempt.extra, attempt.error, NULL};
    return pending;
}

static void measure(void *user, const QueueWorker *worker G_GNUC_UNUSED, void *item) {
    const Grouper *grouper = user;
    Pending *pending = item;
    g_auto(Reading) reading = {0};
    if (pending->error ||
        !read_whole(grouper->reader, pending->input, false, &reading, &pending->error))
        return;
    GString *shapes = g_string_new(NULL);
    for (guint port = 0; port < reading.tensors->len; port++) {
        g_autofree char *text =
            gpnpu_shape_text(&((GpnpuTensor *)reading.tensors->pdata[port])->shape);
        g_string_append_printf(shapes, "%s%s", port ? ", " : "", text);
    }
    pending->shapes = g_string_free(shapes, FALSE);
}

/* The queue frees the item, so what it holds moves to a copy. */
static bool keep_measured(void *user, void *item, GError **error G_GNUC_UNUSED) {
    Grouper *grouper = user;
    g_ptr_array_add(grouper->pending, g_memdup2(item, sizeof(Pending)));
    *(Pending *)item = (Pending){0};
    grouper->queue.done++;
    return true;
}

static int compare_pending(const void *first, const void *second) {
    return g_strcmp0((*(Pending *const *)first)->shapes, (*(Pending *const *)second)->shapes);
}

static void free_group(void *item) {
    Group *group = item;
    for (Attempt *attempt = group->attempts; attempt < group->attempts + group->count; attempt++) {
        gpnpu_input_free(attempt->input);
        g_free(attempt->extra);
        g_clear_error(&attempt->error);
        reading_clear(&attempt->reading);
        g_clear_pointer(&attempt->reference, g_ptr_array_unref);
    }
    g_ptr_array_unref(group->runs);
    g_clear_error(&group->error);
    g_clear_pointer(&group->program, gpnpu_program_free);
    g_free(group);
}

static void *next_group(void *user) {
    Grouper *grouper = user;
    guint left = grouper->pending->len - grouper->taken, count = 0;
    if (!left)
        return NULL;
    Pending **members = (Pending **)grouper->pending->pdata + grouper->taken;
    while (count < MIN(left, MOST_IN_GROUP) && compare_pending(members, members + count) == 0)
        count++;
    Group *group = g_malloc0(sizeof *group + count * sizeof *group->attempts);
    group->runs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_run_free);
    group->count = count;
    for (guint i = 0; i < count; i++)
        group->attempts[i] = (Attempt){.position = members[i]->position,
                                       .input = g_steal_pointer(&members[i]->input),
                                       .extra = g_steal_pointer(&members[i]->extra),
                                       .error = g_steal_pointer(&members[i]->error),
                                       .window = {.is_last = true},
                                       .row = -1,
                                       .ends_input = true};
    grouper->taken += count;
    return group;
}

static void compile_group(const Grouper *grouper, const GpnpuObserver *observer, Group *group,
                          bool calibrates) {
    const Lengths *lengths = grouper->lengths;
    GpnpuModelSource source = lengths->given->source;
    GpnpuCompileOptions options = lengths->given->options;
    source.load.observer = options.observer = observer;
    g_autoptr(GPtrArray) calibration =
        calibrates ? gpnpu_source_read(&source, gpnpu_model_inputs(group->model), &group->error)
                   : NULL;
    options.calibration = calibration;
    options.like = calibrates ? NULL : lengths->quantised;
    g_autoptr(GpnpuQuantised) quantised =
        group->error ? NULL : gpnpu_source_quantise(&source, group->model, &options, &group->error);
    g_clear_pointer(&group->program, gpnpu_program_free);
    if (quantised)
        group->program = generate(lengths, grouper->job, quantised, &options, &group->error);
}

/* Returns whether there is a program, and no input saturated it. */
static bool simulate_group(const Grouper *grouper, const QueueWorker *worker, Group *group) {
    g_autoptr(GpnpuSimulator) simulator =
        group->error ? NULL : gpnpu_simulator_new(group->program, NULL, &group->error);
    bool saturated = false;
    for (Attempt *attempt = group->attempts; simulator && attempt < group->attempts + group->count;
         attempt++) {
        if (attempt->error)
            continue;
        GpnpuRun *run =
            study_simulate(grouper->job, worker, group->program, simulator,
                           attempt->reading.tensors, &attempt->host_seconds, &attempt->error);
        g_prefix_error(&attempt->error, "%s: ", attempt->input->name);
        if (run) {
            g_ptr_array_add(group->runs, run);
            attempt->run = runner_view(group->program, run, 0);
            saturated |= run->saturated;
        }
    }
    return simulator && !saturated;
}

/* Reads the inputs, and loads the model for the first that is good. */
static void read_group(const Grouper *grouper, const GpnpuObserver *observer, Group *group) {
    const GpnpuModelSource *source = &grouper->lengths->given->source;
    for (Attempt *attempt = group->attempts; attempt < group->attempts + group->count; attempt++) {
        if (attempt->error ||
            !read_whole(grouper->reader, attempt->input, false, &attempt->reading,
                        &attempt->error) ||
            group->model || group->error)
            continue;
        GpnpuLoadOptions load = source->load;
        load.example = (GpnpuTensor *const *)attempt->reading.tensors->pdata;
        load.example_count = (int)attempt->reading.tensors->len;
        load.observer = observer;
        group->model = gpnpu_model_load(source->path, &load, &group->error);
    }
}

static void finish_attempt(const Grouper *grouper, const Group *group, Attempt *attempt) {
    if (!attempt->error && group->error)
        g_propagate_prefixed_error(&attempt->error, g_error_copy(group->error),
                                   "%s: ", attempt->input->name);
    if (!attempt->error)
        grouper->steps->examine(grouper->steps->user, grouper->reader, attempt);
    if (!attempt->error && grouper->lengths->given->compares)
        float_model_run(group->model, group->program, attempt, NULL, NULL);
    g_clear_pointer(&attempt->reading.tensors, g_ptr_array_unref);
}

static void run_group(void *user, const QueueWorker *worker, void *item) {
    const Grouper *grouper = user;
    Group *group = item;
    read_group(grouper, worker->observer, group);
    if (group->model)
        compile_group(grouper, worker->observer, group, false);
    if (group->model && !simulate_group(grouper, worker, group) && grouper->lengths->has_clips &&
        !g_error_matches(group->error, GPNPU_ERROR, GPNPU_ERROR_CANCELLED)) {
        g_clear_error(&group->error);
        compile_group(grouper, worker->observer, group, true);
        simulate_group(grouper, worker, group);
    }
    for (guint i = 0; i < group->count; i++)
        finish_attempt(grouper, group, &group->attempts[i]);
    g_clear_pointer(&group->model, gpnpu_model_free);
}

static bool deliver_group(void *user, void *item, GError **error) {
    Grouper *grouper = user;
    const Group *group = item;
    GpnpuJob job = *grouper->job;
    job.program = group->program;
    g_autofree char *hash = group->program ? gpnpu_program_hash(group->program) : NULL;
    for (guint i = 0; i < group->count; i++, grouper->queue.done++) {
        const Attempt *attempt = &group->attempts[i];
        if (g_error_matches(attempt->error, GPNPU_ERROR, GPNPU_ERROR_CANCELLED))
            return gpnpu_fail(error, GPNPU_ERROR_CANCELLED, "%s", attempt->error->message);
        if (!runner_deliver(&job, grouper->steps, grouper->reader, hash, attempt, error))
            return false;
    }
    return true;
}

bool lengths_run(const Lengths *lengths, const GpnpuJob *job, const Steps *steps, GError **error) {
    g_autoptr(Reader) reader = reader_for_model(lengths->inputs, &lengths->given->source, error);
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(free_pending);
    Grouper grouper = {lengths, job, steps, reader, pending, 0, {0}};
    grouper.queue = (Queue){.threads = queue_threads(job->threads, steps->total),
                            .next = next_to_measure,
                            .work = measure,
                            .deliver = keep_measured,
                            .free_item = free_pending,
                            .user = &grouper,
                            .observer = job->observer,
                            .stage = "find lengths",
                            .total = steps->total};
    if (!reader || !queue_run(&grouper.queue, error))
        return false;
    g_ptr_array_sort(pending, compare_pending);
    grouper.queue.next = next_group;
    grouper.queue.work = run_group;
    grouper.queue.deliver = deliver_group;
    grouper.queue.free_item = free_group;
    grouper.queue.stage = steps->stage;
    grouper.queue.done = 0;
    return queue_run(&grouper.queue, error);
}
