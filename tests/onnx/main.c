#include "tests/onnx/suites.h"

int main(void) {
    return SUPPORT_RUN(reading_suite, import_suite, conformance_suite);
}
