/* The machine description: every number that the compiler plans for and the simulator counts by.
 * docs/machine.md explains each key. A field has the name of its key. */
#ifndef GPNPU_MACHINE_H
#define GPNPU_MACHINE_H

#include <gpnpu/base.h>

enum { GPNPU_MACHINE_NAME_BYTES = 64, GPNPU_MACHINE_MAX_FILE_BYTES = 1 << 20 };

/* Plain data: copy it by assignment. Change it through gpnpu_machine_set, which checks limits. */
typedef struct {
    char name[GPNPU_MACHINE_NAME_BYTES];

    /* Structure. A program runs only where these are what it was compiled for. */
    int pe_rows, pe_cols, macs_per_pe;
    int lrm_size, ocm_size;      /* bytes, of one PE and of one core */
    int num_cores, num_clusters; /* num_cores in each cluster */

    /* Rates. */
    double clock_freq_ghz;
    int64_t ext_rd_bw, ext_wr_bw;  /* bytes a second, for a cluster */
    int lrm_port_width, bus_width; /* bytes a cycle */
    int array_dma_piece_size, array_dma_piece_cycles;
    int ext_min_run_size;
    int int16_operand_cost; /* each 16-bit operand multiplies a MAC's products by this */

    /* Cycles. */
    int bus_restart_cycles, array_dma_start_cycles, ext_start_cycles, barrier_cycles;
    int alu_latency, multiply_latency, mac_latency, lrm_latency, scalar_access_latency;
    int divide_cycles, branch_cycles;
    int dma_queue_depth;

    int icache_size, icache_ways, icache_line_size, icache_miss_cycles;

    /* Relative energy of moving 32 bits. */
    double energy_register, energy_lrm, energy_ocm, energy_external;

    /* Until its own key is set, each of these widths is max(16, macs_per_pe). */
    bool lrm_port_width_is_set, bus_width_is_set;

    /* 0 for `ideal`, which has no conflicts. Until the key is set, twice pe_rows. */
    int ocm_banks;
    bool ocm_banks_is_set;
    int sine_cycles, log_cycles;
} GpnpuMachine;

/* Every cycle of the machine belongs to exactly one of these. */
typedef enum {
    GPNPU_CATEGORY_COMPUTE,
    GPNPU_CATEGORY_MAC,
    GPNPU_CATEGORY_DATA_ARRAY,
    GPNPU_CATEGORY_DATA_OCM,
    GPNPU_CATEGORY_DATA_EXTERNAL,
    GPNPU_CATEGORY_COUNT
} GpnpuCategory;

/* The qc-n preset. */
GpnpuMachine gpnpu_machine_default(void);

/* Loads a preset by name, or else an INI file by path. */
bool gpnpu_machine_load(GpnpuMachine *machine, const char *preset_or_path, GError **error);
/* Reads INI text. Keys that it leaves out are those of qc-n, or of the preset that its `preset` key
 * names; text that sets no key at all is refused. `origin` names the text in messages. */
bool gpnpu_machine_parse(GpnpuMachine *machine, const char *text, size_t size, const char *origin,
                         GError **error);
/* INI text that parses back to the same machine. The caller frees it. */
char *gpnpu_machine_text(const GpnpuMachine *machine);

/* Sets one key from a value as people type it: "32", "4MB", "8GBps". */
bool gpnpu_machine_set(GpnpuMachine *machine, const char *key, const char *value, GError **error);
/* The same for "KEY=VALUE". */
bool gpnpu_machine_assign(GpnpuMachine *machine, const char *assignment, GError **error);
/* Checks every limit, and the rules that tie keys together. Call it after the last change. */
bool gpnpu_machine_check(const GpnpuMachine *machine, GError **error);

/* Whether a program compiled for one machine may run on the other. The error names each structural
 * key that differs. */
bool gpnpu_machine_compatible(const GpnpuMachine *compiled_for, const GpnpuMachine *run_on,
                              GError **error);

/* The keys are numbered from 0, in the manual's order. */
int gpnpu_machine_key_count(void);
/* The key's number, or -1 with an error that suggests the nearest right one. */
int gpnpu_machine_key_find(const char *name, GError **error);
const char *gpnpu_machine_key_name(int key);
/* In bytes, bytes a second, cycles or GHz. */
double gpnpu_machine_value(const GpnpuMachine *machine, int key);
/* As people type it. The caller frees it. */
char *gpnpu_machine_value_text(const GpnpuMachine *machine, int key);

/* Of one core. */
static inline int gpnpu_machine_pes(const GpnpuMachine *machine) {
    return machine->pe_rows * machine->pe_cols;
}

/* Of all clusters. Core c belongs to cluster c / num_cores. */
static inline int gpnpu_machine_cores(const GpnpuMachine *machine) {
    return machine->num_cores * machine->num_clusters;
}

#endif
