/* The detector's head as a kernel: asvspoof.Head(recurrent, features, weights, bias) -> logit.
 *
 * It adds the BiLSTMs' output [1, steps, width] to the features that entered them, takes the mean
 * over time, and applies constant weights [1, width] and a constant bias [1]. All of that is
 * linear, so the device weighs each step on a PE of its own, and then sums those few numbers. */
#include <gpnpu/kernel.h>

#include <math.h>

enum { RECURRENT, FEATURES, WEIGHTS, BIAS };

typedef struct {
    int64_t steps, width;
    float bias;
    double step_magnitude;
    GpnpuArray weights;
} Head;

static bool head_shape(const GpnpuCall *call, GpnpuShape *output, GError **error) {
    const GpnpuShape *shape = gpnpu_call_input_shape(call, RECURRENT);
    if (shape->rank != 3 || shape->extents[0] != 1 ||
        !gpnpu_shape_equal(shape, gpnpu_call_input_shape(call, FEATURES)))
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "the first two inputs must both be [1, steps, width]");
    if (!gpnpu_call_constant(call, WEIGHTS) || !gpnpu_call_constant(call, BIAS) ||
        gpnpu_shape_elements(gpnpu_call_input_shape(call, WEIGHTS)) != shape->extents[2])
        return gpnpu_fail(error, GPNPU_ERROR_UNSUPPORTED,
                          "the weights must be [1, width], and they and the bias constant");
    *output = (GpnpuShape){2, {1, 1}};
    return true;
}

static void head_reference(const GpnpuCall *call, const float *const *inputs, float *output) {
    const GpnpuShape *shape = gpnpu_call_input_shape(call, RECURRENT);
    double sum = 0;
    for (int64_t i = 0; i < gpnpu_shape_elements(shape); i++)
        sum +=
            (inputs[RECURRENT][i] + inputs[FEATURES][i]) * inputs[WEIGHTS][i % shape->extents[2]];
    output[0] = (float)(sum / (double)shape->extents[1] + inputs[BIAS][0]);
}

static void weigh_step(GpnpuCode *code, const GpnpuBuffer *windows, const void *user) {
    const Head *head = user;
    GpnpuBuffer weights = gpnpu_buffer_broadcast(code, head->weights);
    GpnpuValue first = gpnpu_dot(code, windows[0], 0, weights, 0, (int)head->width);
    GpnpuValue second = gpnpu_dot(code, windows[1], 0, weights, 0, (int)head->width);
    gpnpu_store(code, windows[2], 0, gpnpu_add(code, first, second));
}

static void average_steps(GpnpuCode *code, const GpnpuBuffer *windows, const void *user) {
    const Head *head = user;
    GpnpuVariable mean = gpnpu_variable(code, head->step_magnitude, gpnpu_number(code, 0));
    gpnpu_loop(code, head->steps);
    GpnpuValue share =
        gpnpu_affine(code, gpnpu_load(code, windows[0], 0), 1 / (double)head->steps, 0);
    gpnpu_set(code, mean, gpnpu_add(code, gpnpu_get(code, mean), share));
    gpnpu_slide(code, windows[0], 1);
    gpnpu_loop_end(code);
    gpnpu_store(code, windows[1], 0, gpnpu_affine(code, gpnpu_get(code, mean), 1, head->bias));
}

static void head_device(GpnpuCode *code, const GpnpuCall *call) {
    const int64_t *extents = gpnpu_call_input_shape(call, RECURRENT)->extents;
    const float *weights = gpnpu_call_constant(call, WEIGHTS);
    Head head = {extents[1], extents[2], .bias = gpnpu_call_constant(call, BIAS)[0]};
    double peak = G_MINFLOAT, total = 0;
    for (int64_t i = 0; i < head.width; i++) {
        peak = fmax(peak, fabsf(weights[i]));
        total += fabsf(weights[i]);
    }
    /* As many steps as leave the sum of 16-bit products within 32 bits, rounding included. */
    double steps = (UINT16_MAX - (double)head.width) * peak / fmax(total, peak);
    head.weights =
        gpnpu_array_constant(code, "weights", gpnpu_format_holding(GPNPU_I16, peak, (int32_t)steps),
                             weights, head.width);

    GpnpuArray recurrent = gpnpu_array_input(code, RECURRENT);
    GpnpuArray features = gpnpu_array_input(code, FEATURES);
    head.step_magnitude =
        total * (gpnpu_array_magnitude(code, recurrent) + gpnpu_array_magnitude(code, features));
    GpnpuArray weighed = gpnpu_array_scratch(
        code, "weighed steps", gpnpu_format_holding(GPNPU_I32, head.step_magnitude, 0), head.steps);
    gpnpu_for_each(code, &(GpnpuItems){
                             .rows = head.steps,
                             .windows = {{recurrent, .row_step = head.width, .length = head.width},
                                         {features, .row_step = head.width, .length = head.width},
                                         {weighed, .row_step = 1, .written = true}},
                             .body = weigh_step,
                             .user = &head,
                         });
    gpnpu_for_each(code, &(GpnpuItems){
                             .windows = {{weighed, .length = head.steps},
                                         {gpnpu_array_output(code), .written = true}},
                             .body = average_steps,
                             .user = &head,
                         });
}

static const GpnpuKernel head_kernel = {
    .domain = "asvspoof",
    .name = "Head",
    .input_count = 4,
    .input_types = {GPNPU_I16, GPNPU_I16},
    .output_type = GPNPU_I32,
    .shape = head_shape,
    .reference = head_reference,
    .device = head_device,
};

GPNPU_KERNELS(&head_kernel);
