/* Warm steps: what they keep of the step before, what they do not, and when there can be none. */
#include "tests/sim/harness.h"
#include "tests/support/counter.h"

#include <gpnpu/assembly.h>

#include <math.h>

static GpnpuRun *step(GpnpuSimulator *simulator, float x, const float *sum, GpnpuRunOptions options,
                      GError **error) {
    GpnpuTensor given[] = {{.data = &x}, {.data = (float *)sum}};
    return gpnpu_simulator_run(simulator, (const GpnpuTensor *[]){given, sum ? given + 1 : NULL}, 2,
                               &options, error);
}

START_TEST(memories_and_cache_are_kept_and_registers_are_not) {
    g_autoptr(GpnpuProgram) program = assemble("", COUNTER_STREAM);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    for (int index = 0; index < 6; index++) {
        int number = index % 3; /* so the fourth is cold again */
        GpnpuRunOptions options = {(GpnpuEngine)_i, .check_unwritten = true, .warm = number > 0};
        g_autoptr(GError) error = NULL;
        g_autoptr(GpnpuRun) run = step(simulator, 5, &(float){100}, options, &error);
        ck_assert_no_error(error);
        ck_assert_int_eq(run->step, number);
        ck_assert_int_eq(run->outputs[1]->integers[0], 105 + 5 * number);
        ck_assert_float_eq(run->outputs[0]->data[0], (float)number + 1);
        ck_assert(run->outputs[0]->data[1] == 0 && run->outputs[0]->data[2] == 0);
        ck_assert_int_eq(run->counters.fetch_bytes, number ? 0 : program->machine.icache_line_size);
        ck_assert_int_eq(run->counters.external_read_bytes, number ? 4 : 8);
    }
}
END_TEST

START_TEST(a_state_starts_as_zeros_and_can_be_read_later) {
    g_autoptr(GpnpuProgram) program = assemble("", COUNTER_STREAM);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    ck_assert_ptr_null(gpnpu_simulator_read_state(simulator, 0, NULL));
    g_autoptr(GpnpuRun) run =
        step(simulator, 7, NULL, (GpnpuRunOptions){.leave_states = true}, NULL);
    ck_assert(run->outputs[0] && !run->outputs[1]);
    g_autoptr(GpnpuTensor) state = gpnpu_simulator_read_state(simulator, 0, NULL);
    ck_assert_int_eq(state->integers[0], 7);
    ck_assert_ptr_null(gpnpu_simulator_read_state(simulator, 1, NULL));
}
END_TEST

static void assert_refused(GpnpuSimulator *simulator, float x, GpnpuRunOptions options,
                           const char *cause) {
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(step(simulator, x, NULL, options, &error));
    ck_assert_contains(error->message, cause);
}

START_TEST(a_refusal_keeps_the_stream_and_a_fault_ends_it) {
    g_autoptr(GpnpuProgram) program = assemble("", COUNTER_STREAM);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, NULL);
    GpnpuRunOptions warm = {.warm = true};
    assert_refused(simulator, 1, warm, "a step before it");
    gpnpu_run_free(step(simulator, 1, NULL, (GpnpuRunOptions){0}, NULL));
    assert_refused(simulator, NAN, warm, "not a number");
    assert_refused(simulator, 1, (GpnpuRunOptions){GPNPU_ENGINE_RTL, .warm = true}, "the engine");
    g_autoptr(GpnpuRun) run = step(simulator, 2, NULL, warm, NULL);
    ck_assert_int_eq(run->outputs[1]->integers[0], 3);
    assert_refused(simulator, 1, (GpnpuRunOptions){.cycle_limit = 9, .warm = true}, "limit");
    assert_refused(simulator, 1, warm, "a step before it");
}
END_TEST

START_TEST(a_listing_keeps_the_stream) {
    g_autoptr(GpnpuProgram) program = assemble("", COUNTER_STREAM);
    g_autofree char *listing = gpnpu_disassemble(program, 0);
    g_autofree char *path = support_scratch_file("counter.s", listing, -1);
    g_autoptr(GpnpuProgram) again = gpnpu_assemble_file(path, NULL, NULL);
    ck_assert(again->warm_entry == program->warm_entry && again->warm_entry > again->entry);
    ck_assert_mem_eq(gpnpu_program_feed(again, 0), gpnpu_program_feed(program, 0),
                     sizeof(GpnpuFeed));
}
END_TEST

START_TEST(a_senseless_feed_is_refused) {
    static const char *const causes[] = {"no warm entry",   "warm entry is misaligned",
                                         "does not exist",  "different sizes",
                                         "different sizes", "lies outside"};
    g_autoptr(GpnpuProgram) program = assemble("", COUNTER_STREAM);
    GpnpuFeed *feed = gpnpu_program_feed(program, 0);
    switch (_i) {
    case 0: program->warm_entry = 0; break;
    case 1: program->warm_entry += 2; break;
    case 2: feed->input = -1; break;
    case 3: feed->output = 0; break;
    case 4: gpnpu_program_output(program, 1)->format.scale = 2; break;
    default: feed->address += program->machine.ocm_size - 2;
    }
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_program_check(program, &error));
    ck_assert_contains(error->message, causes[_i]);
}
END_TEST

Suite *streams_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("streams", &tests);
    tcase_add_loop_test(tests, memories_and_cache_are_kept_and_registers_are_not, GPNPU_ENGINE_FAST,
                        GPNPU_ENGINE_STEPPING + 1);
    tcase_add_test(tests, a_state_starts_as_zeros_and_can_be_read_later);
    tcase_add_test(tests, a_refusal_keeps_the_stream_and_a_fault_ends_it);
    tcase_add_test(tests, a_listing_keeps_the_stream);
    tcase_add_loop_test(tests, a_senseless_feed_is_refused, 0, 6);
    return suite;
}
