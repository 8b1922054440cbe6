/* The builder's control flow, run on the simulator and counted by hand. */
#include "compiler/code/finish.h"
#include "compiler/code/repeats.h"
#include "tests/backend/exact.h"

enum { RESULT = ISA_A0 };

/* Ends the code with an exit whose status is x[RESULT], and runs it. */
static GpnpuRun *run_built(Builder *builder) {
    builder_add(builder, ISA_A7, 0, ISA_CALL_EXIT);
    builder_emit(builder, (IsaInstruction){.opcode = ISA_ECALL});
    g_autoptr(GpnpuProgram) program = gpnpu_program_new(builder->machine);
    g_autoptr(GError) error = NULL;
    DmaFields fields = dma_fields_at_reset();
    builder_finish(builder, &fields, program->code, &error);
    ck_assert_no_error(error);
    program->external_bytes = program->code->len;
    g_array_append_vals(program->regions, &(GpnpuRegion){.name = g_strdup("all")}, 1);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, &error);
    ck_assert_no_error(error);
    GpnpuRun *run = gpnpu_simulator_run(simulator, NULL, 0, NULL, &error);
    ck_assert_no_error(error);
    return run;
}

START_TEST(loops_nest_beyond_the_hardware) {
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) builder = builder_new(&machine, 0);
    int routine = builder_routine(builder);
    builder_loop(builder, 2);
    builder_add(builder, RESULT, RESULT, 1);
    builder_end(builder);
    builder_end(builder);
    const int counts[] = {2, 3, 1, 5};
    for (size_t depth = 0; depth < G_N_ELEMENTS(counts); depth++)
        builder_loop(builder, counts[depth]);
    builder_call(builder, routine);
    builder_loop(builder, 0);
    builder_add(builder, RESULT, RESULT, 100);
    for (size_t depth = 0; depth <= G_N_ELEMENTS(counts); depth++)
        builder_end(builder);
    g_autoptr(GpnpuRun) run = run_built(builder);
    ck_assert_int_eq(run->exit_status, 2L * 3 * 5 * 2);
}
END_TEST

START_TEST(a_skip_reaches_past_any_length) {
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) builder = builder_new(&machine, 0);
    builder_loop(builder, 3);
    builder_skip_if(builder, ISA_BNE, RESULT, 0);
    for (int index = 0; index < 3000; index++)
        builder_add(builder, RESULT, RESULT, index < 7);
    for (int index = 0; index < 3000; index++)
        builder_add(builder, ISA_A7, 0, 1);
    builder_end(builder);
    builder_end(builder);
    g_autoptr(GpnpuRun) run = run_built(builder);
    ck_assert_int_eq(run->exit_status, 7);
}
END_TEST

static void add_number(void *builder, int64_t number) {
    builder_add(builder, RESULT, RESULT, number);
}

START_TEST(repeats_roll_up) {
    const int64_t sequence[] = {9, 1, 1, 1, 2, 1, 1, 1, 2, 1, 1, 1, 2, 5};
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) builder = builder_new(&machine, 0);
    builder_roll_up(builder, sequence, G_N_ELEMENTS(sequence), add_number, builder);
    /* 9, loop 3 { loop 3 { 1 }, 2 }, 5 */
    ck_assert_uint_eq(builder->items->len, 8);
    g_autoptr(GpnpuRun) run = run_built(builder);
    ck_assert_int_eq(run->exit_status, 29);
}
END_TEST

START_TEST(an_overflow_of_lrm_names_the_buffer) {
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) builder = builder_new(&machine, 0);
    builder_lrm(builder, 4000, "first");
    builder_lrm(builder, 100, "second");
    ck_assert_str_eq(builder->error->message,
                     "buffer 'second' of 100 bytes overflows the LRM of 4096 bytes by 4");
}
END_TEST

Suite *code_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("code", &tests);
    tcase_add_test(tests, loops_nest_beyond_the_hardware);
    tcase_add_test(tests, a_skip_reaches_past_any_length);
    tcase_add_test(tests, repeats_roll_up);
    tcase_add_test(tests, an_overflow_of_lrm_names_the_buffer);
    return suite;
}
