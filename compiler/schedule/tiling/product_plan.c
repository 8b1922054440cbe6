/* Proposes plans: every dataflow, with the blocks that are worth trying. A plan's estimate is the
 * time of the busiest of the pipeline and the two array engines, and of the copies that nothing can
 * hide. */
#include "compiler/schedule/tiling/product.h"

#include "isa/integer.h"

#include <math.h>

enum {
    MAX_TILE_SIDE = 64,
    MAX_CHOICES = 32,
    MOST_SHARE = 16,        /* groups or channels in one PE, where it holds their weights */
    MOST_LOCAL_BYTES = 104, /* of weights: the registers that a requantiser and two sums leave */
    ITERATION_CYCLES = 26, /* the arguments, the call, the waits, and starting a load and a store */
};

typedef struct {
    const Problem *problem;
    int64_t lrm_bytes;
    Shortlist *shortlist;
} Search;

typedef struct {
    int count;
    int64_t values[MAX_CHOICES];
} Choices;

static void add_choice(Choices *choices, int64_t value) {
    for (int index = 0; index < choices->count; index++)
        if (choices->values[index] == value)
            return;
    if (choices->count < MAX_CHOICES)
        choices->values[choices->count++] = value;
}

static Choices divisors_of(int64_t extent, int64_t greatest) {
    Choices choices = {0};
    for (int64_t divisor = 1; divisor <= MIN(extent, greatest); divisor++)
        if (extent % divisor == 0)
            add_choice(&choices, divisor);
    return choices;
}

/* The sizes of 1, 2, 3, 4, 6, 8... even parts of `extent`, in whole grains if they are more than
 * half. */
static Choices parts_of(int64_t extent, int64_t grain) {
    Choices choices = {0};
    for (int64_t parts = 1; parts < 2 * extent;
         parts += MAX(1L << g_bit_nth_msf((gulong)parts, -1) >> 1, 1)) {
        int64_t size = divide_up(extent, parts);
        add_choice(&choices, 2 * size > grain ? MIN(round_up(size, grain), extent) : size);
    }
    return choices;
}

/* The sides that divide the extent, and those that leave only a thin strip over. */
static Choices sides_of(int64_t extent) {
    Choices choices = divisors_of(extent, MAX_TILE_SIDE);
    for (int64_t side = 2; side <= 8 && side * 3 < extent; side += side < 4 ? 1 : 2)
        add_choice(&choices, side);
    return choices;
}

/* The input channels that the dots of one output take together. */
static int64_t dots_depth(const Dots *dots) {
    int64_t depth = 0;
    for (int member = 0; member < dots->count; member++)
        depth += dots->members[member].band.end - dots->members[member].band.first;
    return depth;
}

/* The pipeline's cycles for a block, but for latencies. */
static double tile_cycles(const Tile *tile, const Dots *dots, double chunks) {
    const Layer *layer = tile->layer;
    const Epilogue *requantising = &layer->requantising;
    const int64_t *extents = tile->block.extents, restart = tile->machine->bus_restart_cycles;
    double macs = (double)dots->cycles;
    if (layer->row_bands && tile->dataflow == DATAFLOW_OUTPUT_STATIONARY &&
        tile->block.depth == layer->depth && extents[CHANNELS] == layer->channels)
        macs = fmin(macs, 1 + macs * (double)layer->banded_depth / (double)dots_depth(dots) /
                                  (double)layer->channels);
    if (tile->dataflow == DATAFLOW_WEIGHT_STATIONARY && dots->instructions > 1)
        macs += (double)(dots->instructions * (restart - 1));
    int64_t positions = layer_positions(layer);
    int64_t operations = positions * requantising->members * (2 * requantising->digits - 1) - 1 +
                         requantising->requantiser_count + MAX(layer->epilogue.cycles - 1, 0);
    double each = (double)positions * (macs + (chunks > 1 ? 2 * layer_sums(layer) : 0)) +
                  (double)operations / chunks;
    int64_t starts = tile->dataflow == DATAFLOW_OUTPUT_STATIONARY
                         ? extents[ROWS] * extents[COLUMNS] * (restart + 1)
                         : extents[GROUPS] * extents[CHANNELS] *
                               (restart + 2 + MIN(extents[ROWS], extents[COLUMNS]));
    return (double)block_outputs(&tile->block) * each + (double)starts;
}

/* How often things happen, with a smaller zone's iterations counted by their size. */
typedef struct {
    double pixels, calls;
    int64_t groups, channels;
    double chunks;
    bool has_chunks;
} Counts;

/* The share of a plan's chunks that run. */
static double share_of_chunks(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    const int64_t most = plan->block.extents[CHANNELS];
    int64_t chunks = 0;
    for (int64_t first = 0; first < layer->channels; first += most) {
        Band band = layer_band_of(layer, first, MIN(most, layer->channels - first));
        chunks += divide_up(band.end - band.first, plan->block.depth);
    }
    return (double)chunks / (double)(divide_up(layer->channels, most) * plan_chunks(problem, plan));
}

static Counts count_iterations(const Problem *problem, const Plan *plan) {
    const Layer *layer = &problem->layers[0];
    const int64_t *extents = plan->block.extents;
    Counts counts = {.groups = divide_up(layer->groups, extents[GROUPS]),
                     .channels = divide_up(layer->channels, extents[CHANNELS]),
                     .chunks = (double)plan_chunks(problem, plan),
                     .has_chunks = plan_chunks(problem, plan) > 1};
    if (plan_skips_chunks(problem, plan))
        counts.chunks *= share_of_chunks(problem, plan);
    if (plan->dataflow != DATAFLOW_OUTPUT_STATIONARY) {
        int axis = plan_unit_axis(problem, plan);
        *(axis == GROUPS ? &counts.groups : &counts.channels) =
            divide_up(axis == GROUPS ? layer->groups : layer->channels,
                      plan->unit_pes * plan->unit_share) *
            plan->unit_share / extents[axis];
    }
    for (const Zone *zone = plan->cover.zones; zone < plan->cover.zones + plan->cover.count;
         zone++) {
        double iterations = (double)(problem->images * zone_iterations(zone));
        double blocks = (double)(zone->tile[ROWS] * zone->tile[COLUMNS]) /
                        (double)(extents[ROWS] * extents[COLUMNS]);
        counts.pixels += iterations * blocks;
        counts.calls += iterations * ceil(blocks);
    }
    counts.calls *= (double)(counts.groups * counts.channels) * counts.chunks;
    return counts;
}

/* What one engine does in all, and before or after all else. */
typedef struct {
    double cycles, exposed;
    int64_t buffer_bytes, second_slot_bytes;
} Traffic;

static void add_traffic(Traffic *traffic, const Problem *problem, Transfer transfer, double count,
                        int64_t bytes) {
    double cycles = (double)burst_of(problem->machine, &transfer).cycles;
    traffic->cycles += count * cycles;
    traffic->exposed += cycles;
    traffic->buffer_bytes += round_up(bytes, WORD_BYTES);
    traffic->second_slot_bytes += count > 1 ? round_up(bytes, WORD_BYTES) : 0;
}

static void add_loads(Traffic *loads, const Problem *problem, const Plan *plan, const Tile *tile,
                      const Counts *counts) {
    const Deal deal = plan_deal(problem, plan, &plan->cover.zones[0]);
    const double units = (double)(counts->groups * counts->channels) * counts->chunks;
    const bool streams = plan->dataflow == DATAFLOW_OUTPUT_STATIONARY;
    if (plan->dataflow != DATAFLOW_WEIGHT_STATIONARY && !problem->call->takes)
        add_traffic(loads, problem, patch_transfer(problem, plan, &deal, tile),
                    counts->pixels *
                        (streams && !counts->has_chunks ? (double)counts->groups : units),
                    tile_patch_bytes(tile));
    if (streams)
        return;
    int64_t bytes = tile_packed_bytes(tile);
    double again = counts->has_chunks                 ? counts->pixels
                   : plan->dataflow == DATAFLOW_LOCAL ? plan->cover.count
                                                      : 1;
    add_traffic(loads, problem, weights_transfer(problem, plan, &deal, tile, bytes), units * again,
                tile->block.extents[GROUPS] * tile->block.extents[CHANNELS] * bytes);
}

/* The LRM that is not copied to or from. */
static int64_t other_bytes(const Problem *problem, const Tile *tiles, const Counts *counts) {
    int64_t bytes = counts->has_chunks ? tile_sums_bytes(&tiles[0]) : 0, between[2] = {0};
    if (tile_packs(&tiles[0]))
        bytes += tiles[0].block.extents[CHANNELS] * tile_channel_bytes(&tiles[0]);
    for (int layer = 0; layer < problem->layer_count; layer++) {
        bytes += tables_bytes(&problem->layers[layer].epilogue.tables);
        if (layer + 1 < problem->layer_count)
            between[layer % 2] = MAX(between[layer % 2], tile_output_bytes(&tiles[layer]));
    }
    return bytes + round_up(between[0], WORD_BYTES) + round_up(between[1], WORD_BYTES);
}

/* False where the weights overflow the registers. */
static bool add_compute(double *cycles, const Tile *tile, const Counts *counts) {
    g_auto(Dots) dots = dots_new(tile, ANY_CHANNEL);
    const Layer *layer = tile->layer;
    double blocks = counts->pixels * (double)(counts->groups * counts->channels) * counts->chunks;
    /* An output-stationary layer's last blocks of channels are only as large as they need be. */
    if (tile->dataflow == DATAFLOW_OUTPUT_STATIONARY)
        blocks = counts->pixels * (double)(layer->groups * layer->channels) * counts->chunks /
                 (double)(tile->block.extents[GROUPS] * tile->block.extents[CHANNELS]);
    *cycles += blocks * tile_cycles(tile, &dots, counts->chunks) + counts->calls * ITERATION_CYCLES;
    if (tile_packs(tile))
        *cycles += blocks / (counts->has_chunks ? 1 : counts->pixels) *
                   (double)(tile->block.extents[CHANNELS] * tile_widening_cycles(tile));
    return tile->dataflow != DATAFLOW_LOCAL || dots.bytes <= MOST_LOCAL_BYTES;
}

typedef enum { VERDICT_OVERFLOWS, VERDICT_FITS, VERDICT_ROOMY, VERDICT_TOO_SLOW } Verdict;

static Verdict consider(const Search *search, const Plan *plan) {
    const Problem *problem = search->problem;
    if (!wish_allows(&problem->wish, plan->dataflow, &plan->block))
        return VERDICT_FITS;
    const Counts counts = count_iterations(problem, plan);
    const Deal deal = plan_deal(problem, plan, &plan->cover.zones[0]);
    const double blocks = counts.pixels * (double)(counts.groups * counts.channels);
    Tile tiles[PRODUCT_MAX_LAYERS];
    Traffic loads = {0}, stores = {0};
    double compute = 0;
    for (int layer = 0; layer < problem->layer_count; layer++) {
        tiles[layer] = plan_tile(problem, plan, layer, &plan->block);
        if (!add_compute(&compute, &tiles[layer], &counts))
            return VERDICT_OVERFLOWS;
    }
    if (compute >= shortlist_bar(search->shortlist, (int)plan->dataflow))
        return VERDICT_TOO_SLOW;
    add_loads(&loads, problem, plan, &tiles[0], &counts);
    for (int layer = 0; layer < problem->layer_count; layer++)
        for (int side = 0; side < problem->layers[layer].side_count; side++)
            add_traffic(&loads, problem,
                        block_transfer(problem, plan, &deal, &tiles[layer],
                                       &problem->sides[layer][side], side),
                        blocks, tile_side_bytes(&tiles[layer], side));
    const Tile *last = &tiles[problem->layer_count - 1];
    if (problem->call->stores)
        add_traffic(&stores, problem,
                    block_transfer(problem, plan, &deal, last, &problem->output, -1), blocks,
                    problem->call->keeps ? 0 : tile_output_bytes(last));

    int64_t spare_bytes = search->lrm_bytes - other_bytes(problem, tiles, &counts) -
                          loads.buffer_bytes - stores.buffer_bytes;
    if (spare_bytes < 0)
        return VERDICT_OVERFLOWS;
    spare_bytes = problem->tuning & TUNE_DOUBLE_BUFFER ? spare_bytes : 0;
    bool hides_loads = loads.second_slot_bytes <= spare_bytes;
    bool hides_stores =
        stores.second_slot_bytes <= spare_bytes - hides_loads * loads.second_slot_bytes;
    double later_loads = loads.cycles - loads.exposed,
           later_stores = stores.cycles - stores.exposed;
    compute += fmax(hides_loads ? 0 : later_loads, hides_stores ? 0 : later_stores);
    double last_block = compute / counts.calls;
    double busiest = fmax(compute, fmax(later_loads, later_stores) + last_block);
    /* Of two plans that the pipeline limits alike, the one that asks less of the banks is safer. */
    double estimate = loads.exposed + busiest + stores.exposed + (later_loads + later_stores) / 64;
    shortlist_offer(search->shortlist, (int)plan->dataflow, plan, estimate);
    return hides_loads && hides_stores ? VERDICT_ROOMY : VERDICT_FITS;
}

static Plan whole_rows(const Problem *problem, Dataflow dataflow) {
    const Layer *layer = &problem->layers[0];
    return (Plan){.dataflow = dataflow,
                  .unit_pes = 1,
                  .unit_share = 1,
                  .block = {.extents = {1, 1, 1, layer->channels},
                            .taps = {layer->taps[ROWS], layer->taps[COLUMNS]},
                            .depth = layer->depth}};
}

typedef void Next(const Search *search, Plan plan);

/* Calls `next` with each tile whose least patch fits, over `pes`. */
static void try_tiles(const Search *search, Plan plan, int64_t pes, Next *next) {
    const Problem *problem = search->problem;
    const int64_t *pixels = problem->pixels;
    const Choices single = {1, {1}};
    Choices heights = problem->tuning & TUNE_SPREAD ? sides_of(pixels[ROWS]) : single;
    Choices widths = problem->tuning & TUNE_SPREAD ? sides_of(pixels[COLUMNS]) : single;
    int64_t *tile = plan.block.extents;
    for (int height = 0; height < heights.count; height++) {
        for (int width = 0; width < widths.count; width++) {
            tile[ROWS] = heights.values[height];
            tile[COLUMNS] = widths.values[width];
            int64_t area = tile[ROWS] * tile[COLUMNS];
            bool starves_array = area > 1 && pixels[ROWS] * pixels[COLUMNS] / area * 2 < pes;
            Tile least = plan_tile(problem, &plan, 0, &plan.block);
            if (starves_array || tile_patch_bytes(&least) > search->lrm_bytes)
                continue;
            plan.cover = cover_pixels(pixels, tile, pes);
            next(search, plan);
        }
    }
}

static void try_channel_blocks(const Search *search, Plan plan) {
    /* Smaller blocks than the first that fit help only to overlap the first and last transfers. */
    int spare_tries = zone_iterations(&plan.cover.zones[0]) < 8 ? 3 : 1;
    Choices channels = parts_of(search->problem->layers[0].channels, WORD_BYTES);
    for (int choice = 0; choice < channels.count && spare_tries > 0; choice++) {
        plan.block.extents[CHANNELS] = channels.values[choice];
        Verdict verdict = consider(search, &plan);
        if (!plan_skips_chunks(search->problem, &plan))
            spare_tries -= verdict == VERDICT_TOO_SLOW ? spare_tries : verdict == VERDICT_ROOMY;
    }
}

static void try_group_blocks(const Search *search, Plan plan) {
    const Layer *layer = &search->problem->layers[0];
    if (search->problem->layer_count > 1) {
        plan.block.extents[GROUPS] = layer->groups;
        consider(search, &plan);
        return;
    }
    Choices groups = parts_of(layer->constant ? layer->groups : 1, WORD_BYTES);
    for (int choice = 0; choice + 1 < groups.count; choice++) {
        plan.block.extents[GROUPS] = groups.values[choice];
        if (groups.values[choice] <= MOST_SHARE || choice == 0)
            consider(search, &plan);
    }
    plan.block.extents[GROUPS] = 1;
    try_channel_blocks(search, plan);
}

/* Halves the longest side of a dot product. False once it is a single product. */
static bool shorten_dots(Block *block) {
    int64_t *sides[] = {&block->depth, &block->taps[ROWS], &block->taps[COLUMNS]};
    int64_t *longest = sides[0];
    for (size_t side = 1; side < G_N_ELEMENTS(sides); side++)
        longest = *sides[side] > *longest ? sides[side] : longest;
    if (*longest == 1)
        return false;
    int64_t half = divide_up(*longest, 2);
    /* Whole cycles of the MACs and, where that is little more, whole blocks of packed weights. */
    *longest = half > 16 ? round_up(half, half > 128 ? 32 : 16) : half;
    return true;
}

/* Tries shorter dot products while their operands crowd the LRM, by taking over an eighth of it, or
 * while that may leave out more zeros. */
static void try_chunks(const Search *search, Plan plan, int64_t element_bytes, Next *next) {
    Block *block = &plan.block;
    while (!search->problem->layers[0].has_planes &&
           (block->taps[ROWS] * block->taps[COLUMNS] * block->depth * element_bytes * 8 >
                search->lrm_bytes ||
            (plan_skips_chunks(search->problem, &plan) &&
             block->depth > search->problem->machine->macs_per_pe)) &&
           shorten_dots(block))
        next(search, plan);
}

static void try_output_stationary(const Search *search) {
    const Problem *problem = search->problem;
    const int64_t pes = gpnpu_machine_pes(problem->machine);
    Plan plan = whole_rows(problem, DATAFLOW_OUTPUT_STATIONARY);
    try_tiles(search, plan, pes, try_group_blocks);
    plan.cover = cover_pixels(problem->pixels, plan.block.extents, pes);
    if (problem->layer_count == 1)
        try_chunks(search, plan, problem->layers[0].input_bytes, try_channel_blocks);
}

/* Every PE has all the pixels, and takes whole rows of the image at a time, or else parts of one.
 */
static void try_strips(const Search *search, Plan plan) {
    const int64_t *pixels = search->problem->pixels;
    Choices heights = parts_of(pixels[ROWS], 1), widths = parts_of(pixels[COLUMNS], 1);
    int64_t *tile = plan.block.extents;
    int spare_tries = 5;
    for (int choice = 0; choice < heights.count + widths.count - 1 && spare_tries > 0; choice++) {
        tile[ROWS] = heights.values[MIN(choice, heights.count - 1)];
        tile[COLUMNS] = widths.values[MAX(choice - heights.count + 1, 0)];
        plan.cover = cover_pixels(pixels, tile, 1);
        Verdict verdict = consider(search, &plan);
        spare_tries -= verdict == VERDICT_TOO_SLOW ? spare_tries : verdict == VERDICT_ROOMY;
    }
}

/* No more PEs than as few iterations need. */
static int64_t evened_pes(int64_t shares, int64_t most) {
    return divide_up(shares, divide_up(shares, most));
}

/* A row of taps is one run on the bus, which a cut along the depth would restart for each tap. */
static void try_rows_of_taps(const Search *search, Plan plan) {
    const Layer *layer = &search->problem->layers[0];
    if (layer->taps[ROWS] == 1 || layer->has_planes ||
        node_weight_columns(layer->node) * 4 < search->lrm_bytes)
        return;
    plan.block.taps[ROWS] = 1;
    try_strips(search, plan);
}

static void try_weight_stationary(const Search *search) {
    const Problem *problem = search->problem;
    const Layer *layer = &problem->layers[0];
    Plan plan = whole_rows(problem, DATAFLOW_WEIGHT_STATIONARY);
    Choices shares = divisors_of(layer->channels, MOST_SHARE);
    for (int choice = 0; choice < shares.count; choice++) {
        plan.unit_share = plan.block.extents[CHANNELS] = shares.values[choice];
        plan.unit_pes =
            evened_pes(layer->channels / plan.unit_share, gpnpu_machine_pes(problem->machine));
        try_strips(search, plan);
        if (choice > 0)
            continue;
        try_chunks(search, plan, 2L * layer->requantising.members, try_strips);
        try_rows_of_taps(search, plan);
    }
}

static void just_consider(const Search *search, Plan plan) {
    consider(search, &plan);
}

static void try_local(const Search *search) {
    const Problem *problem = search->problem;
    const Layer *layer = &problem->layers[0];
    if (node_weight_columns(layer->node) * layer->requantising.members > MOST_LOCAL_BYTES)
        return;
    Plan plan = whole_rows(problem, DATAFLOW_LOCAL);
    const int axis = plan_unit_axis(problem, &plan);
    const int64_t units = axis == GROUPS ? layer->groups : layer->channels;
    const int64_t pes = gpnpu_machine_pes(problem->machine);
    Choices shares = divisors_of(units, axis == GROUPS ? MOST_SHARE / 2 : MOST_SHARE);
    for (int choice = shares.count - 1; choice >= 0; choice--) {
        plan.unit_share = plan.block.extents[axis] = shares.values[choice];
        int64_t tried = 0;
        for (int64_t most = pes; most >= 1 && most * 8 >= MIN(pes, units / plan.unit_share);
             most /= 2) {
            plan.unit_pes = evened_pes(units / plan.unit_share, most);
            if (plan.unit_pes != tried)
                try_tiles(search, plan, pes / plan.unit_pes, just_consider);
            tried = plan.unit_pes;
        }
    }
}

/* Each PE has one tile of the image, and goes through it in bands of rows. */
static void try_on_pixels(const Search *search, const Distribution *over) {
    const Problem *problem = search->problem;
    Plan plan = whole_rows(problem, DATAFLOW_OUTPUT_STATIONARY);
    Zone *zone = &plan.cover.zones[plan.cover.count++];
    for (int axis = 0; axis < IMAGE_AXES; axis++) {
        zone->tiles[axis] = zone->pes[axis] = over->pes[axis];
        zone->tile[axis] = problem->pixels[axis] / over->pes[axis];
    }
    Choices heights = divisors_of(zone->tile[ROWS], MAX_TILE_SIDE);
    Choices widths = divisors_of(zone->tile[COLUMNS], MAX_TILE_SIDE);
    for (int choice = 0; choice < heights.count + widths.count - 1; choice++) {
        plan.block.extents[ROWS] = heights.values[MAX(choice - widths.count + 1, 0)];
        plan.block.extents[COLUMNS] = widths.values[MIN(choice, widths.count - 1)];
        try_group_blocks(search, plan);
    }
}

/* Each PE has all the pixels of its channels. */
static void try_on_channels(const Search *search, const Distribution *over) {
    const Problem *problem = search->problem;
    Plan plan = whole_rows(problem, problem->layers[0].groups > 1 ? DATAFLOW_LOCAL
                                                                  : DATAFLOW_WEIGHT_STATIONARY);
    plan.unit_pes = over->pes[UNITS];
    plan.unit_share = over->share[UNITS];
    Choices blocks = divisors_of(plan.unit_share, MAX_TILE_SIDE);
    for (int choice = 0; choice < blocks.count; choice++) {
        plan.block.extents[plan_unit_axis(problem, &plan)] = blocks.values[choice];
        try_strips(search, plan);
    }
}

/* A table that is not in LRM is read over the bus, which would lose its place in the product's own
 * stream. */
static bool holds_tables(const Problem *problem) {
    for (int layer = 0; layer < problem->layer_count; layer++) {
        const TablePlace *tables = &problem->layers[layer].epilogue.tables;
        if (tables->count > 0 && !tables->in_lrm)
            return false;
    }
    return true;
}

void product_propose(const Tiler *tiler, const void *given, Shortlist *shortlist) {
    const Problem *problem = given;
    if (!holds_tables(problem))
        return;
    const Layer *layer = &problem->layers[0];
    const Search search = {problem, tiler->lrm_bytes, shortlist};
    const Buffer *kept = problem->call->takes ? problem->call->takes : problem->call->keeps;
    bool may_hold = layer->constant && problem->layer_count == 1 && problem->tuning & TUNE_SPREAD;
    bool suits_bus =
        layer->depth == 1 || problem->input.pitches.bytes[CHANNELS] == layer->input_bytes;
    if (kept && kept->distribution.pes[UNITS] == 1) {
        try_on_pixels(&search, &kept->distribution);
    } else if (kept) {
        if (may_hold && (suits_bus || layer->groups > 1))
            try_on_channels(&search, &kept->distribution);
    } else {
        try_output_stationary(&search);
        if (may_hold && suits_bus)
            try_weight_stationary(&search);
        if (may_hold)
            try_local(&search);
    }
}
