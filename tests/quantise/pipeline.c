/* The public interface: switches, dumps, summaries, traces and bad input. */
#include "tests/quantise/bench.h"

#define CONV                                                                                       \
    "x: 1x6x6x2 = input\nw: 4x3x3x2 = constant random\na = conv x w\ny = max a 0\n"                \
    "t = transpose y order=0,3,1,2\noutput t\n"

static void keep_dump(void *dumps, const char *pass, const char *text) {
    g_hash_table_insert(dumps, g_strdup(pass), g_strdup(text));
}

START_TEST(every_pass_before_the_back_end_dumps) {
    g_autoptr(Bench) bench = bench_new(CONV);
    g_autoptr(GHashTable) dumps = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    bench->options.dump_after = LIST("all");
    bench->options.dump = keep_dump;
    bench->options.dump_user = dumps;
    bench_quantise(bench);
    gpnpu_program_free(bench_program(bench));
    g_autoptr(GArray) passes = gpnpu_compiler_passes();
    for (guint i = 0; i < passes->len; i++) {
        const GpnpuPass *pass = &g_array_index(passes, GpnpuPass, i);
        ck_assert(g_hash_table_contains(dumps, pass->name) == !(pass->back_end && pass->optimises));
    }
    ck_assert_contains((char *)g_hash_table_lookup(dumps, "quantise"), "format=");
    ck_assert_contains((char *)g_hash_table_lookup(dumps, "generate"), "dma.start");
}
END_TEST

START_TEST(switches_choose_the_passes) {
    g_autoptr(Bench) bench = bench_new(CONV);
    bench->options.disabled_passes = LIST("fuse-activation");
    bench_quantise(bench);
    ck_assert_int_eq(bench_count_maps(bench, MAP_MAX), 1);
    bench->options =
        (GpnpuCompileOptions){.unoptimised = true, .enabled_passes = LIST("fuse-activation")};
    bench_quantise(bench);
    ck_assert_int_eq(bench_count_maps(bench, MAP_MAX), 0);
    bench->options.enabled_passes = LIST("fuse-activaton");
    bench_refuses(bench, "the nearest is 'fuse-activation'");
}
END_TEST

static void keep_name(void *names, const char *name, G_GNUC_UNUSED const GpnpuTensor *tensor) {
    g_string_append_printf(names, "%s ", name);
}

START_TEST(a_trace_has_the_programs_tensors) {
    g_autoptr(Bench) bench = bench_new(CONV);
    bench->options.unoptimised = _i == 1;
    bench->options.pins = _i == 2 ? LIST("a = i16") : NULL;
    bench_quantise(bench);
    g_autoptr(GpnpuProgram) program = bench_program(bench);
    g_autoptr(GpnpuModel) model =
        gpnpu_model_load(bench->path, &(GpnpuLoadOptions){.program = program}, NULL);
    g_autoptr(GString) names = g_string_new(NULL);
    g_autoptr(GPtrArray) outputs = gpnpu_model_trace(
        model, (GpnpuTensor *[]){bench_input(bench, 0, 0)}, keep_name, names, NULL);
    ck_assert_int_eq(outputs->len, 1);
    ck_assert_str_eq(names->str, _i == 0 ? "x y t " : "x a y t ");
}
END_TEST

START_TEST(layers_and_ports_are_listed) {
    g_autoptr(Bench) bench = bench_new(CONV);
    bench_quantise(bench);
    const GArray *layers = gpnpu_quantised_layers(bench->quantised);
    ck_assert_int_eq(layers->len, 1);
    ck_assert_int_eq(g_array_index(layers, GpnpuLayerSummary, 0).macs, 4 * 4 * 4 * 18);
    GpnpuTensorSummary input =
        g_array_index(gpnpu_quantised_tensors(bench->quantised), GpnpuTensorSummary, 0);
    ck_assert_float_eq_tol(input.low, -1, 0.05);
    ck_assert_str_eq(g_array_index(gpnpu_model_outputs(bench->model), GpnpuNamedShape, 0).name,
                     "t");
    g_autoptr(GArray) declared = gpnpu_model_declared_inputs(bench->path, NULL);
    ck_assert_str_eq(g_array_index(declared, GpnpuNamedShape, 0).name, "x");
    ck_assert_int_eq(gpnpu_model_inputs(bench->model)->len, 1);
    ck_assert(g_strv_equal(gpnpu_model_files(bench->model), LIST(bench->path)));
}
END_TEST

START_TEST(with_no_data_the_program_says_so) {
    g_autoptr(Bench) bench = bench_new(CONV);
    bench->options.calibration = NULL;
    bench_quantise(bench);
    ck_assert_contains(bench->warnings->str, "outputs mean nothing");
    g_autoptr(GpnpuProgram) program = bench_program(bench);
    ck_assert(program->uncalibrated);
}
END_TEST

START_TEST(bad_data_and_silence_are_refused) {
    g_autoptr(Bench) bench = bench_new(CONV);
    for (int r = 0; r < BENCH_RUNS; r++)
        memset(bench_input(bench, r, 0)->data, 0, 72 * sizeof(float));
    bench_refuses(bench, "'x' is all zero in every calibration input");

    bench_input(bench, 3, 0)->data[5] = NAN;
    bench_refuses(bench, "calibration input 4: 'x' holds NaN");
    bench_input(bench, 2, 0)->shape.extents[1] = 5;
    bench_refuses(bench, "is 1x5x6x2, but the model takes 1x6x6x2");
    g_ptr_array_set_size(bench->runs->pdata[1], 0);
    bench_refuses(bench, "has 0 tensors");
    bench_constant(bench, "w")[3] = INFINITY;
    bench_refuses(bench, "the weights of 'a'");

    GpnpuPrecision precision = GPNPU_PRECISION_AUTO;
    ck_assert(gpnpu_precision_parse("High", &precision, NULL) && precision == GPNPU_PRECISION_HIGH);
    ck_assert(!gpnpu_precision_parse("int4", &precision, NULL));
}
END_TEST

START_TEST(weights_that_overflow_when_folded_are_refused) {
    g_autoptr(Bench) bench = bench_new("x: 1x4x4x2 = input\nw: 2x1x1x2 = constant 1e25\n"
                                       "a = conv x w\ny = mul a 1e25\noutput y\n");
    bench_refuses(bench, "the weights of 'y' hold NaN or infinite values");
}
END_TEST

START_TEST(an_output_that_is_no_number_gets_a_warning) {
    g_autoptr(Bench) bench = bench_new("x: 16 = input\ny = log x\noutput y\n");
    bench_quantise(bench);
    ck_assert_str_eq(bench->warnings->str,
                     "calibration input 1 makes the output 'y' NaN or infinite in floats, where "
                     "the program will give some finite number");
    bench->options.calibration = NULL; /* of random inputs nothing better is expected */
    bench_quantise(bench);
    ck_assert_ptr_null(strstr(bench->warnings->str, "NaN"));
}
END_TEST

static GBytes *bytes_for(const GpnpuQuantised *quantised, const char *preset) {
    GpnpuMachine machine;
    ck_assert(gpnpu_machine_load(&machine, preset, NULL));
    g_autoptr(GpnpuProgram) program = gpnpu_generate(quantised, &machine, NULL, NULL);
    return gpnpu_program_to_bytes(program, NULL);
}

static char *saved_path(Bench *bench) {
    bench_quantise(bench);
    g_autoptr(GpnpuProgram) program = bench_program(bench);
    char *path = support_scratch_file("saved.qgraph", "", -1);
    ck_assert(gpnpu_quantised_save(bench->quantised, program, path, NULL));
    return path;
}

START_TEST(a_saved_graph_gives_the_same_program_for_any_machine) {
    static const char *const GRAPHS[] = {
        CONV,
        "x: 1x9x4 = input\nk: 4 = constant 0,-1e9,0,0\nw: 1x4x4 = constant random\na = matmul x w\n"
        "b = mul x 1e4\ny = concat a b\nz = add a k\ni = reduce_argmax x\noutput y\noutput "
        "z\noutput i\n",
        ("x: 5x1x12 = input\nu: 12x3 = constant random\nh: 1x3 = constant 0\ny = lstm x u h "
         "h\noutput y\n")};
    g_autoptr(Bench) bench = bench_new(GRAPHS[_i]);
    bench->options.target_snr_db = 50;
    g_autofree char *path = saved_path(bench);
    ck_assert(gpnpu_is_quantised_file(path) && !gpnpu_is_quantised_file(bench->path));
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuQuantised) loaded = gpnpu_quantised_load(path, &error);
    ck_assert_no_error(error);
    for (const char *const *preset = LIST("qc-n", "qc-p"); *preset; preset++) {
        g_autoptr(GBytes) expected = bytes_for(bench->quantised, *preset);
        g_autoptr(GBytes) repeated = bytes_for(loaded, *preset);
        ck_assert(g_bytes_equal(expected, repeated));
    }
}
END_TEST

START_TEST(a_damaged_saved_graph_says_where) {
    static const char *const DAMAGE[][3] = {
        {"graph 1", "graph 9", "not a quantised graph of version 1"},
        {"\n{", "\n[", "saved.qgraph:2: "},
        {"= conv", "= conf", "there is no operation 'conf'"},
        {"\noutput t", "\noutput t\noutput x", "not all there"}};
    g_autoptr(Bench) bench = bench_new(CONV);
    g_autofree char *path = saved_path(bench);
    g_autofree char *saved = gpnpu_text_load(path, 1 << 20, NULL);
    g_autoptr(GString) text = g_string_new(saved);
    ck_assert_int_eq(g_string_replace(text, DAMAGE[_i][0], DAMAGE[_i][1], 1), 1);
    ck_assert(g_file_set_contents(path, text->str, -1, NULL));
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(gpnpu_quantised_load(path, &error));
    ck_assert_contains(error->message, DAMAGE[_i][2]);
}
END_TEST

static bool stop_calibrating(G_GNUC_UNUSED void *user, const char *stage, int64_t done,
                             G_GNUC_UNUSED int64_t total) {
    return strcmp(stage, "calibrating") != 0 || done < 6;
}

START_TEST(calibration_can_be_cancelled) {
    g_autoptr(Bench) bench = bench_new(CONV);
    g_autoptr(GError) error = NULL;
    bench->observer.progress = stop_calibrating;
    ck_assert_ptr_null(gpnpu_quantise(bench->model, &bench->options, &error));
    ck_assert_int_eq(error->code, GPNPU_ERROR_CANCELLED);
}
END_TEST

Suite *pipeline_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("pipeline", &tests);
    tcase_add_test(tests, every_pass_before_the_back_end_dumps);
    tcase_add_test(tests, switches_choose_the_passes);
    tcase_add_loop_test(tests, a_trace_has_the_programs_tensors, 0, 3);
    tcase_add_test(tests, layers_and_ports_are_listed);
    tcase_add_test(tests, with_no_data_the_program_says_so);
    tcase_add_test(tests, bad_data_and_silence_are_refused);
    tcase_add_test(tests, weights_that_overflow_when_folded_are_refused);
    tcase_add_test(tests, an_output_that_is_no_number_gets_a_warning);
    tcase_add_test(tests, calibration_can_be_cancelled);
    tcase_add_loop_test(tests, a_saved_graph_gives_the_same_program_for_any_machine, 0, 3);
    tcase_add_loop_test(tests, a_damaged_saved_graph_says_where, 0, 4);
    return suite;
}
