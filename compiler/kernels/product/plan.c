/* Searches for the cheapest plan: every way to spread, with the blocks that are worth trying. */
#include "compiler/kernels/product/product.h"

enum {
    MAX_TILE_SIDE = 64,
    MAX_CHOICES = 48,
    MOST_RESIDENT_CHANNELS = 4, /* in one PE, where the spread is by channels... */
    MOST_RESIDENT_UNITS = 8,    /* ...or by both */
};

typedef struct {
    const Problem *problem;
    Plan best;
    bool found;
} Search;

typedef struct {
    int count;
    int64_t values[MAX_CHOICES];
} Choices;

static void add_choice(Choices *choices, int64_t value) {
    bool repeats = choices->count > 0 && choices->values[choices->count - 1] == value;
    if (!repeats && choices->count < MAX_CHOICES)
        choices->values[choices->count++] = value;
}

static Choices divisors_of(int64_t extent, int64_t greatest) {
    Choices choices = {0};
    for (int64_t divisor = 1; divisor <= MIN(extent, greatest); divisor++) {
        if (extent % divisor == 0)
            add_choice(&choices, divisor);
    }
    return choices;
}

/* The sizes of 1, 2, 4... even parts of `extent`, in whole words where they are more than one. */
static Choices parts_of(int64_t extent) {
    Choices choices = {1, {extent}};
    for (int64_t parts = 2; parts < 2 * extent; parts *= 2) {
        int64_t size = divide_up(extent, parts);
        add_choice(&choices, size > 2 ? MIN(round_up(size, WORD_BYTES), extent) : size);
    }
    return choices;
}

static bool fits(const Problem *problem, const Plan *plan) {
    Footprint footprint = plan_footprint(problem, plan);
    return footprint_bytes(&footprint) <= problem->machine->lrm_size;
}

/* Tries the plan with as much double buffering as fits. Returns whether all of it does. */
static bool consider(Search *search, Plan plan) {
    enum { STORES = 1, LOADS = 2, BOTH = 3 };
    int most = search->problem->tuning & TUNE_DOUBLE_BUFFER ? BOTH : 0;
    for (int overlap = most; overlap >= 0; overlap--) {
        plan.overlap_loads = overlap & LOADS;
        plan.overlap_stores = overlap & STORES;
        if (!fits(search->problem, &plan) || !plan_evaluate(search->problem, &plan))
            continue;
        if (!search->found || plan.cost < search->best.cost)
            search->best = plan;
        search->found = true;
        if (overlap == most)
            return true;
    }
    return false;
}

static Plan whole_rows(const Problem *problem, Spread spread) {
    const Layer *layer = &problem->layers[0];
    return (Plan){.spread = spread,
                  .unit_pes = 1,
                  .block = {.tile = {1, 1},
                            .groups = 1,
                            .channels = layer->channels,
                            .taps = {layer->taps[ROWS], layer->taps[COLUMNS]},
                            .depth = layer->depth}};
}

static void cover_plan(const Problem *problem, Plan *plan, int64_t pes) {
    const int64_t tiles[] = {divide_up(problem->pixels[ROWS], plan->block.tile[ROWS]),
                             divide_up(problem->pixels[COLUMNS], plan->block.tile[COLUMNS])};
    plan->cover = cover_tiles(tiles, pes);
}

/* Calls `next` with each tile that divides the image and whose least patch fits, over `pes`. */
static void try_tiles(Search *search, Plan plan, int64_t pes, void (*next)(Search *, Plan)) {
    const Problem *problem = search->problem;
    int64_t greatest = problem->tuning & TUNE_SPREAD ? MAX_TILE_SIDE : 1;
    Choices heights = divisors_of(problem->pixels[ROWS], greatest);
    Choices widths = divisors_of(problem->pixels[COLUMNS], greatest);
    int64_t pixels = problem->pixels[ROWS] * problem->pixels[COLUMNS];
    for (int height = 0; height < heights.count; height++) {
        for (int width = 0; width < widths.count; width++) {
            plan.block.tile[ROWS] = heights.values[height];
            plan.block.tile[COLUMNS] = widths.values[width];
            int64_t area = plan.block.tile[ROWS] * plan.block.tile[COLUMNS];
            bool starves_array = area > 1 && pixels / area * 2 < pes;
            if (starves_array ||
                patch_pitches(&problem->layers[0], &plan.block).image > problem->machine->lrm_size)
                break;
            cover_plan(problem, &plan, pes);
            next(search, plan);
        }
    }
}

static void try_channel_blocks(Search *search, Plan plan) {
    /* Smaller blocks than the first that fit help only to overlap the first and last transfers. */
    int spare_tries = plan.cover.rounds < 8 ? 3 : 1;
    Choices channels = parts_of(search->problem->layers[0].channels);
    for (int choice = 0; choice < channels.count && spare_tries > 0; choice++) {
        plan.block.channels = channels.values[choice];
        spare_tries -= consider(search, plan);
    }
}

static void try_group_blocks(Search *search, Plan plan) {
    const Layer *layer = &search->problem->layers[0];
    if (search->problem->layer_count > 1) {
        consider(search, plan);
        return;
    }
    Choices groups = parts_of(layer->constant ? layer->groups : 1);
    for (int choice = 0; choice + 1 < groups.count; choice++) {
        plan.block.groups = groups.values[choice];
        consider(search, plan);
    }
    plan.block.groups = 1;
    try_channel_blocks(search, plan);
}

/* Halves the longest side of a dot product. False once it is a single product. */
static bool shorten_dots(Block *block) {
    int64_t *sides[] = {&block->depth, &block->taps[ROWS], &block->taps[COLUMNS]};
    int64_t *longest = sides[0];
    for (size_t side = 1; side < G_N_ELEMENTS(sides); side++) {
        if (*sides[side] > *longest)
            longest = sides[side];
    }
    if (*longest == 1)
        return false;
    int64_t half = divide_up(*longest, 2);
    *longest = half > 16 ? round_up(half, 16) : half;
    return true;
}

/* For patches that crowd the LRM, by taking over an eighth of it. */
static void try_chunks(Search *search) {
    const Problem *problem = search->problem;
    const Layer *layer = &problem->layers[0];
    Plan plan = whole_rows(problem, SPREAD_PIXELS);
    cover_plan(problem, &plan, gpnpu_machine_pes(problem->machine));
    while (patch_pitches(layer, &plan.block).image * 8 > problem->machine->lrm_size &&
           shorten_dots(&plan.block))
        try_channel_blocks(search, plan);
}

static void try_over_channels(Search *search) {
    const Problem *problem = search->problem;
    const Layer *layer = &problem->layers[0];
    if (layer->depth > 1 && problem->input.channel != layer->input_bytes)
        return;
    Plan plan = whole_rows(problem, SPREAD_CHANNELS);
    Choices counts = divisors_of(layer->channels, MOST_RESIDENT_CHANNELS);
    Choices widths = parts_of(problem->pixels[COLUMNS]), heights = parts_of(problem->pixels[ROWS]);
    for (int count = 0; count < counts.count; count++) {
        plan.block.channels = counts.values[count];
        plan.unit_pes =
            MIN(layer->channels / plan.block.channels, gpnpu_machine_pes(problem->machine));
        /* Whole rows of the image first, and then parts of one. */
        for (int choice = 0; choice < heights.count + widths.count - 1; choice++) {
            plan.block.tile[ROWS] = heights.values[MIN(choice, heights.count - 1)];
            plan.block.tile[COLUMNS] = widths.values[MAX(choice - heights.count + 1, 0)];
            cover_plan(problem, &plan, 1);
            consider(search, plan);
        }
    }
}

static void just_consider(Search *search, Plan plan) {
    consider(search, plan);
}

static void try_over_both(Search *search) {
    const Problem *problem = search->problem;
    const Layer *layer = &problem->layers[0];
    int64_t row_length = layer->taps[ROWS] * layer->taps[COLUMNS] * layer->depth;
    if (row_length * layer->epilogue.members > (int64_t)ISA_REGISTERS * WORD_BYTES)
        return;
    Plan plan = whole_rows(problem, SPREAD_BOTH);
    bool by_groups = units_are_groups(problem, SPREAD_BOTH);
    int64_t units = by_groups ? layer->groups : layer->channels;
    int64_t pes = gpnpu_machine_pes(problem->machine);
    Choices counts = divisors_of(units, MOST_RESIDENT_UNITS);
    for (int count = 0; count < counts.count; count++) {
        *(by_groups ? &plan.block.groups : &plan.block.channels) = counts.values[count];
        plan.unit_pes = MIN(units / counts.values[count], pes);
        if (plan.unit_pes > 1)
            try_tiles(search, plan, pes / plan.unit_pes, just_consider);
    }
}

bool plan_best(const Problem *problem, Plan *plan) {
    Search search = {.problem = problem};
    try_tiles(&search, whole_rows(problem, SPREAD_PIXELS), gpnpu_machine_pes(problem->machine),
              try_group_blocks);
    if (problem->layer_count == 1) {
        try_chunks(&search);
        if (problem->layers[0].constant && (problem->tuning & TUNE_SPREAD)) {
            try_over_channels(&search);
            try_over_both(&search);
        }
    }
    *plan = search.best;
    return search.found;
}
