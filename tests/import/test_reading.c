/* The reader: element types, external weights, damaged files and the limits. */
#include "compiler/import/onnx/onnx.h"
#include "tests/import/sketch.h"
#include "tests/import/suites.h"

#include <glib/gstdio.h>
#include <math.h>
#include <unistd.h>

static void assert_unreadable(GBytes *bytes, const char *cause) {
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(model_file_parse(bytes, "m.onnx", NULL, &error));
    ck_assert(g_str_has_prefix(error->message, "m.onnx: "));
    ck_assert_contains(error->message, cause);
    g_bytes_unref(bytes);
}

static const struct {
    ElementType type;
    const char *raw;
    gssize bytes;
    float first, second;
} stored[] = {
    {ELEMENT_FLOAT16, "\x00\xbe\x01\x00", 4, -1.5F, 0x1p-24F},
    {ELEMENT_FLOAT16, "\xff\x7b\x00\xfc", 4, 65504, -INFINITY},
    {ELEMENT_BFLOAT16, "\x80\x3f\x20\xc1", 4, 1, -10},
    {ELEMENT_DOUBLE, "\0\0\0\0\0\0\xe0\x3f\0\0\0\0\0\0\x08\xc0", 16, 0.5F, -3},
    {ELEMENT_INT4, "\x79", 1, -7, 7},
    {ELEMENT_UINT4, "\x79", 1, 9, 7},
    {ELEMENT_INT16, "\x00\x80\xff\x7f", 4, -32768, 32767},
    {ELEMENT_UINT32, "\x00\x00\x00\x40\x02\x00\x00\x00", 8, 0x1p30F, 2},
};

START_TEST(a_tensor_of_each_type_is_decoded) {
    GString *message = g_string_new("");
    put_integer(message, 1, 2);
    put_integer(message, 2, stored[_i].type);
    put_text(message, 8, "pair");
    put_message(message, 9, g_string_new_len(stored[_i].raw, stored[_i].bytes));
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(message);
    g_autofree char *name = NULL;
    g_autoptr(GpnpuTensor) tensor = onnx_tensor_parse(bytes, "t.pb", &name, NULL);
    ck_assert_str_eq(name, "pair");
    ck_assert_float_eq(tensor->data[0], stored[_i].first);
    ck_assert_float_eq(tensor->data[1], stored[_i].second);
}
END_TEST

START_TEST(an_empty_file_is_neither_model_nor_tensor) {
    g_autoptr(GError) error = NULL;
    GBytes *empty = g_bytes_new(NULL, 0);
    ck_assert_ptr_null(onnx_tensor_parse(empty, "t.pb", NULL, &error));
    ck_assert_contains(error->message, "t.pb: not an ONNX tensor");
    assert_unreadable(empty, "no graph");
}
END_TEST

static const char *const malformed[][2] = {
    {"weight w float 3 = 1 2", "'w' does not hold as many numbers"},
    {"weight w int64 1 = 1 2", "'w' does not hold as many numbers"},
    {"weight w float 200000000 = 1", "'w' does not hold as many numbers"},
    {"weight w float -1 = 1", "negative extent"},
    {"weight w float 4294967296 4294967296 = 1", "passes the limit"},
    {"weight w float 1 1 1 1 1 1 1 1 1 1 1 = 1", "limit of 10 axes"},
    {"input x float 1 1 1 1 1 1 1 1 1 1 1", "limit of 10 axes"},
    {"weight w float 1 @ location w.bin", "only a model on disk"},
};

START_TEST(a_malformed_model_is_refused_with_its_cause) {
    assert_unreadable(sketch_model(malformed[_i][0]), malformed[_i][1]);
}
END_TEST

static GBytes *model_of_graph(GString *graph) {
    GString *model = g_string_new("");
    put_message(model, 7, graph);
    return g_string_free_to_bytes(model);
}

START_TEST(graphs_nest_only_so_deep) {
    GString *message = g_string_new("");
    static const int attribute_node_graph[] = {6, 5, 1};
    for (int level = 0; level < 3 * 5000; level++) {
        GString *outer = g_string_new("");
        put_message(outer, attribute_node_graph[level % 3], message);
        message = outer;
    }
    assert_unreadable(model_of_graph(message), "nest deeper than the limit of 32");
}
END_TEST

START_TEST(nodes_and_names_are_limited) {
    GString *graph = g_string_new("");
    for (int node = 0; node <= IMPORT_MAX_NODES; node++)
        put_text(graph, 1, "");
    assert_unreadable(model_of_graph(graph), "limit of 100000 nodes");
    g_autoptr(GString) node = g_string_new("y = Relu x");
    for (int attribute = 0; attribute <= IMPORT_MAX_ATTRIBUTES; attribute++)
        g_string_append(node, " a=1");
    assert_unreadable(sketch_model(node->str), "limit of 256 attributes");
    g_autofree char *name = g_strnfill(IMPORT_MAX_NAME_BYTES + 1, 'x');
    g_autofree char *text = g_strconcat("output ", name, NULL);
    assert_unreadable(sketch_model(text), "a name is longer");
}
END_TEST

START_TEST(only_a_regular_file_within_the_limit_is_read) {
    g_autofree char *folder = support_scratch_folder();
    g_autofree char *missing = g_build_filename(folder, "missing.onnx", NULL);
    g_autofree char *large = support_scratch_file("large.onnx", "", 0);
    ck_assert_int_eq(truncate(large, IMPORT_MAX_FILE_BYTES + 1L), 0);
    const char *const cases[][2] = {
        {folder, "not a regular file"}, {missing, "No such file"}, {large, "limit of 4096 MB"}};
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        g_autoptr(GError) error = NULL;
        ck_assert_ptr_null(model_file_load(cases[index][0], &error));
        ck_assert_contains(error->message, cases[index][0]);
        ck_assert_contains(error->message, cases[index][1]);
    }
}
END_TEST

/* The model's folder holds w.bin and a link to its neighbour outside.bin. */
static const char *const external[][2] = {
    {"location w.bin offset 4 length 8", NULL},
    {"location ./w.bin offset 4", NULL},
    {"location w.bin offset 5", "does not hold where it says"},
    {"location w.bin offset -4", "does not hold where it says"},
    {"location w.bin length 12", "does not hold where it says"},
    {"location ../outside.bin", "not a file inside the model's folder"},
    {"location link.bin", "not a file inside the model's folder"},
    {"location /w.bin", "not a file inside the model's folder"},
    {"location missing.bin", "not a file inside the model's folder"},
};

START_TEST(external_weights_come_only_from_the_models_folder) {
    static const float numbers[] = {1, 2, 3};
    g_autofree char *outside = support_scratch_file("outside.bin", numbers, sizeof numbers);
    g_autofree char *parent = g_path_get_dirname(outside);
    g_autofree char *folder = g_build_filename(parent, "model", NULL);
    g_autofree char *inside = g_build_filename(folder, "w.bin", NULL);
    g_autofree char *link = g_build_filename(folder, "link.bin", NULL);
    ck_assert(g_mkdir(folder, 0700) == 0 && symlink(outside, link) == 0);
    ck_assert(g_file_set_contents(inside, (const char *)numbers, sizeof numbers, NULL));

    g_autofree char *text = g_strconcat("output w; weight w float 2 @ ", external[_i][0], NULL);
    g_autoptr(GBytes) bytes = sketch_model(text);
    g_autoptr(GError) error = NULL;
    g_autofree char *path = g_build_filename(folder, "m.onnx", NULL);
    g_autoptr(ModelFile) model = model_file_parse(bytes, "m.onnx", path, &error);
    if (external[_i][1]) {
        ck_assert_ptr_null(model);
        ck_assert_contains(error->message, external[_i][1]);
        return;
    }
    ck_assert_no_error(error);
    g_autoptr(Graph) graph = import_graph(model, NULL, NULL);
    const float *weights = graph_find(graph, "w")->data;
    ck_assert(weights[0] == 2 && weights[1] == 3);
    g_autoptr(GPtrArray) files = model_file_external_files(model);
    ck_assert(files->len == 1 && g_str_has_suffix(files->pdata[0], "/model/w.bin"));
}
END_TEST

/* Where the links of a snapshot lead: that of the model, that of its weights, and the location that
 * the model names. Only the first is a cache's own way. */
static const char *const linked[][3] = {
    {"../blobs/model", "../blobs/weights", "w.bin"},
    {"../blobs/model", "../secret", "w.bin"},
    {"../blobs/model", "../blobs/weights", "../blobs/weights"},
    {"model", "../blobs/weights", "w.bin"},
};

START_TEST(a_linked_model_may_have_weights_linked_into_the_same_folder) {
    g_autofree char *root = support_scratch_folder();
    g_autofree char *start = g_get_current_dir();
    g_autofree char *text =
        g_strconcat("output w; weight w float 1 @ location ", linked[_i][2], NULL);
    g_autoptr(GBytes) bytes = sketch_model(text);
    ck_assert(chdir(root) == 0 && g_mkdir("blobs", 0700) == 0 && g_mkdir("snapshot", 0700) == 0);
    ck_assert(g_file_set_contents("blobs/weights", "four", 4, NULL) &&
              g_file_set_contents("secret", "four", 4, NULL) && chdir("snapshot") == 0);
    ck_assert(g_file_set_contents(linked[_i][0], g_bytes_get_data(bytes, NULL),
                                  (gssize)g_bytes_get_size(bytes), NULL));
    ck_assert(symlink(linked[_i][0], "m.onnx") == 0 && symlink(linked[_i][1], "w.bin") == 0);
    g_autoptr(GError) error = NULL;
    g_autoptr(ModelFile) model = model_file_load("m.onnx", &error);
    ck_assert_int_eq(chdir(start), 0);
    if (_i == 0)
        ck_assert_no_error(error);
    else
        ck_assert(error && strstr(error->message, "not a file inside the model's folder"));
}
END_TEST

static char *digest_of(GBytes *bytes) {
    g_autoptr(GError) error = NULL;
    g_autoptr(ModelFile) model = model_file_parse(bytes, "m.onnx", NULL, &error);
    ck_assert_no_error(error);
    g_bytes_unref(bytes);
    return model_file_digest(model);
}

START_TEST(the_digest_follows_what_a_model_computes) {
    static const char *const texts[] = {
        "input x float 2; weight w float 2 = 1 2; y = Add x w; output y",
        "input x float n; inner y float n; weight w float 2 = 1 2; y = Add x w; output y",
        "input x float 2; weight w float 2 = 1 2.0001; y = Add x w; output y",
        "input x float 2; weight w float 2 = 1 2; y = Sub x w; output y",
        "input x float 2; weight w float 2 = 1 2; y = Add x x; output y",
        "input x float 2; weight w float 2 = 1 2; y = Add x w axis=1; output y",
        "input x float 2; weight w float 2 = 1 2; y = Add x w; output y; function F p q; end",
    };
    g_autofree char *first = digest_of(sketch_model(texts[0]));
    for (size_t index = 1; index < G_N_ELEMENTS(texts); index++) {
        g_autofree char *other = digest_of(sketch_model(texts[index]));
        ck_assert_msg(g_str_equal(first, other) == (index == 1), "%s", texts[index]);
    }
}
END_TEST

START_TEST(a_message_may_come_in_parts_and_hold_unknown_groups) {
    g_autoptr(GBytes) nodes = sketch_model("input x float 2; y = Add x w; output y");
    g_autoptr(GBytes) weights = sketch_model("weight w float 2 = 1 2");
    GString *joined =
        g_string_new_len(g_bytes_get_data(nodes, NULL), (gssize)g_bytes_get_size(nodes));
    g_string_append(joined,
                    "\xfb\x07\x0b\x38\x01\x0c\xfc\x07"); /* with a field 7 two groups deep */
    g_string_append_len(joined, g_bytes_get_data(weights, NULL), (gssize)g_bytes_get_size(weights));
    g_autofree char *in_parts = digest_of(g_string_free_to_bytes(joined));
    g_autofree char *whole =
        digest_of(sketch_model("input x float 2; y = Add x w; output y; weight w float 2 = 1 2"));
    ck_assert_str_eq(in_parts, whole);
    assert_unreadable(g_bytes_new_static("\x0b\x08\x01", 3), "cut short");
    assert_unreadable(g_bytes_new_static("\x0c", 1), "not in ONNX's format");
}
END_TEST

START_TEST(a_tensor_holds_all_of_int32_and_no_more) {
    GString *message = g_string_new("");
    put_integer(message, 2, ELEMENT_INT64);
    put_integer(message, 7, (int64_t)INT32_MAX + _i);
    g_autoptr(GBytes) bytes = g_string_free_to_bytes(message);
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuTensor) tensor = onnx_tensor_parse(bytes, "t.pb", NULL, &error);
    if (_i == 0)
        ck_assert_int_eq(tensor->integers[0], INT32_MAX);
    else
        ck_assert_contains(error->message, "t.pb: element 0 is beyond int32");
}
END_TEST

START_TEST(a_damaged_model_gives_an_error_or_a_sound_graph) {
    g_autoptr(GBytes) whole = sketch_model(
        "input x float 1 2 4 4; weight w float 2 1 1 2 = 1 2 3 4; weight s int64 2 = 2 -1;"
        "c = Conv x w group=2 pads=0,1,0,1 strides=1,2; p = MaxPool c kernel_shape=2,2;"
        "r = Reshape p s; g = Gather r s axis=1; y = Softmax g axis=0; output y");
    size_t size = g_bytes_get_size(whole);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int imported = 0;
    for (size_t round = 0; round < 20 * size; round++) {
        uint8_t *copy = g_memdup2(g_bytes_get_data(whole, NULL), size);
        copy[round % size] ^= 1 << g_rand_int_range(random, 0, 8);
        g_autoptr(GBytes) bytes = g_bytes_new_take(copy, round < size ? round : size);
        g_autoptr(GError) error = NULL;
        g_autoptr(ModelFile) model = model_file_parse(bytes, "m.onnx", NULL, &error);
        g_autoptr(Graph) graph = model ? import_graph(model, NULL, &error) : NULL;
        ck_assert(graph ? graph_verify(graph, NULL) : g_str_has_prefix(error->message, "m.onnx: "));
        imported += graph != NULL;
    }
    ck_assert_int_gt(imported, 100);
}
END_TEST

Suite *reading_suite(void) {
    TCase *tests;
    Suite *suite = support_suite("reading", &tests);
    tcase_add_loop_test(tests, a_tensor_of_each_type_is_decoded, 0, G_N_ELEMENTS(stored));
    tcase_add_test(tests, an_empty_file_is_neither_model_nor_tensor);
    tcase_add_loop_test(tests, a_malformed_model_is_refused_with_its_cause, 0,
                        G_N_ELEMENTS(malformed));
    tcase_add_test(tests, graphs_nest_only_so_deep);
    tcase_add_test(tests, nodes_and_names_are_limited);
    tcase_add_test(tests, only_a_regular_file_within_the_limit_is_read);
    tcase_add_loop_test(tests, external_weights_come_only_from_the_models_folder, 0,
                        G_N_ELEMENTS(external));
    tcase_add_loop_test(tests, a_linked_model_may_have_weights_linked_into_the_same_folder, 0,
                        G_N_ELEMENTS(linked));
    tcase_add_test(tests, the_digest_follows_what_a_model_computes);
    tcase_add_test(tests, a_message_may_come_in_parts_and_hold_unknown_groups);
    tcase_add_loop_test(tests, a_tensor_holds_all_of_int32_and_no_more, 0, 2);
    tcase_add_test(tests, a_damaged_model_gives_an_error_or_a_sound_graph);
    return suite;
}
