/* A classifier's figures: top-1 and top-5, on the device and in float, and the inputs on which the
 * two disagree. */
#include "traces/study.h"
#include "traces/terminal.h"

static const char counts_sql[] =
    "SELECT count(*) AS scored, sum(predicted = class) AS correct, sum(rank <= 5) AS in_top5,"
    " avg(predicted = class) AS top1, avg(rank <= 5) AS top5,"
    " nullif(count(float_predicted), 0) AS compared,"
    " sum(float_predicted = class) AS float_correct, sum(float_rank <= 5) AS float_in_top5,"
    " avg(float_predicted = class) AS float_top1, avg(float_rank <= 5) AS float_top5,"
    " sum(predicted = float_predicted) AS agreeing"
    " FROM study_items WHERE study_id = ? AND run_id IS NOT NULL";

static const char flipped_sql[] =
    "SELECT name AS input, key AS label, class, predicted, float_predicted FROM study_items"
    " WHERE study_id = ? AND predicted <> float_predicted ORDER BY position LIMIT ?";

void classification_add_figures(GpnpuProfile *profile, json_t *study, int64_t most_listed) {
    int64_t id = row_integer(study, "id");
    json_object_update_new(study, database_row(profile, counts_sql, "i", id));
    if (row_integer(study, "compared"))
        json_object_set_new(study, "flipped",
                            database_rows(profile, flipped_sql, "ii", id, most_listed));
}

static void append_flipped(GString *text, const json_t *study) {
    const json_t *flipped = json_object_get(study, "flipped");
    if (!json_array_size(flipped))
        return;
    g_autoptr(GpnpuTable) table =
        gpnpu_table_new("flipped", "class", "float", "device", "right on", NULL);
    for (size_t i = 0; i < json_array_size(flipped); i++) {
        const json_t *row = json_array_get(flipped, i);
        int truth = (int)row_integer(row, "class");
        int in_float = (int)row_integer(row, "float_predicted");
        int on_device = (int)row_integer(row, "predicted");
        gpnpu_table_add(table, "%s", row_text(row, "input"));
        gpnpu_table_add(table, "%d", truth);
        gpnpu_table_add(table, "%d", in_float);
        gpnpu_table_add(table, "%d", on_device);
        gpnpu_table_add(table, "%s",
                        truth == in_float    ? "float"
                        : truth == on_device ? "device"
                                             : "neither");
    }
    terminal_table(text, table);
    terminal_rest(text, json_array_size(flipped),
                  row_integer(study, "compared") - row_integer(study, "agreeing"), "flipped");
}

void classification_append_report(GString *text, const json_t *study) {
    static const struct {
        const char *label, *part, *whole;
    } shares[] = {{"Top-1", "correct", "scored"},
                  {"Top-5", "in_top5", "scored"},
                  {"Float top-1", "float_correct", "compared"},
                  {"Float top-5", "float_in_top5", "compared"},
                  {"Agreement with float", "agreeing", "compared"}};
    if (!row_integer(study, "scored"))
        return;
    terminal_line(text, "Classified by %s.", row_text(study, "score_output"));
    g_string_append_c(text, '\n');
    for (size_t i = 0; i < G_N_ELEMENTS(shares); i++)
        if (json_is_integer(json_object_get(study, shares[i].part)))
            terminal_share(text, shares[i].label, row_integer(study, shares[i].part),
                           row_integer(study, shares[i].whole));
    append_flipped(text, study);
}
