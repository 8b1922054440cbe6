/* gpnpu run: simulates a program on its inputs, with the switches for looking inside a run. */
#include "results.h"
#include "saving.h"
#include "session.h"

#include <inttypes.h>

static struct {
    char *database, *folder, **dumps, *trace_region, *trace_cycles, *gdb_port;
    gboolean json, detail, trace;
} given;

static int64_t gdb_port;

/* With --json, standard output holds nothing else. */
static FILE *side_stream(void) {
    console_clear();
    return given.json ? stderr : stdout;
}

static void print_program_text(void *user G_GNUC_UNUSED, const char *bytes, size_t length) {
    fwrite(bytes, 1, length, side_stream());
}

static void print_instruction(void *user, const GpnpuTraceEvent *event) {
    const GpnpuProgram *program = user;
    g_autoptr(GString) line = g_string_new("");
    g_string_printf(line, "%10" PRId64 " %+6" PRId64 "  core %d  %08" PRIx32 "  %-44s # %s",
                    event->start_cycle, event->cycles, event->core, event->address, event->text,
                    gpnpu_program_region(program, event->region)->name);
    for (GpnpuStall stall = 0; stall < GPNPU_STALL_COUNT; stall++)
        if (event->stall_cycles[stall] > 0)
            g_string_append_printf(line, ", %s %" PRId64, gpnpu_stall_name(stall),
                                   event->stall_cycles[stall]);
    g_autofree char *safe = gpnpu_text_escape(line->str);
    fprintf(side_stream(), "%s\n", safe);
}

static GpnpuRun *run_under_gdb(void *user G_GNUC_UNUSED, GpnpuSimulator *simulator,
                               const GpnpuTensor *const *inputs, int input_count,
                               const GpnpuRunOptions *options, GError **error) {
    g_autoptr(GpnpuDebugger) debugger =
        gpnpu_debugger_new(simulator, inputs, input_count, options, error);
    int port = debugger ? gpnpu_debugger_listen(debugger, (int)gdb_port, error) : -1;
    if (port < 0)
        return NULL;
    console_message("waiting for GDB: target remote 127.0.0.1:%d", port);
    return gpnpu_debugger_serve(debugger, error) ? gpnpu_debugger_finish(debugger, error) : NULL;
}

static bool show_result(Session *session, const GpnpuResult *result, GError **error) {
    if (!given.json)
        results_print_text(session->program, result);
    else if (!results_print_json(session->program, result, error))
        return false;
    if (result->run->exit_status != 0) {
        console_message("%s: the program exited with status %d", result->input,
                        result->run->exit_status);
        session->failures++;
    }
    return !given.folder || saving_write(session->program, result, given.folder, error);
}

static bool has_region(const GpnpuProgram *program, const char *name) {
    for (guint index = 0; index < program->regions->len; index++)
        if (g_str_equal(gpnpu_program_region(program, index)->name, name))
            return true;
    return false;
}

static bool set_trace(Session *session, GError **error) {
    GpnpuRunOptions *options = &session->job.options;
    if (given.trace || given.trace_region || given.trace_cycles)
        options->trace = print_instruction;
    options->trace_region = given.trace_region;
    if (given.trace_region && !has_region(session->program, given.trace_region))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s has no region '%s'",
                          session->job.program_name, given.trace_region);
    g_auto(GStrv) ends = g_strsplit(given.trace_cycles ? given.trace_cycles : ":", ":", 2);
    if (g_strv_length(ends) != 2)
        return command_misuse(error, "--trace-cycles takes FROM:TO, not '%s'", given.trace_cycles);
    return options_integer("--trace-cycles", *ends[0] ? ends[0] : NULL, 0, SESSION_MOST_CYCLES,
                           &options->trace_from_cycle, error) &&
           options_integer("--trace-cycles", *ends[1] ? ends[1] : NULL,
                           options->trace_from_cycle + 1, SESSION_MOST_CYCLES,
                           &options->trace_to_cycle, error);
}

static bool has_tensor(const GpnpuProgram *program, const char *name) {
    for (guint index = 0; index < program->tensors->len; index++)
        if (g_str_equal(gpnpu_program_tensor(program, index)->name, name))
            return true;
    return false;
}

static bool set_dumps(Session *session, GError **error) {
    const char *const *names = (const char *const *)given.dumps;
    if (names && g_strv_contains(names, "all")) {
        session->job.options.capture_all = true;
        return true;
    }
    for (session->job.options.capture = names; names && *names; names++)
        if (!has_tensor(session->program, *names))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "%s has no tensor '%s'; 'gpnpu compile --tensors' lists them",
                              session->job.program_name, *names);
    return true;
}

static GPtrArray *list_inputs(const Session *session, char **paths, GError **error) {
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list((const char *const *)paths);
    const GpnpuJob *job = &session->job;
    if (inputs->len == 0 && session->program->inputs->len > 0 && !job->fixed && !job->steps) {
        command_misuse(error, "%s needs an INPUT", job->program_name);
        return NULL;
    }
    if (inputs->len > 1 && given.gdb_port) {
        command_misuse(error, "--gdb takes one INPUT");
        return NULL;
    }
    g_autoptr(GPtrArray) no_tensors = g_ptr_array_new();
    if (inputs->len == 0)
        g_ptr_array_add(inputs, gpnpu_input_new(job->program_name, no_tensors));
    return g_steal_pointer(&inputs);
}

/* Returns the earlier results that these will replace. */
static GPtrArray *check_outputs(const Session *session, const GPtrArray *inputs, GError **error) {
    if (session->program->uncalibrated) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT,
                   "%s was compiled without calibration, so it has no outputs to write",
                   session->job.program_name);
        return NULL;
    }
    g_autoptr(GPtrArray) earlier = saving_claim(session->program, inputs, given.folder, error);
    bool is_safe = earlier && outputs_spare_inputs(inputs, error) &&
                   outputs_spare_database(given.database, error) &&
                   session_spare_files(session, error);
    return is_safe ? g_steal_pointer(&earlier) : NULL;
}

static bool run(char **arguments, GError **error) {
    if (given.detail && !given.database)
        return command_misuse(error, "--detail needs --db FILE");
    if (given.dumps && !given.folder)
        return command_misuse(error, "--dump needs --outputs FOLDER");
    g_auto(Session) session = {0};
    if (!options_integer("--gdb", given.gdb_port, 0, UINT16_MAX, &gdb_port, error) ||
        !options_session(arguments[0], &session, error) || !set_trace(&session, error) ||
        !set_dumps(&session, error))
        return false;
    g_autoptr(GPtrArray) inputs = list_inputs(&session, arguments + 1, error);
    g_autoptr(GPtrArray) earlier =
        inputs && given.folder ? check_outputs(&session, inputs, error) : NULL;
    if (!inputs || (given.folder && !earlier))
        return false;

    GpnpuJob *job = &session.job;
    session.show = show_result;
    job->simulate = given.gdb_port ? run_under_gdb : NULL;
    job->first_window_only |= given.gdb_port != NULL;
    job->options.leave_states = session.program->context > 0; /* caches would dwarf the rest */
    job->options.print = print_program_text;
    job->options.user = session.program;
    job->options.record_instructions = job->options.record_transfers = given.detail;
    if (given.database &&
        !(job->profile = gpnpu_profile_open(given.database, GPNPU_PROFILE_APPEND, error)))
        return false;
    return (!earlier || saving_remove(earlier, error)) && gpnpu_job_run(job, inputs, error) &&
           session.failures == 0;
}

static const GOptionEntry options[] = {
    OPTION_TEXT("db", 0, given.database, "FILE", "Append each run to this SQLite profile"),
    OPTION_FLAG("detail", given.detail, "Also record each instruction and DMA transfer"),
    OPTION_FLAG("json", given.json, "Print a line of JSON for each run"),
    OPTION_TEXT("outputs", 0, given.folder, "FOLDER", "Write the outputs as .npy files"),
    OPTION_LIST("dump", given.dumps, "TENSOR|all", "Write an inner tensor there too"),
    OPTION_FLAG("trace", given.trace, "Print each instruction as it runs"),
    OPTION_TEXT("trace-region", 0, given.trace_region, "NAME", "Trace only this region"),
    OPTION_TEXT("trace-cycles", 0, given.trace_cycles, "FROM:TO", "Trace only these cycles"),
    OPTION_TEXT("gdb", 0, given.gdb_port, "PORT", "Wait for GDB on loopback; 0 takes any port"),
    {0},
};

const Command command_run = {
    .name = "run",
    .synopsis = "PROGRAM.elf INPUT... [--db FILE] [--json] [-j THREADS]",
    .summary = "Simulate a program on its inputs",
    .description =
        "Runs the program once for each input, and prints its cycles and outputs in input\n"
        "order. A bad input is reported, and the rest still run. The machine may differ\n"
        "from the one that the program was compiled for in timing only.",
    .example = "gpnpu run detector.elf clips/ --db runs.db\n"
               "gpnpu run detector.elf clip.flac --set ext_rd_bw=4GBps --json",
    .options = options,
    .shared_options = {stream_options, simulator_options, machine_options},
    .least_arguments = 1,
    .most_arguments = COMMAND_ANY_COUNT,
    .run = run,
};
