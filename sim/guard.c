/* The close look at an access that the quick tests of guard.h could not clear. */
#include "sim/guard.h"

#include "sim/dma.h"

#include <inttypes.h>

/* Bytes that an instruction or a new transfer touches. */
typedef struct {
    Space space;
    bool writes;
    const Footprint *footprint;
} Access;

static const char *const space_names[] = {"LRM", "OCM", "external memory"};

static const char *verb(bool writes) {
    return writes ? "writes" : "reads";
}

bool guard_reset(Core *core, GError **error) {
    const Simulator *simulator = core->simulator;
    memset(core->guard.windows, 0, sizeof core->guard.windows);
    guard_note_retired(core, ISA_ENGINE_LOAD);
    if (simulator->step) /* what earlier steps wrote stays written */
        return true;
    guard_release(core);
    if (!simulator->options.check_unwritten)
        return true;
    const char *what = "the check of unwritten memory";
    int64_t lrm_flag_count = (int64_t)(simulator->pe_count + 1) * simulator->machine.lrm_size;
    return memory_init(&core->guard.lrm_written, 0, lrm_flag_count, what, error) &&
           memory_init(&core->guard.ocm_written, core->ocm.base, core->ocm.size, what, error);
}

void guard_release(Core *core) {
    memory_release(&core->guard.ocm_written);
    memory_release(&core->guard.lrm_written);
}

static void add_offsets(Offsets *offsets, int low, int end) {
    offsets->low = MIN(offsets->low, low);
    offsets->end = MAX(offsets->end, end);
    uint8_t *first = &offsets->bits[low / 8];
    uint8_t *last = &offsets->bits[(end - 1) / 8];
    uint8_t from_low = (uint8_t)(UINT8_MAX << low % 8);
    uint8_t to_end = UINT8_MAX >> (7 - (end - 1) % 8);
    if (first == last) {
        *first |= from_low & to_end;
        return;
    }
    *first |= from_low;
    memset(first + 1, UINT8_MAX, (size_t)(last - first - 1));
    *last |= to_end;
}

static void suspect(Guard *guard, bool reads_too, int low, int end) {
    add_offsets(&guard->lrm_suspect[true], low, end);
    if (reads_too)
        add_offsets(&guard->lrm_suspect[false], low, end);
}

void guard_note_queued(Core *core, const Transfer *transfer) {
    Guard *guard = &core->guard;
    memset(guard->windows, 0, sizeof guard->windows);
    bool loads = transfer->engine == ISA_ENGINE_LOAD;
    bool stores = transfer->engine == ISA_ENGINE_STORE && !transfer->fill;
    if (!transfer->bytes || !(loads || stores))
        return;
    const Footprint *lrm = loads ? &transfer->target : &transfer->source;
    int64_t counts[DIMENSIONS];
    for (int i = 0; i < DIMENSIONS; i++)
        counts[i] = dma_offset_step(lrm->strides[i]) ? lrm->counts[i] : 1;
    /* This is redone at every wait, so a transfer that goes over LRM many times just takes all. */
    int lrm_size = core->simulator->machine.lrm_size;
    if (counts[0] * counts[1] * counts[2] * lrm->bytes > lrm_size) {
        suspect(guard, loads, 0, lrm_size);
        return;
    }
    EACH_RUN (counts, i, j, k) {
        int offset = (int)(footprint_run(lrm, i, j, k) % ISA_LRM_PE_STRIDE);
        suspect(guard, loads, offset, offset + (int)lrm->bytes);
    }
}

void guard_note_retired(Core *core, IsaEngine engine) {
    int lrm_size = core->simulator->machine.lrm_size;
    if (dma_is_external(engine))
        return;
    for (int writes = 0; writes < 2; writes++) {
        Offsets *offsets = &core->guard.lrm_suspect[writes];
        memset(offsets->bits, 0, (size_t)(offsets->end + 7) / 8);
        offsets->low = lrm_size;
        offsets->end = 0;
        if (core->simulator->options.check_unwritten)
            add_offsets(offsets, 0, lrm_size);
    }
    for (IsaEngine array = ISA_ENGINE_LOAD; array <= ISA_ENGINE_STORE; array++)
        EACH_TRANSFER (core, array, transfer)
            guard_note_queued(core, transfer);
}

/* Races. */

/* The side of a transfer with which an access could race, or NULL. Reads never race with reads. */
static const Footprint *rival_side(const Transfer *transfer, Space space, bool writes) {
    if (!transfer->bytes)
        return NULL;
    if (dma_target_space(transfer->engine) == space)
        return &transfer->target;
    bool reads_there = dma_source_space(transfer->engine) == space && !transfer->fill;
    return writes && reads_there ? &transfer->source : NULL;
}

static char *place_text(Space space, int64_t address) {
    if (space != SPACE_LRM)
        return g_strdup_printf("%s at 0x%08" PRIx64, space_names[space], address);
    return g_strdup_printf("LRM at offset %" PRId64 " of PE %" PRId64, address % ISA_LRM_PE_STRIDE,
                           address / ISA_LRM_PE_STRIDE);
}

/* The transfers of one engine are in order, so `own_engine` is left out; it may be -1. */
static bool check_races(Core *core, const Access *access, int own_engine) {
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        EACH_TRANSFER (core, engine, transfer) {
            const Footprint *side = rival_side(transfer, access->space, access->writes);
            if (engine == own_engine || !side || !footprint_overlaps(access->footprint, side))
                continue;
            g_autofree char *place = place_text(access->space, access->footprint->start);
            return core_fault(core,
                              "DMA race: it %s %s, and no wait has covered the %s transfer from "
                              "instruction 0x%08x, which %s some of the same bytes",
                              verb(access->writes), place, isa_engine_name(transfer->engine),
                              transfer->address, verb(side == &transfer->target));
        }
    return true;
}

/* Unwritten memory. */

static uint8_t *lrm_flags(const Core *core, int64_t pe, int64_t offset) {
    return memory_at(&core->guard.lrm_written, pe * core->simulator->machine.lrm_size + offset);
}

static uint8_t *any_pe_flags(const Core *core, int64_t offset) {
    return lrm_flags(core, core->simulator->pe_count, offset);
}

void guard_note_ocm_written(Core *core, int64_t address, int64_t bytes) {
    if (core->simulator->options.check_unwritten)
        memset(memory_at(&core->guard.ocm_written, address), true, (size_t)bytes);
}

/* Marks a run as written, or checks that it was. Idle PEs compute in lockstep on whatever their LRM
 * holds, so the pipeline may read a byte that any PE has had written. */
static bool track_run(Core *core, const Access *access, int64_t address, bool by_pipeline) {
    size_t bytes = (size_t)access->footprint->bytes;
    uint8_t *flags = NULL;
    uint8_t *any_flags = NULL;
    if (access->space == SPACE_LRM) {
        flags = lrm_flags(core, address / ISA_LRM_PE_STRIDE, address % ISA_LRM_PE_STRIDE);
        any_flags = any_pe_flags(core, address % ISA_LRM_PE_STRIDE);
    } else {
        flags = any_flags = memory_at(&core->guard.ocm_written, address);
    }
    if (access->writes) {
        memset(flags, true, bytes);
        memset(any_flags, true, bytes);
        return true;
    }
    const uint8_t *wanted = by_pipeline ? any_flags : flags;
    const uint8_t *unwritten = memchr(wanted, false, bytes);
    if (!unwritten)
        return true;
    g_autofree char *place = place_text(access->space, address + (unwritten - wanted));
    return core_fault(core, "it reads %s, which nothing has written", place);
}

static bool track_written(Core *core, const Access *access, bool by_pipeline) {
    if (!core->simulator->options.check_unwritten || access->space == SPACE_EXTERNAL)
        return true;
    EACH_RUN (access->footprint->counts, i, j, k)
        if (!track_run(core, access, footprint_run(access->footprint, i, j, k), by_pipeline))
            return false;
    return true;
}

/* Ranges. */

static bool check_range(Core *core, const Access *access) {
    const Memory *memory = access->space == SPACE_OCM ? &core->ocm : &core->simulator->external;
    const Footprint *footprint = access->footprint;
    if (memory_holds(memory, footprint->low, footprint->end))
        return true;
    int64_t stray = footprint->low < memory->base ? footprint->low : footprint->end - 1;
    return core_fault(core,
                      "address out of range: it %s %s0x%08" PRIx64 ", and %s is 0x%08" PRIx64
                      " to 0x%08" PRIx64,
                      verb(access->writes), stray < 0 ? "-" : "", ABS(stray),
                      space_names[access->space], memory->base, memory->base + memory->size - 1);
}

static bool check_lrm_offsets(Core *core, bool writes, int64_t low, int64_t end) {
    int size = core->simulator->machine.lrm_size;
    return (low >= 0 && end <= size) ||
           core_fault(core,
                      "address out of range: it %s LRM offset %" PRId64 ", and LRM has %d bytes",
                      verb(writes), low < 0 ? low : end - 1, size);
}

/* Checks the offsets and the PEs of a transfer's LRM side apart. */
static bool check_lrm_side(Core *core, const Access *access, int64_t run_bytes) {
    const Footprint *footprint = access->footprint;
    int64_t low = footprint->start % ISA_LRM_PE_STRIDE;
    int64_t end = low + run_bytes;
    for (int i = 0; i < DIMENSIONS; i++) {
        int64_t reach = dma_offset_step(footprint->strides[i]) * (footprint->counts[i] - 1);
        low += MIN(reach, 0);
        end += MAX(reach, 0);
    }
    if (!check_lrm_offsets(core, access->writes, low, end))
        return false;
    int64_t last_pe = (footprint->end - footprint->bytes) / ISA_LRM_PE_STRIDE;
    if (footprint->low < 0 || last_pe >= core->simulator->pe_count)
        return core_fault(core, "address out of range: it %s a PE outside 0 to %d",
                          verb(access->writes), core->simulator->pe_count - 1);
    return true;
}

static bool check_side(Core *core, const Transfer *transfer, const Access *access) {
    bool is_in_range = access->space == SPACE_LRM
                           ? check_lrm_side(core, access, access->footprint->bytes)
                           : check_range(core, access);
    return is_in_range && check_races(core, access, (int)transfer->engine);
}

static bool check_spares_code(Core *core, const Access *target) {
    const GpnpuProgram *program = core->simulator->program;
    Footprint code = footprint_range(program->code_address, program->code->len);
    return target->space != SPACE_EXTERNAL || !footprint_overlaps(target->footprint, &code) ||
           core_fault(core, "it writes over the program's code");
}

bool guard_transfer(Core *core, const Transfer *transfer) {
    Access source = {dma_source_space(transfer->engine), false, &transfer->source};
    Access target = {dma_target_space(transfer->engine), true, &transfer->target};
    /* A fill reads nothing, but on the store engine its source names the lanes that work. */
    bool source_is_good = transfer->fill
                              ? source.space != SPACE_LRM || check_lrm_side(core, &source, 1)
                              : check_side(core, transfer, &source);
    return source_is_good && check_side(core, transfer, &target) &&
           check_spares_code(core, &target);
}

bool guard_track_transfer(Core *core, const Transfer *transfer) {
    Access source = {dma_source_space(transfer->engine), false, &transfer->source};
    Access target = {dma_target_space(transfer->engine), true, &transfer->target};
    return (transfer->fill || track_written(core, &source, false)) &&
           track_written(core, &target, false);
}

/* The widest stretch of OCM around a good access that lies outside the bounds of every rival. */
static Window safe_window(const Core *core, const Access *access, int64_t limit) {
    int64_t low = core->ocm.base;
    int64_t end = MIN(low + core->ocm.size, limit);
    for (int engine = 0; engine < ISA_ENGINE_COUNT; engine++)
        EACH_TRANSFER (core, engine, transfer) {
            const Footprint *side = rival_side(transfer, SPACE_OCM, access->writes);
            if (side && side->end <= access->footprint->low)
                low = MAX(low, side->end);
            else if (side)
                end = MIN(end, side->low);
        }
    return (Window){(uint32_t)low, (uint32_t)MAX(end - low, 0)};
}

bool guard_ocm_closely(Core *core, OcmAccess access, uint32_t address, int bytes) {
    Footprint footprint = footprint_range(address, bytes);
    Access own = {SPACE_OCM, access == OCM_SCALAR_WRITE, &footprint};
    if (!check_range(core, &own) || !check_races(core, &own, -1) ||
        !track_written(core, &own, true))
        return false;
    int64_t limit = access == OCM_BUS_READ ? core->bus_limit : UINT32_MAX;
    if (footprint.end > limit)
        return core_fault(core,
                          "stale bus: it takes OCM at 0x%08" PRIx64 " from the bus, but the scalar "
                          "core has stored there since the last bus.seek",
                          limit);
    if (!core->simulator->options.check_unwritten)
        core->guard.windows[access] = safe_window(core, &own, limit);
    return true;
}

static bool check_pes(Core *core, int first_pe, int pe_count, bool writes, int offset, int bytes) {
    if (!check_lrm_offsets(core, writes, offset, (int64_t)offset + bytes))
        return false;
    Footprint footprint =
        footprint_strided((int64_t)first_pe * ISA_LRM_PE_STRIDE + offset, bytes,
                          (uint32_t[]){pe_count, 1, 1}, (int32_t[]){ISA_LRM_PE_STRIDE, 0, 0});
    Access own = {SPACE_LRM, writes, &footprint};
    return check_races(core, &own, -1) && track_written(core, &own, true);
}

bool guard_lrm_of_pe(Core *core, int pe, bool writes, int offset, int bytes) {
    return check_pes(core, pe, 1, writes, offset, bytes);
}

bool guard_lrm_closely(Core *core, bool writes, int offset, int bytes, bool predicated) {
    int pe_count = core->simulator->pe_count;
    if (!predicated)
        return check_pes(core, 0, pe_count, writes, offset, bytes);
    if (!check_lrm_offsets(core, writes, offset, (int64_t)offset + bytes))
        return false;
    for (int pe = 0; pe < pe_count; pe++)
        if (core_tile(core, pe)->predicate.lane[pe % LANES] &&
            !guard_lrm_of_pe(core, pe, writes, offset, bytes))
            return false;
    return true;
}
