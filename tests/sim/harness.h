/* What the simulator's tests share. */
#ifndef TESTS_SIM_HARNESS_H
#define TESTS_SIM_HARNESS_H

#include "sim/state.h"
#include "tests/support/support.h"

#define EXIT "\n li a7, 93\n li a0, 0\n ecall\n"

/* A program with the simulator that ran it, whose state can still be looked at. */
typedef struct {
    GpnpuProgram *program;
    GpnpuSimulator *simulator;
    GpnpuRun *run;     /* NULL after a fault */
    GpnpuRun *stepped; /* the stepping engine's */
    GError *error;
} Trial;

void trial_free(Trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trial, trial_free)

/* qc-n with "KEY=VALUE" settings, parted by spaces. */
GpnpuMachine machine_with(const char *settings);
/* Assembles lines, which may also be parted by ';', for such a machine. */
GpnpuProgram *assemble(const char *settings, const char *source);

/* Runs a program, which it takes, on the fast engine with the best back end. The test fails unless
 * the stepping engine with the plain back end ends in the same state or with the same fault, and
 * has the same counters and records, at least with ideal banks. `options` may be NULL. */
Trial *trial_of_program(GpnpuProgram *program, const GpnpuTensor *const *inputs, int input_count,
                        const GpnpuRunOptions *options);
/* The same for assembly text, which need not end with EXIT. The test fails on a fault. */
Trial *trial_run(const char *settings, const char *source);

/* Of one core in the region with that name. */
const GpnpuRegionProfile *trial_region(const Trial *trial, int core, const char *name);
int32_t trial_v(const Trial *trial, int number, int pe);

/* A random number, with the extremes and small values far likelier than by chance. */
int32_t random_word(GRand *random);

Suite *array_suite(void);
Suite *backends_suite(void);
Suite *cores_suite(void);
Suite *debugger_suite(void);
Suite *faults_suite(void);
Suite *footprint_suite(void);
Suite *host_memory_suite(void);
Suite *models_suite(void);
Suite *qemu_suite(void);
Suite *random_suite(void);
Suite *runs_suite(void);
Suite *streams_suite(void);
Suite *stretches_suite(void);
Suite *timing_suite(void);

#endif
