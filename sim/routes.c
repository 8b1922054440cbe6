/* See routes.h. */
#include "sim/routes.h"

#include "isa/integer.h"
#include "sim/mover.h"

/* All that the routes depend on. */
typedef struct {
    IsaTransfer shape;
    uint32_t engine, fill;
} Pattern;

typedef struct {
    Pattern pattern;
    Route routes[MAX_ROWS];
    Request requests[];
} Entry;

static Pattern pattern_of(const Transfer *transfer) {
    Pattern pattern = {transfer->shape, transfer->engine, transfer->fill};
    bool loads = transfer->engine == ISA_ENGINE_LOAD;
    *(loads ? &pattern.shape.source : &pattern.shape.target) %= LINE_BYTES;
    *(loads ? &pattern.shape.target : &pattern.shape.source) /= ISA_LRM_PE_STRIDE;
    return pattern;
}

static guint hash_pattern(const void *pattern) {
    guint hash = 0;
    for (size_t i = 0; i < sizeof(Pattern) / sizeof(uint32_t); i++)
        hash = hash * 31 + ((const uint32_t *)pattern)[i];
    return hash;
}

uint32_t routes_hash(const Transfer *transfer) {
    Pattern pattern = pattern_of(transfer);
    return hash_pattern(&pattern);
}

static gboolean is_same_pattern(const void *first, const void *second) {
    return memcmp(first, second, sizeof(Pattern)) == 0;
}

/* Lists a lane's first requests, and returns how many it makes in all. */
static int64_t list_requests(const Mover *mover, Cutter *cutter, Request *requests) {
    const GpnpuMachine *machine = mover->machine;
    Banks banks = banks_all_free(machine);
    int first_bank = __builtin_ctzll(banks_of(&banks, (uint32_t)mover->ocm->start));
    uint16_t cycles[LINE_BYTES + 1];
    for (int bytes = 0; bytes <= LINE_BYTES; bytes++)
        cycles[bytes] = (uint16_t)(divide_up(bytes, machine->array_dma_piece_size) *
                                   machine->array_dma_piece_cycles);
    int64_t count = 0;
    for (; cutter->next.bytes; mover_cut_next(mover, cutter), count++) {
        int bank = cutter->next.bank ? __builtin_ctzll(cutter->next.bank) - first_bank : 0;
        if (count < ROUTE_LISTED_REQUESTS)
            requests[count] = (Request){(uint16_t)(bank < 0 ? bank + machine->ocm_banks : bank),
                                        cycles[cutter->next.bytes]};
    }
    return count;
}

static Entry *new_entry(const GpnpuMachine *machine, Transfer *transfer, size_t *size) {
    Mover mover;
    mover_begin(&mover, machine, transfer);
    int64_t most = MIN(transfer->runs * (transfer->shape.run_bytes / LINE_BYTES + 2),
                       (int64_t)machine->pe_rows * ROUTE_LISTED_REQUESTS);
    *size = sizeof(Entry) + (size_t)most * sizeof(Request);
    Entry *entry = g_malloc(*size);
    entry->pattern = pattern_of(transfer);
    Request *requests = entry->requests;
    for (int row = 0; row < machine->pe_rows; row++) {
        int64_t count = list_requests(&mover, &mover.lanes[row].cutter, requests);
        entry->routes[row] = (Route){count, requests};
        requests += MIN(count, ROUTE_LISTED_REQUESTS);
    }
    return entry;
}

const Route *routes_of(Simulator *simulator, Transfer *transfer) {
    if (!simulator->routes)
        simulator->routes = g_hash_table_new_full(hash_pattern, is_same_pattern, g_free, NULL);
    Pattern pattern = pattern_of(transfer);
    Entry *entry = g_hash_table_lookup(simulator->routes, &pattern);
    if (entry)
        return entry->routes;
    size_t size = 0;
    entry = new_entry(&simulator->machine, transfer, &size);
    simulator->route_bytes += size;
    g_hash_table_add(simulator->routes, entry);
    return entry->routes;
}

void routes_forget(Simulator *simulator) {
    g_clear_pointer(&simulator->routes, g_hash_table_unref);
    simulator->route_bytes = 0;
}
