/* Array code, written with virtual registers.
 *
 * Finishing moves what a loop does not change out of it, merges what is computed twice, turns loads
 * and stores into operands, and picks the registers. */
#ifndef COMPILER_CODEGEN_VALUES_H
#define COMPILER_CODEGEN_VALUES_H

#include "compiler/arithmetic/formula.h"
#include "compiler/codegen/builder.h"

enum { REQUANTISER_WORDS = sizeof(IsaRequantiser) / WORD_BYTES, WIDEST_ACCESS_WORDS = 4 };

/* The builder, as recipes write to it. A watched operation stays where it is written. */
Alu *builder_alu(Builder *builder);
/* Says that some items are computed twice, so each watch must know where its result is written. */
void builder_expect_repeats(Builder *builder);
/* From here on, watches count only in the last of each run of so many PEs. */
void builder_share_values(Builder *builder, int pes);
/* The machine has one pair of bounds. The first requantisation to ask for them keeps them until
 * this is called, and any with others takes two more operations. */
void builder_release_bounds(Builder *builder);

/* Where the tables of a recipe lie, one behind the other. An LRM with no room for them has each
 * lookup go through its table on the bus, which is slow but gives the same words. */
typedef struct {
    const Table *tables[FORMULA_MAX_TABLES];
    int count;
    bool in_lrm;
    int pointer; /* x register */
} TablePlace;

int64_t tables_bytes(const TablePlace *place);
/* Adds the parameter at which they lie, if there are any. */
void builder_use_tables(Builder *builder, const TablePlace *place);

Value builder_pe_number(Builder *builder);
/* ISA_VNORTH to ISA_VWEST. */
Value builder_neighbour(Builder *builder, IsaOpcode direction, Value a);
/* From LRM or the bus. */
Value builder_read(Builder *builder, IsaOperand source);
/* `count` elements from `offset_bytes` behind `source`, which differs from PE to PE. */
Value builder_look_up(Builder *builder, IsaOperand source, Value offset_bytes, int count);
/* Watches the latest lookup, for the entries of its table that were clamped. */
void builder_watch_entries(Builder *builder, Watch watch, GArray *entries);
void builder_write(Builder *builder, IsaOperand target, Value value);

/* Requantises by the four parts of `by` or, where that is NULL, by the next words on the bus. The
 * result goes straight to LRM, unless `target` is NULL. */
Value builder_requantise(Builder *builder, Value a, const Value *by, IsaRounding rounding,
                         Watch watch, const IsaOperand *target);

/* A variable is a value that changes: each use sees what it holds at that point. */
Value builder_variable(Builder *builder, Value initial);
/* One of so many consecutive registers, which holds nothing yet. */
Value builder_registers(Builder *builder, int width);
void builder_assign(Builder *builder, Value variable, Value value);
/* variable = variable OP b */
void builder_update(Builder *builder, Value variable, IsaOpcode opcode, Value b);
/* Fills `count` registers of a variable, from its part on, with words of LRM. */
void builder_load(Builder *builder, Value variable, IsaOperand source, int count);

/* The second operand of a MAC: the bus or, unless that is a constant, `registers`. */
typedef struct {
    GpnpuType type;
    Value registers;
} Factor;

/* The dot product of `count` elements of LRM with as many of `factor`. It is added to the variable
 * `sum`, or makes a new one where that is a constant. */
Value builder_dot(Builder *builder, Value sum, IsaOperand lrm, Factor factor, int count);

#endif
