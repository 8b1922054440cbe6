/* Evaluations and sweeps, within a transaction that the caller holds. */
#ifndef TRACES_STUDY_H
#define TRACES_STUDY_H

#include "traces/database.h"

/* Makes way for an item by dropping an earlier failure. Returns false where it is done already. */
bool study_make_room(GpnpuProfile *profile, int64_t id, int64_t position);

/* All that the reports say of a study: its row, the counts of its `done` and `failed` items, its
 * first `failures`, and the figures of its kind, which the two functions below add. 0 means the
 * latest. */
json_t *study_figures(GpnpuProfile *profile, int64_t id);
void evaluation_add_figures(GpnpuProfile *profile, json_t *study);
void sweep_add_figures(GpnpuProfile *profile, json_t *study);

void study_append_report(GString *text, const json_t *study);
void evaluation_append_report(GString *text, const json_t *study);
void sweep_append_report(GString *text, const json_t *study);

#endif
