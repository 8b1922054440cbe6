/* The stepping engine, which exists to check the fast one. It knows nothing of the future: every
 * cycle, each pipeline issues or stalls, each lane and link moves what it can, and each countdown
 * goes down by one. A transfer's bytes move only in its last cycle, where the fast engine moves
 * them at once, so a race that the checks missed would show as a difference. */
#include "isa/integer.h"
#include "sim/code.h"
#include "sim/dma.h"
#include "sim/engine.h"
#include "sim/link.h"
#include "sim/profile.h"
#include "sim/sharing.h"

/* A DMA engine, or the instruction fill, at work. */
typedef struct {
    bool busy;
    int start_cycles_left;
    Work link_work_left;
    int64_t lane_cycles_left[MAX_ROWS];
} Mover;

typedef struct {
    Core *core;
    Operation *operation; /* whose turn it is, or NULL */
    bool issued;
    Outcome outcome;
    int hold_cycles_left, refill_cycles_left;

    int result_cycles_left[SLOT_COUNT];
    const Operation *producers[SLOT_COUNT];
    int bus_cycles_left;
    bool barrier_joined;
    int barrier_cycles_left;

    Mover movers[ISA_ENGINE_COUNT], fill;
} Pipeline;

static void count_down(int *cycles_left) {
    if (*cycles_left)
        --*cycles_left;
}

/* The DMA engines and the links. */

static Transfer *current_transfer(const Core *core, IsaEngine engine) {
    return dma_transfer(core, engine, core->engines[engine].ended);
}

static void begin_transfer(const Core *core, const Transfer *transfer, Mover *mover) {
    const GpnpuMachine *machine = &core->simulator->machine;
    *mover = (Mover){.busy = true, .start_cycles_left = machine->array_dma_start_cycles};
    if (dma_is_external(transfer->engine)) {
        mover->start_cycles_left = machine->ext_start_cycles;
        mover->link_work_left = link_work_of_transfer(machine, transfer);
        return;
    }
    const Footprint *lrm =
        transfer->engine == ISA_ENGINE_LOAD ? &transfer->target : &transfer->source;
    int piece_bytes = machine->array_dma_piece_size;
    EACH_RUN (lrm->counts, i, j, k) {
        int64_t row = footprint_run(lrm, i, j, k) / ISA_LRM_PE_STRIDE / machine->pe_cols;
        mover->lane_cycles_left[row] +=
            divide_up(lrm->bytes, piece_bytes) * machine->array_dma_piece_cycles;
    }
}

static bool has_work(const Mover *mover) {
    bool any = mover->start_cycles_left || mover->link_work_left;
    for (int row = 0; row < MAX_ROWS && !any; row++)
        any = mover->lane_cycles_left[row];
    return any;
}

/* At the start of a cycle: ends what has no work left, and begins what is next in the queue. */
static void settle_engine(Pipeline *pipeline, IsaEngine engine) {
    Core *core = pipeline->core;
    Mover *mover = &pipeline->movers[engine];
    for (Transfer *transfer; (transfer = current_transfer(core, engine));) {
        if (!mover->busy) {
            begin_transfer(core, transfer, mover);
            transfer->job.start_cycle = core->now;
        }
        if (has_work(mover))
            return;
        dma_deliver(core, transfer);
        transfer->job.end_cycle = core->now;
        core->engines[engine].ended++;
        mover->busy = false;
    }
}

static bool is_flowing(const Mover *mover) {
    return !mover->start_cycles_left && mover->link_work_left;
}

static void move(Mover *mover, Work share) {
    if (mover->start_cycles_left) {
        mover->start_cycles_left--;
    } else if (mover->busy) {
        mover->link_work_left -= MIN(mover->link_work_left, share);
        for (int row = 0; row < MAX_ROWS; row++)
            mover->lane_cycles_left[row] -= mover->lane_cycles_left[row] > 0;
    }
}

static void step_engines(const GpnpuMachine *machine, Pipeline *cluster, IsaEngine engine) {
    Pipeline *end = cluster + machine->num_cores;
    bool with_fills = engine == ISA_ENGINE_READ;
    int sharers = 0;
    for (const Pipeline *pipeline = cluster; pipeline < end; pipeline++)
        sharers +=
            is_flowing(&pipeline->movers[engine]) || (with_fills && is_flowing(&pipeline->fill));
    Work share = sharers ? link_share(machine, engine, sharers) : 0;
    for (Pipeline *pipeline = cluster; pipeline < end; pipeline++) {
        move(&pipeline->movers[engine], share);
        if (with_fills)
            move(&pipeline->fill, share);
    }
}

/* The pipeline. Each of these says whether it stalls in this cycle. */

static bool stall(Core *core, GpnpuStall cause) {
    profile_stall(core, cause, 1);
    return true;
}

static bool stalls_for_fetch(Pipeline *pipeline) {
    Core *core = pipeline->core;
    const GpnpuMachine *machine = &core->simulator->machine;
    if (!pipeline->fill.link_work_left && code_misses(core, pipeline->operation))
        pipeline->fill = (Mover){.busy = true,
                                 .start_cycles_left = machine->icache_miss_cycles,
                                 .link_work_left = link_work_of_fill(machine)};
    return pipeline->fill.link_work_left && stall(core, GPNPU_STALL_FETCH);
}

static bool stalls_for_operands(Pipeline *pipeline) {
    const Operation *operation = pipeline->operation;
    bool waits = false;
    for (int slot = 0; slot < SLOT_COUNT; slot++) {
        if (!pipeline->result_cycles_left[slot])
            continue;
        const Operation *producer = pipeline->producers[slot];
        uint64_t needed =
            operation->reads | (producer->mix == GPNPU_MIX_MAC ? 0 : operation->accumulates);
        if (!(needed >> slot & 1))
            continue;
        if (producer->timing.wait_category == GPNPU_CATEGORY_DATA_OCM)
            return stall(pipeline->core, GPNPU_STALL_SCALAR_LOAD);
        waits = true;
    }
    if (waits)
        return stall(pipeline->core, GPNPU_STALL_RESULT);
    return operation->timing.bus_bytes && pipeline->bus_cycles_left &&
           stall(pipeline->core, GPNPU_STALL_BUS);
}

static bool stalls_for_transfers(Pipeline *pipeline) {
    Core *core = pipeline->core;
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        int count = dma_awaited(core, pipeline->operation, engine);
        if (count > core->engines[engine].ended) {
            current_transfer(core, engine)->wait_cycles++;
            return stall(core, profile_dma_stall(engine));
        }
        if (count)
            dma_retire(core, engine, count);
    }
    return false;
}

/* The first half of a pipeline's cycle: up to where it could issue or join a barrier. */
static bool is_ready(Pipeline *pipeline) {
    Core *core = pipeline->core;
    if (core->exited || pipeline->issued)
        return false;
    if (!pipeline->operation) {
        pipeline->operation = code_operation(core);
        if (!pipeline->operation || !profile_begin_turn(core, pipeline->operation))
            return false;
    }
    if (stalls_for_fetch(pipeline) || stalls_for_operands(pipeline) ||
        stalls_for_transfers(pipeline))
        return false;
    if (pipeline->operation->instruction.opcode == ISA_BARRIER && !pipeline->barrier_joined)
        core->at_barrier = pipeline->barrier_joined = true;
    return true;
}

static void issue(Pipeline *pipeline) {
    Core *core = pipeline->core;
    const GpnpuMachine *machine = &core->simulator->machine;
    Operation *operation = pipeline->operation;
    if (core->at_barrier || pipeline->barrier_cycles_left > 1) {
        stall(core, GPNPU_STALL_BARRIER);
        return;
    }
    pipeline->outcome = operation->execute(core, operation);
    if (pipeline->outcome == OUTCOME_FAULT)
        return;
    profile_resume(core);
    profile_count(core, operation);
    pipeline->issued = true;
    pipeline->barrier_joined = false;
    pipeline->hold_cycles_left = operation->timing.hold_cycles;
    if (pipeline->outcome == OUTCOME_JUMP)
        pipeline->refill_cycles_left = machine->branch_cycles - 1;
    if (pipeline->outcome == OUTCOME_SEEK)
        pipeline->bus_cycles_left = machine->bus_restart_cycles;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (operation->writes >> slot & 1) {
            pipeline->result_cycles_left[slot] = operation->timing.latency_cycles;
            pipeline->producers[slot] = operation;
        }
}

static void end_cycle(Pipeline *pipeline) {
    Core *core = pipeline->core;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        count_down(&pipeline->result_cycles_left[slot]);
    count_down(&pipeline->bus_cycles_left);
    count_down(&pipeline->barrier_cycles_left);
    if (pipeline->hold_cycles_left) {
        pipeline->hold_cycles_left--;
    } else if (pipeline->refill_cycles_left) {
        pipeline->refill_cycles_left--;
        stall(core, GPNPU_STALL_BRANCH);
    }
    core->now++;
    if (pipeline->issued && !pipeline->hold_cycles_left && !pipeline->refill_cycles_left) {
        core_advance(core, pipeline->operation, pipeline->outcome);
        core->lines_fetched = 0;
        profile_end_turn(core, pipeline->operation);
        pipeline->operation = NULL;
        pipeline->issued = false;
    }
    if (!core->exited && core->now >= core->simulator->options.cycle_limit)
        core_fault_cycle_limit(core);
    simulator_poll(core);
}

static void step(Simulator *simulator, Pipeline *pipelines, int count) {
    const GpnpuMachine *machine = &simulator->machine;
    bool ready[MAX_CORES] = {false};
    for (int i = 0; i < count; i++) {
        for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++)
            settle_engine(&pipelines[i], engine);
        ready[i] = is_ready(&pipelines[i]);
    }
    if (sharing_barrier_is_due(simulator) && sharing_pass_barrier(simulator))
        for (int i = 0; i < count; i++)
            pipelines[i].barrier_cycles_left = machine->barrier_cycles;
    for (int i = 0; i < count && !simulator->error; i++)
        if (ready[i])
            issue(&pipelines[i]);
    for (int first = 0; first < count; first += machine->num_cores)
        for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++)
            step_engines(machine, &pipelines[first], engine);
    for (int i = 0; i < count && !simulator->error; i++)
        if (!pipelines[i].core->exited)
            end_cycle(&pipelines[i]);
}

void stepping_run(Simulator *simulator) {
    int count = simulator->core_count;
    g_autofree Pipeline *pipelines = g_new0(Pipeline, count);
    for (int i = 0; i < count; i++)
        pipelines[i].core = &simulator->cores[i];
    while (!simulator->error && !simulator_has_finished(simulator))
        step(simulator, pipelines, count);
}
