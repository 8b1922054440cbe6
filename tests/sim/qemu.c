/* Seeded random RV32IM programs against qemu-riscv32. Our calls to print and exit are Linux's, so
 * the same code runs on both: it works on its registers and a page at OCM's address, and prints
 * them. */
#include "tests/sim/harness.h"

#include "isa/encode.h"

#include <elf.h>
#include <glib/gstdio.h>

enum { SEEDS = 20, INSTRUCTIONS = 1500, PAGE_BYTES = 4096, DUMP_BYTES = 1024, BASE = 31 };

static void emit(GByteArray *code, IsaInstruction instruction) {
    uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES];
    int size = isa_encode(&instruction, bytes);
    ck_assert_int_eq(size, 4);
    g_byte_array_append(code, bytes, size);
}

static void emit_constant(GByteArray *code, int number, int32_t value) {
    int32_t low = (int32_t)((uint32_t)value << 20) >> 20;
    emit(code, (IsaInstruction){ISA_LUI, isa_x(number), .immediate = isa_subtract(value, low)});
    emit(code, (IsaInstruction){ISA_ADDI, isa_x(number), isa_x(number), .immediate = low});
}

static void emit_store(GByteArray *code, int number, int offset) {
    emit(code, (IsaInstruction){ISA_SW, .a = isa_x(BASE), .b = isa_x(number), .immediate = offset});
}

/* Jumps and branches skip one instruction, so every program ends. */
static void emit_random(GByteArray *code, GRand *random) {
    IsaOpcode opcode = g_rand_int_range(random, ISA_LUI, ISA_REMU + 1);
    IsaOperand d = isa_x(g_rand_int_range(random, 0, BASE));
    IsaOperand a = isa_x(g_rand_int_range(random, 0, BASE));
    IsaOperand b = isa_x(g_rand_int_range(random, 0, BASE));
    int32_t word = random_word(random);
    int32_t offset = g_rand_int_range(random, 128, DUMP_BYTES - 3);
    if (opcode <= ISA_AUIPC) {
        emit(code, (IsaInstruction){opcode, d, .immediate = word & ~0xfff});
    } else if (opcode == ISA_JAL) {
        emit(code, (IsaInstruction){opcode, d, .immediate = 8});
    } else if (opcode == ISA_JALR) {
        emit(code, (IsaInstruction){ISA_AUIPC, .d = isa_x(1)});
        emit(code, (IsaInstruction){opcode, d, isa_x(1), .immediate = 12 + (word & 1)});
    } else if (opcode <= ISA_BGEU) {
        emit(code, (IsaInstruction){opcode, .a = a, .b = b, .immediate = 8});
    } else if (opcode <= ISA_LHU) {
        emit(code, (IsaInstruction){opcode, d, isa_x(BASE), .immediate = offset});
    } else if (opcode <= ISA_SW) {
        emit(code, (IsaInstruction){opcode, .a = isa_x(BASE), .b = b, .immediate = offset});
    } else if (opcode <= ISA_SRAI) {
        emit(code, (IsaInstruction){opcode, d, a,
                                    .immediate = opcode >= ISA_SLLI ? word & 31 : word >> 20});
    } else {
        emit_constant(code, b.number, word);
        emit(code, (IsaInstruction){opcode, .d = d, .a = a, .b = b});
    }
    /* A running sum of results keeps a wrong one from being overwritten unseen. */
    emit(code, (IsaInstruction){ISA_ADD, .d = isa_x(30), .a = isa_x(30), .b = d});
    emit_store(code, 30, offset);
}

static GpnpuProgram *random_program(int seed) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    GpnpuProgram *program = gpnpu_program_new(NULL);
    GByteArray *code = program->code;
    for (int number = 1; number <= BASE; number++)
        emit_constant(code, number, number == BASE ? (int32_t)ISA_OCM_BASE : random_word(random));
    for (int i = 0; i < INSTRUCTIONS; i++)
        emit_random(code, random);
    for (int number = 0; number <= BASE; number++)
        emit_store(code, number, 4 * number);
    static const int32_t calls[][4] = {{1, ISA_OCM_BASE, DUMP_BYTES, 64}, {0, 0, 0, 93}};
    for (int call = 0; call < 2; call++) {
        for (int i = 0; i < 4; i++)
            emit_constant(code, i < 3 ? 10 + i : 17, calls[call][i]);
        emit(code, (IsaInstruction){.opcode = ISA_ECALL});
    }
    program->external_bytes = code->len;
    return program;
}

static char *write_linux_executable(const GByteArray *code) {
    struct {
        Elf32_Ehdr file;
        Elf32_Phdr segments[2];
    } headers = {
        {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
         ET_EXEC,
         EM_RISCV,
         EV_CURRENT,
         ISA_EXTERNAL_BASE,
         sizeof(Elf32_Ehdr),
         .e_ehsize = sizeof(Elf32_Ehdr),
         sizeof(Elf32_Phdr),
         2},
        {{PT_LOAD, 0, ISA_OCM_BASE, 0, 0, PAGE_BYTES, PF_R | PF_W, PAGE_BYTES},
         {PT_LOAD, PAGE_BYTES, ISA_EXTERNAL_BASE, 0, code->len, code->len, PF_R | PF_X,
          PAGE_BYTES}},
    };
    g_autofree char *image = g_malloc0(PAGE_BYTES + code->len);
    memcpy(image, &headers, sizeof headers);
    memcpy(image + PAGE_BYTES, code->data, code->len);
    char *path = support_scratch_file("random", image, PAGE_BYTES + code->len);
    g_chmod(path, 0700);
    return path;
}

static void collect(void *printed, const char *bytes, size_t length) {
    g_string_append_len(printed, bytes, (gssize)length);
}

START_TEST(random_programs_agree_with_qemu) {
    g_autofree char *qemu = support_tool("qemu-riscv32");
    if (!qemu)
        return;
    g_autoptr(GString) printed = g_string_new("");
    g_autoptr(Trial) trial = trial_of_program(
        random_program(_i), NULL, 0, &(GpnpuRunOptions){.print = collect, .user = printed});
    ck_assert_no_error(trial->error);
    g_autofree char *path = write_linux_executable(trial->program->code);
    size_t size = 0;
    g_autofree char *expected = support_command((const char *[]){qemu, path, NULL}, &size);
    ck_assert_uint_eq(size, DUMP_BYTES);
    ck_assert_mem_eq(printed->str, expected, DUMP_BYTES);
}

Suite *qemu_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("qemu", &tests);
    tcase_add_loop_test(tests, random_programs_agree_with_qemu, 0, SEEDS);
    return suite;
}
