#include "tests/import/suites.h"

int main(void) {
    return SUPPORT_RUN(reading_suite, import_suite, tflite_suite, conformance_suite);
}
