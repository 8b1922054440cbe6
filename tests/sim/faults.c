/* Each fault, and beside it the nearest program that is legal. */
#include "tests/sim/harness.h"

typedef struct {
    const char *source;
    const char *message; /* a part of it, or NULL where there must be no fault */
} Case;

#define SET_UP "region work; li x5, OCM; la x6, room; vid v0;"
#define ROOM "\n.data\nroom: .zero 4096\n"
/* In flight: bytes 64 to 79 of each LRM from the first 1 kB of OCM, or to it. */
#define LOADING                                                                                    \
    "dma.set load, bytes, 16; dma.set load, count1, 64; dma.set load, source_stride1, 16;"         \
    "dma.set load, target_stride1, PE; dma.set load, target, 64; dma.start load, x5, x0;"
#define STORING                                                                                    \
    "dma.set store, bytes, 16; dma.set store, count1, 64; dma.set store, target_stride1, 16;"      \
    "dma.set store, source_stride1, PE; dma.set store, source, 64; dma.start store, x0, x5;"
/* In flight: the first 8 of every 16 bytes, for 1 kB of OCM. */
#define READING                                                                                    \
    "dma.set read, bytes, 8; dma.set read, count1, 64; dma.set read, target_stride1, 16;"          \
    "dma.set read, source_stride1, 16; dma.start read, x6, x5;"
#define WRITE_HALVES                                                                               \
    "dma.set write, bytes, 8; dma.set write, count1, 64; dma.set write, target_stride1, 16;"       \
    "dma.set write, source_stride1, 16;"

/* clang-format off */
static const Case cases[] = {
    {".word 0", "(.word 0x00000000) in region 'work', cycle 617: illegal instruction"},
    {"ebreak", "(ebreak)"},

    {"bus.seek x5; vmov v1, bus.i32; sw x5, 4(x5); vmov v1, bus.i32", "stale bus: it takes OCM at 0x10000004"},
    {"bus.seek x5+2; sw x5, 0(x5); vmov v1, bus.i8", "stale bus: it takes OCM at 0x10000002"},
    {"bus.seek x5; sb x5, 999(x5); sb x5, 1500(x5); vdot v1, i8[x0], bus.i8, 1000", "stale bus"},
    {"bus.seek x5; sb x5, 999(x5); vdot v1, i8[x0], bus.i8, 999", NULL},
    {"bus.seek x5; vmov v1, bus.i32; sw x5, 0(x5); vmov v1, bus.i32", NULL},
    {"bus.seek x5; sw x5, 0(x5); bus.seek x5; vmov v1, bus.i32", NULL},

    {"li a7, 57; ecall", "a7 is 57"},
    {"jalr x0, 0(x5)", "no instruction at its target, 0x10000000"},
    {"auipc x7, 0; jalr x0, 6(x7)", "no instruction at its target"},
    {"loop 2, .Lend; loop 2, .Lend; loop 2, .Lend; nop; .Lend:", "2 hardware loops"},
    {"li x7, -1; loop x7, .Lend; nop; .Lend:", "count is -1"},
    {"li x7, 64; vread x7, v0, x7", "no PE 64"},
    {"li a7, 64; mv a1, x5; li a2, 65537; ecall", "prints 65537 bytes"},

    {"lw x7, 0(x6)", "address out of range"},
    {"sb x7, -1(x5)", "it writes 0x0fffffff, and OCM is 0x10000000 to 0x103fffff"},
    {"li x7, OCM + 0x3ffffc; lw x8, 0(x7)", NULL},
    {"li x7, OCM + 0x3ffffc; lw x8, 0(x7); lw x8, 1(x7)", "it reads 0x10400000"},
    {"vmov v1, bus.i8", "address out of range"},
    {"li a7, 64; mv a1, x6; li a2, 1; ecall", "address out of range"},
    {"vload v1, i32[x0+4092]", NULL},
    {"vload v1, i32[x0+4093]", "it reads LRM offset 4096, and LRM has 4096 bytes"},
    {"vstore.p i8[x0-1], v1", "it writes LRM offset -1"},
    {"li x7, 0x7fffffff; vload v1, i32[x7]", "LRM offset 2147483650"},
    {"bus.seek x5; vdot v1, i16[x0], bus.i8, 2049", "LRM offset 4097"},
    {"vload v1, i8[x0+v0+4032]", NULL},
    {"vload v1, i8[x0+v0+4033]", "LRM offset 4096"},
    {"dma.set load, bytes, 4097; dma.start load, x5, x0", "LRM offset 4096"},
    {LOADING "dma.set load, count1, 65; dma.start load, x5, x0", "a PE outside 0 to 63"},
    {LOADING "dma.set load, target_stride1, -PE; dma.start load, x5, x0", "a PE outside"},
    {LOADING "dma.set load, target_stride1, PE - 2; dma.start load, x5, x0", "LRM offset -62"},
    {LOADING "dma.set load, source_stride1, -16; dma.start load, x5, x0", "it reads 0x0ffffc10"},
    {STORING "dma.set store, count1, 65; dma.fill store, x0, x5", "a PE outside"},
    {"dma.set read, bytes, 1; dma.start read, x5, x5", "external memory is 0x40000000 to"},
    {"dma.set read, bytes, 1 << 29; dma.start read, x6, x5", "address out of range"},
    {"dma.set write, bytes, 4; li x7, EXTERNAL; dma.start write, x5, x7", "program's code"},

    {LOADING "vload v1, i8[x0+79]", "DMA race: it reads LRM at offset 79"},
    {LOADING "vload v1, i8[x0+80]; vload v1, i32[x0+60]; lw x7, 0(x5)", NULL},
    {LOADING "vadd i16[x0+63], v1, v1", "the load transfer from instruction 0x400000"},
    {LOADING "vload v1, i8[x0+v0+1]", "offset 64 of PE 63"},
    {LOADING "vplt v0, 63; vload.p v1, i8[x0+v0+1]", NULL},
    {LOADING "sw x0, 1020(x5)", "it writes OCM at 0x100003fc"},
    {LOADING "dma.wait load, 0; vload v1, i8[x0+79]; sw x0, 0(x5)", NULL},
    {LOADING "dma.wait load, 1; vload v1, i8[x0+79]", "DMA race"},
    {LOADING "dma.wait store, 0; loop 1000, .Lend; nop; .Lend: vload v1, i8[x0+64]", "DMA race"},
    {LOADING "dma.start load, x5, x0", NULL},
    {LOADING "li x7, 16; loop 8, .Lend; dma.start load, x5, x7; .Lend: vload v1, i8[x0+64]", NULL},
    {"dma.set load, bytes, 4; dma.start load, x5, x0; vslt v1, v0, 1; vpeq v1, 0;"
     "vload.p v1, i8[x0]", NULL},
    {"dma.set load, bytes, 4; dma.start load, x5, x0; vpeq v0, 0; vload.p v1, i8[x0]", "DMA race"},
    {LOADING "dma.set load, count2, 300; dma.set load, target_stride2, 1; dma.start load, x5, x0;"
             "vload v1, i8[x0+379]", NULL},
    {LOADING "dma.set load, count2, 300; dma.set load, target_stride2, 1; dma.start load, x5, x0;"
             "vload v1, i8[x0+378]", "DMA race"},
    {STORING "vload v1, i8[x0+64]; vstore i8[x0+80], v1", NULL},
    {STORING "vstore i8[x0+64], v1", "which reads some of the same bytes"},
    {STORING "bus.seek x5+1024; vmov v1, bus.i8; bus.seek x5+1023; vmov v1, bus.i8", "DMA race"},
    {STORING LOADING, "the store transfer"},
    {"bus.seek x5; vmov v1, bus.i8;" READING "vmov v1, bus.i8", "the read transfer"},
    {READING "lw x7, 8(x5); sw x7, 1004(x5); bus.seek x5+24; vdot v1, v2.i8, bus.i8, 8", NULL},
    {READING "bus.seek x5+24; vdot v1, v2.i8, bus.i8, 9", "DMA race"},
    {READING WRITE_HALVES "addi x7, x5, 8; addi x8, x6, 8; dma.start write, x7, x8", NULL},
    {READING WRITE_HALVES "addi x7, x5, 9; addi x8, x6, 8; dma.start write, x7, x8", "reads OCM"},
    {READING WRITE_HALVES "addi x7, x5, 8; dma.start write, x7, x6", "writes external memory"},
    {READING WRITE_HALVES "addi x8, x6, 8; dma.fill write, x5, x8", NULL},
    {LOADING WRITE_HALVES "dma.start write, x5, x6", NULL},

    {".Lagain: j .Lagain", "the cycle limit of 100000"},
    {"li x7, 0x7fffffff; loop x7, .Lend; nop; .Lend:", "cycle limit"},
    {"dma.set read, bytes, 1; dma.set read, count1, 1 << 30; dma.start read, x6, x5", "cycle limit"},
    {"dma.set load, bytes, 1; dma.set load, count1, 1 << 30; dma.fill load, x0, x0", "cycle limit"},
    {"dma.set read, bytes, -1; dma.set read, count1, -1; dma.set read, count2, -1;"
     "dma.set read, count3, -1; dma.start read, x6, x5", "more than 1 GB"},
    {"dma.set read, count1, -1; dma.set read, count2, -1; dma.start read, x0, x0", NULL},
};

static const Case unwritten_cases[] = {
    {"lw x7, 0(x5)", "it reads OCM at 0x10000000, which nothing has written"},
    {"sh x0, 0(x5); lh x7, 0(x5)", NULL},
    {"sh x0, 0(x5); lh x7, 0(x5); bus.seek x5; vmov v1, bus.i32", "OCM at 0x10000002"},
    {READING "dma.wait read, 0; lw x7, 4(x5)", NULL},
    {READING "dma.wait read, 0;" LOADING, "OCM at 0x10000008"},
    {"dma.set write, bytes, 4; dma.start write, x5, x6", "nothing has written"},
    {"vload v1, i8[x0+9]", "LRM at offset 9"},
    {"vpeq v0, 5; vstore.p i8[x0+9], v0; vload v1, i8[x0+9]", NULL},
    {"vstore i32[x0+64], v0, 4;" STORING "dma.wait store, 0; lw x7, 1020(x5)", NULL},
    {"vplt v0, 5; vstore.p i32[x0+64], v0, 4;" STORING, "offset 64 of PE 5"},
};
/* clang-format on */

static void check_case(const Case *one, const GpnpuRunOptions *options) {
    g_autofree char *source = g_strconcat(SET_UP, one->source, EXIT ROOM, NULL);
    g_autoptr(Trial) trial = trial_of_program(assemble("", source), NULL, 0, options);
    if (!one->message) {
        ck_assert_no_error(trial->error);
        return;
    }
    ck_assert_msg(trial->error, "%s did not fault", one->source);
    ck_assert(g_error_matches(trial->error, GPNPU_ERROR, GPNPU_ERROR_FAULT));
    ck_assert_contains(trial->error->message, "fault at 0x400");
    ck_assert_contains(trial->error->message, "in region 'work'");
    ck_assert_contains(trial->error->message, one->message);
}

START_TEST(only_illegal_programs_fault) {
    check_case(&cases[_i], &(GpnpuRunOptions){.cycle_limit = 100000});
}

START_TEST(unwritten_memory_faults_on_request) {
    check_case(&unwritten_cases[_i], &(GpnpuRunOptions){.check_unwritten = true});
    check_case(&(Case){unwritten_cases[_i].source, NULL}, NULL);
}

START_TEST(running_off_the_end_faults) {
    g_autoptr(Trial) trial = trial_of_program(assemble("", "nop"), NULL, 0, NULL);
    ck_assert_contains(trial->error->message, "0x40000004 (outside the code)");
}

START_TEST(an_unlisted_region_faults) {
    GpnpuProgram *program = assemble("", "nop; region first; region second" EXIT);
    g_array_set_size(program->regions, program->regions->len - 1);
    g_autoptr(Trial) trial = trial_of_program(program, NULL, 0, NULL);
    ck_assert_contains(trial->error->message, "lists no region");
}

START_TEST(the_limit_is_exact) {
    for (int limit = 614; limit <= 615; limit++) {
        g_autoptr(Trial) trial =
            trial_of_program(assemble("", EXIT), NULL, 0, &(GpnpuRunOptions){.cycle_limit = limit});
        ck_assert_int_eq(trial->run != NULL, limit == 615);
    }
}

Suite *faults_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("faults", &tests);
    tcase_add_loop_test(tests, only_illegal_programs_fault, 0, G_N_ELEMENTS(cases));
    tcase_add_loop_test(tests, unwritten_memory_faults_on_request, 0,
                        G_N_ELEMENTS(unwritten_cases));
    tcase_add_test(tests, running_off_the_end_faults);
    tcase_add_test(tests, an_unlisted_region_faults);
    tcase_add_test(tests, the_limit_is_exact);
    return suite;
}
