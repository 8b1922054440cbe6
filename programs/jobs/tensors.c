/* GLib ends the process when memory runs out. An input may be half a gigabyte, so its memory is
 * asked for in a way that can fail: that input is then reported, and the others still run. */
#include "programs/jobs/tensors.h"

GpnpuTensor *tensor_try_new(const GpnpuShape *shape, GError **error) {
    size_t bytes = (size_t)MAX(gpnpu_shape_elements(shape), 1) * sizeof(float);
    float *data = g_try_malloc0(bytes);
    if (data)
        return g_memdup2(&(GpnpuTensor){*shape, .data = data}, sizeof(GpnpuTensor));
    gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
               "not enough memory: this host cannot provide %.0f MB for its values",
               (double)bytes / (1 << 20));
    return NULL;
}

GpnpuTensor *tensor_try_copy(const GpnpuTensor *tensor, GError **error) {
    GpnpuTensor *copy = tensor_try_new(&tensor->shape, error);
    if (copy)
        memcpy(copy->data, tensor->data,
               (size_t)gpnpu_shape_elements(&copy->shape) * sizeof(float));
    return copy;
}

GPtrArray *tensor_array_new(void) {
    return g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
}
