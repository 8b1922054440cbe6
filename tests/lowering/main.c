/* The lowering cases, their runner, and random graphs. */
#include "suites.h"

int main(void) {
    return SUPPORT_RUN(cases_suite, random_suite, runner_suite, models_suite);
}
