/* The tests of compiler/kernels/. */
#include "tests/kernels/trial.h"

int main(void) {
    return SUPPORT_RUN(map_suite, reduce_suite, recurrent_suite, gather_suite, custom_suite,
                       example_suite);
}
