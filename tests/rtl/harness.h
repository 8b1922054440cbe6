/* What the RTL's tests share. They need the module for qc-n, which `./bootstrap rtl` builds. */
#ifndef TESTS_RTL_HARNESS_H
#define TESTS_RTL_HARNESS_H

#include "tests/support/support.h"

#include <gpnpu/sim.h>

#define EXIT "\n li a7, 93\n li a0, 0\n ecall\n"

/* Where it is not, the test is skipped. */
bool rtl_is_built(void);

/* Assembles lines, which may also be parted by ';'. `settings` are like "KEY=VALUE KEY=VALUE". */
GpnpuProgram *assemble_for(const char *settings, const char *source);

/* One run, in lock-step if it is on the RTL, with every instruction and transfer recorded. */
GpnpuRun *run_on(GpnpuEngine engine, const GpnpuProgram *program, GError **error);

/* The test fails unless the RTL writes the same values as the simulator, and the stepping engine is
 * within `slack_cycles` of it. Without slack, every record must be the same too. */
GpnpuRun *run_both(const GpnpuProgram *program, int64_t slack_cycles);

Suite *engine_suite(void);
Suite *random_suite(void);
Suite *rules_suite(void);

#endif
