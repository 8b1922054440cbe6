/* What comes out of a profile: queries, the terminal report, exports and diffs. */
#include "tests/traces/sample.h"
#include "traces/database.h"

#include <gpnpu/assembly.h>
#include <gpnpu/text.h>

static const char hostile_name[] =
    "=1+2,\"');DROP TABLE runs;--</script><!--\x1b[2J\xe2\x80\x8f\xff";

static GpnpuProfile *hostile_profile(void) {
    g_autoptr(Sample) sample = sample_run(0, NULL, true);
    GpnpuRegion *region = gpnpu_program_region(sample->program, 1);
    g_free(region->name);
    region->name = g_strdup(hostile_name);
    sample->record.input = sample->record.program_name = hostile_name;
    sample->record.program_hash = "0123456789abcdef";
    GpnpuProfile *profile = sample_open(NULL);
    ck_assert_int_eq(gpnpu_profile_add_run(profile, &sample->record, NULL), 1);
    return profile;
}

START_TEST(text_is_escaped_and_aligned) {
    g_autofree char *escaped = gpnpu_text_escape("a\n\x1b\xc2\x9b\xe2\x80\x8f\xffé");
    ck_assert_str_eq(escaped, "a\\x0a\\x1b\\u009b\\u200f\\xffé");
    g_autoptr(GpnpuTable) table = gpnpu_table_new("name", "count", NULL);
    gpnpu_table_add(table, "日本語");
    gpnpu_table_add_count(table, -123456);
    gpnpu_table_add(table, "a");
    gpnpu_table_add_count(table, 1000);
    g_autofree char *text = gpnpu_table_text(table);
    ck_assert_str_eq(text, "name       count\n"
                           "日本語  -123,456\n"
                           "a          1,000\n");
}
END_TEST

START_TEST(names_stay_text_in_every_format) {
    g_autoptr(GpnpuProfile) profile = hostile_profile();
    const char *sql = "SELECT input, -1 AS number FROM runs";
    g_autofree char *csv = sample_query(profile, sql, NULL, GPNPU_QUERY_CSV, NULL);
    ck_assert_str_eq(csv,
                     "input,number\n"
                     "\"'=1+2,\"\"');DROP TABLE runs;--</script><!--\\x1b[2J\\u200f\ufffd\",-1\n");

    g_autofree char *json = sample_query(profile, sql, NULL, GPNPU_QUERY_JSON, NULL);
    g_autoptr(json_t) rows = json_loads(json, 0, NULL);
    g_autofree char *valid_name = g_utf8_make_valid(hostile_name, -1);
    ck_assert_str_eq(row_text(json_array_get(rows, 0), "input"), valid_name);

    g_autofree char *table = sample_query(profile, sql, NULL, GPNPU_QUERY_TABLE, NULL);
    g_autofree char *report = gpnpu_profile_report(profile, 0, NULL);
    g_autofree char *printed = g_strconcat(table, report, json, NULL);
    ck_assert_contains(report, "\\x1b[2J");
    ck_assert_ptr_null(strchr(printed, '\x1b'));
    ck_assert_ptr_null(strstr(printed, "\xe2\x80\x8f"));

    g_autofree char *path = sample_path("page.html");
    ck_assert(gpnpu_profile_write_html(profile, 0, path, NULL));
    g_autofree char *page = support_read(path, NULL);
    ck_assert_contains(page, "--\\u003c/script>\\u003c!--");
    ck_assert_ptr_null(strstr(page, "<!--"));
}
END_TEST

START_TEST(every_query_file_is_a_named_query_that_runs) {
    g_autoptr(GpnpuProfile) profile = hostile_profile();
    g_autofree char *list = gpnpu_profile_query_list();
    g_autofree char *folder_path = support_source_path("traces/queries");
    g_autoptr(GDir) folder = g_dir_open(folder_path, 0, NULL);
    int with_rows = 0;
    for (const char *file = g_dir_read_name(folder); file; file = g_dir_read_name(folder)) {
        g_autofree char *name = g_strndup(file, strlen(file) - strlen(".sql"));
        ck_assert_contains(list, name);
        g_autoptr(GError) error = NULL;
        g_autofree char *json =
            sample_query(profile, name, strstr(name, "smallest") ? "latency_ms=1" : NULL,
                         GPNPU_QUERY_JSON, &error);
        ck_assert_no_error(error);
        with_rows += strchr(json, '{') != NULL;
    }
    ck_assert_int_ge(with_rows, 15); /* the others are about studies, saturation or banks */
}
END_TEST

START_TEST(queries_take_parameters) {
    g_autofree char *path = sample_profile(0, NULL, true);
    g_autoptr(Sample) longer = sample_run(90, NULL, true);
    sample_record(path, longer);
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(path, GPNPU_PROFILE_READ, NULL);
    static const char *const cases[][3] = {
        {"hottest-regions", NULL, "core\nmultiply,"},
        {"Hottest_Regions", "run=1", "core\nfetch,"},
        {"hottest-instructions", "region=store", "external_stalls\nstore,"},
        {"SELECT typeof(:a), x'00ff', NULL, 0.5", "a=1.5", "\nreal,AP8=,,0.5\n"},
        {"SELECT typeof(:a)", "a=-.5e3", "\nreal\n"},
        {"SELECT typeof(:a)", "a=0", "\ninteger\n"},
        {"SELECT :a", "a=0x00010000", "\n0x00010000\n"}, /* as the views give an address */
        {"SELECT :a", "a=007", "\n007\n"},
        {"SELECT :a", "a=nan", "\nnan\n"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *csv =
            sample_query(profile, cases[i][0], cases[i][1], GPNPU_QUERY_CSV, NULL);
        ck_assert_contains(csv, cases[i][2]);
    }
}
END_TEST

START_TEST(json_drops_no_column) {
    g_autoptr(GpnpuProfile) profile = sample_open(NULL);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(
        sample_query(profile, "SELECT 1 AS id, 2 AS id", NULL, GPNPU_QUERY_JSON, &error));
    ck_assert_contains(error->message, "two columns are called 'id'");
}
END_TEST

/* As those of an unrolled loop are. */
START_TEST(the_report_shows_regions_that_are_equally_long) {
    g_autoptr(GString) source = g_string_new(NULL);
    for (int i = 0; i < 60; i++)
        g_string_append_printf(source, ".region {\"name\":\"step%d\"}\nregion step%d\nli a7, 93\n",
                               i, i);
    g_string_append(source, "ecall\n");
    g_autofree char *source_path = support_scratch_file("steps.s", source->str, -1);
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program = gpnpu_assemble_file(source_path, &machine, &error);
    ck_assert_no_error(error);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    g_autoptr(GpnpuRun) run = gpnpu_simulator_run(simulator, NULL, 0, NULL, NULL);
    g_autoptr(GpnpuProfile) profile = sample_open(NULL);
    gpnpu_profile_add_run(profile, &(GpnpuRunRecord){.program = program, .run = run}, NULL);
    g_autofree char *report = gpnpu_profile_report(profile, 0, NULL);
    ck_assert_contains(report, "\nstep40 ");
    ck_assert_ptr_null(strstr(report, "\nstep50 "));
    ck_assert_contains(report, "and 12 more regions");
}
END_TEST

START_TEST(a_long_result_goes_on_in_further_tables) {
    g_autoptr(GpnpuProfile) profile = sample_open(NULL);
    g_autofree char *text = sample_query(
        profile,
        "WITH n(row) AS (SELECT 1 UNION SELECT row + 1 FROM n LIMIT 10001) SELECT * FROM n", NULL,
        GPNPU_QUERY_TABLE, NULL);
    g_autofree char *long_text = sample_query(
        profile, "WITH n(row) AS (VALUES (1), (2), (3)) SELECT hex(zeroblob(1500000)) AS z FROM n",
        NULL, GPNPU_QUERY_CSV, NULL);
    ck_assert_uint_eq(strlen(long_text), 2 + 3 * 3000001);
    ck_assert(g_str_has_suffix(text, " 9999\n10000\n\n  row\n10001\n"));
}
END_TEST

START_TEST(bad_queries_are_refused) {
    g_autoptr(GpnpuProfile) profile = hostile_profile();
    static const char *const cases[][3] = {
        {"hotest", NULL, "neither a named query nor SQL"},
        {"SELECT nothing_here FROM runs", NULL, "no such column"},
        {"DELETE FROM run_log", NULL, "only read"},
        {"DELETE FROM run_log RETURNING id", NULL, "only read"},
        {"ATTACH ':memory:' AS other", NULL, "only read"},
        {"SELECT 1; SELECT 2", NULL, "exactly one statement"},
        {"-- a comment", NULL, "exactly one statement"},
        {"smallest-machine", NULL, "needs latency_ms=VALUE"},
        {"smallest-machine", "latency_ms=soon", "number of milliseconds"},
        {"headroom", "rnu=1", "'rnu=1' does not set"},
        {"headroom", "run=9", "holds no run 9"},
        {"failures", "study=last", "holds no study last"},
        {"SELECT abs(-9223372036854775807 - 1)", NULL, "overflow"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        ck_assert_ptr_null(
            sample_query(profile, cases[i][0], cases[i][1], GPNPU_QUERY_TABLE, &error));
        ck_assert_contains(error->message, cases[i][2]);
    }
    g_autofree char *count =
        sample_query(profile, "SELECT count(*) AS n FROM runs", NULL, GPNPU_QUERY_CSV, NULL);
    ck_assert_str_eq(count, "n\n1\n");
}
END_TEST

START_TEST(the_summary_adds_up_on_any_number_of_cores) {
    static const char *const settings[] = {"num_cores=1", "num_cores=3"};
    g_autofree char *path = sample_profile(0, settings[_i], false);
    g_autoptr(GpnpuProfile) profile = sample_open(path);
    g_autofree char *text = gpnpu_profile_summary_json(profile, 0, NULL);
    g_autoptr(json_t) summary = json_loads(text, 0, NULL);
    int64_t sum = 0;
    for (GpnpuCategory category = 0; category < GPNPU_CATEGORY_COUNT; category++)
        sum += row_integer(summary, gpnpu_category_name(category));
    ck_assert_int_eq(sum, row_integer(summary, "total"));
    ck_assert_int_eq(row_integer(summary, "mac"), 40);
    ck_assert_int_eq(row_integer(json_object_get(summary, "ExtBytes"), "LOAD"), _i ? 768 : 256);
    ck_assert_int_eq(row_integer(json_object_get(summary, "ExtBytes"), "STORE"), 256);
}
END_TEST

START_TEST(the_trace_has_the_regions_and_transfers_without_overlap) {
    g_autofree char *path = sample_profile(0, "clock_freq_ghz=1.7", true);
    g_autofree char *trace_path = sample_path("trace.json");
    g_autoptr(GpnpuProfile) profile = sample_open(path);
    ck_assert(gpnpu_profile_write_perfetto(profile, 0, trace_path, NULL));
    g_autoptr(json_t) trace = json_load_file(trace_path, 0, NULL);
    const json_t *events = json_object_get(trace, "traceEvents");
    g_autoptr(GString) names = g_string_new(NULL);
    double thread_ends[8] = {0};
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (!g_str_equal(row_text(event, "ph"), "X"))
            continue;
        double *end = &thread_ends[row_integer(event, "tid")];
        ck_assert_double_ge(row_number(event, "ts") + 1e-9, *end);
        *end = row_number(event, "ts") + row_number(event, "dur");
        g_string_append_printf(names, "%d:%s ", (int)row_integer(event, "tid"),
                               row_text(event, "name"));
    }
    ck_assert_str_eq(names->str, "1:fetch 1:multiply 1:store 2:fetch 3:store 4:fetch 5:store ");
    g_autofree char *cycles = sample_sql(path, "SELECT total_cycles FROM runs");
    ck_assert_double_eq_tol(thread_ends[1], g_ascii_strtod(cycles, NULL) / 1700, 0.001);
}
END_TEST

START_TEST(a_report_fails_without_leaving_or_harming_a_file) {
    g_autofree char *path = sample_profile(0, NULL, false);
    g_autofree char *page = sample_path("page.html");
    g_autoptr(GpnpuProfile) profile = sample_open(path);
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_profile_write_html(profile, 9, page, &error));
    ck_assert_contains(error->message, "holds no run 9");
    ck_assert(!g_file_test(page, G_FILE_TEST_EXISTS));
    ck_assert(!gpnpu_profile_write_html(profile, 0, path, NULL));
    ck_assert_ptr_null(gpnpu_profile_study_report(profile, 0, NULL));
    ck_assert_sql(path, "SELECT count(*) FROM runs", "1");
}
END_TEST

START_TEST(a_diff_shows_what_moved) {
    g_autofree char *before = sample_profile(0, NULL, false);
    g_autofree char *after = sample_profile(10, NULL, false);
    double growth = 0;
    g_autofree char *text =
        gpnpu_profile_diff((GpnpuDiffSide){before, 0}, (GpnpuDiffSide){after, 0}, &growth, NULL);
    ck_assert(g_regex_match_simple("\nmac +40 +80 +\\+40 +\\+100.00%\n", text, 0, 0));
    ck_assert(g_regex_match_simple("\nfetch +([0-9,]+) +\\1 +0\n", text, 0, 0));
    ck_assert_double_gt(growth, 0);

    g_autofree char *cycles = sample_sql(before, "SELECT 2 * total_cycles FROM runs");
    g_autofree char *json = g_strdup_printf(
        "\xef\xbb\xbf\r\n{\"compute\": 1, \"mac\": 80.0, \"data_array\": 1, \"data_ocm\": 1,"
        " \"data_external\": 1, \"total\": %s}",
        cycles);
    g_autofree char *summary = support_scratch_file("summary.json", json, -1);
    g_autofree char *by_category =
        gpnpu_profile_diff((GpnpuDiffSide){summary, 0}, (GpnpuDiffSide){before, 0}, &growth, NULL);
    ck_assert_double_eq(growth, -50);
    ck_assert(g_regex_match_simple("\nmac +80 +40 +-40 +-50.00%\n", by_category, 0, 0));
    ck_assert_ptr_null(strstr(by_category, "region"));
}
END_TEST

START_TEST(a_diff_refuses_what_is_no_summary) {
    static const char *const cases[][2] = {
        {"{\"compute\": 1}", "no count of cycles for \"mac\""},
        {"{\"compute\": -1}", "no count of cycles for \"compute\""},
        {"{\n\"compute\"", "line 2"},
        {"compute = 1", "not a gpnpu profile"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = support_scratch_file("summary.json", cases[i][0], -1);
        g_autoptr(GError) error = NULL;
        double growth = 0;
        GpnpuDiffSide side = {path, 0};
        ck_assert_ptr_null(gpnpu_profile_diff(side, side, &growth, &error));
        ck_assert_contains(error->message, cases[i][1]);
    }
}
END_TEST

Suite *reports_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("reports", &tests);
    tcase_add_test(tests, text_is_escaped_and_aligned);
    tcase_add_test(tests, names_stay_text_in_every_format);
    tcase_add_test(tests, every_query_file_is_a_named_query_that_runs);
    tcase_add_test(tests, queries_take_parameters);
    tcase_add_test(tests, json_drops_no_column);
    tcase_add_test(tests, the_report_shows_regions_that_are_equally_long);
    tcase_add_test(tests, a_long_result_goes_on_in_further_tables);
    tcase_add_test(tests, bad_queries_are_refused);
    tcase_add_loop_test(tests, the_summary_adds_up_on_any_number_of_cores, 0, 2);
    tcase_add_test(tests, the_trace_has_the_regions_and_transfers_without_overlap);
    tcase_add_test(tests, a_report_fails_without_leaving_or_harming_a_file);
    tcase_add_test(tests, a_diff_shows_what_moved);
    tcase_add_test(tests, a_diff_refuses_what_is_no_summary);
    return suite;
}
