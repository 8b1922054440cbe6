/* What evaluations and sweeps have in common. Both are a list of items, each known by its position
 * and stored with its last run in one transaction. So to resume is to skip the positions that are
 * done, and a shard is missing where its positions are. */
#include "traces/study.h"
#include "traces/record.h"
#include "traces/terminal.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_SHARDS = 1 << 20 };

static void record_rating(GpnpuProfile *profile, int64_t id, const GpnpuRating *rating) {
    database_execute(profile,
                     "UPDATE studies SET subset = ?, miss_weight = nullif(?, 0) WHERE id = ?",
                     "sdi", rating->subset, rating->miss_weight, id);
    database_execute(profile, "DELETE FROM study_tandem_costs WHERE study_id = ?", "i", id);
    for (int i = 0; i < rating->tandem_cost_count; i++) {
        const GpnpuDetectionCost *cost = &rating->tandem_costs[i];
        database_execute(
            profile,
            "INSERT INTO study_tandem_costs VALUES (?, coalesce(?, ''), coalesce(?, ''), ?, ?, ?)",
            "issddd", id, cost->attack, cost->codec, cost->floor, cost->miss, cost->false_alarm);
    }
}

int64_t gpnpu_profile_begin_study(GpnpuProfile *profile, const GpnpuStudy *study, GError **error) {
    static const char *const kinds[] = {[GPNPU_STUDY_EVALUATION] = "evaluation",
                                        [GPNPU_STUDY_SWEEP] = "sweep",
                                        [GPNPU_STUDY_CLASSIFICATION] = "classification"};
    database_begin(profile, GPNPU_PROFILE_APPEND);
    database_execute(profile,
                     "INSERT OR IGNORE INTO studies (digest, kind, name, item_count, score_output,"
                     " threshold, windows, score_heading) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                     "sssisdss", study->fingerprint, kinds[study->kind], study->name,
                     study->item_count, study->score_output,
                     study->kind == GPNPU_STUDY_EVALUATION ? study->threshold : NAN, study->windows,
                     study->score_heading);
    int64_t id = database_integer(profile, "SELECT id FROM studies WHERE digest = ?", "s",
                                  study->fingerprint);
    record_rating(profile, id, &study->rating);
    database_execute(profile, "INSERT OR IGNORE INTO study_shards VALUES (?, ?, ?)", "iii", id,
                     (int64_t)MAX(study->shard_count, 1), (int64_t)MAX(study->shard, 1));
    return database_end(profile, error) ? id : 0;
}

static GpnpuItemState item_state(GpnpuProfile *profile, int64_t id, int64_t position) {
    return (GpnpuItemState)database_integer(
        profile,
        "SELECT iif(run_id IS NULL, ?, ?) FROM study_items WHERE study_id = ? AND position = ?",
        "iiii", (int64_t)GPNPU_ITEM_FAILED, (int64_t)GPNPU_ITEM_DONE, id, position);
}

/* A profile that cannot be read has no items, and says why when the next one is added. */
GpnpuItemState gpnpu_profile_item_state(GpnpuProfile *profile, int64_t study, int64_t position) {
    database_begin(profile, GPNPU_PROFILE_READ);
    GpnpuItemState state = item_state(profile, study, position);
    return database_end(profile, NULL) ? state : GPNPU_ITEM_ABSENT;
}

char *gpnpu_profile_trial_digest(GpnpuProfile *profile, int64_t study, int64_t position) {
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) row = database_row(profile,
                                         "SELECT input_digest FROM study_items WHERE study_id = ?"
                                         " AND position = ? AND run_id IS NOT NULL",
                                         "ii", study, position);
    return database_end(profile, NULL) && row ? g_strdup(row_text(row, "input_digest")) : NULL;
}

#define OF_ITEM " WHERE study_id = ?1 AND position = ?2"
#define RUNS_OF_ITEM "run_log" OF_ITEM " AND window_index >= ?3"

void study_drop_item(GpnpuProfile *profile, int64_t id, int64_t position, int64_t first_window) {
    static const char *const of_runs[] = {
        "DELETE FROM outputs WHERE run_id IN (SELECT id FROM " RUNS_OF_ITEM ")",
        "DELETE FROM run_saturations WHERE run_id IN (SELECT id FROM " RUNS_OF_ITEM ")",
        "DELETE FROM " RUNS_OF_ITEM,
    };
    database_execute(profile, "DELETE FROM study_items" OF_ITEM, "ii", id, position);
    database_execute(profile, "DELETE FROM sweep_parameters" OF_ITEM, "ii", id, position);
    for (size_t i = 0; i < G_N_ELEMENTS(of_runs); i++)
        database_execute(profile, of_runs[i], "iii", id, position, first_window);
}

bool gpnpu_profile_drop_item(GpnpuProfile *profile, int64_t study, int64_t position,
                             GError **error) {
    database_begin(profile, GPNPU_PROFILE_APPEND);
    study_drop_item(profile, study, position, 0);
    return database_end(profile, error);
}

/* Makes way for `record` or, without one, for a failure. What goes is an earlier failure, or the
 * windows of a clip that was interrupted. Returns false where the item is done already. */
static bool make_room(GpnpuProfile *profile, int64_t id, int64_t position,
                      const GpnpuRunRecord *record) {
    if (item_state(profile, id, position) == GPNPU_ITEM_DONE)
        return false;
    study_drop_item(profile, id, position, record ? record->window : 0);
    return true;
}

bool gpnpu_profile_add_window(GpnpuProfile *profile, int64_t study, int64_t position,
                              const GpnpuRunRecord *record, GError **error) {
    database_begin(profile, GPNPU_PROFILE_APPEND);
    if (make_room(profile, study, position, record))
        record_run(profile, record, study, position);
    return database_end(profile, error);
}

static double class_or_null(GpnpuPrediction prediction, bool is_known) {
    return is_known ? prediction.predicted : NAN;
}

static void add_classes(GpnpuProfile *profile, int64_t id, const GpnpuTrial *item, bool has_run) {
    database_execute(profile,
                     "UPDATE study_items SET key = ?3, class = ?4, predicted = ?5, float_predicted"
                     " = ?6, rank = nullif(?7, 0), float_rank = nullif(?8, 0)" OF_ITEM,
                     "iisiddii", id, item->position, item->label, (int64_t)item->true_class,
                     class_or_null(item->prediction, has_run),
                     class_or_null(item->float_prediction, has_run && item->has_float_score),
                     (int64_t)item->prediction.rank, (int64_t)item->float_prediction.rank);
}

/* A point is stored as a trial with nothing but a name. */
static bool add_item(GpnpuProfile *profile, int64_t id, const GpnpuTrial *item,
                     const GpnpuRunRecord *record) {
    static const char *const keys[] = {
        [GPNPU_KEY_BONAFIDE] = "bonafide", [GPNPU_KEY_SPOOF] = "spoof"};
    if (!make_room(profile, id, item->position, record))
        return false;
    int64_t run_id = record ? record_run(profile, record, id, item->position) : 0;
    bool has_score = record && !item->label;
    database_execute(profile,
                     "INSERT INTO study_items (study_id, position, run_id, name, failure, key,"
                     " attack, score, float_score, input_digest, codec, subset)"
                     " VALUES (?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                     "iiissssddsss", id, item->position, run_id, item->name, item->failure,
                     keys[item->key], item->attack, has_score ? item->score : NAN,
                     has_score && item->has_float_score ? item->float_score : NAN,
                     item->input_digest, item->codec, item->subset);
    if (item->label)
        add_classes(profile, id, item, record != NULL);
    return true;
}

bool gpnpu_profile_add_trial(GpnpuProfile *profile, int64_t study, const GpnpuTrial *trial,
                             const GpnpuRunRecord *record, GError **error) {
    database_begin(profile, GPNPU_PROFILE_APPEND);
    add_item(profile, study, trial, record);
    return database_end(profile, error);
}

bool gpnpu_profile_add_point(GpnpuProfile *profile, int64_t study, const GpnpuPoint *point,
                             const GpnpuRunRecord *record, GError **error) {
    g_autoptr(GString) settings = g_string_new(NULL);
    for (int i = 0; i < point->parameter_count; i++)
        g_string_append_printf(settings, "%s%s=%s", i ? " " : "", point->keys[i], point->values[i]);
    GpnpuTrial item = {.position = point->position,
                       .name = settings->str,
                       .score = NAN,
                       .failure = point->failure};

    database_begin(profile, GPNPU_PROFILE_APPEND);
    if (add_item(profile, study, &item, record))
        for (int i = 0; i < point->parameter_count; i++)
            database_execute(profile, "INSERT INTO sweep_parameters VALUES (?, ?, ?, ?)", "iiss",
                             study, point->position, point->keys[i], point->values[i]);
    return database_end(profile, error);
}

/* `division` is a study and one number of shards that it was cut into. */
static void append_missing_shards(GpnpuProfile *profile, GString *text, const json_t *division) {
    int64_t shard_count = CLAMP(row_integer(division, "shard_count"), 1, MOST_SHARDS);
    int64_t item_count = row_integer(division, "item_count");
    g_autofree int64_t *present = g_new0(int64_t, (gsize)shard_count);
    sqlite3_stmt *rows =
        database_prepare(profile, "SELECT position FROM study_items WHERE study_id = ?", "i",
                         row_integer(division, "id"));
    while (database_step(profile, rows))
        present[(uint64_t)sqlite3_column_int64(rows, 0) % (uint64_t)shard_count]++;

    for (int64_t i = 0; i < shard_count; i++) {
        int64_t expected = item_count / shard_count + (i < item_count % shard_count);
        if (present[i] < expected)
            terminal_line(text,
                          "shard %" PRId64 "/%" PRId64 " of the %s of %s is %s: %" PRId64
                          " of its %" PRId64 " items are here",
                          i + 1, shard_count, row_text(division, "kind"),
                          row_text(division, "name"), present[i] ? "unfinished" : "missing",
                          present[i], expected);
    }
}

char *gpnpu_profile_missing_shards(GpnpuProfile *profile, GError **error) {
    GString *text = g_string_new(NULL);
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) divisions =
        database_rows(profile,
                      "SELECT DISTINCT id, kind, name, item_count, shard_count"
                      " FROM studies JOIN study_shards ON study_id = id ORDER BY id, shard_count",
                      "");
    for (size_t i = 0; i < json_array_size(divisions); i++)
        append_missing_shards(profile, text, json_array_get(divisions, i));
    return database_end_with_text(profile, text, error);
}
