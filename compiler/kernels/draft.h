/* Array code written with values instead of registers.
 *
 * Between draft_new and draft_finish a kernel mixes these calls with the builder's own for loops,
 * scalar code and DMA. Finishing moves what a loop does not change out of it, merges what is
 * computed twice, turns loads and stores into operands, and picks the registers. */
#ifndef COMPILER_KERNELS_DRAFT_H
#define COMPILER_KERNELS_DRAFT_H

#include "compiler/arithmetic/formula.h"
#include "compiler/code/builder.h"

typedef struct Draft Draft;

Draft *draft_new(Builder *builder);
/* Writes the code to the builder, and frees the draft. */
void draft_finish(Draft *draft);

/* The draft, as recipes write to it. A watched operation stays where it is written. */
Alu *draft_alu(Draft *draft);
/* Says that some items are computed twice, so each watch must know where its result is written. */
void draft_expect_repeats(Draft *draft);

/* Where the tables of a recipe lie, one behind the other. An LRM with no room for them has each
 * lookup go through its table on the bus, which is slow but gives the same words. */
typedef struct {
    const Table *tables[FORMULA_MAX_TABLES];
    int count;
    bool in_lrm;
    int64_t address;
} TablePlace;

int64_t tables_bytes(const TablePlace *place);
/* Makes them a constant and, if `in_lrm`, copies that to a new LRM buffer. */
void tables_load(Builder *builder, TablePlace *place);
void draft_use_tables(Draft *draft, TablePlace place);

/* ISA_VNORTH to ISA_VWEST. */
Value draft_neighbour(Draft *draft, IsaOpcode direction, Value a);

/* From LRM or the bus. */
Value draft_read(Draft *draft, IsaOperand source);
/* `count` elements from `offset_bytes` behind `source`, which differs from PE to PE. */
Value draft_look_up(Draft *draft, IsaOperand source, Value offset_bytes, int count);
/* Watches the latest lookup, for the entries of its table that were clamped. */
void draft_watch_entries(Draft *draft, Watch watch, GArray *entries);
void draft_write(Draft *draft, IsaOperand target, Value value);

/* A variable is a value that changes: each use sees what it holds at that point. */
Value draft_variable(Draft *draft, Value initial);
void draft_assign(Draft *draft, Value variable, Value value);
/* variable = variable OP b */
void draft_update(Draft *draft, Value variable, IsaOpcode opcode, Value b);

/* The dot product of `count` elements of LRM with the next ones on the bus, as a new variable or
 * added to one. */
Value draft_dot(Draft *draft, IsaOperand lrm, GpnpuType bus_type, int count);
void draft_mac(Draft *draft, Value sum, IsaOperand lrm, GpnpuType bus_type, int count);

/* Copies `bytes` from OCM to the same place in every PE's LRM, over the bus. */
void broadcast_to_lrm(Builder *builder, int32_t lrm_offset, int64_t address, int64_t bytes);

#endif
