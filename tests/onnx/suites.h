#ifndef TESTS_ONNX_SUITES_H
#define TESTS_ONNX_SUITES_H

#include "tests/support/support.h"

Suite *reading_suite(void);
Suite *import_suite(void);
Suite *conformance_suite(void);

#endif
