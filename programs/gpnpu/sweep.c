/* gpnpu sweep: compiles and runs a model over a grid of machines and compiler options. */
#include "compilation.h"
#include "session.h"
#include "spread.h"

extern const Command command_sweep;

static struct { char **axes, *database; } given;

static bool run(char **arguments, GError **error) {
    if (!given.axes || !given.database)
        return command_misuse(error, "sweep needs --vary KEY=A,B,C and --db FILE");
    GpnpuSweep sweep = {0};
    g_auto(Session) session = {0};
    g_auto(Compilation) compilation = {0};
    if (!spread_parse(&command_sweep, arguments, given.database, &sweep.shard, error) ||
        !options_compilation(arguments[0], &compilation, error) ||
        !options_session(NULL, &session, error))
        return false;
    sweep.settings = options_machine_settings();
    sweep.axes = (const char *const *)given.axes;
    sweep.source = compilation.source;
    sweep.options = compilation.options;
    sweep.machine = session.machine;

    if (spread_wants_slurm())
        return gpnpu_job_sweep(&session.job, &sweep, error) &&
               spread_submit(&command_sweep, arguments, given.database, error);
    session.job.profile = gpnpu_profile_open(given.database, GPNPU_PROFILE_APPEND, error);
    int64_t study = session.job.profile ? gpnpu_job_sweep(&session.job, &sweep, error) : 0;
    g_autofree char *report =
        study ? gpnpu_profile_study_report(session.job.profile, study, error) : NULL;
    if (report)
        console_print("%s", report);
    return report != NULL;
}

static const GOptionEntry options[] = {
    OPTION_LIST("vary", given.axes, "KEY=A,B,C...", "The values of a machine key or an option"),
    OPTION_TEXT("db", 0, given.database, "FILE", "Keep the points here, and resume from them"),
    {0},
};

const Command command_sweep = {
    .name = "sweep",
    .synopsis = "MODEL.onnx --calibrate INPUT... --vary KEY=A,B,C... --db FILE",
    .summary = "Compile and run a model on a grid of machines",
    .description =
        "Calibrates once, then compiles the model at every point of the grid and runs the\n"
        "first input. A point that fails is recorded with its reason. A KEY is a machine\n"
        "key, several joined by +, or machine, precision, optimise, cores or pass.NAME.",
    .example = "gpnpu sweep lcnn_stft.onnx --calibrate calibration/ --db sweep.db \\\n"
               "    --vary pe_rows+pe_cols=4,8,16 --vary ocm_size=1MB,4MB",
    .options = options,
    .shared_options = {spread_options, compiler_options, audio_options, simulator_options,
                       machine_options, kernel_options},
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
