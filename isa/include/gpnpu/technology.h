/* What a machine would cost in silicon: its area, and the energy of its work. The figures are
 * rough, and docs/technology.md says how rough. */
#ifndef GPNPU_TECHNOLOGY_H
#define GPNPU_TECHNOLOGY_H

#include <gpnpu/machine.h>

/* A process, with the sizes of our blocks in it. It never changes, so threads may share one. */
typedef struct GpnpuTechnology GpnpuTechnology;

/* Loads a built-in description by name, or else an INI file by path. NULL gives the default. */
GpnpuTechnology *gpnpu_technology_load(const char *name_or_path, GError **error);
void gpnpu_technology_free(GpnpuTechnology *technology);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuTechnology, gpnpu_technology_free)

const char *gpnpu_technology_name(const GpnpuTechnology *technology);
/* INI text that loads as the same description. Equal ones give equal text. The caller frees it. */
char *gpnpu_technology_text(const GpnpuTechnology *technology);

/* In square millimetres, of all cores. */
typedef struct {
    double array_mm2;   /* the PEs, without their LRM */
    double control_mm2; /* the scalar core, the bus and the DMA engines */
    double lrm_mm2, ocm_mm2, icache_mm2;
    double total_mm2;
} GpnpuArea;

GpnpuArea gpnpu_technology_area(const GpnpuTechnology *technology, const GpnpuMachine *machine);

/* The work that takes energy, summed over PEs and cores. Bytes are read and written ones. */
typedef struct {
    double core_cycles, instructions;
    double narrow_products, alu_operations, multiplier_cycles;
    double register_bytes;
    double lrm_read_bytes, lrm_write_bytes, ocm_read_bytes, ocm_write_bytes;
    double external_bytes;
} GpnpuActivity;

/* In microjoules. */
typedef struct {
    double arithmetic_uj;
    double control_uj; /* fetching and issuing instructions */
    double register_uj, lrm_uj, ocm_uj, external_uj;
    double leakage_uj;
    double total_uj;
} GpnpuEnergy;

/* For a run's counters, <gpnpu/sim.h> has gpnpu_counters_energy. */
GpnpuEnergy gpnpu_technology_energy(const GpnpuTechnology *technology, const GpnpuMachine *machine,
                                    const GpnpuActivity *activity);

#endif
