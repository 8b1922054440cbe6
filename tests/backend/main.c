#include "tests/backend/exact.h"

int main(void) {
    return SUPPORT_RUN(code_suite, product_suite, schedule_suite);
}
