/* The program file: what it keeps, what other tools make of it, and what it refuses. */
#include "tests/isa/suites.h"

#include <elf.h>
#include <signal.h>
#include <sys/resource.h>

static GpnpuProgram *load_fixture(void) {
    g_autofree char *path = support_source_path("tests/isa/fixtures/version-1.elf");
    g_autoptr(GError) error = NULL;
    GpnpuProgram *program = gpnpu_program_load(path, &error);
    ck_assert_no_error(error);
    return program;
}

static GByteArray *fixture_bytes(void) {
    g_autoptr(GpnpuProgram) program = load_fixture();
    return g_bytes_unref_to_array(gpnpu_program_to_bytes(program, NULL));
}

static void assert_refused(const GByteArray *file, const char *cause) {
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(gpnpu_program_from_bytes(file->data, file->len, "p.elf", &error));
    ck_assert(g_str_has_prefix(error->message, "p.elf: "));
    ck_assert_contains(error->message, cause);
}

START_TEST(a_version_1_file_still_means_the_same) {
    g_autoptr(GpnpuProgram) program = load_fixture();
    ck_assert_int_eq(gpnpu_machine_pes(&program->machine), 256);
    ck_assert_int_eq(program->core_mode, GPNPU_CORES_BATCH);
    ck_assert_str_eq(gpnpu_program_input(program, 0)->name, "größe");
    ck_assert_double_eq(gpnpu_program_input(program, 0)->format.scale, 0.1);
    ck_assert_int_eq(gpnpu_program_input(program, 0)->format.high, 255);
    ck_assert_str_eq(gpnpu_program_region(program, 1)->nodes[1], "/a/Relu");
    ck_assert_int_eq(gpnpu_program_region(program, 1)->useful_macs, 5000000000);
    ck_assert_int_eq(gpnpu_program_tensor(program, 0)->stride_bytes[0], -6);
    assert_round_trip(program);

    g_autofree char *source = support_source_path("tests/isa/fixtures/version-1.s");
    g_autoptr(GpnpuProgram) assembled = gpnpu_assemble_file(source, NULL, NULL);
    g_autoptr(GBytes) saved = gpnpu_program_to_bytes(program, NULL);
    g_autoptr(GBytes) assembled_saved = gpnpu_program_to_bytes(assembled, NULL);
    ck_assert(g_bytes_equal(saved, assembled_saved));
    /* Profiles know it by this. */
    g_autofree char *hash = gpnpu_program_hash(program);
    ck_assert_str_eq(hash, "4cf09667b0d66739d9de6315f8b5cb8f5bec0e4239632cd80d81e34ed36fb53b");
}
END_TEST

START_TEST(a_version_2_file_still_means_the_same) {
    g_autofree char *path = support_source_path("tests/isa/fixtures/version-2.elf");
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program = gpnpu_program_load(path, &error);
    ck_assert_no_error(error);
    const GpnpuPort *input = gpnpu_program_input(program, 0);
    const GpnpuWatch *watch = &g_array_index(program->watches, GpnpuWatch, 0);
    ck_assert_str_eq(program->model_digest, "00ff");
    ck_assert(program->pixels.mean[1] == 2 && program->pixels.std[2] == 6);
    ck_assert(input->part_axis == 1 && input->parts[1].count == 3 && input->parts[1].gain == 0.25);
    ck_assert(input->sensitivity == 0.5 && input->coherence == 0.125);
    ck_assert(input->harmless_below && !input->harmless_above && input->float_quotient);
    ck_assert(gpnpu_program_output(program, 0)->whole);
    ck_assert_double_eq(gpnpu_program_output(program, 1)->mask, -1e9);
    ck_assert_double_eq(gpnpu_program_tensor(program, 0)->parts[0].gain, 8);
    ck_assert(watch->limits.high == 127 && watch->limits.above && !watch->limits.below);
    ck_assert_str_eq(watch->pes, "f3");
    ck_assert_uint_eq(g_array_index(watch->sites, GpnpuWatchSite, 0).result_address, 0x40000008);
    ck_assert_double_eq(g_array_index(watch->entries, GpnpuWatchEntry, 0).excess, 2.5);
    assert_round_trip(program);
}
END_TEST

#define INPUT_WITH(members)                                                                        \
    ".input {\"name\": \"x\", \"shape\": [2, 3], \"address\": \"EXTERNAL + 64\", " members "}\nno" \
    "p"

#define WATCH_WITH(members) ".watch {\"tensor\": \"t\", " members "}\nnop"

static const char *const bad_records[][2] = {
    {INPUT_WITH("\"parts\": [[1, 1]]"), "do not add up"},
    {INPUT_WITH("\"parts\": [[3, 1], [-1, 1]]"), "do not add up"},
    {INPUT_WITH("\"parts\": [[2, 0]]"), "no valid gain"},
    {INPUT_WITH("\"parts\": [[2]]"), "a wrong value for 'parts'"},
    {INPUT_WITH("\"parts\": [[2, 1]], \"part_axis\": 2"), "an axis that it lacks"},
    {INPUT_WITH("\"sensitivity\": -1"), "negative sensitivity"},
    {WATCH_WITH("\"sites\": [], \"region\": 1"), "names a region that does not exist"},
    {WATCH_WITH("\"step\": 1"), "has no sites"},
    {WATCH_WITH("\"sites\": [[4]]"), "a wrong value for 'sites'"},
    {WATCH_WITH("\"sites\": [], \"entries\": [1]"), "a wrong value for 'entries'"},
    {WATCH_WITH("\"sites\": [], \"pes\": \"fg\""), "hexadecimal"},
};

START_TEST(parts_and_watches_must_make_sense) {
    g_autoptr(GError) error = NULL;
    ck_assert(!gpnpu_assemble(bad_records[_i][0], strlen(bad_records[_i][0]), "p.s", NULL, &error));
    ck_assert_contains(error->message, bad_records[_i][1]);
}
END_TEST

START_TEST(frozen_text_tells_large_integers_apart) {
    g_autoptr(GpnpuTensor) tensor = gpnpu_tensor_new_integers(&(GpnpuShape){1, {17}});
    gpnpu_tensor_set(tensor, 0, INT32_MAX);
    gpnpu_tensor_set(tensor, 16, 1 << 24);
    g_autofree char *text = gpnpu_frozen_text(tensor);
    ck_assert(g_str_has_prefix(text, "2147483647 0 "));
    gpnpu_tensor_set(tensor, 16, (1 << 24) + 1);
    g_autofree char *other = gpnpu_frozen_text(tensor);
    ck_assert_str_ne(text, other);
}
END_TEST

START_TEST(stock_tools_read_it_and_the_hash_is_the_files) {
    g_autofree char *nm = support_tool("nm");
    if (!nm)
        return;
    g_autofree char *source = support_source_path("tests/isa/fixtures/version-1.s");
    g_autoptr(GpnpuProgram) program = gpnpu_assemble_file(source, NULL, NULL);
    g_autofree char *path = support_scratch_file("p.elf", "", 0);
    ck_assert(gpnpu_program_save(program, path, NULL));
    g_autofree char *symbols = support_command((const char *[]){nm, path, NULL}, NULL);
    ck_assert_str_eq(symbols, "40000000 T conv1\n40000040 D weights\n");
    g_autofree char *sum = support_command((const char *[]){"sha256sum", path, NULL}, NULL);
    g_autofree char *hash = gpnpu_program_hash(program);
    ck_assert_contains(sum, hash);
}
END_TEST

START_TEST(foreign_and_newer_files_are_refused) {
    g_autoptr(GByteArray) file = fixture_bytes();
    Elf32_Ehdr *header = (Elf32_Ehdr *)file->data;
    const Elf32_Shdr *version = (const Elf32_Shdr *)(file->data + header->e_shoff) + 3;
    file->data[version->sh_offset] = 3;
    assert_refused(file, "has format version 3");
    header->e_flags = EF_RISCV_RVC;
    assert_refused(file, "-march=rv32im");
    header->e_machine = EM_386;
    assert_refused(file, "is not a 32-bit RISC-V executable");
    file->data[0] = 'x';
    assert_refused(file, "not an ELF file");
}
END_TEST

START_TEST(a_file_cut_short_anywhere_is_refused) {
    g_autoptr(GByteArray) file = fixture_bytes();
    while (file->len > 8) {
        g_byte_array_set_size(file, file->len - 5);
        assert_refused(file, "cut short");
    }
}
END_TEST

START_TEST(a_damaged_file_is_refused_or_is_a_whole_program) {
    g_autoptr(GByteArray) file = fixture_bytes();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int refused = 0;
    for (guint i = 0; i < file->len; i++) {
        uint8_t original = file->data[i];
        file->data[i] ^= (uint8_t)(1 << g_rand_int_range(random, 0, 8));
        g_autoptr(GpnpuProgram) program =
            gpnpu_program_from_bytes(file->data, file->len, "p", NULL);
        if (program)
            assert_round_trip(program);
        refused += !program;
        file->data[i] = original;
    }
    ck_assert_int_gt(refused, file->len / 2);
}
END_TEST

START_TEST(a_file_that_could_not_be_loaded_is_not_made) {
    g_autoptr(GpnpuProgram) program = assemble("nop");
    program->options = g_strnfill(64 << 20, 'x');
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(gpnpu_program_to_bytes(program, &error));
    ck_assert_contains(error->message, "metadata over the limit");
}
END_TEST

START_TEST(a_full_disk_leaves_the_earlier_file_alone) {
    g_autoptr(GpnpuProgram) program = load_fixture();
    g_byte_array_set_size(program->data, 1 << 19);
    memset(program->data->data, 1, program->data->len);
    g_autofree char *path = support_scratch_file("p.elf", "earlier", -1);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    (void)signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 18, usual.rlim_max});
    g_autoptr(GError) error = NULL;
    bool saved = gpnpu_program_save(program, path, &error);
    setrlimit(RLIMIT_FSIZE, &usual);

    ck_assert(!saved);
    ck_assert_contains(error->message, "p.elf: File too large");
    g_autofree char *folder = g_path_get_dirname(path);
    const char *script = "cd \"$0\" && ls -A && cat p.elf";
    g_autofree char *left =
        support_command((const char *[]){"sh", "-c", script, folder, NULL}, NULL);
    ck_assert_str_eq(left, "p.elf\nearlier");
}
END_TEST

Suite *program_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("program", &tests);
    tcase_add_test(tests, a_version_1_file_still_means_the_same);
    tcase_add_test(tests, a_version_2_file_still_means_the_same);
    tcase_add_loop_test(tests, parts_and_watches_must_make_sense, 0, G_N_ELEMENTS(bad_records));
    tcase_add_test(tests, frozen_text_tells_large_integers_apart);
    tcase_add_test(tests, stock_tools_read_it_and_the_hash_is_the_files);
    tcase_add_test(tests, foreign_and_newer_files_are_refused);
    tcase_add_test(tests, a_file_cut_short_anywhere_is_refused);
    tcase_add_test(tests, a_damaged_file_is_refused_or_is_a_whole_program);
    tcase_add_test(tests, a_file_that_could_not_be_loaded_is_not_made);
    tcase_add_test(tests, a_full_disk_leaves_the_earlier_file_alone);
    return suite;
}
