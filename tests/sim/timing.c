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

/* Every user of the banks at once, in a loop that waits for its transfers, as in one region. */
START_TEST(the_estimate_is_near_in_heavy_traffic) {
    static const int run_bytes[] = {1, 4, 6, 16, 27};
    int bytes = run_bytes[_i];
    g_autofree char *source = g_strdup_printf(
        COMMON "dma.set load, bytes, %d; dma.set load, count1, 64; dma.set load, count2, 9;"
               "dma.set load, source_stride1, 54; dma.set load, target_stride1, PE;"
               "dma.set load, source_stride2, 3457; dma.set load, target_stride2, 32;"
               "dma.set store, bytes, %d; dma.set store, count1, 64; dma.set store, source, 512;"
               "dma.set store, source_stride1, PE; dma.set store, target_stride1, %d;"
               "dma.set store, target, 0x10000; dma.set read, bytes, 8192;"
               "dma.set read, target, 0x20000; loop 6, .Lend; dma.start read, x6, x5;"
               "loop 10, .Ltile; dma.start load, x5, x0; dma.start store, x0, x5; bus.seek x5;"
               "vdot v0, i8[x0+1024], bus.i8, 800; dma.wait load, 0; dma.wait store, 0;"
               "addi x5, x5, 48; .Ltile: dma.wait read, 0; .Lend:; .data; room: .zero 8192",
        bytes, 4 * bytes, 4 * bytes);
    g_autoptr(Trial) trial = trial_run("", source);
    double exact = (double)trial->stepped->total_cycles;
    ck_assert_double_gt((double)trial->stepped->counters.bank_wait_cycles, exact / 50);
    ck_assert_double_eq_tol((double)trial->run->total_cycles / exact, 1, 0.05);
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
    tcase_add_loop_test(tests, the_estimate_is_near_in_heavy_traffic, 0, 5);
    tcase_add_test(tests, a_run_starts_with_a_miss_and_ends_when_its_transfers_do);
    tcase_add_test(tests, an_instruction_across_two_lines_needs_both);
    return suite;
}
