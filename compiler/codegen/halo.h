/* The code of a halo shift. */
#ifndef COMPILER_CODEGEN_HALO_H
#define COMPILER_CODEGEN_HALO_H

#include "compiler/codegen/builder.h"
#include "compiler/tile/program.h"

/* The runs start at `source` in LRM, and are whole words. It changes only the spare scalars. */
void halo_emit(Builder *builder, const Shift *shift, Address source);

#endif
