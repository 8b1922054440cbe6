/* The text form, and through it the verifier. */
#include "suites.h"

#include "compiler/graph/text.h"
#include "compiler/passes/passes.h"

static const char everything[] =
    "x: 1x4x4x2 = input whole=yes range=-3,3 format=u8 scale=0.5 zero=6 bounds=0,12 pinned=yes\n"
    "a%20b:0: 2x1x2x1 = constant 1,2,3,-4.5\n"
    "p: 1x5x6x2 = pad x before=0,1,0,0 after=0,0,2,0 value=-inf\n"
    "c: 1x1x2x2 = conv p a%20b:0 stride=2,1 dilation=1,2 groups=2 bias=1,2 pool=2,2 gain=3,4 "
    "offset=5,6 low=0 high=6 weights=i8 weight_values=1,2,3,-4 weight_scales=0.5,0.25 "
    "source=one%0Atwo\n"
    "t: 1x2x2x1 = transpose c order=0,3,2,1\n"
    "r: 1x1x4 = reshape t\n"
    "v: 1x1x2 = view r offset=3 strides=0,0,-2\n"
    "q: 1x1x2 = quantise v format=i16 scale=0.125\n"
    "j: 1x1x4 = concat q q axis=2\n"
    "w: 4x1 = constant 1,0,0,1\n"
    "h: 1x1 = reduce_max j\n"
    "s: 2x1x1 = lstm j w h h reverse=yes keeps_cell=yes\n"
    "g: 2x1x1x1 = gather w s\n"
    "m: 1x1x1 = matmul j r\n"
    "7: 1x1x1 = select m m m\n"
    "output g\n"
    "output seven = 7\n";

START_TEST(exact_text_is_printed_as_it_was_read) {
    g_autoptr(Graph) graph = parse(everything);
    g_autoptr(Graph) copy = graph_copy(graph);
    g_autofree char *text = graph_print(copy, PRINT_EXACT);
    ck_assert_msg(g_str_equal(text, everything), "%s", text);
    ck_assert_ptr_nonnull(graph_find(graph, "a b:0"));
}
END_TEST

START_TEST(text_may_be_saved_in_any_way) {
    g_autoptr(Graph) graph = parse("\xEF\xBB\xBF# A comment\r\n\r\n\tx:\t2x9 = input  # another\r\n"
                                   "k: 2x9 = constant random(2,3) seed=4\r\n"
                                   "y = mul x 0.5\r\nz = add y k\r\noutput z");
    g_autofree char *text = graph_print(graph, PRINT_BRIEF);
    ck_assert_str_eq(text, "x: 2x9 = input\nk: 2x9 = constant ...\ny: 2x9 = mul x 0.5\n"
                           "z: 2x9 = add y k\noutput z\n");
    const float *values = graph_find(graph, "k")->data;
    ck_assert(values[0] != values[1] && values[0] >= 2 && values[0] <= 3);
}
END_TEST

static const char *const mistakes[][2] = {
    {"", "test: the graph has no 'output' line"},
    {"y = abs z", "test:5: 'z' has not been defined"},
    {"output z", "'z' has not been defined"},
    {"output x x", "expected 'output NAME'"},
    {"y abs x", "expected 'NAME = OPERATION"},
    {"x = abs x", "x is defined twice"},
    {"y = absolute x", "no operation 'absolute'"},
    {"y = \x1b[2J x", "no operation '\\033[2J'"},
    {"y = abs x x", "abs needs 1 operand"},
    {"y = abs %zz", "starts no escape"},
    {"y = abs x colour=red", "colour= means nothing here"},
    {"y = slice x axis=0 axis=1", "axis is given twice"},
    {"y: 6 = abs x", "do not broadcast"},
    {"y: 3 = concat x x", "the shape comes out as 2x6"},
    {"y = input", "input needs a shape"},
    {"y: 2xx3 = input", "is not a shape"},
    {"y: 99999x99999 = input", "is not a shape"},
    {"y: 1x1x1x1x1x1x1x1x1x1x1 = input", "is not a shape"},
    {"y: 2 = input whole=1", "whole is yes or no"},
    {"y: 3 = constant 1,2", "is not one number, 3 numbers"},
    {"y: 9000x9000 = constant 0", "the constants have more than"},
    {"n = neg k\ny = pad n after=9000,9000", "the constants have more than"},
    {"w: 2x9000000x2 = view k strides=0,0,1\ny = matmul rows w", "the constants have more than"},
    {"y: 4 = view x strides=2", "reads outside its input"},
    {"y: 4 = view x strides=0.5", "needs whole numbers"},
    {"y: 5 = reshape x", "keeps the number of elements"},
    {"y = transpose x order=1,1", "names each axis once"},
    {"y = transpose x order=1", "order needs 2 numbers"},
    {"y = slice x axis=2", "no such axis"},
    {"y = slice x step=0", "start or step"},
    {"y = slice x start=1 count=3", "past the end"},
    {"y = slice x count=0", "no elements"},
    {"y = concat x image", "differ along another axis"},
    {"y = pad x before=-1,0", "does not lie inside"},
    {"y = pad x after=99999,99999", "too many elements"},
    {"y: 3 = reduce_sum x", "not the start of its input's"},
    {"y = conv x x", "have 4 axes"},
    {"y = conv image image stride=0,1", "out of range"},
    {"y = conv image image groups=2", "do not match"},
    {"y = conv image image dilation=2,2", "no elements"},
    {"y = conv image image pool=2,2", "need constant weights"},
    {"y = conv image image low=1 high=0", "above its high"},
    {"y = matmul rows rows max=2", "do not divide"},
    {"y = matmul rows rows max=3", "one group and one batch"},
    {"y = matmul rows rows max=5", "too many members"},
    {"y = matmul rows rows stride=2,2", "a matmul has no stride"},
    {"y = matmul rows rows weights=i8", "only constant weights"},
    {"w: 1x1x1x2 = constant 1\ny = conv image w weights=u8", "weights is i8 or i16"},
    {"w: 1x1x1x2 = constant 1\ny = conv image w weights=i8 weight_values=128", "that fit"},
    {"w: 1x1x1x2 = constant 1\ny = conv image w weights=i8 weight_values=1", "a positive number"},
    {"y = gather image x", "a table of 2 axes"},
    {"y = rnn x x x", "has 3 axes"},
    {"y = lstm rows k x x", "no elements"},
    {"y = rnn rows x x", "not a constant of gates x units"},
    {"y = rnn rows k x", "first state"},
    {"y = quantise x", "it has no format"},
    {"y = quantise x format=f32", "format is i8"},
    {"y = abs x format=i8 scale=-1", "not a positive number"},
    {"y = abs x format=i8 scale=1 zero=200", "must fit"},
    {"y = abs x range=2,1", "the lower first"},
};

START_TEST(a_mistake_is_named) {
    g_autofree char *text = g_strconcat("x: 2x3 = input\nimage: 1x4x4x2 = input\n"
                                        "rows: 2x3x2 = input\nk: 2x2 = constant 1\n",
                                        mistakes[_i][0], NULL);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(graph_parse(text, strlen(text), "test", &error));
    ck_assert_contains(error->message, mistakes[_i][1]);
}
END_TEST

START_TEST(views_nest_only_so_deep) {
    g_autoptr(GString) text = g_string_new("v0: 2x3 = constant 1\n");
    for (int i = 0; i <= GRAPH_TEXT_MAX_VIEW_DEPTH; i++)
        g_string_append_printf(text, "v%d = transpose v%d\n", i + 1, i);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(graph_parse(text->str, text->len, "test", &error));
    ck_assert_str_eq(error->message, "test:66: views nest more than 64 deep");
}
END_TEST

START_TEST(damaged_text_is_refused_or_valid) {
    static const char alphabet[] = "0123456789x,-=: \n.e%qrtjwh";
    g_autoptr(GRand) generator = g_rand_new_with_seed(1);
    int accepted = 0;
    for (int trial = 0; trial < 5000; trial++) {
        g_autofree char *text = g_strdup(everything);
        text[g_rand_int_range(generator, 0, sizeof everything - 1)] =
            alphabet[g_rand_int_range(generator, 0, sizeof alphabet)];
        g_autoptr(Graph) graph = graph_parse(text, sizeof everything - 1, "test", NULL);
        for (int pass = 0; graph && pass < graph_pass_count; pass++)
            graph_passes[pass].run(graph);
        ck_assert(!graph || graph_verify(graph, NULL));
        accepted += graph != NULL;
    }
    ck_assert_int_gt(accepted, 100);
}
END_TEST

Suite *text_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("text", &tests);
    tcase_add_test(tests, exact_text_is_printed_as_it_was_read);
    tcase_add_test(tests, text_may_be_saved_in_any_way);
    tcase_add_loop_test(tests, a_mistake_is_named, 0, G_N_ELEMENTS(mistakes));
    tcase_add_test(tests, views_nest_only_so_deep);
    tcase_add_test(tests, damaged_text_is_refused_or_valid);
    return suite;
}
