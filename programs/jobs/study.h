/* What evaluations and sweeps share: their identity, and which items are this shard's to do. */
#ifndef GPNPU_JOBS_STUDY_H
#define GPNPU_JOBS_STUDY_H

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

typedef struct {
    GpnpuProfile *profile;
    int64_t id;
    GpnpuShard shard;
    int64_t pending_count; /* at the start */
} Study;

/* Begins or resumes a study in the job's profile, and says how much of it is done already. */
bool study_begin(Study *study, const GpnpuJob *job, GpnpuStudy description, GpnpuShard shard,
                 GError **error);
/* Whether the item is this shard's, and has no run yet. */
bool study_is_pending(const Study *study, int64_t position);

#endif
