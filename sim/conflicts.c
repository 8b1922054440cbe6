/* How fast an array transfer goes depends on who else uses the banks meanwhile, which is not known
 * when it is issued. So the array engines lag behind the pipeline, and catch up at its DMA
 * instructions. The estimate is in the bus and the external engines, which are taken to go through
 * OCM at an even rate, and in leaving out the scalar core and the port of LRM. */
#include "sim/conflicts.h"

#include "isa/integer.h"
#include "sim/dma.h"
#include "sim/mover.h"
#include "sim/stretch.h"

/* The link settles these transfers' times later, with the other cores. This goes by the least. */
static void book_external(Stretch *stretch, const Core *core, IsaEngine engine) {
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
        stretch_add_sweep(stretch,
                          (Sweep){ocm->start, lines, flow_cycle + 1, free_cycle - flow_cycle});
    }
}

void conflicts_note_seek(Core *core) {
    /* The bus also fetched what lay ahead of the stream that it leaves. */
    core->clock.traffic.bus_base_bytes +=
        (int64_t)core->bus_left_address + BUS_AHEAD_BYTES - core->bus_address;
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
static bool book_transfer(Core *core, Transfer *transfer, Stretch *stretch) {
    LaneClock *lanes = core->clock.traffic.lanes[transfer->engine];
    const Route *routes = stretch_add_transfer(stretch, transfer, lanes);
    int64_t last_cycle = 0;
    transfer->requests_left = 0;
    for (int row = 0; row < core->simulator->machine.pe_rows; row++) {
        last_cycle = MAX(last_cycle, MAX(lanes[row].piece_cycle, lanes[row].grant_cycle));
        transfer->requests_left =
            MAX(transfer->requests_left, routes[row].count - lanes[row].requests);
    }
    if (!transfer->requests_left)
        end_transfer(core, transfer, last_cycle + 1);
    return !transfer->requests_left;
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
    Stretch stretch;
    stretch_open(&stretch, core->simulator, traffic->cycle, cycles);
    stretch_add_sweep(&stretch, bus);
    book_external(&stretch, core, ISA_ENGINE_READ);
    book_external(&stretch, core, ISA_ENGINE_WRITE);
    for (IsaEngine engine = ISA_ENGINE_LOAD; engine <= ISA_ENGINE_STORE; engine++)
        for (Transfer *transfer; (transfer = current_transfer(core, engine));)
            if (transfer->job.flow_cycle >= traffic->cycle + stretch.cycles ||
                !book_transfer(core, transfer, &stretch))
                break;
    traffic->cycle += stretch.cycles;
}

/* Whether the engine would be idle by now even if each transfer took a quarter longer than its
 * precedent. */
static bool is_long_done(Core *core, IsaEngine engine) {
    const DmaEngine *dma = &core->engines[engine];
    int64_t cycle = dma->free_cycle;
    for (int place = dma->ended; place < dma->count; place++) {
        const Transfer *transfer = dma_transfer(core, engine, place);
        const Precedent *precedent = precedent_of(core, transfer);
        if (precedent->pattern_hash != transfer->pattern_hash ||
            precedent->ideal_cycles != transfer->unshared_cycles)
            return false;
        cycle = MAX(cycle, transfer->issue_cycle + 1) + precedent->cycles * 5 / 4;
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
