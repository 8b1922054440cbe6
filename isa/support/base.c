/* Errors, host tensors and number formats: see <gpnpu/base.h>. */
#include <gpnpu/base.h>

#include <inttypes.h>
#include <math.h>

GQuark gpnpu_error_quark(void) {
    return g_quark_from_static_string("gpnpu-error");
}

bool gpnpu_fail(GError **error, GpnpuErrorCode code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(GPNPU_ERROR, (int)code, format, arguments));
    va_end(arguments);
    return false;
}

bool gpnpu_observer_progress(const GpnpuObserver *observer, const char *stage, int64_t done,
                             int64_t total, GError **error) {
    if (!observer || !observer->progress || observer->progress(observer->user, stage, done, total))
        return true;
    return gpnpu_fail(error, GPNPU_ERROR_CANCELLED, "cancelled");
}

void gpnpu_observer_warn(const GpnpuObserver *observer, const char *format, ...) {
    if (!observer || !observer->warning)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    observer->warning(observer->user, message);
}

int64_t gpnpu_shape_elements(const GpnpuShape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        elements *= shape->extents[axis];
    return elements;
}

bool gpnpu_shape_equal(const GpnpuShape *first, const GpnpuShape *second) {
    return first->rank == second->rank &&
           memcmp(first->extents, second->extents, (size_t)first->rank * sizeof(int64_t)) == 0;
}

char *gpnpu_shape_text(const GpnpuShape *shape) {
    GString *text = g_string_new(shape->rank ? "" : "scalar");
    for (int axis = 0; axis < shape->rank; axis++)
        g_string_append_printf(text, "%s%" PRId64, axis ? "x" : "", shape->extents[axis]);
    return g_string_free(text, FALSE);
}

GpnpuTensor *gpnpu_tensor_new(const GpnpuShape *shape) {
    GpnpuTensor *tensor = g_new0(GpnpuTensor, 1);
    tensor->shape = *shape;
    tensor->data = g_new0(float, (size_t)MAX(gpnpu_shape_elements(shape), 1));
    return tensor;
}

GpnpuTensor *gpnpu_tensor_new_integers(const GpnpuShape *shape) {
    GpnpuTensor *tensor = gpnpu_tensor_new(shape);
    tensor->integers = g_new0(int32_t, (size_t)MAX(gpnpu_shape_elements(shape), 1));
    return tensor;
}

GpnpuTensor *gpnpu_tensor_resized(const GpnpuTensor *tensor, const GpnpuShape *shape) {
    GpnpuTensor *result = (tensor->integers ? gpnpu_tensor_new_integers : gpnpu_tensor_new)(shape);
    for (int64_t index = gpnpu_shape_elements(shape); index-- > 0;) {
        int64_t rest = index, source = 0, stride = 1;
        bool inside = true;
        for (int axis = shape->rank; axis-- > 0;) {
            int64_t place = rest % shape->extents[axis];
            inside &= place < tensor->shape.extents[axis];
            source += place * stride;
            stride *= tensor->shape.extents[axis];
            rest /= shape->extents[axis];
        }
        if (inside)
            gpnpu_tensor_set(result, index, gpnpu_tensor_get(tensor, source));
    }
    return result;
}

void gpnpu_tensor_free(GpnpuTensor *tensor) {
    if (!tensor)
        return;
    g_free(tensor->data);
    g_free(tensor->integers);
    g_free(tensor);
}

static const struct {
    const char *name;
    int32_t low, high;
} types[] = {
    [GPNPU_I8] = {"i8", INT8_MIN, INT8_MAX},     [GPNPU_U8] = {"u8", 0, UINT8_MAX},
    [GPNPU_I16] = {"i16", INT16_MIN, INT16_MAX}, [GPNPU_U16] = {"u16", 0, UINT16_MAX},
    [GPNPU_I32] = {"i32", INT32_MIN, INT32_MAX},
};

const char *gpnpu_type_name(GpnpuType type) {
    return types[type].name;
}

GpnpuFormat gpnpu_format_plain(GpnpuType type, double scale) {
    return (GpnpuFormat){
        .type = type, .scale = scale, .low = types[type].low, .high = types[type].high};
}

int32_t gpnpu_format_encode(const GpnpuFormat *format, double value) {
    double stored = rint(value / format->scale) + format->zero_point;
    /* Written so that a NaN takes the low end instead of an undefined conversion. */
    return stored > format->low ? (int32_t)MIN(stored, format->high) : format->low;
}

double gpnpu_format_decode(const GpnpuFormat *format, int32_t stored) {
    return format->scale * ((double)stored - format->zero_point);
}
