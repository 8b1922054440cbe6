/* The suites of the tests of isa/, and what they share. */
#ifndef TESTS_ISA_SUITES_H
#define TESTS_ISA_SUITES_H

#include "tests/support/support.h"

#include "isa/form.h"

#include <gpnpu/assembly.h>

Suite *arithmetic_suite(void);
Suite *assembly_suite(void);
Suite *encoding_suite(void);
Suite *file_suite(void);
Suite *machine_suite(void);
Suite *manual_suite(void);
Suite *program_suite(void);
Suite *technology_suite(void);
Suite *timing_suite(void);

/* Fails the test unless `text` assembles. */
GpnpuProgram *assemble(const char *text);
/* The first instruction of `text`. */
IsaInstruction instruction_of(const char *text);
/* A word of the form with random operands, which may be illegal ones. */
uint64_t random_word(GRand *random, const IsaRow *row, const IsaForm *form);
/* Fails the test unless the program's listing and its file both give the same file again. */
void assert_round_trip(const GpnpuProgram *program);

#endif
