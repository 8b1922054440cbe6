/* The trials of an evaluation: which inputs there are, and the truth about each. */
#ifndef GPNPU_JOBS_TRIALS_H
#define GPNPU_JOBS_TRIALS_H

#include <gpnpu/jobs.h>

typedef struct {
    const char *name;
    const char *label;                   /* a classifier's class, as it is written */
    const char *attack, *codec, *subset; /* a detector's; each may be NULL */
    int truth;                           /* the number of that class, or else a GpnpuTrialKey */
    int line;
} Trial;

/* Starts as zeros, but for its origin. */
typedef struct {
    const char *origin; /* the file or folder that lists them */
    GArray *trials;
    GPtrArray *strings; /* that they point into */
} TrialList;

void trial_list_clear(TrialList *list);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(TrialList, trial_list_clear)

void trial_list_add(TrialList *list, const Trial *trial);
/* Takes `text`, which may be NULL, and returns it. */
char *trial_list_keep(TrialList *list, char *text);

static inline guint trial_list_length(const TrialList *list) {
    return list->trials ? list->trials->len : 0;
}

static inline Trial *trial_list_get(const TrialList *list, size_t position) {
    return &g_array_index(list->trials, Trial, position);
}

/* Leaves each trial once. With a `folder`, two names for one of its files are one trial. Refuses a
 * list that says different things of a trial, or is empty. */
bool trial_list_finish(TrialList *list, const char *folder, const GpnpuObserver *observer,
                       GError **error);

/* The path of the input that `name` stands for in `folder`, or NULL. The caller frees it. */
char *trial_find_input(const char *folder, const char *name);

#endif
