/* What kind of input a path is, going by its name. */
#ifndef GPNPU_JOBS_LISTING_H
#define GPNPU_JOBS_LISTING_H

#include <stdbool.h>

/* In lower case, with their dots, the likeliest first. Ends with NULL. */
extern const char *const listing_suffixes[];

typedef enum { LISTING_TENSOR, LISTING_PICTURE, LISTING_AUDIO, LISTING_OTHER } ListingKind;

ListingKind listing_kind(const char *path);

/* Like strcmp, but numbers go by their value. */
int listing_compare(const char *first, const char *second);

/* In either letter case. */
bool listing_has_suffix(const char *path, const char *suffix);

/* Whether `path` is a folder that holds one run's inputs. */
bool listing_is_data_set(const char *path);

/* Whether a folder's entry counts as an input. */
bool listing_looks_like_input(const char *path);

#endif
