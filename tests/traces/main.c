/* The tests of traces/. */
#include "tests/traces/sample.h"

int main(void) {
    return SUPPORT_RUN(views_suite, safety_suite, studies_suite, reports_suite);
}
