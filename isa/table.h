/* The instruction table: one row an instruction, which drives the decoder, the encoder, the
 * assembler, the disassembler and docs/isa.md. */
#ifndef ISA_TABLE_H
#define ISA_TABLE_H

#include "isa/instruction.h"

/* Instructions of one class take the same time: see isa/timing.h. */
typedef enum {
    ISA_CLASS_ALU,           /* scalar or array; also loop, region, core and DMA commands */
    ISA_CLASS_MULTIPLY,      /* also fixed-point multiply and requantise */
    ISA_CLASS_DIVIDE,        /* also square root and the transcendental functions */
    ISA_CLASS_MAC,           /* vmac, vdot */
    ISA_CLASS_LRM,           /* vload, vstore */
    ISA_CLASS_NEIGHBOUR,     /* vnorth and the like */
    ISA_CLASS_SCALAR_ACCESS, /* scalar loads and stores, vread, vany */
    ISA_CLASS_BRANCH,        /* also jumps */
    ISA_CLASS_COUNT
} IsaClass;

typedef struct IsaFamily IsaFamily;

typedef struct {
    const char *mnemonic;
    IsaClass timing_class;
    const IsaFamily *family; /* its operands and encodings: see isa/form.h */
    uint32_t code;           /* the bits that tell it from the rest of its family */
    const char *meaning;
} IsaRow;

extern const IsaRow isa_table[ISA_OPCODE_COUNT];

static inline const char *isa_mnemonic(IsaOpcode opcode) {
    return isa_table[opcode].mnemonic;
}

static inline bool isa_is_rv32im(IsaOpcode opcode) {
    return opcode <= ISA_ECALL;
}

const char *isa_class_name(IsaClass timing_class);
const char *isa_engine_name(IsaEngine engine);
const char *isa_dma_field_name(IsaDmaField field);

#endif
