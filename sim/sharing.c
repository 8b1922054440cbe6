/* Races between cores. Between two barriers, a byte of external memory that one core writes may be
 * touched by no other, whichever gets there first. So each byte that any core uses has a shadow
 * byte that says who, in pages that appear on demand and go at each barrier. */
#include "sim/sharing.h"

#include "sim/dma.h"

#include <inttypes.h>

/* A shadow byte is one of these, or 1 + the number of its only user, with WRITTEN if that wrote. */
enum { UNUSED = 0, READ_BY_SEVERAL = 0x7f, WRITTEN = 0x80, SHADOW_PAGE_BYTES = 1 << 16 };

static uint8_t *shadow_page(Simulator *simulator, int64_t address) {
    void *key = GSIZE_TO_POINTER((size_t)address / SHADOW_PAGE_BYTES);
    uint8_t *page = g_hash_table_lookup(simulator->external_users, key);
    if (!page) {
        page = simulator_allocate(simulator, SHADOW_PAGE_BYTES, "the check of races between cores");
        if (page)
            g_hash_table_insert(simulator->external_users, key, page);
    }
    return page;
}

static bool report_race(Core *core, int64_t address, bool writes, int shadow) {
    g_autofree char *other = shadow == READ_BY_SEVERAL
                                 ? g_strdup("other cores read")
                                 : g_strdup_printf("core %d %s", (shadow & ~WRITTEN) - 1,
                                                   shadow & WRITTEN ? "writes" : "reads");
    return core_fault(core,
                      "race between cores: this one %s external memory at 0x%08" PRIx64
                      ", which %s with no barrier between",
                      writes ? "writes" : "reads", address, other);
}

/* How many of `length` bytes equal the first. Mostly all do, which memcmp finds quickly. */
static int64_t equal_bytes(const uint8_t *bytes, int64_t length) {
    enum { STRETCH = 256 };
    length = MIN(length, STRETCH);
    if (memcmp(bytes, bytes + 1, (size_t)length - 1) == 0)
        return length;
    int64_t count = 1;
    while (bytes[count] == bytes[0])
        count++;
    return count;
}

static bool claim_run(Core *core, int64_t address, int64_t end, bool writes) {
    int self = core->number + 1;
    while (address < end) {
        int64_t offset = address % SHADOW_PAGE_BYTES;
        uint8_t *page = shadow_page(core->simulator, address);
        if (!page)
            return false;
        uint8_t *shadow = page + offset;
        int64_t length = equal_bytes(shadow, MIN(end - address, SHADOW_PAGE_BYTES - offset));
        bool is_own = *shadow == UNUSED || (*shadow & ~WRITTEN) == self;
        if (!is_own && (writes || *shadow & WRITTEN))
            return report_race(core, address, writes, *shadow);
        memset(shadow, is_own ? *shadow | self | (writes ? WRITTEN : 0) : READ_BY_SEVERAL,
               (size_t)length);
        address += length;
    }
    return true;
}

bool sharing_claim(Core *core, const Transfer *transfer) {
    bool writes = transfer->engine == ISA_ENGINE_WRITE;
    bool reads = transfer->engine == ISA_ENGINE_READ && !transfer->fill;
    if (core->simulator->core_count == 1 || !transfer->bytes || !(reads || writes))
        return true;
    core->wrote_external |= writes;
    const Footprint *footprint = writes ? &transfer->target : &transfer->source;
    EACH_RUN (footprint->counts, i, j, k) {
        int64_t address = footprint_run(footprint, i, j, k);
        if (!claim_run(core, address, address + footprint->bytes, writes))
            return false;
    }
    return true;
}

bool sharing_barrier_is_due(const Simulator *simulator) {
    bool anyone_waits = false;
    EACH_CORE (simulator, core) {
        if (!core->exited && !core->at_barrier)
            return false;
        anyone_waits |= core->at_barrier;
    }
    return anyone_waits;
}

static bool check_none_exited(Simulator *simulator) {
    EACH_CORE (simulator, waiting)
        EACH_CORE (simulator, other)
            if (waiting->at_barrier && other->exited)
                return core_fault(waiting, "the barrier can never end, since core %d has exited",
                                  other->number);
    return true;
}

bool sharing_pass_barrier(Simulator *simulator) {
    if (!check_none_exited(simulator))
        return false;
    simulator->barriers_passed++;
    g_hash_table_remove_all(simulator->external_users);
    EACH_CORE (simulator, core) {
        core->at_barrier = false;
        core->wrote_external = false;
        /* A barrier is no wait: what is still in flight counts on both sides of it. */
        for (IsaEngine engine = ISA_ENGINE_READ; engine <= ISA_ENGINE_WRITE; engine++)
            EACH_TRANSFER (core, engine, transfer)
                if (!sharing_claim(core, transfer))
                    return false;
    }
    return true;
}
