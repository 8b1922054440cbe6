/* The instruction set, as three tables: forms, families and instructions (see isa/form.h).
 *
 * The extension keeps its operands in the same places throughout: bits 10 to 14 choose the
 * operation, 7 to 9 the form, 15 is the predicate flag, and 16 to 20 and 21 to 25 are registers.
 * Everything has a 64-bit form with room for whole immediates, or needs none. The four custom
 * opcodes hold 32-bit forms of the commonest cases, since cold code is slow to fetch. */
#include "isa/form.h"

/* clang-format off */
enum { CUSTOM_0 = 0x0B, CUSTOM_1 = 0x2B, CUSTOM_2 = 0x5B, CUSTOM_3 = 0x7B, LONG = LONG_OPCODE };
#define FORM(number) ((number) << 7)
#define OP(number) ((number) << 10)
enum { OP_MASK = OP(31), TO_EVEN = 1 << 26, LONG_CONTROL = LONG | OP(27), LONG_MAC = LONG | OP(28),
       LONG_ACCESS = LONG | OP(30) };

#define BITS(slot, position, width, first_bit) {slot, position, width, first_bit, false}
#define SIGNED(slot, position, width, first_bit) {slot, position, width, first_bit, true}
#define REGISTER(operand, position) BITS((operand) + PART_NUMBER, position, 5, 0)
#define TYPE(operand, position, width) BITS((operand) + PART_TYPE, position, width, 0)
#define STEP(operand, position) BITS((operand) + PART_STEP, position, 1, 0)
#define PREDICATE BITS(SLOT_PREDICATED, 15, 1, 0)
#define KINDS(d, a, b) [SLOT_D] = ISA_##d, [SLOT_A] = ISA_##a, [SLOT_B] = ISA_##b

/* RV32IM. */
#define RD REGISTER(SLOT_D, 7)
#define RS1 REGISTER(SLOT_A, 15)
#define RS2 REGISTER(SLOT_B, 20)
static const IsaForm
    r_type = {"R", 4, 0, {KINDS(X, X, X)}, {RD, RS1, RS2}},
    i_type = {"I", 4, 0, {KINDS(X, X, NONE)}, {RD, RS1, SIGNED(SLOT_IMMEDIATE, 20, 12, 0)}},
    shift_type = {"I shift", 4, 0, {KINDS(X, X, NONE)}, {RD, RS1, BITS(SLOT_IMMEDIATE, 20, 5, 0)}},
    s_type = {"S", 4, 0, {KINDS(NONE, X, X)},
        {RS1, RS2, BITS(SLOT_IMMEDIATE, 7, 5, 0), SIGNED(SLOT_IMMEDIATE, 25, 7, 5)}},
    b_type = {"B", 4, 0, {KINDS(NONE, X, X)},
        {RS1, RS2, BITS(SLOT_IMMEDIATE, 8, 4, 1), BITS(SLOT_IMMEDIATE, 25, 6, 5),
         BITS(SLOT_IMMEDIATE, 7, 1, 11), SIGNED(SLOT_IMMEDIATE, 31, 1, 12)}},
    u_type = {"U", 4, 0, {KINDS(X, NONE, NONE)}, {RD, SIGNED(SLOT_IMMEDIATE, 12, 20, 12)}},
    j_type = {"J", 4, 0, {KINDS(X, NONE, NONE)},
        {RD, BITS(SLOT_IMMEDIATE, 21, 10, 1), BITS(SLOT_IMMEDIATE, 20, 1, 11),
         BITS(SLOT_IMMEDIATE, 12, 8, 12), SIGNED(SLOT_IMMEDIATE, 31, 1, 20)}},
    /* A fence must ignore its rd and rs1. They ride in the immediate, so that a listing keeps them. */
    fence_type = {"I fence", 4, 0, {0},
        {BITS(SLOT_IMMEDIATE, 20, 12, 0), BITS(SLOT_IMMEDIATE, 7, 5, 12),
         BITS(SLOT_IMMEDIATE, 15, 5, 17)}},
    bare = {"bare", 4, 0, {0}, {{0}}};

/* The array's ALU. */
#define D REGISTER(SLOT_D, 16)
#define A REGISTER(SLOT_A, 21)
#define SHIFT BITS(SLOT_SHIFT, 26, 6, 0)
#define ADDRESS(operand) \
    SIGNED((operand) + PART_VALUE, 32, 16, 0), REGISTER(operand, 48), STEP(operand, 53)
#define ELEMENT(operand) ADDRESS(operand), TYPE(operand, 54, 3)
static const IsaForm
    short_v = {"short v", 4, CUSTOM_0 | FORM(0), {KINDS(V, V, V)},
        {PREDICATE, D, A, REGISTER(SLOT_B, 26)}},
    short_x = {"short x", 4, CUSTOM_0 | FORM(1), {KINDS(V, V, X)},
        {PREDICATE, D, A, REGISTER(SLOT_B, 26)}},
    short_bus = {"short bus", 4, CUSTOM_0 | FORM(2), {KINDS(V, V, BUS)},
        {PREDICATE, D, A, TYPE(SLOT_B, 26, 3)}},
    short_immediate = {"short immediate", 4, CUSTOM_0 | FORM(4), {KINDS(V, V, IMMEDIATE)},
        {PREDICATE, D, A, BITS(SLOT_B + PART_VALUE, 7, 2, 0),
         SIGNED(SLOT_B + PART_VALUE, 26, 6, 2)}},
    long_v = {"v", 8, LONG | FORM(0), {KINDS(V, V, V)},
        {PREDICATE, D, A, SHIFT, REGISTER(SLOT_B, 32)}},
    long_x = {"x", 8, LONG | FORM(1), {KINDS(V, V, X)},
        {PREDICATE, D, A, SHIFT, REGISTER(SLOT_B, 32)}},
    long_bus = {"bus", 8, LONG | FORM(2), {KINDS(V, V, BUS)},
        {PREDICATE, D, A, SHIFT, TYPE(SLOT_B, 32, 3)}},
    long_immediate = {"immediate", 8, LONG | FORM(3), {KINDS(V, V, IMMEDIATE)},
        {PREDICATE, D, A, SHIFT, SIGNED(SLOT_B + PART_VALUE, 32, 32, 0)}},
    long_lrm = {"LRM", 8, LONG | FORM(4), {KINDS(V, V, LRM)},
        {PREDICATE, D, A, SHIFT, ELEMENT(SLOT_B)}},
    v_to_lrm = {"v to LRM", 8, LONG | FORM(5), {KINDS(LRM, V, V)},
        {PREDICATE, REGISTER(SLOT_B, 16), A, SHIFT, ELEMENT(SLOT_D)}},
    x_to_lrm = {"x to LRM", 8, LONG | FORM(6), {KINDS(LRM, V, X)},
        {PREDICATE, REGISTER(SLOT_B, 16), A, SHIFT, ELEMENT(SLOT_D)}},
    bus_to_lrm = {"bus to LRM", 8, LONG | FORM(7), {KINDS(LRM, V, BUS)},
        {PREDICATE, TYPE(SLOT_B, 16, 3), A, SHIFT, ELEMENT(SLOT_D)}};

/* MACs. */
#define RUN TYPE(SLOT_A, 54, 2), TYPE(SLOT_B, 56, 2), \
    BITS(SLOT_COUNT, 26, 6, 0), BITS(SLOT_COUNT, 58, 6, 6)
static const IsaForm
    short_mac = {"short MAC", 4, CUSTOM_1, {KINDS(V, LRM, BUS)},
        {TYPE(SLOT_A, 7, 2), STEP(SLOT_A, 9), BITS(SLOT_COUNT, 11, 5, 4), D, A,
         BITS(SLOT_A + PART_VALUE, 26, 6, 4)}},
    lrm_by_bus = {"LRM by bus", 8, LONG_MAC | FORM(0), {KINDS(V, LRM, BUS)},
        {D, ADDRESS(SLOT_A), RUN}},
    lrm_by_v = {"LRM by v", 8, LONG_MAC | FORM(1), {KINDS(V, LRM, V)},
        {D, ADDRESS(SLOT_A), REGISTER(SLOT_B, 21), RUN}},
    v_by_bus = {"v by bus", 8, LONG_MAC | FORM(2), {KINDS(V, V, BUS)},
        {D, REGISTER(SLOT_A, 48), RUN}},
    v_by_v = {"v by v", 8, LONG_MAC | FORM(3), {KINDS(V, V, V)},
        {D, REGISTER(SLOT_A, 48), REGISTER(SLOT_B, 21), RUN}};

/* Loads and stores differ only in which operand is the register and which the memory. */
#define SHORT_ACCESS(reg, lrm, first_bit) REGISTER(reg, 16), REGISTER(lrm, 21), STEP(lrm, 15), \
    BITS((lrm) + PART_VALUE, 11, 4, first_bit), BITS((lrm) + PART_VALUE, 26, 6, (first_bit) + 4)
#define NARROW(name, reg, lrm) {"short narrow " name, 4, CUSTOM_2, \
    {[reg] = ISA_V, [lrm] = ISA_LRM, [SLOT_COUNT] = 1}, {TYPE(lrm, 7, 2), SHORT_ACCESS(reg, lrm, 0)}}
#define WORDS(name, reg, lrm, count) {"short " #count "-word " name, 4, CUSTOM_2 | FORM(3 + (count)), \
    {[reg] = ISA_V, [lrm] = ISA_LRM, [(lrm) + PART_TYPE] = GPNPU_I32, [SLOT_COUNT] = (count)}, \
    {SHORT_ACCESS(reg, lrm, 2)}}
#define ACCESS(name, reg, lrm) {name, 8, LONG_ACCESS, {[reg] = ISA_V, [lrm] = ISA_LRM}, \
    {PREDICATE, REGISTER(reg, 16), BITS((lrm) + PART_INDEX, 21, 5, 0), BITS(SLOT_COUNT, 26, 3, 0), \
     ELEMENT(lrm), BITS((lrm) + PART_PER_PE, 57, 1, 0)}}
static const IsaForm
    load_narrow = NARROW("load", SLOT_D, SLOT_B), store_narrow = NARROW("store", SLOT_A, SLOT_D),
    load_1 = WORDS("load", SLOT_D, SLOT_B, 1), store_1 = WORDS("store", SLOT_A, SLOT_D, 1),
    load_2 = WORDS("load", SLOT_D, SLOT_B, 2), store_2 = WORDS("store", SLOT_A, SLOT_D, 2),
    load_4 = WORDS("load", SLOT_D, SLOT_B, 4), store_4 = WORDS("store", SLOT_A, SLOT_D, 4),
    long_load = ACCESS("load", SLOT_D, SLOT_B), long_store = ACCESS("store", SLOT_A, SLOT_D);

/* Control, DMA and the rest. */
#define B REGISTER(SLOT_B, 26)
#define ENGINE BITS(SLOT_COUNT, 7, 2, 0)
#define WORD SIGNED(SLOT_IMMEDIATE, 32, 32, 0)
static const IsaForm
    loop_form = {"loop", 8, LONG_CONTROL | FORM(0), {KINDS(NONE, X, NONE)},
        {A, SIGNED(SLOT_COUNT, 26, 20, 0), BITS(SLOT_IMMEDIATE, 46, 18, 2)}},
    region_form = {"region", 4, CUSTOM_3, {0}, {BITS(SLOT_IMMEDIATE, 15, 17, 0)}},
    to_x = {"to x", 4, CUSTOM_3, {KINDS(X, NONE, NONE)}, {D}},
    set_constant = {"short set to a constant", 4, CUSTOM_3 | OP(16), {KINDS(NONE, X, NONE)},
        {ENGINE, BITS(SLOT_SHIFT, 9, 4, 0), BITS(SLOT_IMMEDIATE, 13, 1, 0),
         SIGNED(SLOT_IMMEDIATE, 15, 17, 1)}},
    set_register = {"short set to x", 4, CUSTOM_3 | OP(14), {KINDS(NONE, X, NONE)},
        {ENGINE, BITS(SLOT_SHIFT, 16, 4, 0), A}},
    long_set = {"set", 8, LONG_CONTROL | FORM(1), {KINDS(NONE, X, NONE)},
        {BITS(SLOT_SHIFT, 16, 4, 0), A, BITS(SLOT_COUNT, 26, 2, 0), WORD}},
    start_form = {"start", 4, CUSTOM_3, {KINDS(NONE, X, X)}, {ENGINE, A, B}},
    wait_form = {"wait", 4, CUSTOM_3, {0}, {ENGINE, BITS(SLOT_IMMEDIATE, 16, 8, 0)}},
    short_seek = {"short seek", 4, CUSTOM_3 | OP(15), {KINDS(NONE, X, NONE)},
        {A, BITS(SLOT_IMMEDIATE, 7, 3, 0), BITS(SLOT_IMMEDIATE, 15, 6, 3),
         SIGNED(SLOT_IMMEDIATE, 26, 6, 9)}},
    long_seek = {"seek", 8, LONG_CONTROL | FORM(2), {KINDS(NONE, X, NONE)}, {A, WORD}},
    bounds_form = {"bounds", 4, CUSTOM_3, {KINDS(NONE, X, X)}, {A, B}},
    move_form = {"move", 4, CUSTOM_3, {KINDS(V, V, NONE)}, {PREDICATE, D, A}},
    read_form = {"read", 4, CUSTOM_3, {KINDS(X, V, X)}, {D, A, B}};

#define OPERAND(operand) (((1U << PARTS) - 1) << (operand))
#define NO_SHIFT (1U << SLOT_SHIFT)
#define TO_REGISTER &short_v, &short_x, &short_bus, &short_immediate, \
    &long_v, &long_x, &long_bus, &long_immediate, &long_lrm
#define TO_EITHER TO_REGISTER, &v_to_lrm, &x_to_lrm, &bus_to_lrm
enum { MAJOR = MAJOR_OPCODE_MASK, FUNCT3 = 0x707F };
#define FUNCT7 0xFE00707FU
static const IsaFamily
    upper = {"du", MAJOR, 0, {&u_type}},
    jump = {"dt", MAJOR, 0, {&j_type}},
    branch = {"abt", FUNCT3, 0, {&b_type}},
    indirect = {"dm", FUNCT3, 0, {&i_type}},
    store = {"bm", FUNCT3, 0, {&s_type}},
    immediate = {"dai", FUNCT3, 0, {&i_type}},
    shift = {"dai", FUNCT7, 0, {&shift_type}},
    registers = {"dab", FUNCT7, 0, {&r_type}},
    fence = {"i", FUNCT3, 0, {&fence_type}},
    alone = {"", UINT32_MAX, 0, {&bare}},

    loop = {"lz", 0, 0, {&loop_form}},
    region = {"r", OP_MASK, 0, {&region_form}},
    scalar_result = {"d", OP_MASK, 0, {&to_x}},
    dma_set = {"efo", 0, 0, {&set_constant, &set_register, &long_set}},
    dma_start = {"eab", OP_MASK, 0, {&start_form}},
    dma_wait = {"ei", OP_MASK, 0, {&wait_form}},
    seek = {"o", 0, 0, {&short_seek, &long_seek}},

    mac = {"dabn", OP(1), 0, {&short_mac, &lrm_by_bus, &lrm_by_v, &v_by_bus, &v_by_v}},
    binary = {"dab", OP_MASK, NO_SHIFT, {TO_EITHER}},
    binary_shifted = {"dabs", OP_MASK, 0, {TO_EITHER}},
    compare = {"ab", OP_MASK, OPERAND(SLOT_D) | NO_SHIFT, {TO_REGISTER}},
    unary = {"db", OP_MASK, OPERAND(SLOT_A) | NO_SHIFT, {TO_EITHER}},
    unary_shifted = {"dbs", OP_MASK, OPERAND(SLOT_A), {TO_EITHER}},
    requantise = {"dab", OP_MASK, NO_SHIFT,
        {&short_v, &short_bus, &long_v, &long_bus, &v_to_lrm, &bus_to_lrm}},
    requantise_even = {"dab", OP_MASK | TO_EVEN, NO_SHIFT,
        {&long_v, &long_bus, &v_to_lrm, &bus_to_lrm}},
    bounds = {"ab", OP_MASK, 0, {&bounds_form}},
    lrm_load = {"dbw", OP(1), 0, {&load_narrow, &load_1, &load_2, &load_4, &long_load}},
    lrm_store = {"daw", OP(1), 0, {&store_narrow, &store_1, &store_2, &store_4, &long_store}},
    neighbour = {"da", OP_MASK, 0, {&move_form}},
    array_result = {"d", OP_MASK, OPERAND(SLOT_A), {&move_form}},
    pe_read = {"dab", OP_MASK, 0, {&read_form}};

#define RV(major, funct3, funct7) ((major) | (funct3) << 12 | (funct7) << 25)
#define ROW(opcode, mnemonic, timing_class, family, code, meaning) \
    [ISA_##opcode] = {mnemonic, ISA_CLASS_##timing_class, &(family), code, meaning}
const IsaRow isa_table[ISA_OPCODE_COUNT] = {
    ROW(LUI,    "lui",    ALU,           upper,     0x37, "load upper immediate"),
    ROW(AUIPC,  "auipc",  ALU,           upper,     0x17, "add upper immediate to pc"),
    ROW(JAL,    "jal",    BRANCH,        jump,      0x6F, "jump and link"),
    ROW(JALR,   "jalr",   BRANCH,        indirect,  RV(0x67, 0, 0), "jump to a register and link"),
    ROW(BEQ,    "beq",    BRANCH,        branch,    RV(0x63, 0, 0), "branch if equal"),
    ROW(BNE,    "bne",    BRANCH,        branch,    RV(0x63, 1, 0), "branch if not equal"),
    ROW(BLT,    "blt",    BRANCH,        branch,    RV(0x63, 4, 0), "branch if less"),
    ROW(BGE,    "bge",    BRANCH,        branch,    RV(0x63, 5, 0), "branch if not less"),
    ROW(BLTU,   "bltu",   BRANCH,        branch,    RV(0x63, 6, 0), "branch if less, unsigned"),
    ROW(BGEU,   "bgeu",   BRANCH,        branch,    RV(0x63, 7, 0), "branch if not less, unsigned"),
    ROW(LB,     "lb",     SCALAR_ACCESS, indirect,  RV(0x03, 0, 0), "load a byte"),
    ROW(LH,     "lh",     SCALAR_ACCESS, indirect,  RV(0x03, 1, 0), "load a half word"),
    ROW(LW,     "lw",     SCALAR_ACCESS, indirect,  RV(0x03, 2, 0), "load a word"),
    ROW(LBU,    "lbu",    SCALAR_ACCESS, indirect,  RV(0x03, 4, 0), "load a byte, unsigned"),
    ROW(LHU,    "lhu",    SCALAR_ACCESS, indirect,  RV(0x03, 5, 0), "load a half word, unsigned"),
    ROW(SB,     "sb",     SCALAR_ACCESS, store,     RV(0x23, 0, 0), "store a byte"),
    ROW(SH,     "sh",     SCALAR_ACCESS, store,     RV(0x23, 1, 0), "store a half word"),
    ROW(SW,     "sw",     SCALAR_ACCESS, store,     RV(0x23, 2, 0), "store a word"),
    ROW(ADDI,   "addi",   ALU,           immediate, RV(0x13, 0, 0), "add"),
    ROW(SLTI,   "slti",   ALU,           immediate, RV(0x13, 2, 0), "set if less"),
    ROW(SLTIU,  "sltiu",  ALU,           immediate, RV(0x13, 3, 0), "set if less, unsigned"),
    ROW(XORI,   "xori",   ALU,           immediate, RV(0x13, 4, 0), "exclusive or"),
    ROW(ORI,    "ori",    ALU,           immediate, RV(0x13, 6, 0), "or"),
    ROW(ANDI,   "andi",   ALU,           immediate, RV(0x13, 7, 0), "and"),
    ROW(SLLI,   "slli",   ALU,           shift,     RV(0x13, 1, 0), "shift left"),
    ROW(SRLI,   "srli",   ALU,           shift,     RV(0x13, 5, 0), "shift right"),
    ROW(SRAI,   "srai",   ALU,           shift,     RV(0x13, 5, 32), "shift right, with sign"),
    ROW(ADD,    "add",    ALU,           registers, RV(0x33, 0, 0), "add"),
    ROW(SUB,    "sub",    ALU,           registers, RV(0x33, 0, 32), "subtract"),
    ROW(SLL,    "sll",    ALU,           registers, RV(0x33, 1, 0), "shift left"),
    ROW(SLT,    "slt",    ALU,           registers, RV(0x33, 2, 0), "set if less"),
    ROW(SLTU,   "sltu",   ALU,           registers, RV(0x33, 3, 0), "set if less, unsigned"),
    ROW(XOR,    "xor",    ALU,           registers, RV(0x33, 4, 0), "exclusive or"),
    ROW(SRL,    "srl",    ALU,           registers, RV(0x33, 5, 0), "shift right"),
    ROW(SRA,    "sra",    ALU,           registers, RV(0x33, 5, 32), "shift right, with sign"),
    ROW(OR,     "or",     ALU,           registers, RV(0x33, 6, 0), "or"),
    ROW(AND,    "and",    ALU,           registers, RV(0x33, 7, 0), "and"),
    ROW(MUL,    "mul",    MULTIPLY,      registers, RV(0x33, 0, 1), "multiply"),
    ROW(MULH,   "mulh",   MULTIPLY,      registers, RV(0x33, 1, 1), "high word of a product"),
    ROW(MULHSU, "mulhsu", MULTIPLY,      registers, RV(0x33, 2, 1), "high word, signed by unsigned"),
    ROW(MULHU,  "mulhu",  MULTIPLY,      registers, RV(0x33, 3, 1), "high word, unsigned"),
    ROW(DIV,    "div",    DIVIDE,        registers, RV(0x33, 4, 1), "divide"),
    ROW(DIVU,   "divu",   DIVIDE,        registers, RV(0x33, 5, 1), "divide, unsigned"),
    ROW(REM,    "rem",    DIVIDE,        registers, RV(0x33, 6, 1), "remainder"),
    ROW(REMU,   "remu",   DIVIDE,        registers, RV(0x33, 7, 1), "remainder, unsigned"),
    ROW(FENCE,  "fence",  ALU,           fence,     RV(0x0F, 0, 0), "nothing"),
    ROW(EBREAK, "ebreak", ALU,           alone,     0x00100073, "fault, or stop in a debugger"),
    ROW(ECALL,  "ecall",  ALU,           alone,     0x00000073,
        "a7 = 93: exit with status a0; a7 = 64: print a2 bytes of OCM from a1"),

    ROW(LOOP,      "loop",      ALU, loop,          0, "run up to `end` that many times; 0 skips"),
    ROW(REGION,    "region",    ALU, region,        OP(0), "count cycles for this region from here"),
    ROW(CORE,      "core",      ALU, scalar_result, OP(1), "d = this core's number"),
    ROW(BARRIER,   "barrier",   ALU, alone,         CUSTOM_3 | OP(2), "wait for all cores"),
    ROW(DMA_SET,   "dma.set",   ALU, dma_set,       0, "set a field of an engine"),
    ROW(DMA_START, "dma.start", ALU, dma_start,     OP(3), "queue a transfer from a to b"),
    ROW(DMA_FILL,  "dma.fill",  ALU, dma_start,     OP(4), "the same, but write the pattern"),
    ROW(DMA_WAIT,  "dma.wait",  ALU, dma_wait,      OP(5), "until at most that many are unfinished"),
    ROW(BUS_SEEK,  "bus.seek",  ALU, seek,          0, "restart the broadcast stream there"),

    ROW(VMAC,     "vmac",     MAC,      mac,            OP(0), "d += the dot product of a and b"),
    ROW(VDOT,     "vdot",     MAC,      mac,            OP(1), "d = the dot product of a and b"),
    ROW(VADD,     "vadd",     ALU,      binary,         OP(0), "d = a + b, wrapping"),
    ROW(VSUB,     "vsub",     ALU,      binary,         OP(1), "d = a - b, wrapping"),
    ROW(VAND,     "vand",     ALU,      binary,         OP(2), "d = a and b"),
    ROW(VOR,      "vor",      ALU,      binary,         OP(3), "d = a or b"),
    ROW(VXOR,     "vxor",     ALU,      binary,         OP(4), "d = a xor b"),
    ROW(VMIN,     "vmin",     ALU,      binary,         OP(5), "d = min(a, b)"),
    ROW(VMAX,     "vmax",     ALU,      binary,         OP(6), "d = max(a, b)"),
    ROW(VSLL,     "vsll",     ALU,      binary,         OP(7), "d = a shifted left by b"),
    ROW(VSRL,     "vsrl",     ALU,      binary,         OP(8), "d = a shifted right by b"),
    ROW(VSRA,     "vsra",     ALU,      binary,         OP(9), "d = a shifted right by b, with sign"),
    ROW(VSLT,     "vslt",     ALU,      binary,         OP(10), "d = 1 if a < b, else 0"),
    ROW(VSEQ,     "vseq",     ALU,      binary,         OP(11), "d = 1 if a = b, else 0"),
    ROW(VSEL,     "vsel",     ALU,      binary,         OP(12), "d = a if the predicate is set, else b"),
    ROW(VMUL,     "vmul",     MULTIPLY, binary,         OP(13), "d = a * b, wrapping"),
    ROW(VFMUL,    "vfmul",    MULTIPLY, binary_shifted, OP(14),
        "d = a * b / 2^shift, rounded half up and saturated"),
    ROW(VDIV,     "vdiv",     DIVIDE,   binary_shifted, OP(15),
        "d = a * 2^shift / b, rounded towards zero and saturated"),
    ROW(VPLT,     "vplt",     ALU,      compare,        OP(16), "predicate = a < b"),
    ROW(VPEQ,     "vpeq",     ALU,      compare,        OP(17), "predicate = a equals b"),
    ROW(VMOV,     "vmov",     ALU,      unary,          OP(18), "d = b"),
    ROW(VCLZ,     "vclz",     ALU,      unary,          OP(19), "d = the leading zeros of b"),
    ROW(VSQRT,    "vsqrt",    DIVIDE,   unary_shifted,  OP(20), "d = floor(sqrt(max(b, 0) * 2^shift))"),
    ROW(VLOG,     "vlog",     DIVIDE,   unary,          OP(21), "d = log2(max(b, 1)), in Q24"),
    ROW(VEXP,     "vexp",     DIVIDE,   unary_shifted,  OP(22),
        "d = 2^(b / 2^24 + shift), rounded and saturated"),
    ROW(VSIN,     "vsin",     DIVIDE,   unary,          OP(23), "d = the sine of b / 2^32 turns, in Q30"),
    ROW(VCOS,     "vcos",     DIVIDE,   unary,          OP(24), "d = the cosine of b / 2^32 turns, in Q30"),
    ROW(VRQ,      "vrq",      MULTIPLY, requantise,     OP(25), "d = a requantised by b, within the bounds"),
    ROW(VRQ_WIDE, "vrq.wide", MULTIPLY, requantise,     OP(26), "d = a requantised by b, within 32 bits"),
    ROW(VRQ_EVEN,      "vrq.even",      MULTIPLY, requantise_even, OP(25) | TO_EVEN,
        "as vrq, with halves rounded to even"),
    ROW(VRQ_WIDE_EVEN, "vrq.wide.even", MULTIPLY, requantise_even, OP(26) | TO_EVEN,
        "as vrq.wide, with halves rounded to even"),

    ROW(VBOUNDS, "vbounds", ALU,           bounds,        OP(6), "the bounds of vrq become [a, b]"),
    ROW(VLOAD,   "vload",   LRM,           lrm_load,      OP(0), "load one element, or up to 4 words"),
    ROW(VSTORE,  "vstore",  LRM,           lrm_store,     OP(1), "store one element, or up to 4 words"),
    ROW(VNORTH,  "vnorth",  NEIGHBOUR,     neighbour,     OP(7), "d = a of the PE a row before, or 0"),
    ROW(VSOUTH,  "vsouth",  NEIGHBOUR,     neighbour,     OP(8), "d = a of the PE a row after, or 0"),
    ROW(VEAST,   "veast",   NEIGHBOUR,     neighbour,     OP(9), "d = a of the PE a column after, or 0"),
    ROW(VWEST,   "vwest",   NEIGHBOUR,     neighbour,     OP(10), "d = a of the PE a column before, or 0"),
    ROW(VID,     "vid",     ALU,           array_result,  OP(11), "d = this PE's number"),
    ROW(VREAD,   "vread",   SCALAR_ACCESS, pe_read,       OP(12), "d = a of PE number b"),
    ROW(VANY,    "vany",    SCALAR_ACCESS, scalar_result, OP(13), "d = 1 if any predicate is set, else 0"),
};
/* clang-format on */

const char *isa_class_name(IsaClass timing_class) {
    static const char *const names[ISA_CLASS_COUNT] = {
        "alu", "multiply", "divide", "mac", "lrm", "neighbour", "scalar_access", "branch"};
    return names[timing_class];
}

const char *isa_engine_name(IsaEngine engine) {
    static const char *const names[ISA_ENGINE_COUNT] = {"load", "store", "read", "write"};
    return (unsigned)engine < ISA_ENGINE_COUNT ? names[engine] : "?";
}

const char *isa_dma_field_name(IsaDmaField field) {
    static const char *const names[ISA_DMA_FIELD_COUNT] = {
        "source",         "target",         "bytes",         "pattern",        "count1",
        "source_stride1", "target_stride1", "count2",        "source_stride2", "target_stride2",
        "count3",         "source_stride3", "target_stride3"};
    return (unsigned)field < ISA_DMA_FIELD_COUNT ? names[field] : "?";
}
