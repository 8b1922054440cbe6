/* Machine files. What parses must be the same machine once printed. */
#include "isa/machine.h"
#include "tests/fuzz/fuzz.h"

#include <gpnpu/machine.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    GpnpuMachine machine;
    if (!fuzz_accepted(gpnpu_machine_parse(&machine, (const char *)data, size, "fuzz", &error),
                       &error))
        return 0;
    g_autofree char *text = gpnpu_machine_text(&machine);
    GpnpuMachine again;
    gpnpu_machine_parse(&again, text, strlen(text), "printed", &error);
    g_assert_no_error(error);
    g_assert(machine_equal(&machine, &again));
    return 0;
}
