/* What the assembler and the disassembler share about an instruction's text. */
#ifndef ISA_TEXT_H
#define ISA_TEXT_H

#include "isa/encode.h"

/* Appends the instruction. `name` stands for its target or region, and may be NULL. */
void isa_append_text(GString *text, const IsaInstruction *instruction, const char *name);

/* Whether it names a place in the code, and how many bytes from the instruction that lies. */
bool isa_target_offset(const IsaInstruction *instruction, int32_t *offset_bytes);

/* The name of x register `number` in the RISC-V calling convention. */
const char *isa_register_name(int number);

#endif
