/* What the reports of all studies have in common: how far they got, and which items failed or
 * saturated. Each kind of study adds its own figures in between. */
#include "traces/study.h"
#include "traces/terminal.h"

#include <inttypes.h>

typedef struct {
    const char *name, *title, *items;
    void (*add_figures)(GpnpuProfile *profile, json_t *study, int64_t most_listed);
    void (*append_report)(GString *text, const json_t *study);
} Kind;

static const Kind *kind_of(const json_t *study) {
    static const Kind kinds[] = {
        {"evaluation", "Evaluation", "trials", evaluation_add_figures, evaluation_append_report},
        {"classification", "Classification", "inputs", classification_add_figures,
         classification_append_report},
        {"sweep", "Sweep", "points", sweep_add_figures, sweep_append_report},
    };
    for (size_t i = 1; i < G_N_ELEMENTS(kinds); i++)
        if (g_str_equal(row_text(study, "kind"), kinds[i].name))
            return &kinds[i];
    return &kinds[0];
}

static const char study_sql[] =
    "SELECT s.id, kind, s.name, item_count, score_output, threshold, windows, s.subset, "
    "miss_weight,"
    " count(run_id) AS done, count(position) - count(run_id) AS failed,"
    " (SELECT count(DISTINCT position) FROM run_log WHERE study_id = s.id AND saturated)"
    " AS saturated,"
    " kind = 'sweep' OR (SELECT calibrated FROM runs r JOIN programs p ON p.id = program_id"
    " WHERE r.id = (SELECT id FROM run_log WHERE study_id = s.id)) IS NOT 0 AS has_figures"
    " FROM studies s LEFT JOIN study_items ON study_id = s.id"
    " WHERE s.id = iif(?1, ?1, (SELECT max(id) FROM studies)) GROUP BY s.id";

static const char failures_sql[] = "SELECT name, failure FROM study_items WHERE study_id = ?"
                                   " AND run_id IS NULL ORDER BY position LIMIT ?";

/* The tensor is that of the item's noisiest window. */
static const char saturations_sql[] =
    "SELECT i.name, s.tensor, max(s.noise) AS noise FROM run_log r"
    " JOIN study_items i USING (study_id, position)"
    " LEFT JOIN run_saturations s ON s.run_id = r.id AND s.position = 0"
    " WHERE r.study_id = ? AND r.saturated GROUP BY r.position LIMIT ?";

json_t *study_figures(GpnpuProfile *profile, int64_t id, int64_t most_listed) {
    json_t *study = database_row(profile, study_sql, "i", id);
    if (!study) {
        database_fail(profile, "holds no such evaluation or sweep");
        return NULL;
    }
    id = row_integer(study, "id");
    if (row_integer(study, "has_figures"))
        kind_of(study)->add_figures(profile, study, most_listed);
    json_object_set_new(study, "saturations",
                        database_rows(profile, saturations_sql, "ii", id, most_listed));
    json_object_set_new(study, "failures",
                        database_rows(profile, failures_sql, "ii", id, most_listed));
    return study;
}

static void append_list(GString *text, const json_t *rows, const char *column, int64_t count,
                        const char *query) {
    for (size_t i = 0; i < json_array_size(rows); i++)
        terminal_line(text, "  %s: %s", row_text(json_array_get(rows, i), "name"),
                      row_text(json_array_get(rows, i), column));
    terminal_rest(text, json_array_size(rows), count, query);
}

void study_append_report(GString *text, const json_t *study) {
    const Kind *kind = kind_of(study);
    int64_t failed = row_integer(study, "failed");
    int64_t saturated = row_integer(study, "saturated");
    g_autofree char *done = gpnpu_text_count(row_integer(study, "done"));
    g_autofree char *planned = gpnpu_text_count(row_integer(study, "item_count"));
    terminal_line(text, "%s of %s: %s of %s %s done, %" PRId64 " failed", kind->title,
                  row_text(study, "name"), done, planned, kind->items, failed);
    if (row_integer(study, "has_figures"))
        kind->append_report(text, study);
    else
        terminal_line(text, "Its program was compiled without calibration, so it has no figures.");

    if (saturated)
        g_string_append_printf(text,
                               "\nSaturated, in these tensors, but counted: %" PRId64
                               ". Calibrate on inputs like them.\n",
                               saturated);
    append_list(text, json_object_get(study, "saturations"), "tensor", saturated, "saturated-runs");
    if (failed)
        g_string_append(text, "\nFailed\n");
    append_list(text, json_object_get(study, "failures"), "failure", failed, "failures");
}

char *gpnpu_profile_study_report(GpnpuProfile *profile, int64_t study, GError **error) {
    GString *text = g_string_new(NULL);
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) figures = study_figures(profile, study, STUDY_LISTED_ON_TERMINAL);
    study_append_report(text, figures);
    return database_end_with_text(profile, text, error);
}

char *study_json_text(json_t *figures) {
    static const char *const hidden[] = {"curve", "float_curve", "histogram", "has_figures", NULL};
    g_autoptr(json_t) shown = json_object();
    for (void *at = json_object_iter(figures); at; at = json_object_iter_next(figures, at))
        if (!json_is_null(json_object_iter_value(at)) &&
            !g_strv_contains(hidden, json_object_iter_key(at)))
            json_object_set(shown, json_object_iter_key(at), json_object_iter_value(at));
    g_autofree char *json = json_dumps(shown, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    return g_strconcat(json, "\n", NULL);
}

char *gpnpu_profile_study_json(GpnpuProfile *profile, int64_t study, GError **error) {
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) figures = study_figures(profile, study, STUDY_LISTED_WHOLE);
    return database_end(profile, error) ? study_json_text(figures) : NULL;
}
