/* Compiled models on both engines, with every tensor captured and unwritten memory checked. */
#include "tests/sim/harness.h"

#include <gpnpu/compile.h>

static const struct {
    const char *path, *settings;
    int64_t samples; /* for a model whose input length is free */
} models[] = {
    {"asvspoof/lcnn_conv.onnx", "", 7840},
    {"models/kws_dscnn/model.onnx", "num_cores=2 num_clusters=2", 0},
    {"models/resnet8_cifar10/model.onnx", "pe_rows=16 pe_cols=12", 0},
    {"models/mnist/model.onnx", "pe_rows=4 pe_cols=4 lrm_size=1kB", 0},
    {"models/vww_mobilenetv1/model.onnx", "ocm_size=256kB bus_width=8", 0},
};

static GpnpuTensor *noise(const GpnpuShape *shape) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    GpnpuTensor *tensor = gpnpu_tensor_new(shape);
    for (int64_t i = 0; i < gpnpu_shape_elements(shape); i++)
        tensor->data[i] = (float)g_rand_double_range(random, -0.5, 0.5);
    return tensor;
}

/* Within 2% on the whole, and 5% in any region that is a twentieth of it. */
static void assert_estimate_is_near(const GpnpuRun *fast, const GpnpuRun *stepped) {
    ck_assert_double_eq_tol((double)fast->total_cycles / (double)stepped->total_cycles, 1, 0.02);
    ck_assert_int_eq(fast->region_count, stepped->region_count);
    for (int i = 0; i < fast->region_count; i++) {
        int64_t estimate = gpnpu_counters_total_cycles(&fast->regions[i].counters);
        int64_t exact = gpnpu_counters_total_cycles(&stepped->regions[i].counters);
        if (20 * exact >= stepped->total_cycles)
            ck_assert_double_eq_tol((double)estimate / (double)exact, 1, 0.05);
    }
}

START_TEST(the_engines_agree_on_compiled_models) {
    g_autofree char *path = support_shared_path(models[_i].path);
    if (!path)
        return;
    g_autoptr(GError) error = NULL;
    GpnpuNamedShape length = {.shape = {2, {1, models[_i].samples}}};
    GpnpuLoadOptions loading = {.shapes = &length, .shape_count = models[_i].samples != 0};
    g_autoptr(GpnpuModel) model = gpnpu_model_load(path, &loading, &error);
    ck_assert_no_error(error);
    g_autoptr(GpnpuTensor) input =
        noise(&g_array_index(gpnpu_model_inputs(model), GpnpuNamedShape, 0).shape);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new();
    g_autoptr(GPtrArray) calibration = g_ptr_array_new();
    g_ptr_array_add(inputs, input);
    g_ptr_array_add(calibration, inputs);
    g_autoptr(GpnpuQuantised) quantised =
        gpnpu_quantise(model, &(GpnpuCompileOptions){.calibration = calibration}, &error);
    ck_assert_no_error(error);
    GpnpuMachine machine = machine_with(models[_i].settings);
    GpnpuProgram *program = gpnpu_generate(quantised, &machine, NULL, &error);
    ck_assert_no_error(error);

    const GpnpuTensor *given = input;
    g_autoptr(Trial) trial =
        trial_of_program(program, &given, 1, &(GpnpuRunOptions){.capture_all = true});
    ck_assert_no_error(trial->error);
    assert_estimate_is_near(trial->run, trial->stepped);
    g_autoptr(GpnpuRun) checked = gpnpu_simulator_run(
        trial->simulator, &given, 1, &(GpnpuRunOptions){.check_unwritten = true}, &error);
    ck_assert_no_error(error);
    ck_assert_int_eq(checked->total_cycles, trial->run->total_cycles);
}

Suite *models_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("models", &tests);
    tcase_add_loop_test(tests, the_engines_agree_on_compiled_models, 0, G_N_ELEMENTS(models));
    return suite;
}
