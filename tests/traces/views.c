/* The views against each other, against figures worked out by hand, and against the manual. */
#include "tests/traces/sample.h"

#include <inttypes.h>

/* Each pair must give the same rows, and some. */
static const char *const agreements[][2] = {
    {"SELECT sum(compute), sum(mac), sum(data_array), sum(data_ocm), sum(data_external),"
     " sum(total), sum(instructions) FROM region_cycles GROUP BY run_id",
     "SELECT compute, mac, data_array, data_ocm, data_external, total_cycles * cores, instructions"
     " FROM runs"},
    {"SELECT DISTINCT run_id, sum(total) FROM region_cycles GROUP BY run_id, core",
     "SELECT id, total_cycles FROM runs"},
    {"SELECT sum(cycles), sum(cycles * (category = 'data_ocm')), round(sum(percent))"
     " FROM category_cycles GROUP BY run_id",
     "SELECT total_cycles * cores, data_ocm, 100.0 FROM runs"},
    {"SELECT sum(cycles) FROM node_cycles GROUP BY run_id",
     "SELECT 1.0 * total_cycles * cores FROM runs"},
    {"SELECT sum(end_cycle - start_cycle) FROM region_spans GROUP BY run_id",
     "SELECT total_cycles * cores FROM runs"},
    {"SELECT round(sum(energy_uj), 9), round(sum(arithmetic_uj + control_uj + register_uj + lrm_uj"
     " + ocm_uj + external_uj + leakage_uj), 9) FROM region_energy GROUP BY run_id",
     "SELECT round(energy_uj, 9), round(power_mw * latency_ms, 9) FROM runs WHERE energy_uj > 0"},
    {"SELECT sum(cycles) FROM regions GROUP BY run_id", "SELECT total_cycles FROM runs"},
    {"SELECT sum(cycles) FROM region_bounds GROUP BY run_id",
     "SELECT total_cycles FROM run_bounds"},
    {"SELECT sum(cycles), sum(useful_macs) FROM region_utilisation GROUP BY run_id",
     "SELECT total_cycles, useful_macs FROM runs"},
    {"SELECT sum(scalar_count + control_count + dma_count + mac_count + alu_count + lrm_count"
     " + neighbour_count) FROM instruction_mix GROUP BY run_id",
     "SELECT instructions FROM runs"},
    {"SELECT sum(external_read_bytes), sum(external_write_bytes) FROM region_traffic"
     " GROUP BY run_id",
     "SELECT external_read_bytes, external_write_bytes FROM runs"},
    {"SELECT sum(stall_external_dma + stall_fetch + stall_barrier) FROM region_stalls"
     " GROUP BY run_id",
     "SELECT data_external FROM runs"},
    {"SELECT run_id, core, region, sum(compute), sum(mac), sum(data_array), sum(data_ocm),"
     " sum(data_external), sum(total), sum(executions) FROM instruction_cycles GROUP BY 1, 2, 3",
     "SELECT run_id, core, region, compute, mac, data_array, data_ocm, data_external, total,"
     " instructions FROM region_cycles ORDER BY 1, 2, 3"},
    {"SELECT run_id, core, region, sum(stall_result), sum(stall_branch), sum(stall_bus),"
     " sum(stall_array_dma) FROM instruction_cycles GROUP BY 1, 2, 3",
     "SELECT run_id, core, region, stall_result, stall_branch, stall_bus, stall_array_dma"
     " FROM region_stalls ORDER BY 1, 2, 3"},
    {"SELECT run_id, core, region, engine, count(*), sum(bytes), sum(end_cycle - start_cycle)"
     " FROM transfers GROUP BY 1, 2, 3, 4",
     "SELECT run_id, core, region, engine, transfer_count, bytes, busy_cycles FROM region_dma"
     " WHERE transfer_count ORDER BY 1, 2, 3, 4"},
    {"SELECT sum(wait_cycles) FROM transfers GROUP BY run_id",
     "SELECT sum(stall_array_dma + stall_external_dma) FROM region_stalls GROUP BY run_id"},
};

START_TEST(views_agree_with_runs) {
    g_autofree char *path = sample_profile(0, NULL, true);
    g_autoptr(Sample) longer = sample_run(5, NULL, true);
    g_autoptr(Sample) two_cores = sample_run(0, "num_cores=2", true);
    sample_record(path, longer);
    sample_record(path, two_cores);
    ck_assert_sql(path, "SELECT cores FROM runs", "1 1 2");
    for (size_t i = 0; i < G_N_ELEMENTS(agreements); i++) {
        g_autofree char *first = sample_sql(path, agreements[i][0]);
        g_autofree char *second = sample_sql(path, agreements[i][1]);
        ck_assert_msg(*first && g_str_equal(first, second), "%s\n%s\n%s", agreements[i][0], first,
                      second);
    }
}
END_TEST

START_TEST(figures_are_those_counted_by_hand) {
    g_autofree char *path = sample_profile(0, NULL, true);
    /* Ten times a dot product of 64, at 16 a cycle, and a neighbour move and a store. */
    ck_assert_sql(path, "SELECT mac, data_array FROM region_cycles WHERE region = 'multiply'",
                  "40|20");
    ck_assert_sql(path,
                  "SELECT mac_count, alu_count, lrm_count, neighbour_count, dma_count, bus_bytes,"
                  " issued_products FROM region_counters WHERE region = 'multiply'",
                  "10|10|10|10|10|640|40960");
    ck_assert_sql(
        path, "SELECT executions, mac FROM instruction_cycles WHERE instruction LIKE 'vdot v0%'",
        "10|40");
    /* 256 bytes take 100 + 32 cycles on the external link, and 16 + 8 on the array's lanes. */
    ck_assert_sql(path,
                  "SELECT engine, bytes, end_cycle - start_cycle FROM transfers"
                  " ORDER BY start_cycle",
                  "read|256|132 load|256|24 store|256|24 write|256|132");
    /* 40,960 products at 1,024 a cycle, 640 operations at 64, and 256 bytes at 32 and at 8. */
    ck_assert_sql(path,
                  "SELECT region, mac_bound, alu_bound, ocm_bound, external_bound, lower_bound,"
                  " limited_by FROM region_bounds WHERE cycles",
                  "fetch|0|0|8|32|32|external multiply|40|10|0|0|40|mac store|0|1|8|0|8|ocm");
    ck_assert_sql(path, "SELECT lower_bound, limited_by, alu_bound FROM run_bounds", "40|mac|11");
    ck_assert_sql(path,
                  "SELECT round(utilisation_percent * cycles / 100),"
                  " round(occupancy_percent * cycles / 100)"
                  " FROM region_utilisation WHERE region = 'multiply'",
                  "20.0|40.0");
    /* The store region writes 64 words out of LRM, into OCM, out of it, and to external memory. */
    ck_assert_sql(path,
                  "SELECT in_lrm, in_ocm, in_external FROM region_energy WHERE region = 'store'",
                  "192.0|8960.0|14400.0");
    ck_assert_sql(path,
                  "SELECT lrm_percent, ocm_percent FROM region_memory WHERE region = 'multiply'",
                  "25.0|25.0");
    ck_assert_sql(path, "SELECT tensor, role, shape, type, format_low, range_percent FROM tensors",
                  "x|input|256|i8|-128.0|20.0 y|output|256|i8|-128.0|NULL");
    ck_assert_sql(path, "SELECT node FROM node_cycles WHERE region = 'multiply'", "Conv_1 Relu_2");
    ck_assert_sql(path, "SELECT value FROM machine_parameters WHERE key = 'lrm_size'", "4096");
}
END_TEST

START_TEST(equal_counters_are_stored_once_and_others_apart) {
    g_autofree char *path = sample_profile(0, NULL, false);
    g_autoptr(Sample) same = sample_run(0, NULL, false);
    g_autoptr(Sample) longer = sample_run(3, NULL, false);
    sample_record(path, longer);
    sample_record(path, same);
    same->run->regions[0].counters.fetch_bytes++;
    sample_record(path, same);
    ck_assert_sql(path, "SELECT timing_id FROM run_log", "1 2 1 3");
    ck_assert_sql(path, "SELECT mac FROM region_cycles WHERE region = 'multiply' ORDER BY run_id",
                  "40 52 40 40");
    g_autofree char *expected = g_strdup_printf("%" PRId64, longer->run->total_cycles);
    ck_assert_sql(path, "SELECT total_cycles FROM runs WHERE id = 2", expected);
}
END_TEST

START_TEST(a_batch_counts_the_work_of_every_core) {
    g_autofree char *path = sample_path("batch.db");
    g_autoptr(Sample) sample = sample_run(0, "num_cores=2", false);
    sample_record(path, sample);
    sample->program->core_mode = GPNPU_CORES_BATCH;
    sample_record(path, sample);
    ck_assert_sql(path, "SELECT useful_macs FROM runs", "20480 40960");
    ck_assert_sql(path, "SELECT mac_bound FROM run_bounds", "20 40");
}
END_TEST

START_TEST(what_could_be_prefetched_is_not_in_the_bound_of_a_region) {
    g_autofree char *path = sample_path("prefetch.db");
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    /* By the second region's start, the link could have brought the first one's 256 bytes, and all
     * but 800 of these. */
    gpnpu_program_region(sample->program, 1)->external_read_bytes =
        8 * sample->run->regions[1].start_cycle - 256 + 800;
    sample_record(path, sample);
    ck_assert_sql(path,
                  "SELECT external_bound, limited_by FROM region_bounds WHERE region = 'multiply'",
                  "100|external");
}
END_TEST

START_TEST(outputs_are_kept_according_to_their_size) {
    g_autofree char *path = sample_path("outputs.db");
    g_autoptr(Sample) sample = sample_run(4, NULL, false);
    sample_record(path, sample);
    static const int64_t sizes[] = {2000, 300000};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        gpnpu_tensor_free(sample->run->outputs[0]);
        sample->run->outputs[0] = gpnpu_tensor_new(&(GpnpuShape){1, {sizes[i]}});
        sample->run->outputs[0]->data[0] = 1.5F;
        sample_record(path, sample);
    }
    ck_assert_sql(path, "SELECT run_id, element, value FROM output_values WHERE value",
                  "1|0|4.0 1|1|-7.0");
    ck_assert_sql(
        path, "SELECT minimum, maximum, length(float32), hex(substr(float32, 1, 4)) FROM outputs",
        "-7.0|4.0|NULL| 0.0|1.5|8000|0000C03F 0.0|1.5|NULL|");
}
END_TEST

START_TEST(integers_are_kept_exactly) {
    g_autofree char *path = sample_path("integers.db");
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    static const int64_t sizes[] = {1, 2000};
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        gpnpu_tensor_free(sample->run->outputs[0]);
        sample->run->outputs[0] = gpnpu_tensor_new_integers(&(GpnpuShape){1, {sizes[i]}});
        gpnpu_tensor_set(sample->run->outputs[0], 0, INT32_MAX);
        sample_record(path, sample);
    }
    ck_assert_sql(path, "SELECT json, maximum, hex(substr(int32, 1, 4)) FROM outputs",
                  "[2147483647]|2147483647.0| NULL|2147483647.0|FFFFFF7F");
}
END_TEST

START_TEST(each_part_of_a_port_has_its_own_format) {
    g_autofree char *path = sample_path("parts.db");
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    GpnpuPort *port = gpnpu_program_input(sample->program, 0);
    const GpnpuPart parts[] = {{.count = 6, .gain = 2}, {.count = 250, .gain = 0.5}};
    port->parts = g_memdup2(parts, sizeof parts);
    port->part_count = G_N_ELEMENTS(parts);
    sample_record(path, sample);
    ck_assert_sql(
        path, "SELECT first_index, index_count, scale, format_low, format_high FROM tensor_parts",
        "0|6|2.0|-256.0|254.0 6|250|0.5|-64.0|63.5");
    ck_assert_sql(path, "SELECT format_low, format_high FROM tensors WHERE tensor = 'x'",
                  "-256.0|254.0");
}
END_TEST

START_TEST(an_uncalibrated_program_leaves_no_outputs) {
    g_autofree char *path = sample_path("uncalibrated.db");
    g_autoptr(Sample) sample = sample_run(0, NULL, false);
    sample->program->uncalibrated = sample->run->saturated = true;
    sample_record(path, sample);
    ck_assert_sql(path, "SELECT saturated, (SELECT count(*) FROM outputs) FROM runs", "0|0");
}
END_TEST

START_TEST(bank_waits_area_and_energy_are_the_librarys) {
    g_autofree char *path = sample_path("silicon.db");
    g_autoptr(Sample) sample = sample_run(0, "clock_freq_ghz=2", false);
    GpnpuCounters *counters = &sample->run->regions[1].counters;
    counters->bank_wait_cycles = 17;
    sample_record(path, sample);
    ck_assert_sql(path, "SELECT bank_wait_cycles FROM region_stalls WHERE region = 'multiply'",
                  "17");

    g_autoptr(GpnpuTechnology) technology = gpnpu_technology_load(NULL, NULL);
    const GpnpuMachine *machine = &sample->program->machine;
    GpnpuEnergy energy = gpnpu_counters_energy(counters, technology, machine);
    double seconds = (double)gpnpu_counters_total_cycles(counters) / 2e9;
    g_autofree char *sql =
        g_strdup_printf("SELECT round(area_mm2 / %.17g, 9), round(leakage_uj / %.17g, 9), "
                        "round(power_mw / %.17g, 9)"
                        " FROM machines, region_energy WHERE region = 'multiply'",
                        gpnpu_technology_area(technology, machine).total_mm2, energy.leakage_uj,
                        energy.total_uj / 1000 / seconds);
    ck_assert_sql(path, sql, "1.0|1.0|1.0");
}
END_TEST

/* The manual's text from the heading that names `name` to the next one. */
static char *manual_section(const char *manual, const char *name) {
    g_autofree char *pattern = g_strdup_printf("^#+ [^\n]*%s[^\n]*\n(?s:.*?)(?=^#|\\z)", name);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    ck_assert_msg(g_regex_match(regex, manual, 0, &match), "no heading names %s", name);
    return g_match_info_fetch(match, 0);
}

START_TEST(the_manual_explains_every_column) {
    g_autofree char *manual_path = support_source_path("docs/profile.md");
    g_autofree char *manual = support_read(manual_path, NULL);
    g_autofree char *common = manual_section(manual, "Common columns");
    g_autofree char *path = sample_profile(0, NULL, false);
    g_autofree char *listing =
        sample_sql(path, "SELECT '`' || s.name || '`', '`' || c.name || '`'"
                         " FROM sqlite_schema s, pragma_table_info(s.name) c");
    g_auto(GStrv) words = g_strsplit_set(listing, " |", -1);
    ck_assert_uint_gt(g_strv_length(words), 400);
    for (char **word = words; *word; word += 2) {
        g_autofree char *section = manual_section(manual, word[0]);
        ck_assert_msg(strstr(section, word[1]) || strstr(common, word[1]),
                      "docs/profile.md does not explain %s of %s", word[1], word[0]);
    }
}
END_TEST

Suite *views_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("views", &tests);
    tcase_add_test(tests, views_agree_with_runs);
    tcase_add_test(tests, figures_are_those_counted_by_hand);
    tcase_add_test(tests, equal_counters_are_stored_once_and_others_apart);
    tcase_add_test(tests, a_batch_counts_the_work_of_every_core);
    tcase_add_test(tests, what_could_be_prefetched_is_not_in_the_bound_of_a_region);
    tcase_add_test(tests, outputs_are_kept_according_to_their_size);
    tcase_add_test(tests, integers_are_kept_exactly);
    tcase_add_test(tests, each_part_of_a_port_has_its_own_format);
    tcase_add_test(tests, an_uncalibrated_program_leaves_no_outputs);
    tcase_add_test(tests, bank_waits_area_and_energy_are_the_librarys);
    tcase_add_test(tests, the_manual_explains_every_column);
    return suite;
}
