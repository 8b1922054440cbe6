/* Tensors whose size a user's file decides, and arrays of tensors. */
#ifndef GPNPU_JOBS_TENSORS_H
#define GPNPU_JOBS_TENSORS_H

#include <gpnpu/base.h>

/* Like gpnpu_tensor_new, but fails where the host refuses the memory. The caller adds the file's
 * name to the error. */
GpnpuTensor *tensor_try_new(const GpnpuShape *shape, GError **error);
GpnpuTensor *tensor_try_copy(const GpnpuTensor *tensor, GError **error);

/* An empty array that owns the GpnpuTensors that are put in it. */
GPtrArray *tensor_array_new(void);

#endif
