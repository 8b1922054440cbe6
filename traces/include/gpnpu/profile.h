/* The profile: an SQLite database of runs, and the reports that are made from it. docs/profile.md
 * explains its views. Text that a function returns is safe on a terminal; the caller frees it.
 * A GpnpuProfile is for one thread at a time. Any number of processes may share its file. */
#ifndef GPNPU_PROFILE_H
#define GPNPU_PROFILE_H

#include <gpnpu/machine.h>
#include <gpnpu/program.h>
#include <gpnpu/sim.h>
#include <gpnpu/technology.h>
#include <stdio.h>

typedef struct GpnpuProfile GpnpuProfile;

typedef enum {
    GPNPU_PROFILE_READ,
    GPNPU_PROFILE_APPEND, /* creates the file where there is none */
} GpnpuProfileMode;

/* A file that is not a profile, or is of a newer version, is refused and left as it is. Appending
 * upgrades one of an older version, and reading leaves it unchanged. Without a `path`, the profile
 * is a temporary one that closing deletes. */
GpnpuProfile *gpnpu_profile_open(const char *path, GpnpuProfileMode mode, GError **error);
void gpnpu_profile_close(GpnpuProfile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuProfile, gpnpu_profile_close)

/* Recording. Each call is one transaction. */

typedef struct {
    const GpnpuProgram *program;
    const char *program_name;    /* its path, or its model's; may be NULL */
    const char *program_hash;    /* from gpnpu_program_hash; NULL has it computed for each run */
    const GpnpuMachine *machine; /* that it ran on; NULL for the program's own */
    const char *input;           /* its path or name */
    const GpnpuRun *run;         /* with per-instruction and per-transfer detail where it has it */
    double host_seconds;         /* that the simulation took, or 0 */
    const char *engine;          /* that simulated it, such as "fast"; may be NULL */
    int64_t window;              /* of a long clip, from 0 */
    double start_seconds;        /* of that window */
    const GpnpuTechnology *technology; /* for its area and energy; NULL for the default */
} GpnpuRunRecord;

/* Returns the run's id, or 0. */
int64_t gpnpu_profile_add_run(GpnpuProfile *profile, const GpnpuRunRecord *record, GError **error);

/* A study is an evaluation or a sweep: a numbered list of items, its trials or points, that can be
 * resumed and spread over shards. Add the items in order of position, so that runs get the same
 * ids however the work was divided. */
typedef enum {
    GPNPU_STUDY_EVALUATION, /* of a detector */
    GPNPU_STUDY_SWEEP,
    GPNPU_STUDY_CLASSIFICATION, /* the evaluation of a classifier */
} GpnpuStudyKind;

/* A cost of floor + miss * the share of bona fide trials rejected + false_alarm * the share of
 * spoofs accepted. It holds for one attack, for one codec or, with neither, for all trials. */
typedef struct {
    const char *attack, *codec;
    double floor, miss, false_alarm;
} GpnpuDetectionCost;

/* How a detector's scores become figures. It changes no score, so a study may resume under another.
 */
typedef struct {
    const char *subset; /* trials of any other count in no figure; NULL for all */
    double miss_weight; /* of the detection cost, where a false alarm weighs 1; 0 for none */
    const GpnpuDetectionCost *tandem_costs; /* those of a speaker verifier behind the detector */
    int tandem_cost_count;
} GpnpuRating;

typedef struct {
    GpnpuStudyKind kind;
    const char *name; /* for people: the protocol's or the model's path */
    /* A hash of all that decides the items and their results, the same in every shard. */
    const char *fingerprint;
    int64_t item_count; /* over all shards */
    /* Shard i of n, counted from 1, has the items whose position % n == i - 1. The whole is 1/1. */
    int shard, shard_count;
    const char *score_output; /* evaluations: the output that is the score */
    double threshold;         /* evaluations: a score of at least this means bona fide */
    const char *windows;      /* how a long clip's windows made one score; may be NULL */
    /* The first line of a score file with tabs. NULL for one with spaces, and no such line. */
    const char *score_heading;
    GpnpuRating rating;
} GpnpuStudy;

/* Returns the study's id, or 0. A study with the same fingerprint is resumed. */
int64_t gpnpu_profile_begin_study(GpnpuProfile *profile, const GpnpuStudy *study, GError **error);

typedef enum { GPNPU_ITEM_ABSENT, GPNPU_ITEM_FAILED, GPNPU_ITEM_DONE } GpnpuItemState;

/* For resuming. To add an item again replaces a failure, and leaves a finished one as it is. */
GpnpuItemState gpnpu_profile_item_state(GpnpuProfile *profile, int64_t study, int64_t position);

/* The `input_digest` of a finished trial, or NULL. The caller frees it. */
char *gpnpu_profile_trial_digest(GpnpuProfile *profile, int64_t study, int64_t position);
/* Removes an item with its runs, as when its input has changed. */
bool gpnpu_profile_drop_item(GpnpuProfile *profile, int64_t study, int64_t position,
                             GError **error);

typedef enum { GPNPU_KEY_UNKNOWN, GPNPU_KEY_BONAFIDE, GPNPU_KEY_SPOOF } GpnpuTrialKey;

/* What a classifier made of an input. */
typedef struct {
    int predicted; /* the class */
    int rank;      /* of the true class, from 1; 0 where only the predicted one is known */
} GpnpuPrediction;

typedef struct {
    int64_t position; /* in the protocol, from 0 */
    const char *name;
    GpnpuTrialKey key;
    const char *attack; /* or NULL */
    double score;
    bool has_float_score;
    double float_score;
    const char *failure; /* why it has no run, or NULL */

    const char *input_digest;   /* of its file's contents, or NULL */
    const char *codec, *subset; /* or NULL */

    /* In a classification, these stand for the key and the scores. */
    const char *label;
    int true_class;
    GpnpuPrediction prediction, float_prediction;
} GpnpuTrial;

/* A run for each window of a trial's clip but the last, which comes with the trial. */
bool gpnpu_profile_add_window(GpnpuProfile *profile, int64_t study, int64_t position,
                              const GpnpuRunRecord *record, GError **error);

/* `record` is NULL for a failure, here and for a point. */
bool gpnpu_profile_add_trial(GpnpuProfile *profile, int64_t study, const GpnpuTrial *trial,
                             const GpnpuRunRecord *record, GError **error);

typedef struct {
    int64_t position; /* in the grid, from 0 */
    int parameter_count;
    const char *const *keys;   /* the varied machine keys and compiler options */
    const char *const *values; /* as the user typed them */
    const char *failure;       /* why it has no run, or NULL */
} GpnpuPoint;

bool gpnpu_profile_add_point(GpnpuProfile *profile, int64_t study, const GpnpuPoint *point,
                             const GpnpuRunRecord *record, GError **error);

/* Copies what `profile` lacks from the profiles at `paths`, which ends with NULL, in one
 * transaction, with the tables that users have added. Returns how many runs were new, or -1. */
int64_t gpnpu_profile_merge(GpnpuProfile *profile, const char *const *paths,
                            const GpnpuObserver *observer, GError **error);
/* A line for each shard of a study that is missing or unfinished; empty where there is none. */
char *gpnpu_profile_missing_shards(GpnpuProfile *profile, GError **error);

/* Reports. A `run` or `study` of 0 means the latest. Files are written whole or not at all. */

enum { GPNPU_RUN_BEFORE_LATEST = -1 }; /* as a `run` */

/* Total cycles, runs a second and the bars by category and region, and then, where the run belongs
 * to a study, that study's report. */
char *gpnpu_profile_report(GpnpuProfile *profile, int64_t run, GError **error);
/* An evaluation's accuracy, equal error rates and agreement with float, or a sweep's Pareto fronts
 * and the weight of each parameter. */
char *gpnpu_profile_study_report(GpnpuProfile *profile, int64_t study, GError **error);
/* The same as one JSON object, whose lists are complete. */
char *gpnpu_profile_study_json(GpnpuProfile *profile, int64_t study, GError **error);
/* The run's cycles and external bytes as JSON, under the keys of Quadric's summary. */
char *gpnpu_profile_summary_json(GpnpuProfile *profile, int64_t run, GError **error);
bool gpnpu_profile_write_html(GpnpuProfile *profile, int64_t run, const char *path, GError **error);
bool gpnpu_profile_write_perfetto(GpnpuProfile *profile, int64_t run, const char *path,
                                  GError **error);
/* The challenge's score file: a trial's name and score on each line, in the protocol's order.
 * Here 0 means the latest evaluation, whatever sweeps came after it. */
bool gpnpu_profile_write_scores(GpnpuProfile *profile, int64_t study, const char *path,
                                GError **error);

/* A detector's scores on their own, from any source. They give an evaluation's figures. */

typedef struct GpnpuScores GpnpuScores;

GpnpuScores *gpnpu_scores_new(void);
void gpnpu_scores_free(GpnpuScores *scores);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuScores, gpnpu_scores_free)

/* `attack` and `codec` may be NULL. */
void gpnpu_scores_add(GpnpuScores *scores, double score, bool is_spoof, const char *attack,
                      const char *codec);
/* The last score that is rejected at the equal error rate, among the trials of `codec` or, for
 * NULL, among all. NaN without trials of both kinds. */
double gpnpu_scores_equal_error_threshold(GpnpuScores *scores, const char *codec);

char *gpnpu_scores_report(GpnpuScores *scores, const GpnpuRating *rating);
char *gpnpu_scores_json(GpnpuScores *scores, const GpnpuRating *rating);
bool gpnpu_scores_write_html(GpnpuScores *scores, const GpnpuRating *rating, const char *title,
                             const char *path, GError **error);

/* Queries. */

typedef enum { GPNPU_QUERY_TABLE, GPNPU_QUERY_CSV, GPNPU_QUERY_JSON } GpnpuQueryFormat;

/* Runs a named query, or SQL that only reads, and writes its rows to `stream`. `parameters` are
 * "NAME=VALUE" strings for its :NAME placeholders, and end with NULL; there may be none. */
bool gpnpu_profile_query(GpnpuProfile *profile, const char *name_or_sql,
                         const char *const *parameters, GpnpuQueryFormat format, FILE *stream,
                         GError **error);
/* A table of the named queries and the question that each answers. */
char *gpnpu_profile_query_list(void);

/* Comparing. */

typedef struct {
    const char *path; /* a profile, or a JSON summary */
    int64_t run;
} GpnpuDiffSide;

/* A table of how the cycles moved, by category and, between two runs, by region. `growth_percent`
 * gets the change of the total. */
char *gpnpu_profile_diff(GpnpuDiffSide before, GpnpuDiffSide after, double *growth_percent,
                         GError **error);

#endif
