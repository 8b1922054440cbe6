/* The code of one core's statements. */
#ifndef COMPILER_CODEGEN_STATEMENTS_H
#define COMPILER_CODEGEN_STATEMENTS_H

#include "compiler/codegen/builder.h"
#include "compiler/tile/program.h"

/* With `own_buffers`, external ones other than constants lie at BUILDER_CORE_OFFSET. Returns the
 * mark of the warm entry, or 0. */
int statements_emit(Builder *builder, TileProgram *tiles, int core, bool own_buffers);

#endif
