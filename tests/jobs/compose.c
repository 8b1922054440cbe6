/* The composer from C. tests/python tries it on real models, slices and kernels. */
#include "tests/jobs/suites.h"

#include <gpnpu/compose.h>

/* ONNX for c = Sub(a, b), on floats of any shape. */
static const char subtract[] = "\010\010\072\053"
                               "\012\016\012\001a\012\001b\022\001c\042\003Sub"
                               "\132\011\012\001a\022\004\012\002\010\001"
                               "\132\011\012\001b\022\004\012\002\010\001"
                               "\142\003\012\001c\102\002\020\015";
static const GpnpuStage stage = {
    .path = "subtract", .bytes = subtract, .length = sizeof subtract - 1};

START_TEST(stages_join_with_inputs_and_constants) {
    GError *error = NULL;
    g_autoptr(GpnpuComposer) composer = gpnpu_composer_new();
    GpnpuTensor given = {{1, {2}}, .data = (float[]){1, 2}};
    int x = gpnpu_composer_input(composer, "x", &given.shape, &error);
    int ten = gpnpu_composer_constant(composer, &(GpnpuTensor){.data = (float[]){10}}, &error);
    int rest = gpnpu_composer_apply(composer, &stage, (int[]){ten, x}, 2, NULL, &error);
    ck_assert_no_error(error);
    int y = gpnpu_composer_apply(composer, &stage, (int[]){rest, x}, 2, NULL, &error);
    ck_assert(gpnpu_shape_equal(&gpnpu_composer_value(composer, y)->shape, &given.shape));
    ck_assert_ptr_null(gpnpu_composer_value(composer, y + 1));

    g_autoptr(GpnpuModel) model =
        gpnpu_composer_model(composer, "joined", (const char *[]){"y", NULL}, &y, &error);
    ck_assert_no_error(error);
    g_autoptr(GPtrArray) outputs = gpnpu_model_run(model, (GpnpuTensor *[]){&given}, &error);
    ck_assert_mem_eq(((GpnpuTensor *)outputs->pdata[0])->data, ((float[]){8, 6}),
                     2 * sizeof(float));
}
END_TEST

START_TEST(wrong_operands_are_refused) {
    g_autoptr(GpnpuComposer) composer = gpnpu_composer_new();
    g_autoptr(GError) empty = NULL, unknown = NULL, few = NULL;
    ck_assert_int_eq(gpnpu_composer_input(composer, "x", &(GpnpuShape){1, {0}}, &empty), -1);
    ck_assert_contains(empty->message, "x must have");
    int x = gpnpu_composer_input(composer, "x", &(GpnpuShape){0}, NULL);
    ck_assert_int_eq(gpnpu_composer_apply(composer, &stage, (int[]){x, 7}, 2, NULL, &unknown), -1);
    ck_assert_contains(unknown->message, "no value 7");
    ck_assert_int_eq(gpnpu_composer_apply(composer, &stage, &x, 1, NULL, &few), -1);
    ck_assert_contains(few->message, "subtract: it takes 2 inputs");
}
END_TEST

Suite *compose_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("compose", &tests);
    tcase_add_test(tests, stages_join_with_inputs_and_constants);
    tcase_add_test(tests, wrong_operands_are_refused);
    return suite;
}
