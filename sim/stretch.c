/* See stretch.h. Every cycle in the list counts from the start of the stretch. */
#include "sim/stretch.h"

enum { MOST_KEPT_BYTES = 16 << 20 };

/* An entry of the list: a sweep or, with routes, a transfer, which has its lanes' clocks behind it.
 * It has no padding, so lists compare as bytes. */
typedef struct {
    Lanes lanes;
    Sweep sweep;
} Claim;

/* A list, and then the clocks with which the lanes of its last entry end. */
typedef struct {
    size_t bytes;
    uint64_t words[];
} Answer;

struct Stretches {
    GHashTable *answers;
    size_t kept_bytes, list_room;
    Answer *list; /* of the open stretch */
};

static guint hash_list(const void *pointer) {
    const Answer *list = pointer;
    uint64_t sum = 0, hash = 0;
    for (size_t index = 0; index < list->bytes / sizeof *list->words; index++)
        hash += sum = sum * 3 + list->words[index];
    return (guint)(hash ^ hash >> 32);
}

static gboolean is_same_list(const void *first, const void *second) {
    const Answer *one = first, *other = second;
    return one->bytes == other->bytes && memcmp(one->words, other->words, one->bytes) == 0;
}

void stretches_free(Simulator *simulator) {
    Stretches *all = g_steal_pointer(&simulator->stretches);
    routes_forget(simulator);
    if (!all)
        return;
    g_hash_table_unref(all->answers);
    g_free(all->list);
    g_free(all);
}

static void *byte_of(Answer *list, size_t index) {
    return (uint8_t *)list->words + index;
}

static void *lengthen_list(Stretches *all, size_t bytes) {
    if (all->list->bytes + bytes > all->list_room) {
        all->list_room = 2 * (all->list->bytes + bytes);
        all->list = g_realloc(all->list, sizeof(Answer) + all->list_room);
    }
    all->list->bytes += bytes;
    return byte_of(all->list, all->list->bytes - bytes);
}

void stretch_open(Stretch *stretch, Simulator *simulator, int64_t first_cycle, int64_t cycles) {
    if (simulator->stretches &&
        simulator->stretches->kept_bytes + simulator->route_bytes > MOST_KEPT_BYTES)
        stretches_free(simulator);
    if (!simulator->stretches) {
        Stretches none = {g_hash_table_new_full(hash_list, is_same_list, g_free, NULL),
                          .list = g_new(Answer, 1)};
        simulator->stretches = g_memdup2(&none, sizeof none);
    }
    stretch->simulator = simulator;
    stretch->first_cycle = first_cycle;
    stretch->cycles = MIN(cycles, STRETCH_CYCLES);
    stretch->booked_bytes = 0;
    simulator->stretches->list->bytes = 0;
    *(int64_t *)lengthen_list(simulator->stretches, sizeof(int64_t)) = stretch->cycles;
}

static int64_t first_bank(const Stretch *stretch, int64_t address) {
    Banks banks = banks_all_free(&stretch->simulator->machine);
    return __builtin_ctzll(banks_of(&banks, (uint32_t)address));
}

void stretch_add_sweep(Stretch *stretch, Sweep sweep) {
    sweep.first_cycle -= stretch->first_cycle;
    if (sweep.lines <= 0 || sweep.first_cycle + sweep.cycles <= 0 ||
        sweep.first_cycle >= stretch->cycles)
        return;
    sweep.address = ISA_OCM_BASE + first_bank(stretch, sweep.address) * LINE_BYTES;
    *(Claim *)lengthen_list(stretch->simulator->stretches, sizeof(Claim)) = (Claim){.sweep = sweep};
}

static size_t clock_bytes(const Stretch *stretch) {
    return (size_t)stretch->simulator->machine.pe_rows * sizeof(LaneClock);
}

/* Books what is not yet booked of the list. `ends` gets the clocks of its last entry. */
static void book_list(Stretch *stretch, Answer *list, LaneClock *ends) {
    if (!stretch->booked_bytes) {
        bookings_open(&stretch->bookings, &stretch->simulator->machine, stretch->cycles);
        stretch->booked_bytes = sizeof stretch->cycles;
    }
    while (stretch->booked_bytes < list->bytes) {
        const Claim *claim = byte_of(list, stretch->booked_bytes);
        stretch->booked_bytes += sizeof *claim + (claim->lanes.routes ? clock_bytes(stretch) : 0);
        if (claim->lanes.routes)
            bookings_add_lanes(&stretch->bookings, &claim->lanes,
                               memcpy(ends, claim + 1, clock_bytes(stretch)));
        else
            bookings_add_sweep(&stretch->bookings, claim->sweep);
    }
}

static const LaneClock *answer_list(Stretch *stretch) {
    Stretches *all = stretch->simulator->stretches;
    Answer *answer = g_hash_table_lookup(all->answers, all->list);
    if (!answer) {
        const size_t list_size = sizeof(Answer) + all->list->bytes;
        answer = memcpy(g_malloc(list_size + clock_bytes(stretch)), all->list, list_size);
        book_list(stretch, answer, byte_of(answer, answer->bytes));
        g_hash_table_add(all->answers, answer);
        all->kept_bytes += list_size + clock_bytes(stretch);
    }
    return byte_of(answer, answer->bytes);
}

static void shift_clocks(const Stretch *stretch, LaneClock *to, const LaneClock *from,
                         int64_t cycles) {
    for (int row = 0; row < stretch->simulator->machine.pe_rows; row++)
        to[row] = (LaneClock){from[row].requests, from[row].grant_cycle + cycles,
                              from[row].piece_cycle + cycles, from[row].room_cycle + cycles};
}

const Route *stretch_add_transfer(Stretch *stretch, Transfer *transfer, LaneClock *lanes) {
    const Route *routes = routes_of(stretch->simulator, transfer);
    const bool loads = transfer->engine == ISA_ENGINE_LOAD;
    const uint32_t start = loads ? transfer->shape.source : transfer->shape.target;
    Claim *claim =
        lengthen_list(stretch->simulator->stretches, sizeof(Claim) + clock_bytes(stretch));
    *claim =
        (Claim){.lanes = {routes, loads,
                          loads && transfer->fill ? NO_BANK : (int)first_bank(stretch, start)}};
    shift_clocks(stretch, (LaneClock *)(claim + 1), lanes, -stretch->first_cycle);
    shift_clocks(stretch, lanes, answer_list(stretch), stretch->first_cycle);
    return routes;
}
