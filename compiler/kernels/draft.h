/* Array code written with values instead of registers.
 *
 * Between draft_new and draft_finish a kernel mixes these calls with the builder's own for loops,
 * scalar code and DMA. Operations on constants are worked out on the spot, in the device's
 * arithmetic. Finishing moves what a loop does not change out of it, merges what is computed twice,
 * turns loads and stores into operands, and picks the registers.
 *
 * At most one argument of a call may itself write to the draft. C leaves their order open, and the
 * program would depend on which C compiler built this one. */
#ifndef COMPILER_KERNELS_DRAFT_H
#define COMPILER_KERNELS_DRAFT_H

#include "compiler/code/builder.h"

typedef struct Draft Draft;

/* A 32-bit word in every PE. */
typedef struct {
    int id;   /* 0 for a constant */
    int part; /* of a value that fills several registers */
    int32_t constant;
} Value;

static inline Value value_constant(int32_t constant) {
    return (Value){.constant = constant};
}

static inline Value value_part(Value value, int part) {
    value.part = part;
    return value;
}

Draft *draft_new(Builder *builder);
/* Writes the code to the builder, and frees the draft. */
void draft_finish(Draft *draft);

/* Any operation from vadd to vcos but those with a predicate; `a` is ignored by unary ones. */
Value draft_shifted(Draft *draft, IsaOpcode opcode, Value a, Value b, int shift);
Value draft_binary(Draft *draft, IsaOpcode opcode, Value a, Value b);
Value draft_unary(Draft *draft, IsaOpcode opcode, Value b, int shift);
Value draft_with(Draft *draft, IsaOpcode opcode, Value a, int32_t constant);
/* `test` is ISA_VPLT or ISA_VPEQ. */
Value draft_select(Draft *draft, IsaOpcode test, Value left, Value right, Value if_true,
                   Value if_false);
Value draft_requantise(Draft *draft, Value a, IsaRequantiser by, int32_t low, int32_t high);
/* ISA_VNORTH to ISA_VWEST. */
Value draft_neighbour(Draft *draft, IsaOpcode direction, Value a);

/* From LRM or the bus. */
Value draft_read(Draft *draft, IsaOperand source);
/* `count` elements from `offset_bytes` behind `source`, which differs from PE to PE. */
Value draft_look_up(Draft *draft, IsaOperand source, Value offset_bytes, int count);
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
