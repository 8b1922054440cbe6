/* The RTL as an engine: what a run gives back, and what it says when it cannot. */
#include "tests/rtl/harness.h"
#include "tests/support/counter.h"

#include "sim/state.h"

static void keep_text(void *text, const char *bytes, size_t length) {
    g_string_append_len(text, bytes, (gssize)length);
}

START_TEST(it_prints_and_exits) {
    if (!rtl_is_built())
        return;
    g_autoptr(GpnpuProgram) program =
        assemble_for("", "li a1, OCM + 14; li t0, 0x216b6f; sw t0, 0(a1); li a2, 3; li a7, 64;"
                         "ecall; sb a2, 0(a1); core a0; addi a0, a0, 7; li a7, 93; ecall");
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    g_autoptr(GString) text = g_string_new("");
    GpnpuRunOptions options = {.engine = GPNPU_ENGINE_RTL, .print = keep_text, .user = text};
    for (int i = 0; i < 2; i++) {
        g_autoptr(GpnpuRun) run = gpnpu_simulator_run(simulator, NULL, 0, &options, NULL);
        ck_assert_int_eq(run->exit_status, 7);
    }
    ck_assert_str_eq(text->str, "ok!ok!");
}

START_TEST(two_cores_can_run_by_turns) {
    if (!rtl_is_built())
        return;
    g_autoptr(GpnpuProgram) program = assemble_for("", "vid v0" EXIT);
    g_autoptr(GpnpuSimulator) first = gpnpu_simulator_new(program, NULL, NULL);
    g_autoptr(GpnpuSimulator) second = gpnpu_simulator_new(program, NULL, NULL);
    GpnpuRunOptions options = {.engine = GPNPU_ENGINE_RTL, .lockstep = true};
    ck_assert(gpnpu_simulator_start(first, NULL, 0, &options, NULL));
    ck_assert(gpnpu_simulator_advance(first, 0, 300, NULL));
    g_autoptr(GpnpuRun) whole = gpnpu_simulator_run(second, NULL, 0, &options, NULL);
    g_autoptr(GpnpuRun) resumed = gpnpu_simulator_finish(first, NULL);
    ck_assert_int_eq(whole->total_cycles, 612 + 4);
    ck_assert_int_eq(resumed->total_cycles, 612 + 4);
}

static const struct {
    const char *settings, *source, *message;
} refusals[] = {
    {"pe_rows=3 lrm_size=1kB", EXIT, "run: ./bootstrap rtl pe_rows=3 lrm_size=1024"},
    {"bus_width=8", EXIT, "cannot be built with bus_width = 8, only with 16"},
    {"num_cores=2", EXIT, "num_cores = 2"},
    {"ocm_banks=ideal", EXIT, "ocm_banks = ideal, only with 16"},
    {"ext_rd_bw=32GBps", EXIT, "carries 16 bytes a cycle"},
    {"ext_start_cycles=2", EXIT, "at least 8"},
    {"", "vload v0, i32[4094]" EXIT, "vload"},
    {"",
     "vid v0; vstore i8[0], v0; li x5, OCM; li x6, 8 * PE; dma.set store, bytes, 1;"
     "dma.set store, count1, 2; dma.set store, source_stride1, -8 * PE; dma.start store, x6, "
     "x5" EXIT,
     "where two rows store to one byte"},
    {"", "ebreak", "stopped itself"},
    {"", ".Lagain: j .Lagain", "cycle limit"},
};

START_TEST(it_says_why_it_cannot_run) {
    if (!rtl_is_built())
        return;
    g_autoptr(GpnpuProgram) program = assemble_for(refusals[_i].settings, refusals[_i].source);
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    GpnpuRunOptions options = {.engine = GPNPU_ENGINE_RTL, .cycle_limit = 1000};
    ck_assert_ptr_null(gpnpu_simulator_run(simulator, NULL, 0, &options, &error));
    ck_assert_contains(error->message, refusals[_i].message);
}

START_TEST(a_module_of_another_version_is_refused) {
    g_autofree char *path = support_scratch_file("8x8-4096-4194304.so", "text", -1);
    g_autofree char *folder = g_path_get_dirname(path);
    g_setenv("GPNPU_RTL", folder, TRUE);
    g_autoptr(GpnpuProgram) program = assemble_for("", EXIT);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(run_on(GPNPU_ENGINE_RTL, program, &error));
    ck_assert_contains(error->message, "is not this version's RTL");
}

/* After the first instruction, the simulator's v1 of PE 37, its x1 and its first bytes of LRM and
 * OCM are changed behind the RTL's back. */
static const char *const differences[][2] = {
    {"vadd v2, v1, 1", "at 0x40000004, `vadd v2, v1, 1`, in cycle 613: the RTL wrote 0x00000001 to "
                       "v2 of PE 37, and the simulator 0x00000006 to v2 of PE 37"},
    {"vmul i8[3], v1, v1", "0x00 to LRM 3 of PE 37, and the simulator 0x19"},
    {"vpeq v1, 5", "0x00 to the predicate of PE 37, and the simulator 0x01"},
    {"vpeq v0, x1; vmov.p v0, 1", "`vpeq v0, ra`"},
    {"mul x2, x1, x1", "0x00000000 to x2, and the simulator 0x00000019"},
    {"sh x1, 2(x5)", "0x0000 to OCM 0x10000002, and the simulator 0x0005"},
    {"bnez x1, .Lend; nop; .Lend:", "the RTL went to 0x40000008 instead"},
    {"dma.set load, bytes, 1; dma.start load, x5, x0", "left 0x00 in LRM 0 of PE 0"},
    {"dma.set store, bytes, 1; dma.start store, x0, x5", "left 0x00 in 0x10000000"},
    {"dma.set write, bytes, 1; li x6, EXTERNAL + 4096; dma.start write, x5, x6",
     "left 0x00 in 0x40001000, and the simulator's 0x05"},
};

START_TEST(lockstep_stops_at_the_first_difference) {
    if (!rtl_is_built())
        return;
    g_autofree char *source = g_strconcat("li x5, OCM;", differences[_i][0], EXIT, NULL);
    g_autoptr(GpnpuProgram) program = assemble_for("", source);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    GpnpuRunOptions options = {.engine = GPNPU_ENGINE_RTL, .lockstep = true};
    ck_assert(gpnpu_simulator_start(simulator, NULL, 0, &options, NULL));
    ck_assert(gpnpu_simulator_advance(simulator, 1, 0, NULL));
    Core *core = simulator->cores;
    core->x[1] = core->tiles[0]->v[1].lane[37] = core->tiles[0]->lrm[0].lane[0] = 5;
    *memory_to_write(&core->ocm, ISA_OCM_BASE, 1) = 5;
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(gpnpu_simulator_finish(simulator, &error));
    ck_assert_contains(error->message, differences[_i][1]);
}

START_TEST(warm_steps_agree_with_the_stepping_engine) {
    if (!rtl_is_built())
        return;
    g_autoptr(GpnpuProgram) program = assemble_for("", COUNTER_STREAM);
    g_autoptr(GpnpuSimulator) hardware = gpnpu_simulator_new(program, NULL, NULL);
    g_autoptr(GpnpuSimulator) model = gpnpu_simulator_new(program, NULL, NULL);
    const GpnpuTensor *inputs[] = {&(GpnpuTensor){.data = &(float){5}}, NULL};
    for (int index = 0; index < 5; index++) {
        int step = index % 3;
        GpnpuRunOptions options = {GPNPU_ENGINE_RTL, .lockstep = _i, .warm = step > 0};
        g_autoptr(GError) error = NULL;
        g_autoptr(GpnpuRun) run = gpnpu_simulator_run(hardware, inputs, 2, &options, &error);
        ck_assert_no_error(error);
        options.engine = GPNPU_ENGINE_STEPPING;
        g_autoptr(GpnpuRun) stepped = gpnpu_simulator_run(model, inputs, 2, &options, NULL);
        ck_assert_int_eq(run->total_cycles, stepped->total_cycles);
        ck_assert_int_eq(run->counters.fetch_bytes, stepped->counters.fetch_bytes);
        ck_assert_mem_eq(run->outputs[0]->data, ((float[]){(float)step + 1, 0, 0}),
                         3 * sizeof(float));
        ck_assert_int_eq(run->outputs[1]->integers[0], 5 * (step + 1));
    }
}
END_TEST

Suite *engine_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("engine", &tests);
    tcase_add_test(tests, it_prints_and_exits);
    tcase_add_test(tests, two_cores_can_run_by_turns);
    tcase_add_loop_test(tests, it_says_why_it_cannot_run, 0, G_N_ELEMENTS(refusals));
    tcase_add_test(tests, a_module_of_another_version_is_refused);
    tcase_add_loop_test(tests, lockstep_stops_at_the_first_difference, 0,
                        G_N_ELEMENTS(differences));
    tcase_add_loop_test(tests, warm_steps_agree_with_the_stepping_engine, 0, 2);
    return suite;
}
