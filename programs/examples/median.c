/* A median filter along the last axis, which ONNX lacks. The node's attribute `width` is odd, and
 * the output is width - 1 shorter than the input. Build it with
 *
 *     cc -shared -fPIC median.c -o median.so $(pkg-config --cflags --libs gpnpu)
 */
#include <gpnpu/kernel.h>

#include <stdlib.h>

enum { MAX_WIDTH = 15 };

static int width_of(const GpnpuCall *call) {
    return (int)CLAMP(gpnpu_call_number(call, "width", 3), 0, MAX_WIDTH + 1);
}

static bool median_shape(const GpnpuCall *call, GpnpuShape *output, GError **error) {
    int width = width_of(call);
    *output = *gpnpu_call_input_shape(call, 0);
    if (width % 2 == 0 || output->rank == 0 || output->extents[output->rank - 1] < width)
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "the width must be odd, at most %d, and fit the last axis", MAX_WIDTH);
    output->extents[output->rank - 1] -= width - 1;
    return true;
}

static int compare_floats(const void *first, const void *second) {
    float difference = *(const float *)first - *(const float *)second;
    return (difference > 0) - (difference < 0);
}

static void median_reference(const GpnpuCall *call, const float *const *inputs, float *output) {
    const GpnpuShape *shape = gpnpu_call_output_shape(call);
    int64_t length = shape->extents[shape->rank - 1];
    int width = width_of(call);
    for (int64_t i = 0; i < gpnpu_shape_elements(shape); i++) {
        float sorted[MAX_WIDTH];
        memcpy(sorted, inputs[0] + i + i / length * (width - 1), (size_t)width * sizeof(float));
        qsort(sorted, (size_t)width, sizeof(float), compare_floats);
        output[i] = sorted[width / 2];
    }
}

/* An insertion sort in registers. What the middle element does not depend on is never emitted. */
static void median_of_window(GpnpuCode *code, const GpnpuBuffer *windows, const void *call) {
    GpnpuValue sorted[MAX_WIDTH] = {0};
    for (int taken = 0; taken < width_of(call); taken++) {
        sorted[taken] = gpnpu_load(code, windows[0], taken);
        for (int i = taken; i > 0; i--) {
            GpnpuValue lesser = gpnpu_min(code, sorted[i - 1], sorted[i]);
            sorted[i] = gpnpu_max(code, sorted[i - 1], sorted[i]);
            sorted[i - 1] = lesser;
        }
    }
    gpnpu_store(code, windows[1], 0, sorted[width_of(call) / 2]);
}

static void median_device(GpnpuCode *code, const GpnpuCall *call) {
    const GpnpuShape *shape = gpnpu_call_output_shape(call);
    int64_t length = shape->extents[shape->rank - 1];
    int width = width_of(call);
    GpnpuWindow in = {gpnpu_array_input(code, 0), .row_step = length + width - 1, .column_step = 1,
                      .length = width};
    GpnpuWindow out = {gpnpu_array_output(code), .row_step = length, .column_step = 1,
                       .written = true};
    gpnpu_for_each(code,
                   &(GpnpuItems){gpnpu_shape_elements(shape) / length, length, .windows = {in, out},
                                 .body = median_of_window, .user = call});
}

static const GpnpuKernel median = {.domain = "example",
                                   .name = "Median",
                                   .input_count = 1,
                                   .input_types = {GPNPU_I16},
                                   .output_type = GPNPU_I16,
                                   .shape = median_shape,
                                   .reference = median_reference,
                                   .device = median_device};

GPNPU_KERNELS(&median);
