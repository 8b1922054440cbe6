/* Curves against the functions that they stand for, at every word of 16 bits and far more of 32
 * than the fitting itself looks at. */
#include "suites.h"

#include "compiler/arithmetic/curve.h"
#include "compiler/arithmetic/evaluator.h"

static double silu(double x) {
    return x / (1 + exp(-x));
}

static double gelu(double x) {
    return x * (1 + erf(x / G_SQRT2)) / 2;
}

static double selu(double x) {
    return 1.0507 * (x > 0 ? x : 1.6733 * expm1(x));
}

static double far_softplus(double x) {
    return fmax(x + 16, 0) + log1p(exp(-fabs(x + 16)));
}

static double bell(double x) {
    return exp(-x * x);
}

static double (*const FUNCTIONS[])(double) = {silu, gelu, selu, far_softplus, bell, tanh};

static double call(double x, const void *which) {
    return FUNCTIONS[*(const int *)which](x);
}

static CurveGoal goal_of(const int *which, const GpnpuFormat *input, double tolerance) {
    return (CurveGoal){call,
                       which,
                       fixed_stored((Value){0}, input),
                       input->type,
                       format_interval(input),
                       {-20, 20},
                       tolerance,
                       .most_operations = INT_MAX,
                       .most_bytes = CURVE_MOST_BYTES};
}

/* The greatest error, beyond two parts in a million. */
static double worst_error(const Curve *curve, const CurveGoal *goal) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_auto(Evaluator) evaluator = evaluator_new(NULL, NULL);
    Interval held = curve->stores ? format_interval(&curve->format) : (Interval){-1e30, 1e30};
    Fixed x = goal->argument;
    double worst = 0;
    for (int first = 0; first <= UINT16_MAX; first += EVALUATOR_RUN) {
        int32_t words[EVALUATOR_RUN];
        for (int i = 0; i < EVALUATOR_RUN; i++)
            words[i] = goal->type == GPNPU_I32 ? (int32_t)g_rand_int(random) >> i % 20
                                               : MIN(x.low + first + i, x.high);
        evaluator_begin(&evaluator, EVALUATOR_RUN);
        x.value = evaluator_read(&evaluator, words, 1);
        Fixed y = curve_evaluate(&evaluator.alu, curve, x);
        const int32_t *results = evaluator_words(&evaluator, y.value);
        for (int i = 0; i < EVALUATOR_RUN; i++) {
            double wanted = call(words[i] * x.scale + x.offset, goal->user);
            wanted = CLAMP(wanted, held.low, held.high);
            worst =
                fmax(worst, fabs(results[i] * y.scale + y.offset - wanted) - 2e-6 * fabs(wanted));
            if (results[i] < y.low || results[i] > y.high)
                return INFINITY;
        }
    }
    return worst;
}

START_TEST(a_curve_keeps_its_tolerance_everywhere) {
    GpnpuFormat inputs[] = {
        gpnpu_format_plain(GPNPU_I16, 0.001), gpnpu_format_plain(GPNPU_I16, 0.01),
        gpnpu_format_plain(GPNPU_U16, 0.002), gpnpu_format_plain(GPNPU_I32, 0x1p-17)};
    inputs[2].zero_point = 20000;
    const GpnpuFormat output = gpnpu_format_plain(GPNPU_I16, 0.0003);
    for (size_t input = 0; input < G_N_ELEMENTS(inputs); input++)
        for (int digits = 2; digits <= 4; digits++)
            for (int stores = 0; stores < 2; stores++) {
                CurveGoal goal = goal_of(&_i, &inputs[input], pow(10, -digits));
                goal.stored = stores ? &output : NULL;
                Curve curve;
                /* A kink must fall between two cells, which it need not beside a zero point. */
                if (!curve_fit(&curve, &goal)) {
                    ck_assert_msg(FUNCTIONS[_i] == selu && inputs[input].zero_point,
                                  "input %zu, %d digits", input, digits);
                    continue;
                }
                ck_assert_int_le(curve_bytes(&curve), CURVE_MOST_BYTES);
                ck_assert_double_le(worst_error(&curve, &goal),
                                    1.6 * goal.tolerance + curve.stores * output.scale);
            }
}
END_TEST

START_TEST(silu_takes_a_few_operations) {
    const int which = 0;
    const GpnpuFormat input = gpnpu_format_plain(GPNPU_I16, 0.001);
    CurveGoal goal = goal_of(&which, &input, _i ? 0.001 : 0.01);
    goal.stored = &input;
    Curve curve;
    ck_assert(curve_fit(&curve, &goal));
    g_auto(Evaluator) evaluator = evaluator_new(NULL, NULL);
    goal.argument.value = evaluator_read(&evaluator, NULL, 0);
    curve_evaluate(&evaluator.alu, &curve, goal.argument);
    ck_assert_int_eq(evaluator.operations, _i ? 6 : 4);
}
END_TEST

Suite *curve_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("curve", &tests);
    tcase_add_loop_test(tests, a_curve_keeps_its_tolerance_everywhere, 0, G_N_ELEMENTS(FUNCTIONS));
    tcase_add_loop_test(tests, silu_takes_a_few_operations, 0, 2);
    return suite;
}
