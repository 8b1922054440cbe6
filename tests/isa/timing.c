/* The timing tables, against counts by hand. */
#include "tests/isa/suites.h"

#include "isa/timing.h"

static const struct {
    const char *preset, *setting, *text;
    int hold, bus_wait, latency;
    GpnpuCategory category;
} cases[] = {
    {"qc-n", NULL, "vadd v0, v1, i32[4]", 1, 0, 1, GPNPU_CATEGORY_COMPUTE},
    {"qc-n", NULL, "vfmul v0, v1, v2, 3", 1, 0, 3, GPNPU_CATEGORY_COMPUTE},
    {"qc-n", NULL, "vsin v0, v1", 18, 0, 18, GPNPU_CATEGORY_COMPUTE},
    {"qc-n", NULL, "lw a0, 0(a1)", 1, 0, 4, GPNPU_CATEGORY_COMPUTE},
    {"qc-n", NULL, "ret", 4, 0, 1, GPNPU_CATEGORY_COMPUTE},
    {"qc-n", NULL, "vnorth v0, v1", 1, 0, 1, GPNPU_CATEGORY_DATA_ARRAY},
    {"qc-n", NULL, "vload v0, i32[0], 4", 1, 0, 2, GPNPU_CATEGORY_DATA_ARRAY},
    {"qc-n", "lrm_port_width=8", "vload v0, i32[0], 4", 2, 0, 3, GPNPU_CATEGORY_DATA_ARRAY},
    {"qc-n", NULL, "vmac v0, i8[0], bus.i8, 33", 3, 0, 5, GPNPU_CATEGORY_MAC},
    {"qc-n", NULL, "vmac v0, i16[0], bus.i8, 32", 4, 0, 6, GPNPU_CATEGORY_MAC},
    {"qc-n", NULL, "vmac v0, i16[0], bus.u16, 32", 8, 0, 10, GPNPU_CATEGORY_MAC},
    {"qc-n", "macs_per_pe=32", "vmac v0, i8[0], bus.i8, 64", 2, 0, 4, GPNPU_CATEGORY_MAC},
    {"qc-n-slow", NULL, "vmac v0, i8[0], bus.i8, 64", 8, 4, 10, GPNPU_CATEGORY_MAC},
    {"qc-n-slow", NULL, "vrq i8[0], v0, bus.i32", 2, 1, 4, GPNPU_CATEGORY_COMPUTE},
};

START_TEST(instructions_hold_and_deliver_as_counted_by_hand) {
    GpnpuMachine machine;
    ck_assert(gpnpu_machine_load(&machine, cases[_i].preset, NULL));
    ck_assert(!cases[_i].setting || gpnpu_machine_assign(&machine, cases[_i].setting, NULL));
    IsaInstruction instruction = instruction_of(cases[_i].text);
    IsaTiming timing = isa_timing(&machine, &instruction);
    ck_assert_int_eq(timing.hold_cycles, cases[_i].hold);
    ck_assert_int_eq(timing.bus_wait_cycles, cases[_i].bus_wait);
    ck_assert_int_eq(timing.latency_cycles, cases[_i].latency);
    ck_assert_int_eq(timing.category, cases[_i].category);
}
END_TEST

START_TEST(external_transfers_pay_for_a_least_run_and_share_the_link) {
    GpnpuMachine machine = gpnpu_machine_default();
    IsaTransfer transfer = {.run_bytes = 4, .counts = {5, 2, 1}};
    ck_assert_int_eq(isa_transfer_cycles(&machine, ISA_ENGINE_READ, &transfer, 1), 100 + 10 * 4);
    transfer.run_bytes = 801;
    ck_assert_int_eq(isa_transfer_cycles(&machine, ISA_ENGINE_WRITE, &transfer, 4), 100 + 4005);
    transfer.counts[2] = 0;
    ck_assert_int_eq(isa_transfer_cycles(&machine, ISA_ENGINE_READ, &transfer, 1), 100);
    ck_assert_int_eq(isa_transfer_cycles(&machine, ISA_ENGINE_LOAD, &transfer, 1), 16);
    ck_assert_int_eq(machine.icache_miss_cycles, 100);
    ck_assert_int_eq(
        isa_external_link_cycles(&machine, ISA_ENGINE_READ, machine.icache_line_size, 1), 4096 / 8);
}
END_TEST

/* Against a count of every run, on shapes that step within and between PEs in both directions. */
START_TEST(an_array_transfer_takes_as_long_as_its_busiest_lane) {
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 1000; round++) {
        IsaTransfer transfer = {.target = 31 * ISA_LRM_PE_STRIDE + 2000, .run_bytes = 5};
        for (int i = 0; i < ISA_DMA_OUTER_DIMENSIONS; i++) {
            transfer.counts[i] = (uint32_t)g_rand_int_range(random, 1, 5);
            transfer.target_strides[i] = g_rand_int_range(random, -3, 4) * ISA_LRM_PE_STRIDE +
                                         g_rand_int_range(random, -100, 100);
        }
        int lanes[8] = {0};
        int busiest = 0;
        const uint32_t *counts = transfer.counts;
        for (uint32_t run = 0; run < counts[0] * counts[1] * counts[2]; run++) {
            uint32_t address = transfer.target;
            for (uint32_t i = 0, rest = run; i < ISA_DMA_OUTER_DIMENSIONS; rest /= counts[i++])
                address += rest % counts[i] * (uint32_t)transfer.target_strides[i];
            int runs = ++lanes[address / ISA_LRM_PE_STRIDE / 8];
            busiest = MAX(busiest, runs);
        }
        ck_assert_int_eq(isa_transfer_cycles(&machine, ISA_ENGINE_LOAD, &transfer, 1),
                         16 + busiest * 2);
    }
}
END_TEST

Suite *timing_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("timing", &tests);
    tcase_add_loop_test(tests, instructions_hold_and_deliver_as_counted_by_hand, 0,
                        G_N_ELEMENTS(cases));
    tcase_add_test(tests, external_transfers_pay_for_a_least_run_and_share_the_link);
    tcase_add_test(tests, an_array_transfer_takes_as_long_as_its_busiest_lane);
    return suite;
}
