#include "tests/rtl/harness.h"

#include "sim/cosim/loader.h"

#include <gpnpu/assembly.h>

bool rtl_is_built(void) {
    g_autoptr(GError) error = NULL;
    GpnpuMachine machine = gpnpu_machine_default();
    if (!cosim_load(&machine, &error))
        support_skip("%s", error->message);
    return !error;
}

GpnpuProgram *assemble_for(const char *settings, const char *source) {
    g_autoptr(GError) error = NULL;
    g_autofree char *ini = g_strdelimit(g_strconcat("preset=qc-n ", settings, NULL), " ", '\n');
    g_autofree char *text = g_strdelimit(g_strdup(source), ";", '\n');
    GpnpuMachine machine;
    GpnpuProgram *program = gpnpu_machine_parse(&machine, ini, strlen(ini), "settings", &error)
                                ? gpnpu_assemble(text, strlen(text), "test.s", &machine, &error)
                                : NULL;
    ck_assert_no_error(error);
    return program;
}

GpnpuRun *run_on(GpnpuEngine engine, const GpnpuProgram *program, GError **error) {
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, error);
    GpnpuRunOptions options = {.engine = engine,
                               .lockstep = engine == GPNPU_ENGINE_RTL,
                               .cycle_limit = 1000000,
                               .record_instructions = true,
                               .record_transfers = true};
    return simulator ? gpnpu_simulator_run(simulator, NULL, 0, &options, error) : NULL;
}

static void assert_same_records(const GpnpuRun *rtl, const GpnpuRun *stepped) {
    ck_assert_int_eq(rtl->transfer_count, stepped->transfer_count);
    for (int64_t i = 0; i < rtl->transfer_count; i++) {
        const GpnpuTransfer *ours = &rtl->transfers[i], *theirs = &stepped->transfers[i];
        if (ours->start_cycle != theirs->start_cycle)
            break; /* an instruction before it differs, which says more */
        ck_assert_msg(ours->end_cycle == theirs->end_cycle,
                      "the transfer at 0x%08x ends in cycle %ld on the RTL, and %ld when stepped",
                      ours->address, (long)ours->end_cycle, (long)theirs->end_cycle);
    }
    ck_assert_int_eq(rtl->instruction_count, stepped->instruction_count);
    for (int64_t i = 0; i < rtl->instruction_count; i++) {
        const GpnpuInstructionProfile *ours = &rtl->instructions[i];
        const GpnpuInstructionProfile *theirs = &stepped->instructions[i];
        for (int cause = 0; cause < GPNPU_STALL_COUNT; cause++)
            ck_assert_msg(ours->stall_cycles[cause] == theirs->stall_cycles[cause],
                          "0x%08x has %ld stalls for %s on the RTL, and %ld when stepped",
                          ours->address, (long)ours->stall_cycles[cause], gpnpu_stall_name(cause),
                          (long)theirs->stall_cycles[cause]);
    }
    ck_assert_mem_eq(&rtl->counters, &stepped->counters, sizeof rtl->counters);
}

GpnpuRun *run_both(const GpnpuProgram *program, int64_t slack_cycles) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuRun) stepped = run_on(GPNPU_ENGINE_STEPPING, program, &error);
    GpnpuRun *rtl = stepped ? run_on(GPNPU_ENGINE_RTL, program, &error) : NULL;
    ck_assert_no_error(error);
    if (!slack_cycles)
        assert_same_records(rtl, stepped);
    ck_assert_int_le(ABS(rtl->total_cycles - stepped->total_cycles), slack_cycles);
    ck_assert_int_eq(gpnpu_counters_total_cycles(&rtl->counters), rtl->total_cycles);
    return rtl;
}
