/* The tests of sim/. */
#include "tests/sim/harness.h"

int main(void) {
    return SUPPORT_RUN(footprint_suite, backends_suite, timing_suite, array_suite, faults_suite,
                       cores_suite, runs_suite, stretches_suite, streams_suite, random_suite,
                       qemu_suite, debugger_suite, models_suite, host_memory_suite);
}
