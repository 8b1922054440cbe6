/* gpnpu score: the ASVspoof challenges' figures for any score file. */
#include "rating.h"
#include "report.h"

static struct {
    char *protocol, *scores, *html;
    gboolean json;
} given;

static bool run(char **arguments G_GNUC_UNUSED, GError **error) {
    if (!given.protocol || !given.scores)
        return command_misuse(error, "score needs --protocol FILE and --scores FILE");
    if (!outputs_claim_kind(given.html, &output_page, error) || !options_check_rating(error) ||
        !outputs_spare(given.protocol, error) || !outputs_spare(given.scores, error))
        return false;
    GpnpuRatingOptions options = options_rating();
    g_autoptr(GpnpuScoreFile) file =
        gpnpu_score_file_load(given.scores, given.protocol, &options, console_observer(), error);
    if (!file)
        return false;
    GpnpuScores *scores = gpnpu_score_file_scores(file);
    const GpnpuRating *rating = gpnpu_score_file_rating(file);
    if (given.html && !gpnpu_scores_write_html(scores, rating, given.scores, given.html, error))
        return false;
    g_autofree char *text =
        given.json ? gpnpu_scores_json(scores, rating) : gpnpu_scores_report(scores, rating);
    console_print("%s", text);
    return true;
}

static const GOptionEntry options[] = {
    OPTION_TEXT("protocol", 0, given.protocol, "FILE", "The trials, with their keys"),
    OPTION_TEXT("scores", 0, given.scores, "FILE", "A trial and its score on each line"),
    OPTION_TEXT("html", 0, given.html, "FILE", "Write a page with the DET curve and histograms"),
    OPTION_FLAG("json", given.json, "Print the figures as JSON"),
    {0},
};

const Command command_score = {
    .name = "score",
    .synopsis = "--protocol FILE --scores FILE",
    .summary = "Rate a score file as the ASVspoof challenges do",
    .description = "Prints the equal error rate, minDCF, actDCF and Cllr, and with the speaker\n"
                   "verifier's scores the min t-DCF, overall, by attack and by codec.",
    .example = "gpnpu score --protocol trial_metadata.txt --scores scores.txt",
    .options = options,
    .shared_options = {rating_options},
    .run = run,
};
