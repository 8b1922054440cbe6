/* Range files. */
#include "tests/fuzz/fuzz.h"

#include "compiler/quantise/range_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GHashTable) ranges = range_file_parse((const char *)data, size, "fuzz", &error);
    fuzz_accepted(ranges, &error);
    return 0;
}
