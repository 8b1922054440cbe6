/* .npy files. */
#include "programs/jobs/npy.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuTensor) tensor = npy_parse(data, size, &error);
    fuzz_accepted(tensor, &error);
    return 0;
}
