#include "sim/cosim/lockstep.h"

#include "sim/commit.h"
#include "sim/dma.h"

#include <inttypes.h>

enum { ENTRIES = 2 * (RTL_MAX_AGE + 1) };

/* One instruction's entry in both commit logs. */
typedef struct {
    uint32_t address;
    int64_t issue_cycle, last_cycle;
    GArray *expected, *found; /* of GpnpuWrite */
} Entry;

struct Lockstep {
    Core *core;
    int64_t cycle, issued, judged;
    Entry entries[ENTRIES];
    Entry *holders[ENTRIES]; /* of the pipeline, by cycle; NULL in a stall */
};

Lockstep *lockstep_new(Core *core) {
    Lockstep *lockstep = g_new(Lockstep, 1);
    *lockstep = (Lockstep){.core = core};
    for (Entry *entry = lockstep->entries; entry < lockstep->entries + ENTRIES; entry++) {
        entry->expected = g_array_new(FALSE, FALSE, sizeof(GpnpuWrite));
        entry->found = g_array_new(FALSE, FALSE, sizeof(GpnpuWrite));
    }
    return lockstep;
}

void lockstep_free(Lockstep *lockstep) {
    for (Entry *entry = lockstep->entries; entry < lockstep->entries + ENTRIES; entry++) {
        g_array_unref(entry->expected);
        g_array_unref(entry->found);
    }
    g_free(lockstep);
}

void lockstep_fail(Core *core, uint32_t address, int64_t cycle, const char *format, ...) {
    Simulator *simulator = core->simulator;
    if (simulator->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *difference = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *text = simulator_instruction_text(simulator, address, NULL);
    gpnpu_fail(&simulator->error, GPNPU_ERROR_FAULT,
               "the RTL differs from the simulator at 0x%08x, `%s`, in cycle %" PRId64 ": %s",
               address, text, cycle, difference);
}

/* Instructions. */

static char *place_text(const GpnpuWrite *write) {
    switch (write->place) {
    case GPNPU_PLACE_X: return g_strdup_printf("x%u", write->address);
    case GPNPU_PLACE_V: return g_strdup_printf("v%u of PE %d", write->address, write->pe);
    case GPNPU_PLACE_PREDICATE: return g_strdup_printf("the predicate of PE %d", write->pe);
    case GPNPU_PLACE_LRM: return g_strdup_printf("LRM %u of PE %d", write->address, write->pe);
    default: return g_strdup_printf("OCM 0x%08x", write->address);
    }
}

static char *write_text(const GArray *writes, guint index) {
    if (index >= writes->len)
        return g_strdup("nothing more");
    const GpnpuWrite *write = &g_array_index(writes, GpnpuWrite, index);
    g_autofree char *place = place_text(write);
    return g_strdup_printf("0x%0*x to %s", 2 * write->bytes, write->value, place);
}

static bool agree_at(const Entry *entry, guint index) {
    return index < MIN(entry->expected->len, entry->found->len) &&
           memcmp(&g_array_index(entry->expected, GpnpuWrite, index),
                  &g_array_index(entry->found, GpnpuWrite, index), sizeof(GpnpuWrite)) == 0;
}

static void judge(Core *core, const Entry *entry) {
    guint index = 0;
    while (agree_at(entry, index))
        index++;
    if (index == MAX(entry->expected->len, entry->found->len))
        return;
    g_autofree char *found = write_text(entry->found, index);
    g_autofree char *expected = write_text(entry->expected, index);
    lockstep_fail(core, entry->address, entry->issue_cycle,
                  "the RTL wrote %s, and the simulator %s", found, expected);
}

void lockstep_expect(Lockstep *lockstep, const Operation *operation) {
    Entry *entry = &lockstep->entries[lockstep->issued++ % ENTRIES];
    entry->address = operation->address;
    entry->issue_cycle = lockstep->cycle;
    g_array_set_size(entry->expected, 0);
    g_array_set_size(entry->found, 0);
    commit_list_writes(lockstep->core, operation, entry->expected);
}

static void record(Lockstep *lockstep, const RtlWrite *write) {
    static const GpnpuPlace places[] = {[RTL_X] = GPNPU_PLACE_X,
                                        [RTL_V] = GPNPU_PLACE_V,
                                        [RTL_PREDICATE] = GPNPU_PLACE_PREDICATE,
                                        [RTL_LRM] = GPNPU_PLACE_LRM,
                                        [RTL_OCM] = GPNPU_PLACE_OCM};
    uint32_t address = write->address + (write->place == RTL_OCM ? ISA_OCM_BASE : 0);
    GpnpuWrite found = {places[write->place], write->pe, address, write->bytes, write->value};
    Entry *entry = lockstep->holders[(lockstep->cycle + ENTRIES - write->age) % ENTRIES];
    if (entry)
        g_array_append_val(entry->found, found);
    else
        lockstep_fail(lockstep->core, lockstep->core->pc, lockstep->cycle,
                      "the RTL wrote a result in a stall");
}

void lockstep_observe(Lockstep *lockstep, const RtlCycle *cycle) {
    Entry *holder = NULL;
    if (cycle->stall == RTL_STALL_NONE && lockstep->issued) {
        holder = &lockstep->entries[(lockstep->issued - 1) % ENTRIES];
        holder->last_cycle = lockstep->cycle;
    }
    lockstep->holders[lockstep->cycle % ENTRIES] = holder;
    for (int i = 0; i < cycle->write_count; i++)
        record(lockstep, &cycle->writes[i]);

    const Entry *oldest = &lockstep->entries[lockstep->judged % ENTRIES];
    if (lockstep->judged < lockstep->issued &&
        oldest->last_cycle + RTL_MAX_AGE <= lockstep->cycle) {
        judge(lockstep->core, oldest);
        lockstep->judged++;
    }
    lockstep->cycle++;
}

/* Transfers. */

bool lockstep_lanes_may_race(const Transfer *transfer) {
    return transfer->engine == ISA_ENGINE_STORE && transfer->bytes &&
           !footprint_is_nested(&transfer->target);
}

static bool check_byte(Core *core, const Hardware *hardware, const Transfer *transfer,
                       uint32_t address) {
    Space space = dma_target_space(transfer->engine);
    int pe = (int)(address / ISA_LRM_PE_STRIDE);
    uint32_t offset = address % ISA_LRM_PE_STRIDE;
    uint8_t found = 0;
    uint8_t expected = 0;
    if (space == SPACE_LRM) {
        found = hardware->module->peek(hardware->rtl, pe, offset);
        lane_read(core_tile(core, pe)->lrm, pe % LANES, (int)offset, &expected, 1);
    } else if (space == SPACE_OCM) {
        found = hardware->module->peek(hardware->rtl, -1, address - ISA_OCM_BASE);
        expected = *memory_at(&core->ocm, address);
    } else {
        found = hardware->external[address - ISA_EXTERNAL_BASE];
        expected = *memory_at(&core->simulator->external, address);
    }
    if (found == expected)
        return true;
    g_autofree char *place = space == SPACE_LRM ? g_strdup_printf("LRM %u of PE %d", offset, pe)
                                                : g_strdup_printf("0x%08x", address);
    lockstep_fail(core, transfer->address, transfer->issue_cycle,
                  "the RTL's transfer left 0x%02x in %s, and the simulator's 0x%02x%s", found,
                  place, expected,
                  lockstep_lanes_may_race(transfer)
                      ? "; where two rows store to one byte, the RTL does not keep their order"
                      : "");
    return false;
}

void lockstep_check_transfer(Core *core, const Hardware *hardware, const Transfer *transfer) {
    const Footprint *target = &transfer->target;
    EACH_RUN (target->counts, i, j, k)
        for (int64_t byte = 0; byte < target->bytes; byte++)
            if (!check_byte(core, hardware, transfer,
                            (uint32_t)(footprint_run(target, i, j, k) + byte)))
                return;
}
