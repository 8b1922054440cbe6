/* gpnpu report: one run of a profile, in the terminal or as files for other tools. */
#include "report.h"

#include "options.h"

#include <gpnpu/profile.h>

/* A line with a name and a number, or one with the headings. */
const OutputKind output_scores = {
    "a score file", NULL, "\\A(filename\tcm-score|(\"[^\n]*\"|\\S+)[ \t]-?[0-9][0-9.e+-]*)\r?\n"};
const OutputKind output_page = {"a report's page", ".html", "\\A<!DOCTYPE html>"};
static const OutputKind output_trace = {"a trace", NULL, "\\A\\{\"displayTimeUnit\""};

static struct {
    char *run, *html, *perfetto, *scores;
    gboolean json;
} given;

/* The scores come first, as the one file that a profile with the run may still be unable to give.
 */
static bool write_files(GpnpuProfile *profile, int64_t run_id, GError **error) {
    return (!given.scores || gpnpu_profile_write_scores(profile, 0, given.scores, error)) &&
           (!given.html || gpnpu_profile_write_html(profile, run_id, given.html, error)) &&
           (!given.perfetto ||
            gpnpu_profile_write_perfetto(profile, run_id, given.perfetto, error));
}

static bool report(GpnpuProfile *profile, int64_t run_id, GError **error) {
    bool wants_summary = given.json || given.html || given.perfetto;
    if (given.scores && !wants_summary)
        return write_files(profile, run_id, error);
    /* Beside a page or a trace, the summary shows that the run is there before any file is made. */
    g_autofree char *text = wants_summary ? gpnpu_profile_summary_json(profile, run_id, error)
                                          : gpnpu_profile_report(profile, run_id, error);
    if (!text || !write_files(profile, run_id, error))
        return false;
    if (given.json || !wants_summary)
        console_print("%s", text);
    return true;
}

static bool run(char **arguments, GError **error) {
    int64_t run_id = 0;
    if (!options_integer("--run", given.run, 1, G_MAXINT32, &run_id, error) ||
        !outputs_claim_kind(given.html, &output_page, error) ||
        !outputs_claim_kind(given.perfetto, &output_trace, error) ||
        !outputs_claim_kind(given.scores, &output_scores, error))
        return false;
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(arguments[0], GPNPU_PROFILE_READ, error);
    return profile && report(profile, run_id, error);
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
