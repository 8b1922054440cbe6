/* The blocks in use are few at any one time, so a sorted list of them serves. */
#include "compiler/schedule/space.h"

#include "compiler/code/builder.h"

typedef struct {
    int64_t start, end;
} Span;

Space space_over(int64_t start, int64_t end) {
    return (Space){start, end, 0, start, g_array_new(FALSE, FALSE, sizeof(Span))};
}

void space_drop(Space *space) {
    g_array_unref(space->blocks);
}

int64_t space_take(Space *space, int64_t bytes) {
    bytes = round_up(MAX(bytes, 1), SPACE_ALIGNMENT);
    int64_t address = space->start;
    guint index = 0;
    for (; index < space->blocks->len; index++) {
        const Span *next = &g_array_index(space->blocks, Span, index);
        if (address + bytes <= next->start)
            break;
        address = next->end;
    }
    Span span = {address, address + bytes};
    if (span.end > space->end)
        return SPACE_FULL;
    g_array_insert_val(space->blocks, index, span);
    space->used_bytes += bytes;
    space->highest_end = MAX(space->highest_end, span.end);
    return address;
}

void space_give_back(Space *space, int64_t address) {
    guint index = 0;
    while (g_array_index(space->blocks, Span, index).start != address)
        index++;
    space->used_bytes -= g_array_index(space->blocks, Span, index).end - address;
    g_array_remove_index(space->blocks, index);
}
