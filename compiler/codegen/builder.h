/* What all code is written with: instructions, structured loops and scalar registers here, and the
 * array's virtual registers in values.h.
 *
 * Running out of anything is sticky: the builder keeps the first such error and hands out harmless
 * values, so a kernel need not check each call. */
#ifndef COMPILER_CODEGEN_BUILDER_H
#define COMPILER_CODEGEN_BUILDER_H

#include "compiler/tile/body.h"
#include "compiler/tile/transfer.h"

typedef struct Builder Builder;

/* Scalar registers that builder_take_x never gives out. */
enum {
    BUILDER_RETURN = 1,
    BUILDER_CORE_OFFSET = 2, /* of this core's own buffers, where each has an input to itself */
    BUILDER_SPARE = 3,       /* 3 and 4: any builder call but builder_emit may change them */
    BUILDER_PRIVATE = 5,
    BUILDER_COUNTERS = 26, /* 26 to 31 count the loops that the hardware cannot */
};

#define BUILDER_RESERVED (((2U << BUILDER_PRIVATE) - 1) | (~0U << BUILDER_COUNTERS))
#define ISA_NO_OPERAND ((IsaOperand){.kind = ISA_NONE})

/* `name` is that of the body. */
Builder *builder_new(const GpnpuMachine *machine, const char *name);
void builder_free(Builder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Builder, builder_free)

const GpnpuMachine *builder_machine(const Builder *builder);
/* Keeps a GPNPU_ERROR_CAPACITY, unless there is an error already. */
void builder_fail(Builder *builder, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Picks the registers and, if it `reorders`, the order of the instructions. Fails with the
 * builder's error, where it has one. The body is not yet measured. */
Body *builder_finish(Builder *builder, bool reorders, GError **error);

/* Adds a parameter, and returns the register in which the body gets it. */
int builder_parameter(Builder *builder, Use use, int64_t low, int64_t end);
void builder_hide_cycles(Builder *builder, int64_t cycles);
int builder_take_x(Builder *builder);
void builder_release_x(Builder *builder, int number);

void builder_emit(Builder *builder, IsaInstruction instruction);
/* d = a OP b; a unary operation takes ISA_NO_OPERAND for a. */
void builder_operate(Builder *builder, IsaOpcode opcode, IsaOperand d, IsaOperand a, IsaOperand b);
/* x[target] = x[source] + value, for any 32-bit value. Source 0 loads a constant. */
void builder_add(Builder *builder, int target, int source, int64_t value);
void builder_seek(Builder *builder, int base, int64_t offset);
void builder_enter_region(Builder *builder, int region);
/* Returns the mark by which this place is found once it is encoded. */
int builder_label(Builder *builder);

/* An address, as a register and a constant. Register 0 holds 0. */
typedef struct {
    int base;
    int64_t offset;
} Address;

/* Sets every field that it needs. Those that the engine holds already are dropped later. */
void builder_transfer(Builder *builder, const Burst *burst, Address near, Address far);
/* The same for one run, of which there are as many as x[count] says, along its only axis. */
void builder_transfer_some(Builder *builder, const Transfer *transfer, int count, Address near,
                           Address far);
/* Until at most `unfinished` of the engine's transfers are. */
void builder_wait(Builder *builder, IsaEngine engine, int unfinished);

/* Loops nest freely, with any count from 0. The innermost two levels use the hardware's; the others
 * cost 6 cycles an iteration. A call counts as the loops of its routine. */
void builder_loop(Builder *builder, int64_t count);
/* Skips to the matching end if `branch` (ISA_BEQ...) on x[a] and x[b] is taken. */
void builder_skip_if(Builder *builder, IsaOpcode branch, int a, int b);
/* Defines a routine, at the outermost level and before its calls. It may not call another, or use
 * DMA. A call costs 8 cycles. */
int builder_routine(Builder *builder);
void builder_end(Builder *builder);
void builder_call(Builder *builder, int routine);
/* Copies a finished body's items, and its sites, which then belong to `region`. */
void builder_inline(Builder *builder, const Body *body, int region);

/* A place that code walks through. Moving it costs nothing until a loop needs its register to catch
 * up. */
typedef struct {
    int pointer;
    int64_t lag_bytes; /* by which the register is behind */
} Cursor;

IsaOperand cursor_at(const Cursor *cursor, GpnpuType type, int64_t offset_bytes);
void cursor_catch_up(Builder *builder, Cursor *cursor);

/* x[target] = x[source] + value, for a value of 12 bits. */
IsaInstruction instruction_adding(int target, int source, int32_t value);
/* The one or two instructions that make x[target] = value. Returns how many. */
int instructions_for_constant(int target, int32_t value, IsaInstruction instructions[2]);

#endif
