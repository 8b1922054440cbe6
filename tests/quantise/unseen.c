/* Inputs unlike those of calibration: the result is right, or the run says that it is not. */
#include "tests/quantise/bench.h"

static void check_right(Bench *bench, double least_decibels) {
    bench_quantise(bench);
    Accuracy accuracy = bench_accuracy(bench);
    ck_assert_double_gt(accuracy.decibels, least_decibels);
    ck_assert(!accuracy.saturated);
}

START_TEST(what_is_known_is_not_measured) {
    static const char *const KNOWN[] = {
        "a = add x -4\nk = sigmoid a\n",
        "a = max x 0\nk = min a 6\n",
        "e = exp x\nt = reduce_sum e\nu: 1x512x16 = view t strides=0,1,0\nk = div e u\n",
    };
    g_autofree char *text =
        g_strconcat("x: 1x512x16 = input\n", KNOWN[_i],
                    "w: 1x8x16 = constant random\ny = matmul k w\noutput y\n", NULL);
    g_autoptr(Bench) bench = bench_new(text);
    bench->options.precision = GPNPU_PRECISION_INT8;
    bench_quantise(bench);
    const GpnpuFormat *format = &bench_node(bench, "k")->format;
    ck_assert_double_ge(format_interval(format).high, _i == 1 ? 5.99 : 0.99);
}
END_TEST

static float last_tokens(float value, G_GNUC_UNUSED int64_t index) {
    return 99 - value;
}

START_TEST(tokens_that_calibration_lacks_come_out_right) {
    g_autoptr(Bench) bench = bench_new(
        "x: 1x12 = input whole=yes range=0,9\nt: 100x16 = constant random\ng = gather t x\n"
        "v: 1x16x16 = constant random\na = matmul g v low=0\nw: 1x8x16 = constant random\ny = "
        "matmul a w\noutput y\n");
    for (int i = 95 * 16; i < 100 * 16; i++)
        bench_constant(bench, "t")[i] *= 30;
    bench_change(bench, BENCH_FIRST_FRESH, 0, last_tokens);
    check_right(bench, 30);
}
END_TEST

static float hide_nothing(float value, G_GNUC_UNUSED int64_t index) {
    return rintf(value) == value ? 1 : 0;
}

static float hide_most(float value, int64_t index) {
    return index < 2 ? value : value == 1 ? 0 : -1e9F;
}

START_TEST(padding_that_calibration_lacks_comes_out_right) {
    g_autofree char *text = g_strconcat(
        "x: 1x64x64 = input\n",
        _i ? "f: 64 = input whole=yes\ng = sub 1 f\nk = mul g -1e4\n" : "k: 64 = input\n",
        "s = add x k\nm = reduce_max s\nb: 1x64x64 = view m strides=0,1,0\nd = sub s b\ne = exp "
        "d\nt = reduce_sum e\n"
        "u: 1x64x64 = view t strides=0,1,0\np = div e u\na = matmul p x\nw: 1x64x64 = constant "
        "random\ny = matmul a w\noutput y\n",
        NULL);
    g_autoptr(Bench) bench = bench_new(text);
    bench_change(bench, 0, 1, hide_nothing);
    bench_change(bench, BENCH_FIRST_FRESH, 1, hide_most);
    check_right(bench, 30);
}
END_TEST

static float on_the_grid_of_pcm(float value, G_GNUC_UNUSED int64_t index) {
    return rintf(value * 32768) / 32768;
}

static float below_one_step_of_pcm(float value, G_GNUC_UNUSED int64_t index) {
    return value / 2048;
}

static float beyond_full_scale(float value, G_GNUC_UNUSED int64_t index) {
    return value * 110;
}

START_TEST(audio_may_have_any_depth_and_level) {
    g_autoptr(Bench) bench = bench_new("x: 4000 = input range=-0.01,0.01\nm = abs x\np: scalar = "
                                       "reduce_max m\ny = div x p\noutput y\n");
    bench_change(bench, 0, 0, on_the_grid_of_pcm);
    bench_change(bench, BENCH_FIRST_FRESH, 0, _i ? beyond_full_scale : below_one_step_of_pcm);
    check_right(bench, 40);
}
END_TEST

static float fill_the_range(float value, G_GNUC_UNUSED int64_t index) {
    return value * 25;
}

START_TEST(a_picture_may_be_brighter_than_any_seen) {
    g_autoptr(Bench) bench = bench_new("x: 4000 = input range=0,10\ny = neg x\noutput y\n");
    bench->options.input_kinds = &(GpnpuInputKind){.low = 0, .high = 255};
    bench_change(bench, BENCH_FIRST_FRESH, 0, fill_the_range);
    bench_quantise(bench);
    ck_assert_double_ge(format_interval(&bench_node(bench, "x")->format).high, 255);
}
END_TEST

static float on_the_grid_of_pixels(float value, G_GNUC_UNUSED int64_t index) {
    return rintf(value * 255) / 255;
}

START_TEST(scaled_pixels_are_exact_in_a_byte) {
    g_autoptr(Bench) bench = bench_new(
        "x: 1x4096x16 = input range=0,1\nw: 1x8x16 = constant random\ny = matmul x w\noutput y\n");
    bench_change(bench, 0, 0, on_the_grid_of_pixels);
    bench->options.target_snr_db = 65;
    check_right(bench, 65);
    ck_assert_int_eq(bench_node(bench, "x")->format.type, GPNPU_U8);
}
END_TEST

START_TEST(what_no_headroom_holds_is_flagged) {
    g_autoptr(Bench) bench =
        bench_new("x: 1x512x64 = input\nw: 1x64x64 = constant random\ny = matmul x w\noutput y\n");
    bench_change(bench, BENCH_FIRST_FRESH, 0, fill_the_range);
    bench_quantise(bench);
    Accuracy accuracy = bench_accuracy(bench);
    ck_assert_double_lt(accuracy.decibels, 20);
    ck_assert(accuracy.saturated);
}
END_TEST

/* The peaks of the runs double from each to the next but one. */
START_TEST(a_heavy_tail_gets_more_headroom) {
    double reaches[2];
    for (int heavy = 0; heavy < 2; heavy++) {
        g_autoptr(Bench) bench =
            bench_new("x: 1x4x16 = input\nw: 1x8x16 = constant random\ny = matmul x w\noutput y\n");
        for (int r = 0; r < BENCH_FIRST_FRESH; r++)
            bench_input(bench, r, 0)->data[r] = heavy ? 8 * exp2f(-0.5F * (float)r) : 8;
        bench->options.precision = GPNPU_PRECISION_INT8;
        bench_quantise(bench);
        reaches[heavy] = format_interval(&bench_node(bench, "x")->format).high;
    }
    ck_assert_double_ge(reaches[0], 8);
    ck_assert_double_gt(reaches[1], 1.5 * reaches[0]);
}
END_TEST

START_TEST(no_choice_hangs_on_a_name) {
    double scales[2];
    for (int named = 0; named < 2; named++) {
        const char *name = named ? "p.mantissa" : "p";
        g_autofree char *text =
            g_strdup_printf("x: 64x8 = input\n%s = mul x x\noutput %s\n", name, name);
        g_autoptr(Bench) bench = bench_new(text);
        bench->options.precision = GPNPU_PRECISION_HIGH;
        bench_quantise(bench);
        scales[named] = bench_node(bench, name)->format.scale;
    }
    ck_assert_double_eq(scales[0], scales[1]);
}
END_TEST

Suite *unseen_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("unseen", &tests);
    tcase_add_loop_test(tests, what_is_known_is_not_measured, 0, 3);
    tcase_add_test(tests, tokens_that_calibration_lacks_come_out_right);
    tcase_add_loop_test(tests, padding_that_calibration_lacks_comes_out_right, 0, 2);
    tcase_add_loop_test(tests, audio_may_have_any_depth_and_level, 0, 2);
    tcase_add_test(tests, a_picture_may_be_brighter_than_any_seen);
    tcase_add_test(tests, scaled_pixels_are_exact_in_a_byte);
    tcase_add_test(tests, what_no_headroom_holds_is_flagged);
    tcase_add_test(tests, a_heavy_tail_gets_more_headroom);
    tcase_add_test(tests, no_choice_hangs_on_a_name);
    return suite;
}
