/* The import around the operators: shapes, frozen inputs, slices, names, refusals and limits. */
#include "compiler/graph/build.h"
#include "compiler/graph/reference.h"
#include "compiler/import/onnx/onnx.h"
#include "compiler/quantised.h"
#include "tests/import/sketch.h"
#include "tests/import/suites.h"

static Graph *try_import(const char *text, const ImportOptions *options, GError **error) {
    g_autoptr(GBytes) bytes = sketch_model(text);
    g_autoptr(ModelFile) model = model_file_parse(bytes, "m.onnx", NULL, error);
    return model ? import_graph(model, options, error) : NULL;
}

static Graph *import(const char *text, const ImportOptions *options) {
    g_autoptr(GError) error = NULL;
    Graph *graph = try_import(text, options, &error);
    ck_assert_msg(graph && graph_verify(graph, &error), "%s", error ? error->message : "");
    return graph;
}

static void assert_refused(const char *text, const ImportOptions *options, const char *cause) {
    g_autoptr(GError) error = NULL;
    ck_assert_msg(!try_import(text, options, &error), "imported %.300s", text);
    ck_assert_contains(error->message, cause);
    ck_assert_ptr_null(strchr(error->message, '\n'));
}

static Node *first_output(const Graph *graph) {
    return g_array_index(graph->outputs, GraphOutput, 0).node;
}

static void assert_output_shape(const Graph *graph, const char *expected) {
    g_autofree char *text = gpnpu_shape_text(&first_output(graph)->shape);
    ck_assert_str_eq(text, expected);
}

static void collect_warning(void *user, const char *message) {
    g_string_append_printf(user, "%s\n", message);
}

START_TEST(ports_are_listed_without_the_weights) {
    g_autoptr(GBytes) bytes = sketch_model(
        "input w float 1; input x uint8 n 3; weight w float 1 = 2; y = Mul x w; output y");
    g_autoptr(ModelFile) model = model_file_parse(bytes, "m.onnx", NULL, NULL);
    ck_assert_int_eq(model_file_input_count(model), 1);
    const DeclaredPort *input = model_file_input(model, 0);
    ck_assert_str_eq(input->name, "x");
    ck_assert(gpnpu_shape_equal(&input->shape, SHAPE(-1, 3)));
    g_autoptr(GPtrArray) names = model_file_tensor_names(model);
    ck_assert(g_ptr_array_find_with_equal_func(names, "y", g_str_equal, NULL));
}
END_TEST

START_TEST(free_axes_come_from_shapes_examples_and_each_other) {
    const char *text =
        "input x float batch time; input z float 1 batch time; y = Add x z; output y";
    InputBinding binding = {.name = "x", .shape = SHAPE(2, 7)};
    ImportOptions options = {.bindings = &binding, .binding_count = 1};
    g_autoptr(Graph) by_shape = import(text, &options);
    assert_output_shape(by_shape, "1x2x7");
    g_autoptr(GpnpuTensor) example = gpnpu_tensor_new(SHAPE(3, 5));
    binding = (InputBinding){.example = example};
    g_autoptr(Graph) by_example = import(text, &options);
    assert_output_shape(by_example, "1x3x5");
    g_autoptr(Graph) one_batch = import("input x float batch 4; output x", NULL);
    assert_output_shape(one_batch, "1x4");

    assert_refused(text, NULL, "axis 1 of input 'x' is free");
    binding = (InputBinding){.name = "z", .shape = SHAPE(2, 2, 7)};
    assert_refused(text, &options, "cannot be 2x2x7");
    binding.name = "zz";
    assert_refused(text, &options, "no input 'zz'");
}
END_TEST

START_TEST(a_setting_is_frozen_with_one_warning) {
    const char *text =
        "input x float 12; input rows int64 1; weight rest int64 1 = -1;"
        "twice = Add rows rows; s = Concat twice rest axis=0; y = Reshape x s; output y";
    GpnpuTensor rows = {*SHAPE(1), .data = (float[]){2}};
    InputBinding binding = {.name = "rows", .example = &rows};
    g_autoptr(GString) warnings = g_string_new("");
    ImportOptions options = {.bindings = &binding,
                             .binding_count = 1,
                             .observer =
                                 &(GpnpuObserver){.warning = collect_warning, .user = warnings}};
    g_autoptr(Graph) graph = import(text, &options);
    assert_output_shape(graph, "4x3");
    ck_assert(binding.frozen && graph->inputs->len == 2);
    ck_assert_str_eq(warnings->str,
                     "m.onnx: input 'rows' must be known when compiling, so it is fixed at 2\n");
    assert_refused(text, NULL, "node 'y' (Reshape): 's' must be known when compiling");
}
END_TEST

START_TEST(corners_aligned_to_a_fraction_bring_a_warning) {
    g_autofree char *text =
        g_strdup_printf("input x float %d; weight s float 1 = 1.5; output y;"
                        "y = Resize x _ s mode=linear coordinate_transformation_mode=align_corners",
                        4 + _i);
    g_autoptr(GString) warnings = g_string_new("");
    GpnpuObserver observer = {.warning = collect_warning, .user = warnings};
    graph_free(import(text, &(ImportOptions){.observer = &observer}));
    ck_assert_int_eq(g_str_has_prefix(warnings->str, "m.onnx: node 'y' (Resize): its scales"), _i);
}
END_TEST

START_TEST(data_is_never_frozen) {
    g_autoptr(GpnpuTensor) example = gpnpu_tensor_new(SHAPE(4));
    InputBinding binding = {.example = example};
    assert_refused("input x float 4; k = ArgMax x; y i = TopK x k; output y",
                   &(ImportOptions){.bindings = &binding, .binding_count = 1}, "'k' must be known");
}
END_TEST

START_TEST(a_slice_leaves_out_what_lies_around_it) {
    const char *text = "input x float 4; a = Det x; b = Exp a; c = Neg b; y = Det c; output y";
    InputBinding binding = {.name = "a", .shape = SHAPE(2)};
    ImportOptions options = {&binding, 1, .from = (const char *[]){"a", NULL},
                             .to = (const char *[]){"c", NULL}};
    g_autoptr(Graph) graph = import(text, &options);
    GpnpuTensor zeros = {*SHAPE(2), .data = (float[]){0, 0}};
    g_autoptr(GPtrArray) outputs =
        reference_run(graph, (const GpnpuTensor *[]){&zeros}, NULL, NULL);
    ck_assert_float_eq(((GpnpuTensor *)outputs->pdata[0])->data[1], -1);
    options.to = (const char *[]){"d", NULL};
    assert_refused(text, &options, "'d' is needed");
}
END_TEST

START_TEST(nodes_may_come_in_any_order_and_keep_their_names) {
    g_autoptr(Graph) graph =
        import("input x float 4; y = local:Outer a; a = Exp x; unused = Det x; output y;"
               "function Outer p q; t = Neg p; q = Abs t; end",
               NULL);
    ck_assert_str_eq(graph_find(graph, "a")->source, "a");
    ck_assert_str_eq(graph_find(graph, "y/t")->source, "y/t");
    ck_assert_ptr_eq(graph_find(graph, "y"), first_output(graph));
}
END_TEST

START_TEST(every_refused_node_is_listed_at_once) {
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(try_import("input x float 4; inner a float 4; weight s int64 1 = 4; a = Det "
                                  "x; b = Pad a s mode=mirror;"
                                  "c = Reshape b a; d = Relu c gain=2; e\033 = my.lab:Median d; f "
                                  "= Reshape x a; y = Add e\033 f; output y",
                                  NULL, &error));
    ck_assert_int_eq(error->code, GPNPU_ERROR_UNSUPPORTED);
    ck_assert_str_eq(
        error->message,
        "m.onnx: node 'a' (Det): the operator is not supported\n"
        "m.onnx: node 'b' (Pad): mode 'mirror' is not supported\n"
        "m.onnx: node 'd' (Relu): the attribute 'gain' is not supported\n"
        "m.onnx: node 'e\\033' (Median): the operator, of the domain 'my.lab', needs a kernel");
}
END_TEST

static bool bind_scaling(void *user, Graph *graph, const CustomNode *node, Node **outputs,
                         GError **error) {
    if (!g_str_equal(node->type, user))
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED, "no kernel for %s", node->domain);
    if (!node->inputs)
        return true;
    ck_assert_int_eq(node->input_count, 1);
    outputs[0] =
        graph_with_scalar(graph, MAP_MUL, node->inputs[0], node->attributes[0].tensor.data[0]);
    return true;
}

START_TEST(a_custom_node_goes_to_the_hook) {
    ImportOptions options = {.bind_custom = bind_scaling, .custom_user = "Scale"};
    g_autoptr(Graph) graph = import("input x float 4; y = lab:Scale x _ by=3; output y", &options);
    float factor;
    ck_assert(node_is_uniform(first_output(graph)->inputs[1], &factor) && factor == 3);
    assert_refused("input x float 4; y = lab:Other x; output y", &options,
                   "node 'y' (Other): no kernel for lab");
    g_autoptr(GError) error = NULL;
    try_import("input x float 4; a = lab:One x _ x; b = lab:Scale a; y = lab:Two b; output y",
               &options, &error);
    ck_assert_str_eq(error->message, "m.onnx: node 'a' (One): no kernel for lab\n"
                                     "m.onnx: node 'y' (Two): no kernel for lab");
}
END_TEST

START_TEST(a_quantised_model_keeps_its_formats_and_integers) {
    g_autoptr(Graph) graph = import(
        "input x float 1 2; weight s float = 0.25; weight z int8 = -3; weight shape int64 2 = -1 2;"
        "weight w uint8 2 2 = 10 20 30 255; weight ws float 2 = 0.5 0.125; weight wz uint8 2 = 11 "
        "128;"
        "q = QuantizeLinear x s z; r = Reshape q shape; d = DequantizeLinear r s z;"
        "v = DequantizeLinear w ws wz axis=1; y = MatMul d v; output y",
        NULL);
    const Node *product = node_base(first_output(graph));
    const Node *rounding = node_base(product->inputs[0]);
    ck_assert(rounding->operation == OP_QUANTISE && rounding->inputs[0]->operation == OP_INPUT);
    ck_assert(rounding->format.scale == 0.25 && rounding->format.zero_point == -3);
    ck_assert_int_eq(product->weights.type, GPNPU_I8);
    static const int16_t centred[] = {-1, 19, -108, 127};
    ck_assert(memcmp(product->weights.values, centred, sizeof centred) == 0);
    ck_assert(product->weights.scales[0] == 0.5 && product->weights.scales[1] == 0.125);
}
END_TEST

/* Each block holds -8 to -1 twice. Plain rounding would not keep the second one even. */
START_TEST(weights_of_four_bits_keep_their_integers) {
    g_autoptr(GString) text = g_string_new("input x float 1 32; weight w uint8 1 2 8 =");
    for (int pair = 0; pair < 16; pair++)
        g_string_append_printf(text, " %d", pair % 4 * 34 + 16);
    g_string_append(text, "; weight s float 2 = 0.5 0.11; y = com.microsoft:MatMulNBits x w s "
                          "K=32 N=1 block_size=16; output y");
    GpnpuModel *model = model_from_graph(import(text->str, NULL), "m");
    GpnpuQuantised *quantised =
        gpnpu_quantise(model, &(GpnpuCompileOptions){.precision = GPNPU_PRECISION_INT8}, NULL);
    const int16_t *values = node_base(first_output(quantised->graph))->weights.values;
    for (int column = 0; column < 32; column++)
        ck_assert_int_eq(values[column], (column % 8 - 8) * -values[column / 16 * 16 + 7]);
    ck_assert_int_lt(values[31], 0);
    gpnpu_quantised_free(quantised);
    gpnpu_model_free(model);
}
END_TEST

START_TEST(shape_arithmetic_is_exact_past_what_a_double_holds) {
    g_autoptr(Graph) graph = import(
        "input x float 9; weight big int64 3 = 4611686018427387905 1 1; weight base int64 1 = "
        "4611686018427387904;"
        "weight last int64 1 = 9223372036854775807; total = ReduceSum big; start = Sub total base;"
        "y = Slice x start last; output y",
        NULL);
    assert_output_shape(graph, "6");
}
END_TEST

START_TEST(an_infinite_bound_is_no_bound) {
    g_autoptr(Graph) graph =
        import("input x float 4; weight low float = -inf; weight high float = 3.4e38;"
               "y = Clip x low high; output y",
               NULL);
    ck_assert_int_eq(first_output(graph)->operation, OP_INPUT);
}
END_TEST

/* Each follows an input x of 1x2x4, and makes the output y. */
static const char *const wrong[][2] = {
    {"weight w float 4 = 1 nan 2 3; y = MatMul x w", "node 'y': its weights or constants hold NaN"},
    {"weight w float 1 2 1 = 1 2; weight b float 1 = inf; y = Conv x w b",
     "node 'y': its bias holds NaN"},
    {"weight w float 3 = 1 2 3; y = Add x w", "(Add): tensors of 1x2x4 and 3 do not broadcast"},
    {"weight w float 3 = 1 2 3; y = MatMul x w", "cannot be multiplied"},
    {"weight w float 3 = 1 2 3; y = Concat x w axis=0", "cannot be joined"},
    {"weight w float 1 3 1 = 1 2 3; y = Conv x w", "do not suit an image"},
    {"weight w float 3 = 1 2 3; y = Conv x w", "do not suit an image"},
    {"weight w float 1 4 4 = 1 2 3 4 1 2 3 4 1 2 3 4 1 2 3 4; y = LSTM x w w",
     "where 1x16x4 is needed"},
    {"weight s int64 2 = 3 -1; y = Reshape x s", "is not of the size of"},
    {"weight s int64 2 = 1 2; y z = Split x s axis=2", "do not add up"},
    {"weight i int64 = 4; y = Gather x i axis=2", "index 4 is outside an axis of 4"},
    {"weight i int64 1 = 0; y = Slice x i i i i", "a step is 0"},
    {"weight i int64 1 = 0; y = Slice x i i", "output 'y' has no elements"},
    {"weight i int64 1 = 0; y = Div i i", "by zero"},
    {"weight k int64 = 5000000000; i = Cast x to=7; y = Add i k",
     "5000000000 is needed at run time"},
    {"weight k int64 = 5000000000; i = Cast x to=7; y = Max i k",
     "5000000000 is needed at run time"},
    {"weight k int64 2 = 1 -5000000000; i = Cast x to=7; y = Gather k i", "-5000000000 is needed"},
    {"weight k int64 = 5000000000; y = Identity k", "5000000000 is needed at run time"},
    {"weight k int64 1 = 5; y i = TopK x k", "cannot take 5 of 4"},
    {"weight t string 1 = 0; y = Add x t", "type string"},
    {"y = MaxPool x kernel_shape=5,", "kernel is larger"},
    {"y = MaxPool x kernel_shape=2, strides=0,", "strides is 0"},
    {"y = Transpose x perm=0,1,1", "axis 1 is named twice"},
    {"y = Softmax x axis=3", "no axis 3 among 3"},
    {"y = Einsum x equation=ij", "the term 'ij' does not suit a tensor of 1x2x4"},
    {"y = Einsum x equation=ijj", "the axes called 'j' differ in extent"},
    {"y = Einsum x equation=ijk->l", "an axis that no input has"},
    {"y = Einsum x x equation=ijk", "a term for each input"},
    {"y = Add x", "input 2 is missing"},
    {"z y = Relu x", "output 2 is not supported"},
    {"y = Relu z; z = Relu y", "is no input, weight or result"},
    {"weight s int64 2 = 65536 65536; y = ConstantOfShape s",
     "passes the limit of 268435456 elements"},
    {"weight p int64 6 = 0 90000000 9 0 0 0; y = Pad x p mode=reflect", "of 1x90000002x13 has"},
    {"weight s int64 3 = 1 60000000 13; y = Resize x _ _ s", "of 1x60000000x13 has"},
    {"weight a int64 = 0; weight b int64 = 200000000; weight c int64 = 1; y = Range a b c",
     "limit of 640 MB"},
    {"y = local:Self x; function Self p q; q = local:Self p; end",
     "nest deeper than the limit of 32"},
};

START_TEST(a_wrong_model_gets_one_line_with_the_cause) {
    g_autofree char *text = g_strconcat("input x float 1 2 4; output y;", wrong[_i][0], NULL);
    assert_refused(text, NULL, wrong[_i][1]);
}
END_TEST

START_TEST(functions_cannot_expand_without_end) {
    g_autoptr(GString) text = g_string_new("input x float 1; output y; y = local:F0 x");
    for (int level = 0; level < 30; level++)
        g_string_append_printf(text, "; function F%d p q; t = local:F%d p; q = local:F%d t; end",
                               level, level + 1, level + 1);
    g_string_append(text, "; function F30 p q; q = Identity p; end");
    assert_refused(text->str, NULL, "expand past the limit");
}
END_TEST

START_TEST(a_long_chain_needs_no_deep_stack) {
    enum { LENGTH = 100000 };
    g_autoptr(GString) text = g_string_new("input t0 float 1");
    for (int link = LENGTH; link > 0; link--)
        g_string_append_printf(text, "; t%d = Neg t%d", link, link - 1);
    g_string_append_printf(text, "; output t%d", LENGTH);
    g_autoptr(Graph) graph = import(text->str, NULL);
    ck_assert_int_eq(graph->nodes->len, LENGTH + 1);
}
END_TEST

/* GPNPU_REFRESH=1 rewrites the page. */
START_TEST(the_manual_lists_todays_operators) {
    g_autofree char *path = support_source_path("docs/operators.md");
    g_autofree char *expected = onnx_operator_manual();
    g_autofree char *page = NULL;
    if (g_getenv("GPNPU_REFRESH"))
        ck_assert(g_file_set_contents(path, expected, -1, NULL));
    ck_assert(g_file_get_contents(path, &page, NULL, NULL));
    ck_assert_msg(g_str_equal(page, expected), "%s is stale: run this test with GPNPU_REFRESH=1",
                  path);
}
END_TEST

Suite *import_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("import", &tests);
    tcase_add_test(tests, ports_are_listed_without_the_weights);
    tcase_add_test(tests, free_axes_come_from_shapes_examples_and_each_other);
    tcase_add_test(tests, a_setting_is_frozen_with_one_warning);
    tcase_add_loop_test(tests, corners_aligned_to_a_fraction_bring_a_warning, 0, 2);
    tcase_add_test(tests, data_is_never_frozen);
    tcase_add_test(tests, a_slice_leaves_out_what_lies_around_it);
    tcase_add_test(tests, nodes_may_come_in_any_order_and_keep_their_names);
    tcase_add_test(tests, every_refused_node_is_listed_at_once);
    tcase_add_test(tests, a_custom_node_goes_to_the_hook);
    tcase_add_test(tests, a_quantised_model_keeps_its_formats_and_integers);
    tcase_add_test(tests, weights_of_four_bits_keep_their_integers);
    tcase_add_test(tests, shape_arithmetic_is_exact_past_what_a_double_holds);
    tcase_add_test(tests, an_infinite_bound_is_no_bound);
    tcase_add_loop_test(tests, a_wrong_model_gets_one_line_with_the_cause, 0, G_N_ELEMENTS(wrong));
    tcase_add_test(tests, functions_cannot_expand_without_end);
    tcase_add_test(tests, a_long_chain_needs_no_deep_stack);
    tcase_add_test(tests, the_manual_lists_todays_operators);
    return suite;
}
