/* The float reference, against values worked out by hand. ONNX's node tests check it further. */
#include "suites.h"

#include "compiler/graph/build.h"
#include "compiler/graph/functions.h"
#include "compiler/graph/reference.h"

/* Each graph reads x = 1, 2, 3, 4, 5, 6, in the shape that it starts with. */
static const struct {
    const char *shape, *text;
    float expected[8];
} sums[] = {
    {"2x3", "y = transpose x", {1, 4, 2, 5, 3, 6}},
    {"2x3", "t = transpose x\nr: 6 = reshape t\ny = slice r step=-2", {6, 5, 4}},
    {"2x3", "t = transpose x\ny = reduce_product t", {4, 10, 18}},
    {"6", "t = min x 4\ny = reduce_argmax t", {3}},
    {"6", "w: 4x3 = view x strides=1,1\ny = reduce_sum w", {6, 9, 12, 15}},
    {"6", "y = pad x before=1 after=1 value=9", {9, 1, 2, 3, 4, 5, 6, 9}},
    {"6", "s = sub x 1\ny = exponent s", {MAP_EXPONENT_OF_ZERO, 1, 2, 2, 3, 3}},
    {"6", "s = sub x 1 format=i8 scale=0.25\ny = exponent s", {-1, 1, 2, 2, 3, 3}},
    {"6", "s = sub x 3\ny = ldexp 3 s", {0.75F, 1.5F, 3, 6, 12, 24}},
    {"6", "y = quantise x format=i8 scale=2 bounds=0,2", {0, 2, 4, 4, 4, 4}},
    {"3x2", "i: 3 = constant 9,-1,1\ny = gather x i", {5, 6, 1, 2, 3, 4}},
    {"1x3x2", "w: 1x2x2 = constant 1,0,1,-1\ny = matmul x w squares=2 bias=1,0", {5, 17, 37}},
    {"2x1x3", "y = matmul x x", {14, 77}},
    {"1x1x3x2", "w: 2x1x2x1 = constant 1,10,100,1000\ny = conv x w groups=2", {31, 4200, 53, 6400}},
    {"1x2x3x1",
     "w: 2x1x1x1 = constant 1,-1\n"
     "y = conv x w bias=0,7 pool=2,1 max=2 gain=-2 offset=1 high=-10",
     {-11, -10, -11}},
};

static GpnpuTensor *counting(void) {
    GpnpuTensor *tensor = gpnpu_tensor_new(SHAPE(6));
    for (int i = 0; i < 6; i++)
        tensor->data[i] = (float)i + 1;
    return tensor;
}

static const float *first_output(const GPtrArray *outputs) {
    return ((const GpnpuTensor *)outputs->pdata[0])->data;
}

START_TEST(values_are_those_worked_by_hand) {
    g_autofree char *text =
        g_strdup_printf("x: %s = input\n%s\noutput y", sums[_i].shape, sums[_i].text);
    g_autoptr(Graph) graph = parse(text);
    g_autoptr(GpnpuTensor) x = counting();
    g_autoptr(GPtrArray) outputs = reference_run(graph, (const GpnpuTensor *[]){x}, NULL, NULL);
    for (int64_t i = 0; i < node_elements(graph_find(graph, "y")); i++)
        ck_assert_float_eq(first_output(outputs)[i], sums[_i].expected[i]);
}
END_TEST

START_TEST(runs_of_floats_agree_with_doubles) {
    enum { COUNT = 19 };
    float x[COUNT], y[COUNT], result[COUNT];
    for (int i = 0; i < COUNT; i++) {
        x[i] = 0.25F * (float)(i + 1);
        y[i] = (float)(i % 3 + 1);
    }
    for (MapFunction function = 0; function < MAP_COUNT; function++) {
        map_evaluate_run(function, (const float *[]){x, y, x}, result, COUNT);
        for (int i = 0; i < COUNT; i++)
            ck_assert_double_eq_tol(result[i], map_evaluate(function, x[i], y[i], x[i]), 1e-4);
    }
}
END_TEST

/* Each graph reads x = 2^31 - 1, -2^31, 2^24 + 1, 299999, -7, 123456789. */
static const struct {
    const char *shape, *text;
    int32_t expected[6];
} large_sums[] = {
    {"6", "y = quotient x 1000", {2147483, -2147483, 16777, 299, 0, 123456}},
    {"6", "y = remainder x 10", {7, -8, 7, 9, -7, 9}},
    {"6", "c: scalar = constant 16777216 rest=1\ny = equal x c", {0, 0, 1, 0, 0, 0}},
    {"3x2", "y = reduce_sum x", {-1, 17077216, 123456782}},
    {"3x2",
     "t = transpose x\ny: 6 = reshape t",
     {INT32_MAX, 16777217, -7, INT32_MIN, 299999, 123456789}},
    {"6x1",
     "i: 2 = constant 5,2\ng = gather x i\ny = pad g before=1,0 value=3",
     {3, 123456789, 16777217}},
    {"1x3x2", "w: 1x1x2 = constant 3,3\ny = matmul x w bias=1", {-2, 51231649, 370370347}},
    {"6", "s = slice x start=3 count=2\ny = mul s 7001", {2100292999, -49007}},
};

START_TEST(whole_numbers_are_exact_throughout_int32) {
    static const int32_t given[] = {INT32_MAX, INT32_MIN, 16777217, 299999, -7, 123456789};
    g_autofree char *text = g_strdup_printf("x: %s = input whole=yes\n%s\noutput y",
                                            large_sums[_i].shape, large_sums[_i].text);
    g_autoptr(Graph) graph = parse(text);
    g_autoptr(GpnpuTensor) x = gpnpu_tensor_new_integers(SHAPE(6));
    for (int i = 0; i < 6; i++)
        gpnpu_tensor_set(x, i, given[i]);
    g_autoptr(GPtrArray) outputs = reference_run(graph, (const GpnpuTensor *[]){x}, NULL, NULL);
    const GpnpuTensor *y = outputs->pdata[0];
    for (int64_t i = 0; i < gpnpu_shape_elements(&y->shape); i++)
        ck_assert_int_eq(y->integers[i], large_sums[_i].expected[i]);
}
END_TEST

START_TEST(large_constants_fold_exactly) {
    g_autoptr(Graph) graph = graph_new();
    Node *large = graph_integers(graph, SHAPE(2), (int32_t[]){2000000001, 2000000001});
    ck_assert(!node_is_uniform(large, NULL));
    Node *sum = graph_with_scalar(graph, MAP_ADD, graph_slice(graph, large, 0, 1, 1, 1), 2);
    g_autofree int32_t *integers = node_integers(sum);
    ck_assert_int_eq(integers[0], 2000000003);
}
END_TEST

static void negate_a(G_GNUC_UNUSED void *user, const Node *node, float *values) {
    for (int64_t i = 0; g_str_equal(node->name, "a") && i < node_elements(node); i++)
        values[i] = -values[i];
}

START_TEST(a_hook_changes_what_later_nodes_read) {
    g_autoptr(Graph) graph =
        parse("x: 6 = input\ns = add x 1\na = mul s 2\ny = reduce_sum a\noutput y");
    g_autoptr(GpnpuTensor) x = counting();
    const GpnpuTensor *inputs[] = {x};
    g_autoptr(GPtrArray) disturbed =
        reference_run(graph, inputs, &(ReferenceHooks){.visit = negate_a}, NULL);
    g_autoptr(GPtrArray) plain = reference_run(graph, inputs, NULL, NULL);
    ck_assert_float_eq(*first_output(disturbed), -54);
    ck_assert_float_eq(*first_output(plain), 54);
    ck_assert_float_eq(x->data[0], 1);
}
END_TEST

START_TEST(an_input_of_the_wrong_size_is_refused) {
    g_autoptr(Graph) graph = parse("x: 7 = input\noutput x");
    g_autoptr(GpnpuTensor) x = counting();
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(reference_run(graph, (const GpnpuTensor *[]){x}, NULL, &error));
    ck_assert_str_eq(error->message, "input x needs 7 values, and was given 6");
}
END_TEST

START_TEST(a_tensor_that_no_host_holds_is_an_error) {
    g_autoptr(Graph) graph = graph_new();
    Node *y = graph_fill(graph, SHAPE(1L << 31, 1L << 31), 1);
    graph_rename(graph, y, "y");
    graph_add_output(graph, "y", y);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(reference_run(graph, NULL, NULL, &error));
    ck_assert_contains(error->message, "too little memory for tensor 'y', of 2147483648x");
}
END_TEST

static bool second_value(G_GNUC_UNUSED const Node *node, const float *const *inputs, float *output,
                         G_GNUC_UNUSED GError **error) {
    *output = inputs[0][1];
    return true;
}

START_TEST(a_custom_kernel_gets_row_major_inputs) {
    Graph *graph = graph_new();
    CustomCall *call = g_atomic_rc_box_new(CustomCall);
    *call = (CustomCall){.name = "second", .evaluate = second_value};
    Node *turned = graph_transpose(graph, graph_input(graph, "x", SHAPE(2, 3)), (int[]){1, 0});
    graph_add_output(graph, "y", graph_custom(graph, call, SHAPE(1), 1, &turned));
    g_autoptr(Graph) copy = graph_copy(graph);
    graph_free(graph);
    g_autoptr(GpnpuTensor) x = counting();
    g_autoptr(GPtrArray) outputs = reference_run(copy, (const GpnpuTensor *[]){x}, NULL, NULL);
    ck_assert_float_eq(*first_output(outputs), 4);
}
END_TEST

Suite *reference_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("reference", &tests);
    tcase_add_loop_test(tests, values_are_those_worked_by_hand, 0, G_N_ELEMENTS(sums));
    tcase_add_loop_test(tests, whole_numbers_are_exact_throughout_int32, 0,
                        G_N_ELEMENTS(large_sums));
    tcase_add_test(tests, large_constants_fold_exactly);
    tcase_add_test(tests, runs_of_floats_agree_with_doubles);
    tcase_add_test(tests, a_hook_changes_what_later_nodes_read);
    tcase_add_test(tests, an_input_of_the_wrong_size_is_refused);
    tcase_add_test(tests, a_tensor_that_no_host_holds_is_an_error);
    tcase_add_test(tests, a_custom_kernel_gets_row_major_inputs);
    return suite;
}
