/* gpnpu merge: joins profiles, such as the shards of an evaluation or a sweep. */
#include "command.h"

#include <gpnpu/profile.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>

static struct { char *output; } given;

/* A merge has all of its sources open at once. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* A shard whose task died at its start has no file, or an empty one, and that must not keep the
 * others from being joined. Any other unreadable file stops the merge before the output is made. */
static bool choose_sources(char **paths, GPtrArray *sources, GError **error) {
    for (; *paths; paths++) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(GpnpuProfile) source = gpnpu_profile_open(*paths, GPNPU_PROFILE_READ, &failure);
        struct stat status;
        if (source) {
            g_ptr_array_add(sources, *paths);
        } else if (stat(*paths, &status) != 0 || status.st_size == 0) {
            console_message("%s", failure->message);
        } else {
            g_propagate_error(error, g_steal_pointer(&failure));
            return false;
        }
    }
    return sources->len > 0;
}

/* Lets nobody read a new profile who could not read every source. */
static GpnpuProfile *open_output(const char *path, const GPtrArray *sources, GError **error) {
    mode_t usual_mask = umask(0), mask = usual_mask;
    struct stat status;
    for (guint i = 0; i < sources->len; i++)
        if (stat(sources->pdata[i], &status) == 0)
            mask |= ~status.st_mode & (S_IRWXG | S_IRWXO);
    umask(mask);
    GpnpuProfile *profile = gpnpu_profile_open(path, GPNPU_PROFILE_APPEND, error);
    umask(usual_mask);
    return profile;
}

static bool run(char **arguments, GError **error) {
    const char *output = given.output ? given.output : *arguments++;
    if (!*arguments)
        return command_misuse(error, "name the profiles to merge into %s", output);
    allow_many_files();
    g_autoptr(GPtrArray) sources = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    if (!choose_sources(arguments, sources, error))
        return false;
    g_autoptr(GpnpuProfile) profile = open_output(output, sources, error);
    if (!profile)
        return false;
    int64_t new_runs = gpnpu_profile_merge(profile, (const char *const *)sources->pdata,
                                           console_observer(), error);
    g_autofree char *missing = new_runs < 0 ? NULL : gpnpu_profile_missing_shards(profile, error);
    if (!missing)
        return false;

    console_print("Merged %" PRId64 " new runs from %u profiles.\n", new_runs, sources->len);
    g_auto(GStrv) lines = g_strsplit(missing, "\n", -1);
    for (char **line = lines; *line && **line; line++)
        console_message("%s: %s", output, *line);
    return !*missing && sources->len == g_strv_length(arguments);
}

static const GOptionEntry options[] = {
    OPTION_TEXT("output", 'o', given.output, "DB",
                "The profile to merge into, instead of the first argument"),
    {0},
};

const Command command_merge = {
    .name = "merge",
    .synopsis = "DB SOURCE...",
    .summary = "Join profiles, such as the shards of a sweep",
    .description =
        "Copies into DB, which need not exist, whatever it lacks of the sources. Merging\n"
        "twice is harmless. Where a shard is missing or unfinished, the rest are still\n"
        "joined, the shard is named, and the exit status is 1.",
    .example = "gpnpu merge sweep.db shard-1.db shard-2.db",
    .options = options,
    .least_arguments = 1,
    .most_arguments = COMMAND_ANY_COUNT,
    .run = run,
};
