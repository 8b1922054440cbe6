/* What evaluations and sweeps share: their identity, and which items are this shard's to do. */
#ifndef GPNPU_JOBS_STUDY_H
#define GPNPU_JOBS_STUDY_H

#include "programs/jobs/queue.h"

#include <gpnpu/jobs.h>

/* A fingerprint is a hash of all that decides a study's results, so that a study resumes only
 * itself. `text`, `texts` and `path` may be NULL. */
GChecksum *fingerprint_new(void);
void fingerprint_add(GChecksum *fingerprint, const char *text);
void fingerprint_add_number(GChecksum *fingerprint, double number);
void fingerprint_add_list(GChecksum *fingerprint, const char *const *texts);
void fingerprint_add_machine(GChecksum *fingerprint, const GpnpuMachine *machine);
bool fingerprint_add_file(GChecksum *fingerprint, const char *path, GError **error);
/* Every file that it was read from: its own, its weights' and its kernels'. */
bool fingerprint_add_model(GChecksum *fingerprint, const GpnpuModel *model, GError **error);
/* The engine, the technology, and the inputs that are the same in every run. */
void fingerprint_add_job(GChecksum *fingerprint, const GpnpuJob *job);

/* The digest of an input's contents, or NULL where they cannot be read. The caller frees it. */
char *fingerprint_of_input(const char *path);

typedef struct {
    GpnpuProfile *profile;
    int64_t id;
    GpnpuShard shard;
    int64_t item_count;
    const char *items; /* what they are called */
} Study;

/* Begins or resumes a study in the job's profile. */
bool study_begin(Study *study, const GpnpuJob *job, GpnpuStudy description, GpnpuShard shard,
                 GError **error);
/* How many of this shard's items are pending. It says so where some are done already. */
int64_t study_count_pending(const Study *study, const GpnpuObserver *observer);
/* Whether the item is this shard's, and has no run yet. */
bool study_is_pending(const Study *study, int64_t position);

/* One run of a program that was generated for it. Where each core takes an input, all get this one.
 */
GpnpuRun *study_simulate(const GpnpuJob *job, const QueueWorker *worker,
                         const GpnpuProgram *program, GpnpuSimulator *simulator, GPtrArray *tensors,
                         double *host_seconds, GError **error);

#endif
