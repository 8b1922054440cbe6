/* Machine descriptions: the presets, and files as people write them. */
#include "isa/machine.h"
#include "tests/isa/suites.h"

static GpnpuMachine parse(const char *text) {
    GpnpuMachine machine;
    g_autoptr(GError) error = NULL;
    gpnpu_machine_parse(&machine, text, strlen(text), "m.ini", &error);
    ck_assert_no_error(error);
    return machine;
}

/* Every cycle count that we publish rests on these, so they are written out a second time. */
START_TEST(qc_n_has_the_published_resources) {
    const GpnpuMachine expected = {
        .pe_rows = 8,
        .pe_cols = 8,
        .macs_per_pe = 16,
        .lrm_size = 4096,
        .ocm_size = 4 << 20,
        .num_cores = 1,
        .num_clusters = 1,
        .clock_freq_ghz = 1,
        .ext_rd_bw = 8000000000,
        .ext_wr_bw = 8000000000,
        .lrm_port_width = 16,
        .bus_width = 16,
        .array_dma_piece_size = 4,
        .array_dma_piece_cycles = 1,
        .ext_min_run_size = 32,
        .int16_operand_cost = 2,
        .bus_restart_cycles = 4,
        .array_dma_start_cycles = 16,
        .ext_start_cycles = 100,
        .barrier_cycles = 100,
        .alu_latency = 1,
        .multiply_latency = 3,
        .mac_latency = 3,
        .lrm_latency = 2,
        .scalar_access_latency = 4,
        .divide_cycles = 16,
        .branch_cycles = 4,
        .dma_queue_depth = 8,
        .icache_size = 256 << 10,
        .icache_ways = 2,
        .icache_line_size = 4096,
        .icache_miss_cycles = 100,
        .energy_register = 1,
        .energy_lrm = 3,
        .energy_ocm = 70,
        .energy_external = 225,
        .ocm_banks = 16,
        .sine_cycles = 18,
        .log_cycles = 25,
    };
    GpnpuMachine machine = gpnpu_machine_default();
    ck_assert(machine_equal(&machine, &expected));
    ck_assert_str_eq(machine.name, "qc-n");
}
END_TEST

START_TEST(each_preset_equals_its_file_and_its_own_text) {
    for (int i = 0; machine_preset_name(i); i++) {
        const char *name = machine_preset_name(i);
        g_autofree char *relative = g_strdup_printf("isa/presets/%s.ini", name);
        g_autofree char *path = support_source_path(relative);
        GpnpuMachine preset;
        GpnpuMachine file;
        ck_assert(gpnpu_machine_load(&preset, name, NULL) && gpnpu_machine_load(&file, path, NULL));
        g_autofree char *text = gpnpu_machine_text(&preset);
        GpnpuMachine again = parse(text);
        ck_assert(machine_equal(&preset, &file) && machine_equal(&preset, &again));
        ck_assert_str_eq(again.name, name);
    }
}
END_TEST

static const char *const spellings[] = {
    "\xEF\xBB\xBF[Machine]\r\nOCM_SIZE=512KB\r\n\r\n\tExt_Rd_Bw\t=\t12.8 GB/s\r\nclock_freq_ghz=.8",
    "# note\r  ocm-size: 0.5MiB ; note\r  ext_rd_bw = 12800MBps# note\rclock_freq_ghz=800MHz",
    "[a]\nocm_size = \"524288\"\n[b]\next_rd_bw = 12.8e9\nclock_freq_ghz = 0.8 GHz\nocm_size=512k",
    ("\u00a0ocm_size\u00a0=\u00a0"
     "512\u202fkb\u00a0\n\u00a0\next_rd_bw\u200b = 12.8gbps\nclock_freq_ghz=.8"),
};

START_TEST(a_file_as_people_save_it_means_the_same) {
    GpnpuMachine clean = parse("ocm_size = 512kB\next_rd_bw = 12.8GBps\nclock_freq_ghz = 0.8\n");
    ck_assert_int_eq(clean.ocm_size, 524288);
    ck_assert_int_eq(clean.ext_rd_bw, 12800000000);
    GpnpuMachine typed = parse(spellings[_i]);
    ck_assert(machine_equal(&clean, &typed));
    ck_assert_str_eq(typed.name, "qc-n (modified)");
}
END_TEST

static const char *const refusals[][2] = {
    {"\npe_rwos = 4", "m.ini:2: unknown machine key 'pe_rwos'; did you mean 'pe_rows'?"},
    {"clock = 2", "did you mean 'clock_freq_ghz'?"},
    {"ocm_size = lots", "ocm_size is 'lots', but must be a whole number of bytes"},
    {"pe_rows = 4.5", "must be a whole number"},
    {"pe_rows = nan", "must be a whole number"},
    {"pe_rows = 1e99", "must be from 2 to 32"},
    {"ext_rd_bw = 8", "ext_rd_bw is 8, but must be from 1MBps to 100TBps"},
    {"ext_rd_bw = 8Gbps", "write 8GBps if that is bytes, or 1GBps if it is bits"},
    {"ext_wr_bw = 4 Gb/s", "write 4 GB/s if that is bytes, or 500MBps if it is bits"},
    {"ocm_size = 8Mb", "write 8MB if that is bytes, or 1MB if it is bits"},
    {"lrm_size = 32Kib", "write 32KiB if that is bytes, or 4kB if it is bits"},
    {"ocm_banks = none", "a whole number, auto or ideal"},
    {"ocm_banks = 2\nbus_width = 64", "enough to feed bus_width"},
    {"ocm_banks = 65", "must be from 1 to 64"},
    {"lrm_size = 1000", "m.ini: lrm_size must be a multiple of 64"},
    {"icache_line_size = 96", "power of two"},
    {"icache_ways = 3", "multiple of icache_ways"},
    {"pe_rows 4", "m.ini:1: expected KEY = VALUE"},
    {"pe_rows = 4\nPE_ROWS = 8", "m.ini:2: pe_rows has another value on line 1"},
    {"name = a\nname = b", "m.ini:2: name has another value on line 1"},
    {"", "m.ini: sets no key"},
    {"[machine]\n# pe_rows = 4", "m.ini: sets no key"},
    {"preset = qc-x", "no such preset; the presets are qc-n, qc-n-slow, qc-p, qc-u"},
};

START_TEST(a_bad_file_is_refused_with_its_cause) {
    GpnpuMachine machine;
    g_autoptr(GError) error = NULL;
    const char *text = refusals[_i][0];
    ck_assert(!gpnpu_machine_parse(&machine, text, strlen(text), "m.ini", &error));
    ck_assert_contains(error->message, refusals[_i][1]);
}
END_TEST

START_TEST(banks_follow_the_rows_until_they_are_set) {
    ck_assert_int_eq(parse("preset = qc-p").ocm_banks, 32);
    ck_assert_int_eq(parse("ocm_banks = 4\npe_rows = 16").ocm_banks, 4);
    GpnpuMachine ideal = parse("ocm_banks = Ideal");
    g_autofree char *text = gpnpu_machine_text(&ideal);
    ck_assert_contains(text, "ocm_banks = ideal");
    ck_assert_int_eq(parse(text).ocm_banks, 0);
}
END_TEST

START_TEST(a_long_line_is_called_that) {
    g_autofree char *blanks = g_strnfill(5000, ' ');
    g_autofree char *comment = g_strconcat("pe_rows = 4 #", blanks, "why", NULL);
    ck_assert_int_eq(parse(comment).pe_rows, 4);
    g_autofree char *text = g_strconcat("\nname = a", blanks, "b", NULL);
    GpnpuMachine machine;
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_machine_parse(&machine, text, strlen(text), "m.ini", &error));
    ck_assert_contains(error->message, "m.ini:2: the line is too long");
}
END_TEST

START_TEST(what_is_not_a_machine_file_is_refused) {
    g_autofree char *wide = support_scratch_file("wide.ini", "\xFF\xFEp\0e\0", 6);
    g_autofree char *folder = support_scratch_folder();
    const char *const paths[][2] = {{wide, "UTF-16"},
                                    {folder, "Is a directory"},
                                    {"/dev/zero", "larger than the limit"},
                                    {"qc-z", "no such machine file or preset"}};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        GpnpuMachine machine;
        g_autoptr(GError) error = NULL;
        ck_assert(!gpnpu_machine_load(&machine, paths[i][0], &error));
        ck_assert_contains(error->message, paths[i][1]);
    }
}
END_TEST

START_TEST(widths_follow_the_macs_until_set_and_order_does_not_matter) {
    GpnpuMachine machine = parse("name = mine\nmacs_per_pe = 32\nbus_width = 4\npreset = QC-P");
    ck_assert_str_eq(machine.name, "mine");
    ck_assert_int_eq(gpnpu_machine_pes(&machine), 256);
    ck_assert_int_eq(machine.lrm_port_width, 32);
    ck_assert(gpnpu_machine_assign(&machine, "macs_per_pe=8", NULL));
    ck_assert_int_eq(machine.lrm_port_width, 16);
    ck_assert_int_eq(machine.bus_width, 4);
    ck_assert(!gpnpu_machine_assign(&machine, "macs_per_pe", NULL));
}
END_TEST

START_TEST(only_timing_may_differ_at_run_time) {
    GpnpuMachine compiled_for = gpnpu_machine_default();
    GpnpuMachine slow = parse("preset = qc-n-slow\next_wr_bw = 1GBps");
    GpnpuMachine other = parse("pe_rows = 4\nocm_size = 1MB");
    g_autoptr(GError) error = NULL;
    ck_assert(gpnpu_machine_compatible(&compiled_for, &slow, NULL));
    ck_assert(!gpnpu_machine_compatible(&compiled_for, &other, &error));
    ck_assert_contains(error->message, "pe_rows = 8, not 4; ocm_size = 4MB, not 1MB");
}
END_TEST

Suite *machine_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("machine", &tests);
    tcase_add_test(tests, qc_n_has_the_published_resources);
    tcase_add_test(tests, each_preset_equals_its_file_and_its_own_text);
    tcase_add_loop_test(tests, a_file_as_people_save_it_means_the_same, 0, G_N_ELEMENTS(spellings));
    tcase_add_loop_test(tests, a_bad_file_is_refused_with_its_cause, 0, G_N_ELEMENTS(refusals));
    tcase_add_test(tests, banks_follow_the_rows_until_they_are_set);
    tcase_add_test(tests, a_long_line_is_called_that);
    tcase_add_test(tests, what_is_not_a_machine_file_is_refused);
    tcase_add_test(tests, widths_follow_the_macs_until_set_and_order_does_not_matter);
    tcase_add_test(tests, only_timing_may_differ_at_run_time);
    return suite;
}
