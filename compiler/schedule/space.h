/* First-fit allocation of addresses, for memory that the compiler plans. */
#ifndef COMPILER_SCHEDULE_SPACE_H
#define COMPILER_SCHEDULE_SPACE_H

#include "compiler/tile/buffer.h"

typedef struct {
    Span span;
    int64_t highest_end;
    GArray *blocks; /* Span: those in use, by address */
} Space;

Space space_over(Span span);
void space_clear(Space *space);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Space, space_clear)

/* The lowest address that has room, or NO_ADDRESS. */
int64_t space_take(Space *space, int64_t bytes);
/* Takes these very addresses, which are free. */
void space_occupy(Space *space, Span block);
void space_give_back(Space *space, int64_t address);
Span space_widest_gap(const Space *space);

#endif
