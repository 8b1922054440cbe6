/* The assembler's language and messages, and listings that assemble back. */
#include "tests/isa/suites.h"

#include "isa/program.h"

/* Pairs of texts that must give the same code. */
static const char *const equivalents[][2] = {
    {"li a0, -2048", "addi x10, x0, -2048"},
    {"li a0, 0x12345800", "lui a0, 0x12346\n addi a0, a0, -2048"},
    {"li a0, OCM", "lui a0, 0x10000"},
    {"la a0, there\nthere:", "lui a0, %hi(EXTERNAL + 8)\n addi a0, a0, %lo(EXTERNAL + 8)"},
    {"top: bgt a0, fp, top", "blt s0, a0, ."},
    {"call \"a, b\"\n\"a, b\": ret", "jal ra, .+4\n jalr x0, (ra)"},
    {"\xEF\xBB\xBF\tVADD V1, V2, I8[T0 + 4] ; why\r\n// not\r\n", "vadd v1, v2, i8[x5+4]"},
    {".equ N, 2 + 3 * 4\n vmov v0, (N << 2 | 1) % 50 - ~0 / 1", "vmov v0, 8"},
    {"vmov v0, ('a' ^ 0b11) & 0xF0 >> 1", "vmov v0, 0x60"},
    {"vmov v0, end - .\nend:", "long vmov v0, 8"},
    {"LONG VADD v0, v1, v2", "long vadd v0, v1, v2"},
    {".machine qc-p // why\n .machine ext_rd_bw = 4GB/s // why\n nop", "nop"},
    {"vexp v0, v1", "vexp v0, v1, 0"},
    {"vload v0, u8[v1 - 3]", "vload v0, u8[x0+v1-3], 1"},
    {"region a\n region b\n region a\n region start", "region 1\n region 2\n region 1\n region 0"},
    {"nop\n .balign 16\n ebreak", "nop\n nop\n nop\n nop\n .half 0x73\n .byte 0x10, 0"},
};

START_TEST(two_spellings_give_the_same_code) {
    g_autoptr(GpnpuProgram) first = assemble(equivalents[_i][0]);
    g_autoptr(GpnpuProgram) second = assemble(equivalents[_i][1]);
    ck_assert_uint_eq(first->code->len, second->code->len);
    ck_assert_mem_eq(first->code->data, second->code->data, first->code->len);
}
END_TEST

static const char *const refusals[][2] = {
    {"nop\nvad v0, v1, v2", "t.s:2: unknown instruction 'vad'; did you mean 'vadd'?"},
    {".wrd 1", "did you mean '.word'?"},
    {".regoin {}", "did you mean '.region'?"},
    {"lli a0, 1", "did you mean 'li'?"},
    {"li a0, 010", "'010' has a leading zero"},
    {".data\n.zero 256 << 20\n.byte 1\n.balign 65536",
     "t.s:4: padding may not take a section past"},
    {"dma.set load, cont1, 1", "did you mean 'count1'?"},
    {"dma.wait 3, 0", "expected a DMA engine"},
    {"mv a0", "'mv' takes 2 operands"},
    {"add a0, a1", "expected ',' at the end of the line"},
    {"add a0, a1, 5", "expected an x register at '5'"},
    {"nop\n ret\n ecall now", "t.s:3: expected the end of the line at 'now'"},
    {"addi a0, a0, 2048", "'addi a0, a0, 2048' has no encoding"},
    {"vadd i8[0], v0, i8[1]", "has no encoding"},
    {"vload v30, i32[0], 4", "has no encoding"},
    {"vmac v0, i8[0], v31.i8, 5", "has no encoding"},
    {"vmac.p v0, i8[0], bus.i8, 5", "has no encoding"},
    {"vdiv v0, v0, v0, 32", "has no encoding"},
    {"vload v0, i8[t0+1]+=1", "an offset or a step, but not both"},
    {"vfmul v0, v0, v0, 64", "64 is not from 0 to 63"},
    {"j nowhere", "'nowhere' is not defined"},
    {"a: a: nop", "'a' is already defined"},
    {"li a0, N\n.equ N, 1", "used before its .equ"},
    {"a: .zero a", "must not depend on a label"},
    {".zero 1 << 40", "is not from 0 to"},
    {".balign 3", "power of two"},
    {"li a0, 1 << 32", "does not fit 32 bits"},
    {"li a0, 99999999999999999999", "at most 64 bits"},
    {".byte 256", "does not fit 8 bits"},
    {"li a0, 1 / 0", "division by zero"},
    {".ascii 5", "expected a quoted string"},
    {".data\n nop", "must be in .text"},
    {"nop\n.text 0x40001000", "must come before its contents"},
    {".machine pe_row=4", "did you mean 'pe_rows'?"},
    {".input {\"shap\": [1]}", "input has an unknown member 'shap'"},
    {".input {\"type\": \"f32\"}", "input has a wrong value for 'type'"},
    {"nop\n.input {\"name\": \"x\"}", "t.s: input 'x' lies outside external memory"},
    {"nop\n.output {\"shape\": [-1]}", "one output has no name"},
    {"nop\n.tensor {\"name\": \"t\", \"shape\": [2], \"address\": \"OCM\", \"stride_bytes\": [-1]}",
     "tensor 't' lies outside OCM"},
    {"nop\n.region {\"name\": \"r\", \"products\": -1}", "negative or too large count"},
    {"nop\n.data EXTERNAL\n.byte 1", "its code and data overlap"},
    {"nop\n.program {\"entry\": 0}", "its entry is misaligned, or outside its code"},
    {"", "it has no code"},
};

START_TEST(a_mistake_is_named_with_its_line) {
    g_autoptr(GError) error = NULL;
    const char *text = refusals[_i][0];
    ck_assert_ptr_null(gpnpu_assemble(text, strlen(text), "t.s", NULL, &error));
    ck_assert_contains(error->message, refusals[_i][1]);
}
END_TEST

START_TEST(deep_nesting_is_refused) {
    g_autofree char *brackets = g_strnfill(100000, '(');
    g_autofree char *text = g_strconcat(".word ", brackets, NULL);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(gpnpu_assemble(text, strlen(text), "t.s", NULL, &error));
    ck_assert_contains(error->message, "nested over 100 deep");
}
END_TEST

START_TEST(data_follows_the_code_and_labels_reach_it) {
    g_autoptr(GpnpuProgram) program = assemble(".data\n text: .asciz \"a#\\n\"\n"
                                               ".equ SIZE, . - text\n .word text, SIZE\n"
                                               ".text\n nop\n _start: nop");
    ck_assert_uint_eq(program->entry, ISA_EXTERNAL_BASE + 4);
    ck_assert_uint_eq(program->data_address, ISA_EXTERNAL_BASE + 64);
    ck_assert_mem_eq(program->data->data, "a#\n\0\x40\0\0\x40\4\0\0\0", 12);
}
END_TEST

START_TEST(an_alignment_is_one_of_addresses) {
    g_autoptr(GpnpuProgram) floating = assemble("nop\n .data\n .byte 1\n .balign 256\n x: .word x");
    ck_assert_uint_eq(g_array_index(floating->symbols, GpnpuSymbol, 0).address % 256, 0);
    g_autoptr(GpnpuProgram) placed =
        assemble(".text EXTERNAL + 4\n nop\n .balign 16\n _start: nop");
    ck_assert_uint_eq(placed->entry, ISA_EXTERNAL_BASE + 16);
}
END_TEST

START_TEST(a_listing_leaves_out_regions_that_only_a_number_made) {
    g_autoptr(GpnpuProgram) program = assemble("region named\n region 2000\n region 7");
    g_autofree char *listing = gpnpu_disassemble(program, GPNPU_LISTING_WHOLE);
    ck_assert_uint_lt(strlen(listing), 3000);
    ck_assert_contains(listing, "    region named\nregion2000:\n    region 2000\n");
    assert_round_trip(program);
    /* One that no instruction would bring back is listed, and so is one with a count to keep. */
    g_array_append_vals(program->regions, &(GpnpuRegion){.name = g_strdup("region2001")}, 1);
    assert_round_trip(program);
    g_array_set_size(program->regions, 2001);
    gpnpu_program_region(program, 7)->ocm_bytes = 1;
    assert_round_trip(program);
}
END_TEST

START_TEST(a_listing_has_regions_as_labels) {
    g_autoptr(GpnpuProgram) program =
        assemble("region \"conv 1\"\n loop 2, .Lend\n vid v0\n.Lend: region b\n bnez a0, .-4");
    g_autofree char *listing = gpnpu_disassemble(program, GPNPU_LISTING_CODE_ONLY);
    ck_assert_contains(listing,
                       "\"conv 1\":\n    region \"conv 1\"\n    loop 2, b\n    vid v0\nb:\n");
    int size = 0;
    g_autofree char *line = gpnpu_disassemble_at(program, program->entry + 20, &size);
    ck_assert_str_eq(line, gpnpu_disassembler_limitation() ? "bne a0, zero, .-4" : "bnez a0, .-4");
    ck_assert_int_eq(size, 4);
    ck_assert_ptr_null(gpnpu_disassemble_at(program, program->entry + 24, NULL));
}
END_TEST

START_TEST(any_bytes_and_any_symbols_come_back) {
    static const char *const names[] = {"a0", "twice", "twice", ".Lx", "OCM", "two words", "é\n\""};
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)_i);
    g_autoptr(GpnpuProgram) program = assemble(
        _i % 2 ? ".text EXTERNAL + 4096\n nop\n .data EXTERNAL" : "nop\n .data EXTERNAL + 4096");
    for (int i = 0; i < 2001; i++) {
        uint8_t byte = (uint8_t)g_rand_int(random);
        g_byte_array_append(program->code, &byte, 1);
        byte = i / 100 % 2 ? byte : 0;
        g_byte_array_append(program->data, &byte, 1);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        uint32_t offset = (uint32_t)g_rand_int_range(random, 0, 7000);
        GpnpuSymbol symbol = {g_strdup(names[i]), ISA_EXTERNAL_BASE + offset / 2 * 2};
        g_array_append_val(program->symbols, symbol);
    }
    program_name_regions(program);
    assert_round_trip(program);
}
END_TEST

Suite *assembly_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("assembly", &tests);
    tcase_add_loop_test(tests, two_spellings_give_the_same_code, 0, G_N_ELEMENTS(equivalents));
    tcase_add_loop_test(tests, a_mistake_is_named_with_its_line, 0, G_N_ELEMENTS(refusals));
    tcase_add_test(tests, deep_nesting_is_refused);
    tcase_add_test(tests, data_follows_the_code_and_labels_reach_it);
    tcase_add_test(tests, an_alignment_is_one_of_addresses);
    tcase_add_test(tests, a_listing_leaves_out_regions_that_only_a_number_made);
    tcase_add_test(tests, a_listing_has_regions_as_labels);
    tcase_add_loop_test(tests, any_bytes_and_any_symbols_come_back, 0, 20);
    return suite;
}
