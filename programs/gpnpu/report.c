/* gpnpu report: one run of a profile, in the terminal or as files for other tools. */
#include "options.h"

#include <gpnpu/profile.h>

static struct {
    char *run, *html, *perfetto, *scores;
    gboolean json;
} given;

static bool run(char **arguments, GError **error) {
    int64_t id = 0;
    if (!options_integer("--run", given.run, 1, G_MAXINT32, &id, error) ||
        !options_check_output(given.html, NULL, 0, error) ||
        !options_check_output(given.perfetto, NULL, 0, error) ||
        !options_check_output(given.scores, NULL, 0, error))
        return false;
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(arguments[0], GPNPU_PROFILE_READ, error);
    if (!profile || (given.html && !gpnpu_profile_write_html(profile, id, given.html, error)) ||
        (given.perfetto && !gpnpu_profile_write_perfetto(profile, id, given.perfetto, error)) ||
        (given.scores && !gpnpu_profile_write_scores(profile, 0, given.scores, error)))
        return false;
    if (!given.json && (given.html || given.perfetto || given.scores))
        return true;
    g_autofree char *text = given.json ? gpnpu_profile_summary_json(profile, id, error)
                                       : gpnpu_profile_report(profile, id, error);
    if (text)
        console_print("%s", text);
    return text != NULL;
}

static const GOptionEntry options[] = {
    OPTION_TEXT("run", 0, given.run, "ID", "Report this run, not the latest"),
    OPTION_TEXT("html", 0, given.html, "FILE", "Write one self-contained page"),
    OPTION_TEXT("perfetto", 0, given.perfetto, "FILE", "Write a trace that Perfetto opens"),
    OPTION_FLAG("json", given.json, "Print a summary with Quadric's keys"),
    OPTION_TEXT("scores", 0, given.scores, "FILE", "Write the latest evaluation's score file"),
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
