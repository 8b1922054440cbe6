/* How fast an array transfer goes depends on who else uses the banks meanwhile, which is not known
 * when it is issued. So the array engines lag behind the pipeline, and catch up at each instruction
 * that is not ordinary.
 *
 * Priority is fixed, so nobody is delayed by one who comes later in the order. Each user of the
 * banks can therefore book a whole stretch of cycles in a table before the next has its turn, at a
 * cost for each request and none for each cycle. The lanes book exactly. The estimate is in the bus
 * and the external engines, which are taken to go through OCM at an even rate, and in leaving out
 * the scalar core and the port of LRM. */
#include "sim/conflicts.h"

#include "isa/integer.h"
#include "isa/machine.h"
#include "sim/dma.h"
#include "sim/mover.h"
#include "sim/routes.h"

enum { STRETCH_CYCLES = 1024, TICKS = 1 << 16 /* in a cycle */ };

/* The banks that are taken in each cycle of a stretch. */
typedef struct {
    int64_t first_cycle, cycles;
    uint64_t taken[STRETCH_CYCLES];
} Bookings;

static uint64_t next_bank(const Banks *banks, uint64_t bank) {
    return bank >> (banks->count - 1) ? 1 : bank << 1;
}

/* The bus and the external engines. */

/* Requests for consecutive lines, spread evenly over some cycles. */
typedef struct {
    uint32_t address;
    int64_t lines, first_cycle, cycles;
} Sweep;

static void book_sweep(Bookings *bookings, const GpnpuMachine *machine, Sweep sweep) {
    int64_t passed = bookings->first_cycle - sweep.first_cycle;
    if (sweep.lines <= 0 || passed >= sweep.cycles || passed + bookings->cycles <= 0)
        return;
    int64_t period = MAX(MIN(sweep.cycles, INT32_MAX) * TICKS / sweep.lines, TICKS / 16);
    int64_t line = divide_up(MAX(passed, 0) * TICKS, period);
    int64_t end = MIN(sweep.cycles - passed, bookings->cycles) * TICKS;
    Banks banks = banks_all_free(machine);
    uint64_t bank = banks_of(&banks, sweep.address + (uint32_t)line * LINE_BYTES);
    for (int64_t tick = line * period - passed * TICKS; tick < end; tick += period) {
        bookings->taken[(uint64_t)tick / TICKS] |= bank;
        bank = next_bank(&banks, bank);
    }
}

/* The link settles these transfers' times later, with the other cores. This goes by the least. */
static void book_external(Bookings *bookings, const Core *core, IsaEngine engine) {
    const GpnpuMachine *machine = &core->simulator->machine;
    int64_t free_cycle = 0;
    EACH_TRANSFER (core, engine, transfer) {
        const Job *job = &transfer->job;
        int64_t start_cycle = job->start_cycle != NOT_YET
                                  ? job->start_cycle
                                  : MAX(transfer->issue_cycle + 1, free_cycle);
        free_cycle =
            job->end_cycle != NOT_YET ? job->end_cycle : start_cycle + transfer->unshared_cycles;
        int64_t flow_cycle = start_cycle + machine->ext_start_cycles;
        const Footprint *ocm = engine == ISA_ENGINE_READ ? &transfer->target : &transfer->source;
        int64_t lines = transfer->runs * divide_up(ocm->bytes, LINE_BYTES);
        book_sweep(bookings, machine,
                   (Sweep){(uint32_t)ocm->start, lines, flow_cycle + 1, free_cycle - flow_cycle});
    }
}

void conflicts_note_seek(Core *core) {
    /* The bus also fetched what lay ahead of the stream that it leaves. */
    core->clock.traffic.bus_base_bytes +=
        (int64_t)core->bus_left_address + BUS_AHEAD_BYTES - core->bus_address;
}

/* The lanes. Their rules are those of mover.c, from one request to the next. */

/* A lane's cycles count from the start of the stretch. */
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

static void shift_clock(LaneClock *lane, int64_t cycles) {
    lane->grant_cycle += cycles;
    lane->piece_cycle += cycles;
    lane->room_cycle += cycles;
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

static Precedent *precedent_of(Core *core, const Transfer *transfer) {
    return &core->clock.traffic.precedents[transfer->pattern_hash % PRECEDENTS];
}

static void end_transfer(Core *core, Transfer *transfer, int64_t end_cycle) {
    DmaEngine *dma = &core->engines[transfer->engine];
    dma->free_cycle = transfer->job.end_cycle =
        MAX(end_cycle, transfer->job.start_cycle + transfer->unshared_cycles);
    dma->ended++;
    *precedent_of(core, transfer) = (Precedent){transfer->pattern_hash, transfer->unshared_cycles,
                                                dma->free_cycle - transfer->job.start_cycle};
}

/* Returns whether the transfer's last request was in the stretch. */
static bool book_transfer(Core *core, Transfer *transfer, Bookings *bookings) {
    const GpnpuMachine *machine = &core->simulator->machine;
    bool loads = transfer->engine == ISA_ENGINE_LOAD;
    uint64_t banks[MACHINE_MAX_BANKS];
    Banks all = banks_all_free(machine);
    uint32_t start = loads ? transfer->shape.source : transfer->shape.target;
    uint64_t bank = loads && transfer->fill ? 0 : banks_of(&all, start);
    for (int i = 0; i < machine->ocm_banks; i++, bank = next_bank(&all, bank))
        banks[i] = bank;

    Booker booker = {bookings->taken, banks, bookings->cycles, mover_buffer_cycles(machine)};
    const Route *routes = routes_of(core->simulator, transfer);
    Traffic *traffic = &core->clock.traffic;
    int64_t last_cycle = 0, most_left = 0;
    for (int row = 0; row < machine->pe_rows; row++) {
        LaneClock *lane = &traffic->lanes[transfer->engine][row];
        shift_clock(lane, -bookings->first_cycle);
        book_lane(booker, loads, &routes[row], lane);
        shift_clock(lane, bookings->first_cycle);
        last_cycle = MAX(last_cycle, loads ? lane->piece_cycle : lane->grant_cycle);
        most_left = MAX(most_left, routes[row].count - lane->requests);
    }
    transfer->requests_left = most_left;
    if (!most_left)
        end_transfer(core, transfer, last_cycle + 1);
    return !most_left;
}

/* The transfer that an array engine is on, or NULL. */
static Transfer *current_transfer(Core *core, IsaEngine engine) {
    const GpnpuMachine *machine = &core->simulator->machine;
    const DmaEngine *dma = &core->engines[engine];
    Transfer *transfer = dma_transfer(core, engine, dma->ended);
    if (!transfer || transfer->job.start_cycle != NOT_YET)
        return transfer;
    transfer->job.start_cycle = MAX(transfer->issue_cycle + 1, dma->free_cycle);
    transfer->job.flow_cycle =
        transfer->job.start_cycle + machine->array_dma_start_cycles - mover_buffer_cycles(machine);
    int64_t before = transfer->job.flow_cycle - 1;
    for (int row = 0; row < machine->pe_rows; row++)
        core->clock.traffic.lanes[engine][row] = (LaneClock){0, before, before, before};
    return transfer;
}

static int64_t first_request_cycle(Core *core, IsaEngine engine) {
    const Transfer *transfer = current_transfer(core, engine);
    return transfer ? transfer->job.flow_cycle : NOT_YET;
}

/* Works forward by so many cycles, or by a whole stretch if that is less. */
static void advance(Core *core, int64_t cycles, Sweep bus) {
    Traffic *traffic = &core->clock.traffic;
    Bookings bookings;
    bookings.first_cycle = traffic->cycle;
    bookings.cycles = MIN(cycles, STRETCH_CYCLES);
    memset(bookings.taken, 0, (size_t)bookings.cycles * sizeof *bookings.taken);
    book_sweep(&bookings, &core->simulator->machine, bus);
    book_external(&bookings, core, ISA_ENGINE_READ);
    book_external(&bookings, core, ISA_ENGINE_WRITE);
    for (IsaEngine engine = ISA_ENGINE_LOAD; engine <= ISA_ENGINE_STORE; engine++)
        for (Transfer *transfer; (transfer = current_transfer(core, engine));)
            if (transfer->job.flow_cycle >= traffic->cycle + bookings.cycles ||
                !book_transfer(core, transfer, &bookings))
                break;
    traffic->cycle += bookings.cycles;
}

/* Whether the engine would be idle by now even if each transfer took twice its precedent. */
static bool is_long_done(Core *core, IsaEngine engine) {
    const DmaEngine *dma = &core->engines[engine];
    int64_t cycle = dma->free_cycle;
    for (int place = dma->ended; place < dma->count; place++) {
        const Transfer *transfer = dma_transfer(core, engine, place);
        const Precedent *precedent = precedent_of(core, transfer);
        if (precedent->pattern_hash != transfer->pattern_hash ||
            precedent->ideal_cycles != transfer->unshared_cycles)
            return false;
        cycle = MAX(cycle, transfer->issue_cycle + 1) + 2 * precedent->cycles;
    }
    return cycle <= core->now || dma->ended == dma->count;
}

/* Most transfers hide behind the pipeline's work, and then their time moves no other. */
static void end_by_precedent(Core *core) {
    if (!is_long_done(core, ISA_ENGINE_LOAD) || !is_long_done(core, ISA_ENGINE_STORE))
        return;
    for (IsaEngine engine = ISA_ENGINE_LOAD; engine <= ISA_ENGINE_STORE; engine++)
        for (Transfer *transfer; (transfer = current_transfer(core, engine));)
            end_transfer(core, transfer,
                         transfer->job.start_cycle + precedent_of(core, transfer)->cycles);
}

void conflicts_note_transfer(Core *core, IsaEngine engine) {
    Transfer *transfer = dma_transfer(core, engine, core->engines[engine].count - 1);
    transfer->pattern_hash = routes_hash(transfer);
    if (!core->simulator->machine.ocm_banks)
        end_transfer(core, current_transfer(core, engine), 0);
}

static void catch_up(Core *core) {
    Traffic *traffic = &core->clock.traffic;
    if (traffic->cycle >= core->now)
        return;
    int64_t bus_bytes = traffic->bus_base_bytes + core->bus_address - traffic->bus_bytes;
    Sweep bus = {core->bus_address + BUS_AHEAD_BYTES - (uint32_t)bus_bytes, bus_bytes / LINE_BYTES,
                 traffic->cycle, core->now - traffic->cycle};
    traffic->bus_bytes += bus_bytes;
    end_by_precedent(core);
    while (traffic->cycle < core->now &&
           MIN(first_request_cycle(core, ISA_ENGINE_LOAD),
               first_request_cycle(core, ISA_ENGINE_STORE)) < core->now)
        advance(core, core->now - traffic->cycle, bus);
    traffic->cycle = core->now;
}

void conflicts_keep_up(Core *core) {
    enum { MOST_LAG_CYCLES = 32 };
    if (core->now - core->clock.traffic.cycle > MOST_LAG_CYCLES)
        catch_up(core);
}

/* The pipeline goes on at the transfer's end, and other transfers must not be booked far past that
 * as if the bus were still idle. */
static int64_t safe_cycles(Core *core, const Transfer *awaited) {
    enum { LEAST_CYCLES = 8 };
    const DmaEngine *engines = core->engines;
    const Transfer *transfer = current_transfer(core, awaited->engine);
    int64_t ideal_cycles_left =
        transfer->job.start_cycle + transfer->unshared_cycles - core->clock.traffic.cycle;
    int64_t cycles = MAX(MAX(ideal_cycles_left, transfer->requests_left),
                         MIN(LEAST_CYCLES, core->simulator->machine.array_dma_start_cycles));
    int unfinished = engines[ISA_ENGINE_LOAD].count - engines[ISA_ENGINE_LOAD].ended +
                     engines[ISA_ENGINE_STORE].count - engines[ISA_ENGINE_STORE].ended;
    return unfinished == 1 ? 2 * cycles : cycles;
}

void conflicts_await(Core *core, const Transfer *awaited) {
    if (awaited->job.end_cycle != NOT_YET)
        return;
    catch_up(core);
    while (awaited->job.end_cycle == NOT_YET)
        advance(core, safe_cycles(core, awaited), (Sweep){0});
    if (!current_transfer(core, ISA_ENGINE_LOAD) && !current_transfer(core, ISA_ENGINE_STORE))
        core->clock.traffic.cycle = MAX(core->now, awaited->job.end_cycle);
}
