/* gpnpu query: a named query or any SQL that reads, over a profile. */
#include "command.h"

#include <gpnpu/profile.h>

static struct { gboolean list, csv, json; } given;

static bool run(char **arguments, GError **error) {
    if (given.list || (arguments[0] && !arguments[1])) {
        g_autofree char *list = gpnpu_profile_query_list();
        console_print("%s", list);
        return true;
    }
    if (!arguments[0])
        return command_misuse(error, "give a profile and a query, or --list");
    if (given.csv && given.json)
        return command_misuse(error, "give only one of --csv and --json");
    GpnpuQueryFormat format = given.csv    ? GPNPU_QUERY_CSV
                              : given.json ? GPNPU_QUERY_JSON
                                           : GPNPU_QUERY_TABLE;
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(arguments[0], GPNPU_PROFILE_READ, error);
    return profile && gpnpu_profile_query(profile, arguments[1], (const char *const *)arguments + 2,
                                          format, stdout, error);
}

static const GOptionEntry options[] = {
    OPTION_FLAG("list", given.list, "List the named queries"),
    OPTION_FLAG("csv", given.csv, "Print CSV"),
    OPTION_FLAG("json", given.json, "Print JSON"),
    {0},
};

const Command command_query = {
    .name = "query",
    .synopsis = "DB NAME|SQL [PARAMETER=VALUE]...",
    .summary = "Ask a profile a question",
    .description =
        "Runs a named query, or one SQL statement that only reads. Named queries look at\n"
        "the latest run or study, unless run=ID or study=ID picks another.",
    .example = "gpnpu query profile.db headroom\n"
               "gpnpu query sweep.db smallest-machine latency_ms=0.5\n"
               "gpnpu query profile.db 'SELECT input, total_cycles FROM runs' --csv",
    .options = options,
    .most_arguments = COMMAND_ANY_COUNT,
    .run = run,
};
