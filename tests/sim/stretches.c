/* Runs that are advanced a stretch at a time, and the commit log, on both engines. */
#include "tests/sim/harness.h"

#include <inttypes.h>

#define WORK                                                                                       \
    "li x5, OCM; dma.set load, bytes, 12; dma.set load, count1, 4; dma.set load, target_stride1, " \
    "PE; bus.seek x5; loop 20, .Lend; dma.start load, x5, x0; vdot v0, i8[x0+64], bus.i8, 80;"     \
    "dma.wait load, 0; barrier; .Lend:" EXIT

static GpnpuSimulator *start(const GpnpuProgram *program, GpnpuRunOptions options) {
    GpnpuSimulator *simulator = gpnpu_simulator_new(program, NULL, NULL);
    ck_assert(gpnpu_simulator_start(simulator, NULL, 0, &options, NULL));
    return simulator;
}

START_TEST(a_stretch_ends_at_its_count_or_its_cycle) {
    g_autoptr(GpnpuProgram) program = assemble("", "nop; nop; div x5, x5, x5; nop; nop" EXIT);
    g_autoptr(GpnpuSimulator) simulator = start(program, (GpnpuRunOptions){.engine = _i});
    ck_assert(gpnpu_simulator_advance(simulator, 2, 0, NULL));
    ck_assert_int_eq(gpnpu_simulator_cycle(simulator), 612 + 2);
    ck_assert(gpnpu_simulator_advance(simulator, 0, 5, NULL));
    ck_assert_int_eq(gpnpu_simulator_cycle(simulator), 614 + (_i == GPNPU_ENGINE_FAST ? 16 : 5));
    ck_assert(!gpnpu_simulator_has_exited(simulator));
    ck_assert(gpnpu_simulator_advance(simulator, 100, INT64_MAX, NULL));
    ck_assert(gpnpu_simulator_has_exited(simulator));
    g_autoptr(GpnpuRun) run = gpnpu_simulator_finish(simulator, NULL);
    ck_assert_int_eq(run->total_cycles, 612 + 4 + 16 + 3);

    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_simulator_advance(simulator, 1, 0, &error));
    ck_assert_contains(error->message, "no run is under way");
}

START_TEST(stretches_change_no_counter) {
    g_autoptr(GpnpuProgram) program = assemble("pe_rows=2 pe_cols=2 num_cores=2", WORK);
    GpnpuRunOptions options = {.engine = _i};
    g_autoptr(GpnpuSimulator) simulator = start(program, options);
    for (int i = 0; !gpnpu_simulator_has_exited(simulator); i++)
        ck_assert(gpnpu_simulator_advance(simulator, i % 3, 1 + i % 7, NULL));
    g_autoptr(GpnpuRun) in_stretches = gpnpu_simulator_finish(simulator, NULL);
    g_autoptr(GpnpuRun) at_once = gpnpu_simulator_run(simulator, NULL, 0, &options, NULL);
    ck_assert_int_gt(at_once->counters.bank_wait_cycles, 0);
    ck_assert_mem_eq(&in_stretches->counters, &at_once->counters, sizeof(GpnpuCounters));
}

START_TEST(a_fault_ends_a_stretch) {
    g_autoptr(GpnpuProgram) program = assemble("", "nop; ebreak");
    g_autoptr(GpnpuSimulator) simulator = start(program, (GpnpuRunOptions){.engine = _i});
    ck_assert(gpnpu_simulator_advance(simulator, 1, 0, NULL));
    ck_assert(!gpnpu_simulator_advance(simulator, -1, 0, NULL));
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_simulator_advance(simulator, 1, 0, &error));
    ck_assert_contains(error->message, "fault at 0x40000004");
    ck_assert_ptr_null(gpnpu_simulator_finish(simulator, NULL));
}

static void write_down(void *log, const GpnpuCommit *commit) {
    static const char places[] = "xvplo";
    g_string_append_printf(log, "%" PRId64 " %.*s", commit->cycle - 612,
                           (int)strcspn(commit->text, " "), commit->text);
    for (int i = 0; i < commit->write_count; i++) {
        const GpnpuWrite *write = &commit->writes[i];
        g_string_append_printf(log, " %d:%c%x/%d=%x", write->pe, places[write->place],
                               write->address, write->bytes, write->value);
    }
    g_string_append_c(log, '\n');
}

START_TEST(the_log_has_each_instruction_its_cycle_and_its_writes) {
    g_autoptr(GpnpuProgram) program =
        assemble("pe_rows=2 pe_cols=2",
                 "lui x5, 0x10000; li x6, -2; sh x6, 6(x5); vid v1; vpeq v1, 2; vmul.p v2, v1, x6;"
                 "vstore.p i16[x7]+=8, v2; vstore.p i32[x7+v1], v1, 2; vload.p v3, i32[x7+2], 2;"
                 "j .Lnext; .Lnext: li a7, 93; ecall");
    g_autoptr(GString) log = g_string_new("");
    GpnpuRunOptions options = {.engine = _i, .commit = write_down, .user = log};
    g_autoptr(GpnpuSimulator) simulator = start(program, options);
    gpnpu_run_free(gpnpu_simulator_finish(simulator, NULL));
    ck_assert_str_eq(log->str, "0 lui -1:x5/4=10000000\n"
                               "1 addi -1:x6/4=fffffffe\n"
                               "2 sh -1:o10000006/2=fffe\n"
                               "3 vid 0:v1/4=0 1:v1/4=1 2:v1/4=2 3:v1/4=3\n"
                               "4 vpeq 0:p0/1=0 1:p0/1=0 2:p0/1=1 3:p0/1=0\n"
                               "5 vmul.p 2:v2/4=fffffffc\n"
                               "8 vstore.p -1:x7/4=8 2:l0/2=fffc\n"
                               "9 vstore.p 2:la/4=2 2:le/4=fffffffc\n"
                               "11 vload.p 2:v3/4=2 2:v4/4=fffffffc\n"
                               "12 jal\n"
                               "16 addi -1:x11/4=5d\n"
                               "17 ecall\n");
}

Suite *stretches_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("stretches", &tests);
    const TTest *on_each_engine[] = {a_stretch_ends_at_its_count_or_its_cycle,
                                     stretches_change_no_counter, a_fault_ends_a_stretch,
                                     the_log_has_each_instruction_its_cycle_and_its_writes};
    for (size_t i = 0; i < G_N_ELEMENTS(on_each_engine); i++)
        tcase_add_loop_test(tests, on_each_engine[i], GPNPU_ENGINE_FAST, GPNPU_ENGINE_STEPPING + 1);
    return suite;
}
