/* Reads a classifier's trials, each with its `label` as it is written. */
#ifndef GPNPU_JOBS_LABELS_H
#define GPNPU_JOBS_LABELS_H

#include "programs/jobs/reader.h"
#include "programs/jobs/studies/trials.h"

/* From the text of a CSV file about the inputs in `folder`. The text must outlive the list.
 * `column` is the heading, or the number from 1, of the classes; it may be NULL. */
bool labels_from_table(TrialList *list, char *text, const char *folder, const char *column,
                       GError **error);

/* Every input for `reader` below a subfolder of the list's origin, whose name labels it. */
bool labels_from_subfolders(TrialList *list, const Reader *reader, GError **error);

#endif
