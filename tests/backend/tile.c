/* The tile IR from text: its printer and parser, its verifier, and each pass by itself. */
#include "tests/backend/exact.h"

#include <string.h>

static const char *const PASSES[] = {"lower",     "fuse", "interleave", "place",   "keep",
                                     "partition", "tile", "allocate",   "pipeline"};

static char *run_on_text(const Graph *graph, const char *text, const char *pass, GError **error) {
    const GpnpuMachine machine = gpnpu_machine_default();
    return schedule_run_pass(graph, &machine, &(ScheduleOptions){.tuning = TUNE_ALL}, text, pass,
                             error);
}

static char *run_alone(const char *text, const char *pass, GError **error) {
    g_autoptr(Graph) graph = graph_new();
    return run_on_text(graph, text, pass, error);
}

static bool wants_all(G_GNUC_UNUSED const void *user, G_GNUC_UNUSED const char *pass) {
    return true;
}

static void keep_dump(const void *dumps, G_GNUC_UNUSED const char *pass, const char *text) {
    g_ptr_array_add((GPtrArray *)dumps, g_strdup(text));
}

/* Nor has it the numbers that tell apart equal names, which count buffers that are gone. */
static char *without_comments(const char *text) {
    g_autoptr(GRegex) comment = g_regex_new(" *#.*|\\.[0-9]+", 0, 0, NULL);
    return g_regex_replace_literal(comment, text, -1, 0, "", 0, NULL);
}

static void assert_same_program(const char *got, const char *expected) {
    g_autofree char *one = without_comments(got), *other = without_comments(expected);
    size_t same = 0;
    while (one[same] && one[same] == other[same])
        same++;
    same -= MIN(same, 60);
    ck_assert_msg(g_str_equal(one, other), "got\n%.300s\nfor\n%.300s", one + same, other + same);
}

/* Three padded layers with a residual, and a pool: it has borders, an epilogue and a halo. */
static void build_network(Graph *graph) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Node *image = exact_input(graph, SHAPE(1, 16, 16, 8), GPNPU_I8);
    Node *first = exact_layer(graph, random, image, 3, 8),
         *second = exact_layer(graph, random, first, 3, 8);
    Node *sum = exact_as(
        graph_binary(graph, MAP_ADD, exact_layer(graph, random, second, 3, 8), first), GPNPU_I16);
    Node *peaks = exact_as(graph_reduce(graph, REDUCE_MAX, sum, 1), GPNPU_I16);
    const GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) outcome = exact_check(graph, peaks, &machine, TUNE_ALL, 0);
}

/* A row of 32 bits goes to a layer digit by digit, and is centred while it lies in LRM. */
static void build_wide_row(Graph *graph) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    Node *row = exact_input(graph, SHAPE(1, 1, 64), GPNPU_I32);
    Node *weights = exact_weights(graph, random, SHAPE(1, 128, 64));
    Node *sums = exact_product(graph_matmul(graph, row, weights, NULL), GPNPU_I8, GPNPU_I16);
    Node *peak = exact_as(graph_reduce(graph, REDUCE_MAX, sums, 1), GPNPU_I16);
    Node *lowered = exact_as(graph_binary(graph, MAP_SUB, sums, peak), GPNPU_I16);
    const GpnpuMachine machine = gpnpu_machine_default();
    g_auto(Outcome) outcome = exact_check(graph, lowered, &machine, TUNE_ALL, 0);
}

static GPtrArray *dumps_of(const Graph *graph) {
    GPtrArray *dumps = g_ptr_array_new_with_free_func(g_free);
    const GpnpuMachine machine = gpnpu_machine_default();
    const ScheduleOptions options = {.tuning = TUNE_ALL, .dumps = {wants_all, keep_dump, dumps}};
    g_autoptr(GpnpuProgram) program = schedule_program(graph, &machine, &options, NULL);
    ck_assert_uint_eq(dumps->len, G_N_ELEMENTS(PASSES));
    return dumps;
}

START_TEST(every_dump_reads_back) {
    g_autoptr(Graph) graph = graph_new();
    build_network(graph);
    g_autoptr(GPtrArray) dumps = dumps_of(graph);
    g_autoptr(GError) error = NULL;
    g_autofree char *again = run_on_text(graph, dumps->pdata[_i], NULL, &error);
    ck_assert_no_error(error);
    assert_same_program(again, dumps->pdata[_i]);
}
END_TEST

START_TEST(digits_and_rows_pass_through_text_too) {
    g_autoptr(Graph) graph = graph_new();
    build_wide_row(graph);
    g_autoptr(GPtrArray) dumps = dumps_of(graph);
    ck_assert(strstr(dumps->pdata[1], "kernel bytes") && strstr(dumps->pdata[1], "kernel rows"));
    g_autoptr(GError) error = NULL;
    g_autofree char *after = run_on_text(graph, dumps->pdata[_i - 1], PASSES[_i], &error);
    ck_assert_no_error(error);
    assert_same_program(after, dumps->pdata[_i]);
}
END_TEST

START_TEST(a_pass_needs_only_the_dump_before_it) {
    g_autoptr(Graph) graph = graph_new();
    build_network(graph);
    g_autoptr(GPtrArray) dumps = dumps_of(graph);
    g_autoptr(GError) error = NULL;
    g_autofree char *after = run_on_text(graph, dumps->pdata[_i - 1], PASSES[_i], &error);
    ck_assert_no_error(error);
    assert_same_program(after, dumps->pdata[_i]);
}
END_TEST

#define BUFFERS                                                                                    \
    "buffer x ocm tensor 4096 at=0\n"                                                              \
    "buffer y ocm tensor 4096 at=4096\n"                                                           \
    "body twice t1:reads:0:4 t2:writes:0:4 {\n"                                                    \
    "  vload v0, i32[t1]\n"                                                                        \
    "  repeat 100 {\n"                                                                             \
    "    vadd i32[t2], v0, v0\n"                                                                   \
    "  }\n"                                                                                        \
    "}\n"

#define LOOP                                                                                       \
    "core {\n"                                                                                     \
    "  for i0 16 {\n"                                                                              \
    "    load in[0] x[0+256*i0] run=4 64:1pe:4\n"                                                  \
    "    call twice in[0] out[0]\n"                                                                \
    "    store y[0+256*i0] out[0] run=4 64:1pe:4\n"                                                \
    "  }\n"                                                                                        \
    "}\n"

#define PLACED "buffer in lrm transient 4 at=0\nbuffer out lrm transient 4 at=4\n"

START_TEST(allocating_gives_second_slots_and_pipelining_uses_them) {
    g_autofree char *allocated = run_alone(
        BUFFERS "buffer in lrm transient 4\nbuffer out lrm transient 4\n" LOOP, "allocate", NULL);
    ck_assert_ptr_nonnull(strstr(allocated, "buffer in lrm transient 4 slots=2 at=0"));
    ck_assert_ptr_nonnull(strstr(allocated, "buffer out lrm transient 4 slots=2 at=8"));
    g_autofree char *pipelined = run_alone(allocated, "pipeline", NULL);
    ck_assert_ptr_nonnull(strstr(pipelined, "  load in[4] x[256] run=4 64:1pe:4\n  wait load 1\n"));
    ck_assert_ptr_nonnull(strstr(pipelined, "  for i0 "));
}
END_TEST

START_TEST(with_one_slot_each_step_waits_for_the_last) {
    g_autofree char *pipelined = run_alone(BUFFERS PLACED LOOP, "pipeline", NULL);
    ck_assert_ptr_nonnull(strstr(pipelined, "wait load 0"));
    ck_assert_ptr_null(strstr(pipelined, "wait load 1"));
}
END_TEST

static const struct {
    const char *text, *message;
} FAULTS[] = {
    {"asynchronous\n" BUFFERS PLACED LOOP, "a race: no wait has covered the load with buffer 'x'"},
    {"asynchronous\n" BUFFERS PLACED "core {\nstore y[0] out[0] run=4\ncall twice in[0] out[0]\n}",
     "a race: no wait has covered the store with buffer 'y'"},
    {BUFFERS "buffer in lrm transient 4 at=0\nbuffer out lrm transient 8 at=4092\n" LOOP,
     "buffer 'out' of 8 bytes at 0xffc is not within LRM"},
    {BUFFERS "buffer in lrm transient 8 at=0\nbuffer out lrm transient 4 at=4\n" LOOP,
     "are live at once, and overlap"},
    {BUFFERS PLACED "core {\nfor i0 17 {\nload in[0] x[0+256*i0] run=4 64:1pe:4\n}\n}",
     "bytes 4096 to 4352 of buffer 'x' are used, and it has 4096"},
    {BUFFERS PLACED "core {\nread in[0] x[0] run=4\n}", "joins the wrong memories"},
    {BUFFERS PLACED "core {\nload in[0] z[0] run=4\n}", "line 12: there is no buffer 'z'"},
    {BUFFERS PLACED "core {\nfor i0 4 {\n", "a block lacks its end"},
    {"body bad t1:reads:0:4 {\nvfly v0\n}", "line 2: "},
};

START_TEST(faults_are_named) {
    g_autoptr(GError) error = NULL;
    g_autofree char *text = run_alone(FAULTS[_i].text, NULL, &error);
    ck_assert_ptr_null(text);
    ck_assert_msg(strstr(error->message, FAULTS[_i].message), "%s", error->message);
}
END_TEST

Suite *tile_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("tile", &tests);
    tcase_add_loop_test(tests, every_dump_reads_back, 0, G_N_ELEMENTS(PASSES));
    tcase_add_loop_test(tests, a_pass_needs_only_the_dump_before_it, 1, G_N_ELEMENTS(PASSES));
    tcase_add_loop_test(tests, digits_and_rows_pass_through_text_too, 1, G_N_ELEMENTS(PASSES));
    tcase_add_test(tests, allocating_gives_second_slots_and_pipelining_uses_them);
    tcase_add_test(tests, with_one_slot_each_step_waits_for_the_last);
    tcase_add_loop_test(tests, faults_are_named, 0, G_N_ELEMENTS(FAULTS));
    return suite;
}
