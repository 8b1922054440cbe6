/* What evaluations and sweeps have in common. Both are a list of items, each known by its position
 * and stored with its run in one transaction. So to resume is to skip the positions that are done,
 * and a shard is missing where its positions are. */
#include "traces/study.h"
#include "traces/record.h"
#include "traces/terminal.h"

#include <inttypes.h>
#include <math.h>

enum { FAILURES_SHOWN = 10, MOST_SHARDS = 1 << 20 };

int64_t gpnpu_profile_begin_study(GpnpuProfile *profile, const GpnpuStudy *study, GError **error) {
    bool is_evaluation = study->kind == GPNPU_STUDY_EVALUATION;
    database_begin(profile, GPNPU_PROFILE_APPEND);
    database_execute(profile, "INSERT OR IGNORE INTO studies VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                     "sssisd", study->fingerprint, is_evaluation ? "evaluation" : "sweep",
                     study->name, study->item_count, study->score_output,
                     is_evaluation ? study->threshold : NAN);
    int64_t id = database_integer(profile, "SELECT id FROM studies WHERE digest = ?", "s",
                                  study->fingerprint);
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

bool study_make_room(GpnpuProfile *profile, int64_t id, int64_t position) {
    GpnpuItemState state = item_state(profile, id, position);
    if (state == GPNPU_ITEM_FAILED) {
        database_execute(profile, "DELETE FROM study_items WHERE study_id = ? AND position = ?",
                         "ii", id, position);
        database_execute(profile,
                         "DELETE FROM sweep_parameters WHERE study_id = ? AND position = ?", "ii",
                         id, position);
    }
    return state != GPNPU_ITEM_DONE;
}

/* A point is stored as a trial with nothing but a name. */
static bool add_item(GpnpuProfile *profile, int64_t id, const GpnpuTrial *item,
                     const GpnpuRunRecord *record) {
    static const char *const keys[] = {
        [GPNPU_KEY_BONAFIDE] = "bonafide", [GPNPU_KEY_SPOOF] = "spoof"};
    if (!study_make_room(profile, id, item->position))
        return false;
    int64_t run_id = record ? record_run(profile, record, true) : 0;
    database_execute(
        profile, "INSERT INTO study_items VALUES (?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?)",
        "iiissssdd", id, item->position, run_id, item->name, item->failure, keys[item->key],
        item->attack, record ? item->score : NAN, item->has_float_score ? item->float_score : NAN);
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

static json_t *find_study(GpnpuProfile *profile, int64_t id) {
    json_t *study =
        database_row(profile,
                     "SELECT s.*, count(run_id) AS done, count(position) - count(run_id) AS failed"
                     " FROM studies s LEFT JOIN study_items ON study_id = s.id"
                     " WHERE s.id = iif(?1, ?1, (SELECT max(id) FROM studies)) GROUP BY s.id",
                     "i", id);
    if (!study)
        database_fail(profile, "holds no such evaluation or sweep");
    return study;
}

static bool is_sweep(const json_t *study) {
    return g_str_equal(row_text(study, "kind"), "sweep");
}

json_t *study_figures(GpnpuProfile *profile, int64_t id) {
    json_t *study = find_study(profile, id);
    json_object_set_new(study, "failures",
                        database_rows(profile,
                                      "SELECT name, failure FROM study_items WHERE study_id = ?"
                                      " AND run_id IS NULL ORDER BY position LIMIT ?",
                                      "ii", row_integer(study, "id"), (int64_t)FAILURES_SHOWN));
    if (is_sweep(study))
        sweep_add_figures(profile, study);
    else
        evaluation_add_figures(profile, study);
    return study;
}

void study_append_report(GString *text, const json_t *study) {
    int64_t failed = row_integer(study, "failed");
    g_autofree char *done = gpnpu_text_count(row_integer(study, "done"));
    g_autofree char *planned = gpnpu_text_count(row_integer(study, "item_count"));
    terminal_line(text, "%s of %s: %s of %s %s done, %" PRId64 " failed",
                  is_sweep(study) ? "Sweep" : "Evaluation", row_text(study, "name"), done, planned,
                  is_sweep(study) ? "points" : "trials", failed);
    if (is_sweep(study))
        sweep_append_report(text, study);
    else
        evaluation_append_report(text, study);

    const json_t *failures = json_object_get(study, "failures");
    if (failed)
        g_string_append(text, "\nFailed\n");
    for (size_t i = 0; i < json_array_size(failures); i++)
        terminal_line(text, "  %s: %s", row_text(json_array_get(failures, i), "name"),
                      row_text(json_array_get(failures, i), "failure"));
    if (failed > FAILURES_SHOWN)
        terminal_line(text, "  and %" PRId64 " more, which the query `failures` lists",
                      failed - FAILURES_SHOWN);
}

char *gpnpu_profile_study_report(GpnpuProfile *profile, int64_t study, GError **error) {
    GString *text = g_string_new(NULL);
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) figures = study_figures(profile, study);
    study_append_report(text, figures);
    return database_end_with_text(profile, text, error);
}
