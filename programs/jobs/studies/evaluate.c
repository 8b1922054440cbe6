/* Runs a program on the trials of a task, and records what it made of each.
 *
 * The trials are all read, checked and fingerprinted before any work is done. Results go straight
 * to the profile, from which the figures and the score file are made. Each has a digest of its
 * input, so a resumed evaluation gives what a fresh one would, whatever became of the files. */
#include "programs/jobs/float_model.h"
#include "programs/jobs/listing.h"
#include "programs/jobs/studies/lengths.h"
#include "programs/jobs/studies/study.h"
#include "programs/jobs/studies/task.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static const char *const window_names[] = {
    [GPNPU_WINDOWS_MEAN] = "mean", [GPNPU_WINDOWS_MIN] = "min", [GPNPU_WINDOWS_FIRST] = "first"};

typedef struct {
    const GpnpuJob *job;
    const GpnpuEvaluation *evaluation;
    const Lengths *lengths; /* where each input runs at its own; otherwise NULL */
    Task task;
    Study study;
    guint next_position;
    /* Of the trial that is being recorded: */
    double *window_values, *values, *float_values;
    char *failure;
} Evaluator;

static void evaluator_clear(Evaluator *evaluator) {
    trial_list_clear(&evaluator->task.list);
    g_clear_pointer(&evaluator->task.tandem_costs, g_array_unref);
    g_free(evaluator->window_values);
    g_free(evaluator->values);
    g_free(evaluator->float_values);
    g_free(evaluator->failure);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Evaluator, evaluator_clear)

double task_threshold(const GpnpuEvaluation *evaluation, const GpnpuPort *port) {
    bool is_probability = gpnpu_shape_elements(&port->shape) == 1 &&
                          !g_str_equal(port->name, "logit") && port->range_low >= 0 &&
                          port->range_high <= 1 &&
                          (port->range_high > 0 || g_str_equal(port->name, "score"));
    if (evaluation->threshold)
        return *evaluation->threshold;
    return is_probability ? 0.5 : 0;
}

static char *find_input(const Evaluator *evaluator, int64_t position) {
    return trial_find_input(evaluator->evaluation->clip_folder,
                            trial_list_get(&evaluator->task.list, position)->name);
}

/* The digest is taken before the input is read. If it is replaced in between, the next resumption
 * sees another digest. */
static bool next_trial(void *user, Attempt *attempt) {
    Evaluator *evaluator = user;
    const TrialList *list = &evaluator->task.list;
    do {
        if (evaluator->next_position == trial_list_length(list))
            return false;
        attempt->position = evaluator->next_position++;
    } while (!study_is_pending(&evaluator->study, attempt->position));

    const Trial *trial = trial_list_get(list, attempt->position);
    g_autofree char *path = find_input(evaluator, attempt->position);
    attempt->input = gpnpu_input_new(path ? path : trial->name, NULL);
    attempt->extra = fingerprint_of_input(path);
    if (!path)
        gpnpu_fail(&attempt->error, GPNPU_ERROR_INPUT, "%s: no %s of this name in %s", trial->name,
                   trial->label ? "input" : "clip", evaluator->evaluation->clip_folder);
    return true;
}

static void examine_run(void *user, const Reader *reader G_GNUC_UNUSED, Attempt *attempt) {
    const Evaluator *evaluator = user;
    const char *name = attempt->input->name;
    if (attempt->run.exit_status != 0)
        gpnpu_fail(&attempt->error, GPNPU_ERROR_FAULT, "%s: the program exited with status %d",
                   name, attempt->run.exit_status);
    else if (attempt->window.index > 0 && evaluator->task.gives_index)
        gpnpu_fail(&attempt->error, GPNPU_ERROR_INPUT,
                   "%s: has several windows, and the classes of those have no mean; name an output "
                   "of scores with --output, or give --windows first",
                   name);
    else if (evaluator->evaluation->model)
        float_model_run(evaluator->evaluation->model, evaluator->job->program, attempt, NULL, NULL);
}

static void pool_window(const Evaluator *evaluator, int64_t window, const GpnpuTensor *output,
                        double *pooled) {
    const double *values = evaluator->window_values;
    evaluator->task.take_values(&evaluator->task, output, evaluator->window_values);
    for (int64_t i = 0; i < evaluator->task.value_count; i++) {
        if (window == 0)
            pooled[i] = values[i];
        else if (evaluator->evaluation->windows == GPNPU_WINDOWS_MIN)
            pooled[i] = fmin(pooled[i], values[i]);
        else
            pooled[i] += (values[i] - pooled[i]) / (double)(window + 1);
    }
}

static bool record_trial(const Evaluator *evaluator, const Attempt *attempt,
                         const GpnpuRunRecord *record, GError **error) {
    const Task *task = &evaluator->task;
    const Trial *trial = trial_list_get(&task->list, attempt->position);
    GpnpuTrial result = {.position = attempt->position,
                         .name = trial->name,
                         .failure = evaluator->failure,
                         .input_digest = attempt->extra,
                         .has_float_score = record && attempt->reference};
    task->judge(task, trial, record ? evaluator->values : NULL,
                result.has_float_score ? evaluator->float_values : NULL, &result);
    return gpnpu_profile_add_trial(evaluator->study.profile, evaluator->study.id, &result, record,
                                   error);
}

/* A trial fails with the first of its windows that does. */
static bool record_window(void *user, const Attempt *attempt, const GpnpuRunRecord *record,
                          GError **error) {
    Evaluator *evaluator = user;
    int output = evaluator->task.output;
    int64_t window = attempt->window.index;
    if (attempt->error && !evaluator->failure)
        evaluator->failure = g_strdup(attempt->error->message);
    if (!evaluator->failure)
        pool_window(evaluator, window, attempt->run.outputs[output], evaluator->values);
    if (!evaluator->failure && attempt->reference)
        pool_window(evaluator, window, attempt->reference->pdata[output], evaluator->float_values);
    if (!attempt->ends_input)
        return evaluator->failure ||
               gpnpu_profile_add_window(evaluator->study.profile, evaluator->study.id,
                                        attempt->position, record, error);
    bool recorded = record_trial(evaluator, attempt, evaluator->failure ? NULL : record, error);
    g_clear_pointer(&evaluator->failure, g_free);
    return recorded;
}

/* It is the trials that count, so a list that was saved another way still resumes. */
static void fingerprint_task(GChecksum *fingerprint, const Task *task) {
    fingerprint_add_number(fingerprint, task->study.kind);
    fingerprint_add_number(fingerprint, task->study.threshold);
    fingerprint_add_number(fingerprint, task->output);
    fingerprint_add(fingerprint, task->study.windows);
    fingerprint_add(fingerprint, task->study.score_heading);
    for (guint i = 0; i < trial_list_length(&task->list); i++) {
        const Trial *trial = trial_list_get(&task->list, i);
        const char *texts[] = {trial->name, trial->label, trial->attack, trial->codec,
                               trial->subset};
        for (size_t text = 0; text < G_N_ELEMENTS(texts); text++)
            fingerprint_add(fingerprint, texts[text]);
        fingerprint_add_number(fingerprint, trial->truth);
    }
}

static bool fingerprint_setting(GChecksum *fingerprint, const Evaluator *evaluator,
                                GError **error) {
    const GpnpuJob *job = evaluator->job;
    const GpnpuEvaluation *evaluation = evaluator->evaluation;
    g_autofree char *folder = realpath(evaluation->clip_folder, NULL);
    g_autofree char *program_hash = gpnpu_program_hash(job->program);
    fingerprint_add(fingerprint, folder);
    fingerprint_add(fingerprint, program_hash);
    fingerprint_add_machine(fingerprint, job->machine ? job->machine : &job->program->machine);
    fingerprint_add_job(fingerprint, job);
    fingerprint_add_number(fingerprint, evaluator->lengths && evaluator->lengths->given->compares);
    return !evaluation->model || fingerprint_add_model(fingerprint, evaluation->model, error);
}

/* With the wrong folder, every trial would fail, and an earlier score file be emptied. Unless the
 * caller wants to see each clip, the first one settles that. */
static bool check_trial_clips(const Evaluator *evaluator, GError **error) {
    const GpnpuEvaluation *evaluation = evaluator->evaluation;
    const TrialList *list = &evaluator->task.list;
    bool found_any = false;
    for (guint i = 0; i < trial_list_length(list); i++) {
        g_autofree char *path = find_input(evaluator, i);
        if (path && !evaluation->check_clip)
            return true;
        if ((path && !evaluation->check_clip(path, error)) ||
            !gpnpu_observer_progress(evaluator->job->observer, "find clips", 0, 0, error))
            return false;
        found_any |= path != NULL;
    }
    return found_any ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: holds no %s of %s", evaluation->clip_folder,
                      evaluation->protocol_path ? "clip for any trial" : "input", list->origin);
}

/* A protocol often names only some of its folder's clips. */
static bool check_other_clips(const GpnpuEvaluation *evaluation, GError **error) {
    g_autoptr(GDir) folder =
        evaluation->check_clip ? g_dir_open(evaluation->clip_folder, 0, NULL) : NULL;
    for (const char *name = NULL; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *path = g_build_filename(evaluation->clip_folder, name, NULL);
        if (listing_looks_like_input(path) && !evaluation->check_clip(path, error))
            return false;
    }
    return true;
}

/* Those of other shards go too, since the figures would count them. */
static bool drop_stale_trials(const Evaluator *evaluator, GError **error) {
    const Study *study = &evaluator->study;
    const GpnpuObserver *observer = evaluator->job->observer;
    int64_t count = trial_list_length(&evaluator->task.list), stale = 0;
    for (int64_t position = 0; position < count; position++) {
        g_autofree char *was = gpnpu_profile_trial_digest(study->profile, study->id, position);
        if (!was)
            continue;
        g_autofree char *path = find_input(evaluator, position);
        g_autofree char *is = fingerprint_of_input(path);
        bool is_stale = g_strcmp0(was, is) != 0;
        stale += is_stale;
        if ((is_stale && !gpnpu_profile_drop_item(study->profile, study->id, position, error)) ||
            !gpnpu_observer_progress(observer, "compare inputs", position, count, error))
            return false;
    }
    if (stale)
        gpnpu_observer_warn(observer, "inputs that have changed are run again: %" PRId64, stale);
    return true;
}

static bool run_trials(Evaluator *evaluator, GError **error) {
    size_t value_count = (size_t)evaluator->task.value_count;
    evaluator->window_values = g_new(double, value_count);
    evaluator->values = g_new(double, value_count);
    evaluator->float_values = g_new(double, value_count);
    Steps steps = {.stage = "evaluate",
                   .total = study_count_pending(&evaluator->study, evaluator->job->observer),
                   .windows = evaluator->evaluation->windows != GPNPU_WINDOWS_FIRST,
                   .next = next_trial,
                   .examine = examine_run,
                   .deliver = record_window,
                   .user = evaluator};
    return evaluator->lengths ? lengths_run(evaluator->lengths, evaluator->job, &steps, error)
                              : runner_run(evaluator->job, &steps, error);
}

static bool prepare(Evaluator *evaluator, GError **error) {
    const GpnpuJob *job = evaluator->job;
    const GpnpuEvaluation *evaluation = evaluator->evaluation;
    Task *task = &evaluator->task;
    if (!g_file_test(evaluation->clip_folder, G_FILE_TEST_IS_DIR))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: not a folder", evaluation->clip_folder);
    if (!runner_check_calibrated(job, error) ||
        !(evaluation->protocol_path ? detector_prepare : classifier_prepare)(task, job, evaluation,
                                                                             error))
        return false;
    if (gpnpu_program_length(job->program, task->output))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "the length of output '%s' depends on the data, so it holds no scores",
                          gpnpu_program_output(job->program, task->output)->name);
    task->study.name = task->list.origin;
    task->study.item_count = trial_list_length(&task->list);
    task->study.score_output = gpnpu_program_output(job->program, task->output)->name;
    task->study.windows = evaluator->lengths ? "whole" : window_names[evaluation->windows];
    return (!evaluation->model || float_model_check(job, evaluation->model, error)) &&
           check_trial_clips(evaluator, error) && check_other_clips(evaluation, error);
}

static int64_t evaluate(const GpnpuJob *job, const GpnpuEvaluation *evaluation,
                        const Lengths *lengths, GError **error) {
    g_auto(Evaluator) evaluator = {.job = job, .evaluation = evaluation, .lengths = lengths};
    g_autoptr(GChecksum) fingerprint = fingerprint_new();
    if (!prepare(&evaluator, error) || !fingerprint_setting(fingerprint, &evaluator, error))
        return 0;
    if (!job->profile)
        return -1;
    fingerprint_task(fingerprint, &evaluator.task);
    evaluator.task.study.fingerprint = g_checksum_get_string(fingerprint);
    bool done =
        study_begin(&evaluator.study, job, evaluator.task.study, evaluation->shard, error) &&
        drop_stale_trials(&evaluator, error) && run_trials(&evaluator, error);
    return done ? evaluator.study.id : 0;
}

int64_t gpnpu_job_evaluate(const GpnpuJob *job, const GpnpuEvaluation *evaluation, GError **error) {
    return evaluate(job, evaluation, NULL, error);
}

int64_t gpnpu_job_evaluate_model(const GpnpuJob *job, const GpnpuModelEvaluation *model,
                                 const GpnpuEvaluation *evaluation, GError **error) {
    g_auto(Lengths) lengths = {0};
    if (!lengths_prepare(&lengths, job, model, error) ||
        (model->check_files && !model->check_files(gpnpu_model_files(lengths.model), error)))
        return 0;
    if (lengths.has_free_axis && evaluation->windows != GPNPU_WINDOWS_MEAN)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: has a free axis, and so takes each clip whole; for windows, give "
                          "their length with --shape",
                          model->source.path);
    GpnpuJob compiled = *job;
    compiled.program = lengths.program;
    compiled.program_name = model->source.path;
    GpnpuEvaluation own = *evaluation;
    own.model = model->compares && !lengths.has_free_axis ? lengths.model : NULL;
    return evaluate(&compiled, &own, lengths.has_free_axis ? &lengths : NULL, error);
}
