#include "tests/rtl/harness.h"

int main(void) {
    return SUPPORT_RUN(engine_suite, rules_suite, random_suite);
}
