/* An evaluation's figures: accuracy, equal error rates and agreement with float.
 *
 * The equal error rate is the ASVspoof challenge's. Trials are put in order of score, bona fide
 * ones first among equals, and a threshold is tried after each. At the first where the share of
 * bona fide trials rejected is nearest to the share of spoofs accepted, the rate is the mean of the
 * two. An attack's rate sets its own spoofs against all bona fide trials. SQLite does the sorting,
 * and one pass serves all attacks, so memory does not grow with the trials. */
#include "traces/study.h"
#include "traces/terminal.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_ATTACKS = 200 };

/* The search for the threshold of one set of spoofs. */
typedef struct {
    int64_t spoofs, accepted;
    double least_gap, rate;
} Search;

static Search search_new(int64_t spoofs) {
    /* Below every score, no bona fide trial is rejected and every spoof is accepted. */
    return (Search){.spoofs = spoofs, .accepted = spoofs, .least_gap = 1, .rate = 0.5};
}

static void search_try(Search *search, double rejected_share) {
    double accepted_share = (double)search->accepted / (double)search->spoofs;
    double gap = fabs(rejected_share - accepted_share);
    if (gap < search->least_gap) {
        search->least_gap = gap;
        search->rate = (rejected_share + accepted_share) / 2;
    }
}

static void search_reject_spoof(Search *search, double rejected_share) {
    search->accepted--;
    search_try(search, rejected_share);
}

/* Sets `field` of the study and of each of its attacks, by the simulated or the float scores. */
static void add_equal_error_rates(GpnpuProfile *profile, json_t *study, bool by_float,
                                  const char *field) {
    int64_t bonafide = row_integer(study, "bonafide");
    if (!bonafide || !row_integer(study, "spoofs"))
        return;
    const json_t *attacks = json_object_get(study, "attacks");
    size_t attack_count = json_array_size(attacks);
    Search searches[MOST_ATTACKS + 1];
    Search *pooled = &searches[attack_count];
    *pooled = search_new(row_integer(study, "spoofs"));
    g_autoptr(GHashTable) by_attack = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < attack_count; i++) {
        const json_t *attack = json_array_get(attacks, i);
        searches[i] = search_new(row_integer(attack, "spoofs"));
        g_hash_table_insert(by_attack, (char *)row_text(attack, "attack"), &searches[i]);
    }

    sqlite3_stmt *trials =
        database_prepare(profile,
                         "SELECT key = 'spoof', attack FROM study_items"
                         " WHERE study_id = ? AND key IS NOT NULL AND score IS NOT NULL"
                         " ORDER BY iif(?, float_score, score), 1",
                         "ii", row_integer(study, "id"), (int64_t)by_float);
    int64_t rejected = 0;
    while (database_step(profile, trials)) {
        bool is_spoof = sqlite3_column_int(trials, 0);
        rejected += !is_spoof;
        double rejected_share = (double)rejected / (double)bonafide;
        if (is_spoof) {
            Search *own = g_hash_table_lookup(by_attack, database_text(trials, 1));
            if (own)
                search_reject_spoof(own, rejected_share);
            search_reject_spoof(pooled, rejected_share);
        } else {
            for (size_t i = 0; i <= attack_count; i++)
                search_try(&searches[i], rejected_share);
        }
    }

    json_object_set_new(study, field, json_real(100 * pooled->rate));
    for (size_t i = 0; i < attack_count; i++)
        json_object_set_new(json_array_get(attacks, i), field, json_real(100 * searches[i].rate));
}

void evaluation_add_figures(GpnpuProfile *profile, json_t *study) {
    int64_t id = row_integer(study, "id");
    json_object_update_new(
        study, database_row(profile,
                            "SELECT count(*) AS scored, count(key) AS keyed,"
                            " sum(key = 'bonafide') AS bonafide, sum(key = 'spoof') AS spoofs,"
                            " sum(verdict = key) AS correct, sum(verdict = 'bonafide') AS accepted,"
                            " count(float_score) AS compared,"
                            " sum(float_verdict = key) AS float_correct,"
                            " sum(verdict = float_verdict) AS agreeing,"
                            " avg(abs(score - float_score)) AS mean_error,"
                            " max(abs(score - float_score)) AS worst_error"
                            " FROM trials WHERE study_id = ? AND score IS NOT NULL",
                            "i", id));
    json_object_set_new(
        study, "attacks",
        database_rows(profile,
                      "SELECT attack, count(*) AS spoofs, sum(verdict = 'bonafide') AS accepted"
                      " FROM trials WHERE study_id = ? AND key = 'spoof' AND score IS NOT NULL"
                      " AND attack <> '' GROUP BY attack ORDER BY attack LIMIT ?",
                      "ii", id, (int64_t)MOST_ATTACKS));
    add_equal_error_rates(profile, study, false, "eer_percent");
    if (row_integer(study, "compared") == row_integer(study, "scored"))
        add_equal_error_rates(profile, study, true, "float_eer_percent");
}

static void append_share(GString *text, const char *label, int64_t part, int64_t whole) {
    terminal_line(text, "%-24s %.2f%% (%" PRId64 " of %" PRId64 ")", label,
                  100.0 * (double)part / (double)whole, part, whole);
}

static void append_attacks(GString *text, const json_t *attacks, bool with_float) {
    g_autoptr(GpnpuTable) table = gpnpu_table_new("attack", "spoofs", "accepted", "EER", NULL);
    if (with_float)
        terminal_add_column(table, "float EER");
    for (size_t i = 0; i < json_array_size(attacks); i++) {
        const json_t *attack = json_array_get(attacks, i);
        gpnpu_table_add(table, "%s", row_text(attack, "attack"));
        gpnpu_table_add_count(table, row_integer(attack, "spoofs"));
        gpnpu_table_add_count(table, row_integer(attack, "accepted"));
        gpnpu_table_add(table, "%.2f%%", row_number(attack, "eer_percent"));
        if (with_float)
            gpnpu_table_add(table, "%.2f%%", row_number(attack, "float_eer_percent"));
    }
    terminal_table(text, table);
}

void evaluation_append_report(GString *text, const json_t *study) {
    int64_t scored = row_integer(study, "scored");
    int64_t keyed = row_integer(study, "keyed");
    int64_t compared = row_integer(study, "compared");
    bool has_rate = json_object_get(study, "eer_percent") != NULL;
    bool has_float_rate = json_object_get(study, "float_eer_percent") != NULL;
    if (!scored)
        return;
    terminal_line(text, "Scored by %s; %g or more means bona fide.",
                  row_text(study, "score_output"), row_number(study, "threshold"));
    g_string_append_c(text, '\n');
    append_share(text, "Called bona fide", row_integer(study, "accepted"), scored);
    if (keyed)
        append_share(text, "Accuracy", row_integer(study, "correct"), keyed);
    if (has_rate)
        terminal_line(text, "%-24s %.2f%%", "Equal error rate (EER)",
                      row_number(study, "eer_percent"));
    else
        terminal_line(text, "An equal error rate needs both bona fide and spoof keys.");
    if (has_float_rate) {
        append_share(text, "Float accuracy", row_integer(study, "float_correct"), keyed);
        terminal_line(text, "%-24s %.2f%%", "Float EER", row_number(study, "float_eer_percent"));
    }
    if (compared) {
        append_share(text, "Agreement with float", row_integer(study, "agreeing"), compared);
        terminal_line(text, "%-24s mean %.4g, worst %.4g", "Error against float",
                      row_number(study, "mean_error"), row_number(study, "worst_error"));
    }
    const json_t *attacks = json_object_get(study, "attacks");
    if (has_rate && json_array_size(attacks))
        append_attacks(text, attacks, has_float_rate);
}

bool gpnpu_profile_write_scores(GpnpuProfile *profile, int64_t study, const char *path,
                                GError **error) {
    GString *text = g_string_new(NULL);
    database_begin(profile, GPNPU_PROFILE_READ);
    int64_t id = database_integer(
        profile, "SELECT max(id) FROM studies WHERE kind = 'evaluation' AND ? IN (0, id)", "i",
        study);
    if (!id)
        database_fail(profile, "holds no %sevaluation to give the scores of", study ? "such " : "");
    sqlite3_stmt *trials = database_prepare(profile,
                                            "SELECT trial, printf('%.9g', score) FROM trials WHERE"
                                            " study_id = ? AND score IS NOT NULL ORDER BY position",
                                            "i", id);
    while (database_step(profile, trials))
        terminal_line(text, "%s %s", database_text(trials, 0), database_text(trials, 1));
    return database_end_with_file(profile, text, path, error);
}
