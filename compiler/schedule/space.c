/* The blocks in use are few at any one time, so a sorted list of them serves. */
#include "compiler/schedule/space.h"

#include "isa/integer.h"

typedef struct {
    int64_t start, end;
} Span;

Space space_over(int64_t start, int64_t end) {
    return (Space){start, end, 0, start, g_array_new(FALSE, FALSE, sizeof(Span))};
}

void space_clear(Space *space) {
    g_array_unref(space->blocks);
}

/* The free addresses before block `index`, or after the last. */
static Span gap_before(const Space *space, guint index) {
    return (Span){index > 0 ? g_array_index(space->blocks, Span, index - 1).end : space->start,
                  index < space->blocks->len ? g_array_index(space->blocks, Span, index).start
                                             : space->end};
}

static int64_t occupy(Space *space, guint index, int64_t address, int64_t bytes) {
    Span span = {address, address + bytes};
    g_array_insert_val(space->blocks, index, span);
    space->used_bytes += bytes;
    space->highest_end = MAX(space->highest_end, span.end);
    return address;
}

int64_t space_take(Space *space, int64_t bytes, int64_t pitch_bytes) {
    bytes = round_up(MAX(bytes, 1), SPACE_ALIGNMENT);
    for (guint index = 0; index <= space->blocks->len; index++) {
        Span gap = gap_before(space, index);
        int64_t address = space->start + round_up(gap.start - space->start, pitch_bytes);
        if (address + bytes <= gap.end)
            return occupy(space, index, address, bytes);
    }
    return SPACE_FULL;
}

int64_t space_take_high(Space *space, int64_t bytes, int64_t floor_bytes) {
    bytes = round_up(bytes, SPACE_ALIGNMENT);
    for (guint index = space->blocks->len + 1; index-- > 0;) {
        Span gap = gap_before(space, index);
        if (gap.end - bytes >= MAX(gap.start, space->start + floor_bytes))
            return occupy(space, index, gap.end - bytes, bytes);
    }
    return SPACE_FULL;
}

void space_give_back(Space *space, int64_t address) {
    guint index = 0;
    while (g_array_index(space->blocks, Span, index).start != address)
        index++;
    space->used_bytes -= g_array_index(space->blocks, Span, index).end - address;
    g_array_remove_index(space->blocks, index);
}
