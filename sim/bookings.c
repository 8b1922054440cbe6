/* See bookings.h. */
#include "sim/bookings.h"

#include "isa/integer.h"
#include "isa/machine.h"
#include "sim/mover.h"

enum { TICKS = 1 << 16 }; /* in a cycle */

void bookings_open(Bookings *bookings, const GpnpuMachine *machine, int64_t cycles) {
    bookings->machine = machine;
    bookings->cycles = cycles;
    memset(bookings->taken, 0, (size_t)bookings->cycles * sizeof *bookings->taken);
}

static uint64_t next_bank(const Banks *banks, uint64_t bank) {
    g_assert(banks->count);
    return bank >> (banks->count - 1) ? 1 : bank << 1;
}

void bookings_add_sweep(Bookings *bookings, Sweep sweep) {
    int64_t passed = -sweep.first_cycle;
    int64_t period = MAX(MIN(sweep.cycles, INT32_MAX) * TICKS / sweep.lines, TICKS / 16);
    int64_t line = divide_up(MAX(passed, 0) * TICKS, period);
    int64_t end = MIN(sweep.cycles - passed, bookings->cycles) * TICKS;
    Banks banks = banks_all_free(bookings->machine);
    uint64_t bank = banks_of(&banks, (uint32_t)(sweep.address + line * LINE_BYTES));
    for (int64_t tick = line * period - passed * TICKS; tick < end; tick += period) {
        bookings->taken[(uint64_t)tick / TICKS] |= bank;
        bank = next_bank(&banks, bank);
    }
}

/* The lanes. Their rules are those of mover.c, from one request to the next. */

typedef struct {
    uint64_t *taken;
    const uint64_t *banks; /* by a request's number for it */
    int64_t cycles, buffer_cycles;
} Booker;

/* Books the first cycle from `*cycle` on in which the bank is free, if that is in the stretch. */
static inline bool book(Booker booker, Request request, int64_t *cycle) {
    uint64_t bank = booker.banks[request.bank];
    if (*cycle >= booker.cycles)
        return false;
    while (G_UNLIKELY(booker.taken[*cycle] & bank))
        if (++*cycle == booker.cycles)
            return false;
    booker.taken[*cycle] |= bank;
    return true;
}

/* These return the first request that is left for a later stretch. */
static __attribute__((noinline)) const Request *
book_load_lane(Booker booker, const Request *request, const Request *end, LaneClock *clock) {
    LaneClock lane = *clock;
    for (lane.grant_cycle = MAX(lane.grant_cycle, -1); request < end; request++) {
        int64_t cycle = MAX(lane.grant_cycle + 1, lane.room_cycle);
        if (!book(booker, *request, &cycle))
            break;
        lane.grant_cycle = cycle;
        lane.room_cycle = lane.piece_cycle;
        lane.piece_cycle =
            MAX(cycle + booker.buffer_cycles - 1, lane.piece_cycle) + request->cycles;
    }
    *clock = lane;
    return request;
}

static __attribute__((noinline)) const Request *
book_store_lane(Booker booker, const Request *request, const Request *end, LaneClock *clock) {
    LaneClock lane = *clock;
    for (int64_t least_cycle = MAX(lane.grant_cycle + 1, 0); request < end; request++) {
        int64_t piece_cycle = MAX(lane.piece_cycle, lane.room_cycle - 1) + request->cycles;
        int64_t cycle = MAX(piece_cycle + booker.buffer_cycles, least_cycle);
        if (!book(booker, *request, &cycle))
            break;
        lane.room_cycle = lane.grant_cycle;
        lane.grant_cycle = cycle;
        lane.piece_cycle = piece_cycle;
        least_cycle = cycle + 1;
    }
    *clock = lane;
    return request;
}

static void book_lane(Booker booker, bool loads, const Route *route, LaneClock *lane) {
    for (bool goes_on = true; goes_on && lane->requests < route->count;) {
        int64_t place = lane->requests % ROUTE_LISTED_REQUESTS;
        const Request *first = route->requests + place;
        const Request *end =
            first + MIN(route->count - lane->requests, ROUTE_LISTED_REQUESTS - place);
        const Request *next = (loads ? book_load_lane : book_store_lane)(booker, first, end, lane);
        lane->requests += next - first;
        goes_on = next == end;
    }
}

void bookings_add_lanes(Bookings *bookings, const Lanes *lanes, LaneClock *clocks) {
    const GpnpuMachine *machine = bookings->machine;
    uint64_t banks[MACHINE_MAX_BANKS];
    Banks all = banks_all_free(machine);
    uint64_t bank = lanes->first_bank == NO_BANK ? 0 : UINT64_C(1) << lanes->first_bank;
    for (int i = 0; i < machine->ocm_banks; i++, bank = next_bank(&all, bank))
        banks[i] = bank;

    Booker booker = {bookings->taken, banks, bookings->cycles, mover_buffer_cycles(machine)};
    for (int row = 0; row < machine->pe_rows; row++)
        book_lane(booker, lanes->loads, &lanes->routes[row], &clocks[row]);
}
