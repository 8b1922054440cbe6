/* What the profile's tests share: runs of sample.s, and SQL through a connection of their own. */
#ifndef TESTS_TRACES_SAMPLE_H
#define TESTS_TRACES_SAMPLE_H

#include "tests/support/support.h"

#include <gpnpu/profile.h>

typedef struct {
    GpnpuProgram *program;
    GpnpuRun *run;
    GpnpuRunRecord record;
} Sample;

/* Runs sample.s with `extra_repeats` as its first input element. `setting` is NULL, or one
 * "KEY=VALUE" of the machine. */
Sample *sample_run(int extra_repeats, const char *setting, bool detail);
void sample_free(Sample *sample);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sample, sample_free)

/* A path in a new scratch folder. */
char *sample_path(const char *name);
GpnpuProfile *sample_open(const char *path);
/* Opens the profile, adds the run and closes it again. */
void sample_record(const char *path, const Sample *sample);
/* A new profile with one run. */
char *sample_profile(int extra_repeats, const char *setting, bool detail);

/* What gpnpu_profile_query prints, or NULL where it fails. `parameter` may be NULL. */
char *sample_query(GpnpuProfile *profile, const char *query, const char *parameter,
                   GpnpuQueryFormat format, GError **error);
/* All rows, with | between columns and a space between rows. */
char *sample_sql(const char *path, const char *sql);

#define ck_assert_sql(path, sql, expected)                                                         \
    do {                                                                                           \
        g_autofree char *rows = sample_sql(path, sql);                                             \
        ck_assert_str_eq(rows, expected);                                                          \
    } while (0)

Suite *views_suite(void);
Suite *safety_suite(void);
Suite *studies_suite(void);
Suite *reports_suite(void);

#endif
