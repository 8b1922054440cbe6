/* When a job on a shared link ends depends on what other cores do meanwhile. Shares change only
 * when a job starts to flow or ends, so the fast engine goes from one such event to the next. */
#include "sim/link.h"

#include "sim/dma.h"

enum {
    EVERY_SHARE = 840, /* a multiple of any number of cores in a cluster */
    CORE_FLOWS = 3,    /* read, write and instruction fill */
};

Work link_work_of_bytes(const GpnpuMachine *machine, int64_t bytes) {
    return (Work)bytes * (Work)llround(machine->clock_freq_ghz * 1e9) * EVERY_SHARE;
}

static Work work_of_transfer(const GpnpuMachine *machine, const Transfer *transfer) {
    int64_t run_bytes = MAX((int64_t)transfer->shape.run_bytes, machine->ext_min_run_size);
    return link_work_of_bytes(machine, transfer->runs * run_bytes);
}

Work link_work_of_fill(const GpnpuMachine *machine) {
    return link_work_of_bytes(machine, machine->icache_line_size);
}

Work link_share(const GpnpuMachine *machine, IsaEngine engine, int sharers) {
    int64_t bandwidth = engine == ISA_ENGINE_WRITE ? machine->ext_wr_bw : machine->ext_rd_bw;
    return (Work)bandwidth * (Work)(EVERY_SHARE / sharers);
}

void link_start_fill(Core *core) {
    const GpnpuMachine *machine = &core->simulator->machine;
    core->clock.fill = (Job){
        .start_cycle = core->now,
        .flow_cycle = core->now + machine->icache_miss_cycles,
        .end_cycle = NOT_YET,
        .work = link_work_of_fill(machine),
    };
}

void link_start_transfer(Core *core, IsaEngine engine) {
    const GpnpuMachine *machine = &core->simulator->machine;
    const DmaEngine *dma = &core->engines[engine];
    Transfer *transfer = dma_transfer(core, engine, dma->ended);
    if (!transfer || transfer->job.start_cycle != NOT_YET)
        return;
    Job *job = &transfer->job;
    job->start_cycle = MAX(transfer->issue_cycle + 1, dma->free_cycle);
    job->flow_cycle = job->start_cycle + machine->ext_start_cycles;
    job->work = work_of_transfer(machine, transfer);
}

/* A job that has started and not ended. */
typedef struct {
    Core *core;
    IsaEngine engine;
    Job *job;
    bool has_turn; /* it flows, and does not wait for a fill */
    Work share;
} Flow;

/* Lists the jobs on one link, with their shares as of link_cycle, and returns the list's end. */
static Flow *list_link(Simulator *simulator, Core *cluster, IsaEngine engine, Flow *flows) {
    Flow *end = flows;
    int sharers = 0;
    for (Core *core = cluster; core < cluster + simulator->machine.num_cores; core++) {
        Flow *own = end;
        Transfer *transfer = dma_transfer(core, engine, core->engines[engine].ended);
        if (engine == ISA_ENGINE_READ && core->clock.fill.end_cycle == NOT_YET)
            *end++ = (Flow){core, engine, &core->clock.fill, false, 0};
        if (transfer)
            *end++ = (Flow){core, engine, &transfer->job, false, 0};
        while (own < end && own->job->flow_cycle > simulator->link_cycle)
            own++;
        if (own < end) {
            own->has_turn = true;
            sharers++;
        }
    }
    for (Flow *flow = flows; flow < end; flow++)
        if (sharers && flow->has_turn)
            flow->share = link_share(&simulator->machine, engine, sharers);
    return end;
}

static int64_t next_event_cycle(const Flow *flow, int64_t now) {
    if (!flow->share)
        return flow->job->flow_cycle > now || !flow->job->work ? flow->job->flow_cycle : NOT_YET;
    return now + (int64_t)((flow->job->work + flow->share - 1) / flow->share);
}

static void end_flow(const Flow *flow, int64_t cycle) {
    flow->job->end_cycle = cycle;
    if (flow->job == &flow->core->clock.fill)
        return;
    DmaEngine *dma = &flow->core->engines[flow->engine];
    dma->ended++;
    dma->free_cycle = cycle;
    link_start_transfer(flow->core, flow->engine);
}

void link_advance(Simulator *simulator) {
    Flow flows[MAX_CORES * CORE_FLOWS];
    Flow *end = flows;
    for (int first = 0; first < simulator->core_count; first += simulator->machine.num_cores) {
        end = list_link(simulator, &simulator->cores[first], ISA_ENGINE_READ, end);
        end = list_link(simulator, &simulator->cores[first], ISA_ENGINE_WRITE, end);
    }
    g_assert(end > flows);

    int64_t now = simulator->link_cycle;
    int64_t next = NOT_YET;
    for (const Flow *flow = flows; flow < end; flow++)
        next = MIN(next, next_event_cycle(flow, now));
    for (const Flow *flow = flows; flow < end; flow++) {
        Job *job = flow->job;
        job->work -= MIN(job->work, flow->share * (Work)(next - now));
        if (!job->work && job->flow_cycle <= next)
            end_flow(flow, next);
    }
    simulator->link_cycle = next;
}
