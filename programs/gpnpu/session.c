/* The options of the subcommands that simulate, turned into a job with its program and machine. */
#include "session.h"

#include "decoders.h"
#include "results.h"

static struct {
    char *threads, *backend, *engine, *cycle_limit, *technology;
    gboolean check_unwritten, lockstep;
    char **feeds, **fixed, *windows, *hop, *steps;
} given;

static const char engines[] = "fast|stepping|rtl", windows[] = "all|first";

const GOptionEntry simulator_options[] = {
    OPTION_TEXT("threads", 'j', given.threads, "THREADS", "The default is one for each processor"),
    OPTION_TEXT("cycle-limit", 0, given.cycle_limit, "CYCLES",
                "Fault after this many cycles (default 2e9)"),
    OPTION_FLAG("check-unwritten", given.check_unwritten,
                "Fault on reading LRM or OCM that nothing wrote"),
    OPTION_TEXT("backend", 0, given.backend, "best|plain|avx2|avx512-vnni",
                "The host instructions that simulate the array"),
    OPTION_TEXT("engine", 0, given.engine, engines,
                "The fast one, its slow oracle, or the hardware's"),
    OPTION_FLAG("lockstep", given.lockstep, "Hold each of the RTL's writes to the simulator's"),
    OPTION_TEXT("technology", 0, given.technology, "NAME|FILE.ini",
                "The process, for the profile's area and energy"),
    {0},
};

const GOptionEntry stream_options[] = {
    OPTION_LIST("feed", given.feeds, "OUTPUT=INPUT", "Carry an output into the next run's input"),
    OPTION_LIST("input", given.fixed, "NAME=VALUE",
                "Give an input one tensor file or number throughout"),
    OPTION_TEXT("steps", 0, given.steps, "N", "Make this many runs, going on after the inputs"),
    OPTION_TEXT("hop", 0, given.hop, "SAMPLES", "From one frame of a clip to the next"),
    OPTION_TEXT("windows", 0, given.windows, windows,
                "Cover all of a long clip (default), or its start"),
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
    if (!session->show)
        return true;
    /* Flushing each result lets a pipe see it at once, and stops the job on a full disk. */
    if (!session->show(session, result, error) || !console_flush(error))
        return false;
    if (result->run->saturated) {
        g_autofree char *name = results_name(result);
        g_autofree char *advice = gpnpu_saturation_advice(result->run);
        console_message("%s: %s", name, advice);
        session->failures++;
    }
    return true;
}

static bool parse_simulator(GpnpuJob *job, GError **error) {
    int64_t threads = 0, hop_samples = 0;
    int engine = GPNPU_ENGINE_FAST, first_only = false;
    if (!options_integer("-j", given.threads, 1, GPNPU_MAX_THREADS, &threads, error) ||
        !options_integer("--cycle-limit", given.cycle_limit, 1, SESSION_MOST_CYCLES,
                         &job->options.cycle_limit, error) ||
        !options_integer("--steps", given.steps, 1, SESSION_MOST_CYCLES, &job->steps, error) ||
        !options_integer("--hop", given.hop, 1, GPNPU_MAX_INPUT_ELEMENTS, &hop_samples, error) ||
        !options_choice("--engine", given.engine, engines, &engine, error) ||
        !options_choice("--windows", given.windows, windows, &first_only, error))
        return false;
    if (given.lockstep && engine != GPNPU_ENGINE_RTL)
        return command_misuse(error, "--lockstep needs --engine rtl");
    job->options.lockstep = given.lockstep;
    job->threads = (int)threads;
    job->hop_samples = (int)hop_samples;
    job->first_window_only = first_only;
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
                              .picture_decoder = image_decode,
                              .feeds = (const char *const *)given.feeds,
                              .fixed = (const char *const *)given.fixed,
                              .on_result = take_result,
                              .user = session,
                              .observer = console_observer()};
    if (!parse_simulator(&session->job, error))
        return false;
    if (given.technology && !(session->job.technology = session->technology =
                                  gpnpu_technology_load(given.technology, error)))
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
    return outputs_spare_values(session->job.fixed, error) &&
           outputs_spare(session->job.program_name, error) &&
           outputs_spare(given.technology, error) && options_spare_files(error);
}

void session_clear(Session *session) {
    g_clear_pointer(&session->job.profile, gpnpu_profile_close);
    g_clear_pointer(&session->program, gpnpu_program_free);
    g_clear_pointer(&session->technology, gpnpu_technology_free);
}
