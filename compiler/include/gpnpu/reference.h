/* A quantised model's own meaning, in integers, worked out on the host with no machine. */
#ifndef GPNPU_REFERENCE_H
#define GPNPU_REFERENCE_H

#include <gpnpu/compile.h>

/* The outputs that every program for `quantised` must give, bit for bit,
 * on any machine. Of the options it reads the two switches that move a
 * rounding, fuse-maps and tables. Returns a GpnpuTensor for each output, in an array that owns
 * them. Unless `saturations` is NULL, it is set to a new table of the tensors that saturated: by
 * name, an int64_t that counts their values. */
GPtrArray *gpnpu_quantised_run(const GpnpuQuantised *quantised, const GpnpuCompileOptions *options,
                               const GpnpuTensor *const *inputs, GHashTable **saturations,
                               GError **error);
/* False where the model has a custom kernel. That is the user's own code, so the reference can only
 * round its float meaning, and is then near the device but not equal to it. */
bool gpnpu_quantised_run_is_exact(const GpnpuQuantised *quantised);

#endif
