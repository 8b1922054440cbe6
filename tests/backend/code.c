/* The builder's control flow, run on the simulator and counted by hand. */
#include "compiler/codegen/builder.h"
#include "compiler/codegen/encode.h"
#include "tests/backend/exact.h"

enum { RESULT = ISA_A0 };

/* Ends the code with an exit whose status is x[RESULT], and runs it. */
static GpnpuRun *run_built(Builder *builder) {
    builder_add(builder, ISA_A7, 0, ISA_CALL_EXIT);
    builder_emit(builder, (IsaInstruction){.opcode = ISA_ECALL});
    g_autoptr(GpnpuProgram) program = gpnpu_program_new(builder_machine(builder));
    g_autoptr(GError) error = NULL;
    g_autoptr(Body) body = builder_finish(builder, false, &error);
    ck_assert_no_error(error);
    g_free(code_encode(body, program->code, &error));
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
    g_autoptr(Builder) builder = builder_new(&machine, "test");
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
    g_autoptr(Builder) builder = builder_new(&machine, "test");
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

Suite *code_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("code", &tests);
    tcase_add_test(tests, loops_nest_beyond_the_hardware);
    tcase_add_test(tests, a_skip_reaches_past_any_length);
    return suite;
}
