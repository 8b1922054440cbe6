/* The whole compiler on small ONNX models. Each must be refused with a message, or give a program
 * that runs without a fault. */
#include "tests/fuzz/fuzz.h"

#include "compiler/import/import.h"
#include "compiler/model.h"
#include "tests/fuzz/reference.h"

#include <gpnpu/sim.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    g_autoptr(ModelFile) file = model_file_parse(bytes, "fuzz", NULL, NULL);
    g_autoptr(Graph) graph = file ? import_graph(file, NULL, NULL) : NULL;
    if (!graph || !fuzz_graph_is_small(graph))
        return 0;
    g_autoptr(GPtrArray) inputs = fuzz_inputs(graph);
    g_autoptr(GPtrArray) calibration = g_ptr_array_new();
    g_ptr_array_add(calibration, inputs);

    g_autoptr(GError) error = NULL;
    GpnpuMachine machine = gpnpu_machine_default();
    GpnpuCompileOptions options = {.calibration = calibration};
    g_autoptr(GpnpuModel) model = model_from_graph(g_steal_pointer(&graph), "fuzz");
    g_autoptr(GpnpuQuantised) quantised = gpnpu_quantise(model, &options, &error);
    g_autoptr(GpnpuProgram) program =
        quantised ? gpnpu_generate(quantised, &machine, &options, &error) : NULL;
    if (!fuzz_accepted(program, &error))
        return 0;

    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, &error);
    g_assert_no_error(error);
    gpnpu_run_free(gpnpu_simulator_run(simulator, (const GpnpuTensor *const *)inputs->pdata,
                                       (int)inputs->len, NULL, &error));
    g_assert_no_error(error);
    return 0;
}
