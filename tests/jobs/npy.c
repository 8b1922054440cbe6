/* .npy files that NumPy would not write. Those that it does are in tests/cli/test_inputs.py. */
#include "programs/jobs/npy.h"
#include "tests/jobs/suites.h"

#include <math.h>

static GpnpuTensor *parse(const char *header, const void *data, size_t length, GError **error) {
    g_autoptr(GString) file = g_string_new_len("\x93NUMPY\x01\0\0\0", 10);
    file->str[8] = (char)strlen(header);
    g_string_append(file, header);
    g_string_append_len(file, data, (gssize)length);
    return npy_parse((const uint8_t *)file->str, file->len, error);
}

START_TEST(the_ends_of_half_precision) {
    GError *error = NULL;
    g_autoptr(GpnpuTensor) tensor =
        parse("{\"shape\": (4L,), \"fortran_order\": False, \"descr\": \">f2\"}",
              "\x00\x01\xfb\xff\x7c\x00\x7e\x00", 8, &error);
    ck_assert_no_error(error);
    ck_assert_float_eq(tensor->data[0], 0x1p-24F);
    ck_assert_float_eq(tensor->data[1], -65504);
    ck_assert(isinf(tensor->data[2]) && isnan(tensor->data[3]));
}
END_TEST

static const struct {
    const char *type, *shape, *cause;
} malformed[] = {
    {"'<f4'", "(2,)", "need 8"},
    {"'<f4'", "(0,)", "need 0"},
    {"'<f4'", "(-1,)", "malformed"},
    {"'<f4'", "(0, 65536, 65536)", "limit"},
    {"'<f4'", "(99999999999999999999999,)", "limit"},
    {"'<f4'", "(1,1,1,1,1,1,1,1,1,1,1)", "limit"},
    {"'<U1'", "()", "<U1"},
    {"[('a', '<f4')]", "()", "not booleans"},
};

START_TEST(a_malformed_header_is_refused) {
    g_autofree char *header = g_strdup_printf("{'descr': %s, 'fortran_order': False, 'shape': %s}",
                                              malformed[_i].type, malformed[_i].shape);
    g_autoptr(GError) error = NULL;
    ck_assert_ptr_null(parse(header, "1234", 4, &error));
    ck_assert_contains(error->message, malformed[_i].cause);
}
END_TEST

START_TEST(a_saved_tensor_reads_back_and_no_part_of_it_does) {
    g_autoptr(GpnpuTensor) tensor = gpnpu_tensor_new(&(GpnpuShape){.rank = _i, .extents = {2, 3}});
    tensor->data[gpnpu_shape_elements(&tensor->shape) - 1] = -1.5F;
    g_autofree char *path = support_scratch_file("x.npy", "", 0);
    ck_assert(gpnpu_npy_save(tensor, path, NULL));
    g_autoptr(GBytes) file = gpnpu_file_load(path, 1000, NULL);
    size_t length = 0;
    const uint8_t *bytes = g_bytes_get_data(file, &length);
    g_autoptr(GpnpuTensor) again = npy_parse(bytes, length, NULL);
    ck_assert(gpnpu_shape_equal(&again->shape, &tensor->shape));
    ck_assert_mem_eq(again->data, tensor->data,
                     gpnpu_shape_elements(&again->shape) * sizeof(float));
    while (length-- > 0) {
        g_autofree uint8_t *part = g_memdup2(bytes, length);
        ck_assert_ptr_null(npy_parse(part, length, NULL));
    }
}
END_TEST

Suite *npy_suite(void) {
    TCase *tests = NULL;
    Suite *suite = support_suite("npy", &tests);
    tcase_add_test(tests, the_ends_of_half_precision);
    tcase_add_loop_test(tests, a_malformed_header_is_refused, 0, G_N_ELEMENTS(malformed));
    tcase_add_loop_test(tests, a_saved_tensor_reads_back_and_no_part_of_it_does, 0, 3);
    return suite;
}
