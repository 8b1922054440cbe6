/* Back-propagation against finite differences of the float reference. */
#include "compiler/quantise/calibrate/gradient.h"

#include "compiler/quantise/nodes.h"
#include "tests/quantise/bench.h"

#define VECTOR "x: 12 = input\nv = add x 1.5\nz: 12 = constant random\nu = mul x z\n"
#define IMAGE "x: 2x7x6x4 = input\n"
#define STATES(gates)                                                                              \
    "x: 5x2x" gates " = input\nw: " gates "x3 = constant random\nh: 2x3 = view x strides=3,1\n"

/* Each makes `y` from `x`, and may have constant weights `w`. */
static const char *const GRAPHS[] = {
    VECTOR "a = sqrt v\nb = log v\nc = div a v\nd = sub c b\ny = pow v d\n",
    VECTOR "a = sin x\nb = cos u\nc = mul a b\nd = exp c\ne = neg d\ny = add e a\n",
    VECTOR "a = tanh x\nb = sigmoid a\nc = erf b\nd = softplus c\ny = ldexp d 3\n",
    VECTOR "a = abs x\nb = max a u\nc = min b x\nz2 = less z 0\ny = select z2 c u\n",
    "x: 3x4 = input\na = reduce_max x\nb = reduce_min x\nc = reduce_product x\ny = concat a b c\n",
    "x: 20 = input\nf: 5x8 = view x offset=7 strides=3,-1\ny = pad f before=1,0 after=0,2\n",
    "x: 4x3 = input\ni: 5 = constant 3,0,3,9,1\ny = gather x i\n",
    IMAGE "w: 6x3x2x4 = constant random\ny = conv x w stride=2,1 dilation=1,2 bias=random low=0\n",
    IMAGE "w: 6x2x2x2 = constant random\ny = conv x w groups=2\n",
    IMAGE "w: 6x3x2x4 = constant random\ny = conv x w pool=2,2 max=2 bias=random gain=random\n",
    "x: 1x300x4 = input\nw: 1x6x4 = constant random\ny = matmul x w squares=2\n",
    "x: 2x3x4 = input\nw: 2x5x4 = constant random\ny = matmul x w\n",
    "x: 2x3x4 = input\nz = tanh x\ny = matmul x z\n",
    STATES("3") "y = rnn x w h\n",
    STATES("9") "b: 3 = constant random\ny = gru x w h b reverse=yes\n",
    STATES("12") "y = lstm x w h h keeps_cell=yes\n",
};

static double evaluate(const Bench *bench) {
    g_autoptr(GPtrArray) outputs =
        gpnpu_model_run(bench->model, (GpnpuTensor *[]){bench_input(bench, 0, 0)}, NULL);
    return ((GpnpuTensor *)outputs->pdata[0])->data[0];
}

static double difference_by(const Bench *bench, float *value) {
    const float step = 0x1p-10F;
    float before = *value;
    *value = before + step;
    double above = evaluate(bench);
    *value = before - step;
    double below = evaluate(bench);
    *value = before;
    return (above - below) / (2 * step);
}

static void push_total(G_GNUC_UNUSED void *user, Probe *probe, const Node *node) {
    if (g_str_equal(node->name, "t"))
        *probe_gradient(probe, node) = 1;
}

static void keep_input_gradient(void *kept, Probe *probe, const Node *node) {
    if (node->operation == OP_INPUT)
        g_array_append_vals(kept, probe_gradient(probe, node), (guint)node_elements(node));
}

static double weight_sensitivity_by_differences(const Bench *bench, const Node *layer) {
    int64_t columns = node_weight_columns(layer);
    double total = 0;
    for (int64_t row = 0; row < node_weight_rows(layer); row++) {
        float *weights = (float *)layer->inputs[1]->data + row * columns;
        double peak = 0;
        double power = 0;
        for (int64_t k = 0; k < columns; k++) {
            peak = MAX(peak, fabsf(weights[k]));
            power += pow(difference_by(bench, &weights[k]), 2);
        }
        total += peak * peak * power;
    }
    return total;
}

START_TEST(matches_finite_differences) {
    g_autofree char *text =
        g_strconcat(GRAPHS[_i], "s = sin y\nt: scalar = reduce_sum s\noutput t\n", NULL);
    g_autoptr(Bench) bench = bench_new(text);
    const Graph *graph = bench->model->graph;
    g_autoptr(GArray) gradient = g_array_new(false, false, sizeof(float));
    g_autoptr(Probe) probe =
        probe_new(graph, &(ProbeHooks){push_total, keep_input_gradient, gradient});
    GpnpuTensor *x = bench_input(bench, 0, 0);
    ck_assert(probe_run(probe, (const GpnpuTensor *[]){x}, NULL));
    ck_assert_int_eq(gradient->len, gpnpu_shape_elements(&x->shape));

    double error = 0;
    double power = 0;
    for (guint i = 0; i < gradient->len; i++) {
        double expected = difference_by(bench, &x->data[i]);
        power += expected * expected;
        error += pow(expected - g_array_index(gradient, float, i), 2);
    }
    ck_assert_double_lt(error, 2e-3 * power);

    const Node *layer = graph_find(graph, "y");
    const WeightFindings *findings = &probe->findings[layer->index];
    if (graph_find(graph, "w") && !can_correct_bias(layer)) {
        double expected = weight_sensitivity_by_differences(bench, layer);
        ck_assert_double_eq_tol(findings->sensitivity, expected, 0.03 * expected);
    }
}
END_TEST

Suite *gradient_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("gradient", &tests);
    tcase_add_loop_test(tests, matches_finite_differences, 0, G_N_ELEMENTS(GRAPHS));
    return suite;
}
