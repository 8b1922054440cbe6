/* The table, the encoder and the decoder, against themselves, Capstone and clang. */
#include "tests/isa/suites.h"

#include "isa/encode.h"

#if HAVE_CAPSTONE
#include <capstone.h>
#endif

#define EACH_ENCODING(row, form)                                                                   \
    for (const IsaRow *row = isa_table; row < isa_table + ISA_OPCODE_COUNT; row++)                 \
        for (const IsaForm *const *form = row->family->forms; *form; form++)

START_TEST(no_two_encodings_overlap) {
    EACH_ENCODING (row, form) {
        uint64_t mask = isa_form_mask(row, *form);
        uint64_t match = isa_form_match(row, *form);
        ck_assert_msg(!(match & ~mask), "%s: a field covers its fixed bits", row->mnemonic);
        ck_assert_msg((match & row->family->code_mask) == row->code, "%s: code", row->mnemonic);
        EACH_ENCODING (other_row, other) {
            uint64_t common = mask & isa_form_mask(other_row, *other);
            bool differ = (match ^ isa_form_match(other_row, *other)) & common;
            if (!differ && (row != other_row || form != other))
                ck_abort_msg("%s (%s) overlaps %s (%s)", row->mnemonic, (*form)->name,
                             other_row->mnemonic, (*other)->name);
        }
    }
}
END_TEST

START_TEST(fields_are_disjoint_and_the_extension_keeps_to_its_space) {
    EACH_ENCODING (row, form) {
        uint64_t taken = 0;
        for (const IsaField *field = (*form)->fields; field->width; field++) {
            uint64_t bits = ((UINT64_C(1) << field->width) - 1) << field->position;
            ck_assert_msg(!(taken & bits), "the fields of %s overlap", (*form)->name);
            ck_assert_int_le(field->position + field->width, (*form)->bytes * 8);
            taken |= bits;
        }
        int major = (int)(isa_form_match(row, *form) & 0x7F);
        if (!isa_is_rv32im(row - isa_table))
            ck_assert(strchr((*form)->bytes == 8 ? "\x3F" : "\x0B\x2B\x5B\x7B", major));
    }
}
END_TEST

START_TEST(every_form_decodes_encodes_and_reads_back) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GpnpuProgram) program = assemble("nop");
    EACH_ENCODING (row, form) {
        int legal = 0;
        for (int i = 0; i < 2000 && legal < 24; i++) {
            uint64_t word = random_word(random, row, *form);
            IsaInstruction instruction;
            int size = isa_decode((const uint8_t *)&word, sizeof word, &instruction);
            if (!size || (instruction.opcode == ISA_REGION && instruction.immediate > 100))
                continue;
            uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES];
            if (&isa_table[instruction.opcode] != row ||
                isa_encode_at_least(&instruction, size, bytes) != size ||
                memcmp(bytes, &word, (size_t)size) != 0)
                ck_abort_msg("%s changes when encoded", isa_instruction_text(&instruction));
            g_byte_array_append(program->code, bytes, (guint)size);
            if (instruction.opcode == ISA_REGION)
                while (program->regions->len <= (guint)instruction.immediate)
                    g_array_append_vals(program->regions, &(GpnpuRegion){.name = g_strdup("r")}, 1);
            legal++;
        }
        ck_assert_msg(legal, "%s (%s) is never legal", row->mnemonic, (*form)->name);
    }
    assert_round_trip(program);
}
END_TEST

static const struct {
    const char *text;
    int size;
} sizes[] = {
    {"vadd v1, v2, 127", 4},
    {"vadd v1, v2, 128", 8},
    {"vfmul v1, v2, -0x80000000, 63", 8},
    {"vmac v0, i8[t0]+=64, bus.i8, 64", 4},
    {"vmac v31, u16[t6-32768], bus.i16, 4095", 8},
    {"vdot v0, v4.i8, v28.u8, 16", 8},
    {"vload v28, i32[t0+16], 4", 4},
    {"vstore.p u8[t0+v3+5], v1", 8},
    {"vrq i8[t0]+=-1, v1, bus.i32", 8},
    {"vrq.even v1, v2, v4", 8},
    {"dma.set load, target_stride1, 0x10000", 4},
    {"dma.set read, source, a0+0x40000000", 8},
    {"bus.seek a0-4", 4},
    {"loop a0+0x7ffff, .+0x100004", 8},
};

START_TEST(common_cases_are_short_and_limits_are_reached) {
    IsaInstruction instruction = instruction_of(sizes[_i].text);
    g_autofree char *text = isa_instruction_text(&instruction);
    ck_assert_str_eq(text, sizes[_i].text);
    ck_assert_int_eq(isa_size(&instruction), sizes[_i].size);
}
END_TEST

START_TEST(a_missing_x_operand_is_x0) {
    ck_assert_int_ne(isa_size(&(IsaInstruction){.opcode = ISA_LOOP, .count = 3, .immediate = 4}),
                     0);
    ck_assert_int_ne(isa_size(&(IsaInstruction){.opcode = ISA_DMA_START}), 0);
    ck_assert_int_eq(isa_size(&(IsaInstruction){.opcode = ISA_VMOV, .d = isa_v(1)}), 0);
}
END_TEST

START_TEST(a_fence_ignores_its_registers) {
    const uint32_t word = 0x0FF0000F | 5 << 7 | 6 << 15;
    IsaInstruction instruction;
    ck_assert_int_eq(isa_decode((const uint8_t *)&word, 4, &instruction), 4);
    ck_assert_int_eq(instruction.opcode, ISA_FENCE);
    ck_assert_int_eq(instruction.d.kind, ISA_NONE);
    ck_assert_int_eq(instruction.a.kind, ISA_NONE);
}
END_TEST

START_TEST(an_instruction_cut_short_does_not_decode) {
    g_autoptr(GpnpuProgram) program = assemble("vadd v1, v2, 1000");
    IsaInstruction instruction;
    for (size_t size = 0; size < 8; size++)
        ck_assert_int_eq(isa_decode(program->code->data, size, &instruction), 0);
}
END_TEST

#if HAVE_CAPSTONE
/* Only the instruction is compared here. The round trip above reads Capstone's operands back. */
static void compare_with_capstone(const IsaInstruction *ours, const cs_insn *theirs, csh capstone) {
    const char *mnemonic = isa_mnemonic(ours->opcode);
    if (strcmp(theirs->mnemonic, mnemonic) == 0 || ours->opcode == ISA_FENCE)
        return;
    if (strcmp(cs_insn_name(capstone, theirs->id), mnemonic) != 0)
        ck_abort_msg("%s is %s to Capstone", mnemonic, theirs->mnemonic);
}

/* Besides RV32IM, Capstone knows atomics, floats and CSRs, and lets two kinds of bad word by. */
static bool only_capstone_takes(uint32_t word) {
    uint32_t major = word & 0x7F;
    bool wide_shift = major == 0x13 && (word >> 12 & 3) == 1 && (word >> 25 & 1);
    return wide_shift || !strchr("\x37\x17\x6F\x67\x63\x03\x23\x13\x33", (int)major);
}

START_TEST(the_decoder_agrees_with_capstone) {
    csh capstone = 0;
    ck_assert_int_eq(cs_open(CS_ARCH_RISCV, CS_MODE_RISCV32, &capstone), CS_ERR_OK);
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    int agreed = 0;
    for (int i = 0; i < 200000; i++) {
        uint32_t word = (g_rand_int(random) | 3) & (i % 2 ? UINT32_MAX : 0x43FFFFFF);
        IsaInstruction ours;
        bool we_take = isa_decode((const uint8_t *)&word, 4, &ours) && isa_is_rv32im(ours.opcode);
        cs_insn *theirs = NULL;
        size_t count = cs_disasm(capstone, (const uint8_t *)&word, 4, 0, 1, &theirs);
        if (we_take && count) {
            compare_with_capstone(&ours, theirs, capstone);
            agreed++;
        } else if (we_take ? ours.opcode != ISA_FENCE : count && !only_capstone_takes(word)) {
            ck_abort_msg("only %s takes %08x", we_take ? "our decoder" : "Capstone", word);
        }
        if (count)
            cs_free(theirs, count);
    }
    cs_close(&capstone);
    ck_assert_int_gt(agreed, 30000);
}
END_TEST
#else
START_TEST(the_decoder_agrees_with_capstone) {
    support_skip("built without Capstone 5");
}
END_TEST
#endif

/* Our text for random RV32IM words, given to another assembler, must give the words back. */
START_TEST(clang_assembles_our_text_to_the_same_words) {
    g_autofree char *clang = support_tool("clang");
    g_autofree char *objcopy = clang ? support_tool("riscv64-unknown-elf-objcopy") : NULL;
    if (!objcopy)
        return;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    g_autoptr(GString) text = g_string_new("");
    g_autoptr(GByteArray) words = g_byte_array_new();
    for (int i = 0; i < 4000; i++) {
        const IsaRow *row = &isa_table[i % ISA_FENCE];
        uint64_t word = random_word(random, row, row->family->forms[0]);
        IsaInstruction instruction;
        isa_decode((const uint8_t *)&word, 4, &instruction);
        g_autofree char *line = isa_instruction_text(&instruction);
        g_string_append_printf(text, "%s\n", line);
        g_byte_array_append(words, (const uint8_t *)&word, 4);
    }
    g_string_replace(text, " .", " ", 0); /* clang wants a branch's offset bare */
    g_autofree char *source = support_scratch_file("words.s", text->str, -1);
    g_autofree char *object = g_strconcat(source, ".o", NULL);
    g_free(support_command((const char *[]){clang, "--target=riscv32", "-march=rv32im",
                                            "-mno-relax", "-c", source, "-o", object, NULL},
                           NULL));
    g_free(support_command((const char *[]){objcopy, "-O", "binary", object, NULL}, NULL));
    size_t size = 0;
    g_autofree char *bytes = support_read(object, &size);
    ck_assert_uint_eq(size, words->len);
    ck_assert(memcmp(bytes, words->data, size) == 0);
}
END_TEST

Suite *encoding_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("encoding", &tests);
    tcase_add_test(tests, no_two_encodings_overlap);
    tcase_add_test(tests, fields_are_disjoint_and_the_extension_keeps_to_its_space);
    tcase_add_test(tests, every_form_decodes_encodes_and_reads_back);
    tcase_add_loop_test(tests, common_cases_are_short_and_limits_are_reached, 0,
                        G_N_ELEMENTS(sizes));
    tcase_add_test(tests, a_missing_x_operand_is_x0);
    tcase_add_test(tests, a_fence_ignores_its_registers);
    tcase_add_test(tests, an_instruction_cut_short_does_not_decode);
    tcase_add_test(tests, the_decoder_agrees_with_capstone);
    tcase_add_test(tests, clang_assembles_our_text_to_the_same_words);
    return suite;
}
