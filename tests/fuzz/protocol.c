/* Protocol files. */
#include "programs/jobs/protocol.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    fuzz_accepted(protocol_count((const char *)data, size, &error) >= 0, &error);
    return 0;
}
