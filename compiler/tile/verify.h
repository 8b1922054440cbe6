/* What must hold of a tile program after every pass. */
#ifndef COMPILER_TILE_VERIFY_H
#define COMPILER_TILE_VERIFY_H

#include "compiler/tile/program.h"

/* Checks that every buffer with an address lies in its memory, that every statement stays within
 * its buffers, and that each copy joins the memories of its engine. Before pipelining, no two
 * buffers that are live at once may share a byte. After it, nothing may race with a copy in flight.
 */
bool tile_program_verify(TileProgram *program, GError **error);

/* The top-level statements of one core between which a buffer is live. */
typedef struct {
    Buffer *buffer;
    guint first, last;
} Lifetime;

/* An array of Lifetime, in the order of their beginnings. What is resident is always live. */
GArray *lifetimes_of(const TileProgram *program, int core);

#endif
