/* .npy files. */
#include "tests/fuzz/fuzz.h"

#include <gpnpu/jobs.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuTensor) tensor = gpnpu_npy_parse(data, size, &error);
    fuzz_accepted(tensor, &error);
    return 0;
}
