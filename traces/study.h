/* Evaluations and sweeps, within a transaction that the caller holds. */
#ifndef TRACES_STUDY_H
#define TRACES_STUDY_H

#include "traces/database.h"

/* Deletes an item, and its runs from `first_window` on. */
void study_drop_item(GpnpuProfile *profile, int64_t id, int64_t position, int64_t first_window);

/* How long the lists of failed, saturated and flipped items may be. */
enum { STUDY_LISTED_ON_TERMINAL = 20, STUDY_LISTED_ON_PAGE = 500, STUDY_LISTED_WHOLE = -1 };

/* All that the reports say of a study: its row, the counts of its items that are `done`, `failed`
 * and `saturated`, the lists `failures` and `saturations`, and the figures of its kind, which the
 * functions below add. An `id` of 0 means the latest. */
json_t *study_figures(GpnpuProfile *profile, int64_t id, int64_t most_listed);
void evaluation_add_figures(GpnpuProfile *profile, json_t *study, int64_t most_listed);
void classification_add_figures(GpnpuProfile *profile, json_t *study, int64_t most_listed);
void sweep_add_figures(GpnpuProfile *profile, json_t *study, int64_t most_listed);

void study_append_report(GString *text, const json_t *study);
void evaluation_append_report(GString *text, const json_t *study);
void classification_append_report(GString *text, const json_t *study);
void sweep_append_report(GString *text, const json_t *study);

/* Figures as the text of --json, without those that are null or are only for drawing. */
char *study_json_text(json_t *figures);

#endif
