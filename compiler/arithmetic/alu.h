/* What the recipes of this folder are written with: the array's operations, on values.
 *
 * A recipe never knows who runs it. A kernel's Alu writes each operation down as an instruction,
 * and an Evaluator works it out at once on the host, so the two cannot disagree. Operations on
 * constants reach neither.
 *
 * At most one argument of a call may itself use the Alu. C leaves their order open, and a program
 * would depend on which C compiler built this one. */
#ifndef COMPILER_ARITHMETIC_ALU_H
#define COMPILER_ARITHMETIC_ALU_H

#include "compiler/graph/graph.h"
#include "isa/arithmetic.h"

/* A 32-bit word for every element. */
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

/* The tensor that a clamp saturates, if any, and whether that counts below and above. */
typedef struct {
    const Node *node;
    bool below, above;
} Subject;

/* Has an operation's results beyond the limits counted as saturation of `node`, unless that is
 * NULL. `step` is the real size of one step of them. */
typedef struct {
    const Node *node;
    GpnpuLimits limits;
    double step;
} Watch;

#define UNWATCHED ((Watch){0})

/* Watches the ends of [low, high] that count for `subject`, on words of this scale. */
Watch subject_watch(Subject subject, double scale, int32_t low, int32_t high);
/* The same, less any end that results from `least` to `greatest` cannot pass. */
Watch watch_within_reach(Watch watch, double least, double greatest);
/* The noise of an error of 1 in one element. Any error in a whole number or an index matters. */
double saturation_sensitivity(const Node *node);

enum { TABLE_MAX_WORDS = 256 };

/* Constants that every PE holds in its LRM. An entry is one element, or up to four words. */
typedef struct {
    GpnpuType type;
    int width;        /* the elements of an entry */
    int first, count; /* the number of the first entry, which may be negative; and how many */
    int32_t words[TABLE_MAX_WORDS];
} Table;

int table_entry_bytes(const Table *table);
int table_bytes(const Table *table);
/* Writes it as it lies in memory. */
void table_pack(const Table *table, uint8_t *bytes);

typedef struct Alu Alu;

struct Alu {
    Value (*operate)(Alu *alu, IsaOpcode opcode, Value a, Value b, int shift, Watch watch);
    Value (*select)(Alu *alu, IsaOpcode test, Value left, Value right, Value if_true,
                    Value if_false);
    Value (*requantise)(Alu *alu, Value a, IsaRequantiser by, IsaRounding rounding, Watch watch);
    /* The same by the four parts of a value, in the order of an IsaRequantiser. */
    Value (*requantise_by)(Alu *alu, Value a, Value by, IsaRounding rounding, Watch watch);
    /* The entry that lies `offset_bytes` from entry 0, with a part for each of its elements. */
    Value (*look_up)(Alu *alu, const Table *table, Value offset_bytes);
    /* Of what is being computed now. Whoever knows the tensor sets it, and recipes watch for it. */
    Subject subject;
};

/* Any operation from vadd to vcos but those with a predicate; `a` is ignored by unary ones. */
Value alu_watched(Alu *alu, IsaOpcode opcode, Value a, Value b, int shift, Watch watch);
Value alu_shifted(Alu *alu, IsaOpcode opcode, Value a, Value b, int shift);
Value alu_binary(Alu *alu, IsaOpcode opcode, Value a, Value b);
Value alu_unary(Alu *alu, IsaOpcode opcode, Value b, int shift);
Value alu_with(Alu *alu, IsaOpcode opcode, Value a, int32_t constant);
/* `test` is ISA_VPLT or ISA_VPEQ. */
Value alu_select(Alu *alu, IsaOpcode test, Value left, Value right, Value if_true, Value if_false);
Value alu_requantise(Alu *alu, Value a, IsaRequantiser by, IsaRounding rounding, Watch watch);

#endif
