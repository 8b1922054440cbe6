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
#include <sys/stat.h>

enum { DEFAULT_TASKS = 8, MOST_TASKS = 1000, MOST_PIPE_BYTES = 1 << 30 };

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

/* Whether only this process can read what `path` names. */
static bool is_transient(const char *path) {
    struct stat status;
    return g_regex_match_simple("^/+(dev/(fd/|stdin$)|proc/(self|[0-9]+)/fd/)", path, 0, 0) ||
           (stat(path, &status) == 0 && S_ISFIFO(status.st_mode));
}

/* The copy lies beside the database, where the nodes can read it. It is named after its contents,
 * so that submitting again changes nothing under jobs that still run. */
static bool replace_pipe(char **path, const char *database, GError **error) {
    if (!*path)
        return true;
    if (!is_transient(*path))
        return !strstr(*path, "/dev/fd/") ||
               command_misuse(error, "Slurm's jobs cannot read the pipe in %s; name a file", *path);
    g_autoptr(GBytes) bytes = gpnpu_file_load(*path, MOST_PIPE_BYTES, error);
    if (!bytes)
        return false;
    g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, bytes);
    g_free(*path);
    *path = g_strdup_printf("%s.input-%.12s", database, digest);
    mode_t usual_mask = umask(S_IRWXG | S_IRWXO);
    bool saved =
        gpnpu_file_save(*path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
    umask(usual_mask);
    return saved;
}

static bool replace_all_pipes(char **paths, const char *database, GError **error) {
    for (; paths && *paths; paths++)
        if (!replace_pipe(paths, database, error))
            return false;
    return true;
}

static bool replace_option_pipes(const GOptionEntry *option, const char *database, GError **error) {
    if (option->arg == G_OPTION_ARG_FILENAME_ARRAY)
        return replace_all_pipes(*(char ***)option->arg_data, database, error);
    if (option->arg != G_OPTION_ARG_FILENAME)
        return true;
    char **path = option->arg_data;
    if (!g_strv_contains((const char *const[]){"db", "scores", NULL}, option->long_name))
        return replace_pipe(path, database, error);
    return !*path || !is_transient(*path) ||
           command_misuse(error, "Slurm's jobs cannot write to the pipe %s; name a file", *path);
}

static bool replace_pipes(const Command *command, char **arguments, const char *database,
                          GError **error) {
    g_autofree GOptionEntry *options = command_options(command);
    for (const GOptionEntry *option = options; option->long_name; option++)
        if (!replace_option_pipes(option, database, error))
            return false;
    return replace_all_pipes(arguments, database, error);
}

bool spread_parse(const Command *command, char **arguments, const char *database, GpnpuShard *shard,
                  GError **error) {
    if ((given.shard || given.slurm) && !database)
        return command_misuse(error, "--shard and --slurm need --db FILE");
    if (given.shard && given.slurm)
        return command_misuse(error,
                              "--slurm makes its own shards; give --tasks instead of --shard");
    if ((given.tasks || given.sbatch_options) && !given.slurm)
        return command_misuse(error, "--tasks and --sbatch need --slurm");
    if (given.shard && !gpnpu_shard_parse(given.shard, shard, error))
        return options_misused(error);
    return options_integer("--tasks", given.tasks, 1, MOST_TASKS, &task_count, error) &&
           (!given.slurm || replace_pipes(command, arguments, database, error));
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
    /* The shards of a private database are private too. */
    struct stat status;
    if (stat(database, &status) == 0)
        g_string_append_printf(script, "umask %03o\n", ~status.st_mode & (S_IRWXG | S_IRWXO));
    return script;
}

/* What sbatch says of a job: its id and, where there are several, its cluster. */
typedef struct {
    char *id, *cluster;
} SlurmJob;

static void slurm_job_clear(SlurmJob *job) {
    g_free(job->id);
    g_free(job->cluster);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SlurmJob, slurm_job_clear)

/* A site's wrapper may print lines of its own around the "ID" or "ID;CLUSTER". */
static bool parse_job(const char *output, SlurmJob *job, GError **error) {
    g_autoptr(GRegex) line =
        g_regex_new("^([0-9]+)(?:;([[:graph:]]+))?\\s*$", G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(line, output, 0, &match))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "sbatch gave no job's id, but '%s'", output);
    job->id = g_match_info_fetch(match, 1);
    job->cluster = g_match_info_get_match_count(match) > 2 ? g_match_info_fetch(match, 2) : NULL;
    return true;
}

static void print_job(const char *kind, const SlurmJob *job) {
    console_print("%s job %s%s%s: ", kind, job->id, job->cluster ? " on " : "",
                  job->cluster ? job->cluster : "");
}

static bool run_sbatch(char **words, const char *script, SlurmJob *job, GError **error) {
    g_autoptr(GSubprocess) sbatch =
        g_subprocess_newv((const char *const *)words,
                          G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDOUT_PIPE, error);
    g_autoptr(GBytes) input = g_bytes_new(script, strlen(script));
    g_autoptr(GBytes) output = NULL;
    if (!sbatch || !g_subprocess_communicate(sbatch, input, NULL, &output, NULL, error) ||
        !g_subprocess_wait_check(sbatch, NULL, error)) {
        g_prefix_error(error, "cannot submit through sbatch: ");
        return false;
    }
    g_autofree char *text = g_strndup(
        g_bytes_get_size(output) ? g_bytes_get_data(output, NULL) : "", g_bytes_get_size(output));
    return parse_job(text, job, error);
}

/* The job's log is the database's path followed by `log_pattern`. */
static bool submit(const char *script, const char *database, const char *log_pattern,
                   const char *const *own_options, SlurmJob *job, GError **error) {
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
    return run_sbatch(words, script, job, error);
}

static bool submit_shards(const Command *command, char **arguments, const char *executable,
                          const char *database, SlurmJob *job, GError **error) {
    g_autoptr(GString) script = begin_script(executable, database);
    append_command(script, command, arguments, (const char *const[]){"db", "scores", NULL},
                   " --shard \"$SLURM_ARRAY_TASK_ID/$tasks\""
                   " --db \"$db.shard-$SLURM_ARRAY_TASK_ID-of-$tasks\"");
    g_autofree char *log = g_strdup_printf(".shard-%%a-of-%d.log", (int)task_count);
    g_autofree char *array = g_strdup_printf("--array=1-%d", (int)task_count);
    g_autofree char *processors =
        options_threads() ? g_strconcat("--cpus-per-task=", options_threads(), NULL) : NULL;
    return submit(script->str, database, log, (const char *const[]){array, processors, NULL}, job,
                  error);
}

/* Once every shard is in, the command itself finds nothing left to run, and prints its report. */
static bool submit_merge(const Command *command, char **arguments, const char *executable,
                         const char *database, const SlurmJob *array, SlurmJob *job,
                         GError **error) {
    g_autoptr(GString) script = begin_script(executable, database);
    g_string_append(script, "\"$gpnpu\" merge -o \"$db\" \"$db\".shard-*-of-\"$tasks\"\n");
    append_command(script, command, arguments, (const char *const[]){NULL}, "");
    g_autofree char *dependency = g_strconcat("--dependency=afterany:", array->id, NULL);
    /* An id means something only on its own cluster. */
    g_autofree char *cluster =
        array->cluster ? g_strconcat("--clusters=", array->cluster, NULL) : NULL;
    return submit(script->str, database, ".log", (const char *const[]){dependency, cluster, NULL},
                  job, error);
}

bool spread_submit(const Command *command, char **arguments, const char *database, GError **error) {
    g_autofree char *executable = g_file_read_link("/proc/self/exe", error);
    if (!executable)
        return false;
    g_autofree char *whole_path = g_canonicalize_filename(database, NULL);
    g_auto(SlurmJob) array = {0};
    g_auto(SlurmJob) merge = {0};
    if (!submit_shards(command, arguments, executable, whole_path, &array, error))
        return false;
    print_job("array", &array);
    console_print("%d shards\n", (int)task_count);
    if (!submit_merge(command, arguments, executable, whole_path, &array, &merge, error))
        return false;
    g_autofree char *safe = gpnpu_text_escape(database);
    print_job("merge", &merge);
    console_print("writes %s, and its report to %s.log\n", safe, safe);
    return true;
}
