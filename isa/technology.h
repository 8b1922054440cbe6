/* What a technology description holds. A member has the name of its key. */
#ifndef ISA_TECHNOLOGY_H
#define ISA_TECHNOLOGY_H

#include <gpnpu/technology.h>

/* One size of one kind of memory. An access is of 16 bytes. */
enum { SRAM_BYTES, SRAM_READ_PJ, SRAM_WRITE_PJ, SRAM_LEAKAGE_MW, SRAM_AREA_MM2, SRAM_FIGURES };
typedef struct {
    double figures[SRAM_FIGURES];
} Sram;

enum { SRAM_ACCESS_BYTES = 16, SRAM_MAX_SIZES = 32 };

typedef struct {
    int count;
    Sram sizes[SRAM_MAX_SIZES]; /* the smallest first */
} SramTable;

struct GpnpuTechnology {
    char *name;
    double nand2_um2, nand2_leakage_nw, cell_density;
    double pe_gates, mac_gates, row_gates, control_gates;
    double product_pj, alu_pj, multiplier_pj, register_pj, external_pj_per_bit;
    SramTable lrm, ocm, icache;
};

#endif
