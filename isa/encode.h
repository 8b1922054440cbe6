/* Between an IsaInstruction and its 4 or 8 bytes, or its text.
 *
 * What fits, beyond RV32IM's own limits:
 *   - any 32-bit immediate of an array ALU instruction, dma.set or bus.seek;
 *   - an LRM offset or step of 16 bits, signed;
 *   - a loop count of 20 bits, signed, and a body under 1 MB. A loop always takes 8 bytes.
 * Members that an instruction does not use must be 0, and so are they after decoding. An x operand
 * left as ISA_NONE stands for x0. */
#ifndef ISA_ENCODE_H
#define ISA_ENCODE_H

#include "isa/instruction.h"

enum {
    ISA_MAX_INSTRUCTION_BYTES = 8,
    ISA_LOOP_BYTES = 8,
    ISA_MAX_LOOP_COUNT = (1 << 19) - 1,
};

/* Writes the shortest encoding and returns its size, or 0 where there is none. */
int isa_encode(const IsaInstruction *instruction, uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES]);
/* The same, but never shorter than `least_bytes`. */
int isa_encode_at_least(const IsaInstruction *instruction, int least_bytes,
                        uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES]);

/* Returns the size of the instruction at `bytes`, or 0 where it is illegal or cut short. Whatever
 * decodes has legal types and counts, and names no register past 31. */
int isa_decode(const uint8_t *bytes, size_t available, IsaInstruction *instruction);

static inline int isa_size(const IsaInstruction *instruction) {
    uint8_t bytes[ISA_MAX_INSTRUCTION_BYTES];
    return isa_encode(instruction, bytes);
}

/* Assembly text, with targets as offsets, even where it is not encodable. The caller frees it. */
char *isa_instruction_text(const IsaInstruction *instruction);

#endif
