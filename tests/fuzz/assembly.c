/* The assembler. What assembles must give the same code again from its disassembly. */
#include "tests/fuzz/fuzz.h"

#include <gpnpu/assembly.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program =
        gpnpu_assemble((const char *)data, size, "fuzz", NULL, &error);
    if (!fuzz_accepted(program, &error) || program->code->len + program->data->len > 1 << 16)
        return 0;
    g_autofree char *text = gpnpu_disassemble(program, GPNPU_LISTING_WHOLE);
    g_autoptr(GpnpuProgram) again = gpnpu_assemble(text, strlen(text), "listing", NULL, &error);
    g_assert_no_error(error);
    g_assert_cmpmem(again->code->data, again->code->len, program->code->data, program->code->len);
    return 0;
}
