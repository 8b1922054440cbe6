/* See bench.h. Models go through a file and the public interface, as a user's would. */
#include "tests/quantise/bench.h"

#include "compiler/quantise/nodes.h"

#include <gpnpu/sim.h>

static void keep_warning(void *warnings, const char *message) {
    g_string_append(warnings, message);
}

static GPtrArray *random_run(const Graph *graph, GRand *random) {
    GPtrArray *run = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
    for (guint i = 0; i < graph->inputs->len; i++) {
        const Node *input = graph->inputs->pdata[i];
        bool ranged = input->range[0] < input->range[1];
        GpnpuTensor *tensor = gpnpu_tensor_new(&input->shape);
        for (int64_t k = 0; k < node_elements(input); k++) {
            double value = g_rand_double_range(random, ranged ? input->range[0] : -1,
                                               ranged ? input->range[1] : 1);
            tensor->data[k] = (float)(input->integral ? rint(value) : value);
        }
        g_ptr_array_add(run, tensor);
    }
    return run;
}

Bench *bench_new(const char *text) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    Bench *bench = g_new0(Bench, 1);
    bench->path = support_scratch_file("model.ir", text, -1);
    bench->model = gpnpu_model_load(bench->path, NULL, &error);
    ck_assert_no_error(error);
    bench->runs = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    bench->calibration = g_ptr_array_new();
    for (int r = 0; r < BENCH_RUNS; r++)
        g_ptr_array_add(bench->runs, random_run(bench->model->graph, random));
    for (int r = 0; r < BENCH_FIRST_FRESH; r++)
        g_ptr_array_add(bench->calibration, bench->runs->pdata[r]);
    bench->warnings = g_string_new(NULL);
    bench->observer = (GpnpuObserver){.warning = keep_warning, .user = bench->warnings};
    bench->options =
        (GpnpuCompileOptions){.calibration = bench->calibration, .observer = &bench->observer};
    return bench;
}

void bench_free(Bench *bench) {
    gpnpu_quantised_free(bench->quantised);
    gpnpu_model_free(bench->model);
    g_ptr_array_unref(bench->runs);
    g_ptr_array_unref(bench->calibration);
    g_string_free(bench->warnings, true);
    g_free(bench->path);
    g_free(bench->ranges_path);
    g_free(bench);
}

GpnpuTensor *bench_input(const Bench *bench, int run, int input) {
    return ((GPtrArray *)bench->runs->pdata[run])->pdata[input];
}

void bench_change(const Bench *bench, int first_run, int input, Change *change) {
    for (int r = first_run; r < BENCH_RUNS; r++) {
        GpnpuTensor *tensor = bench_input(bench, r, input);
        for (int64_t i = gpnpu_shape_elements(&tensor->shape); i-- > 0;)
            tensor->data[i] = change(tensor->data[i], i);
    }
}

void bench_fade_rows(const Bench *bench, int64_t row_length) {
    for (int r = 0; r < BENCH_RUNS; r++) {
        GpnpuTensor *tensor = bench_input(bench, r, 0);
        for (int64_t i = gpnpu_shape_elements(&tensor->shape); i-- > 0;)
            tensor->data[i] = ldexpf(tensor->data[i], -(int)(i / row_length % 16));
    }
}

static void try_quantising(Bench *bench, GError **error) {
    gpnpu_quantised_free(bench->quantised);
    g_string_truncate(bench->warnings, 0);
    bench->quantised = gpnpu_quantise(bench->model, &bench->options, error);
}

void bench_quantise(Bench *bench) {
    g_autoptr(GError) error = NULL;
    try_quantising(bench, &error);
    ck_assert_no_error(error);
}

void bench_refuses(Bench *bench, const char *part) {
    g_autoptr(GError) error = NULL;
    try_quantising(bench, &error);
    ck_assert_msg(error && !bench->quantised, "nothing said of %s", part);
    ck_assert_contains(error->message, part);
}

float *bench_constant(const Bench *bench, const char *name) {
    return (float *)graph_find(bench->model->graph, name)->data;
}

Node *bench_node(const Bench *bench, const char *name) {
    Node *node = graph_find(bench->quantised->graph, name);
    ck_assert_msg(node, "no tensor %s", name);
    return node;
}

int bench_count_maps(const Bench *bench, MapFunction function) {
    int count = 0;
    GRAPH_EACH_NODE (node, bench->quantised->graph)
        count += node_is_map(node, function);
    return count;
}

GpnpuProgram *bench_program(const Bench *bench) {
    g_autoptr(GError) error = NULL;
    GpnpuMachine machine = gpnpu_machine_default();
    GpnpuProgram *program = gpnpu_generate(bench->quantised, &machine, &bench->options, &error);
    ck_assert_no_error(error);
    return program;
}

Accuracy bench_accuracy_of_columns(const Bench *bench, int64_t first, int64_t end) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GpnpuProgram) program = bench_program(bench);
    g_autoptr(GpnpuSimulator) simulator = gpnpu_simulator_new(program, NULL, &error);
    ck_assert_no_error(error);
    double signal = 0, noise = 0;
    Accuracy accuracy = {0};
    for (int r = BENCH_FIRST_FRESH; r < BENCH_RUNS; r++) {
        void *inputs = ((GPtrArray *)bench->runs->pdata[r])->pdata;
        g_autoptr(GpnpuRun) run =
            gpnpu_simulator_run(simulator, inputs, (int)bench->model->inputs->len, NULL, &error);
        ck_assert_no_error(error);
        accuracy.saturated |= run->saturated;
        g_autoptr(GPtrArray) outputs = gpnpu_model_run(bench->model, inputs, NULL);
        const GpnpuTensor *expected = outputs->pdata[0];
        int64_t columns =
            expected->shape.rank ? expected->shape.extents[expected->shape.rank - 1] : 1;
        for (int64_t i = gpnpu_shape_elements(&expected->shape); i-- > 0;) {
            if (i % columns < first || i % columns >= end)
                continue;
            double difference =
                fabs(gpnpu_tensor_get(run->outputs[0], i) - gpnpu_tensor_get(expected, i));
            signal += pow(expected->data[i], 2);
            noise += difference * difference;
            accuracy.worst = MAX(accuracy.worst, difference);
        }
    }
    accuracy.decibels = 10 * log10(signal / noise);
    return accuracy;
}

Accuracy bench_accuracy(const Bench *bench) {
    return bench_accuracy_of_columns(bench, 0, INT64_MAX);
}
