/* First-fit allocation of addresses, for memory that the compiler plans. */
#ifndef COMPILER_SCHEDULE_SPACE_H
#define COMPILER_SCHEDULE_SPACE_H

#include <gpnpu/base.h>

typedef struct {
    int64_t start, end;
    int64_t used_bytes, highest_end;
    GArray *blocks; /* in use, by address */
} Space;

enum { SPACE_FULL = -1, SPACE_ALIGNMENT = 16 };

Space space_over(int64_t start, int64_t end);
void space_clear(Space *space);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Space, space_clear)

/* Each returns an address, or SPACE_FULL. This takes the lowest that is a multiple of `pitch_bytes`
 * from the start... */
int64_t space_take(Space *space, int64_t bytes, int64_t pitch_bytes);
/* ...and this the highest, if that leaves `floor_bytes` below it. */
int64_t space_take_high(Space *space, int64_t bytes, int64_t floor_bytes);
void space_give_back(Space *space, int64_t address);

#endif
