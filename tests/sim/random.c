/* Seeded random programs on seeded random machines, which the harness runs on both engines.
 *
 * A program grows by random snippets, and keeps those that do not make it fault. So it ends up
 * long and legal, with as much in flight as the race checks allow. */
#include "tests/sim/harness.h"

#include "isa/encode.h"

enum { SEEDS = 32, SNIPPETS = 100, ROOM_BYTES = 8192 };

/* x1 to x4 are scratch, x5 is OCM, x6 the core's own room, x7 common data, x8 an LRM pointer and
 * x9 the core's number. The rest of the set-up spreads the data over OCM and the registers. */
#define SET_UP                                                                                     \
    "core x9; li x5, OCM; la x7, common; slli x6, x9, 13; add x6, x6, x7; li x1, 8192;"            \
    "add x6, x6, x1; dma.set read, bytes, 8192; dma.start read, x7, x5; dma.wait read, 0;"         \
    "bus.seek x5; vid v31; vid v30; vmul v1, v31, bus.i32; vmul v2, v1, v1; vxor v3, v2, bus.i32;" \
    "loop 64, .Lfill; vmul v1, v1, v3; vadd v1, v1, bus.i32; vstore i32[x8]+=4, v1; .Lfill:;"      \
    "li x8, 0;"

static int between(GRand *random, int low, int high) {
    return g_rand_int_range(random, low, high + 1);
}

static char *random_machine(GRand *random) {
    static const struct {
        const char *key;
        int low, high;
    } keys[] = {
        {"pe_rows", 4, 12},
        {"pe_cols", 4, 12},
        {"num_cores", 1, 3},
        {"num_clusters", 1, 2},
        {"bus_width", 3, 20},
        {"lrm_port_width", 4, 16},
        {"alu_latency", 1, 2},
        {"multiply_latency", 1, 6},
        {"mac_latency", 1, 6},
        {"lrm_latency", 1, 4},
        {"branch_cycles", 1, 5},
        {"scalar_access_latency", 1, 8},
        {"bus_restart_cycles", 1, 8},
        {"barrier_cycles", 1, 30},
        {"dma_queue_depth", 1, 8},
        {"array_dma_piece_cycles", 1, 2},
        {"array_dma_piece_size", 1, 20},
        {"ocm_banks", 2, 9},
        {"ext_start_cycles", 1, 50},
        {"array_dma_start_cycles", 1, 20},
        {"icache_miss_cycles", 0, 20},
        {"ext_rd_bw", 1500000000, 2000000000},
    };
    GString *settings =
        g_string_new("ocm_size=16kB lrm_size=1kB icache_size=1kB icache_line_size=64");
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        if (g_rand_boolean(random))
            g_string_append_printf(settings, " %s=%d", keys[i].key,
                                   between(random, keys[i].low, keys[i].high));
    return g_string_free(settings, FALSE);
}

/* Few registers make for many dependences. */
static void tame(IsaOperand *operand, bool is_written, GRand *random) {
    if (operand->kind == ISA_V)
        operand->number %= 8;
    if (operand->kind == ISA_X)
        operand->number = is_written ? 1 + operand->number % 4 : operand->number % 5;
    if (operand->kind == ISA_LRM) {
        operand->number = 8;
        operand->index = operand->per_pe ? 31 : 0;
        operand->value = between(random, 0, operand->post_increment ? 3 : 500);
    }
}

/* Random bits that decode to the wanted opcode reach every form of it. */
static void add_instruction(GString *text, GRand *random, IsaOpcode first, IsaOpcode last) {
    static const uint32_t major_opcodes[] = {0x0b, 0x2b, 0x5b, 0x7b, 0x3f, 0x3f, 0x13, 0x33};
    IsaInstruction instruction;
    do {
        uint32_t words[2];
        for (int i = 0; i < 2; i++) {
            words[i] = g_rand_int(random);
            words[i] &= g_rand_int(random);
        }
        words[0] = (words[0] & ~0x7c7fU) | (g_rand_int(random) & 0x7c00);
        words[0] |= major_opcodes[between(random, 0, G_N_ELEMENTS(major_opcodes) - 1)];
        if (!isa_decode((const uint8_t *)words, sizeof words, &instruction))
            instruction.opcode = ISA_OPCODE_COUNT;
    } while (instruction.opcode < first || instruction.opcode > last);
    tame(&instruction.d, true, random);
    tame(&instruction.a, false, random);
    tame(&instruction.b, false, random);
    if (instruction.count > 200)
        instruction.count = 1 + instruction.count % 200;
    g_autofree char *line = isa_instruction_text(&instruction);
    g_string_append_printf(text, "%s;", line);
}

static void add_work(GString *text, GRand *random) {
    static const IsaOpcode families[][2] = {{ISA_ADDI, ISA_REMU},    {ISA_VMAC, ISA_VDOT},
                                            {ISA_VADD, ISA_VCOS},    {ISA_VRQ, ISA_VBOUNDS},
                                            {ISA_VLOAD, ISA_VSTORE}, {ISA_VNORTH, ISA_VANY}};
    for (int count = between(random, 1, 4); count; count--) {
        const IsaOpcode *family = families[between(random, 0, G_N_ELEMENTS(families) - 1)];
        add_instruction(text, random, family[0], family[1]);
    }
}

static void add_dimension(GString *text, GRand *random, IsaEngine engine, int dimension,
                          int pe_step) {
    const char *name = isa_engine_name(engine);
    int count = pe_step ? between(random, 1, dimension == 1 ? 16 : 4) : between(random, 1, 3);
    int flat_strides[] = {between(random, -2, 8) * 20, between(random, -2, 8) * 20};
    int lrm_stride =
        pe_step ? pe_step * ISA_LRM_PE_STRIDE + !between(random, 0, 9) : between(random, -8, 40);
    g_string_append_printf(text, "dma.set %s, count%d, %d; dma.set %s, source_stride%d, %d;", name,
                           dimension, count, name, dimension,
                           engine == ISA_ENGINE_STORE ? lrm_stride : flat_strides[0]);
    g_string_append_printf(text, "dma.set %s, target_stride%d, %d;", name, dimension,
                           engine == ISA_ENGINE_LOAD ? lrm_stride : flat_strides[1]);
}

static void add_transfer(GString *text, GRand *random) {
    static const char *const sides[] = {"x5, x0", "x0, x5", "x6, x5", "x5, x6", "x7, x5"};
    int choice = between(random, 0, 4);
    IsaEngine engine = choice == 4 ? ISA_ENGINE_READ : choice;
    const char *name = isa_engine_name(engine);
    add_dimension(text, random, engine, 1, between(random, 0, 3) > 0);
    add_dimension(text, random, engine, 2, between(random, 0, 1) * 16);
    add_dimension(text, random, engine, 3, 0);
    int source = between(random, 0, engine == ISA_ENGINE_STORE ? 900 : 6000);
    int target = between(random, 0, engine == ISA_ENGINE_LOAD ? 900 : 6000);
    g_string_append_printf(text, "dma.set %s, source, %d; dma.set %s, target, %d;", name, source,
                           name, target);
    g_string_append_printf(text, "dma.set %s, bytes, x9+%d; dma.set %s, pattern, x1;", name,
                           between(random, 0, 24), name);
    g_string_append_printf(text, "dma.%s %s, %s;", between(random, 0, 5) ? "start" : "fill", name,
                           sides[choice]);
}

static void add_snippet(GString *text, GRand *random) {
    int small = between(random, 0, 3);
    int offset = between(random, 0, 2000);
    switch (between(random, 0, 15)) {
    case 0:
    case 1:
    case 2:
    case 3: add_transfer(text, random); return;
    case 4:
        g_string_append_printf(text, "dma.wait %s, %d;", isa_engine_name(small), offset % 3);
        return;
    case 5: g_string_append_printf(text, "bus.seek x5+%d;", offset * 4); break;
    case 6: g_string_append_printf(text, "lw x%d, %d(x5);", 1 + small, offset); break;
    case 7: g_string_append_printf(text, "sh x%d, %d(x5);", 1 + small, offset); break;
    case 8: g_string_append_printf(text, small ? "region %d;" : "barrier;", small); break;
    case 9: g_string_append_printf(text, "loop x9+%d, .Lend;", small); break;
    case 10: g_string_append_printf(text, "blt x%d, x2, .Lend;", small); break;
    default: break;
    }
    add_work(text, random);
    g_string_append(text, ".Lend:;");
}

/* The set-up, with room for the snippets and with random data. Its regions are the snippets'. */
static GpnpuProgram *new_program(const char *settings, GRand *random) {
    GpnpuProgram *program = assemble(settings, SET_UP "region a; region b; region c; region d;"
                                                      ".zero 65536; .data; common: .zero 57344");
    for (int i = 0; i < ROOM_BYTES / 4; i++)
        isa_store_element(program->data->data + 4 * i, GPNPU_I32, random_word(random));
    g_byte_array_set_size(program->code, program->code->len - 65536);
    return program;
}

/* Snippets do not depend on their address, so they are assembled apart. */
static void append(GpnpuProgram *program, const char *source) {
    g_autoptr(GpnpuProgram) piece = assemble("", source);
    g_byte_array_append(program->code, piece->code->data, piece->code->len);
}

/* Adds a snippet and says whether the program can then exit. The exit stays. */
static bool try_snippet(GpnpuProgram *program, GRand *random) {
    g_autoptr(GString) text = g_string_new("");
    add_snippet(text, random);
    append(program, g_string_append(text, EXIT)->str);
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, &error);
    ck_assert_no_error(error);
    g_autoptr(GpnpuRun) run = gpnpu_simulator_run(simulator, NULL, 0, NULL, NULL);
    return run != NULL;
}

/* Every fourth program ends with a snippet that faults. */
START_TEST(the_engines_agree_on_random_programs) {
    enum { EXIT_BYTES = 12 };
    g_autoptr(GRand) random = g_rand_new_with_seed(_i);
    g_autofree char *settings = random_machine(random);
    GpnpuProgram *program = new_program(settings, random);
    bool is_legal = false;
    bool wants_legal = _i % 4 != 3;
    guint kept_bytes = program->code->len;
    for (int kept = 0; kept < SNIPPETS || is_legal != wants_legal; kept += is_legal) {
        g_byte_array_set_size(program->code, kept_bytes);
        is_legal = try_snippet(program, random);
        if (is_legal)
            kept_bytes = program->code->len - EXIT_BYTES;
    }
    GpnpuRunOptions options = {.record_instructions = _i % 2};
    g_autoptr(Trial) trial = trial_of_program(program, NULL, 0, &options);
    ck_assert_int_eq(trial->run != NULL, wants_legal);
}

Suite *random_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("random", &tests);
    tcase_add_loop_test(tests, the_engines_agree_on_random_programs, 0, SEEDS);
    return suite;
}
