/* ONNX tensor files. */
#include "tests/fuzz/fuzz.h"

#include "compiler/import/onnx/onnx.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    g_autofree char *name = NULL;
    g_autoptr(GpnpuTensor) tensor = onnx_tensor_parse(bytes, "fuzz", &name, &error);
    fuzz_accepted(tensor, &error);
    return 0;
}
