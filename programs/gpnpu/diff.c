/* gpnpu diff: how the cycles moved between two runs, as a check that CI can fail on. */
#include "options.h"

#include <gpnpu/profile.h>
#include <math.h>
#include <string.h>

static struct { char *before, *after, *threshold; } given;

static bool parse_threshold(double *percent, GError **error) {
    char *end = NULL;
    *percent = g_ascii_strtod(given.threshold, &end);
    if (end == given.threshold || !isfinite(*percent) || (*end && strcmp(end, "%") != 0))
        return command_misuse(error, "--threshold takes a percentage, not '%s'", given.threshold);
    return true;
}

static bool run(char **arguments, GError **error) {
    double allowed_percent = INFINITY;
    GpnpuDiffSide before = {arguments[0], arguments[1] ? 0 : GPNPU_RUN_BEFORE_LATEST};
    GpnpuDiffSide after = {arguments[1] ? arguments[1] : arguments[0], 0};
    if ((given.threshold && !parse_threshold(&allowed_percent, error)) ||
        !options_integer("--before", given.before, 1, G_MAXINT32, &before.run, error) ||
        !options_integer("--after", given.after, 1, G_MAXINT32, &after.run, error))
        return false;

    double growth_percent = 0;
    g_autofree char *text = gpnpu_profile_diff(before, after, &growth_percent, error);
    if (!text)
        return false;
    console_print("%s", text);
    if (growth_percent > allowed_percent)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "%s: the cycles grew by %.4g%%, beyond the threshold of %g%%", after.path,
                          growth_percent, allowed_percent);
    return true;
}

static const GOptionEntry options[] = {
    OPTION_TEXT("before", 0, given.before, "ID", "The run to compare with"),
    OPTION_TEXT("after", 0, given.after, "ID", "The run to judge"),
    OPTION_TEXT("threshold", 0, given.threshold, "PERCENT",
                "Fail if the total cycles grew by more than this"),
    {0},
};

const Command command_diff = {
    .name = "diff",
    .synopsis = "BEFORE [AFTER]",
    .summary = "Compare the cycles of two runs",
    .description = "Compares the latest runs of two profiles, or the last two of one, by category\n"
                   "and by region. Either side may be a JSON summary, as from report --json.",
    .example = "gpnpu diff old.db new.db --threshold 2%\n"
               "gpnpu diff profile.db --before 1 --after 3\n"
               "gpnpu diff summary.json profile.db",
    .options = options,
    .least_arguments = 1,
    .most_arguments = 2,
    .run = run,
};
