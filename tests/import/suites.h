#ifndef TESTS_IMPORT_SUITES_H
#define TESTS_IMPORT_SUITES_H

#include "tests/support/support.h"

Suite *reading_suite(void);
Suite *import_suite(void);
Suite *tflite_suite(void);
Suite *conformance_suite(void);

/* Runs a script that writes into a folder, with a Python that has ONNX Runtime and LiteRT. Returns
 * the folder, for the caller to free, or skips and returns NULL. */
char *peer_write(const char *script);

#endif
