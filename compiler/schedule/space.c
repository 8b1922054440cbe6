/* The blocks in use are few at any one time, so a sorted list of them serves. */
#include "compiler/schedule/space.h"

#include "isa/integer.h"

Space space_over(Span span) {
    return (Space){span, span.start, g_array_new(FALSE, FALSE, sizeof(Span))};
}

void space_clear(Space *space) {
    g_array_unref(space->blocks);
}

/* The free addresses before block `index`, or after the last. */
static Span gap_before(const Space *space, guint index) {
    return (Span){index > 0 ? g_array_index(space->blocks, Span, index - 1).end : space->span.start,
                  index < space->blocks->len ? g_array_index(space->blocks, Span, index).start
                                             : space->span.end};
}

void space_occupy(Space *space, Span block) {
    guint index = 0;
    while (index < space->blocks->len &&
           g_array_index(space->blocks, Span, index).start < block.start)
        index++;
    g_array_insert_val(space->blocks, index, block);
    space->highest_end = MAX(space->highest_end, block.end);
}

int64_t space_take(Space *space, int64_t bytes) {
    bytes = round_up(MAX(bytes, 1), BUFFER_ALIGNMENT);
    for (guint index = 0; index <= space->blocks->len; index++) {
        Span gap = gap_before(space, index);
        if (bytes <= gap.end - gap.start) {
            space_occupy(space, (Span){gap.start, gap.start + bytes});
            return gap.start;
        }
    }
    return NO_ADDRESS;
}

void space_give_back(Space *space, int64_t address) {
    guint index = 0;
    while (g_array_index(space->blocks, Span, index).start != address)
        index++;
    g_array_remove_index(space->blocks, index);
}

Span space_widest_gap(const Space *space) {
    Span widest = gap_before(space, 0);
    for (guint index = 1; index <= space->blocks->len; index++) {
        Span gap = gap_before(space, index);
        widest = gap.end - gap.start >= widest.end - widest.start ? gap : widest;
    }
    return widest;
}
