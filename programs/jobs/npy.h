/* Reads .npy files of booleans, integers or floats, in any byte order and layout. */
#ifndef GPNPU_JOBS_NPY_H
#define GPNPU_JOBS_NPY_H

#include <gpnpu/jobs.h>

GpnpuTensor *npy_load(const char *path, GError **error);
GpnpuTensor *npy_parse(const uint8_t *bytes, size_t length, GError **error);

#endif
