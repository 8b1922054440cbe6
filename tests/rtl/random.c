/* Seeded random programs, in lock-step. A program grows by random snippets, and keeps those that do
 * not make the simulator fault. Few registers and few bytes make for many hazards. */
#include "tests/rtl/harness.h"

#include "isa/encode.h"
#include "isa/form.h"

enum { SNIPPETS = 150, DATA_BYTES = 8192 };

/* x1 to x4 are scratch, x5 is OCM, x6 external memory and x8 an LRM pointer. v0 to v15 and the
 * start of each LRM get random words, and v31 a small index. */
#define SET_UP                                                                                     \
    "li x5, OCM; la x6, data; dma.set read, bytes, 8192; dma.start read, x6, x5;"                  \
    "dma.wait read, 0; dma.set load, bytes, 128; dma.set load, count1, 64;"                        \
    "dma.set load, source_stride1, 112; dma.set load, target_stride1, PE; dma.start load, x5, x0;" \
    "dma.wait load, 0; vload v0, i32[0], 4; vload v4, i32[16], 4; vload v8, i32[32], 4;"           \
    "vload v12, i32[48], 4; vid v31; bus.seek x5; region 1; region 2;"

static int between(GRand *random, int low, int high) {
    return g_rand_int_range(random, low, high + 1);
}

static uint32_t odd_word(GRand *random) {
    static const uint32_t extremes[] = {0,          1,          UINT32_MAX, INT32_MAX, 0x80000000,
                                        0x40000000, 0xc0000000, 0x80008000, 31,        32};
    int32_t word = (int32_t)g_rand_int(random);
    int kind = between(random, 0, 3);
    if (kind == 0)
        return extremes[between(random, 0, G_N_ELEMENTS(extremes) - 1)];
    return (uint32_t)(kind == 1 ? word >> between(random, 0, 31) : word);
}

static void tame(IsaOperand *operand, bool is_written, GRand *random) {
    if (operand->kind == ISA_V)
        operand->number %= is_written ? 6 : 12;
    if (operand->kind == ISA_X)
        operand->number = is_written ? 1 + operand->number % 4 : operand->number % 5;
    if (operand->kind == ISA_LRM) {
        operand->number = 8;
        operand->index = operand->per_pe ? 31 : 0;
        operand->value = operand->post_increment ? between(random, -2, 3) : between(random, 0, 40);
        operand->value &= g_rand_boolean(random) ? -1 : -16;
    }
}

/* Random bits in the fields of a random form. */
static void add_instruction(GString *text, GRand *random, IsaOpcode opcode) {
    const IsaRow *row = &isa_table[opcode];
    int forms = 0;
    while (row->family->forms[forms])
        forms++;
    IsaInstruction instruction;
    uint64_t bits = 0;
    do {
        const IsaForm *form = row->family->forms[between(random, 0, forms - 1)];
        bits = (uint64_t)g_rand_int(random) << 32;
        bits |= g_rand_int(random);
        bits = (bits & ~isa_form_mask(row, form)) | isa_form_match(row, form);
    } while (!isa_decode((const uint8_t *)&bits, sizeof bits, &instruction));
    tame(&instruction.d, true, random);
    tame(&instruction.a, false, random);
    tame(&instruction.b, false, random);
    if (instruction.count > 64)
        instruction.count = 1 + instruction.count % 64;
    g_autofree char *line = isa_instruction_text(&instruction);
    g_string_append_printf(text, "%s;", line);
}

static void add_work(GString *text, GRand *random) {
    static const IsaOpcode families[][2] = {{ISA_ADDI, ISA_FENCE},   {ISA_LUI, ISA_AUIPC},
                                            {ISA_VMAC, ISA_VDOT},    {ISA_VADD, ISA_VCOS},
                                            {ISA_VMUL, ISA_VBOUNDS}, {ISA_VLOAD, ISA_VSTORE},
                                            {ISA_VNORTH, ISA_VANY},  {ISA_VRQ, ISA_VSTORE}};
    for (int count = between(random, 1, 6); count; count--) {
        const IsaOpcode *family = families[between(random, 0, G_N_ELEMENTS(families) - 1)];
        add_instruction(text, random, between(random, family[0], family[1]));
    }
}

/* Lanes write OCM side by side, so the target's strides keep its runs apart. */
static void add_transfer(GString *text, GRand *random, IsaEngine engine) {
    static const char *const sides[] = {"x5, x0", "x0, x5", "x6, x5", "x5, x6"};
    const char *name = isa_engine_name(engine);
    int bytes = between(random, 1, g_rand_boolean(random) ? 6 : 70);
    int offsets[2] = {between(random, 2000, 4000), between(random, 2000, 4000)};
    int lrm_side = engine == ISA_ENGINE_LOAD ? 1 : engine == ISA_ENGINE_STORE ? 0 : -1;
    int span = bytes;
    int pe = between(random, 0, 63), lowest = pe, highest = pe;
    for (int dimension = 1; dimension <= 3; dimension++) {
        int count = between(random, 1, 5);
        int step = span + between(random, 0, 20);
        int strides[2] = {between(random, -40, 100), between(random, 0, 5) ? step : -step};
        span += (count - 1) * step;
        if (lrm_side >= 0) {
            int pes = between(random, 0, 3)
                          ? between(random, -lowest / count, (63 - highest) / count)
                          : 0;
            *(pes < 0 ? &lowest : &highest) += pes * (count - 1);
            strides[lrm_side] = pes * ISA_LRM_PE_STRIDE + between(random, -3, 20);
        }
        g_string_append_printf(text,
                               "dma.set %1$s, count%2$d, %3$d; dma.set %1$s, source_stride%2$d, "
                               "%4$d; dma.set %1$s, target_stride%2$d, %5$d;",
                               name, dimension, count, strides[0], strides[1]);
    }
    if (lrm_side >= 0)
        offsets[lrm_side] = pe * ISA_LRM_PE_STRIDE + between(random, 20, 400);
    g_string_append_printf(text,
                           "dma.set %1$s, source, %2$d; dma.set %1$s, target, %3$d;"
                           "dma.set %1$s, bytes, %4$d; dma.set %1$s, pattern, x1;",
                           name, offsets[0], offsets[1], bytes);
    add_work(text, random);
    g_string_append_printf(text, "dma.%s %s, %s;", between(random, 0, 5) ? "start" : "fill", name,
                           sides[engine]);
}

static void add_snippet(GString *text, GRand *random, int engines) {
    static const char *const accesses[] = {"lb", "lbu", "lh", "lhu", "lw", "sb", "sh", "sw"};
    static const char *const branches[] = {"beq", "bne", "blt", "bge", "bltu", "bgeu"};
    int small = between(random, 0, 3);
    int offset = between(random, 0, 100);
    switch (between(random, 0, 15)) {
    case 0:
    case 1:
    case 2: add_transfer(text, random, between(random, 0, engines - 1)); break;
    case 3:
        g_string_append_printf(text, "dma.wait %s, %d;", isa_engine_name(small), offset % 2);
        break;
    case 4: g_string_append_printf(text, "bus.seek x5+%d;", offset * offset / 3); /* fall through */
    case 5:
    case 6:
        g_string_append_printf(text, "%s x%d, %d(x5);", accesses[offset % 8], 1 + small,
                               between(random, 0, 100));
        break;
    case 7: g_string_append_printf(text, "region %d; vread x1, v1, x0;", small % 3); break;
    case 8: g_string_append_printf(text, "andi x2, x1, 3; loop x2+%d, .Lend;", small / 2); break;
    case 9:
        g_string_append_printf(text, "loop %d, .Lend; loop %d, %s;", small, offset % 3,
                               offset % 2 ? ".Lend" : ".Linner");
        add_work(text, random);
        g_string_append(text, ".Linner:;");
        break;
    case 10:
        g_string_append_printf(text, "loop 2, .Lend; %s x%d, x2, .Lend;", branches[offset % 6],
                               small);
        break;
    case 11: g_string_append(text, "vand v31, v1, 63;"); break;
    case 12: g_string_append_printf(text, "vload v%d, i32[%d], 4;", small, 64 + offset % 48); break;
    default: break;
    }
    add_work(text, random);
    g_string_append(text, ".Lend:;");
}

/* Snippets do not depend on their address, so they are assembled apart. */
static bool append_and_run(GpnpuProgram *program, GString *text) {
    g_autoptr(GpnpuProgram) piece = assemble_for("", g_string_append(text, EXIT)->str);
    g_byte_array_append(program->code, piece->code->data, piece->code->len);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    g_autoptr(GpnpuRun) run = gpnpu_simulator_run(simulator, NULL, 0, NULL, NULL);
    return run != NULL;
}

static GpnpuProgram *random_program(GRand *random, int engines) {
    enum { ROOM_BYTES = 65536, EXIT_BYTES = 12 };
    GpnpuProgram *program = assemble_for("", SET_UP ".zero 65536; .data; data: .zero 16384");
    for (int i = 0; i < DATA_BYTES; i += 4)
        memcpy(program->data->data + i, &(uint32_t){odd_word(random)}, 4);
    guint kept_bytes = program->code->len - ROOM_BYTES;
    for (int kept = 0; kept < SNIPPETS;) {
        g_autoptr(GString) text = g_string_new("");
        add_snippet(text, random, engines);
        g_byte_array_set_size(program->code, kept_bytes);
        if (append_and_run(program, text)) {
            kept_bytes = program->code->len - EXIT_BYTES;
            kept++;
        }
    }
    return program;
}

START_TEST(random_programs_agree_in_every_value_and_cycle) {
    if (!rtl_is_built())
        return;
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    g_autoptr(GpnpuProgram) program = random_program(random, ISA_ENGINE_STORE + 1);
    gpnpu_run_free(run_both(program, 0));
}

/* The stepping engine knows nothing of AXI's beats, which can move a transfer's end by a cycle. */
START_TEST(with_external_transfers_they_agree_in_every_value) {
    if (!rtl_is_built())
        return;
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    g_autoptr(GpnpuProgram) program = random_program(random, ISA_ENGINE_COUNT);
    gpnpu_run_free(run_both(program, 30));
}

/* Each PE takes its operands from all over their range, and of every size. */
START_TEST(the_functions_agree_on_many_operands) {
    if (!rtl_is_built())
        return;
    g_autoptr(GpnpuProgram) program =
        assemble_for("", "vid v0; vmul v0, v0, 0x9e3779b9; loop 64, .Lend;"
                         "vmul v0, v0, 1664525; vadd v0, v0, 1013904223; vsrl v1, v0, 27;"
                         "vmul v2, v0, 747796405; vsra v3, v2, v1; vsra v4, v2, 2;"
                         "vsin v5, v0; vcos v5, v3; vlog v5, v0; vlog v5, v3; vexp v5, v3, 29;"
                         "vexp v5, v4, 12; vsqrt v5, v3, 31; vsqrt v5, v0; vdiv v5, v0, v3;"
                         "vdiv v5, v3, v0, 31; vrq.wide.even v5, v3, v0; .Lend:" EXIT);
    gpnpu_run_free(run_both(program, 0));
}

Suite *random_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("random", &tests);
    const char *wanted = g_getenv("GPNPU_RTL_SEEDS");
    int seeds = wanted ? (int)g_ascii_strtoll(wanted, NULL, 10) : 6;
    tcase_add_loop_test(tests, random_programs_agree_in_every_value_and_cycle, 0, seeds);
    tcase_add_loop_test(tests, with_external_transfers_they_agree_in_every_value, 0, seeds);
    tcase_add_test(tests, the_functions_agree_on_many_operands);
    return suite;
}
