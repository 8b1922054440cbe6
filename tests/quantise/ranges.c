/* Range files: saved, edited, written by hand and malformed. */
#include "compiler/quantise/range_file.h"

#include "tests/quantise/bench.h"

#define SPECTRUM                                                                                   \
    "x: 1024 = input\nf: 1x63x32 = view x strides=0,16,1\nw: 1x16x32 = constant random\n"          \
    "p = matmul f w squares=2\ne = add p 1e-9\nl = log e\nv: 1x4x8 = constant random\ny = matmul " \
    "l v\noutput y\n"
#define LAYERS                                                                                     \
    "x: 1x2x9x9 = input\nimage = transpose x order=0,2,3,1\nw: 4x3x3x2 = constant random\n"        \
    "c = conv image w\nraw = transpose c order=0,3,1,2\nrelu = max raw 0\nback = transpose relu "  \
    "order=0,2,3,1\n"                                                                              \
    "v: 3x1x1x4 = constant random\ny = conv back v\noutput y\n"

static void use_ranges(Bench *bench, const char *text) {
    bench->options.ranges_path = bench->ranges_path = support_scratch_file("ranges.json", text, -1);
}

static GBytes *program_bytes(Bench *bench) {
    bench_quantise(bench);
    g_autoptr(GpnpuProgram) program = bench_program(bench);
    return gpnpu_program_to_bytes(program, NULL);
}

START_TEST(saved_ranges_give_the_same_program) {
    g_autoptr(Bench) bench = bench_new(_i % 3 ? SPECTRUM : LAYERS);
    if (_i % 3 == 1)
        bench_fade_rows(bench, 64);
    bench->options.precision = _i / 3;
    g_autoptr(GBytes) calibrated = program_bytes(bench);
    g_autofree char *saved = gpnpu_quantised_ranges(bench->quantised);
    use_ranges(bench, saved);
    bench->options.calibration = NULL;
    g_autoptr(GBytes) repeated = program_bytes(bench);
    ck_assert_str_eq(bench->warnings->str, "");
    ck_assert(g_bytes_equal(calibrated, repeated));

    bench->options.unoptimised = true; /* which has other tensors, and must not mind */
    bench_quantise(bench);
}
END_TEST

START_TEST(letter_case_changes_nothing) {
    g_autoptr(Bench) bench = bench_new(_i ? SPECTRUM : LAYERS);
    g_autoptr(GBytes) calibrated = program_bytes(bench);
    g_autofree char *saved = gpnpu_quantised_ranges(bench->quantised);
    g_autofree char *capitals = g_ascii_strup(saved, -1);
    use_ranges(bench, capitals);
    bench->options.calibration = NULL;
    g_autoptr(GBytes) repeated = program_bytes(bench);
    ck_assert(g_bytes_equal(calibrated, repeated));
}
END_TEST

START_TEST(the_ranges_of_another_model_are_refused) {
    g_autoptr(Bench) other = bench_new("a: 4 = input\nb = sin a\noutput b\n");
    bench_quantise(other);
    g_autofree char *saved = gpnpu_quantised_ranges(other->quantised);
    g_autoptr(Bench) bench = bench_new(LAYERS);
    use_ranges(bench, saved);
    bench_refuses(bench, "ranges.json: it names none of this model's tensors");
}
END_TEST

START_TEST(an_edited_range_sets_the_format) {
    g_autoptr(Bench) bench = bench_new(LAYERS);
    bench->options.precision = GPNPU_PRECISION_INT8;
    bench_quantise(bench);
    g_autofree char *saved = gpnpu_quantised_ranges(bench->quantised);
    g_autoptr(GRegex) line = g_regex_new("\"x\": \\[[^]]*]", 0, 0, NULL);
    g_autofree char *edited =
        g_regex_replace_literal(line, saved, -1, 0, "\"x\": [-2.55, 2.55]", 0, NULL);
    use_ranges(bench, edited);
    bench->options.calibration = NULL;
    bench_quantise(bench);
    ck_assert_double_eq_tol(bench_node(bench, "x")->format.scale, 0.02, 1e-6);
}
END_TEST

/* "raw" is fused away, and "relu" is a transpose that cancels. */
START_TEST(the_models_own_names_are_enough) {
    g_autoptr(Bench) bench = bench_new(LAYERS);
    use_ranges(bench,
               "{\"X\": [-1, 1], \"raw\": [-9, 9], \"relu\": [[0, 2], [0, 5.1]], \"y\": [-9, 9]}");
    bench->options.precision = GPNPU_PRECISION_INT8;
    bench->options.calibration = NULL;
    bench_quantise(bench);
    ck_assert_contains(bench->warnings->str, "random inputs");
    ck_assert(!bench->quantised->uncalibrated);
    ck_assert_double_eq_tol(bench_node(bench, "y")->inputs[0]->format.scale, 0.02, 1e-6);
    ck_assert_double_gt(bench_accuracy(bench).decibels, 30);
}
END_TEST

START_TEST(a_range_that_had_to_be_invented_leaves_the_program_uncalibrated) {
    g_autoptr(Bench) bench = bench_new(LAYERS);
    use_ranges(bench, "{\"x\": [-1, 1], \"y\": [-9, 9]}");
    bench->options.calibration = NULL;
    bench_quantise(bench);
    ck_assert_contains(bench->warnings->str, "ranges.json has no range for 'relu");
    g_autoptr(GpnpuProgram) program = bench_program(bench);
    ck_assert(program->uncalibrated);
}
END_TEST

START_TEST(made_up_names_match_whatever_their_numbers) {
    g_autoptr(Bench) bench = bench_new(SPECTRUM);
    bench_fade_rows(bench, 64);
    g_autoptr(GBytes) calibrated = program_bytes(bench);
    g_autofree char *saved = gpnpu_quantised_ranges(bench->quantised);
    g_autoptr(GString) renumbered = g_string_new(saved);
    ck_assert_int_gt(g_string_replace(renumbered, "~", "~10", 0), 0);
    use_ranges(bench, renumbered->str);
    bench->options.calibration = NULL;
    g_autoptr(GBytes) repeated = program_bytes(bench);
    ck_assert(g_bytes_equal(calibrated, repeated));
}
END_TEST

/* The model's range for a tensor says nothing of its mantissas. */
START_TEST(a_range_does_not_reach_mantissas) {
    g_autoptr(Bench) bench = bench_new(SPECTRUM);
    GRAPH_EACH_NODE (node, bench->model->graph)
        node_add_source(node, node->name);
    use_ranges(bench, "{\"p\": [0, 1e-3], \"e\": [0, 1e-3]}");
    bench->options.calibration = NULL;
    bench_quantise(bench);
    ck_assert_double_gt(bench_accuracy(bench).decibels, 25);
}
END_TEST

START_TEST(a_misspelt_name_is_refused_with_the_nearest) {
    g_autoptr(Bench) bench = bench_new(LAYERS);
    use_ranges(bench, "{\"rellu\": [0, 1]}");
    bench_refuses(bench, "ranges.json: the model has no tensor 'rellu'; the nearest is 'relu'");
    bench->options.ranges_path = "missing.json";
    bench_refuses(bench, "missing.json");
}
END_TEST

START_TEST(files_as_people_save_them) {
    static const char TEXT[] =
        "\xEF\xBB\xBF// ranges\r\n\r\n{\t\"a//b#c\\\"\": [-1, 2e0], # why \"\r\n"
        "/* over\r\ntwo lines */ \"d\": [[1, 2], [-3, 0]] }\r\n";
    g_autoptr(GError) error = NULL;
    g_autoptr(GHashTable) ranges = range_file_parse(TEXT, sizeof TEXT - 1, "r.json", &error);
    ck_assert_no_error(error);
    ck_assert_int_eq(g_hash_table_size(ranges), 2);
    ck_assert_double_eq(calibration_entry(ranges, "a//b#c\"")->range.high, 2);
    ck_assert_double_eq(calibration_entry(ranges, "d")->range.low, -3);
    ck_assert_double_eq(calibration_entry(ranges, "d")->range.high, 2);
}
END_TEST

static const char *const MALFORMED[][2] = {
    {"", "line 1"},
    {"[1, 2]", "names none"},
    {"{\n\"x\": [1, 2],\n}", "line 3"},
    {"{\"x\": [0, 1], \"x\": [0, 2]}", "duplicate"},
    {"{\"x\": [2, 1]}", "'x' must be [low, high]"},
    {"{\"x\": [0, 1e300]}", "'x' must be"},
    {"{\"x\": [[0, 1], 5]}", "'x' must be"},
    {"{\"x\": \"wide\"}", "'x' must be"},
    {"{\"x#sensitivity\": [0, 1]}", "must have 2 pairs"},
    {"{\"x\": [0, 1]} /* open", "line 1"},
    {"{\"x\": [0, 1], \"\\", "line 1"},
};

START_TEST(a_malformed_file_says_why) {
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(
        range_file_parse(MALFORMED[_i][0], strlen(MALFORMED[_i][0]), "r.json", &error));
    ck_assert(g_str_has_prefix(error->message, "r.json: "));
    ck_assert_contains(error->message, MALFORMED[_i][1]);
}
END_TEST

Suite *ranges_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("ranges", &tests);
    tcase_add_loop_test(tests, saved_ranges_give_the_same_program, 0, 9);
    tcase_add_loop_test(tests, letter_case_changes_nothing, 0, 2);
    tcase_add_test(tests, the_ranges_of_another_model_are_refused);
    tcase_add_test(tests, an_edited_range_sets_the_format);
    tcase_add_test(tests, the_models_own_names_are_enough);
    tcase_add_test(tests, a_range_does_not_reach_mantissas);
    tcase_add_test(tests, a_misspelt_name_is_refused_with_the_nearest);
    tcase_add_test(tests, files_as_people_save_them);
    tcase_add_loop_test(tests, a_malformed_file_says_why, 0, G_N_ELEMENTS(MALFORMED));
    tcase_add_test(tests, a_range_that_had_to_be_invented_leaves_the_program_uncalibrated);
    tcase_add_test(tests, made_up_names_match_whatever_their_numbers);
    return suite;
}
