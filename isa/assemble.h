/* What the assembler's two halves share: isa/assemble.c has the passes and the directives, and
 * isa/mnemonics.c turns one line's instruction into bytes. */
#ifndef ISA_ASSEMBLE_H
#define ISA_ASSEMBLE_H

#include "isa/parser.h"

/* Reads what follows `mnemonic`, and appends its encoding to `out`. */
bool mnemonics_assemble(Parser *parser, const char *mnemonic, GByteArray *out);

#endif
