/* The tests of compiler/arithmetic/ and compiler/kernels/. */
#include "tests/kernels/trial.h"

int main(void) {
    return SUPPORT_RUN(map_suite, reduce_suite, rows_suite, recurrent_suite, gather_suite,
                       whole_suite, ties_suite, saturation_suite, custom_suite, example_suite);
}
