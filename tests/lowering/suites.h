/* The suites of the lowering tests. */
#ifndef TESTS_LOWERING_SUITES_H
#define TESTS_LOWERING_SUITES_H

#include "tests/support/support.h"

Suite *cases_suite(void);
Suite *random_suite(void);
Suite *runner_suite(void);
Suite *models_suite(void);

#endif
