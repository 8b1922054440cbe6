/* The names of the counters, and their sums. */
#include <gpnpu/sim.h>

#include "isa/table.h"

_Static_assert((int)ISA_ENGINE_LOAD == GPNPU_DMA_LOAD && (int)ISA_ENGINE_STORE == GPNPU_DMA_STORE &&
                   (int)ISA_ENGINE_READ == GPNPU_DMA_READ &&
                   (int)ISA_ENGINE_WRITE == GPNPU_DMA_WRITE,
               "the counters number the engines as the instructions do");

const char *gpnpu_category_name(GpnpuCategory category) {
    static const char *const names[GPNPU_CATEGORY_COUNT] = {"compute", "mac", "data_array",
                                                            "data_ocm", "data_external"};
    return names[category];
}

const char *gpnpu_stall_name(GpnpuStall stall) {
    static const char *const names[GPNPU_STALL_COUNT] = {
        "result", "branch", "scalar_load", "bus", "array_dma", "external_dma", "fetch", "barrier"};
    return names[stall];
}

const char *gpnpu_dma_engine_name(GpnpuDmaEngine engine) {
    return isa_engine_name((IsaEngine)engine);
}

int64_t gpnpu_counters_total_cycles(const GpnpuCounters *counters) {
    int64_t total = 0;
    for (int category = 0; category < GPNPU_CATEGORY_COUNT; category++)
        total += counters->cycles[category];
    return total;
}
