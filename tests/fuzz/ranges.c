/* Range files. */
#include "tests/fuzz/fuzz.h"

#include "compiler/quantise/ranges.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GHashTable) ranges = ranges_parse((const char *)data, size, "fuzz", &error);
    fuzz_accepted(ranges, &error);
    return 0;
}
