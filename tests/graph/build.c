/* The builders, and editing a graph. */
#include "suites.h"

#include "compiler/graph/build.h"
#include "compiler/graph/reference.h"
#include "compiler/graph/text.h"
#include "compiler/graph/useful.h"

START_TEST(views_merge_and_cancel) {
    g_autoptr(Graph) graph = graph_new();
    Node *x = graph_input(graph, "x", SHAPE(2, 3, 4));
    Node *turned = graph_transpose(graph, x, (int[]){2, 0, 1});
    ck_assert_ptr_eq(graph_transpose(graph, turned, (int[]){1, 2, 0}), x);
    Node *backwards = graph_slice(graph, turned, 0, 3, 2, -2);
    ck_assert_ptr_eq(backwards->inputs[0], x);
    ck_assert_int_eq(backwards->view.offset, 3);
    ck_assert_int_eq(backwards->view.strides[0], -2);
    ck_assert_ptr_eq(graph_reshape(graph, turned, SHAPE(24))->inputs[0], turned);
}
END_TEST

START_TEST(a_repeated_constant_stays_small) {
    g_autoptr(Graph) graph = graph_new();
    Node *row = graph_constant(graph, SHAPE(3), (float[]){1, 2, 3});
    Node *rows = graph_broadcast(graph, row, SHAPE(1000, 1000, 3));
    Node *halves = graph_with_scalar(graph, MAP_DIV, rows, 2);
    ck_assert(rows->integral && !halves->integral);
    ck_assert_int_eq(node_elements(halves), 3000000);
    ck_assert_int_eq(node_elements(node_base(halves)), 3);
    ck_assert_float_eq(node_base(halves)->data[2], 1.5F);
    ck_assert_int_eq(graph_dense(graph, graph_slice(graph, halves, 0, 0, 2, 1))->operation,
                     OP_CONSTANT);
}
END_TEST

START_TEST(empty_tensors_become_constants) {
    g_autoptr(Graph) graph = graph_new();
    Node *x = graph_input(graph, "x", SHAPE(2, 3)), *none = graph_slice(graph, x, 1, 0, 0, 1);
    float value = 0;
    ck_assert_int_eq(none->operation, OP_CONSTANT);
    ck_assert_ptr_eq(graph_concat(graph, 1, 2, (Node *[]){none, x}), x);
    ck_assert(node_is_uniform(graph_reduce(graph, REDUCE_PRODUCT, none, 1), &value) && value == 1);
    Node *cropped = graph_pad(graph, x, (int64_t[]){0, -3}, (int64_t[]){0, 2}, 7);
    ck_assert(node_is_uniform(cropped, &value) && value == 7 && node_elements(cropped) == 4);
}
END_TEST

START_TEST(a_node_can_be_put_behind_another) {
    g_autoptr(Graph) graph = parse("x: 4 = input\nunused: 2 = input\na = abs x\nb = exp a\n"
                                   "c = add a b\noutput c\noutput a\n");
    Node *a = graph_find(graph, "a");
    int count = (int)graph->nodes->len;
    Node *negated = graph_unary(graph, MAP_NEG, graph_unary(graph, MAP_SQRT, a));
    graph_unary(graph, MAP_LOG, a);
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(heirs, a, negated);
    graph_replace_uses(graph, heirs, 0, count);
    g_autoptr(GError) error = NULL;
    ck_assert(!graph_verify(graph, &error));
    ck_assert_contains(error->message, "b comes before its input");
    graph_tidy(graph);
    ck_assert(graph_verify(graph, NULL));
    ck_assert_int_eq(graph->nodes->len, 7);
    ck_assert_int_eq(a->user_count, 1);
    ck_assert_int_eq(negated->user_count, 3);
    ck_assert(graph_is_output(graph, negated) && !graph_is_output(graph, a));
}
END_TEST

START_TEST(names_stay_unique_and_short) {
    g_autoptr(Graph) graph = graph_new();
    Node *x = graph_input(graph, "x", SHAPE(1)), *twin = graph_input(graph, "x", SHAPE(1));
    ck_assert_str_eq(x->name, "x");
    ck_assert(g_str_has_prefix(twin->name, "x~"));
    graph_set_origin(graph, twin->name, "first\nsecond");
    Node *sum = graph_binary(graph, MAP_ADD, x, twin);
    ck_assert_ptr_eq(strchr(sum->name, '~'), strrchr(sum->name, '~'));
    node_add_source(sum, "second\nthird");
    ck_assert_str_eq(sum->source, "first\nsecond\nthird");
}
END_TEST

/* A conv of ones over an image of ones, padded with zeros, counts the products that are useful. */
START_TEST(products_with_padding_are_not_useful) {
    static const char *const convs[] = {"", "stride=2,1", "dilation=1,2", "stride=2,3"};
    g_autofree char *text = g_strdup_printf(
        "x: 2x3x7x8 = input\nones = less x 9\np = pad ones before=0,0,2,1 after=0,0,1,3\n"
        "t = transpose p order=0,2,3,1\nw: 5x3x2x3 = constant 1\ny = conv t w %s\noutput y",
        convs[_i]);
    g_autoptr(Graph) graph = graph_parse(text, strlen(text), "padded", NULL);
    g_autoptr(GpnpuTensor) zeros = gpnpu_tensor_new(&graph_find(graph, "x")->shape);
    g_autoptr(GPtrArray) outputs = reference_run(graph, (const GpnpuTensor *[]){zeros}, NULL, NULL);
    const GpnpuTensor *counts = outputs->pdata[0];
    int64_t total = 0;
    for (int64_t i = 0; i < gpnpu_shape_elements(&counts->shape); i++)
        total += (int64_t)counts->data[i];
    ck_assert_int_eq(node_useful_macs(graph_find(graph, "y")), total);
}
END_TEST

Suite *build_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("build", &tests);
    tcase_add_test(tests, views_merge_and_cancel);
    tcase_add_test(tests, a_repeated_constant_stays_small);
    tcase_add_test(tests, empty_tensors_become_constants);
    tcase_add_test(tests, a_node_can_be_put_behind_another);
    tcase_add_test(tests, names_stay_unique_and_short);
    tcase_add_loop_test(tests, products_with_padding_are_not_useful, 0, 4);
    return suite;
}
