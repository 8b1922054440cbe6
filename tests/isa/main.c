/* Tests of isa/. */
#include "tests/isa/suites.h"

#include "isa/encode.h"

GpnpuProgram *assemble(const char *text) {
    g_autoptr(GError) error = NULL;
    GpnpuProgram *program = gpnpu_assemble(text, strlen(text), "test.s", NULL, &error);
    ck_assert_no_error(error);
    return program;
}

IsaInstruction instruction_of(const char *text) {
    g_autoptr(GpnpuProgram) program = assemble(text);
    IsaInstruction instruction;
    ck_assert(isa_decode(program->code->data, program->code->len, &instruction));
    return instruction;
}

uint64_t random_word(GRand *random, const IsaRow *row, const IsaForm *form) {
    uint64_t bits = form->bytes == 8 ? UINT64_MAX : UINT32_MAX;
    /* Thinning the bits out reaches small counts and zero registers too. */
    for (int round = g_rand_int_range(random, 1, 4); round; round--)
        bits &= (uint64_t)g_rand_int(random) << 32 | g_rand_int(random);
    return (bits & ~isa_form_mask(row, form)) | isa_form_match(row, form);
}

void assert_round_trip(const GpnpuProgram *program) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) file = gpnpu_program_to_bytes(program, &error);
    ck_assert_no_error(error);
    g_autoptr(GpnpuProgram) loaded = gpnpu_program_from_bytes(
        g_bytes_get_data(file, NULL), g_bytes_get_size(file), "test.elf", &error);
    ck_assert_no_error(error);
    g_autoptr(GBytes) saved_again = gpnpu_program_to_bytes(loaded, NULL);
    ck_assert(g_bytes_equal(file, saved_again));

    g_autofree char *listing = gpnpu_disassemble(loaded, GPNPU_LISTING_ADDRESSES);
    g_autoptr(GpnpuProgram) assembled = assemble(listing);
    g_autoptr(GBytes) assembled_file = gpnpu_program_to_bytes(assembled, NULL);
    ck_assert(g_bytes_equal(file, assembled_file));
}

int main(void) {
    return SUPPORT_RUN(arithmetic_suite, assembly_suite, encoding_suite, file_suite, machine_suite,
                       manual_suite, program_suite, technology_suite, timing_suite);
}
