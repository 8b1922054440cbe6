/* A detector's figures, from its scores. */
#ifndef TRACES_SCORES_H
#define TRACES_SCORES_H

#include "traces/database.h"

/* The counts of `bonafide` and `spoofs`. Where there are both: the rates and costs under the names
 * that docs/evaluation.md gives, the same for each of the `attacks` and `codecs`, and a `curve` and
 * a `histogram` to draw. With a `threshold`, each also has the spoofs that it `accepted`. */
json_t *scores_figures(GpnpuScores *scores, const GpnpuRating *rating, double threshold);

/* Those figures for the terminal: first the lines for all trials, then the tables. */
void scores_append_rates(GString *text, const json_t *figures);
void scores_append_breakdowns(GString *text, const json_t *figures);

#endif
