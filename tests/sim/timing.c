/* The engines' timing, against cycles counted by hand. */
#include "tests/sim/harness.h"
#include "tests/sim/rules.h"

START_TEST(cycles_are_as_counted_by_hand) {
    const Case *one = &cases[_i];
    g_autofree char *source = case_source(one);
    g_autoptr(Trial) trial = trial_run(one->settings, source);
    const GpnpuRegionProfile *fast = trial_region(trial, 0, "timed");
    const GpnpuRegionProfile *stepped = &trial->stepped->regions[fast - trial->run->regions];
    /* Where a lane or the scalar core meets another user of the banks, fast only estimates. */
    ck_assert_int_le(ABS(fast->end_cycle - stepped->end_cycle), 1);
    const int64_t *cycles = stepped->counters.cycles;
    /* The region instruction itself is one cycle of compute. */
    g_autofree char *counted = g_strdup_printf("%d %d %d %d %d", (int)cycles[0] - 1, (int)cycles[1],
                                               (int)cycles[2], (int)cycles[3], (int)cycles[4]);
    g_autofree char *expected = g_strdup_printf("%d %d %d %d %d", one->compute, one->mac,
                                                one->data_array, one->data_ocm, one->data_external);
    ck_assert_msg(strcmp(counted, expected) == 0, "%s took %s, not %s", one->timed, counted,
                  expected);
}

START_TEST(waits_for_banks_count_where_the_transfer_began) {
    g_autoptr(Trial) trial =
        trial_run("", COMMON ROWS(16, 256) "; region first; dma.start load, x5, x0;"
                                           "region second; dma.wait load, 0; .data; room:");
    ck_assert_int_eq(trial_region(trial, 0, "first")->counters.bank_wait_cycles, 7);
    ck_assert_int_eq(trial->run->counters.bank_wait_cycles, 7);
    ck_assert_int_eq(trial->stepped->counters.bank_wait_cycles, 7);
}

/* Each lane makes more requests than the fast engine lists, and all are for one bank. */
START_TEST(a_long_transfer_has_its_conflicts) {
    g_autoptr(Trial) trial =
        trial_run("", "li x5, OCM;" ROWS(4, 0) "; dma.set load, count2, 10000;" LOAD_AND_WAIT);
    ck_assert_int_eq(trial->run->counters.dma_busy_cycles[GPNPU_DMA_LOAD], 16 + 8 * 10000);
}

START_TEST(a_run_starts_with_a_miss_and_ends_when_its_transfers_do) {
    g_autoptr(Trial) bare = trial_run("", "");
    ck_assert_int_eq(bare->run->total_cycles, 612 + 3);
    g_autoptr(Trial) busy =
        trial_run("", "li x5, OCM; dma.set read, bytes, 800; dma.fill read, x0, x5");
    ck_assert_int_eq(busy->run->total_cycles, 612 + 3 + (100 + 100) + 1);
}

START_TEST(an_instruction_across_two_lines_needs_both) {
    g_autoptr(Trial) trial = trial_run("", "j .Ledge; .zero 4088; .Ledge: vmov v1, 123456");
    ck_assert_int_eq(trial->run->total_cycles, 612 + 4 + 612 + 1 + 3);
    ck_assert_int_eq(trial->run->counters.fetch_bytes, 2 * 4096);
}

Suite *timing_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("timing", &tests);
    tcase_add_loop_test(tests, cycles_are_as_counted_by_hand, 0, G_N_ELEMENTS(cases));
    tcase_add_test(tests, waits_for_banks_count_where_the_transfer_began);
    tcase_add_test(tests, a_long_transfer_has_its_conflicts);
    tcase_add_test(tests, a_run_starts_with_a_miss_and_ends_when_its_transfers_do);
    tcase_add_test(tests, an_instruction_across_two_lines_needs_both);
    return suite;
}
