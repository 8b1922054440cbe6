/* Technology files, and area and energy against sums worked out by hand. */
#include "tests/isa/suites.h"

#include <gpnpu/technology.h>

/* On qc-n, LRM is at a listed size, OCM midway between two, and the cache beyond the last. */
static const char round_numbers[] =
    "nand2_um2 = 1\nnand2_leakage_nw = 10\ncell_density = 0.5\n"
    "pe_gates = 8400\nmac_gates = 100\nrow_gates = 5000\ncontrol_gates = 320000\n"
    "product_pj = 1\nalu_pj = 2\nmultiplier_pj = 3\nregister_pj = 4\nexternal_pj_per_bit = 5\n"
    "lrm = 1024 1 1 1 1\nlrm = 4096 16 32 0.5 0.25\nlrm = 8192 99 99 99 99\n"
    "ocm = 1048576 80 160 1 2\nocm = 16777216 320 640 16 32\n"
    "icache = 65536 2 2 1 1\nicache = 131072 4 4 2 2\n";

static GpnpuTechnology *load(const char *text, GError **error) {
    g_autofree char *path = support_scratch_file("t.ini", text, -1);
    return gpnpu_technology_load(path, error);
}

START_TEST(area_is_gates_and_memories) {
    g_autoptr(GpnpuTechnology) technology = load(round_numbers, NULL);
    GpnpuMachine machine = gpnpu_machine_default();
    GpnpuArea area = gpnpu_technology_area(technology, &machine);
    ck_assert_double_eq_tol(area.array_mm2, 1.28, 1e-9);
    ck_assert_double_eq_tol(area.control_mm2, 0.72, 1e-9);
    ck_assert_double_eq_tol(area.total_mm2, 2 + 16 + 8 + 4, 1e-9);
    ck_assert(gpnpu_machine_assign(&machine, "num_cores=3", NULL));
    ck_assert_double_eq_tol(gpnpu_technology_area(technology, &machine).total_mm2, 90, 1e-9);
}
END_TEST

START_TEST(energy_is_work_and_leakage) {
    g_autoptr(GpnpuTechnology) technology = load(round_numbers, NULL);
    GpnpuMachine machine = gpnpu_machine_default();
    machine.clock_freq_ghz = 2;
    GpnpuActivity activity = {1e6, 1e6, 1e6, 1e6, 1e6, 1e6, 1e6, 1e6, 1e6, 1e6, 1e6};
    GpnpuEnergy energy = gpnpu_technology_energy(technology, &machine, &activity);
    ck_assert_double_eq_tol(energy.arithmetic_uj, 6, 1e-9);
    ck_assert_double_eq_tol(energy.ocm_uj, 10 + 20, 1e-9);
    ck_assert_double_eq_tol(energy.leakage_uj, (10 + 32 + 4 + 4) * 0.5, 1e-9);
    ck_assert_double_eq_tol(energy.total_uj, 6 + 4 + 1 + 3 + 30 + 40 + 25, 1e-9);
}
END_TEST

START_TEST(text_loads_as_the_same_and_an_edited_default_says_so) {
    g_autoptr(GpnpuTechnology) standard = gpnpu_technology_load(NULL, NULL);
    g_autofree char *text = gpnpu_technology_text(standard);
    g_autoptr(GpnpuTechnology) again = load(text, NULL);
    g_autofree char *text_again = gpnpu_technology_text(again);
    ck_assert_str_eq(text, text_again);
    g_autoptr(GpnpuTechnology) edited = load("name = 45nm\nalu_pj = 7", NULL);
    ck_assert_str_eq(gpnpu_technology_name(edited), "45nm (modified)");
    g_autoptr(GpnpuTechnology) nameless = load("alu_pj = 7", NULL);
    ck_assert_str_eq(gpnpu_technology_name(nameless), "t.ini");
}
END_TEST

static const char *const refusals[][2] = {
    {"\nalu_pJoule = 1", "t.ini:2: unknown technology key 'alu_pjoule'; did you mean 'alu_pj'?"},
    {"alu_pj = 0,1", "must be a plain number"},
    {"alu_pj = 1 nJ", "must be a plain number"},
    {"cell_density = 70", "from 0.01 to 1"},
    {"alu_pj = 1\nalu_pj = 2", "t.ini:2: alu_pj is set on line 1 too"},
    {"lrm = 4096 1 1 1", "bytes, read_pj, write_pj"},
    {"lrm = 4096 1 1 1 1", "t.ini:1: lrm needs at least two sizes"},
    {"ocm = 2 1 1 1 1\nocm = 2 1 1 1 1", "each larger than the one before"},
    {"# nothing", "sets no key"},
};

START_TEST(a_bad_file_is_refused_with_its_cause) {
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(load(refusals[_i][0], &error));
    ck_assert_contains(error->message, refusals[_i][1]);
}
END_TEST

Suite *technology_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("technology", &tests);
    tcase_add_test(tests, area_is_gates_and_memories);
    tcase_add_test(tests, energy_is_work_and_leakage);
    tcase_add_test(tests, text_loads_as_the_same_and_an_edited_default_says_so);
    tcase_add_loop_test(tests, a_bad_file_is_refused_with_its_cause, 0, G_N_ELEMENTS(refusals));
    return suite;
}
