/* Jobs on inputs in memory, as a program that embeds the library gives them. */
#include "tests/jobs/suites.h"

#include <math.h>

enum { RUNS = 24, WIDTH = 8 };

static const char model_text[] = "x: 1x8 = input\ny = neg x\noutput y\n";

/* Input n is full of n / RUNS. */
static GPtrArray *make_inputs(void) {
    GPtrArray *inputs = gpnpu_inputs_list(NULL);
    for (int run = 0; run < RUNS; run++) {
        GpnpuTensor *tensor = gpnpu_tensor_new(&(GpnpuShape){1, {WIDTH}});
        for (int index = 0; index < WIDTH; index++)
            tensor->data[index] = (float)run / RUNS;
        g_autoptr(GPtrArray) tensors =
            g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
        g_ptr_array_add(tensors, tensor);
        g_ptr_array_add(inputs, gpnpu_input_new("in memory", tensors));
    }
    return inputs;
}

static GpnpuProgram *compile(const GpnpuModelSource *source) {
    GError *error = NULL;
    g_autoptr(GPtrArray) calibration = NULL;
    g_autoptr(GpnpuModel) model = gpnpu_source_load(source, &calibration, &error);
    ck_assert_no_error(error);
    GpnpuCompileOptions options = {.calibration = calibration};
    g_autoptr(GpnpuQuantised) quantised = gpnpu_quantise(model, &options, &error);
    ck_assert_no_error(error);
    GpnpuMachine machine = gpnpu_machine_default();
    GpnpuProgram *program = gpnpu_source_generate(source, quantised, &machine, &options, &error);
    ck_assert_no_error(error);
    return program;
}

typedef struct {
    GThread *caller;
    int64_t results;
    GString *failures;
} Tally;

static bool check_result(void *user, const GpnpuResult *result, GError **error G_GNUC_UNUSED) {
    Tally *tally = user;
    ck_assert_ptr_eq(g_thread_self(), tally->caller);
    ck_assert_int_eq(result->position, tally->results++);
    if (result->error)
        g_string_append(tally->failures, result->error->message);
    else
        ck_assert_double_eq_tol(result->run->outputs[0]->data[0], -(double)result->position / RUNS,
                                0.01);
    return true;
}

START_TEST(runs_and_validation_report_in_order_on_the_calling_thread) {
    g_autofree char *path = support_scratch_file("model.ir", model_text, -1);
    g_autoptr(GPtrArray) inputs = make_inputs();
    g_autoptr(GpnpuProgram) program =
        compile(&(GpnpuModelSource){.path = path, .calibration = inputs});
    const GpnpuInput *spoilt = inputs->pdata[0];
    ((GpnpuTensor *)spoilt->tensors->pdata[0])->data[3] = NAN;
    g_ptr_array_add(inputs, gpnpu_input_new(path, NULL));

    g_autoptr(GString) failures = g_string_new("");
    Tally tally = {g_thread_self(), 0, failures};
    GpnpuJob job = {.program = program, .threads = 3, .on_result = check_result, .user = &tally};
    ck_assert(gpnpu_job_run(&job, inputs, NULL));
    ck_assert_int_eq(tally.results, RUNS + 1);
    ck_assert_contains(failures->str, "in memory: element 3 of input 'x' is NaN");
    ck_assert_contains(failures->str, "no audio decoder");

    tally.results = 0;
    g_autoptr(GpnpuModel) model = gpnpu_job_load_model(&job, path, inputs, NULL, NULL);
    g_autoptr(GpnpuValidation) validation = gpnpu_job_validate(&job, model, inputs, NULL);
    const GpnpuDeviation *deviation = &g_array_index(validation->outputs, GpnpuDeviation, 0);
    ck_assert_int_eq(deviation->elements, (RUNS - 1L) * WIDTH);
    ck_assert_double_gt(gpnpu_deviation_decibels(deviation), 40);
}
END_TEST

START_TEST(a_sweep_on_threads_records_every_point) {
    g_autofree char *path = support_scratch_file("model.ir", model_text, -1);
    g_autoptr(GPtrArray) inputs = make_inputs();
    g_autoptr(GpnpuProfile) profile = gpnpu_profile_open(NULL, GPNPU_PROFILE_APPEND, NULL);
    GpnpuSweep sweep = {.source = {.path = path, .calibration = inputs},
                        .machine = gpnpu_machine_default(),
                        .axes = (const char *const[]){"pe_rows=4,8,16", "lrm_size=4kB,1", NULL}};
    GError *error = NULL;
    int64_t study = gpnpu_job_sweep(&(GpnpuJob){.threads = 3, .profile = profile}, &sweep, &error);
    ck_assert_no_error(error);
    for (int position = 0; position < 6; position++)
        ck_assert_int_eq(gpnpu_profile_item_state(profile, study, position),
                         position % 2 ? GPNPU_ITEM_FAILED : GPNPU_ITEM_DONE);
}
END_TEST

START_TEST(a_deviation_worked_out_by_hand) {
    GpnpuTensor reference = {{1, {2}}, .data = (float[]){30, 40}},
                simulated = {{1, {2}}, .data = (float[]){33, 36}};
    GpnpuDeviation deviation = {0};
    gpnpu_deviation_add(&deviation, &reference, &reference);
    ck_assert(isinf(gpnpu_deviation_decibels(&deviation)));
    deviation = (GpnpuDeviation){0};
    gpnpu_deviation_add(&deviation, &reference, &simulated);
    ck_assert_double_eq(gpnpu_deviation_mse(&deviation), 12.5);
    ck_assert_double_eq(deviation.worst_error, 4);
    ck_assert_double_eq_tol(gpnpu_deviation_decibels(&deviation), 20, 1e-9);
}
END_TEST

Suite *job_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("job", &tests);
    tcase_add_test(tests, runs_and_validation_report_in_order_on_the_calling_thread);
    tcase_add_test(tests, a_sweep_on_threads_records_every_point);
    tcase_add_test(tests, a_deviation_worked_out_by_hand);
    return suite;
}
