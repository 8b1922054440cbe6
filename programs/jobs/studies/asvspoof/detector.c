/* The task of a spoofing detector: one score a trial, and a higher one means bona fide. */
#include "programs/jobs/reader.h"
#include "programs/jobs/studies/asvspoof/protocol.h"
#include "programs/jobs/studies/asvspoof/rating.h"
#include "programs/jobs/studies/task.h"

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

static void take_score(const Task *task G_GNUC_UNUSED, const GpnpuTensor *output, double *score) {
    *score = gpnpu_tensor_get(output, 0);
    if (gpnpu_shape_elements(&output->shape) == 2)
        *score = gpnpu_tensor_get(output, 1) - *score;
}

static void judge(const Task *task G_GNUC_UNUSED, const Trial *trial, const double *score,
                  const double *float_score, GpnpuTrial *result) {
    result->key = (GpnpuTrialKey)trial->truth;
    result->attack = trial->attack;
    result->codec = trial->codec;
    result->subset = trial->subset;
    result->score = score ? *score : 0;
    result->float_score = float_score ? *float_score : 0;
}

bool detector_prepare(Task *task, const GpnpuJob *job, const GpnpuEvaluation *evaluation,
                      GError **error) {
    task->output = choose_output(job->program, evaluation->output, error);
    if (task->output < 0)
        return false;
    const GpnpuPort *port = gpnpu_program_output(job->program, task->output);
    task->value_count = 1;
    task->take_values = take_score;
    task->judge = judge;
    task->study.kind = GPNPU_STUDY_EVALUATION;
    task->study.threshold = task_threshold(evaluation, port);
    task->list.origin = evaluation->protocol_path;
    return check_output(port, error) &&
           protocol_read(&task->list, &task->study.score_heading, error) &&
           trial_list_finish(&task->list, evaluation->clip_folder, job->observer, error) &&
           rating_prepare(&task->list, &evaluation->rating, &task->study.rating,
                          &task->tandem_costs, error);
}
