/* The stepping engine, which has the RTL's timing and checks the fast engine. It knows nothing of
 * the future: every cycle, each pipeline issues or stalls, each bank serves one request, each lane
 * and link moves what it can, and each countdown goes down by one. A transfer's bytes move only in
 * its last cycle, where the fast engine moves them at once, so a race that the checks missed would
 * show as a difference. */
#include "sim/code.h"
#include "sim/dma.h"
#include "sim/engine.h"
#include "sim/link.h"
#include "sim/lrm_results.h"
#include "sim/mover.h"
#include "sim/profile.h"
#include "sim/sharing.h"

typedef struct {
    Core *core;
    Operation *operation; /* whose turn it is, or NULL */
    bool issued;
    Outcome outcome;
    int hold_cycles_left, refill_cycles_left;

    int result_cycles_left[SLOT_COUNT];
    const Operation *producers[SLOT_COUNT];
    uint64_t unready, just_ready; /* slots with a countdown, and those whose ended last cycle */
    int bus_cycles_left;
    bool barrier_joined;
    int barrier_cycles_left;

    int fill_start_cycles_left;
    Work fill_work_left;
    Mover movers[ISA_ENGINE_COUNT];
    Stream stream;
    uint64_t scalar_banks; /* of the access that issued in the cycle before */
    Banks banks;
} Pipeline;

#define EACH_SLOT(slots, slot)                                                                     \
    for (uint64_t rest = (slots), slot; rest && ((slot) = (uint64_t)__builtin_ctzll(rest), true);  \
         rest &= rest - 1)

static void count_down(int *cycles_left) {
    if (*cycles_left)
        --*cycles_left;
}

/* The DMA engines and the links. */

static Transfer *current_transfer(const Core *core, IsaEngine engine) {
    return dma_transfer(core, engine, core->engines[engine].ended);
}

/* At the start of a cycle: ends what has no work left, and begins what is next in the queue. */
static void settle_engine(Pipeline *pipeline, IsaEngine engine) {
    Core *core = pipeline->core;
    Mover *mover = &pipeline->movers[engine];
    for (Transfer *transfer; (transfer = current_transfer(core, engine));) {
        if (!mover->transfer) {
            mover_begin(mover, &core->simulator->machine, transfer);
            transfer->job.start_cycle = core->now;
        }
        if (mover_has_work(mover))
            return;
        dma_deliver(core, transfer);
        transfer->job.end_cycle = core->now;
        core->engines[engine].ended++;
        mover->transfer = NULL;
    }
}

static bool fill_flows(const Pipeline *pipeline, IsaEngine engine) {
    return engine == ISA_ENGINE_READ && pipeline->fill_work_left &&
           !pipeline->fill_start_cycles_left;
}

static void step_link(const GpnpuMachine *machine, Pipeline *cluster, IsaEngine engine) {
    Pipeline *end = cluster + machine->num_cores;
    int sharers = 0;
    for (const Pipeline *pipeline = cluster; pipeline < end; pipeline++) {
        const Mover *mover = &pipeline->movers[engine];
        sharers += fill_flows(pipeline, engine) || (mover->transfer && mover_wants_link(mover));
    }
    Work share = sharers ? link_share(machine, engine, sharers) : 0;
    for (Pipeline *pipeline = cluster; pipeline < end; pipeline++) {
        bool fills = fill_flows(pipeline, engine);
        if (fills)
            pipeline->fill_work_left -= MIN(pipeline->fill_work_left, share);
        if (pipeline->movers[engine].transfer)
            mover_step_external(&pipeline->movers[engine], &pipeline->banks, fills ? 0 : share);
    }
}

static void step_lanes(Pipeline *pipeline) {
    Mover *loader = &pipeline->movers[ISA_ENGINE_LOAD];
    Mover *storer = &pipeline->movers[ISA_ENGINE_STORE];
    if (loader->transfer)
        mover_step_load(loader, &pipeline->banks);
    if (storer->transfer)
        mover_step_store(storer, &pipeline->banks, loader->transfer ? loader : NULL);
}

/* The bus and the scalar core come first at the banks. */
static void begin_cycle(Pipeline *pipeline) {
    const GpnpuMachine *machine = &pipeline->core->simulator->machine;
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        settle_engine(pipeline, engine);
    pipeline->banks = banks_all_free(machine);
    stream_fetch(&pipeline->stream, machine, &pipeline->banks);
    pipeline->banks.taken |= pipeline->scalar_banks;
    pipeline->scalar_banks = 0;
}

/* The pipeline. Each of these says whether it stalls in this cycle. */

static bool stall(Core *core, GpnpuStall cause) {
    profile_stall(core, cause, 1);
    return true;
}

static bool stalls_for_fetch(Pipeline *pipeline) {
    Core *core = pipeline->core;
    const GpnpuMachine *machine = &core->simulator->machine;
    if (!pipeline->fill_work_left && code_misses(core, pipeline->operation)) {
        pipeline->fill_start_cycles_left = machine->icache_miss_cycles;
        pipeline->fill_work_left = link_work_of_fill(machine);
    }
    return pipeline->fill_work_left && stall(core, GPNPU_STALL_FETCH);
}

static bool stalls_for_operands(Pipeline *pipeline) {
    const Operation *operation = pipeline->operation;
    bool waits = operation->early_reads & pipeline->just_ready ||
                 (operation->lrm.is_read &&
                  lrm_results_ready_cycle(pipeline->core, operation) > pipeline->core->now);
    EACH_SLOT(pipeline->unready, slot) {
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

static uint64_t scalar_banks(const Pipeline *pipeline) {
    const Operation *operation = pipeline->operation;
    uint32_t bytes = (uint32_t)(operation->ocm_read_bytes + operation->ocm_write_bytes);
    if (!bytes)
        return 0;
    uint32_t address = scalar_address(pipeline->core, operation);
    return banks_of(&pipeline->banks, address) | banks_of(&pipeline->banks, address + bytes - 1);
}

/* A scalar access uses its banks in the cycle after its issue, and gives way to the bus. */
static bool stalls_for_bank(Pipeline *pipeline) {
    const GpnpuMachine *machine = &pipeline->core->simulator->machine;
    Stream stream = pipeline->stream;
    Banks next_cycles = banks_all_free(machine);
    stream_fetch(&stream, machine, &next_cycles);
    if (banks_claim(&next_cycles, scalar_banks(pipeline)))
        return false;
    profile_bank_stall(pipeline->core);
    return true;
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
    if (stalls_for_fetch(pipeline) || stalls_for_operands(pipeline) || stalls_for_bank(pipeline) ||
        stalls_for_transfers(pipeline))
        return false;
    if (pipeline->operation->instruction.opcode == ISA_BARRIER && !pipeline->barrier_joined)
        core->at_barrier = pipeline->barrier_joined = true;
    return true;
}

static void start_countdown(Pipeline *pipeline, uint64_t slots, int cycles) {
    pipeline->unready |= slots;
    EACH_SLOT(slots, slot) {
        pipeline->result_cycles_left[slot] = cycles;
        pipeline->producers[slot] = pipeline->operation;
    }
}

static void issue(Pipeline *pipeline) {
    Core *core = pipeline->core;
    const GpnpuMachine *machine = &core->simulator->machine;
    Operation *operation = pipeline->operation;
    if (core->at_barrier || pipeline->barrier_cycles_left > 1) {
        stall(core, GPNPU_STALL_BARRIER);
        return;
    }
    pipeline->scalar_banks = scalar_banks(pipeline);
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
    if (pipeline->outcome == OUTCOME_SEEK) {
        pipeline->bus_cycles_left = machine->bus_restart_cycles;
        pipeline->stream = stream_from(core->bus_address);
    }
    start_countdown(pipeline, operation->writes, operation->timing.latency_cycles);
    if (operation->lrm.step)
        start_countdown(pipeline, UINT64_C(1) << operation->lrm.base, 1);
    if (operation->lrm.is_written_late)
        lrm_results_add(core, operation);
}

/* A cycle of an instruction's hold takes that cycle's operands from the bus. */
static void take_from_bus(Pipeline *pipeline) {
    const Core *core = pipeline->core;
    const GpnpuMachine *machine = &core->simulator->machine;
    const IsaTiming *timing = &pipeline->operation->timing;
    uint32_t left = core->bus_address - pipeline->stream.position;
    int bytes = machine->bus_width;
    if (timing->products)
        bytes = MIN(bytes, machine->macs_per_pe * timing->bus_bytes / timing->products);
    pipeline->stream.position += pipeline->hold_cycles_left > 1 ? MIN(left, (uint32_t)bytes) : left;
}

static void end_cycle(Pipeline *pipeline) {
    Core *core = pipeline->core;
    pipeline->just_ready = 0;
    EACH_SLOT(pipeline->unready, slot)
    pipeline->just_ready |= (uint64_t)(--pipeline->result_cycles_left[slot] == 0) << slot;
    pipeline->unready &= ~pipeline->just_ready;
    count_down(&pipeline->fill_start_cycles_left);
    count_down(&pipeline->bus_cycles_left);
    count_down(&pipeline->barrier_cycles_left);
    if (pipeline->hold_cycles_left) {
        take_from_bus(pipeline);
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
        begin_cycle(&pipelines[i]);
        ready[i] = is_ready(&pipelines[i]);
    }
    if (sharing_barrier_is_due(simulator) && sharing_pass_barrier(simulator))
        for (int i = 0; i < count; i++)
            pipelines[i].barrier_cycles_left = machine->barrier_cycles;
    for (int i = 0; i < count && !simulator->error; i++)
        if (ready[i])
            issue(&pipelines[i]);
    for (int first = 0; first < count; first += machine->num_cores) {
        step_link(machine, &pipelines[first], ISA_ENGINE_READ);
        step_link(machine, &pipelines[first], ISA_ENGINE_WRITE);
    }
    for (int i = 0; i < count; i++)
        step_lanes(&pipelines[i]);
    for (int i = 0; i < count && !simulator->error; i++)
        if (!pipelines[i].core->exited)
            end_cycle(&pipelines[i]);
}

void stepping_run(Simulator *simulator) {
    int count = simulator->core_count;
    if (!simulator->engine_state) {
        simulator->engine_state = g_new0(Pipeline, count);
        simulator->free_engine_state = g_free;
    }
    Pipeline *pipelines = simulator->engine_state;
    for (int i = 0; i < count; i++)
        pipelines[i].core = &simulator->cores[i];
    while (!simulator_should_stop(simulator))
        step(simulator, pipelines, count);
}
