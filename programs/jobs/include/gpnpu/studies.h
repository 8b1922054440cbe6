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

typedef struct {
    const char *protocol_path, *clip_folder;
    const char *output;      /* the score; NULL for "logit", else "score", else the only output */
    const double *threshold; /* NULL for 0.5 where the output is a probability, and else 0 */
    const GpnpuModel *model; /* from gpnpu_job_load_model, for the agreement with float; or NULL */
    /* Unless NULL, it is shown every clip before any work, and may refuse the evaluation. */
    bool (*check_clip)(const char *path, GError **error);
    GpnpuShard shard;
} GpnpuEvaluation;

/* Scores the trials that the job's profile lacks. Returns the study's id there, or 0. Without a
 * profile it only checks that it could start, and returns -1. */
int64_t gpnpu_job_evaluate(const GpnpuJob *job, const GpnpuEvaluation *evaluation, GError **error);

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
