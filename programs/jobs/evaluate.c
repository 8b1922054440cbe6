/* Scores a detector on the trials of a protocol.
 *
 * All of the protocol is checked and fingerprinted before any work is done, and then read again
 * to hand its trials to the runner. Scores go straight to the profile, from which the error
 * rates and the score file are made, so nothing here grows with the number of trials. */
#include "programs/jobs/float_model.h"
#include "programs/jobs/listing.h"
#include "programs/jobs/protocol.h"
#include "programs/jobs/runner.h"
#include "programs/jobs/study.h"

#include <stdlib.h>

typedef struct {
    const GpnpuJob *job;
    const GpnpuEvaluation *evaluation;
    int output;
    Study study;
    const char *text; /* the protocol's */
    size_t text_bytes;
    ProtocolReader protocol;
} Evaluator;

/* The logit comes first, because a saturated sigmoid makes ties that blur the error rate. */
static int choose_output(const GpnpuProgram *program, const char *name, GError **error) {
    if (name)
        return reader_find_port(program->outputs, name, "output", error);
    int output = reader_find_port(program->outputs, "logit", "output", NULL);
    if (output < 0 && program->outputs->len == 1)
        output = 0;
    if (output < 0 && (output = reader_find_port(program->outputs, "score", "output", error)) < 0)
        g_prefix_error(error, "name the output that is the score: ");
    return output;
}

static bool check_output(const GpnpuPort *port, GError **error) {
    int64_t elements = gpnpu_shape_elements(&port->shape);
    return elements == 1 || elements == 2 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "output '%s' is not a score: that is one number, or a pair for spoof and "
                      "bona fide",
                      port->name);
}

static double score_of(const GpnpuTensor *output) {
    bool is_pair = gpnpu_shape_elements(&output->shape) == 2;
    return is_pair ? (double)output->data[1] - output->data[0] : output->data[0];
}

static double default_threshold(const GpnpuPort *port) {
    bool is_probability = gpnpu_shape_elements(&port->shape) == 1 &&
                          !g_str_equal(port->name, "logit") && port->range_low >= 0 &&
                          port->range_high <= 1 &&
                          (port->range_high > 0 || g_str_equal(port->name, "score"));
    return is_probability ? 0.5 : 0;
}

static char *existing_clip(const char *folder, const char *name, const char *suffix) {
    g_autofree char *file = g_strconcat(name, suffix, NULL);
    g_autofree char *path = g_build_filename(folder, file, NULL);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_steal_pointer(&path) : NULL;
}

static char *find_clip(const char *folder, const char *name) {
    g_autofree char *upper_name = g_ascii_strup(name, -1);
    char *path = existing_clip(folder, name, "");
    for (const char *const *suffix = listing_suffixes; !path && *suffix; suffix++) {
        g_autofree char *upper_suffix = g_ascii_strup(*suffix, -1);
        path = existing_clip(folder, name, *suffix);
        path = path ? path : existing_clip(folder, name, upper_suffix);
        path = path ? path : existing_clip(folder, upper_name, *suffix);
    }
    return path;
}

/* A trial and its strings in one block, to outlast the protocol's line. */
static GpnpuTrial *copy_trial(const GpnpuTrial *trial) {
    size_t name_bytes = strlen(trial->name) + 1;
    size_t attack_bytes = trial->attack ? strlen(trial->attack) + 1 : 0;
    GpnpuTrial *copy = g_malloc(sizeof *copy + name_bytes + attack_bytes);
    char *strings = (char *)(copy + 1);
    *copy = *trial;
    copy->name = memcpy(strings, trial->name, name_bytes);
    if (trial->attack)
        copy->attack = memcpy(strings + name_bytes, trial->attack, attack_bytes);
    return copy;
}

static bool next_trial(void *user, Attempt *attempt) {
    Evaluator *evaluator = user;
    GpnpuTrial trial;
    do {
        if (!protocol_next(&evaluator->protocol, &trial, NULL))
            return false;
    } while (!study_is_pending(&evaluator->study, trial.position));

    const char *folder = evaluator->evaluation->clip_folder;
    g_autofree char *path = find_clip(folder, trial.name);
    attempt->position = trial.position;
    attempt->input = gpnpu_input_new(path ? path : trial.name, NULL);
    attempt->extra = copy_trial(&trial);
    if (!path)
        gpnpu_fail(&attempt->error, GPNPU_ERROR_INPUT, "%s: no clip of this name in %s", trial.name,
                   folder);
    return true;
}

static void run_float(void *user, const Reader *reader G_GNUC_UNUSED, Attempt *attempt) {
    const Evaluator *evaluator = user;
    float_model_run(evaluator->evaluation->model, evaluator->job->program, attempt, NULL, NULL);
}

static bool record_trial(void *user, const Attempt *attempt, const GpnpuRunRecord *record,
                         GError **error) {
    const Evaluator *evaluator = user;
    GpnpuTrial *trial = attempt->extra;
    if (record)
        trial->score = score_of(attempt->run.outputs[evaluator->output]);
    else
        trial->failure = attempt->error->message;
    trial->has_float_score = attempt->reference != NULL;
    if (attempt->reference)
        trial->float_score = score_of(attempt->reference->pdata[evaluator->output]);
    return gpnpu_profile_add_trial(evaluator->study.profile, evaluator->study.id, trial, record,
                                   error);
}

/* Returns their number, or 0. */
static int64_t count_trials(const Evaluator *evaluator, GError **error) {
    int64_t count = protocol_count(evaluator->text, evaluator->text_bytes, error);
    if (count == 0)
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "it lists no trials");
    if (count <= 0)
        g_prefix_error(error, "%s: ", evaluator->evaluation->protocol_path);
    return MAX(count, 0);
}

static void rewind_protocol(Evaluator *evaluator) {
    protocol_begin(&evaluator->protocol, evaluator->text, evaluator->text_bytes);
}

/* It is the trials that count, so a protocol that was saved another way still resumes. */
static void fingerprint_trials(GChecksum *fingerprint, Evaluator *evaluator) {
    GpnpuTrial trial;
    for (rewind_protocol(evaluator); protocol_next(&evaluator->protocol, &trial, NULL);) {
        fingerprint_add(fingerprint, trial.name);
        fingerprint_add(fingerprint, trial.attack);
        fingerprint_add_number(fingerprint, trial.key);
    }
}

static bool fingerprint_setting(GChecksum *fingerprint, const Evaluator *evaluator,
                                GError **error) {
    const GpnpuJob *job = evaluator->job;
    const GpnpuEvaluation *evaluation = evaluator->evaluation;
    g_autofree char *folder = realpath(evaluation->clip_folder, NULL);
    if (!folder || !g_file_test(folder, G_FILE_TEST_IS_DIR))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: not a folder", evaluation->clip_folder);
    g_autofree char *program_hash = gpnpu_program_hash(job->program);
    fingerprint_add(fingerprint, folder);
    fingerprint_add(fingerprint, program_hash);
    fingerprint_add_machine(fingerprint, job->machine ? job->machine : &job->program->machine);
    fingerprint_add_number(fingerprint, evaluator->output);
    fingerprint_add_list(fingerprint, job->fixed);
    return !evaluation->model || fingerprint_add_model(fingerprint, evaluation->model, error);
}

/* With the wrong folder, every trial would fail, and an earlier score file be emptied. Unless the
 * caller wants to see each clip, the first one settles that. */
static bool check_trial_clips(Evaluator *evaluator, GError **error) {
    const GpnpuEvaluation *evaluation = evaluator->evaluation;
    bool found_any = false;
    GpnpuTrial trial;
    for (rewind_protocol(evaluator); protocol_next(&evaluator->protocol, &trial, NULL);) {
        g_autofree char *path = find_clip(evaluation->clip_folder, trial.name);
        if (path && !evaluation->check_clip)
            return true;
        if ((path && !evaluation->check_clip(path, error)) ||
            !gpnpu_observer_progress(evaluator->job->observer, "find clips", 0, 0, error))
            return false;
        found_any |= path != NULL;
    }
    return found_any ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: holds no clip for any trial of %s",
                      evaluation->clip_folder, evaluation->protocol_path);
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

static int64_t evaluate(Evaluator *evaluator, GError **error) {
    const GpnpuJob *job = evaluator->job;
    const GpnpuEvaluation *evaluation = evaluator->evaluation;
    const GpnpuPort *port = gpnpu_program_output(job->program, evaluator->output);
    double threshold = evaluation->threshold ? *evaluation->threshold : default_threshold(port);
    int64_t trial_count = count_trials(evaluator, error);
    if (trial_count == 0)
        return 0;

    g_autoptr(GChecksum) fingerprint = fingerprint_new();
    fingerprint_add_number(fingerprint, threshold);
    fingerprint_trials(fingerprint, evaluator);
    if (!fingerprint_setting(fingerprint, evaluator, error) ||
        !check_trial_clips(evaluator, error) || !check_other_clips(evaluation, error))
        return 0;
    if (!job->profile)
        return -1;
    GpnpuStudy description = {.kind = GPNPU_STUDY_EVALUATION,
                              .name = evaluation->protocol_path,
                              .fingerprint = g_checksum_get_string(fingerprint),
                              .item_count = trial_count,
                              .score_output = port->name,
                              .threshold = threshold};
    if (!study_begin(&evaluator->study, job, description, evaluation->shard, error))
        return 0;

    rewind_protocol(evaluator);
    Steps steps = {.stage = "evaluate",
                   .total = evaluator->study.pending_count,
                   .next = next_trial,
                   .examine = evaluation->model ? run_float : NULL,
                   .deliver = record_trial,
                   .user = evaluator};
    return runner_run(job, &steps, error) ? evaluator->study.id : 0;
}

int64_t gpnpu_job_evaluate(const GpnpuJob *job, const GpnpuEvaluation *evaluation, GError **error) {
    int output = choose_output(job->program, evaluation->output, error);
    if (output < 0 || !check_output(gpnpu_program_output(job->program, output), error))
        return 0;
    if (evaluation->model && !float_model_check(job, evaluation->model, error))
        return 0;
    g_autoptr(GBytes) protocol =
        gpnpu_file_load(evaluation->protocol_path, PROTOCOL_MOST_BYTES, error);
    if (!protocol)
        return 0;
    Evaluator evaluator = {.job = job, .evaluation = evaluation, .output = output};
    evaluator.text = g_bytes_get_data(protocol, &evaluator.text_bytes);
    return evaluate(&evaluator, error);
}
