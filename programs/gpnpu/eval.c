/* gpnpu eval: a classifier's top-1 and top-5, or a detector's figures on an ASVspoof protocol. */
#include "compilation.h"
#include "rating.h"
#include "report.h"
#include "session.h"
#include "spread.h"

#include <stdlib.h>

extern const Command command_eval;

static struct {
    char *protocol, *labels, *column, *classes;
    char *model, *output, *threshold, *windows, *scores, *database;
    gboolean json;
} given;

static const char window_choices[] = "mean|min|first";

static bool report(const Session *session, int64_t study, GError **error) {
    GpnpuProfile *profile = session->job.profile;
    g_autofree char *text = given.json ? gpnpu_profile_study_json(profile, study, error)
                                       : gpnpu_profile_study_report(profile, study, error);
    if (!text)
        return false;
    console_print("%s", text);
    if (given.scores && !gpnpu_profile_write_scores(profile, study, given.scores, error))
        return false;
    return session->failures == 0 ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "the figures leave out the trials that failed");
}

/* Only the library knows which files are the trials' clips, so it asks about each. */
static bool check_outputs(const Session *session, GpnpuEvaluation *evaluation, GError **error) {
    if (!outputs_claim_kind(given.scores, &output_scores, error))
        return false;
    evaluation->check_clip = outputs_replace_any() ? outputs_spare : NULL;
    return outputs_spare(given.protocol, error) && options_check_rating(error) &&
           outputs_spare_database(given.database, error) && session_spare_files(session, error);
}

static GpnpuModel *load_model(const Session *session, GError **error) {
    g_autoptr(GpnpuModel) model =
        gpnpu_job_load_model(&session->job, given.model, NULL, options_kernel_files(), error);
    bool is_spared = model && outputs_spare_all(gpnpu_model_files(model), error);
    return is_spared ? g_steal_pointer(&model) : NULL;
}

static bool has_subfolder(const char *path) {
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name = NULL; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *entry = g_build_filename(path, name, NULL);
        if (name[0] != '.' && g_file_test(entry, G_FILE_TEST_IS_DIR))
            return true;
    }
    return false;
}

static bool check_task(const char *folder, GError **error) {
    GpnpuRatingOptions rating = options_rating();
    if (given.protocol && (given.labels || given.column || given.classes))
        return command_misuse(error, "--labels, --column and --classes do not go with --protocol");
    if (given.protocol)
        return true;
    if (given.scores || rating.subset || rating.asv_protocol_path || rating.asv_scores_path)
        return command_misuse(error, "--scores, --subset and --asv-scores need --protocol FILE");
    if (given.column && !given.labels)
        return command_misuse(error, "--column needs --labels FILE");
    return given.labels || has_subfolder(folder) ||
           command_misuse(error, "eval needs --labels FILE, --protocol FILE, or a folder with a "
                                 "subfolder for each class");
}

/* `threshold` is where the evaluation's is kept. */
static bool parse_evaluation(const char *folder, GpnpuEvaluation *evaluation, double *threshold,
                             GError **error) {
    int windows = GPNPU_WINDOWS_MEAN;
    if (!options_real("--threshold", given.threshold, threshold, error) ||
        !options_choice("--windows", given.windows, window_choices, &windows, error))
        return false;
    *evaluation = (GpnpuEvaluation){.protocol_path = given.protocol,
                                    .clip_folder = folder,
                                    .output = given.output,
                                    .threshold = given.threshold ? threshold : NULL,
                                    .windows = (GpnpuWindows)windows,
                                    .rating = options_rating(),
                                    .labels_path = given.labels,
                                    .column = given.column,
                                    .classes_path = given.classes};
    return true;
}

static bool is_given(const GOptionEntry *options) {
    for (const GOptionEntry *option = options; option->long_name; option++)
        if (option->arg == G_OPTION_ARG_NONE ? *(gboolean *)option->arg_data
                                             : *(void **)option->arg_data != NULL)
            return true;
    return false;
}

/* What is evaluated: a program, or else a model that is yet to be compiled. */
typedef struct {
    Session session;
    GpnpuModel *float_model; /* beside a program, or NULL */
    Compilation compilation;
    GpnpuModelEvaluation model;
} Subject;

static void subject_clear(Subject *subject) {
    gpnpu_model_free(subject->float_model);
    compilation_clear(&subject->compilation);
    session_clear(&subject->session);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Subject, subject_clear)

static bool open_program(const char *path, Subject *subject, GpnpuEvaluation *evaluation,
                         GError **error) {
    if (!options_session(path, &subject->session, error) ||
        !check_outputs(&subject->session, evaluation, error))
        return false;
    if (given.model)
        evaluation->model = subject->float_model = load_model(&subject->session, error);
    return !given.model || subject->float_model;
}

static bool open_model(const char *path, Subject *subject, GpnpuEvaluation *evaluation,
                       GError **error) {
    g_autofree char *own_path = realpath(path, NULL);
    g_autofree char *float_path = given.model ? realpath(given.model, NULL) : g_strdup(own_path);
    if (g_str_has_suffix(path, ".elf"))
        return command_misuse(error, "%s is compiled already, and takes no options of compile",
                              path);
    if (g_strcmp0(own_path, float_path) != 0)
        return command_misuse(error, "--model must name the model that is compiled, %s", path);
    Compilation *compilation = &subject->compilation;
    if (!options_compilation(path, compilation, error) ||
        !options_session(NULL, &subject->session, error) ||
        !check_outputs(&subject->session, evaluation, error))
        return false;
    subject->model = (GpnpuModelEvaluation){.source = compilation->source,
                                            .options = compilation->options,
                                            .compares = given.model != NULL,
                                            .check_files = outputs_spare_all};
    return outputs_spare(compilation->options.ranges_path, error) &&
           outputs_spare_inputs(compilation->inputs, error);
}

static int64_t evaluate(const Subject *subject, const GpnpuEvaluation *evaluation, GError **error) {
    const GpnpuJob *job = &subject->session.job;
    return job->program ? gpnpu_job_evaluate(job, evaluation, error)
                        : gpnpu_job_evaluate_model(job, &subject->model, evaluation, error);
}

static bool run(char **arguments, GError **error) {
    double threshold = 0;
    GpnpuShard shard = {0};
    GpnpuEvaluation evaluation;
    g_auto(Subject) subject = {0};
    bool is_model = is_given(compiler_options) || is_given(audio_options) ||
                    g_regex_match_simple("\\.(onnx|tflite|ir)$", arguments[0],
                                         G_REGEX_CASELESS | G_REGEX_RAW, 0);
    if (!check_task(arguments[1], error) ||
        !spread_parse(&command_eval, arguments, given.database, &shard, error) ||
        !parse_evaluation(arguments[1], &evaluation, &threshold, error) ||
        !(is_model ? open_model : open_program)(arguments[0], &subject, &evaluation, error))
        return false;
    evaluation.shard = shard;

    if (spread_wants_slurm())
        return evaluate(&subject, &evaluation, error) &&
               spread_submit(&command_eval, arguments, given.database, error);
    GpnpuJob *job = &subject.session.job;
    job->profile = gpnpu_profile_open(given.database, GPNPU_PROFILE_APPEND, error);
    int64_t study = job->profile ? evaluate(&subject, &evaluation, error) : 0;
    return study && report(&subject.session, study, error);
}

static const GOptionEntry options[] = {
    OPTION_TEXT("labels", 0, given.labels, "FILE", "A CSV of each input's file and class"),
    OPTION_TEXT("column", 0, given.column, "NAME|NUMBER", "Its column of classes"),
    OPTION_TEXT("classes", 0, given.classes, "FILE", "The classes' names in order, one a line"),
    OPTION_TEXT("protocol", 0, given.protocol, "FILE", "A detector's trials, with or without keys"),
    OPTION_TEXT("model", 0, given.model, "MODEL", "Set the float model beside the device"),
    OPTION_TEXT("output", 0, given.output, "NAME", "The output to judge by (default logit)"),
    OPTION_TEXT("threshold", 0, given.threshold, "SCORE", "The least score that means bona fide"),
    OPTION_TEXT("windows", 0, given.windows, window_choices, "How a long clip's windows count"),
    OPTION_TEXT("scores", 0, given.scores, "FILE", "Write the challenge's score file"),
    OPTION_TEXT("db", 0, given.database, "FILE", "Keep the runs here, and resume from them"),
    OPTION_FLAG("json", given.json, "Print the figures as JSON"),
    {0},
};

const Command command_eval = {
    .name = "eval",
    .synopsis = "PROGRAM.elf|MODEL [--labels FILE | --protocol FILE] FOLDER",
    .summary = "Measure a classifier's or a detector's accuracy",
    .description =
        "Runs labelled inputs, and prints top-1 and top-5. Without --labels, the names of\n"
        "FOLDER's subfolders are the classes. With an ASVspoof protocol, it prints a\n"
        "detector's error rates and costs. With --db, an interrupted evaluation resumes.\n"
        "A MODEL is compiled first; one with a free length runs each clip at its own.",
    .example = "gpnpu eval mobilenet.elf --labels labels.csv photos/\n"
               "gpnpu eval detector.elf --protocol protocol.txt clips/ --scores scores.txt",
    .options = options,
    .shared_options = {rating_options, spread_options, simulator_options, machine_options,
                       compiler_options, audio_options, kernel_options},
    .least_arguments = 2,
    .most_arguments = 2,
    .run = run,
};
