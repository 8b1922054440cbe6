/* The RTL runs the program from an external memory of its own, and takes nothing from the
 * simulator. The cycles, the outputs, the exit status and what is printed are the RTL's.
 *
 * The simulator follows it, and executes each instruction in the cycle in which the RTL issues it.
 * It supplies what hardware has no need of: the checks for races and ranges, the counts of bytes
 * and of saturation, and in lock-step the values to compare with. */
#include "sim/cosim/cosim.h"

#include "sim/code.h"
#include "sim/cosim/loader.h"
#include "sim/cosim/lockstep.h"
#include "sim/engine.h"
#include "sim/profile.h"

enum { POLL_CYCLES = 1 << 12 }; /* the usual interval would be seconds here */

typedef struct {
    Core *core;
    Hardware hardware;
    Lockstep *lockstep; /* or NULL */
    int64_t step;       /* of a stream, which the RTL was last started for */

    RtlCycle cycle;       /* the one that the simulator is about to follow */
    Operation *operation; /* whose turn it is, or NULL */
    Outcome outcome;
    int held_cycles; /* 0 until it issues */
} Cosim;

static void cosim_free(void *state) {
    Cosim *cosim = state;
    g_clear_pointer(&cosim->lockstep, lockstep_free);
    if (cosim->hardware.rtl)
        cosim->hardware.module->destroy(cosim->hardware.rtl);
    g_free(cosim->hardware.external);
    g_free(cosim);
}

static void step_rtl(Cosim *cosim) {
    if (!cosim->hardware.module->step(cosim->hardware.rtl, &cosim->cycle))
        lockstep_fail(cosim->core, cosim->core->pc, cosim->core->now, "it broke a rule of AXI");
}

/* Captured tensors are read from the simulator, so they too must be known to be the RTL's. */
static bool wants_lockstep(const GpnpuRunOptions *options) {
    return options->lockstep || options->commit || options->capture || options->capture_all;
}

static void begin_following(Cosim *cosim) {
    g_clear_pointer(&cosim->lockstep, lockstep_free);
    if (wants_lockstep(&cosim->core->simulator->options))
        cosim->lockstep = lockstep_new(cosim->core);
    step_rtl(cosim);
}

static void start(Cosim *cosim, Simulator *simulator) {
    const GpnpuMachine *machine = &simulator->machine;
    size_t external_bytes = (size_t)simulator->external.size;
    cosim->core = simulator->cores;
    cosim->hardware.module = cosim_load(machine, &simulator->error);
    if (!cosim->hardware.module)
        return;
    cosim->hardware.external = simulator_allocate(simulator, external_bytes, "the RTL's memory");
    if (!cosim->hardware.external)
        return;
    memcpy(cosim->hardware.external, simulator->external.bytes, external_bytes);
    RtlSetup setup = {
        .entry = simulator->program->entry,
        .external = cosim->hardware.external,
        .external_base = ISA_EXTERNAL_BASE,
        .external_bytes = (uint32_t)external_bytes,
        .clock_hz = llround(machine->clock_freq_ghz * 1e9),
        .read_rate = machine->ext_rd_bw,
        .write_rate = machine->ext_wr_bw,
        .start_cycles = machine->ext_start_cycles,
        .miss_cycles = machine->icache_miss_cycles,
        .min_run_bytes = machine->ext_min_run_size,
        .barrier_cycles = machine->barrier_cycles,
        .logs_writes = wants_lockstep(&simulator->options),
    };
    cosim->hardware.rtl = cosim->hardware.module->create(&setup);
    if (!cosim->hardware.rtl) {
        gpnpu_fail(&simulator->error, GPNPU_ERROR_CAPACITY, "the host has no memory for the RTL");
        return;
    }
    begin_following(cosim);
}

/* The simulator's external memory is the RTL's of the step before, with the new inputs. */
static void start_warm(Cosim *cosim, const Simulator *simulator) {
    const Hardware *hardware = &cosim->hardware;
    memcpy(hardware->external, simulator->external.bytes, (size_t)simulator->external.size);
    hardware->module->restart(hardware->rtl, simulator_entry(simulator),
                              wants_lockstep(&simulator->options));
    cosim->step = simulator->step;
    begin_following(cosim);
}

/* Transfers. */

static Transfer *current_transfer(const Core *core, IsaEngine engine) {
    return dma_transfer(core, engine, core->engines[engine].ended);
}

static void follow_engine(Cosim *cosim, IsaEngine engine) {
    Core *core = cosim->core;
    Transfer *transfer = current_transfer(core, engine);
    if (transfer && transfer->job.start_cycle == NOT_YET && transfer->issue_cycle < core->now)
        transfer->job.start_cycle = core->now;
    if (!transfer || !(cosim->cycle.transfers_end >> engine & 1))
        return;
    dma_deliver(core, transfer);
    transfer->job.end_cycle = core->now + 1;
    core->engines[engine].ended++;
    if (cosim->lockstep || lockstep_lanes_may_race(transfer))
        lockstep_check_transfer(core, &cosim->hardware, transfer);
}

/* Retires what the instruction has waited for, and returns what it still does, or NULL. */
static Transfer *awaited_transfer(Core *core, const Operation *operation) {
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++) {
        int count = dma_awaited(core, operation, engine);
        if (count > core->engines[engine].ended)
            return current_transfer(core, engine);
        if (count)
            dma_retire(core, engine, count);
    }
    return NULL;
}

/* The pipeline. */

static void count_stall(Cosim *cosim) {
    static const GpnpuStall causes[] = {
        [RTL_STALL_RESULT] = GPNPU_STALL_RESULT,
        [RTL_STALL_BRANCH] = GPNPU_STALL_BRANCH,
        [RTL_STALL_SCALAR_LOAD] = GPNPU_STALL_SCALAR_LOAD,
        [RTL_STALL_BUS] = GPNPU_STALL_BUS,
        [RTL_STALL_ARRAY_DMA] = GPNPU_STALL_ARRAY_DMA,
        [RTL_STALL_EXTERNAL_DMA] = GPNPU_STALL_EXTERNAL_DMA,
        [RTL_STALL_FETCH] = GPNPU_STALL_FETCH,
        [RTL_STALL_BARRIER] = GPNPU_STALL_BARRIER,
    };
    RtlStall stall = cosim->cycle.stall;
    if (stall == RTL_STALL_BANK)
        profile_bank_stall(cosim->core);
    else
        profile_stall(cosim->core, causes[stall], 1);
    if (stall == RTL_STALL_ARRAY_DMA || stall == RTL_STALL_EXTERNAL_DMA) {
        Transfer *transfer = awaited_transfer(cosim->core, cosim->operation);
        if (transfer)
            transfer->wait_cycles++;
    }
}

static bool agrees_on_issue(Cosim *cosim) {
    Core *core = cosim->core;
    if (cosim->cycle.pc != core->pc)
        lockstep_fail(core, core->pc, core->now, "the RTL went to 0x%08x instead", cosim->cycle.pc);
    else if (awaited_transfer(core, cosim->operation))
        lockstep_fail(core, core->pc, core->now, "the RTL did not wait for a transfer");
    else if (cosim->cycle.traps && cosim->operation->instruction.opcode != ISA_EBREAK)
        lockstep_fail(core, core->pc, core->now, "the RTL took it to be illegal");
    return !core->simulator->error;
}

/* The simulator checks a call to print, and the bytes then come from the RTL's OCM. */
static Outcome call_host(Cosim *cosim) {
    Core *core = cosim->core;
    GpnpuRunOptions *options = &core->simulator->options;
    void (*print)(void *, const char *, size_t) = options->print;
    options->print = NULL;
    Outcome outcome = cosim->operation->execute(core, cosim->operation);
    options->print = print;
    if (outcome == OUTCOME_EXIT)
        core->exit_status = (int32_t)cosim->cycle.a0;
    uint32_t length = core->x[ISA_A2];
    if (outcome == OUTCOME_NEXT && print && length) {
        g_autofree uint8_t *bytes = g_malloc(length);
        for (uint32_t i = 0; i < length; i++)
            bytes[i] = cosim->hardware.module->peek(cosim->hardware.rtl, -1,
                                                    core->x[ISA_A1] - ISA_OCM_BASE + i);
        print(options->user, (const char *)bytes, length);
    }
    return outcome;
}

static void issue(Cosim *cosim) {
    Core *core = cosim->core;
    Operation *operation = cosim->operation;
    if (!agrees_on_issue(cosim))
        return;
    cosim->outcome = operation->instruction.opcode == ISA_ECALL
                         ? call_host(cosim)
                         : operation->execute(core, operation);
    if (cosim->outcome == OUTCOME_FAULT)
        return;
    profile_count(core, operation);
    if (cosim->lockstep)
        lockstep_expect(cosim->lockstep, operation);
}

/* A turn lasts through the instruction's hold, and the refill after a jump. */
static bool turn_is_over(const Cosim *cosim) {
    const RtlCycle *next = &cosim->cycle;
    return cosim->held_cycles && next->stall != RTL_STALL_BRANCH &&
           (next->stall != RTL_STALL_NONE || next->issues);
}

static void end_turn(Cosim *cosim) {
    Core *core = cosim->core;
    /* The profile counts a hold from the timing tables. */
    profile_stall(core, GPNPU_STALL_RESULT,
                  cosim->held_cycles - cosim->operation->timing.hold_cycles);
    core_advance(core, cosim->operation, cosim->outcome);
    profile_end_turn(core, cosim->operation);
    cosim->operation = NULL;
    cosim->held_cycles = 0;
}

/* So that the states which a run reports are the RTL's too. */
static void take_states(Cosim *cosim) {
    const GpnpuProgram *program = cosim->core->simulator->program;
    for (guint i = 0; i < program->feeds->len; i++) {
        const GpnpuFeed *feed = gpnpu_program_feed(program, i);
        const GpnpuPort *port = gpnpu_program_input(program, feed->input);
        if (feed->address >= ISA_EXTERNAL_BASE || !gpnpu_shape_elements(&port->shape))
            continue;
        int64_t first = feed->address, end = first + gpnpu_type_bytes(port->format.type);
        for (int axis = 0; axis < port->shape.rank; axis++) {
            int64_t reach = feed->stride_bytes[axis] * (port->shape.extents[axis] - 1);
            first += MIN(reach, 0);
            end += MAX(reach, 0);
        }
        for (int64_t address = first; address < end; address++)
            *memory_to_write(&cosim->core->ocm, address, 1) = cosim->hardware.module->peek(
                cosim->hardware.rtl, -1, (uint32_t)(address - ISA_OCM_BASE));
    }
}

/* The last instructions' results are still on their way. Then the outputs are the RTL's. */
static void finish(Cosim *cosim) {
    for (int i = 0; i < RTL_MAX_AGE; i++) {
        if (cosim->lockstep)
            lockstep_observe(cosim->lockstep, &cosim->cycle);
        step_rtl(cosim);
    }
    Memory *external = &cosim->core->simulator->external;
    memcpy(memory_to_write(external, external->base, external->size), cosim->hardware.external,
           (size_t)external->size);
    take_states(cosim);
}

static void follow_cycle(Cosim *cosim) {
    Core *core = cosim->core;
    if (!cosim->operation) {
        cosim->operation = code_operation(core);
        if (!cosim->operation || !profile_begin_turn(core, cosim->operation))
            return;
    }
    if (cosim->cycle.issues)
        issue(cosim);
    if (core->simulator->error)
        return;
    if (cosim->cycle.stall == RTL_STALL_NONE)
        cosim->held_cycles++;
    else
        count_stall(cosim);
    core->cache_misses += cosim->cycle.refilled;
    if (cosim->lockstep)
        lockstep_observe(cosim->lockstep, &cosim->cycle);
    for (IsaEngine engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        follow_engine(cosim, engine);

    core->now++;
    step_rtl(cosim);
    if (turn_is_over(cosim))
        end_turn(cosim);
    if (core->exited)
        finish(cosim);
    else if (core->now >= core->simulator->options.cycle_limit)
        core_fault_cycle_limit(core);
    if (core->now % POLL_CYCLES == 0)
        core->poll_cycle = core->now;
    simulator_poll(core);
}

void cosim_run(Simulator *simulator) {
    if (!simulator->engine_state) {
        simulator->engine_state = g_new0(Cosim, 1);
        simulator->free_engine_state = cosim_free;
        start(simulator->engine_state, simulator);
    } else if (((Cosim *)simulator->engine_state)->step != simulator->step) {
        start_warm(simulator->engine_state, simulator);
    }
    while (!simulator_should_stop(simulator))
        follow_cycle(simulator->engine_state);
}
