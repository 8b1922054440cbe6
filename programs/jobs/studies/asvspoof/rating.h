/* How the challenges rate a detector's scores. */
#ifndef GPNPU_JOBS_RATING_H
#define GPNPU_JOBS_RATING_H

#include "programs/jobs/studies/rows.h"
#include "programs/jobs/studies/trials.h"

/* Fills in `rating` for the trials of `list`, which keeps its strings. `tandem_costs` gets the
 * array behind it, which the caller frees even after a failure. */
bool rating_prepare(TrialList *list, const GpnpuRatingOptions *options, GpnpuRating *rating,
                    GArray **tandem_costs, GError **error);

/* A trial of no subset belongs to every one. */
bool rating_includes(const char *subset, const Trial *trial);

/* Reads the one number in a row that is not in `skipped_column`. Returns false with no error where
 * there is none. */
bool rating_read_score(const Rows *rows, int skipped_column, double *score, GError **error);

#endif
