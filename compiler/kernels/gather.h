/* The bodies of a gather.
 *
 * Where the table is in LRM, each PE looks up its own indices. Otherwise the array turns the
 * indices into byte offsets, and the control core goes through them. Those addresses depend on the
 * data, so that body starts its own copies. */
#ifndef COMPILER_KERNELS_GATHER_H
#define COMPILER_KERNELS_GATHER_H

#include "compiler/kernels/items.h"

enum { GATHER_LANES = 4 };

typedef struct {
    const Operand *table, *indices, *output;
    bool has_first_column; /* so that a stray index counts once, however the rows are cut */
    Extra table_in_lrm;
} Gather;

/* WalkBodys of a Gather, whose streams are the indices and then the rows or the offsets. */
void gather_look_up_row(Walk *walk, void *user);
void gather_write_offsets(Walk *walk, void *gather);

/* Whether rows go through LRM, and so take a parameter more. */
bool gather_stages_rows(const Gather *gather);
/* What one row takes. */
int64_t gather_row_cycles(const GpnpuMachine *machine, const Gather *gather, int64_t lrm_bytes);
/* Its parameters are the offsets, the table, the output, and any `lrm_bytes` for the rows. */
void gather_write_copies(Builder *builder, const Gather *gather, int64_t lrm_bytes);

#endif
