/* Which back ends this host can run, and their names. */
#include "sim/lanes/lanes.h"

static const char *const names[GPNPU_BACKEND_COUNT] = {"best", "plain", "avx2", "avx512-vnni"};

const char *gpnpu_backend_name(GpnpuBackend backend) {
    return names[backend];
}

bool gpnpu_backend_parse(const char *name, GpnpuBackend *backend, GError **error) {
    for (int i = 0; i < GPNPU_BACKEND_COUNT; i++)
        if (g_ascii_strcasecmp(name, names[i]) == 0) {
            *backend = (GpnpuBackend)i;
            return true;
        }
    return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                      "no back end is called '%s': choose best, plain, avx2 or avx512-vnni", name);
}

static const Backend *find(GpnpuBackend backend) {
#ifdef LANES_X86
    if (backend == GPNPU_BACKEND_AVX2 && __builtin_cpu_supports("avx2"))
        return &lanes_avx2;
    if (backend == GPNPU_BACKEND_AVX512_VNNI && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512vnni"))
        return &lanes_avx512_vnni;
#endif
    return backend == GPNPU_BACKEND_PLAIN ? &lanes_plain : NULL;
}

GpnpuBackend gpnpu_backend_best(void) {
    GpnpuBackend backend = GPNPU_BACKEND_AVX512_VNNI;
    while (!find(backend))
        backend--;
    return backend;
}

const Backend *lanes_backend(GpnpuBackend backend) {
    return find(backend == GPNPU_BACKEND_BEST ? gpnpu_backend_best() : backend);
}

bool gpnpu_backend_available(GpnpuBackend backend) {
    return lanes_backend(backend) != NULL;
}
