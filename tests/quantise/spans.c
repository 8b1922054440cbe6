/* Values that span more than a format can hold: under logarithms, quotients and masks. */
#include "tests/quantise/bench.h"

#define WIDE "x: 16x8 = input range=-40,40\n"
#define SPREAD(reduction) "b: 16x8 = view " reduction " strides=1,0\n"
#define FLAGS "f: 8 = input whole=yes range=0,1\n"
#define SOFTMAX                                                                                    \
    "m = reduce_max s\n" SPREAD(                                                                   \
        "m") "d = sub s b\ne = exp d\nt = reduce_sum e\nu: 16x8 = view t strides=1,0\n"

static const char *const EXPONENTIALS[] = {
    WIDE "e = exp x\ns = reduce_sum e\ny = log s\n",
    WIDE "e = exp x\ns = reduce_sum e\n" SPREAD("s") "y = div e b\n",
    WIDE "e = exp x\ns = add e 1\ny = log s\n",
    WIDE "e = exp x\ns = add e 1\ny = div x s\n",
    WIDE "e = exp x\nn = neg x\nf = exp n\na = sub e f\nb = add e f\ny = div a b\n",
    WIDE "e = exp x\nn = mul x -0.95\nf = exp n\ny = mul e f\n",
    WIDE "p = sigmoid x\ny = log p\n",
    WIDE "s = copy x\n" SOFTMAX "p = div e u\ny = log p\n",
    WIDE "s = copy x\n" SOFTMAX "p = div e u\nq = add p 1e-20\ny = log q\n",
    WIDE "e = exp x\nr = sqrt e\nc = concat e r\nm = reduce_max c\np = pow m 1.5\ny = log p\n",
    ("x: 1x16x8 = input range=-40,40\nw: 1x3x8 = constant random(0.1,1)\ne = exp x\ns = matmul e "
     "w\ny = log s\n"),
    "x: 4x60 = input range=0.01,1\np = reduce_product x\ny = log p\n",
};

START_TEST(exponentials_come_out_right) {
    g_autofree char *text = g_strconcat(EXPONENTIALS[_i], "output y\n", NULL);
    g_autoptr(Bench) bench = bench_new(text);
    bench_quantise(bench);
    Accuracy accuracy = bench_accuracy(bench);
    ck_assert_double_gt(accuracy.decibels, 40);
    ck_assert(!accuracy.saturated);
}
END_TEST

#define ROWS "x: 16x8 = input\n"
static const char *const EPSILONS[] = {
    ROWS "p = mul x x\ne = add p 1e-14\ny = log e\n",
    ROWS "p = mul x x\ns = reduce_sum p\ne = max s 1e-14\ny = log e\n",
    ROWS "p = abs x\ne = add p 1e-30\ny = log e\n",
    ROWS "p = mul x x\ns = reduce_sum p\ne = add s 1e-12\nr = sqrt e\n" SPREAD("r") "y = div x b\n",
    ROWS "p = mul x x\ns = reduce_sum p\ne = add s 1e-12\nr = sqrt e\ni = div 1 r\n" SPREAD(
        "i") "y = mul x b\n",
    ("x: 1x16x8 = input\np = abs x\nw: 1x3x8 = constant random(0.1,1)\ns = matmul p w\ne = add s "
     "1e-20\ny = log e\n"),
};

static float fade_or_silence(float value, int64_t index) {
    return index < 8 ? 0 : ldexpf(value, -(int)(index / 8) * 3 / 4);
}

START_TEST(quiet_and_silent_rows_keep_their_epsilon) {
    g_autofree char *text = g_strconcat(EPSILONS[_i], "output y\n", NULL);
    g_autoptr(Bench) bench = bench_new(text);
    bench_change(bench, 0, 0, fade_or_silence);
    bench_quantise(bench);
    Accuracy accuracy = bench_accuracy(bench);
    ck_assert_double_gt(accuracy.decibels, 40);
    ck_assert(!accuracy.saturated);
}
END_TEST

static const char *const MASKINGS[] = {
    FLAGS "s = select f x -1e9\n",
    FLAGS "s = select f x -inf\n",
    FLAGS "g = sub 1 f\nk = mul g -3.4e38\ns = add x k\n",
    FLAGS "g = sub f 1\nk = mul g 1e9\na = add k x\ns = mul a 0.5\n",
    FLAGS "k = select f 0 1e9\ns = sub x k\n",
    FLAGS "g = sub 1 f\nk = mul g -1e4\ns = add x k\n",
    "f: 8 = input\nk: 8 = constant 0,0,-1e9,0,-1e9,0,0,0\ns = add x k\n",
    "f: 8 = input\ng = sub 1 f\nk = mul g -1e9\ns = add x k\n",
    "f: 8 = input\ns = add x f\n",
};
static const char *const READERS[] = {
    SOFTMAX "y = div e u\n", "y = reduce_argmax s\n",         "y = reduce_max s\n",
    "y = sigmoid s\n",       "n = neg s\ny = reduce_min n\n",
};

static float first_kept(float value, int64_t index) {
    return index == 0 || value > 0.4F;
}

static float added_mask(float value, int64_t index) {
    return first_kept(value, index) != 0 ? 0 : -1e9F;
}

START_TEST(a_mask_takes_no_precision_from_the_rest) {
    size_t masking = (size_t)_i / G_N_ELEMENTS(READERS);
    g_autofree char *text = g_strconcat(
        ROWS, MASKINGS[masking], READERS[(size_t)_i % G_N_ELEMENTS(READERS)], "output y\n", NULL);
    g_autoptr(Bench) bench = bench_new(text);
    bench_change(bench, 0, 1, masking == G_N_ELEMENTS(MASKINGS) - 1 ? added_mask : first_kept);
    bench_quantise(bench);
    Accuracy accuracy = bench_accuracy(bench);
    ck_assert_double_gt(accuracy.decibels, 45);
    ck_assert(!accuracy.saturated);
}
END_TEST

/* Floats near 1e9 are 64 apart, so a hidden value is just the mask. */
START_TEST(a_masked_output_has_both_the_mask_and_the_rest) {
    g_autoptr(Bench) bench = bench_new(_i ? ROWS FLAGS "s = select f x -1e9\n" SOFTMAX
                                                       "l = log u\ny = sub d l\noutput y\n"
                                          : ROWS FLAGS "y = select f x -1e9\noutput y\n");
    bench_change(bench, 0, 1, first_kept);
    bench_quantise(bench);
    Accuracy accuracy = bench_accuracy(bench);
    ck_assert_double_lt(accuracy.worst, 0.01);
    ck_assert(!accuracy.saturated);
}
END_TEST

/* Each has a large constant that hides nothing. */
static const char *const NO_MASKS[] = {
    "x: 16x3 = input range=2e7,3e7\nk: 3 = constant -2.5e7,0,-2.4e7\ny = add x k\n",
    ("x: 16x3 = input range=-4e4,-1e4\nk: 3 = constant 1,0,1\ns = select k x -2e4\ny = reduce_max "
     "s\n"),
    "x: 16 = input whole=yes range=-9,9\nh: 16 = input\nk = mul x -1e5\ny = add k h\n",
    "x: 16 = input range=9990,10010\nd = sub x 1e4\ny = sigmoid d\n",
};

START_TEST(a_large_constant_is_not_always_a_mask) {
    g_autofree char *text = g_strconcat(NO_MASKS[_i], "output y\n", NULL);
    g_autoptr(Bench) bench = bench_new(text);
    bench_quantise(bench);
    ck_assert_double_gt(bench_accuracy(bench).decibels, 45);
}
END_TEST

START_TEST(products_of_large_whole_numbers_are_exact) {
    g_autoptr(Bench) bench =
        bench_new(_i ? "x: 1x5x5x4 = input whole=yes range=-9e5,9e5\nw: 4x2x2x2 = constant "
                       "random(-90,90) whole=yes\n"
                       "y = conv x w groups=2 stride=2,1 dilation=1,2 bias=1,2,3,4\noutput y\n"
                     : "x: 2x3x4 = input whole=yes range=-9e5,9e5\nw: 2x5x4 = input whole=yes "
                       "range=-200,200\ny = matmul x w\noutput y\n");
    bench_quantise(bench);
    ck_assert_double_eq(bench_accuracy(bench).worst, 0);
}
END_TEST

static double decibels_of_attention(int tokens) {
    g_autofree char *text = g_strdup_printf(
        "s: 1x16x%1$d = input\nv: 1x32x%1$d = input\n"
        "m = reduce_max s\nb: 1x16x%1$d = view m strides=0,1,0\nd = sub s b\ne = exp d\n"
        "t = reduce_sum e\nu: 1x16x%1$d = view t strides=0,1,0\np = div e u\n"
        "y = matmul p v\noutput y\n",
        tokens);
    g_autoptr(Bench) bench = bench_new(text);
    bench->options.precision = GPNPU_PRECISION_HIGH;
    bench_quantise(bench);
    return bench_accuracy(bench).decibels;
}

START_TEST(attention_stays_accurate_as_it_grows) {
    const double short_decibels = decibels_of_attention(200);
    ck_assert_double_gt(short_decibels, 50);
    ck_assert_double_gt(decibels_of_attention(2000), short_decibels - 3);
}
END_TEST

Suite *spans_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("spans", &tests);
    tcase_add_loop_test(tests, exponentials_come_out_right, 0, G_N_ELEMENTS(EXPONENTIALS));
    tcase_add_loop_test(tests, quiet_and_silent_rows_keep_their_epsilon, 0, G_N_ELEMENTS(EPSILONS));
    tcase_add_loop_test(tests, a_mask_takes_no_precision_from_the_rest, 0,
                        G_N_ELEMENTS(MASKINGS) * G_N_ELEMENTS(READERS));
    tcase_add_loop_test(tests, a_masked_output_has_both_the_mask_and_the_rest, 0, 2);
    tcase_add_loop_test(tests, a_large_constant_is_not_always_a_mask, 0, G_N_ELEMENTS(NO_MASKS));
    tcase_add_loop_test(tests, products_of_large_whole_numbers_are_exact, 0, 2);
    tcase_add_test(tests, attention_stays_accurate_as_it_grows);
    return suite;
}
