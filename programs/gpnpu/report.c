/* gpnpu report: one run of a profile, in the terminal or as files for other tools. */
#include "command.h"

#include <gpnpu/profile.h>

static struct {
    gint64 run;
    char *html, *perfetto, *scores;
    gboolean json;
} given;

static bool run(char **arguments, GError **error) {
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(arguments[0], GPNPU_PROFILE_READ, error);
    if (!profile ||
        (given.html && !gpnpu_profile_write_html(profile, given.run, given.html, error)) ||
        (given.perfetto &&
         !gpnpu_profile_write_perfetto(profile, given.run, given.perfetto, error)) ||
        (given.scores && !gpnpu_profile_write_scores(profile, 0, given.scores, error)))
        return false;
    if (!given.json && (given.html || given.perfetto || given.scores))
        return true;
    g_autofree char *text = given.json ? gpnpu_profile_summary_json(profile, given.run, error)
                                       : gpnpu_profile_report(profile, given.run, error);
    if (text)
        console_print("%s", text);
    return text != NULL;
}

static const GOptionEntry options[] = {
    {"run", 0, 0, G_OPTION_ARG_INT64, &given.run, "Report this run, not the latest", "ID"},
    {"html", 0, 0, G_OPTION_ARG_FILENAME, &given.html, "Write one self-contained page", "FILE"},
    {"perfetto", 0, 0, G_OPTION_ARG_FILENAME, &given.perfetto, "Write a trace that Perfetto opens",
     "FILE"},
    {"json", 0, 0, G_OPTION_ARG_NONE, &given.json, "Print a summary with Quadric's keys", NULL},
    {"scores", 0, 0, G_OPTION_ARG_FILENAME, &given.scores,
     "Write the latest evaluation's score file", "FILE"},
    {0},
};

const Command command_report = {
    .name = "report",
    .synopsis = "DB",
    .summary = "Show where a run's cycles went",
    .description =
        "Draws the cycles of a profile's latest run by category and by region. Where the\n"
        "run belongs to an evaluation or a sweep, that report follows.",
    .example = "gpnpu report profile.db\ngpnpu report profile.db --html profile.html",
    .options = options,
    .least_arguments = 1,
    .most_arguments = 1,
    .run = run,
};
