/* Seeded random graphs: every pass keeps their float values, and they run right on the simulator
 * with and without each pass, and on other machines.
 *
 * $GPNPU_RANDOM_GRAPHS asks for more of them. A graph that fails is cut down to its shortest
 * failing start, and printed as a case that `gpnpu test` takes. */
#include "random_graph.h"
#include "suites.h"

#include "compiler/graph/reference.h"
#include "compiler/graph/text.h"
#include "compiler/passes/passes.h"

#include <gpnpu/compile.h>
#include <gpnpu/lowering.h>

#include <math.h>

enum { STAGES = 7, FLOAT_GRAPHS = 600, SIMULATED_GRAPHS = 120 };

static guint32 graph_count(guint32 usual) {
    const char *asked = g_getenv("GPNPU_RANDOM_GRAPHS");
    return asked ? (guint32)g_ascii_strtoull(asked, NULL, 10) : usual;
}

static GPtrArray *outputs_of(const Graph *graph) {
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);
    const Node *port = graph->inputs->pdata[0];
    g_autoptr(GpnpuTensor) input = gpnpu_tensor_new(&port->shape);
    for (int64_t i = 0; i < node_elements(port); i++)
        input->data[i] = (float)g_rand_double_range(generator, -1, 1);
    return reference_run(graph, (const GpnpuTensor *[]){input}, NULL, NULL);
}

static bool computes(const Graph *graph, const GPtrArray *expected) {
    g_autoptr(GPtrArray) outputs = outputs_of(graph);
    for (guint output = 0; output < outputs->len; output++) {
        const GpnpuTensor *wanted = expected->pdata[output], *got = outputs->pdata[output];
        if (!gpnpu_shape_equal(&wanted->shape, &got->shape))
            return false;
        for (int64_t i = 0; i < gpnpu_shape_elements(&got->shape); i++)
            if (!(fabsf(got->data[i] - wanted->data[i]) <= 2e-4F * (1 + fabsf(wanted->data[i]))))
                return false;
    }
    return true;
}

/* Every other graph goes without one pass, so that the later ones meet what it would remove, and
 * every third has a pinned node in their way. */
START_TEST(passes_keep_the_float_values) {
    g_autofree int *changes = g_new0(int, graph_pass_count);
    for (guint32 seed = 0; seed < graph_count(FLOAT_GRAPHS); seed++) {
        g_autoptr(Graph) graph = random_graph(seed, STAGES);
        g_autoptr(GPtrArray) expected = outputs_of(graph);
        graph_node(graph, (int)(seed % graph->nodes->len))->pinned = seed % 3 == 0;
        for (int pass = 0; pass < graph_pass_count; pass++) {
            bool skipped = seed % 2 && (int)(seed / 2 % (guint32)graph_pass_count) == pass;
            if (skipped || !graph_passes[pass].run(graph))
                continue;
            changes[pass]++;
            g_autoptr(GError) error = NULL;
            ck_assert_msg(graph_verify(graph, &error) && computes(graph, expected),
                          "seed %u, after %s: %s", seed, graph_passes[pass].name,
                          error ? error->message : "other values");
        }
    }
    /* Chance makes nothing masked, whole, symmetric, unrolled, paired or very large: those have
     * their own cases. */
    static const char *const UNREACHED[] = {
        "masks",     "whole-products", "symmetry", "reroll",   "split-long",
        "two-stage", "separable",      "bundle",   "operands", NULL};
    for (int pass = 0; pass < graph_pass_count; pass++)
        ck_assert_msg(changes[pass] > 0 || g_strv_contains(UNREACHED, graph_passes[pass].name),
                      "no graph gave %s anything to do", graph_passes[pass].name);
}
END_TEST

START_TEST(exact_text_reads_back) {
    for (guint32 seed = 0; seed < 100; seed++) {
        g_autoptr(Graph) graph = random_graph(seed, STAGES);
        for (int pass = 0; pass < graph_pass_count && seed % 2; pass++)
            graph_passes[pass].run(graph);
        g_autoptr(GError) error = NULL;
        g_autofree char *text = graph_print(graph, PRINT_EXACT);
        g_autoptr(Graph) parsed = graph_parse(text, strlen(text), "printed", &error);
        ck_assert_no_error(error);
        g_autoptr(Graph) copy = graph_copy(parsed);
        g_autofree char *again = graph_print(copy, PRINT_EXACT);
        ck_assert_msg(g_str_equal(text, again), "seed %u prints otherwise once read", seed);
        g_autoptr(GPtrArray) expected = outputs_of(graph);
        ck_assert(computes(copy, expected));
    }
}
END_TEST

static bool is_int8(guint32 seed) {
    return seed % 4 == 0;
}

/* By turns: everything on, -O0, and each switch alone off and alone on. */
static char *options_for(guint32 seed) {
    g_autoptr(GArray) passes = gpnpu_compiler_passes();
    for (guint i = passes->len; i-- > 0;)
        if (!g_array_index(passes, GpnpuPass, i).optimises)
            g_array_remove_index(passes, i);
    const char *pass = g_array_index(passes, GpnpuPass, seed / 4 % passes->len).name;
    const char *switches[] = {"", "--disable-pass", "-O0 --enable-pass",
                              seed % 8 == 3 ? "-O0" : ""};
    bool int8 = is_int8(seed);
    return g_strdup_printf("# OPTIONS: --precision %s %s %s\n# SNR: %d\n", int8 ? "int8" : "high",
                           switches[seed % 4], seed % 4 == 1 || seed % 4 == 2 ? pass : "",
                           int8 ? 12 : 35);
}

/* Returns NULL, or the case's text and what is wrong with it. */
static char *simulate(const char *path, guint32 seed, int stages) {
    g_autoptr(Graph) graph = random_graph(seed, stages);
    g_autofree char *options = options_for(seed);
    g_autofree char *body = graph_print(graph, PRINT_EXACT);
    g_autofree char *text = g_strconcat(options, body, NULL);
    g_autoptr(GError) error = NULL;
    g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, &error);
    ck_assert_no_error(error);
    g_autoptr(GpnpuCaseResult) result =
        gpnpu_case_run(path, &(GpnpuCaseOptions){.random_machines = 1, .seed = seed}, &error);
    ck_assert_no_error(error);
    return result->failure ? g_strconcat(text, result->failure, NULL) : NULL;
}

START_TEST(programs_agree_with_floats_and_across_machines) {
    g_autofree char *path = support_scratch_file("random.case", "", -1);
    int failures = 0;
    for (guint32 seed = 0; seed < graph_count(SIMULATED_GRAPHS); seed++) {
        /* In 8 bits, a long chain of squares and products rightly loses everything. */
        int length = is_int8(seed) ? 3 : STAGES;
        g_autofree char *failure = simulate(path, seed, length);
        for (int stages = 1; failure && stages <= length; stages++) {
            g_autofree char *shortest = simulate(path, seed, stages);
            if (shortest) {
                g_printerr("# Seed %u, cut to %d stages.\n%s\n", seed, stages, shortest);
                break;
            }
        }
        failures += failure != NULL;
    }
    ck_assert_int_eq(failures, 0);
}
END_TEST

Suite *random_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("random", &tests);
    tcase_add_test(tests, passes_keep_the_float_values);
    tcase_add_test(tests, exact_text_reads_back);
    tcase_add_test(tests, programs_agree_with_floats_and_across_machines);
    return suite;
}
