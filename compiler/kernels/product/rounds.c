/* Lists the rounds of a plan. What a PE holds stays in the outer loop, so that it is loaded once:
 * the patch where weights come over the bus, and the weights otherwise. */
#include "compiler/kernels/product/product.h"

typedef struct Nest Nest;
/* One loop of the nest: it calls `descend` with each of its values. */
typedef void Loop(const Nest *nest, Round round, int level);

struct Nest {
    const Problem *problem;
    const Plan *plan;
    Loop *const *loops; /* outermost first, ended by NULL */
    GArray *rounds;
};

static void descend(const Nest *nest, Round round, int level) {
    if (nest->loops[level])
        nest->loops[level](nest, round, level + 1);
    else
        g_array_append_val(nest->rounds, round);
}

static void over_zone(const Nest *nest, Round round, int level, const Zone *zone) {
    const int64_t *tile = nest->plan->block.tile;
    int64_t at[IMAGE_AXES];
    for (at[ROWS] = 0; at[ROWS] < zone->tiles[ROWS]; at[ROWS] += zone->pes[ROWS]) {
        for (at[COLUMNS] = 0; at[COLUMNS] < zone->tiles[COLUMNS];
             at[COLUMNS] += zone->pes[COLUMNS]) {
            for (int axis = 0; axis < IMAGE_AXES; axis++) {
                round.pixel[axis] = (zone->origin[axis] + at[axis]) * tile[axis];
                round.shape.pes[axis] = MIN(zone->pes[axis], zone->tiles[axis] - at[axis]);
                round.shape.block.tile[axis] =
                    MIN(tile[axis], nest->problem->pixels[axis] - round.pixel[axis]);
            }
            descend(nest, round, level);
        }
    }
}

static void over_pixels(const Nest *nest, Round round, int level) {
    const Cover *cover = &nest->plan->cover;
    for (size_t zone = 0; zone < G_N_ELEMENTS(cover->zones); zone++) {
        for (round.image = 0; round.image < nest->problem->images; round.image++)
            over_zone(nest, round, level, &cover->zones[zone]);
    }
}

static void over_channels(const Nest *nest, Round round, int level) {
    const Layer *layer = &nest->problem->layers[0];
    const Block *full = &nest->plan->block;
    bool by_groups = units_are_groups(nest->problem, nest->plan->spread);
    int64_t groups = full->groups * (by_groups ? nest->plan->unit_pes : 1);
    int64_t channels = full->channels * (by_groups ? 1 : nest->plan->unit_pes);
    for (round.group = 0; round.group < layer->groups; round.group += groups) {
        for (round.channel = 0; round.channel < layer->channels; round.channel += channels) {
            int64_t groups_left = layer->groups - round.group;
            int64_t channels_left = layer->channels - round.channel;
            round.shape.block.groups = MIN(full->groups, groups_left);
            round.shape.block.channels = MIN(full->channels, channels_left);
            int64_t units_left = by_groups ? divide_up(groups_left, full->groups)
                                           : divide_up(channels_left, full->channels);
            round.shape.pes[UNITS] = MIN(nest->plan->unit_pes, units_left);
            descend(nest, round, level);
        }
    }
}

static void over_depth(const Nest *nest, Round round, int level) {
    const Layer *layer = &nest->problem->layers[0];
    Block *block = &round.shape.block;
    for (round.depth = 0; round.depth < layer->depth; round.depth += block->depth) {
        block->depth = MIN(nest->plan->block.depth, layer->depth - round.depth);
        block->resumes = round.tap[ROWS] || round.tap[COLUMNS] || round.depth;
        block->suspends = round.tap[ROWS] + block->taps[ROWS] < layer->taps[ROWS] ||
                          round.tap[COLUMNS] + block->taps[COLUMNS] < layer->taps[COLUMNS] ||
                          round.depth + block->depth < layer->depth;
        descend(nest, round, level);
    }
}

static void over_taps(const Nest *nest, Round round, int level) {
    const int64_t *all = nest->problem->layers[0].taps, *most = nest->plan->block.taps;
    int64_t *at = round.tap;
    for (at[ROWS] = 0; at[ROWS] < all[ROWS]; at[ROWS] += most[ROWS]) {
        for (at[COLUMNS] = 0; at[COLUMNS] < all[COLUMNS]; at[COLUMNS] += most[COLUMNS]) {
            for (int axis = 0; axis < IMAGE_AXES; axis++)
                round.shape.block.taps[axis] = MIN(most[axis], all[axis] - at[axis]);
            descend(nest, round, level);
        }
    }
}

GArray *plan_rounds(const Problem *problem, const Plan *plan) {
    static Loop *const patch_held[] = {over_pixels, over_channels, over_taps, over_depth, NULL};
    static Loop *const weights_held[] = {over_channels, over_pixels, NULL};
    Nest nest = {problem, plan, plan->spread == SPREAD_PIXELS ? patch_held : weights_held,
                 g_array_new(FALSE, FALSE, sizeof(Round))};
    descend(&nest, (Round){.shape.block = plan->block}, 0);
    return nest.rounds;
}
