/* What the program file's reader and writer, the assembler and the disassembler share. */
#ifndef ISA_PROGRAM_H
#define ISA_PROGRAM_H

#include <gpnpu/program.h>

#define PROGRAM_VERSION_SECTION ".gpnpu.version"
#define PROGRAM_MACHINE_SECTION ".gpnpu.machine"
#define PROGRAM_METADATA_SECTION ".gpnpu.metadata"
#define PROGRAM_REGION_NAMES_SECTION ".gpnpu.region_names"

#define PROGRAM_FIRST_REGION_NAME "start" /* of region 0, unless the program names it */

enum { PROGRAM_MAX_METADATA_BYTES = 64 << 20 };

/* Gives region 0, and every region that the code enters, an entry and a name. */
void program_name_regions(GpnpuProgram *program);

/* How many regions a listing must describe, from the first on. The others are just as
 * program_name_regions would make them again. */
guint program_described_regions(const GpnpuProgram *program);

/* The labels and a symbol for each `region` instruction, by address and name, each once. The names
 * stay the program's. */
GArray *program_all_symbols(const GpnpuProgram *program);

#endif
