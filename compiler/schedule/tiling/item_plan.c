/* Proposes tiles: tries run lengths along every item axis, deals the PEs out over what is left, and
 * estimates each from its body's time and its transfers'. */
#include "compiler/schedule/tiling/item_plan.h"

#include "compiler/schedule/tiling/arrival.h"
#include "isa/integer.h"
#include "isa/timing.h"

#include <math.h>

enum {
    MAX_LENGTHS = 64,        /* run lengths tried along one axis */
    MAX_COMBINATIONS = 1200, /* of them, over all axes */
    TRIAL_ITERATIONS = 8,
    LEAST_BROADCAST_BYTES = 8,
    /* Instructions, each of which takes a cycle to run and about one more to fetch. */
    TRANSFER_INSTRUCTIONS = 6,
    STEP_INSTRUCTIONS = 8,
};

/* The estimate sees no banks, so tilings whose many short runs may crowd them must not push out the
 * others. */
enum { FAMILY_ONE_TILE, FAMILY_SHORT_RUNS, FAMILY_LONG_RUNS, LONG_RUN_BYTES = 32 };

typedef struct {
    const Tiler *tiler;
    const Items *items;
    int64_t lrm_bytes;                            /* that the streams may take */
    double item_cycles[ITEMS_MAX_AXES][2];        /* by innermost axis: alone, and in full lanes */
    int64_t lengths[ITEMS_MAX_AXES][MAX_LENGTHS]; /* rising, ended by 0 if there is room */
    int pe_budget;
    Tiling trial, best;
    double best_cycles;
    Shortlist *shortlist; /* or NULL */
} Search;

/* The axis with the shortest stride among those in `axes`, which loses it. */
static int take_nearest_axis(const Stream *stream, unsigned *axes) {
    int nearest = g_bit_nth_lsf(*axes, -1);
    for (int axis = nearest + 1; *axes >> axis; axis++)
        if (*axes >> axis & 1 &&
            ABS(stream->stride_bytes[axis]) < ABS(stream->stride_bytes[nearest]))
            nearest = axis;
    *axes &= ~(1U << nearest);
    return nearest;
}

/* An axis whose runs overlap those of the last, as a pool's windows do, only makes that longer. */
static void add_runs(StreamLayout *layout, const Stream *stream, int axis, int64_t count) {
    const int64_t stride = stream->stride_bytes[axis];
    TransferAxis *last = layout->rank ? &layout->axes[layout->rank - 1] : NULL;
    if (!last || stream->written || stride < 0 || last->far_stride < 0 ||
        stride % last->far_stride || stride > last->count * last->far_stride) {
        last = &layout->axes[layout->rank++];
        *last = (TransferAxis){1, layout->run_bytes * layout->runs, stride, 0};
    }
    layout->part.stride_bytes[axis] = stride / last->far_stride * last->near_stride;
    last->count += (count - 1) * (stride / last->far_stride);
    layout->runs = last->count * last->near_stride / layout->run_bytes;
}

/* LRM mirrors OCM for as long as the elements form one run, which may overlap itself, go backwards
 * or, since a lane moves a word at a time anyway, have small gaps. */
StreamLayout tiling_layout(const Items *items, const Tiling *tiling, const Stream *stream) {
    StreamLayout layout = {.runs = 1, .resident = !stream->written};
    layout.run_bytes = MAX(stream->window, 1) * gpnpu_type_bytes(stream->type);
    bool shared = true;
    unsigned axes = 0;
    for (int axis = 0; axis < items->rank; axis++) {
        if (stream->stride_bytes[axis]) {
            axes |= (unsigned)(tiling->local[axis] > 1) << axis;
            layout.resident = layout.resident && tiling->steps[axis] == 1;
            shared = shared && tiling->pes[axis] == 1;
        }
    }
    while (axes) {
        int axis = take_nearest_axis(stream, &axes);
        int64_t stride = stream->stride_bytes[axis];
        bool joins = stream->written ? ABS(stride) == layout.run_bytes
                                     : ABS(stride) <= MAX(layout.run_bytes, WORD_BYTES);
        if (joins && layout.runs == 1) {
            int64_t reach = (tiling->local[axis] - 1) * stride;
            layout.part.stride_bytes[axis] = stride;
            layout.run_bytes += ABS(reach);
            layout.part.origin_bytes -= MIN(reach, 0);
        } else {
            add_runs(&layout, stream, axis, tiling->local[axis]);
        }
    }
    layout.part.bytes = round_up(layout.run_bytes * layout.runs, WORD_BYTES);
    layout.broadcast = layout.resident && shared && layout.runs == 1 && tiling->pes_per_lane > 1 &&
                       layout.run_bytes >= LEAST_BROADCAST_BYTES;
    return layout;
}

/* Returns the cycles for `count` items along `axis`, and notes the LRM that the body takes. */
static int64_t time_body(Search *search, int axis, int64_t count) {
    const Items *items = search->items;
    const Tiler *tiler = search->tiler;
    int64_t local[ITEMS_MAX_AXES];
    for (int other = 0; other < items->rank; other++)
        local[other] = other == axis ? count : 1;
    StreamPart parts[ITEMS_MAX_STREAMS] = {0};
    for (int index = 0; index < items->stream_count; index++) {
        const Stream *stream = &items->streams[index];
        for (int other = 0; other < items->rank; other++)
            parts[index].stride_bytes[other] =
                stream->stride_bytes[other] ? gpnpu_type_bytes(stream->type) : 0;
    }
    Extras extras;
    g_autoptr(Builder) builder = builder_new(tiler->machine, items->name);
    walk_items(builder, items, parts, local, &extras);
    search->lrm_bytes = tiler->lrm_bytes;
    for (int index = 0; index < extras.count; index++)
        if (!extras.all[index].start.buffer)
            search->lrm_bytes -= round_up(extras.all[index].bytes, WORD_BYTES);
    g_autoptr(Body) body = builder_finish(builder, tiler->tuning & TUNE_REORDER, NULL);
    if (body)
        body_measure(tiler->machine, body);
    return body ? body->cycles : 1;
}

static double compute_cycles(Search *search, const Tiling *tiling) {
    const Items *items = search->items;
    int innermost = walk_innermost_axis(items, tiling->local);
    int64_t lanes = MAX(items->lanes, 1);
    double *item_cycles = search->item_cycles[innermost];
    if (item_cycles[0] == 0) {
        item_cycles[0] = fmax((double)time_body(search, innermost, 1), 1);
        item_cycles[1] = (double)time_body(search, innermost, lanes * TRIAL_ITERATIONS) /
                         (double)(lanes * TRIAL_ITERATIONS);
    }
    int64_t count = tiling->local[innermost];
    bool ragged = count == 1 || (count > lanes && count % lanes);
    double cycles = (double)count * item_cycles[1] +
                    fmax(item_cycles[0] - item_cycles[1], 0) * (ragged ? 1 : 0.5);
    for (int axis = items->item_rank - 1; axis >= 0; axis--)
        if (axis != innermost && tiling->local[axis] > 1)
            cycles = (double)tiling->local[axis] * (cycles + 2) + 1;
    return cycles;
}

/* The engine takes the axes over PEs and the longest others, and the rest need more transfers. */
static int64_t transfer_cycles(const Search *search, const Tiling *tiling,
                               const StreamLayout *layout) {
    int dimensions = tiling->row_groups > 1 && tiling->row_groups < tiling->pes[tiling->row_axis];
    for (int axis = 0; axis < search->items->item_rank; axis++)
        dimensions += tiling->pes[axis] > 1;
    int64_t transfers = layout->runs;
    for (unsigned axes = (1U << layout->rank) - 1; axes && dimensions < ISA_DMA_OUTER_DIMENSIONS;
         dimensions++) {
        int longest = g_bit_nth_lsf(axes, -1);
        for (int axis = longest; axes >> axis; axis++)
            if (axes >> axis & 1 && layout->axes[axis].count > layout->axes[longest].count)
                longest = axis;
        axes &= ~(1U << longest);
        transfers /= layout->axes[longest].count;
    }
    return transfers * isa_array_dma_cycles(search->tiler->machine,
                                            tiling->pes_per_lane * layout->runs / transfers,
                                            layout->run_bytes);
}

/* Returns false if even single buffers overflow. */
static bool consider(Search *search, Tiling *tiling) {
    const Items *items = search->items;
    double compute = compute_cycles(search, tiling);
    double once = 0, load = 0, store = 0, issue = 0;
    int64_t resident_bytes = 0, tile_bytes = 0, shortest_run = INT64_MAX;
    for (int index = 0; index < items->stream_count; index++) {
        const Stream *stream = &items->streams[index];
        StreamLayout layout = tiling_layout(items, tiling, stream);
        double cycles =
            (double)(layout.broadcast ? layout.part.bytes / WORD_BYTES + STEP_INSTRUCTIONS
                                      : transfer_cycles(search, tiling, &layout));
        *(layout.resident ? &resident_bytes : &tile_bytes) += layout.part.bytes;
        *(layout.resident ? &once : stream->written ? &store : &load) += cycles;
        issue += layout.resident ? 1 : TRANSFER_INSTRUCTIONS;
        if (!layout.resident && arrives_over_link(search->tiler, stream->start.buffer))
            once += (double)isa_external_link_cycles(search->tiler->machine,
                                                     stream->written ? ISA_ENGINE_WRITE
                                                                     : ISA_ENGINE_READ,
                                                     layout.part.bytes * tiling->pe_count, 1) /
                    2;
        shortest_run = layout.runs > 1 ? MIN(shortest_run, layout.run_bytes) : shortest_run;
    }
    if (resident_bytes + tile_bytes > search->lrm_bytes)
        return false;
    double later_tiles = (double)tiling->tile_count - 1;
    bool overlaps = search->tiler->tuning & TUNE_DOUBLE_BUFFER &&
                    resident_bytes + 2 * tile_bytes <= search->lrm_bytes;
    double period = overlaps ? fmax(compute + issue + STEP_INSTRUCTIONS, fmax(load, store))
                             : fmax(load, store) + compute + issue;
    double cycles =
        once + load + compute + store + later_tiles * period + issue * MIN(later_tiles + 1, 4);
    if (cycles < search->best_cycles) {
        search->best = *tiling;
        search->best_cycles = cycles;
    }
    if (search->shortlist)
        shortlist_offer(search->shortlist,
                        tiling->tile_count == 1         ? FAMILY_ONE_TILE
                        : shortest_run < LONG_RUN_BYTES ? FAMILY_SHORT_RUNS
                                                        : FAMILY_LONG_RUNS,
                        tiling, cycles);
    return true;
}

/* A lane serves a row, so the fewer PEs that the fullest row has, the faster the DMA. */
static void place_pes(const GpnpuMachine *machine, const Items *items, Tiling *tiling) {
    g_assert(tiling->pe_count > 0);
    int64_t spacing = gpnpu_machine_pes(machine) / tiling->pe_count;
    tiling->pes_per_lane = MIN(divide_up(machine->pe_cols, spacing), tiling->pe_count);
    tiling->row_axis = 0;
    tiling->row_groups = 1;
    int split_axes = 0;
    for (int axis = 0; axis < items->item_rank; axis++)
        split_axes += tiling->pes[axis] > 1;
    for (int axis = 0; axis < items->item_rank && split_axes < ISA_DMA_OUTER_DIMENSIONS; axis++) {
        for (int64_t groups = MIN(machine->pe_rows, tiling->pes[axis]);
             groups > 0 && groups * tiling->pes_per_lane > tiling->pe_count; groups--) {
            if (tiling->pes[axis] % groups == 0) {
                tiling->row_axis = axis;
                tiling->row_groups = groups;
                tiling->pes_per_lane = tiling->pe_count / groups;
            }
        }
    }
}

/* The tiles along an axis, if each has runs of `length` on up to `pes` PEs and stays within it. */
static int64_t steps_along(int64_t extent, int64_t length, int64_t pes) {
    int64_t tile_length = length * MIN(pes, extent / length);
    g_assert(tile_length > 0);
    return divide_up(extent, tile_length);
}

/* Axis `first` has its pick of the PEs, and the others follow from the last one back. */
static void deal_pes(const Search *search, Tiling *tiling, int first) {
    const Items *items = search->items;
    const GpnpuMachine *machine = search->tiler->machine;
    int split_axes = 0;
    tiling->pe_count = tiling->tile_count = 1;
    for (int turn = 0; turn < items->item_rank; turn++) {
        int axis = (first + items->item_rank - turn) % items->item_rank;
        int64_t extent = items->extents[axis];
        int64_t local = tiling->local[axis];
        int64_t spare_pes =
            split_axes < ISA_DMA_OUTER_DIMENSIONS ? search->pe_budget / tiling->pe_count : 1;
        int64_t steps = steps_along(extent, local, spare_pes);
        tiling->steps[axis] = steps;
        tiling->pes[axis] = divide_up(extent, local * steps);
        tiling->pe_count *= tiling->pes[axis];
        tiling->tile_count *= steps;
        split_axes += tiling->pes[axis] > 1;
    }
    /* Doing a few items twice can give every row the same number. */
    int64_t even_pes = round_up(tiling->pe_count, machine->pe_rows);
    if (tiling->pes[first] == tiling->pe_count && tiling->pe_count > machine->pe_rows &&
        even_pes * tiling->local[first] <= items->extents[first])
        tiling->pe_count = tiling->pes[first] = even_pes;
    place_pes(machine, items, tiling);
}

/* Returns false if the runs are too long for the LRM. */
static bool consider_deals(Search *search) {
    for (int first = search->items->item_rank - 1; first >= 0; first--) {
        deal_pes(search, &search->trial, first);
        if (!consider(search, &search->trial))
            return false;
        if (search->trial.tile_count == 1)
            break;
    }
    return true;
}

/* Where DMA is the limit, more columns only make the first and last tile, which nothing hides,
 * longer. */
static void consider_fewer_columns(Search *search) {
    const GpnpuMachine *machine = search->tiler->machine;
    search->trial = search->best;
    for (int columns = machine->pe_cols - 1; columns >= 1; columns--) {
        search->pe_budget = machine->pe_rows * columns;
        consider_deals(search);
    }
}

static bool search_from(Search *search, int axis) {
    const Items *items = search->items;
    if (axis == items->item_rank)
        return consider_deals(search);
    int tried = 0;
    for (; tried < MAX_LENGTHS && search->lengths[axis][tried]; tried++) {
        search->trial.local[axis] = search->lengths[axis][tried];
        if (!search_from(search, axis + 1))
            break;
    }
    return tried > 0;
}

/* Of the lengths in each of at most `budget` ranges, keeps the one that wastes least: in words that
 * are not filled, and in items that are done twice. */
static void list_lengths(int64_t *lengths, int64_t extent, int64_t longest, int pes, int budget) {
    longest = MIN(longest, extent);
    double growth = pow((double)longest, 1.0 / (budget - 1));
    int count = 0;
    lengths[count++] = 1;
    for (int64_t start = 2, range = 1; start <= longest && count < MAX_LENGTHS; range++) {
        int64_t end = CLAMP((int64_t)(pow(growth, (double)range) + 0.01), start, longest);
        double least_waste = INFINITY;
        for (int64_t length = start; length <= end; length++) {
            int64_t steps = steps_along(extent, length, pes);
            double waste = (double)(round_up(extent, length * steps)) / (double)extent +
                           (double)(round_up(length, WORD_BYTES) - length) / (double)length / 4;
            if (waste <= least_waste || length == extent) {
                least_waste = waste;
                lengths[count] = length;
            }
        }
        count++;
        start = end + 1;
    }
}

static void search_grid(Search *search) {
    const GpnpuMachine *machine = search->tiler->machine;
    Tiling *tiling = &search->trial;
    const int sides[] = {machine->pe_rows, machine->pe_cols};
    for (int axis = 0; axis < 2; axis++) {
        tiling->pes[axis] = MIN(search->items->extents[axis], sides[axis]);
        tiling->steps[axis] = divide_up(search->items->extents[axis], tiling->pes[axis]);
    }
    tiling->tile_count = tiling->steps[0] * tiling->steps[1];
    tiling->pe_count = tiling->pes[0] * tiling->pes[1];
    tiling->row_axis = 0;
    tiling->row_groups = tiling->pes[0];
    tiling->pes_per_lane = tiling->pes[1];
    consider(search, tiling);
}

static void search_tilings(Search *search) {
    const Items *items = search->items;
    const GpnpuMachine *machine = search->tiler->machine;
    search->pe_budget = gpnpu_machine_pes(machine);
    for (int axis = 0; axis < items->rank; axis++) {
        search->trial.local[axis] = axis < items->item_rank ? 1 : items->extents[axis];
        search->trial.pes[axis] = search->trial.steps[axis] = 1;
    }
    deal_pes(search, &search->trial, 0);
    search->best = search->trial;
    search->best_cycles = INFINITY;
    if (items->on_grid) {
        search_grid(search);
        return;
    }
    int budget = (int)CLAMP(pow(MAX_COMBINATIONS, 1.0 / items->item_rank), 2, MAX_LENGTHS - 1);
    for (int axis = 0; axis < items->item_rank; axis++)
        list_lengths(search->lengths[axis], items->extents[axis], machine->lrm_size / 2,
                     gpnpu_machine_pes(machine), budget);
    if (search_from(search, 0))
        consider_fewer_columns(search);
}

void tiling_propose(const Tiler *tiler, const void *items, Shortlist *shortlist) {
    g_autofree Search *search = g_new(Search, 1);
    *search = (Search){.tiler = tiler, .items = items, .shortlist = shortlist};
    search_tilings(search);
    if (isinf(search->best_cycles))
        shortlist_offer(shortlist, 0, &search->best, 0);
}

int64_t items_estimate(const Tiler *tiler, const Items *items) {
    g_autofree Search *search = g_new(Search, 1);
    *search = (Search){.tiler = tiler, .items = items};
    search_tilings(search);
    return isinf(search->best_cycles) ? COST_NEVER : (int64_t)search->best_cycles;
}
