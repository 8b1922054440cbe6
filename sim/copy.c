/* Moves the bytes of a transfer that has passed its checks.
 *
 * The definition is run by run, innermost dimension first, so where a transfer writes a byte twice
 * the later run wins. Array DMA mostly gives each PE the same runs from a place of its own in OCM,
 * and then the back end moves a run for a whole tile at once. */
#include "sim/dma.h"

enum { MAX_TILES = MAX_PES / LANES, LEAST_LANES = 4 };

static void write_pattern(uint8_t *bytes, uint32_t pattern, int64_t length) {
    int64_t done = 0;
    for (; done + 4 <= length; done += 4)
        memcpy(bytes + done, &pattern, 4);
    memcpy(bytes + done, &pattern, (size_t)(length - done));
}

static Memory *memory_of(Core *core, Space space) {
    return space == SPACE_OCM ? &core->ocm : &core->simulator->external;
}

/* A transfer that reads and writes no LRM. */
static void copy_flat(Core *core, const Transfer *transfer) {
    const Memory *from = memory_of(core, dma_source_space(transfer->engine));
    Memory *to = memory_of(core, dma_target_space(transfer->engine));
    int64_t bytes = transfer->target.bytes;
    EACH_RUN (transfer->target.counts, i, j, k) {
        uint8_t *target = memory_to_write(to, footprint_run(&transfer->target, i, j, k), bytes);
        if (transfer->fill)
            write_pattern(target, transfer->pattern, bytes);
        else
            memcpy(target, memory_at(from, footprint_run(&transfer->source, i, j, k)),
                   (size_t)bytes);
    }
}

/* Array DMA in either direction. `ocm` is the host's address of the first run on that side. */
typedef struct {
    bool loads;
    const Footprint *lrm;
    uint8_t *ocm;
    const int64_t *ocm_strides;
} ArrayCopy;

static int64_t ocm_distance(const ArrayCopy *copy, int64_t i, int64_t j, int64_t k) {
    return i * copy->ocm_strides[0] + j * copy->ocm_strides[1] + k * copy->ocm_strides[2];
}

static void copy_run_by_run(Core *core, const ArrayCopy *copy) {
    int bytes = (int)copy->lrm->bytes;
    EACH_RUN (copy->lrm->counts, i, j, k) {
        uint32_t address = (uint32_t)footprint_run(copy->lrm, i, j, k);
        int pe = (int)(address / ISA_LRM_PE_STRIDE);
        int offset = (int)(address % ISA_LRM_PE_STRIDE);
        uint8_t *ocm = copy->ocm + ocm_distance(copy, i, j, k);
        if (copy->loads)
            lane_write(core_tile(core, pe)->lrm, pe % LANES, offset, ocm, bytes);
        else
            lane_read(core_tile(core, pe)->lrm, pe % LANES, offset, ocm, bytes);
    }
}

/* Sorts the dimensions into those that step from PE to PE, which go into `maps`, and those that
 * step within LRM, whose counts go into `within`. False where they do not sort, or name a PE twice
 * or too few to be worth it. */
static bool map_lanes(const Core *core, const ArrayCopy *copy, LaneMap *maps, int64_t *within) {
    const Footprint *lrm = copy->lrm;
    int64_t across[DIMENSIONS];
    for (int i = 0; i < DIMENSIONS; i++) {
        int64_t offset_step = dma_offset_step(lrm->strides[i]);
        bool changes_pe = lrm->strides[i] != offset_step;
        if (changes_pe && offset_step)
            return false;
        across[i] = changes_pe ? lrm->counts[i] : 1;
        within[i] = changes_pe ? 1 : lrm->counts[i];
    }
    if (across[0] * across[1] * across[2] < LEAST_LANES)
        return false;
    memset(maps, 0, core->tile_count * sizeof *maps);
    EACH_RUN (across, i, j, k) {
        uint32_t pe = (uint32_t)footprint_run(lrm, i, j, k) / ISA_LRM_PE_STRIDE;
        LaneMap *map = &maps[pe / LANES];
        uint64_t lane_bit = UINT64_C(1) << pe % LANES;
        if (map->active & lane_bit)
            return false;
        map->active |= lane_bit;
        map->ocm_offsets[pe % LANES] = (int32_t)ocm_distance(copy, i, j, k);
    }
    return true;
}

static void copy_tile_by_tile(Core *core, const ArrayCopy *copy) {
    LaneMap maps[MAX_TILES];
    int64_t within[DIMENSIONS];
    if (!map_lanes(core, copy, maps, within)) {
        copy_run_by_run(core, copy);
        return;
    }
    int bytes = (int)copy->lrm->bytes;
    for (int tile = 0; tile < core->tile_count; tile++) {
        if (!maps[tile].active)
            continue;
        EACH_RUN (within, i, j, k) {
            int offset = (int)((uint32_t)footprint_run(copy->lrm, i, j, k) % ISA_LRM_PE_STRIDE);
            uint8_t *ocm = copy->ocm + ocm_distance(copy, i, j, k);
            if (copy->loads)
                core->backend->scatter(core->tiles[tile]->lrm, offset, ocm, &maps[tile], bytes);
            else
                core->backend->gather(core->tiles[tile]->lrm, offset, ocm, &maps[tile], bytes);
        }
    }
}

static void load(Core *core, const Transfer *transfer) {
    static const int64_t no_strides[DIMENSIONS] = {0};
    uint8_t filler[LANES_STRAY_BYTES + MAX_LRM_BYTES + LANES_STRAY_BYTES];
    ArrayCopy copy = {true, &transfer->target, filler + LANES_STRAY_BYTES, no_strides};
    if (transfer->fill) {
        write_pattern(copy.ocm, transfer->pattern, transfer->target.bytes);
    } else {
        copy.ocm = memory_at(&core->ocm, transfer->source.start);
        copy.ocm_strides = transfer->source.strides;
    }
    if (core->simulator->options.engine == GPNPU_ENGINE_FAST)
        copy_tile_by_tile(core, &copy);
    else
        copy_run_by_run(core, &copy);
}

static void store(Core *core, const Transfer *transfer) {
    const Footprint *target = &transfer->target;
    uint8_t *lowest = memory_to_write(&core->ocm, target->low, target->end - target->low);
    ArrayCopy copy = {false, &transfer->source, lowest + (target->start - target->low),
                      target->strides};
    if (core->simulator->options.engine == GPNPU_ENGINE_FAST && footprint_is_nested(target))
        copy_tile_by_tile(core, &copy);
    else
        copy_run_by_run(core, &copy);
}

void dma_deliver(Core *core, Transfer *transfer) {
    if (transfer->delivered || !transfer->bytes)
        return;
    transfer->delivered = true;
    if (transfer->engine == ISA_ENGINE_LOAD)
        load(core, transfer);
    else if (transfer->engine == ISA_ENGINE_STORE && !transfer->fill)
        store(core, transfer);
    else
        copy_flat(core, transfer);
}
