/* Sizes that are within our limits and beyond the host's: each must give an error, not an abort.
 * The tests cap their own address space a little above what they hold already. */
#include "tests/sim/harness.h"

#include <gpnpu/assembly.h>
#include <sys/resource.h>
#include <unistd.h>

enum { MB = 1 << 20, SPARE_BYTES = 48 * MB };

static void set_cap(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = MIN(bytes, limit.rlim_max);
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &limit), 0);
}

static void cap_memory(void) {
    g_autofree char *pages = support_read("/proc/self/statm", NULL);
    set_cap(g_ascii_strtoull(pages, NULL, 10) * (rlim_t)getpagesize() + SPARE_BYTES);
}

static void lift_cap(void) {
    set_cap(RLIM_INFINITY);
}

static void assert_lacks_memory(const GError *error, const char *message) {
    ck_assert(g_error_matches(error, GPNPU_ERROR, GPNPU_ERROR_CAPACITY));
    ck_assert_contains(error->message, "this host cannot provide ");
    ck_assert_contains(error->message, message);
}

START_TEST(a_large_file_or_an_endless_one_is_refused) {
    g_autofree char *large = support_scratch_file("large.elf", "", 0);
    ck_assert_int_eq(truncate(large, 900L * MB), 0);
    const char *path = _i ? "/dev/zero" : large;
    g_autoptr(GError) error = NULL;
    cap_memory();
    ck_assert(!gpnpu_program_load(path, &error));
    assert_lacks_memory(error, path);
}

START_TEST(a_file_that_fits_only_once_is_refused) {
    g_autoptr(GpnpuProgram) program = assemble("", EXIT ".data; .zero 32 << 20");
    g_autofree char *path = support_scratch_file("large.elf", "", 0);
    ck_assert(gpnpu_program_save(program, path, NULL));
    g_autoptr(GError) error = NULL;
    cap_memory();
    ck_assert(!gpnpu_program_load(path, &error));
    assert_lacks_memory(
        error, "large.elf: not enough memory: this host cannot provide 32 MB for its data");
}

START_TEST(saving_needs_a_copy_and_hashing_does_not) {
    g_autoptr(GpnpuProgram) program = assemble("", EXIT ".data; .zero 50 << 20");
    g_autofree char *path = support_scratch_file("large.elf", "", 0);
    g_autoptr(GError) error = NULL;
    cap_memory();
    ck_assert(!gpnpu_program_save(program, path, &error));
    assert_lacks_memory(error, "large.elf: ");
    g_autofree char *hash = gpnpu_program_hash(program);
    ck_assert_uint_eq(strlen(hash), 64);
}

START_TEST(lines_of_text_are_not_all_held_at_once) {
    enum { LINES = 2 * MB };
    g_autofree char *blank = g_strnfill(LINES, '\n');
    g_autofree char *text = g_strconcat(blank, "nop", NULL);
    cap_memory();
    g_autoptr(GpnpuProgram) program = gpnpu_assemble(text, strlen(text), "long.s", NULL, NULL);
    ck_assert_uint_eq(program->code->len, 4);
}

#define EXTERNAL(megabytes) ".program {\"external_bytes\": " #megabytes "000000};"

/* clang-format off */
static const struct {
    const char *settings, *source, *message;
} greedy[] = {
    {"", EXTERNAL(1000), "954 MB for the program's external memory"},
    {"ocm_size=64MB", "", "MB for a core's OCM"},
    {"pe_rows=32 pe_cols=32 lrm_size=32kB", "", "MB for the check of unwritten memory"},
    {"", EXTERNAL(21) ".output {\"name\":\"y\",\"shape\":[20000000],\"address\":\"EXTERNAL\"}",
     "77 MB for tensor 'y'"},
    {"", ".tensor {\"name\":\"t\",\"shape\":[2000000000],\"address\":\"OCM\"}", "for tensor 't'"},
    {"num_cores=2 ocm_size=64kB",
     EXTERNAL(40) "li x5, OCM; li x6, EXTERNAL; dma.set read, bytes, 1; dma.set read, count1, 600;"
     "dma.set read, source_stride1, 65536; dma.start read, x6, x5", "for the check of races"},
};
/* clang-format on */

START_TEST(a_run_says_what_it_lacks_memory_for) {
    g_autofree char *source = g_strconcat(greedy[_i].source, EXIT, NULL);
    g_autoptr(GpnpuProgram) program = assemble(greedy[_i].settings, source);
    g_autoptr(GError) error = NULL;
    cap_memory();
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, &error);
    GpnpuRunOptions options = {.check_unwritten = true, .capture_all = true};
    ck_assert(!simulator || !gpnpu_simulator_run(simulator, NULL, 0, &options, &error));
    assert_lacks_memory(error, greedy[_i].message);
}

/* A sanitizer's allocator ends the process where malloc would return NULL. */
static bool is_sanitized(void) {
    extern void __sanitizer_print_stack_trace(void) __attribute__((weak)); /* NOLINT */
    return __sanitizer_print_stack_trace != NULL;
}

Suite *host_memory_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("host memory", &tests);
    if (is_sanitized())
        return suite;
    tcase_add_checked_fixture(tests, NULL, lift_cap);
    tcase_add_loop_test(tests, a_large_file_or_an_endless_one_is_refused, 0, 2);
    tcase_add_test(tests, a_file_that_fits_only_once_is_refused);
    tcase_add_test(tests, saving_needs_a_copy_and_hashing_does_not);
    tcase_add_test(tests, lines_of_text_are_not_all_held_at_once);
    tcase_add_loop_test(tests, a_run_says_what_it_lacks_memory_for, 0, G_N_ELEMENTS(greedy));
    return suite;
}
