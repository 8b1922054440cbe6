/* Tensors whose size a user's file decides, and arrays of tensors. */
#ifndef GPNPU_JOBS_TENSORS_H
#define GPNPU_JOBS_TENSORS_H

#include <gpnpu/base.h>

/* Like gpnpu_tensor_new, but fails where the host refuses the memory. The caller adds the file's
 * name to the error. */
GpnpuTensor *tensor_try_new(const GpnpuShape *shape, GError **error);
GpnpuTensor *tensor_try_copy(const GpnpuTensor *tensor, GError **error);

/* Gives the tensor `integers`, all zeros. */
bool tensor_try_add_integers(GpnpuTensor *tensor, GError **error);
/* A tensor of `shape`, with the elements of `tensor` from `first` on. */
GpnpuTensor *tensor_try_slice(const GpnpuTensor *tensor, int64_t first, const GpnpuShape *shape,
                              GError **error);

static inline bool tensor_value_is_int32(double value) {
    return value >= INT32_MIN && value <= INT32_MAX && value == (int32_t)value;
}

/* An empty array that owns the GpnpuTensors that are put in it. */
GPtrArray *tensor_array_new(void);

#endif
