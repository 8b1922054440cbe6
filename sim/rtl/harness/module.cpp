/* The module that the library loads: a core, with its clock, its external memory and a barrier.
 * ROWS and COLUMNS come from the build. */
#include "external_memory.h"
#include "write_log.h"

#include <optional>
#include <string>
#include <verilated_syms.h>

/* By default a context starts a thread for each processor. */
struct OneThreadContext : VerilatedContext {
    OneThreadContext() {
        threads(1);
    }
};

struct Rtl {
    explicit Rtl(const RtlSetup &given);
    ~Rtl();
    void restart(uint32_t entry, bool logs_writes);
    bool step(RtlCycle &cycle);
    uint8_t peek(int pe, uint32_t offset) const;

  private:
    static constexpr int OCM_BANKS = 2 * ROWS, LRM_BANKS = 8;
    static constexpr int DRAIN_CYCLES = 16; /* more than any result takes to reach its SRAM */

    void reset(bool warm);
    void tick();
    const uint8_t *contents_of(const std::string &sram) const;
    void find_memories();

    RtlSetup setup;
    OneThreadContext context;
    Vprobe core{&context};
    std::optional<ExternalMemory> memory{std::in_place, setup};
    WriteLog log;
    int64_t now = 0;
    int barrier_cycles = 0;
    const uint8_t *ocm[OCM_BANKS], *lrm[ROWS * COLUMNS][LRM_BANKS];
};

Rtl::Rtl(const RtlSetup &given) : setup(given) {
    find_memories();
    reset(false);
}

void Rtl::reset(bool warm) {
    core.warm = warm;
    core.entry = setup.entry;
    core.next_logs = setup.logs_writes;
    core.reset = true;
    tick();
    core.reset = false;
    while (!core.has_turn)
        tick();
}

void Rtl::restart(uint32_t entry, bool logs_writes) {
    for (int i = 0; i < DRAIN_CYCLES; i++)
        tick();
    setup.entry = entry;
    setup.logs_writes = logs_writes;
    memory.emplace(setup);
    now = 0;
    reset(true);
}

/* A model takes itself out of its thread's latest context, which may be another core's. */
Rtl::~Rtl() {
    Verilated::threadContextp(&context);
}

void Rtl::tick() {
    core.clock = false;
    core.eval();
    core.clock = true;
    core.eval();
}

const uint8_t *Rtl::contents_of(const std::string &sram) const {
    const VerilatedScope *scope = context.scopeFind(("TOP.probe.core." + sram + ".sram").c_str());
    return static_cast<const uint8_t *>(scope->varFind("words")->datap());
}

void Rtl::find_memories() {
    auto indexed = [](const char *name, int i) { return name + ("[" + std::to_string(i) + "]"); };
    for (int bank = 0; bank < OCM_BANKS; bank++)
        ocm[bank] = contents_of(indexed("ocm.g_bank", bank));
    for (int pe = 0; pe < ROWS * COLUMNS; pe++)
        for (int bank = 0; bank < LRM_BANKS; bank++)
            lrm[pe][bank] =
                contents_of(indexed("array.g_row", pe / COLUMNS) +
                            indexed(".g_column", pe % COLUMNS) + indexed(".pe.lrm.g_bank", bank));
}

uint8_t Rtl::peek(int pe, uint32_t offset) const {
    if (pe < 0)
        return ocm[offset / 16 % OCM_BANKS][offset / 16 / OCM_BANKS * 16 + offset % 16];
    return lrm[pe][offset / 4 % LRM_BANKS][offset / 4 / LRM_BANKS * 4 + offset % 4];
}

bool Rtl::step(RtlCycle &cycle) {
    cycle = {};
    cycle.stall = RtlStall(core.stall);
    cycle.issues = core.issues;
    cycle.traps = core.traps;
    cycle.pc = core.pc;
    cycle.a0 = core.call_arguments[0];
    cycle.refilled = core.refilled;
    cycle.transfers_end = core.transfers_end;
    if (setup.logs_writes) {
        const std::vector<RtlWrite> &writes = log.sample(core);
        cycle.write_count = int(writes.size());
        cycle.writes = writes.data();
    }

    /* The only core is also the last to arrive. */
    barrier_cycles = core.at_barrier && !core.issues ? barrier_cycles + 1 : 0;
    core.next_barrier_release = barrier_cycles + 1 >= setup.barrier_cycles;
    bool is_legal = memory->serve(core, now++);
    tick();
    return is_legal;
}

static Rtl *create(const RtlSetup *setup) {
    try {
        return new Rtl(*setup);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

static void destroy(Rtl *rtl) {
    delete rtl;
}

static void restart(Rtl *rtl, uint32_t entry, bool logs_writes) {
    rtl->restart(entry, logs_writes);
}

static bool step(Rtl *rtl, RtlCycle *cycle) {
    return rtl->step(*cycle);
}

static uint8_t peek(const Rtl *rtl, int pe, uint32_t offset) {
    return rtl->peek(pe, offset);
}

extern "C" __attribute__((visibility("default")))
const RtlModule RTL_MODULE = {create, destroy, restart, step, peek};
