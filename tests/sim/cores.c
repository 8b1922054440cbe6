/* Several cores: shared links, barriers, and races through external memory. */
#include "tests/sim/harness.h"

#define SET_UP "core x4; li x5, OCM; la x6, room;"
#define ROOM "; .data; room: .zero 8192; .text"
#define READ_TIMED "region timed; dma.start read, x6, x5; dma.wait read, 0; region after" ROOM

static int64_t external_cycles(const Trial *trial, int core, const char *region) {
    return trial_region(trial, core, region)->counters.cycles[GPNPU_CATEGORY_DATA_EXTERNAL];
}

START_TEST(a_cluster_shares_its_link_evenly) {
    const char *source = "region cold;" SET_UP "dma.set read, bytes, 800;" READ_TIMED;
    g_autoptr(Trial) shared = trial_run("num_cores=3", source);
    g_autoptr(Trial) apart = trial_run("num_clusters=3", source);
    for (int core = 0; core < 3; core++) {
        ck_assert_int_eq(external_cycles(shared, core, "cold"), 100 + 3 * 512);
        ck_assert_int_eq(external_cycles(shared, core, "timed"), 100 + 3 * 100);
        ck_assert_int_eq(external_cycles(apart, core, "timed"), 100 + 100);
    }
}

/* Core 0 reads 1024 bytes and core 1 reads 3072. Both get 4 a cycle until the first is done. */
START_TEST(a_core_has_the_link_to_itself_once_the_other_is_done) {
    g_autoptr(Trial) trial = trial_run("num_cores=2", SET_UP
                                       "slli x7, x4, 11; dma.set read, bytes, x7+1024;" READ_TIMED);
    ck_assert_int_eq(external_cycles(trial, 0, "timed"), 100 + 256);
    ck_assert_int_eq(external_cycles(trial, 1, "timed"), 100 + 256 + 256);
}

START_TEST(a_barrier_ends_100_cycles_after_the_last_arrival) {
    g_autoptr(Trial) trial = trial_run(
        "num_cores=2 num_clusters=2", SET_UP
        "slli x7, x4, 4; loop x7+1, .Lend; nop; .Lend: region timed; barrier; region after" ROOM);
    for (int core = 0; core < 4; core++) {
        const GpnpuRegionProfile *region = trial_region(trial, core, "timed");
        ck_assert_int_eq(region->end_cycle - region->start_cycle, 1 + (3 - core) * 16 + 100);
        ck_assert_int_eq(region->end_cycle, trial_region(trial, 0, "timed")->end_cycle);
    }
}

/* Each core writes its number + 1 to its own byte of every four. */
#define WRITE_OWN                                                                                  \
    "addi x7, x4, 1; sb x7, 0(x5); add x8, x6, x4; dma.set write, bytes, 1;"                       \
    "dma.set write, count1, 100; dma.set write, target_stride1, 4; dma.start write, x5, x8;"
#define READ_ALL                                                                                   \
    "dma.set read, bytes, 400; dma.set read, target, 16; dma.start read, x6, x5; dma.wait read, "  \
    "0;"

START_TEST(cores_exchange_data_across_a_barrier) {
    g_autoptr(Trial) trial =
        trial_run("num_cores=4",
                  SET_UP WRITE_OWN "dma.wait write, 0; barrier;" READ_ALL "lw x9, 412(x5)" ROOM);
    EACH_CORE (trial->simulator, core)
        ck_assert_uint_eq(core->x[9], 0x04030201);
}

static const struct {
    const char *source, *message;
} faults[] = {
    {WRITE_OWN "dma.wait write, 0;" READ_ALL, "with no barrier between"},
    {READ_ALL WRITE_OWN, "race between cores"},
    {READ_ALL "bnez x4, .Lend; loop 5000, .Lidle; nop; .Lidle:" WRITE_OWN ".Lend:", "race between"},
    {"li x4, 0;" WRITE_OWN, "this one writes external memory"},
    /* The barrier does not wait for the write. */
    {"bnez x4, .Lread;" WRITE_OWN "barrier; j .Lend; .Lread: barrier;" READ_ALL ".Lend:", "race"},
    {"beqz x4, .Lend; barrier; .Lend:", "can never end, since core 0 has exited"},
};

START_TEST(cores_that_disagree_fault) {
    g_autofree char *source = g_strconcat(SET_UP, faults[_i].source, EXIT ROOM, NULL);
    g_autoptr(Trial) trial = trial_of_program(assemble("num_cores=3", source), NULL, 0, NULL);
    ck_assert(trial->error);
    ck_assert_contains(trial->error->message, " of core ");
    ck_assert_contains(trial->error->message, faults[_i].message);
}

START_TEST(the_status_is_that_of_the_first_core_that_fails) {
    g_autoptr(Trial) trial = trial_run("num_cores=3", "core a0; slli a0, a0, 2; li a7, 93; ecall");
    ck_assert_int_eq(trial->run->exit_status, 4);
    ck_assert_int_eq(trial->run->core_count, 3);
}

Suite *cores_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("cores", &tests);
    tcase_add_test(tests, a_cluster_shares_its_link_evenly);
    tcase_add_test(tests, a_core_has_the_link_to_itself_once_the_other_is_done);
    tcase_add_test(tests, a_barrier_ends_100_cycles_after_the_last_arrival);
    tcase_add_test(tests, cores_exchange_data_across_a_barrier);
    tcase_add_loop_test(tests, cores_that_disagree_fault, 0, G_N_ELEMENTS(faults));
    tcase_add_test(tests, the_status_is_that_of_the_first_core_that_fails);
    return suite;
}
