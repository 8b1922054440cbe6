/* The suites of the jobs' tests. */
#ifndef TESTS_JOBS_SUITES_H
#define TESTS_JOBS_SUITES_H

#include "tests/support/support.h"

#include <gpnpu/jobs.h>

Suite *npy_suite(void);
Suite *protocol_suite(void);
Suite *queue_suite(void);
Suite *job_suite(void);
Suite *compose_suite(void);

#endif
