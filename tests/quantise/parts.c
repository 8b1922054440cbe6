/* Parts of a tensor that differ in size each keep their own precision. */
#include "tests/quantise/bench.h"

#define INPUT "x: 1x64x4 = input\n"
#define FACTORS "1e6,1e6,1e-4,1e-4"
#define INVERSES "1e-6,1e-6,1e4,1e4"
/* `l` has columns of the sizes of FACTORS, and `w` brings them to one size again. */
#define LOPSIDED                                                                                   \
    INPUT "v: 1x4x4 = constant random\nk: 4 = constant " FACTORS "\na = matmul x v\nl = mul a k\n"
#define EVENING "r: 1x4x4 = constant random\ni: 4 = constant " INVERSES "\nw = mul r i\n"

/* Each makes four columns, of which the first two and the last two are judged apart. */
static const char *const GRAPHS[] = {
    INPUT "s = slice x count=2\np = sigmoid s\nv = mul s 1e7\ny = concat p v\n",
    INPUT "s = slice x count=2\nv: 1x2x4 = constant random(-1e-5,1e-5)\na = matmul x v low=0\nb = "
          "mul s 1e4\ny = concat b a\n",
    INPUT "s = slice x count=1\nt = slice x start=1 count=1\na = mul s 1e6\nb = tanh t\nc = concat "
          "a a b b\nd = transpose c order=0,2,1\n"
          "e = max d -1e7\ny = transpose e order=0,2,1\n",
    LOPSIDED "y = copy l\n",
    LOPSIDED "y = max l 0\n",
    LOPSIDED EVENING "y = matmul l w\n",
    LOPSIDED EVENING "m = max l 0\np = pad m before=0,1,0\ny = matmul p w\n",
    LOPSIDED EVENING "g = sigmoid x\nm = mul l g\ny = matmul m w\n",
    LOPSIDED EVENING "u = mul x k\ns = add l u\ny = matmul s w\n",
    LOPSIDED "t = transpose l order=0,2,1\ny = reduce_sum t\n",
    LOPSIDED "m = abs l\nf = add m k\ny = log f\n",
    LOPSIDED "m = abs l\ny = sqrt m\n",
    INPUT EVENING "s = slice x count=2\na = mul s 1e6\nt = tanh s\nb = mul t 1e-4\nc = concat a "
                  "b\ny = matmul c w\n",
};

static void check_halves(Bench *bench, double least_decibels) {
    bench_quantise(bench);
    for (int first = 0; first < 4; first += 2) {
        Accuracy accuracy = bench_accuracy_of_columns(bench, first, first + 2);
        ck_assert_double_gt(accuracy.decibels, least_decibels);
        ck_assert(!accuracy.saturated);
    }
}

START_TEST(operands_and_channels_keep_their_precision) {
    g_autofree char *text = g_strconcat(GRAPHS[_i], "output y\n", NULL);
    g_autoptr(Bench) bench = bench_new(text);
    check_halves(bench, 33);
}
END_TEST

static float in_raw_units(float value, int64_t index) {
    return index % 4 < 2 ? 1e6F * (200 + value) : 1e-4F * value;
}

static float in_raw_units_by_row(float value, int64_t index) {
    return in_raw_units(value, index / 64);
}

START_TEST(an_inputs_features_keep_their_precision) {
    static const char *const FEATURES[] = {
        INPUT "m: 4 = constant 2e8,2e8,0,0\nc = sub x m\ni: 4 = constant " INVERSES
              "\nn = mul c i\ny = tanh n\noutput y\n",
        INPUT EVENING "m: 4 = constant 2e8,2e8,0,0\nc = sub x m\ny = matmul c w\noutput y\n",
        "x: 1x4x64 = input\nt = transpose x order=0,2,1\n" EVENING
        "m: 4 = constant 2e8,2e8,0,0\nc = sub t m\ny = matmul c w\noutput y\n",
    };
    g_autoptr(Bench) bench = bench_new(FEATURES[_i]);
    bench_change(bench, 0, 0, _i == 2 ? in_raw_units_by_row : in_raw_units);
    check_halves(bench, 33);
}
END_TEST

static float with_an_outlier(float value, int64_t index) {
    return index % 64 == 0 ? 100 * value : value;
}

/* One column is a hundred times the others, and its weights a hundredth. */
START_TEST(an_outlier_channel_needs_no_wider_macs) {
    g_autoptr(Bench) bench =
        bench_new("x: 1x512x64 = input\nv: 1x64x64 = constant random\ny = matmul x v\noutput y\n");
    for (int row = 0; row < 64; row++)
        bench_constant(bench, "v")[row * 64] /= 100;
    bench_change(bench, 0, 0, with_an_outlier);
    bench->options.precision = GPNPU_PRECISION_INT8;
    check_halves(bench, 35);
}
END_TEST

START_TEST(an_output_declares_the_parts_that_differ) {
    g_autoptr(Bench) bench =
        bench_new(INPUT "p = sigmoid x\nq = tanh x\nv = mul x 50\ny = concat p q v\n"
                        "s = mul x 20\ne = sigmoid s\noutput y\noutput e\n");
    bench_quantise(bench);
    g_autoptr(GpnpuProgram) program = bench_program(bench);
    const GpnpuPort *port = gpnpu_program_output(program, 0);
    ck_assert_int_eq(port->part_axis, 2);
    ck_assert_int_eq(port->part_count, 2);
    ck_assert_int_eq(port->parts[0].count, 8);
    ck_assert_int_eq(gpnpu_program_output(program, 1)->part_count, 0);
}
END_TEST

Suite *parts_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("parts", &tests);
    tcase_add_loop_test(tests, operands_and_channels_keep_their_precision, 0, G_N_ELEMENTS(GRAPHS));
    tcase_add_loop_test(tests, an_inputs_features_keep_their_precision, 0, 3);
    tcase_add_test(tests, an_outlier_channel_needs_no_wider_macs);
    tcase_add_test(tests, an_output_declares_the_parts_that_differ);
    return suite;
}
