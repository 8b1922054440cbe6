/* The public kernel API, through kernels that map [8, 8] to [8, 8]. */
#include "tests/kernels/trial.h"

#include "compiler/kernels/custom.h"

#include <gpnpu/kernel.h>
#include <math.h>

enum { SIDE = 8, ELEMENTS = SIDE * SIDE };

/* The node's attribute `case` tells the callbacks what to do. */
static int case_of(const GpnpuCall *call) {
    return (int)gpnpu_call_number(call, "case", -1);
}

static bool same_shape(const GpnpuCall *call, GpnpuShape *output, GError **error) {
    (void)error;
    *output = *gpnpu_call_input_shape(call, 0);
    return !g_strcmp0(gpnpu_call_text(call, "note"), "kept") && !gpnpu_call_tensor(call, "absent");
}

static GpnpuKernel kernel_of(void (*reference)(const GpnpuCall *, const float *const *, float *),
                             void (*device)(GpnpuCode *, const GpnpuCall *)) {
    return (GpnpuKernel){"test",     "Kernel",  1,    {GPNPU_I16}, GPNPU_I32,
                         same_shape, reference, NULL, device};
}

static Node *bind_kernel(Trial *trial, const GpnpuKernel *kernel, int which, GError **error) {
    g_autoptr(CustomKernels) kernels = custom_kernels_load(NULL, NULL);
    Node *input = trial_input(trial, SHAPE(SIDE, SIDE), GPNPU_I16, 0.1, 3);
    const CustomAttribute attributes[] = {{"case", NULL, {.data = &(float){(float)which}}},
                                          {.name = "note", .text = "kept"}};
    CustomNode node = {"test", "Kernel", "node", 1, 1, 2, &input, attributes};
    Node *output = NULL;
    if (custom_kernels_add(kernels, kernel, error))
        custom_bind(kernels, trial->graph, &node, &output, error);
    return output;
}

static GpnpuItems over_elements(GpnpuCode *code, GpnpuBody *body, const void *user) {
    return (GpnpuItems){
        SIDE,
        SIDE,
        {{gpnpu_array_input(code, 0), .row_step = SIDE, .column_step = 1},
         {gpnpu_array_output(code), .row_step = SIDE, .column_step = 1, .written = true}},
        body,
        user,
        false};
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double softplus(double x) {
    return log1p(exp(x));
}

static double exponent(double x) {
    return logb(x) + 1;
}

static double mixture(double x) {
    return ldexp(exp(x) / fmax(x, 1), x < 2 ? 3 : -1) + fmin(x * x, 2);
}

static double (*const FUNCTIONS[])(double) = {
    fabs, sqrt, log, sin, cos, tanh, sigmoid, softplus, erf, floor, nearbyint, exponent, mixture};

static void function_reference(const GpnpuCall *call, const float *const *inputs, float *output) {
    for (int index = 0; index < ELEMENTS; index++)
        output[index] = (float)FUNCTIONS[case_of(call)](inputs[0][index]);
}

static GpnpuValue device_mixture(GpnpuCode *code, GpnpuValue x) {
    GpnpuValue two = gpnpu_number(code, 2);
    GpnpuValue ratio = gpnpu_divide(code, gpnpu_exp(code, x, INFINITY),
                                    gpnpu_max(code, x, gpnpu_number(code, 1)), INFINITY);
    GpnpuValue power =
        gpnpu_select(code, gpnpu_less(code, x, two), gpnpu_number(code, 3), gpnpu_number(code, -1));
    return gpnpu_add(code, gpnpu_ldexp(code, ratio, power, INFINITY),
                     gpnpu_min(code, gpnpu_multiply(code, x, x, 2), two));
}

static void function_body(GpnpuCode *code, const GpnpuBuffer *windows, const void *call) {
    GpnpuValue x = gpnpu_load(code, windows[0], 0);
    gpnpu_store(code, windows[1], 0,
                case_of(call) > GPNPU_EXPONENT
                    ? device_mixture(code, x)
                    : gpnpu_apply(code, (GpnpuFunction)case_of(call), x));
}

static void function_device(GpnpuCode *code, const GpnpuCall *call) {
    GpnpuItems items = over_elements(code, function_body, call);
    gpnpu_for_each(code, &items);
}

START_TEST(every_function) {
    g_autoptr(Trial) trial = trial_new(1);
    GpnpuKernel kernel = kernel_of(function_reference, function_device);
    trial_check(trial, bind_kernel(trial, &kernel, _i, NULL), 1e-5);
}
END_TEST

static void neighbour_reference(const GpnpuCall *call, const float *const *inputs, float *output) {
    static const int steps[][2] = {{-1, 0}, {1, 0}, {0, 1}, {0, -1}};
    for (int index = 0; index < ELEMENTS; index++) {
        int row = index / SIDE + steps[case_of(call)][0];
        int column = index % SIDE + steps[case_of(call)][1];
        bool inside = row >= 0 && row < SIDE && column >= 0 && column < SIDE;
        output[index] = inside ? inputs[0][row * SIDE + column] + 1 : 0;
    }
}

static void neighbour_body(GpnpuCode *code, const GpnpuBuffer *windows, const void *call) {
    GpnpuValue x = gpnpu_affine(code, gpnpu_load(code, windows[0], 0), 1, 1);
    gpnpu_store(code, windows[1], 0, gpnpu_neighbour(code, (GpnpuDirection)case_of(call), x));
}

static void neighbour_device(GpnpuCode *code, const GpnpuCall *call) {
    GpnpuItems items = over_elements(code, neighbour_body, call);
    items.on_grid = gpnpu_code_machine(code)->pe_cols == SIDE;
    gpnpu_for_each(code, &items);
}

static GpnpuFormat eighths(const GpnpuCall *call, double low, double high) {
    (void)call;
    ck_assert(low == 0 && high > 3);
    return gpnpu_format_plain(GPNPU_U8, 0.125);
}

START_TEST(neighbours_and_a_format_of_its_own) {
    g_autoptr(Trial) trial = trial_new(1);
    GpnpuKernel kernel = kernel_of(neighbour_reference, neighbour_device);
    kernel.format = eighths;
    Node *node = bind_kernel(trial, &kernel, _i, NULL);
    trial_prepare(trial, node);
    GpnpuMachine machine = gpnpu_machine_default();
    trial_check_on(trial, &machine, 1e-6);
    ck_assert_double_eq(node->format.scale, 0.125);
}
END_TEST

/* Element (r, c) is the sum, over three gains, of the gain times row r's running total up to c,
 * less the element of the row that the first one points to. */
static const float GAINS[] = {1, -2, 4};

static void scan_reference(const GpnpuCall *call, const float *const *inputs, float *output) {
    (void)call;
    for (int index = 0; index < ELEMENTS; index++) {
        const float *row = inputs[0] + (ptrdiff_t)(index / SIDE) * SIDE;
        float total = 0;
        for (int column = 0; column <= index % SIDE; column++)
            total += row[column];
        output[index] = 3 * total - row[MIN(lroundf(3 * row[0]), SIDE - 1)];
    }
}

static void scan_body(GpnpuCode *code, const GpnpuBuffer *windows, const void *user) {
    GpnpuBuffer gains = gpnpu_buffer_broadcast(code, *(const GpnpuArray *)user);
    GpnpuValue chosen =
        gpnpu_look_up(code, windows[0], gpnpu_affine(code, gpnpu_load(code, windows[0], 0), 3, 0));
    GpnpuVariable total = gpnpu_variable(code, 300, gpnpu_affine(code, chosen, -1, 0));
    gpnpu_loop(code, SIDE);
    gpnpu_loop(code, G_N_ELEMENTS(GAINS));
    GpnpuValue term =
        gpnpu_multiply(code, gpnpu_load(code, windows[0], 0), gpnpu_load(code, gains, 0), INFINITY);
    gpnpu_set(code, total, gpnpu_add(code, gpnpu_get(code, total), term));
    gpnpu_slide(code, gains, 1);
    gpnpu_loop_end(code);
    gpnpu_store(code, windows[1], 0, gpnpu_get(code, total));
    gpnpu_slide(code, windows[0], 1);
    gpnpu_slide(code, windows[1], 1);
    gpnpu_loop_end(code);
}

static GpnpuItems over_rows(GpnpuCode *code, GpnpuBody *body, const void *user) {
    GpnpuItems items = over_elements(code, body, user);
    items.columns = 1;
    items.windows[0].length = items.windows[1].length = SIDE;
    return items;
}

static void scan_device(GpnpuCode *code, const GpnpuCall *call) {
    (void)call;
    GpnpuArray gains =
        gpnpu_array_constant(code, "gains", gpnpu_format_plain(GPNPU_I8, 1), GAINS, 3);
    GpnpuItems items = over_rows(code, scan_body, &gains);
    gpnpu_for_each(code, &items);
}

START_TEST(loops_variables_broadcasts_and_lookups) {
    g_autoptr(Trial) trial = trial_new(1);
    GpnpuKernel kernel = kernel_of(scan_reference, scan_device);
    trial_check(trial, bind_kernel(trial, &kernel, 0, NULL), 1e-5);
}
END_TEST

/* A mistake's message, in the order of the cases below. */
static const char *const MISTAKES[] = {
    "buffer 'history' of 8000 bytes overflows the LRM",
    "index 8 is outside buffer 'input 0' of 8 elements",
    "index -1 is outside buffer 'input 0'",
    "the window of 'input 0' is not a written one",
    "does not store all of its window of 'output'",
    "lacks its gpnpu_loop_end",
    "has no loop to end",
    "a value that is not of this body",
    "the dot product of 'input 0' and 'input 0' can overflow",
    "the MACs cannot take buffer 'output'",
    "buffer 'input 0' is not a broadcast",
    "buffer 'input 0' is a broadcast",
    "on_grid",
    "can slide only in a loop",
    "'late' belongs outside a body",
    "buffer 'inner' belongs outside loops",
    "a limit must be above 0",
    "is not finite",
    "more values at once than the 32 registers",
    "the windows of 'input 0' cover elements 1 to 64, but it has 64",
    "the windows written to 'output' overlap",
    "'input 0' cannot be written",
    "both reads and writes a part of 'output'",
    "has no written window",
    "it has no input 3",
    "belong inside the body",
    "'flat' has no valid format",
    "an array that it has not made",
    "it reads buffer 'output' before it stores anything there",
    "it reads buffer 'fresh' before it stores anything there",
    "an array or buffer has no name",
};

static void keep_too_much(GpnpuCode *code, const GpnpuBuffer *windows) {
    GpnpuValue values[40];
    values[0] = gpnpu_load(code, windows[0], 0);
    for (int index = 1; index < 40; index++)
        values[index] = gpnpu_apply(code, GPNPU_SIN, values[index - 1]);
    for (int index = 39; index >= 0; index--)
        gpnpu_store(code, windows[1], index % SIDE, values[index]);
}

static void mistaken_body(GpnpuCode *code, const GpnpuBuffer *windows, const void *call) {
    GpnpuFormat format = gpnpu_format_plain(GPNPU_I16, 1);
    GpnpuBuffer everywhere = gpnpu_buffer_broadcast(code, gpnpu_array_input(code, 0));
    GpnpuValue x = gpnpu_load(code, windows[0], 0);
    switch (case_of(call)) {
    case 0: gpnpu_buffer_local(code, "history", format, 4000); break;
    case 1: gpnpu_load(code, windows[0], SIDE); break;
    case 2:
        gpnpu_loop(code, 3);
        gpnpu_load(code, windows[0], 1);
        gpnpu_slide(code, windows[0], -1);
        gpnpu_loop_end(code);
        break;
    case 3: gpnpu_store(code, windows[0], 0, x); break;
    case 4: return;
    case 5: gpnpu_loop(code, 2); break;
    case 6: gpnpu_loop_end(code); break;
    case 7: gpnpu_add(code, x, (GpnpuValue){0}); break;
    case 8: gpnpu_dot(code, windows[0], 0, everywhere, 0, SIDE); break;
    case 9: gpnpu_dot(code, windows[1], 0, everywhere, 0, 1); break;
    case 10: gpnpu_dot(code, windows[0], 0, windows[0], 0, 1); break;
    case 11: gpnpu_store(code, everywhere, 0, x); break;
    case 12: gpnpu_neighbour(code, GPNPU_EAST, x); break;
    case 13: gpnpu_slide(code, windows[0], 1); break;
    case 14: gpnpu_array_scratch(code, "late", format, 4); break;
    case 15:
        gpnpu_loop(code, 2);
        gpnpu_buffer_local(code, "inner", format, 4);
        break;
    case 16: gpnpu_exp(code, x, 0); break;
    case 17: gpnpu_number(code, NAN); break;
    case 18: keep_too_much(code, windows); break;
    case 28: x = gpnpu_add(code, x, gpnpu_load(code, windows[1], 0)); break;
    case 29: x = gpnpu_look_up(code, gpnpu_buffer_local(code, "fresh", format, 4), x); break;
    case 30: gpnpu_buffer_local(code, NULL, format, 4); break;
    default: break;
    }
    for (int index = 0; index < SIDE; index++)
        gpnpu_store(code, windows[1], index, x);
}

static void mistaken_device(GpnpuCode *code, const GpnpuCall *call) {
    GpnpuItems items = over_rows(code, mistaken_body, call);
    switch (case_of(call)) {
    case 19: items.windows[0].first = 1; break;
    case 20: items.windows[1].row_step = SIDE - 1; break;
    case 21: items.windows[0].written = true; break;
    case 22: items.windows[0].array = gpnpu_array_output(code); break;
    case 23: items.windows[1].written = false; break;
    case 24: gpnpu_array_input(code, 3); break;
    case 25: gpnpu_get(code, (GpnpuVariable){1}); break;
    case 26: gpnpu_array_scratch(code, "flat", gpnpu_format_plain(GPNPU_I8, 0), 4); break;
    case 27: items.windows[0].array.id = 99; break;
    default: break;
    }
    gpnpu_for_each(code, &items);
}

START_TEST(a_mistake_names_the_kernel_and_the_buffer) {
    g_autoptr(Trial) trial = trial_new(1);
    GpnpuKernel kernel = kernel_of(scan_reference, mistaken_device);
    trial_prepare(trial, bind_kernel(trial, &kernel, _i, NULL));
    GpnpuMachine machine = gpnpu_machine_default();
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(trial_run(trial, &machine, &error));
    ck_assert_contains(error->message, "kernel test.Kernel: ");
    ck_assert_contains(error->message, MISTAKES[_i]);
}
END_TEST

static bool empty_shape(const GpnpuCall *call, GpnpuShape *output, GError **error) {
    (void)call;
    (void)error;
    *output = (GpnpuShape){2, {-4, -4}};
    return true;
}

START_TEST(a_kernel_that_does_not_suit_is_refused) {
    static const char *const messages[] = {
        "lacks its domain",    "lacks one of the callbacks",          "has 9 inputs",
        "unknown type",        "no kernel is loaded for test.Kernel", "has 2 inputs and 1 output",
        "its output must have"};
    g_autoptr(Trial) trial = trial_new(1);
    GpnpuKernel kernel = kernel_of(scan_reference, scan_device);
    switch (_i) {
    case 0: kernel.domain = NULL; break;
    case 1: kernel.reference = NULL; break;
    case 2: kernel.input_count = 9; break;
    case 3: kernel.output_type = GPNPU_I32 + 1; break;
    case 4: kernel.name = "Other"; break;
    case 5: kernel.input_count = 2; break;
    default: kernel.shape = empty_shape;
    }
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(bind_kernel(trial, &kernel, 0, &error));
    ck_assert_contains(error->message, messages[_i]);
}
END_TEST

Suite *custom_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("custom", &tests);
    tcase_add_loop_test(tests, every_function, 0, G_N_ELEMENTS(FUNCTIONS));
    tcase_add_loop_test(tests, neighbours_and_a_format_of_its_own, 0, 4);
    tcase_add_test(tests, loops_variables_broadcasts_and_lookups);
    tcase_add_loop_test(tests, a_mistake_names_the_kernel_and_the_buffer, 0,
                        G_N_ELEMENTS(MISTAKES));
    tcase_add_loop_test(tests, a_kernel_that_does_not_suit_is_refused, 0, 7);
    return suite;
}
