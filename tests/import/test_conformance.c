/* Runs folders of cases in ONNX's own layout, each a model with its inputs and expected outputs:
 * ONNX's node tests, the cases of onnx_cases.py and tflite_cases.py, and the shared models. A case
 * may pass or be refused, but never be wrong. GPNPU_VERBOSE=1 prints every refusal, and
 * GPNPU_CASES=GLOB runs only the folders that match. */
#include "tests/import/suites.h"

#include <float.h>
#include <glob.h>
#include <gpnpu/compile.h>
#include <gpnpu/sim.h>
#include <math.h>
#include <stdio.h>

/* An element may be off by the sum of: this much, a share of itself, and a share of the greatest
 * magnitude in its tensor. An integer must be exact. A case may add to either, in a file "slack".
 */
typedef struct {
    double absolute, of_element, of_peak;
} Tolerance;

static const Tolerance onnx_tolerance = {1e-7, 1e-3, 1e-8};
static const Tolerance float_tolerance = {1e-6, 0, 1e-4};
static const Tolerance device_tolerance = {1e-4, 0, 2e-3};
/* What fixed point cannot hold to that, and how far off each may be besides. */
static const struct {
    const char *name;
    double slack;
} coarse_cases[] = {
    /* An input lies within a float's error of half a step, and may be rounded the other way. */
    {"test_dynamicquantizelinear", 1},
    {"test_dynamicquantizelinear_expanded", 1},
    /* 2.9 is divided by a scale that arrives at run time, to 1e-5 of the 70,000 beside it. */
    {"test_quantizelinear_int16", 1},
    {"test_quantizelinear_uint16", 1},
    /* Errors come round again with each token, and end at 0.3% of the peak. */
    {"test_linear_attention_no_past_explicit_zeros_expanded", 0.003},
    {"test_linear_attention_prefill_with_past_expanded", 0.003},
    /* Values near 0.5 share the 14 bits of a product's operand with values of 1,000. */
    {"test_attention_4d_softcap_neginf_mask_poison", 0.08},
    {"test_attention_4d_softcap_neginf_mask_poison_expanded", 0.08},
    /* Fourth powers span more than 32 bits. */
    {"test_lppool_2d_same_lower", 0.02},
};
/* Here we follow ONNX Runtime, against this case, and warn of it. */
static const char disputed_case[] = "/test_maxunpool_export_with_output_shape";

typedef struct {
    bool on_device;
    const Tolerance *tolerance;
    int passed, refused, wrong;
    bool froze; /* of the case at hand */
    int passed_unfrozen;
} Tally;

static GPtrArray *load_tensors(const char *folder, guint set, const char *kind) {
    GPtrArray *tensors = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (;;) {
        g_autofree char *path =
            g_strdup_printf("%s/test_data_set_%u/%s_%u.pb", folder, set, kind, tensors->len);
        GpnpuTensor *tensor = gpnpu_tensor_load_pb(path, NULL, NULL);
        if (!tensor)
            return tensors;
        g_ptr_array_add(tensors, tensor);
    }
}

static bool agrees(const GpnpuTensor *result, const GpnpuTensor *expected,
                   const Tolerance *tolerance, double slack, GError **error) {
    if (!gpnpu_shape_equal(&result->shape, &expected->shape))
        return gpnpu_fail(error, GPNPU_ERROR_FAULT, "an output has the wrong shape");
    int64_t elements = gpnpu_shape_elements(&expected->shape);
    float peak = 0;
    for (int64_t index = 0; index < elements; index++)
        peak = fmaxf(peak, isfinite(expected->data[index]) ? fabsf(expected->data[index]) : 0);
    for (int64_t index = 0; index < elements; index++) {
        double got = gpnpu_tensor_get(result, index);
        double wanted = gpnpu_tensor_get(expected, index);
        /* For the infinity of a mask, the device gives the greatest float. */
        if (isnan(wanted) ? isnan(got) : isinf(wanted) && got / copysign(FLT_MAX, wanted) >= 1)
            continue;
        double allowed =
            tolerance->absolute + tolerance->of_element * fabs(wanted) + tolerance->of_peak * peak;
        if (isinf(wanted) || !(fabs(got - wanted) <= slack + (expected->integers ? 0 : allowed)))
            return gpnpu_fail(error, GPNPU_ERROR_FAULT, "element %ld is %.10g, not %.10g (peak %g)",
                              (long)index, got, wanted, peak);
    }
    return true;
}

/* ONNX's cases have one data set, on which they are calibrated. TFLite's have further ones for
 * that, or else need none. */
static GPtrArray *calibration_of(const char *folder, bool is_onnx) {
    GPtrArray *sets = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (guint set = !is_onnx;; set++) {
        g_autoptr(GPtrArray) inputs = load_tensors(folder, set, "input");
        if (inputs->len == 0 && set > 0)
            return sets;
        g_ptr_array_add(sets, g_steal_pointer(&inputs));
    }
}

static double slack_of(const char *folder, bool on_device) {
    g_autofree char *path = g_build_filename(folder, "slack", NULL);
    g_autofree char *text = NULL;
    if (g_file_get_contents(path, &text, NULL, NULL))
        return g_ascii_strtod(text, NULL);
    for (size_t index = 0; on_device && index < G_N_ELEMENTS(coarse_cases); index++)
        if (g_str_equal(strrchr(folder, '/') + 1, coarse_cases[index].name))
            return coarse_cases[index].slack;
    return 0;
}

static GPtrArray *simulate(const GpnpuModel *model, GPtrArray *inputs, GPtrArray *calibration,
                           GError **error) {
    GpnpuCompileOptions options = {.precision = GPNPU_PRECISION_AUTO};
    if (calibration->len > 0)
        options =
            (GpnpuCompileOptions){.precision = GPNPU_PRECISION_HIGH, .calibration = calibration};
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(GpnpuQuantised) quantised = gpnpu_quantise(model, &options, error);
    g_autoptr(GpnpuProgram) program =
        quantised ? gpnpu_generate(quantised, &machine, &options, error) : NULL;
    g_autoptr(GpnpuSimulator) simulator =
        program ? gpnpu_simulator_new(program, &machine, error) : NULL;
    if (!simulator)
        return NULL;
    g_autoptr(GpnpuRun) run = gpnpu_simulator_run(
        simulator, (const GpnpuTensor *const *)inputs->pdata, (int)inputs->len, NULL, error);
    GPtrArray *outputs =
        run ? g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free) : NULL;
    for (int index = 0; run && index < run->output_count; index++)
        g_ptr_array_add(outputs, g_steal_pointer(&run->outputs[index]));
    return outputs;
}

static void note_freezing(void *user, const char *message) {
    ((Tally *)user)->froze |= strstr(message, "it is fixed at") != NULL;
}

static bool run_case(const char *path, Tally *tally, GError **error) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autoptr(GPtrArray) inputs = load_tensors(folder, 0, "input");
    g_autoptr(GPtrArray) expected = load_tensors(folder, 0, "output");
    GpnpuLoadOptions options = {.example = (GpnpuTensor **)inputs->pdata,
                                .example_count = (int)inputs->len,
                                .observer =
                                    &(GpnpuObserver){.warning = note_freezing, .user = tally}};
    tally->froze = false;
    g_autoptr(GpnpuModel) model = gpnpu_model_load(path, &options, error);
    if (!model)
        return false;
    ck_assert_msg(gpnpu_model_inputs(model)->len == inputs->len &&
                      gpnpu_model_outputs(model)->len == expected->len,
                  "%s lacks data", folder);
    g_autoptr(GPtrArray) calibration = calibration_of(folder, g_str_has_suffix(path, ".onnx"));
    g_autoptr(GPtrArray) outputs =
        tally->on_device ? simulate(model, inputs, calibration, error)
                         : gpnpu_model_run(model, (GpnpuTensor **)inputs->pdata, error);
    double slack = slack_of(folder, tally->on_device);
    for (guint index = 0; outputs && index < outputs->len; index++)
        if (!agrees(outputs->pdata[index], expected->pdata[index], tally->tolerance, slack, error))
            return false;
    return outputs != NULL;
}

/* At least the `share` of all cases must pass. */
static void run_cases(const char *root, bool on_device, const Tolerance *tolerance, double share) {
    Tally tally = {.on_device = on_device, .tolerance = tolerance};
    const char *chosen = g_getenv("GPNPU_CASES");
    g_autofree char *pattern = g_build_filename(root, chosen ? chosen : "*", "model.*", NULL);
    glob_t models = {0};
    ck_assert(glob(pattern, GLOB_BRACE, NULL, &models) == 0 || chosen);
    for (size_t index = 0; index < models.gl_pathc; index++) {
        g_autofree char *folder = g_path_get_dirname(models.gl_pathv[index]);
        if (g_str_has_suffix(folder, disputed_case))
            continue;
        g_autoptr(GError) error = NULL;
        mark_point();
        bool passed = run_case(models.gl_pathv[index], &tally, &error);
        bool refused = !passed && (error->code == GPNPU_ERROR_UNSUPPORTED ||
                                   strstr(error->message, "holds NaN or infinite values"));
        tally.passed += passed;
        tally.passed_unfrozen += passed && !tally.froze;
        tally.refused += refused;
        tally.wrong += !passed && !refused;
        if (!passed && (!refused || g_getenv("GPNPU_VERBOSE")))
            printf("%s %s: %s\n", refused ? "refused" : "WRONG", folder, error->message);
    }
    size_t count = models.gl_pathc;
    globfree(&models);
    printf("%s %s: %d pass (%d with no input frozen), %d refused, %d wrong\n", root,
           on_device ? "on the simulator" : "in floats", tally.passed, tally.passed_unfrozen,
           tally.refused, tally.wrong);
    ck_assert_int_eq(fflush(stdout), 0);
    ck_assert_int_eq(tally.wrong, 0);
    ck_assert(chosen || tally.passed >= share * (double)count);
}

static const char *peer_python(void) {
    const char *python = g_getenv("GPNPU_PEER_PYTHON");
    if (python && *python)
        return python;
    support_skip("needs GPNPU_PEER_PYTHON, a Python with onnx, onnxruntime and ai-edge-litert");
    return NULL;
}

START_TEST(node_tests_pass_or_are_refused) {
    const char *python = peer_python();
    if (!python)
        return;
    const char *question = "import onnx; print(onnx.__path__[0], end='')";
    g_autofree char *package =
        support_command((const char *[]){python, "-c", question, NULL}, NULL);
    g_autofree char *root = g_build_filename(package, "backend/test/data/node", NULL);
    bool on_device = _i;
    run_cases(root, on_device, on_device ? &device_tolerance : &onnx_tolerance, 0.69);
}
END_TEST

char *peer_write(const char *script) {
    const char *python = peer_python();
    if (!python)
        return NULL;
    g_autofree char *path = support_source_path(script);
    char *folder = support_scratch_folder();
    g_free(support_command((const char *[]){python, path, folder, NULL}, NULL));
    return folder;
}

static void run_seeded_cases(const char *script) {
    g_autofree char *root = peer_write(script);
    for (int on_device = 0; root && on_device < 2; on_device++)
        run_cases(root, on_device, on_device ? &device_tolerance : &float_tolerance, 1);
}

START_TEST(seeded_cases_agree_with_onnx_runtime) {
    run_seeded_cases("tests/import/onnx_cases.py");
}
END_TEST

START_TEST(seeded_cases_agree_with_litert) {
    run_seeded_cases("tests/import/tflite_cases.py");
}
END_TEST

START_TEST(the_shared_models_agree_with_onnx_runtime) {
    g_autofree char *root = support_shared_path("models");
    if (root)
        run_cases(root, false, &float_tolerance, 1);
}
END_TEST

Suite *conformance_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("conformance", &tests);
    tcase_add_loop_test(tests, node_tests_pass_or_are_refused, 0, 2);
    suite_add_tcase(suite, tests = tcase_create("runtime"));
    tcase_add_test(tests, seeded_cases_agree_with_onnx_runtime);
    tcase_add_test(tests, the_shared_models_agree_with_onnx_runtime);
    suite_add_tcase(suite, tests = tcase_create("litert"));
    tcase_add_test(tests, seeded_cases_agree_with_litert);
    return suite;
}
