/* Rates anyone's score file against a protocol.
 *
 * Such files have their columns in many orders, often with the attack and the key among them. So
 * the trial is the first column that the protocol knows, and the score is the one number beside it.
 */
#include "programs/jobs/listing.h"
#include "programs/jobs/studies/asvspoof/protocol.h"
#include "programs/jobs/studies/asvspoof/rating.h"

#include <math.h>
#include <string.h>

struct GpnpuScoreFile {
    TrialList list;
    GArray *tandem_costs;
    GpnpuRating rating;
    GpnpuScores *scores;
};

void gpnpu_score_file_free(GpnpuScoreFile *file) {
    if (!file)
        return;
    trial_list_clear(&file->list);
    g_clear_pointer(&file->tandem_costs, g_array_unref);
    gpnpu_scores_free(file->scores);
    g_free(file);
}

/* A trial may be named by the path of its clip. */
static const Trial *find_trial(GHashTable *by_name, const char *name) {
    const Trial *trial = g_hash_table_lookup(by_name, name);
    if (trial || !strchr(name, '.') || !listing_looks_like_input(name))
        return trial;
    g_autofree char *stem = g_path_get_basename(name);
    char *dot = strrchr(stem, '.');
    if (dot)
        *dot = '\0';
    return g_hash_table_lookup(by_name, stem);
}

/* `scores` has NaN for each trial that has none yet. */
static bool take_score(const TrialList *list, const Rows *rows, int column, const Trial *trial,
                       double *scores, GError **error) {
    g_autoptr(GError) cause = NULL;
    double score = 0, *known = &scores[trial - trial_list_get(list, 0)];
    if (!rating_read_score(rows, column, &score, &cause)) {
        if (!cause)
            return rows_refuse(rows->origin, rows->line, error, "has no score for %s", trial->name);
        g_propagate_error(error, g_steal_pointer(&cause));
        return false;
    }
    if (!isnan(*known) && *known != score)
        return rows_refuse(rows->origin, rows->line, error, "%s has another score further up",
                           trial->name);
    *known = score;
    return true;
}

/* Headings, and trials of other protocols, are passed over. */
static bool read_scores(const TrialList *list, const char *path, double *scores, GError **error) {
    g_autofree char *text = gpnpu_text_load(path, ROWS_MOST_BYTES, error);
    if (!text)
        return false;
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < trial_list_length(list); i++) {
        g_hash_table_insert(by_name, (char *)trial_list_get(list, i)->name,
                            trial_list_get(list, i));
        scores[i] = NAN;
    }
    for (Rows rows = {.origin = path, .rest = text}; rows_next(&rows);) {
        const Trial *trial = NULL;
        int column = 0;
        while (column < rows.count && !(trial = find_trial(by_name, rows.cells[column])))
            column++;
        if (trial && !take_score(list, &rows, column, trial, scores, error))
            return false;
    }
    return true;
}

/* As the organisers do, it refuses a file that lacks a score: those left out could be the hard
 * ones. */
static bool gather_rated(GpnpuScoreFile *file, const char *path, const double *scores,
                         GError **error) {
    const Trial *first_missing = NULL;
    guint missing = 0, counts[2] = {0};
    for (guint i = 0; i < trial_list_length(&file->list); i++) {
        const Trial *trial = trial_list_get(&file->list, i);
        if (trial->truth == GPNPU_KEY_UNKNOWN || !rating_includes(file->rating.subset, trial))
            continue;
        bool is_spoof = trial->truth == GPNPU_KEY_SPOOF;
        counts[is_spoof]++;
        if (!isnan(scores[i]))
            gpnpu_scores_add(file->scores, scores[i], is_spoof, trial->attack, trial->codec);
        else if (!missing++)
            first_missing = trial;
    }
    if (first_missing)
        return gpnpu_fail(
            error, GPNPU_ERROR_INPUT,
            "%s: has no score for %u of the %u trials; the first is %s, of line %d of %s", path,
            missing, counts[0] + counts[1], first_missing->name, first_missing->line,
            file->list.origin);
    return (counts[0] && counts[1]) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: rating needs both bona fide and spoof keys",
                      file->list.origin);
}

GpnpuScoreFile *gpnpu_score_file_load(const char *path, const char *protocol_path,
                                      const GpnpuRatingOptions *options,
                                      const GpnpuObserver *observer, GError **error) {
    g_autoptr(GpnpuScoreFile) file = g_new0(GpnpuScoreFile, 1);
    file->scores = gpnpu_scores_new();
    file->list.origin = protocol_path;
    const char *heading = NULL;
    if (!protocol_read(&file->list, &heading, error) ||
        !trial_list_finish(&file->list, NULL, observer, error) ||
        !rating_prepare(&file->list, options, &file->rating, &file->tandem_costs, error))
        return NULL;
    g_autofree double *scores = g_new0(double, trial_list_length(&file->list));
    bool is_read =
        read_scores(&file->list, path, scores, error) && gather_rated(file, path, scores, error);
    return is_read ? g_steal_pointer(&file) : NULL;
}

GpnpuScores *gpnpu_score_file_scores(const GpnpuScoreFile *file) {
    return file->scores;
}

const GpnpuRating *gpnpu_score_file_rating(const GpnpuScoreFile *file) {
    return &file->rating;
}
