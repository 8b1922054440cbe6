#include "tests/quantise/bench.h"

int main(void) {
    return SUPPORT_RUN(gradient_suite, weights_suite, exponent_suite, formats_suite, ranges_suite,
                       pipeline_suite, spans_suite, parts_suite, unseen_suite);
}
