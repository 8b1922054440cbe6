#ifndef TESTS_GRAPH_SUITES_H
#define TESTS_GRAPH_SUITES_H

#include "compiler/graph/graph.h"
#include "tests/support/support.h"

Suite *build_suite(void);
Suite *curve_suite(void);
Suite *matrix_suite(void);
Suite *passes_suite(void);
Suite *reference_suite(void);
Suite *text_suite(void);
Suite *view_suite(void);

/* The test fails where the text is not a graph. */
Graph *parse(const char *text);

#endif
