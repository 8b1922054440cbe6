/* The options of the subcommands that simulate, turned into a job with its program and machine. */
#include "session.h"

#include "audio.h"

static struct {
    char *threads, *backend, *engine, *cycle_limit;
    gboolean check_unwritten;
    char **feeds, **fixed;
} given;

static const char engines[] = "fast|stepping";

const GOptionEntry simulator_options[] = {
    OPTION_TEXT("threads", 'j', given.threads, "THREADS", "The default is one for each processor"),
    OPTION_TEXT("cycle-limit", 0, given.cycle_limit, "CYCLES",
                "Fault after this many cycles (default 2e9)"),
    OPTION_FLAG("check-unwritten", given.check_unwritten,
                "Fault on reading LRM or OCM that nothing wrote"),
    OPTION_TEXT("backend", 0, given.backend, "best|plain|avx2|avx512-vnni",
                "The host instructions that simulate the array"),
    OPTION_TEXT("engine", 0, given.engine, engines, "Stepping is the slow oracle for the fast one"),
    {0},
};

const GOptionEntry stream_options[] = {
    OPTION_LIST("feed", given.feeds, "OUTPUT=INPUT", "Carry an output into the next run's input"),
    OPTION_LIST("input", given.fixed, "NAME=VALUE",
                "Give an input one tensor file or number throughout"),
    {0},
};

const char *options_threads(void) {
    return given.threads;
}

static bool take_result(void *user, const GpnpuResult *result, GError **error) {
    Session *session = user;
    if (result->error) {
        console_message("%s", result->error->message);
        session->failures++;
        return true;
    }
    /* Flushing each result lets a pipe see it at once, and stops the job on a full disk. */
    return !session->show || (session->show(session, result, error) && console_flush(error));
}

static bool parse_simulator(GpnpuJob *job, GError **error) {
    int64_t threads = 0;
    int engine = GPNPU_ENGINE_FAST;
    if (!options_integer("-j", given.threads, 1, GPNPU_MAX_THREADS, &threads, error) ||
        !options_integer("--cycle-limit", given.cycle_limit, 1, SESSION_MOST_CYCLES,
                         &job->options.cycle_limit, error) ||
        !options_choice("--engine", given.engine, engines, &engine, error))
        return false;
    job->threads = (int)threads;
    job->options.engine = (GpnpuEngine)engine;
    job->options.check_unwritten = given.check_unwritten;
    if (given.backend && !gpnpu_backend_parse(given.backend, &job->options.backend, error))
        return options_misused(error);
    return gpnpu_backend_available(job->options.backend) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "this host cannot run the %s back end",
                      given.backend);
}

bool options_session(const char *program_path, Session *session, GError **error) {
    session->job = (GpnpuJob){.program_name = program_path,
                              .machine = &session->machine,
                              .decoder = audio_decode,
                              .feeds = (const char *const *)given.feeds,
                              .fixed = (const char *const *)given.fixed,
                              .on_result = take_result,
                              .user = session,
                              .observer = console_observer()};
    if (!parse_simulator(&session->job, error))
        return false;
    if (!program_path) {
        session->machine = gpnpu_machine_default();
        return options_machine(&session->machine, error);
    }
    session->job.program = session->program = gpnpu_program_load(program_path, error);
    if (!session->program)
        return false;
    session->machine = session->program->machine;
    if (!options_machine(&session->machine, error))
        return false;
    if (gpnpu_machine_compatible(&session->program->machine, &session->machine, error))
        return true;
    g_prefix_error(error, "%s: ", program_path);
    return false;
}

bool session_spare_files(const Session *session, GError **error) {
    for (char **setting = given.fixed; setting && *setting; setting++) {
        const char *equals = strchr(*setting, '=');
        if (equals && !outputs_spare(equals + 1, error))
            return false;
    }
    return outputs_spare(session->job.program_name, error) && options_spare_files(error);
}

void session_clear(Session *session) {
    g_clear_pointer(&session->job.profile, gpnpu_profile_close);
    g_clear_pointer(&session->program, gpnpu_program_free);
}
