/* Programs as text (docs/assembly.md). Assembling a disassembly gives the same program again. */
#ifndef GPNPU_ASSEMBLY_H
#define GPNPU_ASSEMBLY_H

#include <gpnpu/program.h>

enum { GPNPU_ASSEMBLY_MAX_BYTES = 256 << 20 };

/* `machine` is what the text's own .machine directives start from, or NULL for qc-n. `origin` names
 * the text in messages. */
GpnpuProgram *gpnpu_assemble(const char *text, size_t size, const char *origin,
                             const GpnpuMachine *machine, GError **error);
GpnpuProgram *gpnpu_assemble_file(const char *path, const GpnpuMachine *machine, GError **error);

typedef enum {
    GPNPU_LISTING_WHOLE = 0,
    GPNPU_LISTING_CODE_ONLY = 1, /* for reading: no data and no metadata */
    GPNPU_LISTING_ADDRESSES = 2, /* a comment gives each instruction's address and bits */
} GpnpuListingFlags;

/* The caller frees the text. */
char *gpnpu_disassemble(const GpnpuProgram *program, GpnpuListingFlags flags);
/* One instruction, with a branch's target as an offset; NULL where `address` is outside the code.
 * `size`, which may be NULL, gets its length in bytes. The caller frees the text. */
char *gpnpu_disassemble_at(const GpnpuProgram *program, uint32_t address, int *size);

/* NULL, or a sentence on what this build's disassembler lacks. */
const char *gpnpu_disassembler_limitation(void);

#endif
