/* The program loader. What loads must disassemble, and load again once saved. */
#include "tests/fuzz/fuzz.h"

#include <gpnpu/assembly.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program = gpnpu_program_from_bytes(data, size, "fuzz", &error);
    if (!fuzz_accepted(program, &error) || program->code->len + program->data->len > 1 << 16)
        return 0;
    g_free(gpnpu_disassemble(program, GPNPU_LISTING_WHOLE));
    g_autoptr(GBytes) saved = gpnpu_program_to_bytes(program, &error);
    g_assert_no_error(error);
    gpnpu_program_free(gpnpu_program_from_bytes(g_bytes_get_data(saved, NULL),
                                                g_bytes_get_size(saved), "saved", &error));
    g_assert_no_error(error);
    return 0;
}
