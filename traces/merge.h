/* What the two halves of a merge share. Both work within transactions that the caller holds. */
#ifndef TRACES_MERGE_H
#define TRACES_MERGE_H

#include "traces/database.h"

typedef struct {
    GpnpuProfile *target, *source;
} Copier;

/* Whether the rows of `table` have an `id` that a merge changes. */
bool merge_renumbers(const char *table);
/* The target's id for the source's row `id` of such a table, or 0 where it has no such row. */
int64_t merge_find_id(Copier copier, const char *table, int64_t id);

/* Copies the tables, views, indexes and triggers that users have added, after all else. */
void merge_additions(Copier copier);

#endif
