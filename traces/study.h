/* Evaluations and sweeps, within a transaction that the caller holds. */
#ifndef TRACES_STUDY_H
#define TRACES_STUDY_H

#include "traces/database.h"

/* The row of `studies`, with the counts of its `done` and `failed` items. 0 means the latest. */
json_t *study_find(GpnpuProfile *profile, int64_t id);
/* Makes way for an item by dropping an earlier failure. Returns false where it is done already. */
bool study_make_room(GpnpuProfile *profile, int64_t id, int64_t position);

/* All that the reports say of a study: its row, its first `failures`, and the figures of its kind,
 * which the two functions below add. */
json_t *study_figures(GpnpuProfile *profile, int64_t id);
void evaluation_add_figures(GpnpuProfile *profile, json_t *study);
void sweep_add_figures(GpnpuProfile *profile, json_t *study);

void study_append_report(GString *text, const json_t *study);
void evaluation_append_report(GString *text, const json_t *study);
void sweep_append_report(GString *text, const json_t *study);

#endif
