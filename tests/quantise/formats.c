/* Which formats tensors get, and how accurate the programs then are. */
#include "tests/quantise/bench.h"

#define TWO_LAYERS                                                                                 \
    "x: 1x512x64 = input\nv: 1x64x64 = constant random\nw: 1x64x64 = constant random\n"            \
    "a = matmul x v low=0\ny = matmul a w\noutput y\n"
#define WEIGHTS "w: 1x8x16 = constant random\n"

static int bits_of(const Bench *bench, const char *name) {
    return 8 * gpnpu_type_bytes(bench_node(bench, name)->format.type);
}

static void scale_inputs(const Bench *bench, float factor) {
    for (int r = 0; r < (int)bench->runs->len; r++)
        for (int64_t i = gpnpu_shape_elements(&bench_input(bench, r, 0)->shape); i-- > 0;)
            bench_input(bench, r, 0)->data[i] *= factor;
}

START_TEST(each_precision_has_its_widths) {
    g_autoptr(Bench) bench = bench_new(TWO_LAYERS);
    bench->options.precision = _i;
    bench_quantise(bench);
    bool high = _i == GPNPU_PRECISION_HIGH;
    ck_assert_int_eq(bits_of(bench, "a"), high ? 16 : 8);
    ck_assert_int_eq(bench_node(bench, "y")->weights.type, high ? GPNPU_I16 : GPNPU_I8);
    ck_assert_int_ge(bits_of(bench, "y"), 16);
    ck_assert_double_gt(bench_accuracy(bench).decibels, high ? 65 : 38);
}
END_TEST

/* A few rows are a hundred times the others, and are then scaled back. */
#define UNEVEN_ROWS                                                                                \
    "x: 1x512x64 = input\nv: 1x64x64 = constant random\nw: 1x64x64 = constant random\n"            \
    "a = matmul x v\nm = abs x\np = reduce_max m\nb: 1x512x64 = view p strides=0,1,0\n"            \
    "n = div a b\nr = max n 0\ny = matmul r w\noutput y\n"

static float louder_rows(float value, int64_t index) {
    return index / 64 % 100 == 0 ? 50 * value : value;
}

START_TEST(auto_widens_only_what_needs_it) {
    g_autoptr(Bench) bench = bench_new(UNEVEN_ROWS);
    bench_change(bench, 0, 0, louder_rows);
    bench_quantise(bench);
    ck_assert_int_eq(bits_of(bench, "x"), 16);
    ck_assert_int_eq(bits_of(bench, "r"), 8);
    ck_assert_double_gt(bench_accuracy(bench).decibels, 35);
    ck_assert_str_eq(bench->warnings->str, "");
}
END_TEST

START_TEST(a_precision_or_pin_that_ruins_the_model_says_so) {
    g_autoptr(Bench) bench = bench_new(UNEVEN_ROWS);
    bench_change(bench, 0, 0, louder_rows);
    bench->options.precision = _i ? GPNPU_PRECISION_AUTO : GPNPU_PRECISION_INT8;
    bench->options.pins = _i ? LIST("x=i8") : NULL;
    bench_quantise(bench);
    ck_assert_double_lt(bench_accuracy(bench).decibels, 20);
    ck_assert_contains(bench->warnings->str, "quantising ruins the output 'y'");
    ck_assert_contains(bench->warnings->str, _i ? "the pins" : "--precision int8");
    ck_assert_contains(bench->warnings->str, "above all at 'x'");
}
END_TEST

START_TEST(the_target_is_met_and_the_estimate_is_true) {
    static const double TARGETS[] = {25, 48, 65};
    g_autoptr(Bench) bench = bench_new(TWO_LAYERS);
    bench->options.target_snr_db = TARGETS[_i];
    bench_quantise(bench);
    double decibels = bench_accuracy(bench).decibels;
    ck_assert_double_gt(decibels, TARGETS[_i]);
    ck_assert_int_eq(bits_of(bench, "a"), _i ? 16 : 8);
    GpnpuEstimate estimate =
        g_array_index(gpnpu_quantised_estimates(bench->quantised), GpnpuEstimate, 0);
    ck_assert(estimate.measured);
    ck_assert_double_eq_tol(estimate.snr_db, decibels, 1);
}
END_TEST

/* Every calibration input saturates the output, and doubtful ones must still come out right. */
START_TEST(a_final_sigmoid_is_judged_by_its_logits) {
    g_autoptr(Bench) bench = bench_new("x: 1x512x64 = input\nw: 1x1x64 = constant random\n"
                                       "a = matmul x w bias=40\ny = sigmoid a\noutput y\n");
    bench_quantise(bench);
    ck_assert_double_gt(calibration_entry(bench->quantised->calibration, "x")->sensitivity, 1e-4);
}
END_TEST

START_TEST(wide_formats_have_headroom) {
    g_autoptr(Bench) bench = bench_new("x: 40 = input\na = mul x x\ny = add a x\noutput y\n");
    bench_quantise(bench);
    scale_inputs(bench, 3);
    ck_assert_double_gt(bench_accuracy(bench).decibels, 70);
}
END_TEST

/* Each must be exact, or as good as. */
static const char *const DELICATE[] = {
    /* Indices beyond those of the calibration data. */
    "i: 6 = input whole=yes range=0,299\nt: 300x2 = constant random\ny = gather t i\n",
    "x: 9x30 = input\ny = reduce_argmax x\n",
    /* A maximum must equal the element that it came from. */
    "x: 9x30 = input\nt = tanh x\nm = reduce_max t\nb: 9x30 = view m strides=1,0\ny = equal t b\n",
    "x: 4x8 = input\nk: 8 = constant 0,0,-1e9,0,-1e9,0,0,0\na = add x k\ny = exp a\n",
    "x: 1x6 = input\np = pad x before=0,1 after=0,1 value=-inf\nv: 4x2 = view p strides=2,1\ny = "
    "reduce_max v\n",
    "x: 1x4x16 = input whole=yes format=u8 scale=1 pinned=yes range=0,255\nz: 1x4x16 = input "
    "whole=yes range=-99,99\ny = matmul x z\n",
    "x: 1x4x16 = input whole=yes range=-500,500\nw: 1x3x16 = constant random(-90,90) whole=yes\ny "
    "= matmul x w\n",
    /* Pinned formats that their users cannot share. */
    "x: 8 = input\na = quantise x format=i8 scale=0.015625\nb = quantise x format=u8 scale=0.125 "
    "zero=9\ny = concat a b\n",
    "x: 8 = input\na = quantise x format=i8 scale=0.015625\ny = pad a before=1 after=1 value=50\n",
    "x: 1x4x16 = input\na = quantise x format=u8 scale=0.015625 zero=100\ny = matmul a a\n",
    /* A concat of one format's slices, beside another format. */
    "x: 8 = input\na = quantise x format=i8 scale=0.0078125\nb = quantise x format=u8 scale=0.125\n"
    "s = slice b count=4\nr = concat s s\ny = concat a r\n",
    /* One encoding, with other bounds. */
    "x: 8 = input\na = quantise x format=i8 scale=0.0078125\nb = quantise x format=i8 "
    "scale=0.0078125 bounds=0,9\ny = concat a b\n",
    "x: 3 = input\nc: 3 = constant 1,2,3.5\nd = concat x c\ne = concat c x\ny = mul d e\n",
};

START_TEST(delicate_graphs_stay_right) {
    g_autofree char *text = g_strconcat(DELICATE[_i], "output y\n", NULL);
    g_autoptr(Bench) bench = bench_new(text);
    bench_quantise(bench);
    if (_i == 0)
        bench_input(bench, BENCH_FIRST_FRESH, 0)->data[0] = 70000;
    ck_assert_double_gt(bench_accuracy(bench).decibels, 80);
}
END_TEST

START_TEST(two_activations_cannot_overflow) {
    g_autoptr(Bench) bench =
        bench_new("x: 1x2x900 = input\nt = tanh x\ny = matmul x t\noutput y\n");
    bench->options.precision = GPNPU_PRECISION_HIGH;
    bench_quantise(bench);
    double greatest = 900;
    for (int i = 0; i < 2; i++) {
        const GpnpuFormat *format = &bench_node(bench, "y")->inputs[i]->format;
        ck_assert_int_eq(format->zero_point, 0);
        greatest *= MAX(format->high, -format->low);
    }
    ck_assert_double_lt(greatest, INT32_MAX);
    ck_assert_double_gt(bench_accuracy(bench).decibels, 55);
}
END_TEST

START_TEST(an_output_stays_wide_beside_a_product) {
    g_autoptr(Bench) bench = bench_new("x: 1x64x16 = input\n" WEIGHTS
                                       "a = tanh x\ny = matmul a w\noutput a\noutput y\n");
    bench->options.precision = GPNPU_PRECISION_INT8;
    bench_quantise(bench);
    ck_assert_int_ge(bits_of(bench, "a"), 16);
    ck_assert_int_eq(gpnpu_type_bytes(bench_node(bench, "y")->inputs[0]->format.type), 1);
}
END_TEST

START_TEST(a_quantised_model_needs_no_data_and_rounds_once) {
    g_autoptr(Bench) bench =
        bench_new("x: 1x64x16 = input\n" WEIGHTS "q = quantise x format=i8 scale=0.0078125\n"
                  "a = matmul q w\ny = quantise a format=i8 scale=0.0625 zero=3\noutput y\n");
    bench->options.calibration = NULL;
    bench_quantise(bench);
    ck_assert_str_eq(bench->warnings->str, "");
    ck_assert_int_eq(bench_node(bench, "a")->format.zero_point, 3);
    ck_assert_double_le(bench_accuracy(bench).worst, 0.0625);
}
END_TEST

/* The data has only the first step of a stream, whose state is all zeros. */
START_TEST(a_state_has_room_for_what_comes_back) {
    g_autoptr(Bench) bench = bench_new("x: 1x2x16 = input range=-20,20\ns: 1x2x16 = input\n" WEIGHTS
                                       "next = add x s\ny = matmul s w\noutput y\noutput next\n");
    for (int r = 0; r < BENCH_RUNS; r++)
        memset(bench_input(bench, r, 1)->data, 0, 32 * sizeof(float));
    bench_quantise(bench);
    for (int i = 0; i < 32; i++)
        bench_input(bench, BENCH_FIRST_FRESH, 1)->data[i] = 5 * bench_input(bench, 0, 0)->data[i];
    ck_assert_double_gt(bench_accuracy(bench).decibels, 35);
}
END_TEST

START_TEST(a_pin_fixes_a_type_or_a_whole_format) {
    g_autoptr(Bench) bench = bench_new(TWO_LAYERS);
    bench->options.pins = LIST("A = Int16", "x=u8:0.01:120");
    bench_quantise(bench);
    ck_assert_int_eq(bench_node(bench, "a")->format.type, GPNPU_I16);
    ck_assert_double_eq(bench_node(bench, "x")->format.scale, 0.01);
    ck_assert_int_eq(bench_node(bench, "x")->format.zero_point, 120);
    ck_assert_double_gt(bench_accuracy(bench).decibels, 38);
}
END_TEST

START_TEST(a_pattern_pins_what_no_name_does) {
    g_autoptr(Bench) bench =
        bench_new("x: 1x4x16 = input\n" WEIGHTS
                  "block/a = tanh x\nblock/b = sin block/a\ny = matmul block/b w\noutput y\n");
    bench->options.pins = LIST("Block/*=i16", "block/b=u8");
    bench_quantise(bench);
    ck_assert_int_eq(bench_node(bench, "block/a")->format.type, GPNPU_I16);
    ck_assert_int_eq(bench_node(bench, "block/b")->format.type, GPNPU_U8);
    ck_assert(!bench_node(bench, "y")->pinned);
    bench->options.pins = LIST("layer?=i16");
    bench_refuses(bench, "pin 'layer?=i16': it matches no");
}
END_TEST

START_TEST(any_tensor_takes_any_pin) {
    static const char *const NAMES[] = {"x", "p", "j", "g", "r", "y"};
    g_autoptr(Bench) bench = bench_new(
        "x: 1x5x16 = input\n" WEIGHTS "p = matmul x w squares=2\nn = neg p\nj = concat p n\nv: "
        "1x12x8 = constant random(-0.05,0.05)\n"
        "g = matmul j v\ns: 5x1x12 = reshape g\nu: 12x3 = constant random\nh: 1x3 = constant 0\n"
        "r = lstm s u h h\nf: 1x5x3 = reshape r\ny = matmul f f\noutput y\n");
    GpnpuType type = _i % 5;
    const char *name = NAMES[_i / 5];
    g_autofree char *pin = g_strdup_printf("%s=%s", name, gpnpu_type_name(type));
    bench->options.pins = LIST(pin);
    bench_quantise(bench);
    ck_assert_int_eq(bench_node(bench, name)->format.type, type);
    ck_assert_double_gt(bench_accuracy(bench).decibels, 22);
}
END_TEST

START_TEST(a_bad_pin_says_why) {
    static const char *const CASES[][2] = {
        {"a", "NAME=TYPE"},         {"aa=i8", "the nearest is 'a'"}, {"a=f32", "the type must be"},
        {"a=i8:0", "positive"},     {"a=i8:1:200", "that i8 holds"}, {"w=i8", "not computed"},
        {"x=i16", "already fixed"}, {"a=", "the type must be"},
    };
    g_autoptr(Bench) bench = bench_new(TWO_LAYERS);
    for (size_t i = 0; i < G_N_ELEMENTS(CASES); i++) {
        bench->options.pins = LIST("x=i8", CASES[i][0]);
        bench_refuses(bench, CASES[i][1]);
    }
}
END_TEST

Suite *formats_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("formats", &tests);
    tcase_add_loop_test(tests, each_precision_has_its_widths, 0, 3);
    tcase_add_test(tests, auto_widens_only_what_needs_it);
    tcase_add_test(tests, a_final_sigmoid_is_judged_by_its_logits);
    tcase_add_loop_test(tests, a_precision_or_pin_that_ruins_the_model_says_so, 0, 2);
    tcase_add_loop_test(tests, the_target_is_met_and_the_estimate_is_true, 0, 3);
    tcase_add_test(tests, a_pattern_pins_what_no_name_does);
    tcase_add_test(tests, wide_formats_have_headroom);
    tcase_add_loop_test(tests, delicate_graphs_stay_right, 0, G_N_ELEMENTS(DELICATE));
    tcase_add_test(tests, two_activations_cannot_overflow);
    tcase_add_test(tests, an_output_stays_wide_beside_a_product);
    tcase_add_test(tests, a_quantised_model_needs_no_data_and_rounds_once);
    tcase_add_test(tests, a_state_has_room_for_what_comes_back);
    tcase_add_test(tests, a_pin_fixes_a_type_or_a_whole_format);
    tcase_add_loop_test(tests, any_tensor_takes_any_pin, 0, 30);
    tcase_add_test(tests, a_bad_pin_says_why);
    return suite;
}
