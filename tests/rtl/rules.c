/* Each rule of the machine's timing, with the cycles that the simulator's tests count by hand. */
#include "tests/rtl/harness.h"

#include "sim/cosim/loader.h"
#include "tests/sim/rules.h"

/* A case for ideal banks runs with real ones, so its count does not hold, but the stepping engine
 * must still agree. A case for another design than the RTL's has nothing to run on. */
START_TEST(cycles_are_as_counted_by_hand) {
    if (!rtl_is_built())
        return;
    const Case *one = &cases[_i];
    bool is_ideal = strcmp(one->settings, IDEAL) == 0;
    g_autofree char *lines = case_source(one);
    g_autofree char *source = g_strconcat(lines, "; .text" EXIT, NULL);
    g_autoptr(GpnpuProgram) program = assemble_for(is_ideal ? "" : one->settings, source);
    if (!cosim_load(&program->machine, NULL)) {
        ck_assert_str_ne(one->settings, "");
        return;
    }
    g_autoptr(GpnpuRun) run = run_both(program, 0);
    const GpnpuRegionProfile *timed = &run->regions[1];
    ck_assert_str_eq(gpnpu_program_region(program, timed->region)->name, "timed");
    /* The region instruction itself is one cycle of compute. */
    int64_t counted[] = {one->compute + 1, one->mac, one->data_array, one->data_ocm,
                         one->data_external};
    for (int category = 0; category < GPNPU_CATEGORY_COUNT && !is_ideal; category++)
        ck_assert_int_eq(timed->counters.cycles[category], counted[category]);
}

Suite *rules_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("rules", &tests);
    tcase_add_loop_test(tests, cycles_are_as_counted_by_hand, 0, G_N_ELEMENTS(cases));
    return suite;
}
