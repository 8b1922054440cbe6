/* A detector's figures on the terminal, and as JSON. */
#include "traces/scores.h"
#include "traces/study.h"
#include "traces/terminal.h"

#include <math.h>

typedef enum { COUNT, RATE, COST } Style;

typedef struct {
    const char *key, *heading;
    Style style;
    const char *label; /* of its line for all trials, where it has one */
} Figure;

static const Figure all_figures[] = {
    {"bonafide", "bona fide", COUNT, NULL}, {"spoofs", "spoofs", COUNT, NULL},
    {"accepted", "accepted", COUNT, NULL},  {"eer", "EER", RATE, "Equal error rate (EER)"},
    {"float_eer", "float EER", RATE, NULL}, {"min_tdcf", "min t-DCF", COST, "min t-DCF"},
    {"min_dcf", "minDCF", COST, "minDCF"},  {"act_dcf", "actDCF", COST, "actDCF"},
    {"cllr", "Cllr", COST, "Cllr"},
};

static bool has(const json_t *row, const Figure *figure) {
    return json_is_number(json_object_get(row, figure->key));
}

static char *figure_text(const json_t *row, const Figure *figure) {
    if (!has(row, figure))
        return g_strdup("-");
    if (figure->style == COUNT)
        return gpnpu_text_count(row_integer(row, figure->key));
    double value = row_number(row, figure->key);
    return figure->style == RATE ? g_strdup_printf("%.2f%%", 100 * value)
                                 : g_strdup_printf("%.4f", value);
}

void scores_append_rates(GString *text, const json_t *figures) {
    if (!json_object_get(figures, "eer"))
        terminal_line(text, "An equal error rate needs both bona fide and spoof keys.");
    for (size_t i = 0; i < G_N_ELEMENTS(all_figures); i++) {
        const Figure *figure = &all_figures[i];
        g_autofree char *value = figure_text(figures, figure);
        if (figure->label && has(figures, figure))
            terminal_line(text, "%-*s %s", TERMINAL_LABEL_WIDTH, figure->label, value);
    }
}

/* It has a column for each figure from `first` on that all the trials together have. */
static void append_breakdown(GString *text, const json_t *figures, const char *list,
                             const char *group, size_t first) {
    const json_t *rows = json_object_get(figures, list);
    if (!json_array_size(rows))
        return;
    g_autoptr(GpnpuTable) table = gpnpu_table_new(group, NULL);
    for (size_t i = first; i < G_N_ELEMENTS(all_figures); i++)
        if (has(figures, &all_figures[i]))
            terminal_add_column(table, all_figures[i].heading);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        gpnpu_table_add(table, "%s", row_text(json_array_get(rows, row), group));
        for (size_t i = first; i < G_N_ELEMENTS(all_figures); i++) {
            g_autofree char *cell = figure_text(json_array_get(rows, row), &all_figures[i]);
            if (has(figures, &all_figures[i]))
                gpnpu_table_add(table, "%s", cell);
        }
    }
    terminal_table(text, table);
}

void scores_append_breakdowns(GString *text, const json_t *figures) {
    append_breakdown(text, figures, "attacks", "attack", 1); /* all share the bona fide trials */
    append_breakdown(text, figures, "codecs", "codec", 0);
}

char *gpnpu_scores_report(GpnpuScores *scores, const GpnpuRating *rating) {
    g_autoptr(json_t) figures = scores_figures(scores, rating, NAN);
    g_autofree char *bonafide = gpnpu_text_count(row_integer(figures, "bonafide"));
    g_autofree char *spoofs = gpnpu_text_count(row_integer(figures, "spoofs"));
    GString *text = g_string_new(NULL);
    terminal_line(text, "%s bona fide and %s spoof trials%s%s", bonafide, spoofs,
                  rating->subset ? " of the subset " : "", row_text(figures, "subset"));
    scores_append_rates(g_string_append_c(text, '\n'), figures);
    scores_append_breakdowns(text, figures);
    return g_string_free(text, FALSE);
}

char *gpnpu_scores_json(GpnpuScores *scores, const GpnpuRating *rating) {
    g_autoptr(json_t) figures = scores_figures(scores, rating, NAN);
    return study_json_text(figures);
}
