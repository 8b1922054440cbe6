/* Runs a small graph on several machines, and holds the results to both references. */
#ifndef TESTS_KERNELS_TRIAL_H
#define TESTS_KERNELS_TRIAL_H

#include "compiler/graph/build.h"
#include "compiler/schedule/schedule.h"
#include "tests/support/support.h"

#include <gpnpu/sim.h>

Suite *map_suite(void);
Suite *reduce_suite(void);
Suite *rows_suite(void);
Suite *recurrent_suite(void);
Suite *gather_suite(void);
Suite *whole_suite(void);
Suite *ties_suite(void);
Suite *saturation_suite(void);
Suite *custom_suite(void);
Suite *example_suite(void);

/* A node's format follows from its range in the reference, with room for twice that. It has 32 bits
 * unless trial_type says otherwise. */
typedef struct {
    Graph *graph;
    GRand *random;
    GPtrArray *inputs; /* GpnpuTensor */
    unsigned tuning;
    GpnpuRun *run;          /* the latest, on the default machine */
    double predicted_share; /* the cycles predicted for that run, over those it took */
    int64_t kernel_cycles;  /* what it spent on anything but external memory */
} Trial;

Trial *trial_new(guint32 seed);
void trial_free(Trial *trial);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trial, trial_free)

/* From `low` to `high`, both included. */
int trial_pick(Trial *trial, int low, int high);
/* Uniform in [low, high], which an 8-bit format fills by its zero point. */
Node *trial_input(Trial *trial, const GpnpuShape *shape, GpnpuType type, double low, double high);
Node *trial_integers(Trial *trial, const GpnpuShape *shape, GpnpuType type, int low, int high);
Node *trial_constant(Trial *trial, const GpnpuShape *shape, double magnitude);
Node *trial_type(Node *node, GpnpuType type);
/* The float weights are rounded to the integers, so that both sides multiply by the same. */
void trial_quantise_weights(Node *node, GpnpuType type);
/* The latest input's values, to change. */
float *trial_values(const Trial *trial);

/* Makes `result` the output and gives every node a format. */
void trial_prepare(Trial *trial, Node *result);
/* Fails unless a run has the integer reference's bits and counts. */
GpnpuRun *trial_run(Trial *trial, const GpnpuMachine *machine, GError **error);
/* Fails unless every machine gives the same bits, within `tolerance` of the output's range and half
 * a step of its format. Returns the cycles on the default machine, less those of external memory.
 */
int64_t trial_check(Trial *trial, Node *result, double tolerance);
/* Runs a prepared trial on those machines, with no regard to floats, and keeps the default's run.
 */
void trial_run_everywhere(Trial *trial);
/* trial_check on one machine. */
void trial_check_on(Trial *trial, const GpnpuMachine *machine, double tolerance);

GpnpuMachine machine_of(int rows, int columns, int lrm_bytes);

#endif
