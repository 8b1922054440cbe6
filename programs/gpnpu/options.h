/* The options that several subcommands share, and what they come to. */
#ifndef GPNPU_OPTIONS_H
#define GPNPU_OPTIONS_H

#include "command.h"

#include <gpnpu/jobs.h>

#define OPTIONS_MOST_CYCLES INT64_C(1000000000000000)

extern const GOptionEntry machine_options[];   /* --machine, --set */
extern const GOptionEntry kernel_options[];    /* --kernels */
extern const GOptionEntry compiler_options[];  /* --calibrate, --precision and the like */
extern const GOptionEntry audio_options[];     /* --sample-rate, --fit */
extern const GOptionEntry simulator_options[]; /* -j, --backend and the like */
extern const GOptionEntry stream_options[];    /* --feed, --input */

/* Turns a failure of a library's parser into wrong usage. Returns false. */
bool options_misused(GError **error);

/* These leave `value` alone where `text` is NULL. An integer may be typed as "1,000" or "2e9". */
bool options_integer(const char *option, const char *text, int64_t least, int64_t most,
                     int64_t *value, GError **error);
bool options_real(const char *option, const char *text, double *value, GError **error);

/* Fails, before any work is done, where the file `path` could not be written or is one of the files
 * in `precious`. `path` and the entries may be NULL. */
bool options_check_output(const char *path, const char *const *precious, size_t count,
                          GError **error);

/* Changes `machine` as the options say. */
bool options_machine(GpnpuMachine *machine, GError **error);
const char *const *options_machine_settings(void);
const char *const *options_kernel_files(void);
/* As given, or NULL. */
const char *options_threads(void);

/* Sets how `source` reads audio, and whom it tells. */
bool options_audio(GpnpuModelSource *source, GError **error);

typedef struct {
    GpnpuModelSource source;
    GpnpuCompileOptions options;
    GPtrArray *inputs; /* behind `source` */
    GArray *shapes;
} Compilation;

/* `compilation` starts as zeros, and must be cleared even after a failure. */
bool options_compilation(const char *model_path, Compilation *compilation, GError **error);
void compilation_clear(Compilation *compilation);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Compilation, compilation_clear)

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
