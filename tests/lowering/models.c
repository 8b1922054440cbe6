/* Trained models on the simulator, against the integer reference: on a real input that calibration
 * did not see, and on that input made loud enough to saturate. */
#include "suites.h"

#include "compiler/quantised.h"
#include "compiler/schedule/schedule.h"
#include "tests/support/bits.h"

#include <gpnpu/jobs.h>

enum { LONG_RUN_CYCLES = 900000 }; /* a longer run is not repeated */

/* Returns the cycles. */
static int64_t check_bits(const GpnpuQuantised *quantised, const GpnpuProgram *program,
                          const GPtrArray *inputs) {
    const GpnpuTensor *const *tensors = (const GpnpuTensor *const *)inputs->pdata;
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, &error);
    ck_assert_no_error(error);
    g_autoptr(GpnpuRun) run =
        gpnpu_simulator_run(simulator, tensors, (int)inputs->len, NULL, &error);
    ck_assert_no_error(error);
    support_check_bits(quantised->graph, TUNE_ALL, tensors, run);
    return run->total_cycles;
}

/* `data` are two inputs, of which the second is not calibrated on. */
static void check_model(const char *path, const char *const *data) {
    g_autoptr(GPtrArray) inputs = gpnpu_inputs_list(data);
    GpnpuModelSource source = {.path = path, .calibration = inputs};
    g_autoptr(GPtrArray) runs = NULL;
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuModel) model = gpnpu_source_load(&source, &runs, &error);
    ck_assert_no_error(error);
    g_autoptr(GPtrArray) unseen = g_ptr_array_steal_index(runs, runs->len - 1);
    g_autoptr(GpnpuQuantised) quantised =
        gpnpu_quantise(model, &(GpnpuCompileOptions){.calibration = runs}, &error);
    ck_assert_no_error(error);
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(GpnpuProgram) program = gpnpu_generate(quantised, &machine, NULL, &error);
    ck_assert_no_error(error);
    if (check_bits(quantised, program, unseen) > LONG_RUN_CYCLES)
        return;

    GpnpuTensor *first = unseen->pdata[0];
    for (int64_t i = gpnpu_shape_elements(&first->shape); i-- > 0;)
        gpnpu_tensor_set(first, i, 8 * gpnpu_tensor_get(first, i));
    check_bits(quantised, program, unseen);
}

static const char *const MODELS[] = {
    "models/aasist/model.onnx",
    "models/ad_autoencoder_int8/model.onnx",
    "models/gtcrn/model.onnx",
    "models/kws_dscnn/model.onnx",
    "models/kws_dscnn_int8/model.onnx",
    "models/mnist/model.onnx",
    "models/plate_cct_transformer/model.onnx",
    "models/resnet8_cifar10/model.onnx",
    "models/silero_vad/model.onnx",
    "models/super_resolution/model.onnx",
    "models/vww_mobilenetv1/model.onnx",
    "tflite/ad01_int8/model.tflite",
    "tflite/kws_int8/model.tflite",
    "tflite/mobilenet_v2_int8/model.tflite",
    "tflite/resnet8_float/model.tflite",
    "tflite/resnet8_int8/model.tflite",
    "tflite/resnet_large_int8/model.tflite",
    "tflite/vww_int8/model.tflite",
};

START_TEST(a_shared_model_gives_the_references_bits) {
    g_autofree char *path = support_shared_path(MODELS[_i]);
    if (!path)
        return;
    g_autofree char *folder = g_path_get_dirname(path);
    g_auto(GStrv) data = g_new0(char *, 3);
    for (int set = 0; set < 2; set++)
        data[set] = g_strdup_printf("%s/%stest_data_set_%d", folder,
                                    g_str_has_suffix(path, ".tflite") ? "test/" : "", set);
    check_model(path, (const char *const *)data);
}
END_TEST

/* The library decodes no audio, so the detector hears bursts of noise. */
START_TEST(the_detector_gives_the_references_bits) {
    enum { SAMPLES = 63840, BURST = 4000 };
    g_autofree char *path = support_shared_path("asvspoof/lcnn_stft.onnx");
    if (!path)
        return;
    g_autofree char *folder = support_scratch_folder();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GpnpuTensor) clip = gpnpu_tensor_new(&(GpnpuShape){2, {1, SAMPLES}});
    g_auto(GStrv) data = g_new0(char *, 3);
    for (int set = 0; set < 2; set++) {
        for (int i = 0; i < SAMPLES; i++)
            clip->data[i] =
                (float)g_rand_double_range(random, -0.3, 0.3) / (float)(1 << i / BURST % 9);
        data[set] = g_strdup_printf("%s/%d.npy", folder, set);
        ck_assert(gpnpu_npy_save(clip, data[set], NULL));
    }
    check_model(path, (const char *const *)data);
}
END_TEST

Suite *models_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("models", &tests);
    tcase_set_timeout(tests, 600);
    tcase_add_loop_test(tests, a_shared_model_gives_the_references_bits, 0, G_N_ELEMENTS(MODELS));
    tcase_add_test(tests, the_detector_gives_the_references_bits);
    return suite;
}
