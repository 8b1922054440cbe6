/* Nothing is lost: foreign files, killed writers, files that cannot grow, and sharing. */
#include "tests/traces/sample.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static GBytes *contents_of(const char *path) {
    gsize size = 0;
    char *contents = support_read(path, &size);
    return g_bytes_new_take(contents, size);
}

static void check_refused_unchanged(const char *path, const char *cause) {
    g_autoptr(GBytes) before = contents_of(path);
    for (GpnpuProfileMode mode = GPNPU_PROFILE_READ; mode <= GPNPU_PROFILE_APPEND; mode++) {
        g_autoptr(GError) error = NULL;
        ck_assert_ptr_null(gpnpu_profile_open(path, mode, &error));
        ck_assert_contains(error->message, path);
        ck_assert_contains(error->message, cause);
    }
    g_autoptr(GBytes) after = contents_of(path);
    ck_assert(g_bytes_equal(before, after));
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    ck_assert(!g_file_test(log, G_FILE_TEST_EXISTS));
}

START_TEST(other_files_are_refused_unchanged) {
    g_autofree char *text = support_scratch_file("notes.db", "these are my notes\n", -1);
    check_refused_unchanged(text, "not a gpnpu profile");
    g_autofree char *one_byte = support_scratch_file("one.db", "\n", -1);
    check_refused_unchanged(one_byte, "not a gpnpu profile");

    g_autofree char *foreign = sample_path("foreign.db");
    ck_assert_sql(foreign, "PRAGMA journal_mode = WAL; CREATE TABLE runs (id)", "wal");
    check_refused_unchanged(foreign, "not a gpnpu profile");

    g_autofree char *newer = sample_profile(0, NULL, false);
    ck_assert_sql(newer, "PRAGMA user_version = 3", "");
    check_refused_unchanged(newer, "version 3, newer");

    g_autofree char *cut_short = sample_profile(0, NULL, false);
    ck_assert_int_eq(truncate(cut_short, 8192), 0);
    check_refused_unchanged(cut_short, "malformed");
}
END_TEST

/* A newer gpnpu was killed after it had converted the profile, and only its log says so. */
START_TEST(a_newer_version_in_the_log_is_refused_unchanged) {
    g_autofree char *path = sample_profile(0, NULL, false);
    sqlite3 *newer = NULL;
    ck_assert_int_eq(sqlite3_open(path, &newer), SQLITE_OK);
    sqlite3_db_config(newer, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    ck_assert_int_eq(sqlite3_exec(newer, "PRAGMA user_version = 3", NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(newer);

    g_autoptr(GBytes) before = contents_of(path);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(gpnpu_profile_open(path, GPNPU_PROFILE_APPEND, &error));
    ck_assert_contains(error->message, "version 3, newer");
    g_autoptr(GBytes) after = contents_of(path);
    ck_assert(g_bytes_equal(before, after));
}
END_TEST

START_TEST(reading_creates_nothing) {
    g_autofree char *path = sample_path("absent.db");
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(gpnpu_profile_open(path, GPNPU_PROFILE_READ, &error));
    ck_assert_contains(error->message, "No such file");
    ck_assert(!g_file_test(path, G_FILE_TEST_EXISTS));
}
END_TEST

START_TEST(any_name_is_a_file) {
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    g_autofree char *folder = support_scratch_folder();
    g_autofree char *start = g_get_current_dir();
    ck_assert_int_eq(g_chdir(folder), 0);
    static const char *const names[] = {":memory:", "file:a?mode=ro#b", "100% профиль.db"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        sample_record(names[i], sample);
        ck_assert(g_file_test(names[i], G_FILE_TEST_IS_REGULAR));
    }
    ck_assert_int_eq(g_chdir(start), 0);
}
END_TEST

static void check_whole(const char *path) {
    ck_assert_sql(path, "PRAGMA integrity_check; PRAGMA foreign_key_check", "ok");
    ck_assert_sql(
        path,
        "SELECT count(*) FROM runs WHERE id NOT IN (SELECT run_id FROM outputs)"
        " OR total_cycles IS NOT (SELECT sum(total) FROM region_cycles WHERE run_id = id)",
        "0");
}

static void check_reports(const char *path) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(path, GPNPU_PROFILE_READ, &error);
    ck_assert_no_error(error);
    g_autofree char *report = gpnpu_profile_report(profile, 0, &error);
    ck_assert_no_error(error);
    ck_assert_contains(report, "\nmultiply ");
}

static int64_t count_runs(const char *path) {
    g_autofree char *count = sample_sql(path, "SELECT count(*) FROM runs");
    return g_ascii_strtoll(count, NULL, 10);
}

/* Adds runs that all differ, until `count` or a failure, and returns how many it added. */
static int add_runs(GpnpuProfile *profile, Sample *sample, int count, GError **error) {
    int added = 0;
    for (; profile && added < count; added++) {
        sample->run->regions[0].counters.register_bytes = (int64_t)getpid() * 1000000 + added;
        if (!gpnpu_profile_add_run(profile, &sample->record, error))
            break;
    }
    return added;
}

static pid_t start_writer(const char *path, Sample *sample, int count) {
    pid_t child = fork();
    ck_assert_int_ge(child, 0);
    if (child)
        return child;
    GpnpuProfile *profile = gpnpu_profile_open(path, GPNPU_PROFILE_APPEND, NULL);
    int added = add_runs(profile, sample, count, NULL);
    gpnpu_profile_close(profile);
    _exit(added != count);
}

START_TEST(a_killed_writer_leaves_only_whole_runs) {
    g_autoptr(Sample) sample = sample_run(0, NULL, true);
    /* The early kills land while the file is being made, and the later ones among the runs. */
    int64_t kept = 0;
    for (gulong delay_us = 200; delay_us < 100000 || kept < 20; delay_us += delay_us / 3) {
        g_autofree char *path = sample_path("killed.db");
        pid_t writer = start_writer(path, sample, G_MAXINT);
        g_usleep(delay_us);
        kill(writer, SIGKILL);
        int status = 0;
        waitpid(writer, &status, 0);
        ck_assert(WIFSIGNALED(status));
        sample_record(path, sample);
        check_whole(path);
        kept = count_runs(path);
    }
}
END_TEST

/* Returns the limit that it replaces. */
static rlim_t limit_file_size(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    (void)signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, limit.rlim_max}), 0);
    return limit.rlim_cur;
}

START_TEST(a_file_that_cannot_grow_keeps_its_runs) {
    g_autoptr(Sample) sample = sample_run(0, NULL, true);
    g_autofree char *path = sample_path("full.db");
    GpnpuProfile *profile = sample_open(path);
    rlim_t usual = limit_file_size(1 << 20);
    g_autoptr(GError) error = NULL;
    int added = add_runs(profile, sample, 10000, &error);
    limit_file_size(usual);

    ck_assert_int_gt(added, 0);
    ck_assert_ptr_nonnull(error);
    ck_assert_contains(error->message, path);
    ck_assert_int_eq(add_runs(profile, sample, 1, NULL), 1);
    gpnpu_profile_close(profile);
    check_whole(path);
    ck_assert_int_eq(count_runs(path), added + 1);
}
END_TEST

START_TEST(a_merge_that_runs_out_of_room_adds_nothing) {
    enum { RUNS = 600 };
    g_autoptr(Sample) sample = sample_run(0, NULL, true);
    g_autofree char *source_path = sample_path("many.db");
    g_autoptr(GpnpuProfile) source = sample_open(source_path);
    ck_assert_int_eq(add_runs(source, sample, RUNS, NULL), RUNS);
    g_autofree char *path = sample_profile(0, NULL, false);
    g_autoptr(GpnpuProfile) profile = sample_open(path);
    const char *sources[] = {source_path, NULL};

    g_autoptr(GError) error = NULL;
    rlim_t usual = limit_file_size(1 << 18);
    int64_t merged = gpnpu_profile_merge(profile, sources, NULL, &error);
    limit_file_size(usual);
    ck_assert_int_eq(merged, -1);
    ck_assert_contains(error->message, path);
    check_whole(path);
    ck_assert_int_eq(count_runs(path), 1);
    ck_assert_int_eq(gpnpu_profile_merge(profile, sources, NULL, NULL), RUNS);
}
END_TEST

/* To close any descriptor of a file drops all of a process's locks on it. The next process to leave
 * would then think itself the last, and delete the log that this one still writes to. */
START_TEST(a_diff_leaves_an_open_profile_its_lock) {
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    g_autofree char *path = sample_path("open.db");
    g_autoptr(GpnpuProfile) profile = sample_open(path);
    ck_assert_int_eq(add_runs(profile, sample, 1, NULL), 1);
    GpnpuDiffSide side = {path, 0};
    double growth_percent = 0;
    g_autofree char *text = gpnpu_profile_diff(side, side, &growth_percent, NULL);
    ck_assert_ptr_nonnull(text);

    pid_t other = fork();
    if (other == 0) {
        struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
        _exit(fcntl(open(path, O_RDWR), F_SETLK, &whole_file) == 0);
    }
    int status = -1;
    waitpid(other, &status, 0);
    ck_assert_int_eq(status, 0);
}
END_TEST

START_TEST(two_write_while_a_third_reads) {
    enum { RUNS_EACH = 150 };
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    g_autofree char *path = sample_path("shared.db");
    pid_t writers[] = {start_writer(path, sample, RUNS_EACH),
                       start_writer(path, sample, RUNS_EACH)};
    sample_record(path, sample); /* so that there is something to read */
    for (size_t i = 0; i < G_N_ELEMENTS(writers); i++) {
        int status = 0;
        do {
            check_whole(path);
            check_reports(path);
        } while (waitpid(writers[i], &status, WNOHANG) == 0);
        ck_assert_int_eq(status, 0);
    }
    ck_assert_int_eq(count_runs(path), (int64_t)RUNS_EACH * 2 + 1);
}
END_TEST

Suite *safety_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("safety", &tests);
    tcase_add_test(tests, other_files_are_refused_unchanged);
    tcase_add_test(tests, a_newer_version_in_the_log_is_refused_unchanged);
    tcase_add_test(tests, reading_creates_nothing);
    tcase_add_test(tests, any_name_is_a_file);
    tcase_add_test(tests, a_killed_writer_leaves_only_whole_runs);
    tcase_add_test(tests, a_file_that_cannot_grow_keeps_its_runs);
    tcase_add_test(tests, a_merge_that_runs_out_of_room_adds_nothing);
    tcase_add_test(tests, a_diff_leaves_an_open_profile_its_lock);
    tcase_add_test(tests, two_write_while_a_third_reads);
    return suite;
}
