/* GLib ends the process when memory runs out. An input may be half a gigabyte, so its memory is
 * asked for in a way that can fail: that input is then reported, and the others still run. */
#include "programs/jobs/tensors.h"

static void *try_allocate(const GpnpuShape *shape, size_t element_bytes, GError **error) {
    size_t bytes = (size_t)MAX(gpnpu_shape_elements(shape), 1) * element_bytes;
    void *memory = g_try_malloc0(bytes);
    if (!memory)
        gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                   "not enough memory: this host cannot provide %.0f MB for its values",
                   (double)bytes / (1 << 20));
    return memory;
}

GpnpuTensor *tensor_try_new(const GpnpuShape *shape, GError **error) {
    float *data = try_allocate(shape, sizeof(float), error);
    return data ? g_memdup2(&(GpnpuTensor){*shape, .data = data}, sizeof(GpnpuTensor)) : NULL;
}

bool tensor_try_add_integers(GpnpuTensor *tensor, GError **error) {
    tensor->integers = try_allocate(&tensor->shape, sizeof(int32_t), error);
    return tensor->integers != NULL;
}

GpnpuTensor *tensor_try_slice(const GpnpuTensor *tensor, int64_t first, const GpnpuShape *shape,
                              GError **error) {
    g_autoptr(GpnpuTensor) slice = tensor_try_new(shape, error);
    if (!slice || (tensor->integers && !tensor_try_add_integers(slice, error)))
        return NULL;
    size_t elements = (size_t)gpnpu_shape_elements(shape);
    memcpy(slice->data, tensor->data + first, elements * sizeof(float));
    if (tensor->integers)
        memcpy(slice->integers, tensor->integers + first, elements * sizeof(int32_t));
    return g_steal_pointer(&slice);
}

GpnpuTensor *tensor_try_copy(const GpnpuTensor *tensor, GError **error) {
    return tensor_try_slice(tensor, 0, &tensor->shape, error);
}

GPtrArray *tensor_array_new(void) {
    return g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
}
