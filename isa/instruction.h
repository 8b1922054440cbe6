/* An instruction in decoded form: what the compiler and assembler build, the encoder packs, and the
 * simulator runs. Every instruction has at most a destination `d` and two sources `a` and `b`. */
#ifndef ISA_INSTRUCTION_H
#define ISA_INSTRUCTION_H

#include <gpnpu/base.h>

/* The control core's address space. Scalar loads and stores and the bus reach OCM only. */
#define ISA_OCM_BASE 0x10000000U
#define ISA_EXTERNAL_BASE 0x40000000U

/* To the array DMA, byte `offset` of a PE's LRM is at pe * ISA_LRM_PE_STRIDE + offset, where
 * pe = row * pe_cols + column. A stride can so step through one LRM or from PE to PE. */
enum { ISA_LRM_PE_STRIDE = 1 << 16 };

enum {
    ISA_REGISTERS = 32,
    ISA_LOOP_DEPTH = 2,           /* hardware loops that may run at once */
    ISA_MAX_RUN = 4095,           /* elements of one MAC */
    ISA_DMA_OUTER_DIMENSIONS = 3, /* around the contiguous run, which is the fourth */
    ISA_LOG_FRACTION_BITS = 24,   /* of the result of vlog and the argument of vexp */
};

/* An ecall takes its call from a7 and its arguments from a0 on. The numbers are those of Linux. */
enum { ISA_A0 = 10, ISA_A1, ISA_A2, ISA_A7 = 17 };
enum { ISA_CALL_PRINT = 64, ISA_CALL_EXIT = 93 };

/* The order matters: the simulator takes a run of opcodes, such as the loads, by its two ends. */
/* clang-format off */
typedef enum {
    /* RV32IM: d = rd, a = rs1, b = rs2, and `immediate` as the specification has it (a byte offset
     * for branches and jumps, the value with its low 12 bits clear for lui and auipc). */
    ISA_LUI, ISA_AUIPC, ISA_JAL, ISA_JALR, ISA_BEQ, ISA_BNE, ISA_BLT, ISA_BGE, ISA_BLTU, ISA_BGEU,
    ISA_LB, ISA_LH, ISA_LW, ISA_LBU, ISA_LHU, ISA_SB, ISA_SH, ISA_SW,
    ISA_ADDI, ISA_SLTI, ISA_SLTIU, ISA_XORI, ISA_ORI, ISA_ANDI, ISA_SLLI, ISA_SRLI, ISA_SRAI,
    ISA_ADD, ISA_SUB, ISA_SLL, ISA_SLT, ISA_SLTU, ISA_XOR, ISA_SRL, ISA_SRA, ISA_OR, ISA_AND,
    ISA_MUL, ISA_MULH, ISA_MULHSU, ISA_MULHU, ISA_DIV, ISA_DIVU, ISA_REM, ISA_REMU,
    ISA_FENCE, ISA_EBREAK,
    ISA_ECALL,    /* a7 = 93: exit with status a0; a7 = 64: print a2 bytes of OCM from a1 */

    /* Control. */
    ISA_LOOP,     /* run the next `immediate` bytes x[a] + count times (0 skips them); two nest,
                   * and may end at the same address */
    ISA_REGION,   /* cycles from here on belong to region `immediate` */
    ISA_CORE,     /* x[d] = this core's number */
    ISA_BARRIER,

    /* DMA: `count` is the IsaEngine. Each engine keeps its fields from one transfer to the next. */
    ISA_DMA_SET,   /* field `shift` (an IsaDmaField) = x[a] + immediate */
    ISA_DMA_START, /* queue a transfer from x[a] to x[b] with the fields as they are now; the
                    * addresses are offset by the SOURCE and TARGET fields */
    ISA_DMA_FILL,  /* the same, but every byte comes from the PATTERN field. It takes as long as a
                    * copy, so on the store engine the source still says which lanes work */
    ISA_DMA_WAIT,  /* until at most `immediate` transfers of the engine are unfinished */
    ISA_BUS_SEEK,  /* restart the broadcast stream at x[a] + immediate */

    /* v[d] (+)= the dot product of `count` elements of a and b, each of an 8- or 16-bit type. a is
     * LRM or consecutive v registers; b is the bus or consecutive v registers. */
    ISA_VMAC, ISA_VDOT, /* vdot starts afresh */

    /* d = a OP b. a is a v register. b is a v or x register, an immediate, a typed element of LRM
     * or the next typed element of the bus. d is a v register or, where b is a v or x register or
     * the bus, a typed element of LRM, which takes the low bits. */
    ISA_VADD, ISA_VSUB, ISA_VAND, ISA_VOR, ISA_VXOR, ISA_VMIN, ISA_VMAX,
    ISA_VSLL, ISA_VSRL, ISA_VSRA, /* b is unsigned, and 32 or more shifts everything out */
    ISA_VSLT, ISA_VSEQ,           /* 1 or 0 */
    ISA_VSEL,                     /* predicate ? a : b */
    ISA_VMUL,                     /* the low 32 bits */
    ISA_VFMUL,                    /* a * b / 2^shift, rounded half up and saturated */
    ISA_VDIV,                     /* a * 2^shift / b, rounded towards zero and saturated; shift <= 31 */
    ISA_VPLT, ISA_VPEQ,           /* predicate = a < b, a == b; no d */

    /* d = OP b, with d and b as above. */
    ISA_VMOV, ISA_VCLZ,
    ISA_VSQRT,                    /* floor(sqrt(max(b, 0) * 2^shift)); shift <= 31 */
    ISA_VLOG,                     /* log2(max(b, 1)) in Q24 */
    ISA_VEXP,                     /* 2^(b / 2^24 + shift), rounded and saturated */
    ISA_VSIN, ISA_VCOS,           /* of b / 2^32 turns, in Q30 */

    /* d = clamp(round_half_up((a + bias) * multiplier / 2^shift) + offset). The four words of an
     * IsaRequantiser come from the bus or from v[b]..v[b + 3]; a + bias wraps. d is a v register
     * or LRM. vrq clamps to the bounds, vrq.wide to 32 bits. With .even, halves go to the even
     * neighbour instead, before the offset is added. */
    ISA_VRQ, ISA_VRQ_WIDE, ISA_VRQ_EVEN, ISA_VRQ_WIDE_EVEN,
    ISA_VBOUNDS,                  /* the bounds become [x[a], x[b]] */

    /* v[d] = LRM b, and LRM d = v[a]. `count` is 1, or up to 4 whole registers where the type is
     * i32. Only these two take a per-PE address. */
    ISA_VLOAD, ISA_VSTORE,
    ISA_VNORTH, ISA_VSOUTH, ISA_VEAST, ISA_VWEST, /* v[d] = v[a] of that neighbour, or 0 */
    ISA_VID,                      /* v[d] = this PE's number */
    ISA_VREAD,                    /* x[d] = v[a] of PE x[b] */
    ISA_VANY,                     /* x[d] = whether any predicate is set */

    ISA_OPCODE_COUNT
} IsaOpcode;
/* clang-format on */

typedef enum {
    ISA_ENGINE_LOAD,  /* OCM to LRM */
    ISA_ENGINE_STORE, /* LRM to OCM */
    ISA_ENGINE_READ,  /* external memory to OCM */
    ISA_ENGINE_WRITE, /* OCM to external memory */
    ISA_ENGINE_COUNT
} IsaEngine;

/* A transfer is COUNT3 x COUNT2 x COUNT1 runs of BYTES contiguous bytes. Strides are signed bytes.
 * At reset the counts are 1 and all else is 0. */
typedef enum {
    ISA_DMA_SOURCE,
    ISA_DMA_TARGET,
    ISA_DMA_BYTES,
    ISA_DMA_PATTERN, /* byte i of a filled run is byte i % 4 of this word */
    ISA_DMA_COUNT1,
    ISA_DMA_SOURCE_STRIDE1,
    ISA_DMA_TARGET_STRIDE1,
    ISA_DMA_COUNT2,
    ISA_DMA_SOURCE_STRIDE2,
    ISA_DMA_TARGET_STRIDE2,
    ISA_DMA_COUNT3,
    ISA_DMA_SOURCE_STRIDE3,
    ISA_DMA_TARGET_STRIDE3,
    ISA_DMA_FIELD_COUNT
} IsaDmaField;

typedef struct {
    int32_t bias, multiplier, shift, offset; /* only the low 6 bits of `shift` count */
} IsaRequantiser;

typedef enum { ISA_NONE, ISA_X, ISA_V, ISA_IMMEDIATE, ISA_LRM, ISA_BUS } IsaOperandKind;

/* An LRM operand is at x[number] + value, plus v[index] where it is `per_pe`. With
 * `post_increment` it is at x[number], which then grows by `value`. Either way, value is 16
 * bits, signed. */
typedef struct {
    uint8_t kind;   /* IsaOperandKind */
    uint8_t number; /* of the register */
    uint8_t type;   /* GpnpuType, for LRM, the bus and the operands of a MAC */
    uint8_t index;
    bool per_pe, post_increment;
    int32_t value;
} IsaOperand;

typedef struct {
    IsaOpcode opcode;
    IsaOperand d, a, b;
    int32_t immediate;
    int32_t count;
    uint8_t shift;   /* 0 to 63 */
    bool predicated; /* only PEs whose predicate is set write; not for MACs */
} IsaInstruction;

static inline bool isa_is_mac(IsaOpcode opcode) {
    return opcode == ISA_VMAC || opcode == ISA_VDOT;
}

static inline bool isa_is_requantise(IsaOpcode opcode) {
    return opcode >= ISA_VRQ && opcode <= ISA_VRQ_WIDE_EVEN;
}

static inline bool isa_reads_bounds(IsaOpcode opcode) {
    return opcode == ISA_VRQ || opcode == ISA_VRQ_EVEN;
}

static inline bool isa_rounds_to_even(IsaOpcode opcode) {
    return opcode == ISA_VRQ_EVEN || opcode == ISA_VRQ_WIDE_EVEN;
}

/* How many consecutive v registers `operand`, a member of `instruction`, stands for. */
static inline int isa_register_count(const IsaInstruction *instruction, const IsaOperand *operand) {
    IsaOpcode opcode = instruction->opcode;
    if (isa_is_mac(opcode) && operand != &instruction->d)
        return (instruction->count * gpnpu_type_bytes(operand->type) + 3) / 4;
    if (opcode == ISA_VLOAD || opcode == ISA_VSTORE)
        return MAX(instruction->count, 1);
    if (isa_is_requantise(opcode) && operand == &instruction->b)
        return sizeof(IsaRequantiser) / sizeof(int32_t);
    return 1;
}

static inline IsaOperand isa_x(int number) {
    return (IsaOperand){.kind = ISA_X, .number = (uint8_t)number};
}

static inline IsaOperand isa_v(int number) {
    return (IsaOperand){.kind = ISA_V, .number = (uint8_t)number};
}

static inline IsaOperand isa_immediate(int32_t value) {
    return (IsaOperand){.kind = ISA_IMMEDIATE, .value = value};
}

static inline IsaOperand isa_bus(GpnpuType type) {
    return (IsaOperand){.kind = ISA_BUS, .type = (uint8_t)type};
}

static inline IsaOperand isa_lrm(GpnpuType type, int base, int32_t offset) {
    return (IsaOperand){
        .kind = ISA_LRM, .type = (uint8_t)type, .number = (uint8_t)base, .value = offset};
}

static inline IsaOperand isa_lrm_advancing(GpnpuType type, int base, int32_t step) {
    IsaOperand operand = isa_lrm(type, base, step);
    operand.post_increment = true;
    return operand;
}

#endif
