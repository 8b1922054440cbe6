/* Which bytes a statement touches, and whether two statements must keep their order. All here is
 * about instances, whose references do not move. */
#ifndef COMPILER_TILE_HAZARD_H
#define COMPILER_TILE_HAZARD_H

#include "compiler/tile/program.h"

/* The offsets in its buffer within which lies all that the statement touches through a reference.
 * In LRM they are those of any PE. */
Span statement_span(const Statement *statement, int reference);

/* Whether one may write a byte that the other touches. It errs on the side of yes. */
bool statements_conflict(const Statement *one, const Statement *other);

#endif
