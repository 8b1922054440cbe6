/* Instruction scheduling: what may move, what may not, and the estimate of its cycles. */
#include "tests/backend/exact.h"

#include "compiler/codegen/builder.h"

static void multiply(Builder *builder, int d, int a) {
    builder_operate(builder, ISA_VMUL, isa_v(d), isa_v(a), isa_v(a));
}

static Body *finished(Builder *builder, bool reorders) {
    Body *body = builder_finish(builder, reorders, NULL);
    body_measure(builder_machine(builder), body);
    return body;
}

/* Two chains of two multiplies, with a latency of 3: issued in cycles 0, 3, 4, 7, or 0, 1, 3, 4. */
START_TEST(independent_chains_are_interleaved) {
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) builder = builder_new(&machine, "test");
    multiply(builder, 1, 0);
    multiply(builder, 2, 1);
    if (_i == 2)
        builder_wait(builder, ISA_ENGINE_LOAD, 0);
    multiply(builder, 4, 3);
    multiply(builder, 5, 4);
    g_autoptr(Body) body = finished(builder, _i > 0);
    ck_assert_int_eq(body->cycles, ((int[]){8, 5, 9})[_i]);
}
END_TEST

/* The load would fill the store's stall, but may do so only from other bytes or another buffer. */
START_TEST(a_load_stays_behind_a_store_that_it_may_overlap) {
    const IsaOperand sources[] = {isa_lrm(GPNPU_I32, 6, 4), isa_lrm(GPNPU_I32, 6, 3),
                                  isa_lrm(GPNPU_I32, 7, 0)};
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) builder = builder_new(&machine, "test");
    multiply(builder, 1, 0);
    builder_operate(builder, ISA_VMOV, isa_lrm(GPNPU_I32, 6, 0), ISA_NO_OPERAND, isa_v(1));
    builder_operate(builder, ISA_VMOV, isa_v(2), ISA_NO_OPERAND, sources[_i]);
    g_autoptr(Body) body = finished(builder, true);
    ck_assert_int_eq(g_array_index(body->items, Item, 1).instruction.d.kind,
                     _i == 1 ? ISA_LRM : ISA_V);
}
END_TEST

/* Each of the three levels takes a cycle to start, and the outermost 5 more to go round. */
START_TEST(loops_multiply_the_estimate) {
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(Builder) builder = builder_new(&machine, "test");
    for (int level = 0; level < 3; level++)
        builder_loop(builder, 10);
    builder_operate(builder, ISA_VADD, isa_v(1), isa_v(1), isa_immediate(1));
    for (int level = 0; level < 3; level++)
        builder_end(builder);
    g_autoptr(Body) body = finished(builder, false);
    ck_assert_int_eq(body->cycles, 1 + 10 * (1 + 10 * 11) + 9 * 5 + 2);
}
END_TEST

Suite *reorder_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("reorder", &tests);
    tcase_add_loop_test(tests, independent_chains_are_interleaved, 0, 3);
    tcase_add_loop_test(tests, a_load_stays_behind_a_store_that_it_may_overlap, 0, 3);
    tcase_add_test(tests, loops_multiply_the_estimate);
    return suite;
}
