/* Protocol files. */
#include "tests/fuzz/fuzz.h"

#include <gpnpu/jobs.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    fuzz_accepted(gpnpu_protocol_count((const char *)data, size, &error) >= 0, &error);
    return 0;
}
