/* Holds a run on the simulator to the integer reference. */
#ifndef TESTS_SUPPORT_BITS_H
#define TESTS_SUPPORT_BITS_H

#include "compiler/graph/graph.h"

#include <gpnpu/sim.h>

/* Fails the test unless every output has the reference's bits, and every tensor its count of
 * saturated values. `tuning` is what the graph was scheduled with. */
void support_check_bits(const Graph *graph, unsigned tuning, const GpnpuTensor *const *inputs,
                        const GpnpuRun *run);
/* Over all regions. */
int64_t support_saturated(const GpnpuRun *run, const char *tensor);

#endif
