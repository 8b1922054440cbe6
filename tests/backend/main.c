/* The tests of compiler/tile/, compiler/schedule/, compiler/codegen/ and the product kernel. */
#include "tests/backend/exact.h"

int main(void) {
    return SUPPORT_RUN(code_suite, reorder_suite, product_suite, schedule_suite, tile_suite,
                       traffic_suite);
}
