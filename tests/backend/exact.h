/* Graphs of small whole numbers, on which the device must equal the float reference exactly. */
#ifndef TESTS_BACKEND_EXACT_H
#define TESTS_BACKEND_EXACT_H

#include "compiler/graph/build.h"
#include "compiler/schedule/schedule.h"
#include "tests/support/support.h"

#include <gpnpu/sim.h>

Suite *code_suite(void);
Suite *reorder_suite(void);
Suite *product_suite(void);
Suite *schedule_suite(void);
Suite *tile_suite(void);
Suite *traffic_suite(void);

/* From `low` to `high`, both included. */
int pick(GRand *random, int low, int high);
GpnpuMachine random_machine(GRand *random);

/* Each sets the node's format to whole numbers of `type`. */
Node *exact_input(Graph *graph, const GpnpuShape *shape, GpnpuType type);
Node *exact_as(Node *node, GpnpuType type);
/* Whole numbers from -2 to 2. */
Node *exact_weights(Graph *graph, GRand *random, const GpnpuShape *shape);
/* Gives a conv or matmul its integer weights, and a format that clamps it to [-100, 100]. */
Node *exact_product(Node *node, GpnpuType weight_type, GpnpuType type);
/* A square conv of 8 bits, padded so that it keeps the image's size. */
Node *exact_layer(Graph *graph, GRand *random, Node *image, int taps, int64_t channels);

typedef struct {
    GpnpuProgram *program;
    GpnpuRun *run;
} Outcome;

/* Makes `result` the output, runs the graph on seeded inputs, and fails the test unless every
 * element is within `tolerance` of the reference. */
Outcome exact_check(Graph *graph, Node *result, const GpnpuMachine *machine, unsigned tuning,
                    double tolerance);
void outcome_clear(Outcome *outcome);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

#endif
