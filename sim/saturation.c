/* From a clamp to a count: see saturation.h. */
#include "sim/saturation.h"

#include "isa/excess.h"
#include "sim/dma.h"

typedef struct {
    int64_t count;
    double squares; /* of the excesses, in steps */
} Tally;

/* What one site has clamped in one tile, and no store has settled yet. */
typedef struct {
    const Site *site;
    int tile;
    int offset; /* of its result in LRM, once that is there */
    uint64_t lanes;
    Tally tallies[LANES]; /* only those of `lanes` mean anything */
} Pending;

typedef struct {
    GPtrArray *loose;   /* Pending whose result has no place yet, or needs none */
    GHashTable *placed; /* a set of Pending, by site, tile and offset */
    /* By watch and OCM address, the number of the store that first took a saturated element there.
     * It is forgotten with each region. */
    GHashTable *stored;
    const GpnpuRegionProfile *region;
    guint stores;
} CoreLedger;

struct Saturation {
    const GpnpuProgram *program;
    GHashTable *watched; /* Watched, by address */
    Tally *tallies;      /* by watch */
    Clipping *clippings; /* by input */
    int core_count;
    CoreLedger ledgers[];
};

static void watched_free(void *pointer) {
    Watched *watched = pointer;
    for (Site *site = watched->sites, *next = NULL; site; site = next) {
        next = site->next;
        g_free(site);
    }
    g_free(watched);
}

static Watched *watched_at(Saturation *saturation, uint32_t address) {
    Watched *watched = g_hash_table_lookup(saturation->watched, GUINT_TO_POINTER(address));
    if (!watched) {
        watched = g_new0(Watched, 1);
        g_hash_table_insert(saturation->watched, GUINT_TO_POINTER(address), watched);
    }
    return watched;
}

static void add_site(Saturation *saturation, const GpnpuWatch *watch, GpnpuWatchSite listed) {
    const GpnpuLimits *limits = &watch->limits;
    Watched *watched = watched_at(saturation, listed.address);
    Site site = {.watch = watch,
                 .result_address = listed.result_address,
                 .quiet_low = limits->below ? isa_saturate(limits->low + INT64_C(1)) : INT32_MIN,
                 .quiet_high = limits->above ? isa_saturate(limits->high - INT64_C(1)) : INT32_MAX,
                 .next = watched->sites};
    memset(site.lanes, watch->pes ? 0 : 0xFF, sizeof site.lanes);
    for (int pe = 0; watch->pes && pe < MAX_PES && watch->pes[pe / 4]; pe += 4)
        site.lanes[pe / LANES] |= (uint64_t)g_ascii_xdigit_value(watch->pes[pe / 4]) << pe % LANES;
    watched->sites = g_memdup2(&site, sizeof site);
    if (listed.result_address)
        watched_at(saturation, listed.result_address)->writes_result = true;
}

static guint hash_place(const void *pointer) {
    const Pending *pending = pointer;
    return g_direct_hash(pending->site) * 31 + (guint)(pending->tile << 16 | pending->offset);
}

static gboolean same_place(const void *first, const void *second) {
    const Pending *one = first, *other = second;
    return one->site == other->site && one->tile == other->tile && one->offset == other->offset;
}

Saturation *saturation_new(const GpnpuProgram *program, int core_count) {
    Saturation *saturation = g_malloc0(sizeof(Saturation) + core_count * sizeof(CoreLedger));
    saturation->program = program;
    saturation->watched = g_hash_table_new_full(NULL, NULL, NULL, watched_free);
    saturation->tallies = g_new0(Tally, program->watches->len + 1);
    saturation->clippings = g_new0(Clipping, program->inputs->len + 1);
    saturation->core_count = core_count;
    for (int core = 0; core < core_count; core++)
        saturation->ledgers[core] = (CoreLedger){
            .loose = g_ptr_array_new_with_free_func(g_free),
            .placed = g_hash_table_new_full(hash_place, same_place, g_free, NULL),
            .stored = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    for (guint index = 0; index < program->watches->len; index++) {
        const GpnpuWatch *watch = &g_array_index(program->watches, GpnpuWatch, index);
        for (guint site = 0; site < watch->sites->len; site++)
            add_site(saturation, watch, g_array_index(watch->sites, GpnpuWatchSite, site));
    }
    return saturation;
}

void saturation_free(Saturation *saturation) {
    if (!saturation)
        return;
    for (int core = 0; core < saturation->core_count; core++) {
        g_ptr_array_unref(saturation->ledgers[core].loose);
        g_hash_table_unref(saturation->ledgers[core].placed);
        g_hash_table_unref(saturation->ledgers[core].stored);
    }
    g_hash_table_unref(saturation->watched);
    g_free(saturation->tallies);
    g_free(saturation->clippings);
    g_free(saturation);
}

void saturation_reset(Simulator *simulator) {
    Saturation *saturation = simulator->saturation;
    memset(saturation->tallies, 0, simulator->program->watches->len * sizeof(Tally));
    memset(saturation->clippings, 0, simulator->program->inputs->len * sizeof(Clipping));
    for (int core = 0; core < saturation->core_count; core++) {
        g_ptr_array_set_size(saturation->ledgers[core].loose, 0);
        g_hash_table_remove_all(saturation->ledgers[core].placed);
        g_hash_table_remove_all(saturation->ledgers[core].stored);
    }
}

Clipping *saturation_of_input(Simulator *simulator, int index) {
    return &simulator->saturation->clippings[index];
}

Watched *saturation_watched(const Simulator *simulator, uint32_t address) {
    return g_hash_table_lookup(simulator->saturation->watched, GUINT_TO_POINTER(address));
}

static CoreLedger *ledger_of(const Core *core) {
    return &core->simulator->saturation->ledgers[core->number];
}

static double entry_excess(const GArray *entries, int32_t index) {
    for (guint entry = 0; entries && entry < entries->len; entry++)
        if (g_array_index(entries, GpnpuWatchEntry, entry).index == index)
            return g_array_index(entries, GpnpuWatchEntry, entry).excess;
    return 0;
}

static IsaRequantiser requantiser_of(const Operands *operands, int lane) {
    const Row *b = operands->b;
    if (!operands->stream)
        return (IsaRequantiser){b[0].lane[lane], b[1].lane[lane], b[2].lane[lane], b[3].lane[lane]};
    IsaRequantiser by;
    memcpy(&by, operands->stream, sizeof by);
    return by;
}

static double excess_in(const GpnpuWatch *watch, const Operands *operands, int lane) {
    const IsaInstruction *instruction = operands->instruction;
    const Row *b = operands->b;
    int32_t a = operands->a->lane[lane];
    if (!b)
        return entry_excess(watch->entries, a);
    if (!isa_is_requantise(instruction->opcode))
        return isa_excess(&watch->limits,
                          isa_unclamped(instruction->opcode, a, b->lane[lane], instruction->shift));
    IsaRequantiser by = requantiser_of(operands, lane);
    return isa_excess(&watch->limits, (double)isa_requantise_unclamped(
                                          a, &by, isa_rounds_to_even(instruction->opcode)));
}

/* Many results lie at a limit by right, as zeros do at that of a softmax. Where the back end can
 * undo the clamp, it rules those out much sooner than a look at each. */
static uint64_t lanes_beyond(const Backend *backend, const GpnpuLimits *limits,
                             const Operands *operands) {
    IsaOpcode opcode = operands->instruction->opcode;
    IsaRounding wide = {INT32_MIN, INT32_MAX, isa_rounds_to_even(opcode)};
    Row unclamped;
    if (opcode == ISA_VMIN || opcode == ISA_VMAX) {
        backend->operate(opcode == ISA_VMIN ? ISA_VMAX : ISA_VMIN, &unclamped, operands->a,
                         operands->b, 0);
    } else if (!isa_is_requantise(opcode)) {
        return UINT64_MAX;
    } else if (operands->stream) {
        IsaRequantiser by = requantiser_of(operands, 0);
        backend->requantise(&unclamped, operands->a, &by, wide);
    } else {
        backend->requantise_each(&unclamped, operands->a, operands->b, wide);
    }
    return backend->outside(&unclamped, MAX(limits->low, INT32_MIN + 1),
                            MIN(limits->high, INT32_MAX - 1));
}

static Pending *loose_pending(CoreLedger *ledger, const Site *site, int tile) {
    for (guint index = 0; index < ledger->loose->len; index++) {
        Pending *pending = ledger->loose->pdata[index];
        if (pending->site == site && pending->tile == tile)
            return pending;
    }
    Pending *pending = g_new(Pending, 1);
    pending->site = site;
    pending->tile = tile;
    pending->lanes = 0;
    g_ptr_array_add(ledger->loose, pending);
    return pending;
}

void saturation_examine(const Core *core, const Site *site, const Operands *operands,
                        uint64_t lanes) {
    const Simulator *simulator = core->simulator;
    if (simulator->program->core_mode == GPNPU_CORES_BATCH && core->number >= simulator->input_sets)
        return;
    lanes &= lanes_beyond(core->backend, &site->watch->limits, operands);
    Pending *pending = NULL;
    for (; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctzll(lanes);
        double excess = excess_in(site->watch, operands, lane);
        if (excess == 0)
            continue;
        pending = pending ? pending : loose_pending(ledger_of(core), site, operands->tile);
        Tally before = pending->lanes >> lane & 1 ? pending->tallies[lane] : (Tally){0};
        pending->tallies[lane] = (Tally){before.count + 1, before.squares + excess * excess};
        pending->lanes |= UINT64_C(1) << lane;
    }
}

void saturation_place(const Core *core, uint32_t address, int offset) {
    CoreLedger *ledger = ledger_of(core);
    for (guint index = ledger->loose->len; index-- > 0;) {
        Pending *pending = ledger->loose->pdata[index];
        if (pending->site->result_address == address) {
            pending->offset = offset;
            g_hash_table_add(ledger->placed, g_ptr_array_steal_index_fast(ledger->loose, index));
        }
    }
}

/* A store, taken apart. All its PEs give the same offsets of their LRM. */
typedef struct {
    const Core *core;
    uint64_t lanes[MAX_PES / LANES];
    int32_t distances[MAX_PES]; /* in OCM, of each PE's bytes from those of the first */
    uint32_t *addresses;        /* in OCM, by offset, of the first PE's bytes; or 0 */
} Store;

/* The counts of the dimensions that step from PE to PE, or of the others. */
static void dimensions_of(const Footprint *lrm, bool across_pes, int64_t *counts) {
    for (int i = 0; i < DIMENSIONS; i++)
        counts[i] = (lrm->strides[i] != dma_offset_step(lrm->strides[i])) == across_pes
                        ? lrm->counts[i]
                        : 1;
}

static void find_pes(Store *store, const Transfer *transfer) {
    int64_t counts[DIMENSIONS];
    dimensions_of(&transfer->source, true, counts);
    memset(store->lanes, 0, sizeof store->lanes);
    EACH_RUN (counts, i, j, k) {
        uint32_t pe = (uint32_t)footprint_run(&transfer->source, i, j, k) / ISA_LRM_PE_STRIDE;
        store->lanes[pe / LANES] |= UINT64_C(1) << pe % LANES;
        store->distances[pe] =
            (int32_t)(footprint_run(&transfer->target, i, j, k) - transfer->target.start);
    }
}

static void find_addresses(Store *store, const Transfer *transfer) {
    int64_t counts[DIMENSIONS];
    dimensions_of(&transfer->source, false, counts);
    store->addresses = g_new0(uint32_t, store->core->simulator->machine.lrm_size);
    EACH_RUN (counts, i, j, k) {
        uint32_t offset = (uint32_t)footprint_run(&transfer->source, i, j, k) % ISA_LRM_PE_STRIDE;
        for (int64_t byte = 0; byte < transfer->source.bytes; byte++)
            store->addresses[offset + byte] =
                (uint32_t)(footprint_run(&transfer->target, i, j, k) + byte);
    }
}

static bool is_first_store(CoreLedger *ledger, int64_t watch, uint32_t address) {
    int64_t key = watch << 32 | address;
    guint first = GPOINTER_TO_UINT(g_hash_table_lookup(ledger->stored, &key));
    if (!first)
        g_hash_table_insert(ledger->stored, g_memdup2(&key, sizeof key),
                            GUINT_TO_POINTER(ledger->stores));
    return !first || first == ledger->stores;
}

/* `address` is where the first PE's result goes, or 0 where no element is computed twice. */
static void count_stored(const Store *store, const Pending *pending, uint32_t address) {
    Saturation *saturation = store->core->simulator->saturation;
    int64_t watch = pending->site->watch - (const GpnpuWatch *)saturation->program->watches->data;
    for (uint64_t lanes = pending->lanes & store->lanes[pending->tile]; lanes; lanes &= lanes - 1) {
        int lane = __builtin_ctzll(lanes);
        uint32_t own = address + (uint32_t)store->distances[pending->tile * LANES + lane];
        if (!address || is_first_store(ledger_of(store->core), watch, own)) {
            saturation->tallies[watch].count += pending->tallies[lane].count;
            saturation->tallies[watch].squares += pending->tallies[lane].squares;
        }
    }
}

static gboolean settle_placed(void *key, G_GNUC_UNUSED void *value, void *user) {
    const Pending *pending = key;
    const Store *store = user;
    uint32_t address = store->addresses[pending->offset];
    if (address)
        count_stored(store, pending, address);
    return address != 0;
}

void saturation_settle(const Core *core, const Transfer *transfer) {
    CoreLedger *ledger = ledger_of(core);
    if (transfer->engine != ISA_ENGINE_STORE || transfer->fill || !transfer->bytes ||
        ledger->loose->len + g_hash_table_size(ledger->placed) == 0)
        return;
    Store store;
    store.core = core;
    find_pes(&store, transfer);
    for (guint index = 0; index < ledger->loose->len; index++)
        count_stored(&store, ledger->loose->pdata[index], 0);
    g_ptr_array_set_size(ledger->loose, 0);
    if (g_hash_table_size(ledger->placed) == 0)
        return;
    if (ledger->region != core->profile.region)
        g_hash_table_remove_all(ledger->stored);
    ledger->region = core->profile.region;
    ledger->stores++;
    find_addresses(&store, transfer);
    g_hash_table_foreach_remove(ledger->placed, settle_placed, &store);
    g_free(store.addresses);
}

/* Whether the outputs can no longer be trusted: their error is within 26 dB of them. */
static bool noise_matters(double noise) {
    return noise > 2.5e-3;
}

/* A tensor's clamps in one region, over all its watches. */
typedef struct {
    GpnpuSaturation saturation;
    double coherence;
} Total;

static void add_total(GArray *totals, GpnpuSaturation added, double coherence) {
    if (added.count == 0)
        return;
    for (guint index = 0; index < totals->len; index++) {
        GpnpuSaturation *known = &g_array_index(totals, Total, index).saturation;
        if (known->region == added.region && strcmp(known->tensor, added.tensor) == 0) {
            known->count += added.count;
            known->noise += added.noise;
            return;
        }
    }
    g_array_append_vals(totals, &(Total){added, coherence}, 1);
}

static GArray *totals_of(const Saturation *saturation) {
    const GpnpuProgram *program = saturation->program;
    GArray *totals = g_array_new(FALSE, FALSE, sizeof(Total));
    for (guint index = 0; index < program->inputs->len; index++) {
        const GpnpuPort *port = gpnpu_program_input(program, index);
        const Clipping *clipping = &saturation->clippings[index];
        add_total(totals, (GpnpuSaturation){port->name, -1, clipping->saturated, clipping->noise},
                  port->coherence);
    }
    for (guint index = 0; index < program->watches->len; index++) {
        const GpnpuWatch *watch = &g_array_index(program->watches, GpnpuWatch, index);
        const Tally *tally = &saturation->tallies[index];
        double noise = isa_noise(watch->sensitivity, watch->step, tally->squares);
        add_total(totals, (GpnpuSaturation){watch->tensor, watch->region, tally->count, noise},
                  watch->coherence);
    }
    return totals;
}

static int noisiest_first(const void *first, const void *second) {
    const GpnpuSaturation *one = first, *other = second;
    return (one->noise < other->noise) - (one->noise > other->noise);
}

void saturation_report(const Simulator *simulator, GpnpuRun *run) {
    for (guint index = 0; index < simulator->program->inputs->len; index++)
        run->clipped_inputs += simulator->saturation->clippings[index].outside;
    g_autoptr(GArray) totals = totals_of(simulator->saturation);
    run->saturation_count = (int)totals->len;
    run->saturations = g_new(GpnpuSaturation, totals->len + 1);
    double noise = 0;
    for (guint index = 0; index < totals->len; index++) {
        const Total *total = &g_array_index(totals, Total, index);
        GpnpuSaturation own = total->saturation;
        own.tensor = g_strdup(own.tensor);
        own.noise =
            fmin(own.noise * (1 + (double)own.count * total->coherence), ISA_GREATEST_EXCESS);
        run->saturations[index] = own;
        noise += own.noise;
    }
    qsort(run->saturations, totals->len, sizeof(GpnpuSaturation), noisiest_first);
    run->saturated = noise_matters(noise);
}
