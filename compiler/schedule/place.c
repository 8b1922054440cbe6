/* Puts each tensor in OCM or external memory, and gives it an address there.
 *
 * Going through the calls in order, a tensor takes its place with the first that touches it, and
 * gives it back after the last. One that finds no room in OCM lives outside, and its calls work on
 * it piece by piece. What stays in OCM need not pass over the link, but leaves less room to stage
 * the rest and the weights. So unless there is plenty, each division of OCM is priced by its
 * traffic. */
#include "compiler/schedule/space.h"
#include "compiler/schedule/stage.h"
#include "compiler/tile/verify.h"

#include <math.h>

static void give_back_before(GPtrArray *live, guint statement, Space *space) {
    for (guint place = live->len; place-- > 0;) {
        const Lifetime *earlier = live->pdata[place];
        if (earlier->last < statement) {
            space_give_back(space, earlier->buffer->address);
            g_ptr_array_remove_index_fast(live, place);
        }
    }
}

/* A copy to the host takes no part of the array's time, as long as the next calls leave its source
 * alone. */
static void prolong_sources(const GArray *statements, GArray *lifetimes) {
    enum { CALLS = 4 };
    for (guint index = 0; index < lifetimes->len; index++) {
        Lifetime *own = &g_array_index(lifetimes, Lifetime, index);
        const Statement *last =
            own->last < statements->len ? statement_at(statements, own->last) : NULL;
        if (last && last->kind == STATEMENT_KERNEL && call_is_copy(last->kernel) &&
            last->kernel->output.buffer->role == ROLE_OUTPUT)
            own->last += CALLS;
    }
}

/* Places the tensors that are `from` some memory, and returns whether all fit. */
static bool place_in(const GArray *lifetimes, Memory from, Memory memory, Space *space) {
    g_autoptr(GPtrArray) live = g_ptr_array_new();
    bool all_fit = true;
    for (guint index = 0; index < lifetimes->len; index++) {
        Lifetime *own = &g_array_index(lifetimes, Lifetime, index);
        if (own->buffer->memory != from || own->buffer->address != NO_ADDRESS ||
            (own->buffer->role != ROLE_TENSOR && own->buffer->role != ROLE_RESIDENT))
            continue;
        give_back_before(live, own->first, space);
        own->buffer->address = space_take(space, own->buffer->bytes);
        own->buffer->memory = own->buffer->address == NO_ADDRESS ? MEMORY_EXTERNAL : memory;
        all_fit &= own->buffer->address != NO_ADDRESS;
        if (own->buffer->address != NO_ADDRESS)
            g_ptr_array_add(live, own);
    }
    return all_fit;
}

/* Returns how much of OCM the tensors reach over, and whether all of them are in it. */
static int64_t divide_ocm(const GArray *lifetimes, GPtrArray *unplaced, int64_t limit_bytes,
                          bool *all_fit) {
    for (guint index = 0; index < unplaced->len; index++) {
        Buffer *buffer = unplaced->pdata[index];
        buffer->memory = MEMORY_UNPLACED;
        buffer->address = NO_ADDRESS;
    }
    g_auto(Space) space = space_over((Span){ISA_OCM_BASE, ISA_OCM_BASE + limit_bytes});
    *all_fit = place_in(lifetimes, MEMORY_UNPLACED, MEMORY_OCM, &space);
    return space.highest_end - ISA_OCM_BASE;
}

static double link_cycles(const TileProgram *tiles) {
    g_autoptr(GArray) spans = free_spans(tiles, 0, memory_span(tiles->machine, MEMORY_OCM));
    double cycles = 0;
    for (guint index = 0; index < spans->len; index++) {
        const Statement *statement = statement_at(tiles->cores[0], index);
        const Span *span = &g_array_index(spans, Span, index);
        if (statement->kind != STATEMENT_KERNEL)
            continue;
        /* A kernel's scratch and the gaps in its weights are not known yet. */
        int64_t room_bytes = (span->end - span->start) * 3 / 4;
        Cut cut = cut_choose(tiles, statement->kernel, room_bytes);
        cycles += cut.bytes > room_bytes ? INFINITY : cut.link_cycles;
    }
    return cycles;
}

static void choose_division(const TileProgram *tiles, const GArray *lifetimes) {
    enum { SHARES = 16, PLENTY_SHARES = 12 };
    g_autoptr(GPtrArray) unplaced = g_ptr_array_new();
    EACH_BUFFER (buffer, tiles)
        if (buffer->memory == MEMORY_UNPLACED)
            g_ptr_array_add(unplaced, buffer);
    const int64_t share_bytes = tiles->machine->ocm_size / SHARES;
    bool all_fit = false;
    divide_ocm(lifetimes, unplaced, PLENTY_SHARES * share_bytes, &all_fit);
    if (all_fit && isfinite(link_cycles(tiles)))
        return;
    int64_t best_limit = 0, tried_bytes = INT64_MAX;
    double least = INFINITY;
    for (int64_t limit = (SHARES - 1) * share_bytes; limit >= 0; limit -= share_bytes) {
        if (limit >= tried_bytes)
            continue;
        tried_bytes = divide_ocm(lifetimes, unplaced, limit, &all_fit);
        double cycles = link_cycles(tiles);
        best_limit = cycles < least ? limit : best_limit;
        least = fmin(least, cycles);
    }
    divide_ocm(lifetimes, unplaced, best_limit, &all_fit);
}

bool pass_place(Schedule *schedule, GError **error) {
    const TileProgram *tiles = schedule->tiles;
    g_autoptr(GArray) lifetimes = lifetimes_of(tiles, 0);
    prolong_sources(tiles->cores[0], lifetimes);
    choose_division(tiles, lifetimes);
    g_auto(Space) space = space_over((Span){ISA_EXTERNAL_BASE, INT64_MAX});
    EACH_BUFFER (buffer, tiles)
        if (buffer->role == ROLE_INPUT || buffer->role == ROLE_OUTPUT)
            buffer->address = space_take(&space, buffer->bytes);
    place_in(lifetimes, MEMORY_EXTERNAL, MEMORY_EXTERNAL, &space);
    return check_external_size(space.highest_end - ISA_EXTERNAL_BASE, error);
}
