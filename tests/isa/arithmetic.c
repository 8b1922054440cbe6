/* The device's arithmetic, against the host's floating point and against cases worked by hand. */
#include "tests/isa/suites.h"

#include "isa/arithmetic.h"

static const struct {
    IsaOpcode opcode;
    int32_t a, b, shift, result;
} cases[] = {
    {ISA_VADD, INT32_MAX, 1, 0, INT32_MIN},
    {ISA_VSUB, INT32_MIN, 1, 0, INT32_MAX},
    {ISA_VAND, 12, 10, 0, 8},
    {ISA_VOR, 12, 10, 0, 14},
    {ISA_VXOR, 12, 10, 0, 6},
    {ISA_VMIN, -1, 1, 0, -1},
    {ISA_VMAX, -1, 1, 0, 1},
    {ISA_VSLL, 1, 31, 0, INT32_MIN},
    {ISA_VSLL, 1, 32, 0, 0},
    {ISA_VSRL, -1, 28, 0, 15},
    {ISA_VSRL, -1, -1, 0, 0},
    {ISA_VSRA, -9, 1, 0, -5},
    {ISA_VSRA, -9, 99, 0, -1},
    {ISA_VSLT, -1, 0, 0, 1},
    {ISA_VSEQ, 3, 4, 0, 0},
    {ISA_VSEL, 3, 4, 0, 4},
    {ISA_VMUL, 0x10001, 0x10001, 0, 0x20001},
    {ISA_VFMUL, 3, 1, 1, 2},
    {ISA_VFMUL, -3, 1, 1, -1},
    {ISA_VFMUL, INT32_MIN, INT32_MIN, 31, INT32_MAX},
    {ISA_VFMUL, INT32_MIN, INT32_MIN, 63, 1},
    {ISA_VDIV, -7, 2, 0, -3},
    {ISA_VDIV, 1, 3, 8, 85},
    {ISA_VDIV, INT32_MIN, -1, 31, INT32_MAX},
    {ISA_VDIV, 1, 0, 0, INT32_MAX},
    {ISA_VDIV, -1, 0, 0, INT32_MIN},
    {ISA_VDIV, 0, 0, 0, 0},
    {ISA_VMOV, 0, 5, 0, 5},
    {ISA_VCLZ, 0, 0, 0, 32},
    {ISA_VCLZ, 0, 255, 0, 24},
    {ISA_VSQRT, 0, -4, 0, 0},
    {ISA_VSQRT, 0, 2, 16, 362},
    {ISA_VSQRT, 0, INT32_MAX, 31, INT32_MAX},
    {ISA_VLOG, 0, -5, 0, 0},
    {ISA_VLOG, 0, 1024, 0, 10 << 24},
    {ISA_VEXP, 0, -(1 << 24), 10, 512},
    {ISA_VEXP, 0, INT32_MAX, 63, INT32_MAX},
    {ISA_VEXP, 0, INT32_MIN, 0, 0},
    {ISA_VSIN, 0, INT32_MIN, 0, 0},
    {ISA_VCOS, 0, 1 << 30, 0, 0},
};

START_TEST(edge_cases_are_as_the_manual_says) {
    ck_assert_int_eq(
        isa_operate(cases[_i].opcode, cases[_i].a, cases[_i].b, cases[_i].shift, false),
        cases[_i].result);
}
END_TEST

START_TEST(transcendental_functions_are_within_their_stated_error) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    double log_error = 0;
    double exp_error = 0;
    double sine_error = 0;
    for (int i = 0; i < 300000; i++) {
        int32_t any = (int32_t)g_rand_int(random);
        int32_t positive = MAX((any & INT32_MAX) >> i % 31, 1);
        log_error = fmax(log_error, fabs(isa_log2(positive) - ldexp(log2(positive), 24)));
        double power = fmin(exp2(ldexp(any >> 2, -24) + i % 32), INT32_MAX);
        exp_error = fmax(exp_error, (fabs(isa_exp2(any >> 2, i % 32) - power) - 0.5) / power);
        double radians = ldexp(any, -31) * M_PI;
        sine_error = fmax(sine_error, fabs(isa_sine(any) - ldexp(sin(radians), 30)));
        sine_error = fmax(sine_error, fabs(isa_cosine(any) - ldexp(cos(radians), 30)));
    }
    ck_assert_double_le(log_error, 1);
    ck_assert_double_le(exp_error, 0x1p-27);
    ck_assert_double_le(sine_error, 4);
}
END_TEST

START_TEST(requantising_rounds_once_and_clamps) {
    IsaRequantiser by = {.bias = 5, .multiplier = 3, .shift = 64 + 2, .offset = -1};
    IsaRounding byte = {-128, 127, .to_even = false};
    ck_assert_int_eq(isa_requantise(1, &by, byte), 4);    /* 4.5 rounds up */
    ck_assert_int_eq(isa_requantise(-11, &by, byte), -5); /* and so does -4.5 */
    ck_assert_int_eq(isa_requantise(1000, &by, byte), 127);
    ck_assert_int_eq(isa_requantise(INT32_MAX, &by, byte), -128); /* the bias wraps */
}
END_TEST

START_TEST(halves_may_round_to_even_before_the_offset) {
    IsaRounding even = {INT32_MIN, INT32_MAX, .to_even = true};
    for (int shift = 0; shift <= 40; shift++)
        for (int32_t a = -2100; a <= 2100; a += 3) {
            IsaRequantiser by = {.multiplier = 1 << 30, .shift = shift + 12, .offset = 7};
            int32_t expected = (int32_t)rint(ldexp(a, 18 - shift)) + 7;
            if (isa_requantise(a, &by, even) != expected)
                ck_abort_msg("%d by a shift of %d", a, by.shift);
        }
}
END_TEST

START_TEST(elements_are_little_endian) {
    uint8_t bytes[4] = {0};
    isa_store_element(bytes, GPNPU_I16, -2);
    const int32_t expected[] = {-2, 0xFE, -2, 0xFFFE, 0xFFFE};
    for (GpnpuType type = GPNPU_I8; type <= GPNPU_I32; type++)
        ck_assert_int_eq(isa_load_element(bytes, type), expected[type]);
}
END_TEST

Suite *arithmetic_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("arithmetic", &tests);
    tcase_add_loop_test(tests, edge_cases_are_as_the_manual_says, 0, G_N_ELEMENTS(cases));
    tcase_add_test(tests, transcendental_functions_are_within_their_stated_error);
    tcase_add_test(tests, requantising_rounds_once_and_clamps);
    tcase_add_test(tests, halves_may_round_to_even_before_the_offset);
    tcase_add_test(tests, elements_are_little_endian);
    return suite;
}
