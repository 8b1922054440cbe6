/* What to simulate and how, as the options say. */
#ifndef GPNPU_SESSION_H
#define GPNPU_SESSION_H

#include "options.h"

#define SESSION_MOST_CYCLES INT64_C(1000000000000000)

extern const GOptionEntry simulator_options[]; /* -j, --backend and the like */
extern const GOptionEntry stream_options[];    /* --feed, --steps, --windows and the like */

/* As given, or NULL. */
const char *options_threads(void);

/* A job, and what it points to. It reports and counts the job's failures, and hands each result
 * that has a run to `show`. A run that is shown and saturated counts as a failure. */
typedef struct Session {
    GpnpuJob job;
    GpnpuProgram *program;
    GpnpuMachine machine;
    GpnpuTechnology *technology; /* or NULL */
    int64_t failures;
    bool (*show)(struct Session *session, const GpnpuResult *result, GError **error); /* or NULL */
} Session;

/* `session` starts as zeros, and must be cleared even after a failure. A sweep has no program. */
bool options_session(const char *program_path, Session *session, GError **error);
void session_clear(Session *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)

/* outputs_spare for the program and for the files that the shared options name. */
bool session_spare_files(const Session *session, GError **error);

#endif
