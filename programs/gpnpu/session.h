/* What to simulate and how, as the options say. */
#ifndef GPNPU_SESSION_H
#define GPNPU_SESSION_H

#include "options.h"

#define OPTIONS_MOST_CYCLES INT64_C(1000000000000000)

extern const GOptionEntry simulator_options[]; /* -j, --backend and the like */
extern const GOptionEntry stream_options[];    /* --feed, --input */

/* As given, or NULL. */
const char *options_threads(void);

/* A job, and what it points to. It is its own `user`, and by default counts and reports failures.
 */
typedef struct {
    GpnpuJob job;
    GpnpuProgram *program;
    GpnpuMachine machine;
    int64_t failures;
} Session;

/* `session` starts as zeros, and must be cleared even after a failure. A sweep has no program. */
bool options_session(const char *program_path, Session *session, GError **error);
void session_clear(Session *session);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Session, session_clear)

/* Counts and reports a failed result. Returns whether it has a run. */
bool session_note(Session *session, const GpnpuResult *result);

#endif
