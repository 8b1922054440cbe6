/* The fast engine. It takes an instruction at a time and never looks at a single cycle: each result
 * and each transfer has the cycle at which it is ready, and a stall is a jump of the core's clock.
 *
 * A core runs on alone until it needs a time that depends on the other cores: the end of an
 * external transfer, an instruction fill or a barrier. It then stands still, with clock.awaited
 * set, until every other core does too and the links can be worked forward. After that it starts
 * the same instruction's turn again, so each part of a turn is harmless to repeat. */
#include "sim/code.h"
#include "sim/conflicts.h"
#include "sim/dma.h"
#include "sim/engine.h"
#include "sim/link.h"
#include "sim/lrm_results.h"
#include "sim/profile.h"
#include "sim/sharing.h"

static inline void stall_until(Core *core, int64_t cycle, GpnpuStall cause) {
    if (cycle > core->now) {
        profile_stall(core, cause, cycle - core->now);
        core->now = cycle;
    }
}

/* Stalls until the job's end, or returns false if that is not yet known. */
static bool await_job(Core *core, const Job *job, GpnpuStall cause) {
    if (job->end_cycle == NOT_YET) {
        core->clock.awaited = job;
        return false;
    }
    stall_until(core, job->end_cycle, cause);
    return true;
}

/* The code whose every instruction lies within the cache line of `address`. */
static Window line_window(const Simulator *simulator, uint32_t address) {
    const GpnpuProgram *program = simulator->program;
    uint32_t line_bytes = (uint32_t)simulator->machine.icache_line_size;
    uint32_t line_start = address - address % line_bytes;
    uint32_t start = MAX(line_start, program->code_address);
    uint32_t end = MIN(line_start + line_bytes - 4, program->code_address + program->code->len);
    return (Window){start, end > start ? end - start : 0};
}

static bool await_fetch(Core *core, const Operation *operation) {
    if (!await_job(core, &core->clock.fill, GPNPU_STALL_FETCH))
        return false;
    if (code_misses(core, operation)) {
        link_start_fill(core);
        return await_job(core, &core->clock.fill, GPNPU_STALL_FETCH);
    }
    core->clock.fetched = line_window(core->simulator, operation->address + operation->size - 1);
    return true;
}

/* When the one register that an instruction needs early was ready, or any time before last cycle.
 */
static int64_t early_ready_cycle(const Clock *clock, const Operation *operation) {
    int slot = __builtin_ctzll(operation->early_reads);
    const Operation *previous = clock->previous;
    if (clock->pending >> slot & 1)
        return clock->ready_cycles[slot];
    if (previous && previous->writes >> slot & 1)
        return clock->previous_issue_cycle + previous->timing.latency_cycles;
    return previous && previous->lrm.step && previous->lrm.base == slot
               ? clock->previous_issue_cycle + 1
               : -1;
}

static int64_t unusual_ready_cycle(const Core *core, const Operation *operation) {
    int64_t cycle = operation->early_reads ? early_ready_cycle(&core->clock, operation) + 1 : 0;
    return MAX(cycle, operation->lrm.is_read ? lrm_results_ready_cycle(core, operation) : 0);
}

static inline __attribute__((always_inline)) void await_operands(Core *core,
                                                                 const Operation *operation) {
    Clock *clock = &core->clock;
    bool is_unusual = operation->early_reads ||
                      (core->now < core->lrm_results.all_ready_cycle && operation->lrm.is_read);
    int64_t unusual_cycle = is_unusual ? unusual_ready_cycle(core, operation) : 0;
    uint64_t needed =
        (operation->reads | (operation->accumulates & ~clock->from_mac)) & clock->pending;
    if (needed) {
        int64_t ready_cycle = 0;
        for (uint64_t slots = needed; slots; slots &= slots - 1) {
            int slot = __builtin_ctzll(slots);
            if (G_UNLIKELY(clock->from_ocm >> slot & 1))
                stall_until(core, clock->ready_cycles[slot], GPNPU_STALL_SCALAR_LOAD);
            ready_cycle = MAX(ready_cycle, clock->ready_cycles[slot]);
        }
        stall_until(core, ready_cycle, GPNPU_STALL_RESULT);
        clock->pending &= ~needed;
    }
    if (is_unusual)
        stall_until(core, unusual_cycle, GPNPU_STALL_RESULT);
    if (operation->timing.bus_bytes)
        stall_until(core, clock->bus_ready_cycle, GPNPU_STALL_BUS);
}

static bool await_transfers(Core *core, const Operation *operation, IsaEngine engine) {
    int count = dma_awaited(core, operation, engine);
    for (int place = 0; place < count; place++) {
        Transfer *transfer = dma_transfer(core, engine, place);
        int64_t before = core->now;
        if (!dma_is_external(engine))
            conflicts_await(core, transfer);
        if (!await_job(core, &transfer->job, profile_dma_stall(engine)))
            return false;
        transfer->wait_cycles += core->now - before;
    }
    if (count) {
        conflicts_keep_up(core);
        dma_retire(core, engine, count);
    }
    return true;
}

static bool await_barrier(Core *core) {
    core->at_barrier = core->clock.barrier.end_cycle == NOT_YET;
    return await_job(core, &core->clock.barrier, GPNPU_STALL_BARRIER);
}

static bool await_all(Core *core, const Operation *operation) {
    if (!await_fetch(core, operation))
        return false;
    await_operands(core, operation);
    if (operation->is_ordinary)
        return true;
    conflicts_keep_up(core);
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        if (!await_transfers(core, operation, engine))
            return false;
    return operation->instruction.opcode != ISA_BARRIER || await_barrier(core);
}

/* The bytes move at once. */
static void start_transfer(Core *core, IsaEngine engine) {
    DmaEngine *dma = &core->engines[engine];
    Transfer *transfer = dma_transfer(core, engine, dma->count - 1);
    dma_deliver(core, transfer);
    if (dma_is_external(engine))
        link_start_transfer(core, engine);
    else
        conflicts_note_transfer(core, engine);
}

static inline void note_results(Core *core, const Operation *operation) {
    Clock *clock = &core->clock;
    uint64_t late = operation->late_writes;
    clock->pending = (clock->pending & ~operation->writes) | late;
    clock->previous = operation;
    clock->previous_issue_cycle = core->now;
    if (operation->lrm.is_written_late)
        lrm_results_add(core, operation);
    if (!late)
        return;
    bool is_load = operation->timing.wait_category == GPNPU_CATEGORY_DATA_OCM;
    clock->from_mac = (clock->from_mac & ~late) | (operation->mix == GPNPU_MIX_MAC ? late : 0);
    clock->from_ocm = (clock->from_ocm & ~late) | (is_load ? late : 0);
    for (; late; late &= late - 1)
        clock->ready_cycles[__builtin_ctzll(late)] = core->now + operation->timing.latency_cycles;
}

/* What an outcome other than OUTCOME_NEXT costs, once the instruction's one cycle is counted. */
static void time_outcome(Core *core, const Operation *operation, Outcome outcome) {
    const GpnpuMachine *machine = &core->simulator->machine;
    int64_t issue_cycle = core->now - operation->timing.hold_cycles;
    if (outcome == OUTCOME_SEEK)
        conflicts_note_seek(core);
    if (outcome == OUTCOME_JUMP)
        stall_until(core, issue_cycle + machine->branch_cycles, GPNPU_STALL_BRANCH);
    else if (outcome == OUTCOME_SEEK)
        core->clock.bus_ready_cycle = issue_cycle + machine->bus_restart_cycles;
    else if (outcome == OUTCOME_TRANSFER)
        start_transfer(core, (IsaEngine)operation->instruction.count);
}

/* Executes an instruction that has nothing left to wait for. False after a fault. */
static inline __attribute__((always_inline)) bool issue(Core *core, Operation *operation) {
    Outcome outcome = operation->execute(core, operation);
    if (G_UNLIKELY(outcome == OUTCOME_FAULT))
        return false;
    note_results(core, operation);
    profile_count(core, operation);
    core->now += operation->timing.hold_cycles;
    if (outcome != OUTCOME_NEXT)
        time_outcome(core, operation, outcome);
    core_advance(core, operation, outcome);
    return true;
}

static bool is_paused(Core *core, const Operation *operation, bool executed) {
    Watcher *watcher = &core->simulator->watcher;
    watcher->has_paused =
        watcher->pauses && watcher->pauses(watcher->user, core, operation, executed);
    return watcher->has_paused;
}

/* Any instruction's whole turn. False after a fault or a pause, or where the core must wait. */
static bool take_turn(Core *core) {
    Operation *operation = code_operation(core);
    if (!operation || !profile_begin_turn(core, operation) || !await_all(core, operation) ||
        is_paused(core, operation, false) || !issue(core, operation))
        return false;
    fast_forget_turn(core);
    profile_end_turn(core, operation);
    if (core->now + !core->exited > core->simulator->options.cycle_limit)
        return core_fault_cycle_limit(core);
    return !is_paused(core, operation, true);
}

void fast_forget_turn(Core *core) {
    core->lines_fetched = 0;
    core->clock.barrier.end_cycle = NOT_YET;
    core->profile.turn_has_begun = false;
}

/* The instruction at the pc, if it is ordinary, decoded before and in the cache line used last. */
static inline Operation *ordinary_operation(const Core *core) {
    const Simulator *simulator = core->simulator;
    if (core->pc - core->clock.fetched.start >= core->clock.fetched.length)
        return NULL;
    Operation *operation = simulator->operations[(core->pc - simulator->program->code_address) / 4];
    return operation && operation->is_ordinary ? operation : NULL;
}

/* The inner loop. Each instruction remembers which came after it last time, so that the host can
 * start on that one before it has worked out the pc. */
static __attribute__((noinline)) bool run_ordinary(Core *core, int64_t horizon) {
    Operation *operation = ordinary_operation(core);
    while (operation && core->now < horizon) {
        await_operands(core, operation);
        if (!issue(core, operation))
            return false;
        if (G_UNLIKELY(!operation->successor || operation->successor_address != core->pc)) {
            operation->successor = ordinary_operation(core);
            operation->successor_address = core->pc;
        }
        operation = operation->successor;
    }
    return true;
}

/* Runs a core until it cannot go on, or it is time to stop or to ask the observer. */
static void run_core(Core *core) {
    const Simulator *simulator = core->simulator;
    int64_t end_cycle = MIN(core->poll_cycle, simulator->stop_cycle);
    int64_t horizon = MIN(end_cycle, simulator->options.cycle_limit);
    core->clock.awaited = NULL;
    profile_resume(core);
    do {
        if (!take_turn(core) || core->exited)
            return;
        if (!simulator->observed && !run_ordinary(core, horizon))
            return;
    } while (core->now < end_cycle && simulator->instructions_left > 0);
    simulator_poll(core);
}

/* Of the cores that can run, the one furthest behind. */
static Core *next_core(const Simulator *simulator) {
    Core *next = NULL;
    EACH_CORE (simulator, core) {
        const Job *awaited = core->clock.awaited;
        bool can_run = !core->exited && (!awaited || awaited->end_cycle != NOT_YET);
        if (can_run && core == simulator->watcher.favourite)
            return core;
        if (can_run && (!next || core->now < next->now))
            next = core;
    }
    return next;
}

/* The barrier instruction's own cycle is the last of the barrier's. */
static void pass_barrier(Simulator *simulator) {
    if (!sharing_pass_barrier(simulator))
        return;
    int64_t last_arrival = 0;
    EACH_CORE (simulator, core)
        last_arrival = MAX(last_arrival, core->now);
    EACH_CORE (simulator, core)
        core->clock.barrier.end_cycle =
            last_arrival + MAX(simulator->machine.barrier_cycles - 1, 0);
}

void fast_run(Simulator *simulator) {
    simulator->watcher.has_paused = false;
    while (!simulator->watcher.has_paused && !simulator_should_stop(simulator)) {
        Core *core = next_core(simulator);
        if (core)
            run_core(core);
        else if (sharing_barrier_is_due(simulator))
            pass_barrier(simulator);
        else
            link_advance(simulator);
    }
}
