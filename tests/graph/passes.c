/* What the passes make of whole graphs. tests/lowering has a case for each pass on its own. */
#include "suites.h"

#include "compiler/graph/build.h"
#include "compiler/graph/reference.h"
#include "compiler/graph/text.h"
#include "compiler/import/import.h"
#include "compiler/passes/passes.h"

#include <math.h>

static GPtrArray *run_on_noise(const Graph *graph) {
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint port = 0; port < graph->inputs->len; port++) {
        GpnpuTensor *input = gpnpu_tensor_new(&((Node *)graph->inputs->pdata[port])->shape);
        for (int64_t i = 0; i < gpnpu_shape_elements(&input->shape); i++)
            input->data[i] = (float)g_rand_double_range(generator, -0.5, 0.5);
        g_ptr_array_add(inputs, input);
    }
    return reference_run(graph, (const GpnpuTensor *const *)inputs->pdata, NULL, NULL);
}

/* Runs every pass, and checks that the outputs stay. */
static void optimise(Graph *graph) {
    g_autoptr(GPtrArray) before = run_on_noise(graph);
    for (int pass = 0; pass < graph_pass_count; pass++)
        graph_passes[pass].run(graph);
    ck_assert(graph_verify(graph, NULL));
    g_autoptr(GPtrArray) after = run_on_noise(graph);
    for (guint output = 0; output < before->len; output++) {
        const GpnpuTensor *wanted = before->pdata[output], *got = after->pdata[output];
        for (int64_t i = 0; i < gpnpu_shape_elements(&got->shape); i++)
            ck_assert_float_eq_tol(got->data[i], wanted->data[i], 1e-3F);
    }
}

static int count(const Graph *graph, Operation operation) {
    int found = 0;
    GRAPH_EACH_NODE (node, graph)
        found += node->operation == operation;
    return found;
}

START_TEST(both_exports_of_the_detector_end_alike) {
    g_autofree char *path =
        support_shared_path(_i ? "asvspoof/lcnn_conv.onnx" : "asvspoof/lcnn_stft.onnx");
    if (!path)
        return;
    g_autoptr(ModelFile) model = model_file_load(path, NULL);
    InputBinding binding = {.shape = SHAPE(1, 63840)};
    g_autoptr(Graph) graph =
        import_graph(model, &(ImportOptions){.bindings = &binding, .binding_count = 1}, NULL);
    optimise(graph);
    g_autofree char *text = graph_print(graph, PRINT_BRIEF);
    ck_assert_contains(text, "1x400x416 = matmul");
    ck_assert_contains(text, "1x400x256 = matmul");
    ck_assert_contains(text, "1x400x21 = log");
    ck_assert_int_eq(count(graph, OP_MATMUL), 8);
    ck_assert_int_eq(count(graph, OP_REDUCE), 1);
    int convs = 0;
    GRAPH_EACH_NODE (node, graph)
        if (node->operation == OP_CONV) {
            const Node *image = node->inputs[0];
            image = image->operation == OP_PAD ? image->inputs[0] : image;
            ck_assert_int_eq(node->product.members, 2);
            ck_assert(convs++ == 0 || image->operation == OP_CONV);
        }
    ck_assert_int_eq(convs, 9);
}
END_TEST

/* A loop over a cell, in a batch of two, with a matmul for each step's input. */
static Graph *unrolled_lstm(const char *first_state, bool feeds_back) {
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text,
                    "x: 4x2x3 = input\nw: 1x12x3 = constant random\nr: 1x12x3 = constant random\n"
                    "h0: 1x2x3 = %s\nc0: 1x2x3 = %s\n",
                    first_state, first_state);
    for (int step = 1; step <= 4; step++) {
        g_autoptr(GString) lines = g_string_new(
            feeds_back && step > 1 ? "x@ = abs h$\n" : "x@ = slice x axis=0 start=$ count=1\n");
        g_string_append(lines, "u@ = matmul x@ w bias=random seed=1\nv@ = matmul h$ r\n"
                               "a@ = add v@ u@\ns@ = sigmoid a@\nt@ = tanh a@\n"
                               "i@ = slice s@ count=3\nf@ = slice s@ start=3 count=3\n"
                               "g@ = slice t@ start=6 count=3\no@ = slice s@ start=9\n"
                               "k@ = mul f@ c$\nn@ = mul g@ i@\nc@ = add n@ k@\n"
                               "e@ = tanh c@\nh@ = mul e@ o@\n");
        g_strdelimit(lines->str, "@", (char)('0' + step));
        g_string_append(text, g_strdelimit(lines->str, "$", (char)('0' + step - 1)));
    }
    return parse(g_string_append(text, "output h4\noutput h2\n")->str);
}

START_TEST(a_loop_over_a_cell_is_rolled_up) {
    static const char *const first_states[] = {"input", "constant 0", "constant 0.5"};
    g_autoptr(Graph) graph = unrolled_lstm(first_states[_i], false);
    optimise(graph);
    ck_assert_int_eq(count(graph, OP_RECURRENT), 1);
    /* A first state that is folded into the first step's bias leaves that step as it is. */
    ck_assert_int_eq(count(graph, OP_MATMUL), _i == 2 ? 2 : 1);
}
END_TEST

START_TEST(a_loop_that_feeds_itself_is_not) {
    g_autoptr(Graph) graph = unrolled_lstm("input", true);
    optimise(graph);
    ck_assert_int_eq(count(graph, OP_RECURRENT), 0);
}
END_TEST

static const char *const long_graphs[] = {
    "x: 2x20011 = input\ny = reduce_sum x",
    "x: 2x3x7x1009 = input\ny: 2 = reduce_min x",
    "x: 3x5x4099 = input\ny: 3 = reduce_argmax x",
    "x: 40000 = input\nties = min x 0.4999\ny = reduce_argmax ties",
    "x: 2x2x33001 = input\nw: 2x3x33001 = constant random(-0.1,0.1)\ny = matmul x w bias=random",
    "x: 1300x2x32 = input\nr: 32x8 = constant random(-0.3,0.3)\nh: 2x8 = input\n"
    "y = lstm x r h h reverse=yes keeps_cell=yes",
    "x: 3200x1x24 = input\nr: 24x8 = constant random(-0.3,0.3)\nh: 1x8 = input\n"
    "b: 8 = constant random\ny = gru x r h b",
};

START_TEST(what_is_too_long_is_split) {
    g_autofree char *text = g_strconcat(long_graphs[_i], "\noutput y", NULL);
    g_autoptr(Graph) graph = parse(text);
    Operation operation = graph_find(graph, "y")->operation;
    optimise(graph);
    ck_assert_int_gt(count(graph, operation), 1);
}
END_TEST

START_TEST(a_fused_node_keeps_the_last_name_and_every_source) {
    g_autoptr(Graph) graph = parse("x: 1x3x3x2 = input\nw: 4x1x1x2 = constant random\n"
                                   "a = conv x w\nb = add a 1\nt = transpose b\n"
                                   "y = max t 0 format=i16 scale=0.5 pinned=yes\noutput y");
    optimise(graph);
    const Node *fused = graph_find(graph, "y");
    ck_assert_int_eq(fused->operation, OP_CONV);
    ck_assert_str_eq(fused->source, "a\nb\ny");
    ck_assert(fused->pinned && fused->format.scale == 0.5);
}
END_TEST

Suite *passes_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("passes", &tests);
    tcase_add_loop_test(tests, both_exports_of_the_detector_end_alike, 0, 2);
    tcase_add_loop_test(tests, a_loop_over_a_cell_is_rolled_up, 0, 3);
    tcase_add_test(tests, a_loop_that_feeds_itself_is_not);
    tcase_add_loop_test(tests, what_is_too_long_is_split, 0, G_N_ELEMENTS(long_graphs));
    tcase_add_test(tests, a_fused_node_keeps_the_last_name_and_every_source);
    return suite;
}
