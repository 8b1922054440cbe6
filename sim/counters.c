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

GpnpuEnergy gpnpu_counters_energy(const GpnpuCounters *counters, const GpnpuTechnology *technology,
                                  const GpnpuMachine *machine) {
    int64_t array_operations = counters->mix[GPNPU_MIX_ALU] + counters->mix[GPNPU_MIX_NEIGHBOUR];
    GpnpuActivity activity = {
        .core_cycles = (double)gpnpu_counters_total_cycles(counters),
        .instructions = (double)counters->instructions,
        .narrow_products = (double)counters->narrow_products,
        .alu_operations = (double)array_operations * gpnpu_machine_pes(machine) +
                          (double)counters->mix[GPNPU_MIX_SCALAR],
        .multiplier_cycles = (double)counters->multiplier_cycles,
        .register_bytes = (double)counters->register_bytes,
        .lrm_read_bytes = (double)counters->lrm_read_bytes,
        .lrm_write_bytes = (double)counters->lrm_write_bytes,
        .ocm_read_bytes = (double)counters->ocm_read_bytes,
        .ocm_write_bytes = (double)counters->ocm_write_bytes,
        .external_bytes = (double)(counters->external_read_bytes + counters->external_write_bytes +
                                   counters->fetch_bytes),
    };
    return gpnpu_technology_energy(technology, machine, &activity);
}
