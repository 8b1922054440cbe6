/* Evaluations and sweeps: their figures, resuming, shards and merging. */
#include "tests/traces/sample.h"

#include <math.h>

static int64_t begin(GpnpuProfile *profile, GpnpuStudyKind kind, int count, int shard, int shards) {
    GpnpuStudy study = {.kind = kind,
                        .name = "list.txt",
                        .fingerprint = kind == GPNPU_STUDY_SWEEP ? "sweep" : "evaluation",
                        .item_count = count,
                        .shard = shard,
                        .shard_count = shards,
                        .score_output = "logit"};
    int64_t id = gpnpu_profile_begin_study(profile, &study, NULL);
    ck_assert_int_gt(id, 0);
    return id;
}

/* A trial without an attack is bona fide. */
static GpnpuTrial trial(int position, const char *attack, double score, double float_score) {
    return (GpnpuTrial){.position = position,
                        .name = attack ? attack : "genuine",
                        .key = attack ? GPNPU_KEY_SPOOF : GPNPU_KEY_BONAFIDE,
                        .attack = attack,
                        .score = score,
                        .has_float_score = !isnan(float_score),
                        .float_score = float_score};
}

static char *report_on(const GpnpuTrial *trials, int count) {
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    g_autoptr(GpnpuProfile) profile = sample_open(NULL);
    int64_t id = begin(profile, GPNPU_STUDY_EVALUATION, count, 1, 1);
    for (int i = 0; i < count; i++)
        ck_assert(gpnpu_profile_add_trial(profile, id, &trials[i],
                                          trials[i].failure ? NULL : &sample->record, NULL));
    return gpnpu_profile_report(profile, 0, NULL);
}

START_TEST(an_evaluation_has_the_figures_worked_out_by_hand) {
    /* By score: A A bona B bona B bona bona. After the first B, a quarter of each kind is wrong.
     * Against B alone the errors meet at a half, and A never overlaps. Float separates them all. */
    const GpnpuTrial trials[] = {trial(0, "A", -5, -5),  trial(1, "A", -4, -4),
                                 trial(2, NULL, -3, 1),  trial(3, "B", -2, -2),
                                 trial(4, NULL, 1, 1),   trial(5, "B", 2, -1),
                                 trial(6, NULL, 3, 3.5), trial(7, NULL, 4, 4.5)};
    g_autofree char *text = report_on(trials, G_N_ELEMENTS(trials));
    ck_assert_contains(text, "8 of 8 trials done, 0 failed");
    ck_assert_contains(text, "Accuracy                 75.00% (6 of 8)");
    ck_assert_contains(text, "Equal error rate (EER)   25.00%");
    ck_assert_contains(text, "Float accuracy           100.00% (8 of 8)");
    ck_assert_contains(text, "Float EER                0.00%");
    ck_assert_contains(text, "Agreement with float     75.00% (6 of 8)");
    ck_assert_contains(text, "mean 1, worst 4");
    ck_assert_contains(text, "A            2         0   0.00%      0.00%");
    ck_assert_contains(text, "B            2         1  50.00%      0.00%");
}
END_TEST

START_TEST(ties_count_against_the_detector) {
    const GpnpuTrial trials[] = {trial(0, "A", 1, NAN), trial(1, NULL, 1, NAN)};
    g_autofree char *text = report_on(trials, 2);
    ck_assert_contains(text, "Equal error rate (EER)   100.00%");
    ck_assert_ptr_null(strstr(text, "float"));
}
END_TEST

START_TEST(without_keys_there_are_only_verdicts) {
    const GpnpuTrial trials[] = {{.position = 0, .name = "a", .score = 0},
                                 {.position = 1, .name = "b", .score = -1}};
    g_autofree char *text = report_on(trials, 2);
    ck_assert_contains(text, "Called bona fide         50.00% (1 of 2)");
    ck_assert_contains(text, "needs both");
    ck_assert_ptr_null(strstr(text, "Accuracy"));
}
END_TEST

START_TEST(nothing_but_failures_is_still_a_report) {
    GpnpuTrial trials[22];
    for (int i = 0; i < 22; i++)
        trials[i] = (GpnpuTrial){.position = i, .name = "clip", .failure = "no such\x1b file"};
    g_autofree char *text = report_on(trials, 22);
    ck_assert_contains(text, "0 of 22 trials done, 22 failed");
    ck_assert_contains(text, "clip: no such\\x1b file");
    ck_assert_contains(text, "and 2 more");
}
END_TEST

START_TEST(resuming_replaces_failures_and_keeps_results) {
    g_autofree char *path = sample_path("resumed.db");
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    g_autoptr(GpnpuProfile) profile = sample_open(path);
    int64_t id = begin(profile, GPNPU_STUDY_EVALUATION, 3, 1, 1);
    GpnpuTrial failed = {.position = 0, .name = "first", .failure = "unreadable"};
    GpnpuTrial done = trial(1, "A", -1.25, NAN);
    ck_assert(gpnpu_profile_add_trial(profile, id, &failed, NULL, NULL));
    ck_assert(gpnpu_profile_add_trial(profile, id, &done, &sample->record, NULL));

    ck_assert_int_eq(begin(profile, GPNPU_STUDY_EVALUATION, 3, 1, 1), id);
    ck_assert_int_eq(gpnpu_profile_item_state(profile, id, 0), GPNPU_ITEM_FAILED);
    ck_assert_int_eq(gpnpu_profile_item_state(profile, id, 1), GPNPU_ITEM_DONE);
    ck_assert_int_eq(gpnpu_profile_item_state(profile, id, 2), GPNPU_ITEM_ABSENT);
    for (int position = 0; position < 2; position++) {
        GpnpuTrial again = trial(position, NULL, 7, NAN);
        ck_assert(gpnpu_profile_add_trial(profile, id, &again, &sample->record, NULL));
    }
    ck_assert_sql(path, "SELECT score, failure, run_id FROM trials", "7.0|NULL|2 -1.25|NULL|1");

    begin(profile, GPNPU_STUDY_SWEEP, 1, 1, 1); /* which is later, but has no scores */
    g_autofree char *scores_path = sample_path("scores.txt");
    ck_assert(gpnpu_profile_write_scores(profile, 0, scores_path, NULL));
    g_autofree char *scores = support_read(scores_path, NULL);
    ck_assert_str_eq(scores, "genuine 7\nA -1.25\n");
}
END_TEST

START_TEST(a_saturated_trial_is_counted_and_listed) {
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    g_autoptr(GpnpuProfile) profile = sample_open(NULL);
    int64_t id = begin(profile, GPNPU_STUDY_EVALUATION, 2, 1, 1);
    GpnpuTrial trials[] = {trial(0, NULL, 1, NAN), trial(1, "A", -1, NAN)};
    ck_assert(gpnpu_profile_add_trial(profile, id, &trials[0], &sample->record, NULL));

    /* Only the first of its two windows saturates, and an interruption had left both behind. */
    GpnpuRun saturated = *sample->run;
    saturated.saturated = true;
    saturated.saturation_count = 2;
    saturated.saturations = (GpnpuSaturation[]){{"hidden", 1, 7, 0.1}, {"x", -1, 2, 0.001}};
    GpnpuRunRecord windows[] = {sample->record, sample->record};
    windows[0].run = &saturated;
    windows[1].window = 1;
    for (int i = 0; i < 3; i++)
        ck_assert(gpnpu_profile_add_window(profile, id, 1, &windows[i % 2], NULL));
    ck_assert(gpnpu_profile_add_trial(profile, id, &trials[1], &windows[1], NULL));

    static const char *const cases[][3] = {
        {"SELECT saturated FROM runs", NULL, "saturated\n0\n1\n0\n"},
        {"SELECT saturated FROM trials", NULL, "saturated\n0\n1\n"},
        {"saturation", "run=2", "\nhidden,multiply,7,0.1\nx,,2,0.001\n"},
        {"saturated-runs", NULL, "noise\n2,x,0.0,hidden,multiply,7,0.1\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *csv =
            sample_query(profile, cases[i][0], cases[i][1], GPNPU_QUERY_CSV, NULL);
        ck_assert_contains(csv, cases[i][2]);
    }
    g_autofree char *text = gpnpu_profile_report(profile, 2, NULL);
    ck_assert(g_regex_match_simple("saturated.*\n.*\nhidden +multiply +7 +10 dB", text, 0, 0));
    ck_assert_contains(text, "Accuracy                 100.00% (2 of 2)");
    ck_assert_contains(text, "\n  A: hidden\n");
}
END_TEST

/* A grid of 3 x 2 with these latencies in thousands of cycles; 0 cannot be compiled. */
static const char *const macs[] = {"8", "16", "32"};
static const char *const levels[] = {"0", "1"};
static const int64_t kilocycles[] = {8, 4, 6, 2, 3, 0};

static char *run_sweep(int shard, int shards) {
    char *path = sample_path("sweep.db");
    g_autoptr(GpnpuProfile) profile = sample_open(path);
    int64_t id = begin(profile, GPNPU_STUDY_SWEEP, 6, shard, shards);
    for (int position = shard - 1; position < 6; position += shards) {
        g_autofree char *setting = g_strconcat("macs_per_pe=", macs[position / 2], NULL);
        g_autoptr(Sample) sample = sample_run(position, setting, position == 1);
        sample->run->total_cycles = 1000 * kilocycles[position];
        GpnpuPoint point = {.position = position,
                            .parameter_count = 2,
                            .keys = (const char *[]){"macs_per_pe", "level"},
                            .values = (const char *[]){macs[position / 2], levels[position % 2]},
                            .failure = kilocycles[position] ? NULL : "does not fit"};
        ck_assert(gpnpu_profile_add_point(profile, id, &point,
                                          point.failure ? NULL : &sample->record, NULL));
    }
    return path;
}

START_TEST(a_sweep_has_fronts_and_effects) {
    g_autofree char *path = run_sweep(1, 1);
    ck_assert_sql(path, "SELECT cost, latency_ms FROM sweep_fronts WHERE against = 'peak_macs'",
                  "512|0.004 1024|0.002");
    ck_assert_sql(path, "SELECT position FROM sweep_fronts WHERE against = 'memory_bytes'", "3");
    /* Energy grows with the position, so the front is each point that beats all before it. */
    ck_assert_sql(path, "SELECT position FROM sweep_fronts WHERE against = 'energy'", "0 1 3");
    ck_assert_sql(path, "SELECT position FROM sweep_fronts WHERE against = 'area_mm2'", "1 3");
    /* The level gives 8/4 and 6/2, and the MACs 8/3 and 4/2. */
    ck_assert_sql(path, "SELECT key, mean_ratio, largest_ratio, comparisons FROM sweep_effects",
                  "level|2.5|3.0|2 macs_per_pe|2.333|2.667|2");

    g_autoptr(GpnpuProfile) profile = sample_open(path);
    g_autofree char *text = gpnpu_profile_study_report(profile, 0, NULL);
    ck_assert_contains(text, "5 of 6 points done, 1 failed");
    ck_assert_contains(text, "1,024    0.002000  macs_per_pe=16 level=1");
    ck_assert_contains(text, "macs_per_pe=32 level=1: does not fit");
    ck_assert(!gpnpu_profile_write_scores(profile, 0, "scores.txt", NULL));

    g_autofree char *fast =
        sample_query(profile, "smallest-machine", "latency_ms=0.0035", GPNPU_QUERY_CSV, NULL);
    ck_assert_contains(fast, "\nmacs_per_pe=16 level=1,0.002,1024,");
    g_autofree char *slow =
        sample_query(profile, "smallest-machine", "latency_ms=1", GPNPU_QUERY_CSV, NULL);
    ck_assert_contains(slow, "\nmacs_per_pe=8 level=1,");
}
END_TEST

static int64_t merge(const char *into, const char *const *paths, char **missing) {
    g_autoptr(GpnpuProfile) profile = sample_open(into);
    g_autoptr(GError) error = NULL;
    int64_t new_runs = gpnpu_profile_merge(profile, paths, NULL, &error);
    ck_assert_no_error(error);
    if (missing)
        *missing = gpnpu_profile_missing_shards(profile, NULL);
    return new_runs;
}

START_TEST(merged_shards_have_the_rows_of_a_local_run) {
    g_autofree char *local = run_sweep(1, 1);
    g_autofree char *first = run_sweep(1, 3);
    g_autofree char *second = run_sweep(2, 3);
    g_autofree char *third = run_sweep(3, 3);
    g_autofree char *merged = sample_path("merged.db");
    g_autofree char *missing = NULL;
    const char *shards[] = {third, first, second, first, NULL};
    ck_assert_int_eq(merge(merged, shards, NULL), 5);
    ck_assert_int_eq(merge(merged, shards, &missing), 0);
    ck_assert_str_eq(missing, "");

    /* Those two say when and in how many parts the work was done. */
    g_autofree char *selects = sample_sql(
        local, "SELECT 'SELECT * FROM ' || name || ';' FROM sqlite_schema WHERE type <> 'index'"
               " AND name NOT IN ('run_log', 'study_shards')");
    g_autofree char *expected = sample_sql(local, selects);
    g_autofree char *actual = sample_sql(merged, selects);
    ck_assert(g_str_equal(expected, actual));
}
END_TEST

START_TEST(a_merge_names_missing_shards) {
    g_autofree char *first = run_sweep(1, 3);
    g_autofree char *third = run_sweep(3, 3);
    ck_assert_sql(third, "DELETE FROM study_items WHERE position = 5", "");
    g_autofree char *missing = NULL;
    merge(first, (const char *[]){third, first, NULL}, &missing);
    ck_assert_str_eq(
        missing, "shard 2/3 of the sweep of list.txt is missing: 0 of its 2 items are here\n"
                 "shard 3/3 of the sweep of list.txt is unfinished: 1 of its 2 items are here\n");
}
END_TEST

static bool cancel_at_second(G_GNUC_UNUSED void *user, G_GNUC_UNUSED const char *stage,
                             int64_t done, G_GNUC_UNUSED int64_t total) {
    return done < 1;
}

START_TEST(plain_runs_merge_once_and_all_or_nothing) {
    g_autofree char *first = sample_profile(0, NULL, false);
    g_autofree char *second = sample_profile(0, NULL, false);
    g_autofree char *damaged = sample_profile(1, NULL, false);
    ck_assert_sql(damaged, "DELETE FROM timings", "");
    g_autofree char *merged = sample_path("merged.db");
    g_autoptr(GpnpuProfile) profile = sample_open(merged);
    const char *both[] = {first, second, NULL};

    GpnpuObserver cancelling = {.progress = cancel_at_second};
    ck_assert_int_eq(gpnpu_profile_merge(profile, both, &cancelling, NULL), -1);
    g_autoptr(GError) error = NULL;
    ck_assert_int_eq(
        gpnpu_profile_merge(profile, (const char *[]){first, damaged, NULL}, NULL, &error), -1);
    ck_assert_contains(error->message, damaged);
    ck_assert_sql(merged, "SELECT count(*) FROM runs", "0");

    ck_assert_int_eq(merge(merged, both, NULL), 2);
    ck_assert_int_eq(merge(merged, both, NULL), 0);
    ck_assert_int_eq(merge(first, (const char *[]){merged, NULL}, NULL), 1);
}
END_TEST

Suite *studies_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("studies", &tests);
    tcase_add_test(tests, an_evaluation_has_the_figures_worked_out_by_hand);
    tcase_add_test(tests, ties_count_against_the_detector);
    tcase_add_test(tests, without_keys_there_are_only_verdicts);
    tcase_add_test(tests, nothing_but_failures_is_still_a_report);
    tcase_add_test(tests, resuming_replaces_failures_and_keeps_results);
    tcase_add_test(tests, a_saturated_trial_is_counted_and_listed);
    tcase_add_test(tests, a_sweep_has_fronts_and_effects);
    tcase_add_test(tests, merged_shards_have_the_rows_of_a_local_run);
    tcase_add_test(tests, a_merge_names_missing_shards);
    tcase_add_test(tests, plain_runs_merge_once_and_all_or_nothing);
    return suite;
}
