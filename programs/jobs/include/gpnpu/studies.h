/* Studies: evaluations and sweeps, which resume from their profile and can be split. */
#ifndef GPNPU_STUDIES_H
#define GPNPU_STUDIES_H

#include <gpnpu/jobs.h>

/* Shard `number` of `count`, from 1. All zeros is the whole. */
typedef struct {
    int number, count;
} GpnpuShard;

/* From "I/N". */
bool gpnpu_shard_parse(const char *text, GpnpuShard *shard, GError **error);

/* What rates a detector's scores, beside its protocol. Each may be NULL. */
typedef struct {
    const char *subset; /* of 2021's keys; NULL for "eval", and "all" pools them */
    /* The organisers' speaker verifier, for the t-DCF. 2019's scores have their keys in them. */
    const char *asv_protocol_path, *asv_scores_path;
} GpnpuRatingOptions;

/* How the windows of a long clip make one result. */
typedef enum { GPNPU_WINDOWS_MEAN, GPNPU_WINDOWS_MIN, GPNPU_WINDOWS_FIRST } GpnpuWindows;

/* With a protocol it is a detector's, and without one a classifier's: see docs/evaluation.md. */
typedef struct {
    const char *protocol_path, *clip_folder;
    const char *output;      /* the score; NULL for "logit", else "score", else the only output */
    const double *threshold; /* NULL for 0.5 where the output is a probability, and else 0 */
    const GpnpuModel *model; /* from gpnpu_job_load_model, for the agreement with float; or NULL */
    /* Unless NULL, it is shown every clip before any work, and may refuse the evaluation. */
    bool (*check_clip)(const char *path, GError **error);
    GpnpuShard shard;
    GpnpuWindows windows;
    GpnpuRatingOptions rating;

    const char *labels_path;  /* a CSV of files and classes; NULL for the folder's subfolders */
    const char *column;       /* the heading or number of its classes; may be NULL */
    const char *classes_path; /* the classes' names in the output's order; may be NULL */
} GpnpuEvaluation;

/* Scores the trials that the job's profile lacks. Returns the study's id there, or 0. Without a
 * profile it only checks that it could start, and returns -1. */
int64_t gpnpu_job_evaluate(const GpnpuJob *job, const GpnpuEvaluation *evaluation, GError **error);

typedef struct {
    GpnpuModelSource source;
    GpnpuCompileOptions options;
    bool compares; /* with the float model, as GpnpuEvaluation's `model` does for a program */
    /* Unless NULL, it is shown the model's own files, and may refuse the evaluation. */
    bool (*check_files)(const char *const *paths, GError **error);
} GpnpuModelEvaluation;

/* The same for a job without a program. It compiles the model, and where that has a free axis, runs
 * each input whole, through a program for its own length. */
int64_t gpnpu_job_evaluate_model(const GpnpuJob *job, const GpnpuModelEvaluation *model,
                                 const GpnpuEvaluation *evaluation, GError **error);

/* Anyone's score file, with the keys of its trials. `protocol_path` must outlive it. */
typedef struct GpnpuScoreFile GpnpuScoreFile;

GpnpuScoreFile *gpnpu_score_file_load(const char *path, const char *protocol_path,
                                      const GpnpuRatingOptions *options,
                                      const GpnpuObserver *observer, GError **error);
void gpnpu_score_file_free(GpnpuScoreFile *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuScoreFile, gpnpu_score_file_free)

/* What gpnpu_scores_report and its like take. Both belong to the file. */
GpnpuScores *gpnpu_score_file_scores(const GpnpuScoreFile *file);
const GpnpuRating *gpnpu_score_file_rating(const GpnpuScoreFile *file);

typedef struct {
    GpnpuModelSource source; /* its first calibration input is the one that is run */
    GpnpuCompileOptions options;
    GpnpuMachine machine;
    const char *const *settings; /* "KEY=VALUE", for every point's machine; may be NULL */
    /* "KEY=A,B,C", ending with NULL. A key is one of the machine's, or several joined by "+", or
     * "machine", "precision", "optimise", "cores" or "pass.NAME": see docs/sweeps.md. */
    const char *const *axes;
    GpnpuShard shard;
} GpnpuSweep;

/* Compiles and runs the points that the job's profile lacks; the job has no program. A result's
 * `input` is its point's settings. Returns like gpnpu_job_evaluate. */
int64_t gpnpu_job_sweep(const GpnpuJob *job, const GpnpuSweep *sweep, GError **error);

#endif
