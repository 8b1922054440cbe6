/* A detector's evaluation: its accuracy, its agreement with float, the figures that scores.c makes
 * of its scores, and its score file. */
#include "traces/scores.h"
#include "traces/study.h"
#include "traces/terminal.h"

#include <inttypes.h>

static const char counts_sql[] =
    "SELECT count(*) AS scored, count(key) AS keyed, sum(verdict = key) AS correct,"
    " avg(verdict = key) AS accuracy, sum(verdict = 'bonafide') AS called_bonafide,"
    " nullif(count(float_score), 0) AS compared, sum(float_verdict = key) AS float_correct,"
    " sum(verdict = float_verdict) AS agreeing, avg(abs(score - float_score)) AS mean_error,"
    " max(abs(score - float_score)) AS worst_error"
    " FROM trials WHERE study_id = ? AND rated AND score IS NOT NULL";

static json_t *rate(GpnpuProfile *profile, const json_t *study, const GpnpuRating *rating,
                    bool by_float) {
    g_autoptr(GpnpuScores) scores = gpnpu_scores_new();
    sqlite3_stmt *trials = database_prepare(
        profile,
        "SELECT iif(?, float_score, score), key = 'spoof', attack, codec FROM trials"
        " WHERE study_id = ? AND rated AND key IS NOT NULL AND score IS NOT NULL",
        "ii", (int64_t)by_float, row_integer(study, "id"));
    while (database_step(profile, trials))
        gpnpu_scores_add(scores, sqlite3_column_double(trials, 0), sqlite3_column_int(trials, 1),
                         database_text(trials, 2), database_text(trials, 3));
    return scores_figures(scores, rating, row_number(study, "threshold"));
}

static const char *text_or_null(const json_t *row, const char *column) {
    return *row_text(row, column) ? row_text(row, column) : NULL;
}

static void add_device_rates(GpnpuProfile *profile, json_t *study) {
    g_autoptr(json_t) rows =
        database_rows(profile, "SELECT * FROM study_tandem_costs WHERE study_id = ?", "i",
                      row_integer(study, "id"));
    size_t count = json_array_size(rows);
    g_autofree GpnpuDetectionCost *costs = g_new(GpnpuDetectionCost, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(rows, i);
        costs[i] = (GpnpuDetectionCost){text_or_null(row, "attack"), text_or_null(row, "codec"),
                                        row_number(row, "floor_cost"), row_number(row, "miss_cost"),
                                        row_number(row, "false_alarm_cost")};
    }
    GpnpuRating rating = {.miss_weight = row_number(study, "miss_weight"),
                          .tandem_costs = costs,
                          .tandem_cost_count = (int)count};
    json_object_update_new(study, rate(profile, study, &rating, false));
}

static void copy_float_rate(json_t *figures, const json_t *in_float) {
    json_object_set(figures, "float_eer", json_object_get(in_float, "eer"));
}

/* The trials are the same, and so are the rows of the breakdowns. */
static void add_float_rates(GpnpuProfile *profile, json_t *study) {
    static const char *const lists[] = {"attacks", "codecs"};
    g_autoptr(json_t) in_float = rate(profile, study, &(GpnpuRating){0}, true);
    copy_float_rate(study, in_float);
    json_object_set(study, "float_curve", json_object_get(in_float, "curve"));
    for (size_t list = 0; list < G_N_ELEMENTS(lists); list++) {
        const json_t *rows = json_object_get(study, lists[list]);
        for (size_t i = 0; i < json_array_size(rows); i++)
            copy_float_rate(json_array_get(rows, i),
                            json_array_get(json_object_get(in_float, lists[list]), i));
    }
}

void evaluation_add_figures(GpnpuProfile *profile, json_t *study,
                            int64_t most_listed G_GNUC_UNUSED) {
    json_object_update_new(study, database_row(profile, counts_sql, "i", row_integer(study, "id")));
    add_device_rates(profile, study);
    if (row_integer(study, "compared") == row_integer(study, "scored"))
        add_float_rates(profile, study);
}

static void append_float(GString *text, const json_t *study) {
    int64_t compared = row_integer(study, "compared");
    if (json_object_get(study, "float_eer")) {
        terminal_share(text, "Float accuracy", row_integer(study, "float_correct"),
                       row_integer(study, "keyed"));
        terminal_line(text, "%-*s %.2f%%", TERMINAL_LABEL_WIDTH, "Float EER",
                      100 * row_number(study, "float_eer"));
    }
    if (compared) {
        terminal_share(text, "Agreement with float", row_integer(study, "agreeing"), compared);
        terminal_line(text, "%-*s mean %.4g, worst %.4g", TERMINAL_LABEL_WIDTH,
                      "Error against float", row_number(study, "mean_error"),
                      row_number(study, "worst_error"));
    }
}

void evaluation_append_report(GString *text, const json_t *study) {
    int64_t scored = row_integer(study, "scored");
    int64_t keyed = row_integer(study, "keyed");
    if (*row_text(study, "subset"))
        terminal_line(text, "The figures are those of the subset %s: %" PRId64 " trials.",
                      row_text(study, "subset"), scored);
    if (!scored)
        return;
    terminal_line(text, "Scored by %s; %g or more means bona fide.",
                  row_text(study, "score_output"), row_number(study, "threshold"));
    g_string_append_c(text, '\n');
    terminal_share(text, "Called bona fide", row_integer(study, "called_bonafide"), scored);
    if (keyed)
        terminal_share(text, "Accuracy", row_integer(study, "correct"), keyed);
    scores_append_rates(text, study);
    append_float(text, study);
    scores_append_breakdowns(text, study);
}

/* A name that has a separator in it is quoted, as in a protocol. */
static void append_score(GString *text, const char *trial, char separator, const char *score) {
    g_autofree char *name = gpnpu_text_escape(trial);
    const char *quote = strpbrk(name, " ,;") ? "\"" : "";
    g_string_append_printf(text, "%s%s%s%c%s\n", quote, name, quote, separator, score);
}

bool gpnpu_profile_write_scores(GpnpuProfile *profile, int64_t study, const char *path,
                                GError **error) {
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(json_t) row = database_row(
        profile,
        "SELECT id, score_heading, (SELECT calibrated FROM runs r JOIN programs p ON p.id ="
        " program_id WHERE r.id = (SELECT id FROM run_log WHERE study_id = s.id)) IS 0"
        " AS uncalibrated FROM studies s WHERE kind = 'evaluation' AND ? IN (0, id) ORDER BY id "
        "DESC",
        "i", study);
    if (!row)
        database_fail(profile, "holds no %sevaluation to give the scores of", study ? "such " : "");
    if (row_integer(row, "uncalibrated"))
        database_fail(profile, "the evaluation's program was compiled without calibration, so it "
                               "has no scores");
    const char *heading = row_text(row, "score_heading");
    GString *text = g_string_append(g_string_new(heading), *heading ? "\n" : "");
    sqlite3_stmt *trials = database_prepare(profile,
                                            "SELECT trial, printf('%.9g', score) FROM trials WHERE"
                                            " study_id = ? AND score IS NOT NULL ORDER BY position",
                                            "i", row_integer(row, "id"));
    while (database_step(profile, trials))
        append_score(text, database_text(trials, 0), *heading ? '\t' : ' ',
                     database_text(trials, 1));
    return database_end_with_file(profile, text, path, error);
}
