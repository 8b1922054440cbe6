/* Shared exponents keep a graph's meaning, and keep quiet rows accurate. */
#include "compiler/quantise/prepare/exponent.h"

#include "compiler/graph/reference.h"
#include "compiler/quantise/nodes.h"
#include "tests/quantise/bench.h"

enum { FADED_LENGTH = 64, TWO_FAMILY_GRAPHS = 3 /* the last ones */ };

#define FRAMES "x: 1024 = input\nf: 1x63x32 = view x strides=0,16,1\n"
#define POWER "w: 1x16x32 = constant random\np = matmul f w squares=2\n"
#define BANK "b: 1x4x8 = constant random(0.1,1)\n"
#define PARTS(shape) "c: " shape " = constant random\ns: " shape " = constant random\n"
#define MODULUS "r2 = mul r r\ni2 = mul i i\np = add r2 i2\n"

static const char *const GRAPHS[] = {
    FRAMES POWER BANK "m = matmul p b\ne = add m 1e-9\ny = log e\n",
    FRAMES POWER BANK "m = matmul p b bias=1e-9,1e-8,1e-7,1e-9\ny = log m\n",
    FRAMES POWER "m = reduce_sum p\nh = div m 8\ne = max h 1e-9\ny = log e\n",
    FRAMES POWER "m = reduce_sum p\nr = sqrt m\ne = add r 1e-5\ny = log e\n",
    FRAMES POWER "e = add p 1e-9\nl = log e\ny = reduce_max l\n",
    FRAMES POWER BANK "m = matmul p b\ne = max m 1e-9\ny = log e\n",
    FRAMES POWER "e = add p 1e-9\nt = transpose e order=0,2,1\nl = log t\ny = reduce_max l\n",
    FRAMES POWER "m = reduce_sum p\ne = add m 1e-9\nt: 9x7 = reshape e\ny = log t\n",
    /* Folded, windowed and padded. */
    "x: 1024 = input\nl: 1x63x16 = view x strides=0,16,1\nr: 1x63x16 = view x offset=31 "
    "strides=0,16,-1\n"
    "even = add l r\nodd = sub l r\nk: 16 = constant random(0.5,1)\no = mul odd k\nj = concat even "
    "o\n"
    "f = pad j before=0,0,0 after=0,0,4\nw: 1x16x36 = constant random\np = matmul f w squares=2\n"
    "m = reduce_sum p\ne = add m 1e-9\ny = log e\n",
    FRAMES PARTS("1x8x32") "r = matmul f c\ni = matmul f s\n" MODULUS
                           "t = transpose p order=0,2,1\nu = transpose t order=0,2,1\nm = "
                           "reduce_max u\ne = add m 1e-9\ny = log e\n",
    /* Two channels, so that it stays a conv. */
    "x: 1x1x512x2 = input\n" PARTS(
        "8x1x16x2") "r = conv x c stride=1,8\ni = conv x s stride=1,8\n" MODULUS
                    "m = reduce_sum p\ne = add m 1e-9\ny = log e\n",
    /* Two branches that each give up a bias. */
    FRAMES POWER BANK "m = matmul p b bias=1e-9\nn = matmul p b bias=1e-7\nk = log m\nl = log n\n"
                      "y = add k l\n",
    /* The exponents return by a shift. */
    FRAMES POWER "m = sqrt p\ny = tanh m\n",
    /* A second family after one that gives up its bias first, and two whose nodes alternate. */
    FRAMES "w: 1x16x32 = constant random\nq = matmul f w squares=2\n"
           "b: 1x4x8 = constant random(0.1,1)\nm = matmul q b bias=1e-9,1e-8,1e-7,1e-9\nl = log m\n"
           "t = sin l\nv: 1x4x4 = constant random\np = matmul t v squares=2\ne = add p 0.1\n"
           "y = log e\n",
    FRAMES "g = tanh f\nw: 1x16x32 = constant random\nq = matmul g w squares=2\n"
           "p = matmul f w squares=2\nr = sqrt q\ns = sqrt p\ny = add r s\n",
    /* A second family whose windows are cut across the rows of the first. */
    FRAMES "w: 1x8x32 = constant random\nq = matmul f w squares=2\nr = sqrt q\n"
           "g: 1x20x16 = view r strides=0,12,1\nv: 1x4x16 = constant random\n"
           "p = matmul g v squares=2\ne = add p 1e-9\ny = log e\n",
};

static Bench *faded_bench(int index) {
    g_autofree char *text = g_strconcat(GRAPHS[index], "output y\n", NULL);
    Bench *bench = bench_new(text);
    bench_fade_rows(bench, FADED_LENGTH);
    memset(bench_input(bench, 1, 0)->data + 100, 0, 200 * sizeof(float)); /* digital silence */
    return bench;
}

START_TEST(keeps_the_meaning) {
    g_autoptr(Bench) bench = faded_bench(_i / 2);
    g_autoptr(Graph) graph = graph_copy(bench->model->graph);
    g_autoptr(GHashTable) calibration = calibration_new();
    exponents_prepare(graph);
    exponents_share(graph, calibration, _i % 2);
    ck_assert(graph_verify(graph, NULL));
    ck_assert_ptr_null(graph_find(graph, "p"));
    ck_assert_ptr_nonnull(graph_find(graph, "p.mantissa"));

    void *inputs = ((GPtrArray *)bench->runs->pdata[1])->pdata;
    g_autoptr(GPtrArray) before = gpnpu_model_run(bench->model, inputs, NULL);
    g_autoptr(GPtrArray) after = reference_run(graph, inputs, NULL, NULL);
    const GpnpuTensor *expected = before->pdata[0];
    for (int64_t i = gpnpu_shape_elements(&expected->shape); i-- > 0;)
        ck_assert_float_eq_tol(((GpnpuTensor *)after->pdata[0])->data[i], expected->data[i], 1e-4);
}
END_TEST

/* With one scale, 16 bits would leave the quietest rows a single step. */
START_TEST(quiet_rows_stay_accurate) {
    g_autoptr(Bench) bench = faded_bench(_i / 3);
    bench->options.precision = _i % 3 == 2 ? GPNPU_PRECISION_INT8 : GPNPU_PRECISION_HIGH;
    bench->options.unoptimised = _i % 3 == 1;
    bench_quantise(bench);
    ck_assert_int_eq(bench_count_maps(bench, MAP_EXPONENT), 1);
    ck_assert_double_lt(bench_accuracy(bench).worst, _i % 3 == 2 ? 0.4 : 0.02);
}
END_TEST

static Graph *shared_graph(const Bench *bench) {
    Graph *graph = graph_copy(bench->model->graph);
    g_autoptr(GHashTable) calibration = calibration_new();
    exponents_share(graph, calibration, false);
    ck_assert(graph_verify(graph, NULL));
    return graph;
}

/* Steps that keep positive values positive and moderate. Each makes `Y` from `A`, and perhaps `B`.
 */
static const char *const STEPS[] = {
    "Y = matmul A w\n",
    "Ys = matmul A w2 squares=2\nY = sqrt Ys\n",
    "Ys = mul A A\nYm = matmul Ys w bias=0.01\nY = sqrt Ym\n",
    "Ye = add A 0.001\nYl = log Ye\nY = sigmoid Yl\n",
    "Ys = add A B\nY = mul Ys 0.5\n",
    "Y = max A B\n",
    "Y = transpose A order=0,2,1\n",
    "Yc = concat A B\nY = matmul Yc w8\n",
};

static char *random_tangle(guint32 seed) {
    enum { STEP_COUNT = 16, REACH = 4 };
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    GString *text = g_string_new("t0: 1x4x4 = input range=0.01,1\n"
                                 "w: 1x4x4 = constant random(0,0.5)\n"
                                 "w2: 1x8x4 = constant random(0,0.4)\n"
                                 "w8: 1x4x8 = constant random(0,0.3)\n");
    for (int i = 1; i <= STEP_COUNT; i++) {
        g_string_append(text, STEPS[g_rand_int_range(random, 0, G_N_ELEMENTS(STEPS))]);
        static const char *const ROLES[] = {"Y", "A", "B"};
        for (size_t role = 0; role < G_N_ELEMENTS(ROLES); role++) {
            g_autofree char *name =
                g_strdup_printf("t%d", role ? g_rand_int_range(random, MAX(i - REACH, 0), i) : i);
            g_string_replace(text, ROLES[role], name, 0);
        }
        if (i > STEP_COUNT - REACH)
            g_string_append_printf(text, "output t%d\n", i);
    }
    return g_string_free(text, false);
}

START_TEST(tangled_families_keep_the_meaning) {
    for (guint32 seed = 0; seed < 300; seed++) {
        g_autofree char *text = random_tangle(seed);
        g_autoptr(Bench) bench = bench_new(text);
        bench_fade_rows(bench, 4);
        g_autoptr(Graph) graph = shared_graph(bench);
        void *inputs = ((GPtrArray *)bench->runs->pdata[0])->pdata;
        g_autoptr(GPtrArray) before = gpnpu_model_run(bench->model, inputs, NULL);
        g_autoptr(GPtrArray) after = reference_run(graph, inputs, NULL, NULL);
        double worst = 0;
        for (guint output = 0; output < before->len; output++) {
            const GpnpuTensor *expected = before->pdata[output], *actual = after->pdata[output];
            for (int64_t i = gpnpu_shape_elements(&expected->shape); i-- > 0;) {
                double error = fabs((double)actual->data[i] / expected->data[i] - 1);
                worst = error <= worst ? worst : error;
            }
        }
        ck_assert_msg(worst < 1e-4, "an error of %g with the seed %u", worst, seed);
    }
}
END_TEST

/* Every family starts before any ends. */
START_TEST(thousands_of_families_may_overlap) {
    enum { FAMILIES = 3000 };
    g_autoptr(GString) text = g_string_new("x0: 1x4x4 = input\nw: 1x4x4 = constant random\n");
    for (int i = 1; i <= FAMILIES; i++)
        g_string_append_printf(text, "x%d = sin x%d\np%d = matmul x%d w squares=2\n", i, i - 1, i,
                               i);
    for (int i = 1; i <= FAMILIES; i++)
        g_string_append_printf(text, "y%d = sqrt p%d\noutput y%d\n", i, i, i);
    g_autoptr(Bench) bench = bench_new(text->str);
    g_autoptr(Graph) graph = shared_graph(bench);
    int exponents = 0;
    GRAPH_EACH_NODE (node, graph)
        exponents += node_is_map(node, MAP_EXPONENT);
    ck_assert_int_eq(exponents, FAMILIES);
}
END_TEST

/* Each layer doubles the degree, which no shift could undo for long. */
START_TEST(a_family_ends_at_the_fourth_power) {
    g_autoptr(GString) text = g_string_new("p0: 1x4x2 = input\nw: 1x4x2 = constant random\n");
    for (int i = 1; i <= 40; i++)
        g_string_append_printf(text, "p%d = matmul p%d w squares=2\n", i, i - 1);
    g_autoptr(Bench) bench = bench_new(g_string_append(text, "output p40\n")->str);
    g_autoptr(Graph) graph = shared_graph(bench);
    ck_assert_ptr_nonnull(graph_find(graph, "p2.mantissa"));
    ck_assert_ptr_nonnull(graph_find(graph, "p2"));
}
END_TEST

START_TEST(rows_that_are_alike_get_none) {
    g_autoptr(Bench) bench = bench_new(FRAMES POWER "y = sqrt p\noutput y\n");
    bench_quantise(bench);
    ck_assert_int_eq(bench_count_maps(bench, MAP_EXPONENT), 0);
    bench->options.calibration = NULL; /* with no data to say so, they may not be */
    bench_quantise(bench);
    ck_assert_int_eq(bench_count_maps(bench, MAP_EXPONENT), 1);
}
END_TEST

START_TEST(nor_does_a_product_whose_small_results_do_not_count) {
    g_autoptr(Bench) bench =
        bench_new(FRAMES "w: 1x8x32 = constant random\nm = matmul f w\ny = tanh m\noutput y\n");
    bench_fade_rows(bench, FADED_LENGTH);
    bench_quantise(bench);
    ck_assert_int_eq(bench_count_maps(bench, MAP_EXPONENT), 0);
}
END_TEST

START_TEST(a_small_modulus_keeps_its_precision) {
    g_autoptr(Bench) bench = bench_new(
        "x: 16x2 = input\nr = slice x start=0 count=1\ni = slice x start=1 count=1\n" MODULUS
        "e = add p 1e-12\nm = sqrt e\ny = log m\noutput y\n");
    bench_fade_rows(bench, 2);
    memset(bench_input(bench, 1, 0)->data, 0, 2 * sizeof(float));
    bench_quantise(bench);
    ck_assert_double_lt(bench_accuracy(bench).worst, 0.1);
}
END_TEST

Suite *exponent_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("exponent", &tests);
    tcase_add_loop_test(tests, keeps_the_meaning, 0, 2 * G_N_ELEMENTS(GRAPHS));
    tcase_add_loop_test(tests, quiet_rows_stay_accurate, 0,
                        3 * (G_N_ELEMENTS(GRAPHS) - TWO_FAMILY_GRAPHS));
    tcase_add_test(tests, tangled_families_keep_the_meaning);
    tcase_add_test(tests, thousands_of_families_may_overlap);
    tcase_add_test(tests, a_family_ends_at_the_fourth_power);
    tcase_add_test(tests, rows_that_are_alike_get_none);
    tcase_add_test(tests, nor_does_a_product_whose_small_results_do_not_count);
    tcase_add_test(tests, a_small_modulus_keeps_its_precision);
    return suite;
}
