/* gpnpu eval: a detector's accuracy and equal error rate on an ASVspoof protocol. */
#include "session.h"
#include "spread.h"

#include <inttypes.h>

extern const Command command_eval;

static struct { char *protocol, *model, *output, *threshold, *scores, *database; } given;

static bool report(const Session *session, int64_t study, GError **error) {
    GpnpuProfile *profile = session->job.profile;
    g_autofree char *text = gpnpu_profile_study_report(profile, study, error);
    if (!text)
        return false;
    console_print("%s", text);
    if (given.scores && !gpnpu_profile_write_scores(profile, study, given.scores, error))
        return false;
    return session->failures == 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "the figures and scores leave out the trials that failed: %" PRId64,
                      session->failures);
}

/* Only the library knows which files are the trials' clips, so it asks about each. */
static bool check_outputs(const Session *session, GpnpuEvaluation *evaluation, GError **error) {
    if (!outputs_claim(given.scores, error))
        return false;
    evaluation->check_clip = outputs_replace_any() ? outputs_spare : NULL;
    return outputs_spare(given.protocol, error) && outputs_spare_database(given.database, error) &&
           session_spare_files(session, error);
}

static GpnpuModel *load_model(const Session *session, GError **error) {
    g_autoptr(GpnpuModel) model =
        gpnpu_job_load_model(&session->job, given.model, NULL, options_kernel_files(), error);
    bool is_spared = model && outputs_spare_all(gpnpu_model_files(model), error);
    return is_spared ? g_steal_pointer(&model) : NULL;
}

static bool run(char **arguments, GError **error) {
    if (!given.protocol)
        return command_misuse(error, "eval needs --protocol FILE");
    double threshold = 0;
    GpnpuEvaluation evaluation = {.protocol_path = given.protocol,
                                  .clip_folder = arguments[1],
                                  .output = given.output,
                                  .threshold = given.threshold ? &threshold : NULL};
    g_auto(Session) session = {0};
    if (!options_real("--threshold", given.threshold, &threshold, error) ||
        !spread_parse(given.database, &evaluation.shard, error) ||
        !options_session(arguments[0], &session, error) ||
        !check_outputs(&session, &evaluation, error))
        return false;
    g_autoptr(GpnpuModel) model = given.model ? load_model(&session, error) : NULL;
    if (given.model && !model)
        return false;
    evaluation.model = model;

    if (spread_wants_slurm())
        return gpnpu_job_evaluate(&session.job, &evaluation, error) &&
               spread_submit(&command_eval, arguments, given.database, error);
    session.job.profile = gpnpu_profile_open(given.database, GPNPU_PROFILE_APPEND, error);
    int64_t study = session.job.profile ? gpnpu_job_evaluate(&session.job, &evaluation, error) : 0;
    return study && report(&session, study, error);
}

static const GOptionEntry options[] = {
    OPTION_TEXT("protocol", 0, given.protocol, "FILE", "The trials, with or without their keys"),
    OPTION_TEXT("model", 0, given.model, "MODEL.onnx", "Also give the agreement with float"),
    OPTION_TEXT("output", 0, given.output, "NAME", "The output to score by (default logit)"),
    OPTION_TEXT("threshold", 0, given.threshold, "SCORE", "The least score that means bona fide"),
    OPTION_TEXT("scores", 0, given.scores, "FILE", "Write the challenge's score file"),
    OPTION_TEXT("db", 0, given.database, "FILE", "Keep the runs here, and resume from them"),
    {0},
};

const Command command_eval = {
    .name = "eval",
    .synopsis = "PROGRAM.elf --protocol FILE CLIP_DIR",
    .summary = "Score a detector on an ASVspoof protocol",
    .description =
        "Runs the clip of each trial, and prints the accuracy and the equal error rate,\n"
        "overall and by attack. With --db, an interrupted evaluation resumes.",
    .example = "gpnpu eval detector.elf --protocol protocol.txt clips/ --scores scores.txt",
    .options = options,
    .shared_options = {spread_options, simulator_options, machine_options, kernel_options},
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run,
};
