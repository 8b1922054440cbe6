/* Whole device programs: the examples, and C built by both stock compilers at two levels. */
#include "tests/support/support.h"

#include <gpnpu/assembly.h>
#include <gpnpu/sim.h>

static const struct {
    const char *compiler, *options;
} toolchains[] = {
    {"clang", "-O2 --target=riscv32 -mno-relax -fuse-ld=lld"},
    {"clang", "-O0 --target=riscv32 -mno-relax -fuse-ld=lld"},
    {"riscv64-unknown-elf-gcc", "-O2"},
    {"riscv64-unknown-elf-gcc", "-O0"},
};

/* NULL where the compiler is missing. */
static GpnpuProgram *build(int toolchain, const char *relative) {
    g_autofree char *compiler = support_tool(toolchains[toolchain].compiler);
    if (!compiler)
        return NULL;
    g_autofree char *folder = support_scratch_folder();
    g_autofree char *elf = g_build_filename(folder, "program.elf", NULL);
    g_autofree char *device = support_source_path("isa/device");
    g_autofree char *source = support_source_path(relative);
    const char *script =
        "\"$0\" $1 -march=rv32im -mabi=ilp32 -ffreestanding -nostdlib -Wall "
        "-Wextra -Werror -I\"$2\" -T\"$2/gpnpu.ld\" \"$2/start.c\" \"$3\" -o \"$4\"";
    g_free(
        support_command((const char *[]){"sh", "-c", script, compiler,
                                         toolchains[toolchain].options, device, source, elf, NULL},
                        NULL));
    g_autoptr(GError) error = NULL;
    GpnpuProgram *program = gpnpu_program_load(elf, &error);
    ck_assert_no_error(error);
    return program;
}

static void gather(void *printed, const char *bytes, size_t length) {
    g_string_append_len(printed, bytes, (gssize)length);
}

static GpnpuRun *run(const GpnpuProgram *program, const GpnpuTensor *input, GString *printed) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, &error);
    ck_assert_no_error(error);
    GpnpuRunOptions options = {.check_unwritten = true, .print = gather, .user = printed};
    GpnpuRun *result = gpnpu_simulator_run(simulator, &input, input ? 1 : 0, &options, &error);
    ck_assert_no_error(error);
    return result;
}

START_TEST(the_assembly_example_scales_its_input) {
    g_autofree char *path = support_source_path("programs/examples/scale.s");
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program = gpnpu_assemble_file(path, NULL, &error);
    ck_assert_no_error(error);
    g_autoptr(GpnpuTensor) input = gpnpu_tensor_new(&gpnpu_program_input(program, 0)->shape);
    for (int i = 0; i < 256; i++)
        input->data[i] = (float)(i - 100);
    g_autoptr(GpnpuRun) result = run(program, input, NULL);
    for (int i = 0; i < 256; i++)
        ck_assert_float_eq(result->outputs[0]->data[i], MAX(3 * (i - 100) - 10, 0));
}
END_TEST

START_TEST(the_c_example_multiplies_on_the_array) {
    g_autoptr(GpnpuProgram) program = build(_i, "programs/examples/matvec.c");
    if (!program)
        return;
    int first = 0;
    for (int column = 0; column < 256; column++)
        first += (column * 3 % 101 - 50) * (column % 17 - 8);
    g_autofree char *expected = g_strdup_printf("64 of 64 rows agree; the first is %d\n", first);
    g_autoptr(GString) printed = g_string_new("");
    g_autoptr(GpnpuRun) result = run(program, NULL, printed);
    ck_assert_str_eq(printed->str, expected);
    ck_assert_int_eq(result->exit_status, 0);
    ck_assert_str_eq(gpnpu_program_region(program, 2)->name, "array");
    ck_assert_int_eq(result->regions[2].counters.cycles[GPNPU_CATEGORY_MAC], 256 / 16);

    g_autofree char *listing = gpnpu_disassemble(program, GPNPU_LISTING_WHOLE);
    g_autoptr(GpnpuProgram) again = gpnpu_assemble(listing, strlen(listing), "listing", NULL, NULL);
    g_autofree char *hash = gpnpu_program_hash(program);
    g_autofree char *hash_again = gpnpu_program_hash(again);
    ck_assert_str_eq(hash, hash_again);
}
END_TEST

START_TEST(the_runtime_sets_up_memory_prints_and_exits) {
    g_autoptr(GpnpuProgram) program = build(_i, "tests/device/programs/runtime.c");
    if (!program)
        return;
    g_autoptr(GString) printed = g_string_new("");
    g_autoptr(GpnpuRun) result = run(program, NULL, printed);
    ck_assert_str_eq(printed->str, "aabcxy from afar -63000-2147483648");
    ck_assert_int_eq(result->exit_status, 7);
}
END_TEST

/* The header has its own copy of the encodings, which this holds to the table. */
START_TEST(each_macro_gives_the_instruction_that_its_comment_names) {
    const char *relative = "tests/device/programs/every_macro.c";
    g_autoptr(GpnpuProgram) program = build(_i, relative);
    if (!program)
        return;
    g_autofree char *listing = gpnpu_disassemble(program, GPNPU_LISTING_CODE_ONLY);
    g_auto(GStrv) lines = g_strsplit(strstr(listing, "\nmain:"), "\n", -1);
    g_autofree char *path = support_source_path(relative);
    g_autofree char *source = support_read(path, NULL);
    char **line = lines;
    int matched = 0;
    for (const char *comment = source; (comment = strstr(comment, "); /* ")); matched++) {
        comment += strlen("); /* ");
        g_autofree char *pattern = g_strndup(comment, (size_t)(strstr(comment, " */") - comment));
        while (*line && !g_pattern_match_simple(pattern, g_strchug(*line)))
            line++;
        ck_assert_msg(*line++, "nothing matches '%s'", pattern);
    }
    ck_assert_int_gt(matched, 40);
}
END_TEST

static Suite *device_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("device", &tests);
    int count = G_N_ELEMENTS(toolchains);
    tcase_add_test(tests, the_assembly_example_scales_its_input);
    tcase_add_loop_test(tests, the_c_example_multiplies_on_the_array, 0, count);
    tcase_add_loop_test(tests, the_runtime_sets_up_memory_prints_and_exits, 0, count);
    tcase_add_loop_test(tests, each_macro_gives_the_instruction_that_its_comment_names, 0, count);
    return suite;
}

int main(void) {
    return SUPPORT_RUN(device_suite);
}
