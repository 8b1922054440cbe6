/* The jobs as a library. What the command makes of them is tested in tests/cli. */
#include "tests/jobs/suites.h"

int main(void) {
    return SUPPORT_RUN(npy_suite, protocol_suite, queue_suite, job_suite, compose_suite);
}
