/* --shard and --slurm.
 *
 * Slurm gets two shell scripts on standard input. The first is an array whose tasks each run this
 * same command on one shard, into a database of its own, since SQLite's locks cannot be trusted on
 * a network file system. The second runs when they have ended, however they ended, merges what
 * there is and names what is missing. Shards resume, so submitting again repeats no finished work.
 */
#include "spread.h"

#include "session.h"

#include <gio/gio.h>

enum { DEFAULT_TASKS = 8, MOST_TASKS = 1000 };

static struct {
    char *shard, *tasks, **sbatch_options;
    gboolean slurm;
} given;

const GOptionEntry spread_options[] = {
    OPTION_TEXT("shard", 0, given.shard, "I/N", "Do only part I of N, counted from 1"),
    OPTION_FLAG("slurm", given.slurm, "Submit the shards to Slurm, and a merge after them"),
    OPTION_TEXT("tasks", 0, given.tasks, "N", "How many shards to submit (default 8)"),
    OPTION_LIST("sbatch", given.sbatch_options, "OPTION", "Pass on an option: --sbatch=--time=30"),
    {0},
};

static int64_t task_count = DEFAULT_TASKS;

bool spread_parse(const char *database, GpnpuShard *shard, GError **error) {
    if ((given.shard || given.slurm) && !database)
        return command_misuse(error, "--shard and --slurm need --db FILE");
    if (given.shard && given.slurm)
        return command_misuse(error,
                              "--slurm makes its own shards; give --tasks instead of --shard");
    if ((given.tasks || given.sbatch_options) && !given.slurm)
        return command_misuse(error, "--tasks and --sbatch need --slurm");
    if (given.shard && !gpnpu_shard_parse(given.shard, shard, error))
        return options_misused(error);
    return options_integer("--tasks", given.tasks, 1, MOST_TASKS, &task_count, error);
}

bool spread_wants_slurm(void) {
    return given.slurm;
}

static void append_word(GString *script, const char *prefix, const char *word) {
    g_autofree char *quoted = g_shell_quote(word);
    g_string_append_printf(script, " %s%s", prefix, quoted);
}

static void append_option(GString *script, const GOptionEntry *option) {
    g_autofree char *prefix = g_strdup_printf("--%s=", option->long_name);
    if (option->arg == G_OPTION_ARG_NONE && *(gboolean *)option->arg_data)
        g_string_append_printf(script, " --%s", option->long_name);
    if (option->arg == G_OPTION_ARG_FILENAME && *(char **)option->arg_data)
        append_word(script, prefix, *(char **)option->arg_data);
    if (option->arg == G_OPTION_ARG_FILENAME_ARRAY)
        for (char **value = *(char ***)option->arg_data; value && *value; value++)
            append_word(script, prefix, *value);
}

/* The command as it was given, but for Slurm's options and those in `left_out`. `extra` is added
 * unquoted, so it may use the script's variables. */
static void append_command(GString *script, const Command *command, char **arguments,
                           const char *const *left_out, const char *extra) {
    g_string_append_printf(script, "exec \"$gpnpu\" %s", command->name);
    const char *const own[] = {"slurm", "tasks", "sbatch", "threads", NULL};
    g_autofree GOptionEntry *options = command_options(command);
    for (const GOptionEntry *option = options; option->long_name; option++)
        if (!g_strv_contains(own, option->long_name) &&
            !g_strv_contains(left_out, option->long_name))
            append_option(script, option);
    g_string_append_printf(script, " -j \"${SLURM_CPUS_PER_TASK:-1}\"%s --", extra);
    for (; *arguments; arguments++)
        append_word(script, "", *arguments);
    g_string_append_c(script, '\n');
}

static GString *begin_script(const char *executable, const char *database) {
    g_autofree char *quoted_executable = g_shell_quote(executable);
    g_autofree char *quoted_database = g_shell_quote(database);
    GString *script = g_string_new("");
    g_string_printf(script, "#!/bin/sh\nset -e\ngpnpu=%s\ndb=%s\ntasks=%d\n", quoted_executable,
                    quoted_database, (int)task_count);
    return script;
}

static char *run_sbatch(char **words, const char *script, GError **error) {
    g_autoptr(GSubprocess) sbatch =
        g_subprocess_newv((const char *const *)words,
                          G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDOUT_PIPE, error);
    g_autoptr(GBytes) input = g_bytes_new(script, strlen(script));
    g_autoptr(GBytes) output = NULL;
    if (!sbatch || !g_subprocess_communicate(sbatch, input, NULL, &output, NULL, error) ||
        !g_subprocess_wait_check(sbatch, NULL, error)) {
        g_prefix_error(error, "cannot submit through sbatch: ");
        return NULL;
    }
    char *job = g_strndup(g_bytes_get_size(output) ? g_bytes_get_data(output, NULL) : "",
                          g_bytes_get_size(output));
    job[strspn(job, "0123456789")] = '\0'; /* a cluster's name may follow */
    return job;
}

/* Returns the job's id. Its log is the database's path followed by `log_pattern`. */
static char *submit(const char *script, const char *database, const char *log_pattern,
                    const char *const *own_options, GError **error) {
    g_autoptr(GString) log = g_string_new(database);
    g_string_replace(log, "%", "%%", 0);
    g_string_prepend(log, "--output=");
    g_string_append(log, log_pattern);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "sbatch", "--parsable", "--job-name=gpnpu", log->str, NULL);
    if (given.sbatch_options)
        g_strv_builder_addv(builder, (const char **)given.sbatch_options);
    g_strv_builder_addv(builder, (const char **)own_options);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    return run_sbatch(words, script, error);
}

static char *submit_shards(const Command *command, char **arguments, const char *executable,
                           const char *database, GError **error) {
    g_autoptr(GString) script = begin_script(executable, database);
    append_command(script, command, arguments, (const char *const[]){"db", "scores", NULL},
                   " --shard \"$SLURM_ARRAY_TASK_ID/$tasks\""
                   " --db \"$db.shard-$SLURM_ARRAY_TASK_ID-of-$tasks\"");
    g_autofree char *log = g_strdup_printf(".shard-%%a-of-%d.log", (int)task_count);
    g_autofree char *array = g_strdup_printf("--array=1-%d", (int)task_count);
    g_autofree char *processors =
        options_threads() ? g_strconcat("--cpus-per-task=", options_threads(), NULL) : NULL;
    return submit(script->str, database, log, (const char *const[]){array, processors, NULL},
                  error);
}

/* Once every shard is in, the command itself finds nothing left to run, and prints its report. */
static char *submit_merge(const Command *command, char **arguments, const char *executable,
                          const char *database, const char *array_job, GError **error) {
    g_autoptr(GString) script = begin_script(executable, database);
    g_string_append(script, "\"$gpnpu\" merge -o \"$db\" \"$db\".shard-*-of-\"$tasks\"\n");
    append_command(script, command, arguments, (const char *const[]){NULL}, "");
    g_autofree char *dependency = g_strconcat("--dependency=afterany:", array_job, NULL);
    return submit(script->str, database, ".log", (const char *const[]){dependency, NULL}, error);
}

bool spread_submit(const Command *command, char **arguments, const char *database, GError **error) {
    g_autofree char *executable = g_file_read_link("/proc/self/exe", error);
    if (!executable)
        return false;
    g_autofree char *whole_path = g_canonicalize_filename(database, NULL);
    g_autofree char *array = submit_shards(command, arguments, executable, whole_path, error);
    if (!array)
        return false;
    console_print("array job %s: %d shards\n", array, (int)task_count);
    g_autofree char *merge = submit_merge(command, arguments, executable, whole_path, array, error);
    if (!merge)
        return false;
    g_autofree char *safe = gpnpu_text_escape(database);
    console_print("merge job %s: writes %s, and its report to %s.log\n", merge, safe, safe);
    return true;
}
