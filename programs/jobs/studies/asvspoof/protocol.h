/* The ASVspoof challenges' protocols and keys. This folder has all the rules that are theirs alone.
 */
#ifndef GPNPU_JOBS_PROTOCOL_H
#define GPNPU_JOBS_PROTOCOL_H

#include "programs/jobs/studies/rows.h"
#include "programs/jobs/studies/trials.h"

/* Adds the trials of `text`, which must outlive the list. `score_heading` gets the first line of
 * the challenge's score file, or NULL where that has none. */
bool protocol_parse(TrialList *list, char *text, const char **score_heading, GError **error);
/* The same from the list's origin. */
bool protocol_read(TrialList *list, const char **score_heading, GError **error);

/* The last column after the first that is one of `keys`, written "a|b|c", or else 0. */
int protocol_find_key(const Rows *rows, const char *keys);
/* Sets the trial's attack, codec and subset from a row whose key is in that column. */
void protocol_take_conditions(const Rows *rows, int key_column, Trial *trial);

#endif
