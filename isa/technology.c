/* Area and energy. Logic is counted in gates, and each memory is looked up by its size. */
#include "isa/technology.h"

#include "isa/encode.h"

#include <math.h>

/* Each figure grows about as a power of the size, so the two nearest sizes give that power. */
static double sram_figure(const SramTable *table, int bytes, int figure) {
    const Sram *low = table->sizes;
    while (low + 2 < table->sizes + table->count && low[1].figures[SRAM_BYTES] < bytes)
        low++;
    const Sram *high = low + 1;
    double power = log(high->figures[figure] / low->figures[figure]) /
                   log(high->figures[SRAM_BYTES] / low->figures[SRAM_BYTES]);
    return low->figures[figure] * pow(bytes / low->figures[SRAM_BYTES], power);
}

/* These two are of one core. */
static double array_gates(const GpnpuTechnology *technology, const GpnpuMachine *machine) {
    return gpnpu_machine_pes(machine) *
           (technology->pe_gates + machine->macs_per_pe * technology->mac_gates);
}

static double control_gates(const GpnpuTechnology *technology, const GpnpuMachine *machine) {
    return technology->control_gates + machine->pe_rows * technology->row_gates;
}

GpnpuArea gpnpu_technology_area(const GpnpuTechnology *technology, const GpnpuMachine *machine) {
    int cores = gpnpu_machine_cores(machine);
    double gate_mm2 = technology->nand2_um2 * 1e-6 / technology->cell_density;
    GpnpuArea area = {
        .array_mm2 = cores * array_gates(technology, machine) * gate_mm2,
        .control_mm2 = cores * control_gates(technology, machine) * gate_mm2,
        .lrm_mm2 = cores * gpnpu_machine_pes(machine) *
                   sram_figure(&technology->lrm, machine->lrm_size, SRAM_AREA_MM2),
        .ocm_mm2 = cores * sram_figure(&technology->ocm, machine->ocm_size, SRAM_AREA_MM2),
        .icache_mm2 = cores * sram_figure(&technology->icache, machine->icache_size, SRAM_AREA_MM2),
    };
    area.total_mm2 =
        area.array_mm2 + area.control_mm2 + area.lrm_mm2 + area.ocm_mm2 + area.icache_mm2;
    return area;
}

static double core_leakage_mw(const GpnpuTechnology *technology, const GpnpuMachine *machine) {
    double gates = array_gates(technology, machine) + control_gates(technology, machine);
    return gates * technology->nand2_leakage_nw * 1e-6 +
           gpnpu_machine_pes(machine) *
               sram_figure(&technology->lrm, machine->lrm_size, SRAM_LEAKAGE_MW) +
           sram_figure(&technology->ocm, machine->ocm_size, SRAM_LEAKAGE_MW) +
           sram_figure(&technology->icache, machine->icache_size, SRAM_LEAKAGE_MW);
}

static double traffic_pj(const SramTable *table, int size, double read_bytes, double write_bytes) {
    return (read_bytes * sram_figure(table, size, SRAM_READ_PJ) +
            write_bytes * sram_figure(table, size, SRAM_WRITE_PJ)) /
           SRAM_ACCESS_BYTES;
}

GpnpuEnergy gpnpu_technology_energy(const GpnpuTechnology *technology, const GpnpuMachine *machine,
                                    const GpnpuActivity *activity) {
    const double uj_per_pj = 1e-6;
    double core_ns = activity->core_cycles / machine->clock_freq_ghz;
    GpnpuEnergy energy = {
        .arithmetic_uj = uj_per_pj * (activity->narrow_products * technology->product_pj +
                                      activity->alu_operations * technology->alu_pj +
                                      activity->multiplier_cycles * technology->multiplier_pj),
        .control_uj = uj_per_pj * traffic_pj(&technology->icache, machine->icache_size,
                                             activity->instructions * ISA_MAX_INSTRUCTION_BYTES, 0),
        .register_uj = uj_per_pj * activity->register_bytes / 4 * technology->register_pj,
        .lrm_uj = uj_per_pj * traffic_pj(&technology->lrm, machine->lrm_size,
                                         activity->lrm_read_bytes, activity->lrm_write_bytes),
        .ocm_uj = uj_per_pj * traffic_pj(&technology->ocm, machine->ocm_size,
                                         activity->ocm_read_bytes, activity->ocm_write_bytes),
        .external_uj = uj_per_pj * activity->external_bytes * 8 * technology->external_pj_per_bit,
        .leakage_uj = uj_per_pj * core_ns * core_leakage_mw(technology, machine),
    };
    energy.total_uj = energy.arithmetic_uj + energy.control_uj + energy.register_uj +
                      energy.lrm_uj + energy.ocm_uj + energy.external_uj + energy.leakage_uj;
    return energy;
}
