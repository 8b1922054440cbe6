/* A core's statements as they run, one after the other, which is what the pipeliner works on. */
#ifndef COMPILER_SCHEDULE_INSTANCES_H
#define COMPILER_SCHEDULE_INSTANCES_H

#include "compiler/tile/program.h"

enum { SEARCH_REACH = 1 << 14 }; /* instances, for what an external copy follows or is needed by */

/* Statements without loops or waits. A buffer moves on to its next slot whenever it is filled anew.
 */
GArray *instances_of(TileProgram *program, const GArray *statements);

/* Moves each read down to its first use. The link then brings first what is needed first, such as a
 * layer's weights before the last rows of its input. */
void instances_sink_reads(GArray *instances);

/* The first later instance that conflicts with this one, or the end of the search. */
guint first_conflict(const GArray *instances, guint index);

/* The IsaEngine of a copy, or -1. */
static inline int engine_of(const Statement *statement) {
    return statement->kind == STATEMENT_COPY ? (int)statement->shape->transfer.engine : -1;
}

#endif
