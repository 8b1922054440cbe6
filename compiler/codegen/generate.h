/* From a pipelined tile program, all of whose buffers have addresses, to instructions. */
#ifndef COMPILER_CODEGEN_GENERATE_H
#define COMPILER_CODEGEN_GENERATE_H

#include "compiler/tile/program.h"

/* Gives `program` its code, from its `code_address` on, its entries and its watches. Unless
 * `core_stride_bytes` is 0, every core runs the first core's statements, on external buffers of its
 * own that far apart. */
bool generate_code(TileProgram *tiles, int64_t core_stride_bytes, GpnpuProgram *program,
                   GError **error);

#endif
