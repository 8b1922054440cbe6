/* The kernels in programs/, built and loaded as a user would. They find the API in this program. */
#include "tests/kernels/trial.h"

#include "compiler/graph/reference.h"
#include "compiler/import/import.h"
#include "compiler/kernels/custom.h"

#include <math.h>

/* Returns NULL, after a skip, without a C compiler. */
static char *build_shared_object(const char *source) {
    static const char script[] =
        "cc -shared -fPIC -I\"$1/compiler/include\" -I\"$1/isa/include\" \"$2\" -o \"$3\" "
        "$(pkg-config --cflags --libs glib-2.0) -lm";
    g_autofree char *compiler = support_tool("cc");
    if (!compiler)
        return NULL;
    g_autofree char *root = support_source_path(".");
    g_autofree char *folder = support_scratch_folder();
    char *object = g_build_filename(folder, "kernels.so", NULL);
    g_free(support_command((const char *[]){"sh", "-c", script, "sh", root, source, object, NULL},
                           NULL));
    return object;
}

static CustomKernels *load_example(const char *relative) {
    g_autofree char *source = support_source_path(relative);
    g_autofree char *object = build_shared_object(source);
    if (!object)
        return NULL;
    g_autoptr(GError) error = NULL;
    CustomKernels *kernels = custom_kernels_load((const char *[]){object, NULL}, &error);
    ck_assert_no_error(error);
    return kernels;
}

static Node *bind_node(Trial *trial, CustomKernels *kernels, CustomNode node, GError **error) {
    Node *output = NULL;
    node.output_count = 1;
    custom_bind(kernels, trial->graph, &node, &output, error);
    return output;
}

static Node *median_of(Trial *trial, CustomKernels *kernels, Node *input, float width,
                       GError **error) {
    CustomAttribute attribute = {"width", NULL, {.data = &width}};
    return bind_node(trial, kernels,
                     (CustomNode){"example", "Median", "median", 1, 1, 1, &input, &attribute},
                     error);
}

START_TEST(the_median_filter) {
    g_autoptr(CustomKernels) kernels = load_example("programs/examples/median.c");
    if (!kernels)
        return;
    g_autoptr(Trial) by_hand = trial_new(1);
    Node *few = trial_integers(by_hand, SHAPE(6), GPNPU_I16, 0, 0);
    memcpy(trial_values(by_hand), (float[]){1, 9, 2, 8, 3, 3}, 6 * sizeof(float));
    trial_check(by_hand, median_of(by_hand, kernels, few, 3, NULL), 0);
    for (int index = 0; index < 4; index++)
        ck_assert_float_eq_tol(by_hand->run->outputs[0]->data[index],
                               ((float[]){2, 8, 3, 3})[index], 1e-3);

    for (int width = 1; width <= 15; width += width + 1) {
        g_autoptr(Trial) trial = trial_new(width);
        Node *input = trial_input(trial, SHAPE(3, 5, 211), GPNPU_I16, -1, 1);
        trial_check(trial, median_of(trial, kernels, input, (float)width, NULL), 1e-7);
    }
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(median_of(by_hand, kernels, few, 4, &error));
    ck_assert_contains(error->message, "kernel example.Median: the width must be odd");
}
END_TEST

START_TEST(the_head) {
    g_autoptr(CustomKernels) kernels = load_example("programs/asvspoof/head.c");
    if (!kernels)
        return;
    g_autoptr(Trial) trial = trial_new(1);
    Node *inputs[] = {trial_input(trial, SHAPE(1, 25, 96), GPNPU_I16, -1, 1),
                      trial_input(trial, SHAPE(1, 25, 96), GPNPU_I16, -3, 9),
                      trial_constant(trial, SHAPE(1, 96), 0.4), trial_constant(trial, SHAPE(1), 1)};
    CustomNode node = {"asvspoof", "Head", "head", 4, .inputs = inputs};
    ck_assert_int_lt(trial_check(trial, bind_node(trial, kernels, node, NULL), 2e-3), 2000);
}
END_TEST

/* Two tones and some noise, which fade by 80 dB, and then silence. */
static Node *fading_tones(Trial *trial, int samples) {
    Node *waveform = trial_input(trial, SHAPE(1, samples), GPNPU_I16, -0.01, 0.01);
    float *values = trial_values(trial);
    waveform->format = gpnpu_format_plain(GPNPU_I16, 0x1p-15);
    for (int index = 0; index < samples; index++) {
        double gain = index < samples * 9 / 10 ? pow(1e-4, (double)index / samples) : 0;
        double sample = gain * (0.6 * sin(index * 0.2) + 0.3 * sin(index * 1.1) + values[index]);
        values[index] = (float)(round(sample * 0x1p15) * 0x1p-15);
    }
    return waveform;
}

static Node *copy_constant(Trial *trial, const Graph *from, const GpnpuShape *shape) {
    GRAPH_EACH_NODE (node, from)
        if (node->operation == OP_CONSTANT && gpnpu_shape_elements(shape) == node_elements(node)) {
            bool transposed = node->shape.extents[node->shape.rank - 1] != shape->extents[1] ||
                              shape->extents[0] == shape->extents[1];
            Node *copy = graph_constant(
                trial->graph, transposed ? SHAPE(shape->extents[1], shape->extents[0]) : shape,
                node->data);
            return transposed ? graph_transpose(trial->graph, copy, (int[]){1, 0}) : copy;
        }
    ck_abort_msg("the model lacks a constant");
    return NULL;
}

START_TEST(the_front_end_equals_the_detectors) {
    g_autofree char *path = support_shared_path("asvspoof/lcnn_stft.onnx");
    g_autoptr(CustomKernels) kernels = path ? load_example("programs/asvspoof/lfcc.c") : NULL;
    if (!kernels)
        return;
    g_autoptr(ModelFile) model = model_file_load(path, NULL);
    g_autoptr(Graph) slice = import_graph(
        model, &(ImportOptions){.to = (const char *[]){"/Concat_6_output_0", NULL}}, NULL);
    g_autoptr(Trial) trial = trial_new(1);
    Node *inputs[] = {fading_tones(trial, 63840), copy_constant(trial, slice, SHAPE(256, 20)),
                      copy_constant(trial, slice, SHAPE(20, 20))};
    CustomNode node = {"asvspoof", "Lfcc", "lfcc", 3, .inputs = inputs};
    trial_prepare(trial, bind_node(trial, kernels, node, NULL));

    const GpnpuTensor *const *waveform = (const GpnpuTensor *const *)trial->inputs->pdata;
    g_autoptr(GPtrArray) theirs = reference_run(slice, waveform, NULL, NULL);
    g_autoptr(GPtrArray) ours = reference_run(trial->graph, waveform, NULL, NULL);
    float worst = 0;
    for (int index = 0; index < 400 * 60; index++)
        worst = fmaxf(worst, fabsf(((GpnpuTensor *)ours->pdata[0])->data[index] -
                                   ((GpnpuTensor *)theirs->pdata[0])->data[index]));
    ck_assert_float_lt(worst, 1e-3);

    GpnpuMachine machine = gpnpu_machine_default();
    /* The 8-bit part of the basis limits the faint bands beside a loud tone. */
    trial_check_on(trial, &machine, 0.05);
    ck_assert_int_lt(trial->run->total_cycles, 250000);
}
END_TEST

START_TEST(a_file_that_holds_no_usable_kernels_is_refused) {
    static const char *const sources[] = {
        "int nothing;",
        "#include <gpnpu/kernel.h>\nconst GpnpuKernelList gpnpu_kernel_list = {99};",
        "#include <gpnpu/kernel.h>\nstatic GpnpuKernel blank; GPNPU_KERNELS(&blank);"};
    static const char *const messages[] = {"kernels.so: lists no kernels",
                                           "built for kernel interface 99", "lacks its domain"};
    g_autofree char *source = support_scratch_file("kernel.c", sources[_i], -1);
    g_autofree char *object = build_shared_object(source);
    if (!object)
        return;
    const char *const cases[][2] = {{object, messages[_i]},
                                    {source, "kernel.c: cannot be loaded"},
                                    {"libm.so.6", "no such file"}};
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        g_autoptr(GError) error = NULL;
        ck_assert_ptr_null(custom_kernels_load((const char *[]){cases[index][0], NULL}, &error));
        ck_assert_contains(error->message, cases[index][1]);
    }
}
END_TEST

START_TEST(the_manual_names_every_call) {
    g_autofree char *header_path = support_source_path("compiler/include/gpnpu/kernel.h");
    g_autofree char *manual_path = support_source_path("docs/kernels.md");
    g_autofree char *header = support_read(header_path, NULL);
    g_autofree char *manual = support_read(manual_path, NULL);
    g_autoptr(GRegex) call = g_regex_new("gpnpu_\\w+(?=\\()", 0, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    ck_assert(g_regex_match(call, header, 0, &match));
    do {
        g_autofree char *quoted = g_match_info_expand_references(match, "`\\0`", NULL);
        ck_assert_msg(strstr(manual, quoted), "docs/kernels.md lacks %s", quoted);
    } while (g_match_info_next(match, NULL));
}
END_TEST

Suite *example_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("examples", &tests);
    tcase_add_test(tests, the_median_filter);
    tcase_add_test(tests, the_head);
    tcase_add_test(tests, the_front_end_equals_the_detectors);
    tcase_add_loop_test(tests, a_file_that_holds_no_usable_kernels_is_refused, 0, 3);
    tcase_add_test(tests, the_manual_names_every_call);
    return suite;
}
